"""What every method in the catalogue promises."""

import pickle

import numpy as np
import pytest
from helpers import as_function, clustered_bits, labelled, logistic
from scipy.optimize import minimize as scipy_minimize

import thalweg as tw
from thalweg.methods import CATALOGUE

pytestmark = pytest.mark.parametrize("name", CATALOGUE)
# These keep some of their noise, so they come near the minimum and the others reach it.
NOISY = {name for name, entry in CATALOGUE.items() if entry.family in ("stochastic", "minibatch")}


def tolerance(name):
    if name == "sgd-mean-update":  # it swings about the minimum, dying down only as t ** -0.25
        return 1e-2
    return 3e-3 if name in NOISY else 1e-9


def scipy_minimum(objective):
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 5000}
    return scipy_minimize(
        objective.value_and_grad, objective.initial_point(0), jac=True, method="L-BFGS-B", options=options
    ).fun


def small_nade(**options):
    return tw.objectives.NADE(clustered_bits(200, 6), 3, "float64", n_jobs=1, **options)


def test_reaches_the_optimum_of_logistic_regression(name):
    objective = logistic()
    result = tw.minimize(objective, name, max_passes=600 if name not in NOISY else 200)
    assert result.fun - scipy_minimum(objective) < tolerance(name)
    assert result.success or name in NOISY
    assert result.fun == pytest.approx(objective.value(result.x), rel=1e-13)


def test_reaches_the_optimum_under_an_l1_penalty(name):
    objective, smooth = logistic(l1=0.05, l2=0.0), logistic(l2=0.0)

    def split_in_signs(parts):  # the textbook smooth form, with bounds
        value, gradient = smooth.value_and_grad(np.append(parts[:5] - parts[5:10], parts[10]))
        return value + 0.05 * parts[:10].sum(), np.r_[gradient[:5] + 0.05, 0.05 - gradient[:5], gradient[5]]

    best = scipy_minimize(
        split_in_signs, np.zeros(11), jac=True, bounds=[(0, None)] * 10 + [(None, None)], tol=1e-15
    ).fun
    assert tw.minimize(objective, name, max_passes=600 if name not in NOISY else 200).fun - best < tolerance(name)


def test_an_l1_penalty_gives_exact_zeros(name):
    """Noisy methods get a penalty that outweighs any row's gradient, which could otherwise move a weight off zero."""
    l1, expected = (5.0, [True] * 5) if name in NOISY else (0.05, [False, True, True, False, False])
    zeros = np.abs(tw.minimize(logistic(l1=l1, l2=0.0), name, np.full(6, 0.1), max_passes=300).x[:5])
    assert (zeros <= (1e-12 if name == "asgd" else 0)).tolist() == expected  # an average has rounding errors


def test_converges_on_unscaled_and_constant_features(name):
    X, y = labelled()
    scaled = np.c_[X * [1000, 1, 0.01, 30, 1], np.full(len(X), 5.0)]
    best = scipy_minimum(tw.objectives.Linear(X, y, intercept=True))
    result = tw.minimize(
        tw.objectives.Linear(scaled, y, intercept=True), name, max_passes=600 if name not in NOISY else 200
    )
    assert result.fun - best < max(1e-6, tolerance(name))


def test_nears_the_optimum_of_fvsbn(name):
    objective = tw.objectives.FVSBN(clustered_bits(200, 6), "float64", l2=0.02)
    assert tw.minimize(objective, name, max_passes=300).fun - scipy_minimum(objective) < (
        2e-2 if name in NOISY else 1e-4
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_trains_nade_well_past_independent_columns(name, dtype):
    X = clustered_bits(200, 6)
    result = tw.minimize(tw.objectives.NADE(X, 3, dtype), name, max_iterations=100)
    assert result.x.dtype == dtype
    assert result.fun < -tw.IndependentBernoulli().fit(X).score(X) - 0.25


def test_compiled_equals_uncompiled(name):
    # A built-in objective also knows its curvature, coordinates and scale; hide all but the kernel's gradient.
    compiled = small_nade()
    plain = as_function(compiled)
    plain.smoothness, plain.weight_scale, plain.is_network = compiled.smoothness, compiled.weight_scale, True
    plain.curvature = compiled.curvature
    plain.moments = compiled.moments
    plain.coordinate_groups, plain.row_cost = compiled.coordinate_groups, compiled.row_cost
    first, second = (tw.minimize(objective, name, max_iterations=3) for objective in (compiled, plain))
    np.testing.assert_allclose(first.x, second.x, atol=1e-7)


@pytest.mark.parametrize("make", [small_nade, lambda: logistic(n_jobs=1)])
def test_resumed_equals_uninterrupted(name, make):
    objective = make()
    whole, part = (tw.minimize(objective, name, max_iterations=count, tol=0) for count in (4, 2))
    for _ in range(2):  # resuming leaves the first result as it was
        resumed = tw.minimize(
            objective, max_iterations=2, tol=0, resume=pickle.loads(pickle.dumps(part)) if _ else part
        )
        np.testing.assert_array_equal(resumed.x, whole.x)
        assert (resumed.passes, len(resumed.trace)) == (whole.passes, len(whole.trace))
    cut = tw.minimize(objective, name, max_passes=0.6 * whole.passes, tol=0)
    assert cut.passes <= 0.6 * whole.passes
    assert cut.fun == pytest.approx(objective.value(cut.x), rel=1e-13)
    finished = tw.minimize(objective, max_iterations=whole.n_iterations - cut.n_iterations, tol=0, resume=cut)
    np.testing.assert_allclose(finished.x, whole.x, atol=1e-9)


def test_work_counters_equal_real_calls(name):
    calls = []
    objective = as_function(logistic(), calls)
    objective.value = objective.value_and_grad = lambda w, rows=None: logistic().value(w, rows)  # the monitor's
    result = tw.minimize(objective, name, max_passes=20)
    assert (result.n_evaluations, result.passes) == (len(calls), pytest.approx(sum(calls) / 300))
    calls.clear()
    result = tw.minimize(as_function(logistic(), calls), name, max_passes=20)
    assert result.n_evaluations + result.n_monitor_evaluations == len(calls)


@pytest.mark.parametrize("good_calls", [0, 4])
def test_a_nan_gives_the_status_diverged(name, good_calls):
    objective, calls = logistic(), []

    def spoiling(w, rows):
        calls.append(rows)
        value, gradient = objective.value_and_grad(w, rows)
        return (value, gradient) if len(calls) <= good_calls else (np.nan, gradient * np.nan)

    result = tw.minimize(tw.objectives.from_function(spoiling, np.zeros(6), 300), name, max_passes=500)
    assert (result.status, result.success) == ("diverged", False)
    assert np.isfinite(result.x).all()


def test_inputs_are_left_unchanged(name):
    (X, y), x0, seen = labelled(), np.full(5, 0.1), []
    tw.minimize(
        tw.objectives.Linear(X, y), name, x0, max_iterations=3, callback=lambda at: seen.append((at.x, at.x.copy()))
    )
    np.testing.assert_equal((X, y, x0), (*labelled(), np.full(5, 0.1)))
    for handed_out, as_it_was in seen:
        np.testing.assert_array_equal(handed_out, as_it_was)
    assert not np.array_equal(seen[0][0], seen[-1][0])


def test_runs_on_a_function_without_rows_or_says_what_to_use(name):
    objective = tw.objectives.from_function(lambda w: ((w - 1) ** 2 @ [1, 3], 2 * (w - 1) * [1, 3]), [0.0, 0.0])
    try:
        outcome = tw.minimize(objective, name, max_iterations=3000).x
    except tw.InputError as refusal:
        outcome = str(refusal)
    if isinstance(outcome, str):
        assert any(repr(other) in outcome for other in CATALOGUE)
    else:
        np.testing.assert_allclose(outcome, 1, atol=0.2 if name.startswith("sgd-mean") else 1e-4)


@pytest.mark.parametrize("kind", ["built in", "function"])
def test_reaches_the_optimum_within_bounds_and_never_leaves_them(name, kind):
    objective, seen = logistic(), []
    lower, upper = np.array([-0.2, -np.inf, 0.7, -1, -np.inf, 0.1]), np.array([np.inf, np.inf, 2, 1, 0.5, 0.1])
    box = list(zip(lower, upper, strict=True))
    best = scipy_minimize(objective.value_and_grad, np.zeros(6), jac=True, bounds=box, tol=1e-15).fun

    def watched(w, rows):
        seen.append(w)
        return objective.value_and_grad(w, rows)

    own = objective if kind == "built in" else tw.objectives.from_function(watched, np.zeros(6), 300)
    passes = 600 if name not in NOISY else 200 if kind == "built in" else 40
    result = tw.minimize(own, name, bounds=(lower, upper), max_passes=passes)
    assert result.fun - best < tolerance(name) * (1 if kind == "built in" else 5)
    assert all((lower <= w).all() and (w <= upper).all() for w in [result.x, *seen])
    assert result.success or name in NOISY
