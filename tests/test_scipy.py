"""SciPy's calls give SciPy's answers."""

import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import Bounds, rosen, rosen_der, rosen_hess, rosen_hess_prod
from scipy.special import expit

import thalweg as tw
import thalweg.scipy
from thalweg.scipy import minimize

START = [1.3, 0.7, 0.8, 1.9, 1.2]
DERIVATIVES = [{}, {"jac": rosen_der}, {"jac": "3-point"}, {"jac": "cs"}]
HESSIANS = [{"jac": rosen_der, "hess": rosen_hess}, {"jac": rosen_der, "hessp": rosen_hess_prod}]


@pytest.mark.parametrize("method", [None, "L-BFGS-B", "BFGS", "CG", "Newton-CG", "TNC", "newton"])
@pytest.mark.parametrize("given", DERIVATIVES[1:] + HESSIANS)
def test_rosenbrocks_minimum(method, given):
    result = minimize(rosen, START, method=method, **given)
    assert (type(result), result.success, result.status) == (scipy.optimize.OptimizeResult, True, 0)
    np.testing.assert_allclose(result.x, 1, atol=1e-4)
    np.testing.assert_allclose(result.jac, rosen_der(result.x), atol=1e-6)


@pytest.mark.parametrize("given", DERIVATIVES[:3])
@pytest.mark.parametrize("seed", range(8))
def test_random_boxes_give_scipys_minimum_and_are_never_left(seed, given):
    rng, seen = np.random.default_rng(seed), []
    A, b = rng.normal(size=(20, 12)), 3 * rng.normal(size=20)
    lower = np.where(rng.random(12) < 0.3, -np.inf, rng.normal(size=12) - 0.5)
    upper = np.where(rng.random(12) < 0.3, np.inf, np.nan_to_num(lower, neginf=0) + rng.exponential(size=12))

    def fun(x, A, b):
        seen.append(x)
        return np.sum((A @ x - b) ** 2) / 2

    jac = (lambda x, A, b: A.T @ (A @ x - b)) if callable(given.get("jac")) else given.get("jac")
    result = minimize(fun, np.zeros(12), (A, b), jac=jac, bounds=Bounds(lower, upper))
    np.testing.assert_allclose(result.x, scipy.optimize.lsq_linear(A, b, (lower, upper), "bvls").x, atol=1e-4)
    assert (result.success, result.nfev) == (True, len(seen))
    assert all((lower <= x).all() and (x <= upper).all() for x in seen)


def test_bounds_as_pairs_and_a_function_with_its_gradient():
    result = minimize(lambda x: (rosen(x), rosen_der(x)), [0, 0], jac=True, bounds=[(None, 0.5), (0, None)])
    np.testing.assert_allclose(result.x, [0.5, 0.25], atol=1e-6)


def test_maxiter_limits_the_iterations_and_each_is_reported():
    points = []
    result = minimize(rosen, START, jac=rosen_der, callback=points.append, options={"maxiter": 3, "disp": False})
    assert (result.success, result.status, result.nit, len(points)) == (False, 1, 3, 3)


def test_maxfun_limits_the_calls():
    assert minimize(rosen, START, options={"maxfun": 40}).nfev <= 40


def test_a_callback_stops_the_run():
    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    assert minimize(rosen, START, callback=stop).status == 99


def test_ftol_ends_slow_progress():
    loose = minimize(rosen, START, jac=rosen_der, options={"ftol": 1e-2})
    assert (loose.success, loose.fun > 1e-8) == (True, True)


def test_success_means_a_minimum():
    assert minimize(lambda x: 1e8 + 1e8 * rosen(x), START).success
    assert not minimize(rosen, START, jac=lambda x: rosen_der(x) + 1).success
    assert not minimize(lambda x: np.nan, START).success


def test_a_method_serves_scipy_itself():
    result = scipy.optimize.minimize(rosen, START, method=thalweg.scipy.method("newton-cg"), jac=rosen_der, tol=1e-9)
    np.testing.assert_allclose(result.x, 1, atol=1e-8)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"method": "SLSQP"}, "SLSQP"),
        ({"constraints": {"type": "eq", "fun": sum}}, "constraints"),
        ({"options": {"adaptive": True}}, "adaptive"),
        ({"bounds": [(1, 0)] * 5}, "parameter 0"),
        ({"hess": scipy.optimize.BFGS()}, "BFGS"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(arguments, name):
    with pytest.raises(tw.InputError, match=name):
        minimize(rosen, START, **arguments)


def test_differences_suit_a_function_in_single_precision():
    np.testing.assert_allclose(minimize(lambda x: ((x.astype("f") - 3) ** 2).sum(), [0, 1]).x, 3, atol=1e-2)


@pytest.fixture
def logit():
    """On features in very different units: the loss, its gradient, and the minimum with its Hessian."""
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(2000), rng.normal(800, 400, 2000), rng.normal(35_000, 13_000, 2000)])
    y = X @ [-8, 5e-3, 4e-5] + rng.logistic(size=2000) > 0

    def gradient(w):
        return X.T @ (expit(X @ w) - y)

    best = np.zeros(3)
    for _ in range(20):
        hessian = X.T * expit(X @ best) * expit(-X @ best) @ X
        best -= np.linalg.solve(hessian, gradient(best))
    return lambda w: np.sum(np.logaddexp(0, X @ w) - y * (X @ w)), gradient, best, hessian


def test_differences_suit_parameters_in_small_units(logit):
    loss, _, best, _ = logit
    np.testing.assert_allclose(minimize(loss, np.zeros(3)).x, best, rtol=1e-4)


@pytest.mark.parametrize("method", [None, "L-BFGS-B"])
def test_the_inverse_hessian_gives_standard_errors(logit, method):
    loss, gradient, _, hessian = logit
    inverse = minimize(loss, np.zeros(3), method=method, jac=gradient).hess_inv
    assert isinstance(inverse, type(scipy.optimize.minimize(loss, np.zeros(3), method=method, jac=gradient).hess_inv))
    np.testing.assert_allclose(np.diag(inverse @ np.eye(3)) ** 0.5, np.diag(np.linalg.inv(hessian)) ** 0.5, rtol=0.15)
