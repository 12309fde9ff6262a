import pickle
import platform

import numpy as np
import pytest
from helpers import (
    all_rows,
    assert_frequencies_match,
    central_differences,
    clustered_bits,
    relative_error,
    slow_nade_losses,
)

import thalweg as tw
from thalweg.densities.autoregressive import Autoregressive, Network
from thalweg.rows.packed import as_bit_rows


def random_model(rows, columns, hidden, direct=0, dtype="float64", scale=0.5, seed=0, **options):
    rng = np.random.default_rng(seed)
    X = (rng.random((rows, columns)) < rng.random(columns)).astype(np.uint8)
    objective = tw.objectives.NADE(X, hidden, dtype, direct=direct, **options)
    return X, objective, rng.normal(0, scale, objective.n_parameters).astype(dtype)


def network_of(objective, w):
    columns = objective.shape.columns
    return Network(objective.shape, w, np.arange(columns), np.zeros(columns, bool))


@pytest.mark.parametrize(("hidden", "direct"), [(9, 0), (70, 4), (0, 11)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_probabilities_sum_to_one(hidden, direct, dtype, tolerance):
    _, objective, w = random_model(1, 12, hidden, direct, dtype)
    assert np.exp(network_of(objective, w).log_prob(as_bit_rows(all_rows(12)), 2)).sum() == pytest.approx(
        1, abs=tolerance
    )


@pytest.mark.parametrize("seed", range(25))
def test_any_shape_matches_the_formula_by_tiles_and_by_rows(seed):
    rng = np.random.default_rng(seed)
    sizes = [1, 2, 7, 15, 16, 17, 31, 33, 63, 64, 65, 129, 150]
    rows, columns, hidden, direct = (
        int(rng.choice(options)) for options in (sizes, sizes, [0, *sizes], [0, 0, 3, 40, 200])
    )
    X, objective, w = random_model(rows, columns, hidden, direct, seed=seed)
    value, gradient = objective.value_and_grad(w)
    assert value == pytest.approx(slow_nade_losses(objective, w, X).mean(), rel=1e-12)
    assert objective.value(w) == pytest.approx(value, rel=1e-12)
    by_row = np.array([objective.value_and_grad(w, [row])[1] for row in range(rows)])
    assert relative_error(by_row.mean(axis=0), gradient) < 1e-11
    _, mean, square = objective.moments(w, None)
    assert relative_error(mean, gradient) < 1e-11
    assert relative_error(square, (by_row**2).mean(axis=0)) < 1e-11
    single = tw.objectives.NADE(X, hidden, direct=direct)
    for chosen in (None, [0]):
        assert relative_error(single.value_and_grad(w, chosen)[1], objective.value_and_grad(w, chosen)[1]) < 1e-4


@pytest.mark.parametrize(("hidden", "direct"), [(5, 0), (18, 3), (0, 9)])
def test_gradient_matches_central_differences_of_the_formula(hidden, direct):
    X, objective, w = random_model(70, 10, hidden, direct)
    expected = central_differences(lambda at: slow_nade_losses(objective, at, X).mean(), w)
    assert relative_error(objective.value_and_grad(w)[1], expected) < 1e-7


def test_float32_matches_float64_at_full_size():
    X, objective, w = random_model(300, 784, 500, scale=0.1)
    value, gradient = tw.objectives.NADE(X, 500).value_and_grad(w)
    expected_value, expected = objective.value_and_grad(w)
    assert (len(w), gradient.dtype) == (2 * 784 * 500 + 784 + 500, np.float32)
    assert value == pytest.approx(expected_value, rel=1e-6)
    assert relative_error(gradient, expected) < 1e-4


@pytest.mark.parametrize("scale", [15, 100, 1e4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_huge_weights_stay_finite_and_right(scale, dtype):
    X, objective, w = random_model(80, 30, 20, dtype=dtype, scale=scale)
    value, gradient = objective.value_and_grad(w)
    assert value == pytest.approx(slow_nade_losses(objective, w, X).mean(), rel=1e-4)
    assert np.isfinite(gradient).all()


def test_a_nan_weight_is_not_hidden():
    _, objective, w = random_model(80, 6, 3)
    w[-1] = np.nan
    assert np.isnan(objective.value_and_grad(w)[0])
    assert np.isnan(objective.value_and_grad(w, [0])[0])


def test_curvature_products():
    _, objective, w = random_model(20, 6, 4, direct=2)
    v = np.random.default_rng(1).normal(size=len(w))
    differences = (objective.value_and_grad(w + 1e-5 * v)[1] - objective.value_and_grad(w - 1e-5 * v)[1]) / 2e-5
    assert relative_error(objective.curvature(w, None, "hessian")(v), differences) < 1e-8
    # Under the model's own distribution, the Gauss-Newton matrix is the covariance of the rows' gradients.
    every = tw.objectives.NADE(all_rows(6), 4, "float64", direct=2)
    chances = np.exp(-slow_nade_losses(every, w, all_rows(6)))
    gradients = np.array([every.value_and_grad(w, [row])[1] for row in range(64)])
    products = [every.curvature(w, np.array([row]), "gauss-newton")(v) for row in range(64)]
    assert relative_error(chances @ products, (chances * (gradients @ v)) @ gradients) < 1e-10


@pytest.mark.parametrize("direct", [0, 4])
def test_samples_match_enumeration_whatever_the_threads(direct):
    _, objective, w = random_model(1, 5, 40, direct, "float32")
    network = Network(objective.shape, w, np.array([2, 0, 4, 1, 3]), np.array([True, False, False, True, False]))
    density = Autoregressive((network,), np.ones(1))
    samples = density.sample(100_000, np.random.default_rng(0), 2).dense()
    coded = all_rows(5)[:, network.order] ^ network.flips
    assert_frequencies_match(samples, np.exp(-slow_nade_losses(objective, w, coded)))
    np.testing.assert_array_equal(samples, density.sample(100_000, np.random.default_rng(0), 1).dense())


def test_a_row_scores_the_same_alone_repeated_or_in_company():
    X, objective, w = random_model(500, 90, 50, direct=10, dtype="float32")
    score = lambda rows: network_of(objective, w).log_prob(as_bit_rows(rows), 2)  # noqa: E731
    assert {score(X)[333], score(X[[333]])[0], *score(X[[333] * 70])} == {score(X[::-1])[166]}


def test_threads_repeat_exactly_and_agree_with_one():
    results = [random_model(3000, 40, 50, dtype="float32", n_jobs=jobs) for jobs in (3, 3, 1)]
    first, again, alone = (objective.value_and_grad(w)[1] for _, objective, w in results)
    np.testing.assert_array_equal(first, again)
    assert relative_error(first, alone) < 1e-5


def test_an_objective_pickles_after_use():
    _, objective, w = random_model(20, 6, 4)
    value = objective.value(w)
    assert pickle.loads(pickle.dumps(objective)).value(w) == value


@pytest.mark.parametrize(("w", "rows"), [(np.zeros(3), None), (None, [20]), (None, [-1]), (None, []), (None, [0.5])])
def test_arguments_that_would_read_out_of_bounds_are_refused(w, rows):
    _, objective, good = random_model(20, 6, 4)
    with pytest.raises(tw.InputError):
        objective.value_and_grad(good if w is None else w, rows)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="imitates other vector widths on x86")
@pytest.mark.parametrize("register_bytes", ["16", "64"])
def test_the_vector_widths_of_arm_and_avx512(python, register_bytes):
    script = """
import sys; sys.path[:0] = ["tests", "tests/kernels"]
from test_nade_kernel import *
from thalweg.kernels.runtime.vector import REGISTER_BYTES
X, objective, w = random_model(70, 67, 70, direct=5, dtype="float32", scale=0.1)
value, gradient = objective.value_and_grad(w)
assert abs(value / slow_nade_losses(objective, w, X).mean() - 1) < 1e-6
assert relative_error(np.mean([objective.value_and_grad(w, [row])[1] for row in range(70)], axis=0), gradient) < 1e-5
print(REGISTER_BYTES)
"""
    assert python(script, THALWEG_REGISTER_BYTES=register_bytes).strip() == register_bytes


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(
    "method",
    [
        tw.methods.SGD(step=0.002),
        tw.methods.AveragedSGD(step=0.002, batch_size=3),
        tw.methods.Adam(step=0.002, batch_size=70, epsilon=1e-3, average=1.0),
        tw.methods.SVRG(step=0.002, batch_size=16),
    ],
)
@pytest.mark.parametrize("options", [{}, {"direct": 30, "l1": 1e-3, "direct_l1": 1e-2, "l2": 0.01}])
def test_threads_that_hold_their_own_units_take_the_steps_of_the_whole_network(threads, method, options):
    objective = tw.objectives.NADE(clustered_bits(90, 70), 330, "float64", n_jobs=threads, **options)
    whole = tw.Objective.subset(objective, np.arange(90))  # offers nothing but gradients
    limits = {"max_iterations": 2, "bounds": (-0.4, 3.0) if options else None}
    np.testing.assert_allclose(
        tw.minimize(objective, method, **limits).x, tw.minimize(whole, method, **limits).x, atol=1e-9
    )
