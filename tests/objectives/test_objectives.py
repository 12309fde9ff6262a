import numpy as np
import pytest
from helpers import central_differences, labelled, logistic, relative_error
from scipy import sparse
from scipy.special import expit, logsumexp

import thalweg as tw

LOSSES = {
    "square": lambda z, y: (z[:, 0] - y) ** 2 / 2,
    "hinge": lambda z, y: np.maximum(0, 1 - (2 * y - 1) * z[:, 0]),
    "squared_hinge": lambda z, y: np.maximum(0, 1 - (2 * y - 1) * z[:, 0]) ** 2,
    "logistic": lambda z, y: np.logaddexp(0, -(2 * y - 1) * z[:, 0]),
    "multinomial": lambda z, y: logsumexp(z, axis=1) - z[np.arange(len(y)), y],
}
ACTIVATIONS = {"relu": lambda a: np.maximum(a, 0), "tanh": np.tanh, "sigmoid": expit}


def data_for(loss, rows=300, features=7):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < 0.6)
    return X, rng.integers(19 if loss == "multinomial" else 2, size=rows), rng.random(rows)


def assert_derivatives(objective, slow):
    rng = np.random.default_rng(1)
    w, v = rng.normal(0, 0.5, (2, objective.n_parameters))
    value, gradient = objective.value_and_grad(w)
    assert value == pytest.approx(slow(w), rel=1e-12) == objective.value(w)
    assert relative_error(gradient, central_differences(slow, w, 1e-6)) < 1e-7
    differences = (
        objective.loss_and_grad(w + 1e-7 * v, None)[1] - objective.loss_and_grad(w - 1e-7 * v, None)[1]
    ) / 2e-7
    np.testing.assert_allclose(objective.curvature(w, None, "hessian")(v), differences, atol=1e-6)
    by_row = np.array([objective.loss_and_grad(w, np.array([row]))[1] for row in range(objective.n_rows)])
    np.testing.assert_allclose(objective.moments(w, None)[1:], [by_row.mean(0), (by_row**2).mean(0)], atol=1e-12)
    return w, v


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", LOSSES)
def test_linear_matches_its_formula(loss, storage):
    X, y, weights = data_for(loss)
    objective = tw.objectives.Linear(storage(X), y, loss, l1=0.01, l2=0.1, intercept=True, sample_weight=weights)

    def slow(w):
        table = w.reshape(8, -1)
        penalty = 0.01 * np.abs(table[:-1]).sum() + 0.05 * (table[:-1] ** 2).sum()
        return np.average(LOSSES[loss](X @ table[:-1] + table[-1], y), weights=weights) + penalty

    w, v = assert_derivatives(objective, slow)
    np.testing.assert_allclose(objective.hessian(w, None) @ v, objective.curvature(w, None, "hessian")(v), atol=1e-12)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_hessian_of_wide_rows(storage):
    X, y, _ = data_for("logistic", 2500, 90)
    w, rows = np.linspace(-0.2, 0.2, 91), np.arange(0, 2500, 2)
    inputs = np.c_[X, np.ones(2500)][rows]
    expected = inputs.T * (expit(inputs @ w) * expit(-inputs @ w)) @ inputs / len(rows)
    np.testing.assert_allclose(
        tw.objectives.Linear(storage(X), y, intercept=True).hessian(w, rows), expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("loss", "activation", "storage"),
    [("multinomial", "relu", np.asarray), ("logistic", "tanh", sparse.csr_array), ("square", "sigmoid", np.asarray)],
)
def test_mlp_matches_its_formula(loss, activation, storage):
    X, y, weights = data_for(loss)
    objective = tw.objectives.MLP(
        storage(X), y, (5, 18), loss, activation=activation, sample_weight=weights, dtype="float64"
    )

    def outputs(w):
        *hidden, (last, bias) = objective.split(w)
        values = X
        for matrix, biases in hidden:
            values = ACTIVATIONS[activation](values @ matrix + biases)
        return values @ last + bias

    w, v = assert_derivatives(objective, lambda w: np.average(LOSSES[loss](outputs(w), y), weights=weights))
    np.testing.assert_allclose(objective.scores(w), outputs(w), atol=1e-12)
    # v'Gv is the loss's second derivative along the outputs' straight-line change.
    rate = (outputs(w + 1e-7 * v) - outputs(w - 1e-7 * v)) / 2e-7
    along = [np.average(LOSSES[loss](outputs(w) + t * rate, y), weights=weights) for t in (-1e-4, 0, 1e-4)]
    assert v @ objective.curvature(w, None, "gauss-newton")(v) == pytest.approx(np.diff(along, 2)[0] / 1e-8, rel=1e-4)


def test_sparse_indices_may_be_wide_unsorted_and_repeated():
    X, y, _ = data_for("logistic")
    clean = sparse.csr_array(X)
    rows = [np.tile(np.arange(a, b)[::-1], 2) for a, b in zip(clean.indptr, clean.indptr[1:], strict=False)]
    picks = np.concatenate(rows)
    messy = sparse.csr_array(
        (clean.data[picks] / 2, clean.indices[picks].astype(np.int64), 2 * clean.indptr.astype(np.int64)), X.shape
    )
    results = [tw.minimize(tw.objectives.Linear(matrix, y, l2=0.01)).x for matrix in (X, clean, messy)]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-9)
    assert messy.nnz == 2 * clean.nnz  # the user's matrix is left as it was


def test_a_weight_of_100_equals_100_copies():
    X, y = labelled(50)
    weighted = tw.objectives.Linear(X, y, l2=0.01, sample_weight=[100] + [1] * 49)
    rows = [0] * 99 + list(range(50))
    np.testing.assert_allclose(
        tw.minimize(weighted).x, tw.minimize(tw.objectives.Linear(X[rows], y[rows], l2=0.01)).x, atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (np.where(np.arange(5) == 3, np.nan, X), y), "nan at row 0, column 3"),
        (lambda X, y: (sparse.csr_array(np.where(np.arange(5) == 3, np.inf, X)), y), "inf at row 0, column 3"),
        (lambda X, y: (X, y[1:]), "one value for each of the 300 rows"),
        (lambda X, y: (X, np.arange(300) % 3), "multinomial"),
        (lambda X, y: (X[:, 0], y), "at least one row and one column"),
    ],
)
def test_bad_supervised_data_is_named(change, message):
    with pytest.raises(tw.InputError, match=message):
        tw.objectives.Linear(*change(*labelled()))


@pytest.mark.parametrize("scheme", ["forward", "backward", "central"])
def test_check_gradient_passes_right_gradients_and_finds_a_wrong_entry(scheme):
    assert tw.check_gradient(logistic(), scheme=scheme).passed
    wrong = tw.check_gradient(lambda w: (np.sum(w**3), 3 * w**2 * [1, 1.01, 1]), [1.0, 2.0, 3.0], scheme=scheme)
    assert (wrong.passed, wrong.worst_coordinate, wrong.curvature_error) == (False, 1, None)


def test_check_gradient_on_many_parameters_and_on_curvature(monkeypatch):
    objective = tw.objectives.NADE(np.eye(12), 20, "float64")
    assert tw.check_gradient(objective).error < 1e-7
    assert tw.check_gradient(tw.objectives.NADE(np.eye(12), 20)).passed
    monkeypatch.setattr(objective, "curvature", lambda *_: lambda v: v)
    assert not tw.check_gradient(objective)
