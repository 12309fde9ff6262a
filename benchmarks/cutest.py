"""`lbfgs` beside SciPy's L-BFGS-B at ftol=0, on CUTEst problems of up to 20 variables, through S2MPJ."""

import contextlib
import io
import warnings
from importlib.resources import files

import numpy as np
import pandas as pd
import scipy.optimize
from common import geometric_mean, header, row, timed
from joblib import Parallel, delayed
from optiprofiler.problem_libs.s2mpj import s2mpj_load

import thalweg as tw

EVALUATIONS, MOST_VARIABLES = 2000, 20
_SLOWEST_GRADIENT = 0.004  # seconds; S2MPJ is interpreted, and a few problems would take hours
_VALUE_TOLERANCE, _GRADIENT_TOLERANCE = 1e-6, 1e-5


def names(kind):
    table = pd.read_csv(files("optiprofiler.problem_libs.s2mpj") / "probinfo_python.csv")
    return table["problem_name"][(table["ptype"] == kind) & (table["dim"] <= MOST_VARIABLES)].tolist()


def ours(fun, x0, lower, upper):
    return tw.minimize(fun, "lbfgs", x0, bounds=(lower, upper), max_passes=EVALUATIONS).success


def scipys(fun, x0, lower, upper):
    options = {"ftol": 0, "gtol": 1e-7, "maxfun": EVALUATIONS, "maxiter": EVALUATIONS}
    bounds = scipy.optimize.Bounds(lower, upper)
    return scipy.optimize.minimize(fun, x0, jac=True, method="L-BFGS-B", bounds=bounds, options=options).success


def attempt(name, solver):
    """Its claim of success, and the value and the projected gradient at each evaluation. None for a slow problem."""
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        problem, history = s2mpj_load(name), []
        x0 = problem.x0.clip(problem.xl, problem.xu)
        if min(timed(lambda: problem.grad(x0))[0] for _ in range(3)) > _SLOWEST_GRADIENT:
            return None

        def fun(x):
            value, gradient = problem.fun(x), problem.grad(x)
            is_blocked = np.where(gradient > 0, x <= problem.xl, x >= problem.xu)
            history.append((value, np.abs(gradient * ~is_blocked).max()))
            return value, gradient

        return solver(fun, x0, problem.xl, problem.xu), np.nan_to_num(history[:EVALUATIONS], nan=np.inf)


def judged(attempts):
    """For each: the evaluations until it came to the best value or to a stationary point, and whether it lied."""
    best = min(history[:, 0].min() for _, history in attempts)
    for claim, history in attempts:
        values, norms = history.T
        is_near = values <= best + _VALUE_TOLERANCE * max(1, abs(best))
        is_solved = is_near | ((norms <= _GRADIENT_TOLERANCE) & (values <= np.minimum.accumulate(values)))
        is_false = claim and not is_solved.any() and norms[values.argmin()] > 1e-3 * max(1, abs(values.min()))
        yield 1 + is_solved.argmax() if is_solved.any() else np.nan, is_false


def summary(pairs):
    counts, lies = np.array([list(judged(pair)) for pair in pairs if None not in pair]).T
    ratios = counts[0] / counts[1]
    solved = (~np.isnan(counts)).sum(axis=1)
    return len(ratios), *solved, *lies.sum(axis=1).astype(int), geometric_mean(ratios[~np.isnan(ratios)])


def run():
    header("", "Problems", "Solved by thalweg", "By SciPy", "False successes", "SciPy's", "Ratio of evaluations")
    for title, kind in {"unconstrained": "u", "with bounds": "b"}.items():
        found = Parallel(-1)(delayed(attempt)(name, solver) for name in names(kind) for solver in (ours, scipys))
        row(title, *summary(zip(found[::2], found[1::2], strict=True)))
