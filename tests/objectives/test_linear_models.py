"""Linear models' losses, solvers and units, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from helpers import central_differences, labelled, relative_error
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

import thalweg as tw
from thalweg.methods import DualCoordinateDescent, ProximalNewton

STORAGES = pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])


def counts(rows=300):
    X = labelled(rows)[0]
    return X, np.random.default_rng(1).poisson(np.exp(3 + X[:, 0] / 2 - X[:, 1] / 4))


@pytest.mark.parametrize("loss", ["huber", "poisson"])
def test_gradients_and_curvatures_match_differences(loss):
    objective = tw.objectives.Linear(*counts(), loss, intercept=True, delta=15.0, sample_weight=np.arange(300))
    w = np.linspace(-0.3, 0.4, 6)
    assert relative_error(objective.value_and_grad(w)[1], central_differences(objective.value, w)) < 1e-6
    hessian = central_differences(lambda own: objective.value_and_grad(own)[1], w)
    assert relative_error(objective.hessian(w, None), hessian) < 1e-5


@pytest.mark.parametrize("method", ["auto", "newton-cg", "cd-newton", "saga"])
def test_poisson_regression_equals_scikit_learns(method):
    X, y = counts()
    ours = tw.LinearRegressor(l2=0.1, loss="poisson", method=method, random_state=0).fit(X, y)
    theirs = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-5)
    with pytest.raises(tw.InputError, match="counts"):
        ours.fit(X, -y)


def test_huber_regression_equals_scipys_and_by_default_shrugs_off_outliers():
    X, _ = labelled()
    y = 1000 * (X[:, 0] + 0.1 * X[::-1, 1] + 50 * (np.arange(300) % 10 == 0))
    theirs = optimize.least_squares(lambda w: X @ w - y, np.zeros(5), loss="huber", f_scale=200, ftol=1e-15).x
    ours = tw.LinearRegressor(l2=0, intercept=False, loss="huber", delta=200).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs, atol=1e-2)
    np.testing.assert_allclose(tw.LinearRegressor(loss="huber").fit(X, y).coef_, [1000, 0, 0, 0, 0], atol=40)


@STORAGES
@pytest.mark.parametrize("seed", range(3))
def test_the_hinge_with_a_free_intercept_equals_libsvms(storage, seed):
    X, y = labelled(seed=seed)
    X, weights = X + seed, np.random.default_rng(seed).integers(3, size=300)
    objective = tw.objectives.Linear(
        storage(X), y, "hinge", l2=1 / weights.sum(), intercept=True, sample_weight=weights
    )
    theirs = SVC(kernel="linear", tol=1e-8).fit(X, y, weights)
    result = tw.minimize(objective)
    assert (result.success, result.method) == (True, "DualCoordinateDescent()")
    assert result.fun == pytest.approx(objective.value(np.append(theirs.coef_, theirs.intercept_)), rel=2e-5)
    assert result.fun == pytest.approx(objective.value(result.x))


def test_the_dual_of_the_squared_hinge_has_the_primals_minimum():
    objective = tw.objectives.Linear(*labelled(), "squared_hinge", l2=0.01, intercept=True)
    assert tw.minimize(objective, DualCoordinateDescent()).fun == pytest.approx(tw.minimize(objective).fun, rel=2e-5)


@STORAGES
@pytest.mark.parametrize("shape", [(3000, 8), (60, 3200)], ids=["tall", "wide"])
@pytest.mark.parametrize("positive", [False, True])
def test_the_elastic_net_has_scikit_learns_weights_and_zeros(storage, shape, positive):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))) * (rng.random(shape) < 0.7)
    y = X[:, :4] @ [2, -1, 1, 0.5] + rng.normal(size=len(X))
    theirs = linear_model.ElasticNet(0.3, l1_ratio=2 / 3, positive=positive, tol=1e-13, max_iter=10**5).fit(X, y)
    objective = tw.objectives.Linear(storage(X), y, "square", l1=0.2, l2=0.1, intercept=True)
    result = tw.minimize(objective, bounds=(np.append(np.zeros(shape[1]), -np.inf), None) if positive else None)
    assert (result.success, result.method) == (True, "ProximalNewton()")
    np.testing.assert_allclose(result.x[:-1], theirs.coef_, atol=1e-5)
    np.testing.assert_array_equal(result.x[:-1] == 0, theirs.coef_ == 0)


@pytest.mark.parametrize(("loss", "features"), [("logistic", 3200), ("multinomial", 6), ("poisson", 3200)])
def test_proximal_newton_has_the_minimum_of_owlqn(loss, features):
    X, y = labelled(80, features)
    objective = tw.objectives.Linear(X, y + (X[:, 0] > 1) * (loss != "logistic"), loss, l1=0.05, intercept=True)
    assert tw.minimize(objective, ProximalNewton()).fun == pytest.approx(tw.minimize(objective, "lbfgs").fun, abs=1e-9)


def houses():
    X = labelled(400)[0]
    frame = pd.DataFrame(X * [1e-4, 1e3, 1, 1e-4, 5] + [0, 5e4, 0, 1, 0]).add_prefix("f")
    frame = frame.assign(floors=np.where(X[:, 2] > 0, 1.5, 4.0), new=(X[:, 4] > 1) * 1, wings=2)
    return frame, X[:, :4].sum(axis=1) + X[::-1, 0] / 2


@pytest.mark.parametrize("settings", [{}, {"l2": 0.1}, {"l1": 0.01}, {"intercept": False}])
def test_by_name_and_by_array_the_coefficients_are_the_same_and_in_the_users_units(settings):
    frame, y = houses()
    by_name = tw.LinearRegressor(**settings).fit(frame.assign(y=y), "y")
    by_array = tw.LinearRegressor(**settings).fit(frame.to_numpy(), y)
    np.testing.assert_allclose(frame @ by_name.coef_ + by_name.intercept_, by_name.predict(frame), atol=1e-6)
    np.testing.assert_allclose(by_name.predict(frame), by_array.predict(frame.to_numpy()), atol=1e-3)
    assert settings or by_array.score(frame.to_numpy(), y) > 0.9


def test_a_frame_with_words_or_holes_keeps_scikit_learns_contract(tmp_path):
    X, y = labelled()
    frame = pd.DataFrame(
        {"a": np.where(X[:, 1] > 1, np.nan, X[:, 0]), "b": X[:, 4], "town": np.resize(list("xyz"), 300)}
    )
    tw.LinearClassifier().fit(frame, y).save(tmp_path / "m")
    for model in (tw.load(tmp_path / "m"), tw.LinearClassifier(random_state=0).partial_fit(frame, y, classes=[0, 1])):
        assert (model.n_features_in_, list(model.feature_names_in_)) == (3, ["a", "b", "town"])
        assert model.coef_names_ == ["a", "a is missing", "b", "town=x", "town=y", "town=z"]
        assert model.score(frame, y) > 0.7
    assert tw.LinearClassifier().fit(frame[["a", "b"]], y).score(frame[["a", "b"]], y) > 0.7


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}])
def test_class_weights_equal_scikit_learns(class_weight):
    X, y = labelled()
    theirs = linear_model.LogisticRegression(C=np.inf, class_weight=class_weight, tol=1e-12).fit(X, y)
    ours = tw.LinearClassifier(l2=0, class_weight=class_weight).fit(X, y)
    np.testing.assert_allclose(ours.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-4)


def test_a_warm_start_begins_where_the_last_fit_ended():
    X, y = labelled()
    model = tw.LinearClassifier(warm_start=True).fit(100 + 5 * X, y + (X[:, 0] > 1))
    assert model.n_iter_ > 3
    assert model.fit(100 + 5 * X, y + (X[:, 0] > 1)).n_iter_ <= 1


def test_a_fit_that_is_far_from_an_optimum_says_so():
    X, y = labelled()
    with pytest.warns(ConvergenceWarning, match="far from the optimum"):
        tw.LinearClassifier(method=tw.methods.SGD(step=1e-4), max_passes=2).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="separable"):
        tw.LinearClassifier(l2=0).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize("name", ["sgd", "asgd", "minibatch", "minibatch-heavyball", "svrg", "saga"])
def test_default_steps_cope_with_uneven_rows_and_with_features_far_from_zero(name):
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.poisson(rng.pareto(2.0, (2000, 1)) * np.full(300, 0.03)).astype(float))
    X, y = labelled(2000)
    for data in [(words, words @ rng.normal(size=300) > 0), (X * [1, 10, 100, 1, 1] + [20, 0, 900, 5, -7], y)]:
        objective = tw.objectives.Linear(*data, l2=1 / 2000, intercept=True)
        best = tw.minimize(objective).fun
        assert tw.minimize(objective, name, max_passes=30).fun - best < 0.03 * (np.log(2) - best)


def test_a_run_that_does_worse_than_its_start_is_no_success():
    objective = tw.objectives.Linear(*labelled())
    result = tw.minimize(objective, tw.methods.SGD(step=5), validation=labelled(seed=1))
    assert (result.success, "never fell" in result.message) == (False, True)


def test_a_run_that_loses_its_gains_returns_its_best_point():
    objective = tw.objectives.Linear(*labelled())
    rising = tw.methods.SGD(step=0.01, schedule=lambda passes: np.where(passes < 4, 1, 300))
    result = tw.minimize(objective, rising, max_passes=6)
    assert (result.status, result.fun) == ("diverged", pytest.approx(tw.minimize(objective).fun, abs=0.03))


def test_a_budget_too_small_for_one_step_is_refused():
    with pytest.raises(tw.InputError, match="One step of newton"):
        tw.minimize(tw.objectives.NADE(np.eye(20), 20), "newton", max_passes=400)


def test_a_few_more_rows_do_not_undo_a_fit():
    frame, y = houses()
    model = tw.LinearRegressor(random_state=0).fit(frame, y + 10)
    assert model.score(frame, y + 10) - model.partial_fit(frame[:20], y[:20] + 10).score(frame, y + 10) < 0.01


@STORAGES
@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_path_of_penalties_is_scikit_learns(storage, offset):
    X, _ = labelled()
    y, w = X @ np.arange(5) + X[::-1, 0] + offset, None
    objective = tw.objectives.Linear(storage(X), y, "square", intercept=True)
    for l1 in (3, 1, 0.3, 0.01):
        w = tw.minimize(objective.with_penalty(l1, l2=l1), x0=w).x
        theirs = linear_model.ElasticNet(2 * l1, tol=1e-13).fit(X, y)
        np.testing.assert_allclose(w, np.append(theirs.coef_, theirs.intercept_), atol=1e-5)


@pytest.mark.parametrize("intercept", [False, True])
def test_many_dense_classes_have_the_gradient_of_sparse_ones(intercept):
    X, y = labelled(3000, 50)
    dense, other = (
        tw.objectives.Linear(own, y + (X[:, 0] > 1), "multinomial", intercept=intercept)
        for own in (X, sparse.csr_array(X))
    )
    w = np.random.default_rng(0).normal(size=dense.n_parameters)
    np.testing.assert_allclose(np.hstack(dense.value_and_grad(w)), np.hstack(other.value_and_grad(w)), atol=1e-12)


@pytest.mark.parametrize("features", [4, 50])
def test_the_hessian_of_many_classes_is_that_of_its_products(features):
    X, y = labelled(200, features)
    objective = tw.objectives.Linear(X, y + (X[:, 0] > 1), "multinomial", intercept=True, sample_weight=np.arange(200))
    w, v = np.random.default_rng(0).normal(size=(2, objective.n_parameters))
    for rows in (None, np.arange(3, 200, 2)):
        np.testing.assert_allclose(objective.hessian(w, rows) @ v, objective.curvature(w, rows, "hessian")(v))
