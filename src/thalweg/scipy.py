"""thalweg's methods under SciPy's convention."""

import inspect
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LbfgsInvHessProduct, OptimizeResult

from thalweg import driver
from thalweg.core.errors import InputError
from thalweg.core.result import Iterate, Result, Status
from thalweg.driver.monitor import is_down_to_rounding
from thalweg.methods import LBFGS, Method, NewtonCG
from thalweg.methods.catalogue import resolve
from thalweg.methods.quasi_newton import CurvaturePairs
from thalweg.objectives.differences import STEP_POWERS
from thalweg.objectives.scipy_function import ScipyFunction
from thalweg.stopping import Rule

__all__ = ["method", "minimize"]

_LACKING = ("nelder-mead", "powell", "cobyla", "cobyqa", "slsqp", "dogleg", "trust-")
_OPTIONS = ("maxiter", "maxfun", "gtol", "ftol", "xtol", "tol", "maxcor", "eps", "finite_diff_rel_step", "return_all")
_IGNORED_OPTIONS = ("disp", "iprint", "maxls")  # nothing is printed, and a line search ends by itself
# SciPy's, for L-BFGS-B.
_GTOL = 1e-5
_MAXITER = 15_000
_MAXFUN = 15_000
_BFGS_MEMORY = 100
_MOST_PARAMETERS_FOR_BFGS = 1000  # by default; its `hess_inv` is a full matrix
_MOST_RESTARTS = 3  # with finer differences; each measures the parameters' sizes better
_FALL_AT_A_STALL = 1e-6  # of the gradient; SciPy's users expect success wherever the value can fall no further
_CODES = {Status.MAX_ITERATIONS: 1, Status.MAX_PASSES: 1, Status.STALLED: 2, Status.DIVERGED: 3, Status.STOPPED: 99}
_MESSAGES = {
    Status.MAX_ITERATIONS: "STOP: TOTAL NO. OF ITERATIONS REACHED LIMIT; raise maxiter to go on.",
    Status.MAX_PASSES: "STOP: TOTAL NO. OF F,G EVALUATIONS EXCEEDS LIMIT; raise maxfun to go on.",
    Status.STOPPED: "`callback` raised `StopIteration`.",
}
_STALLED_WITHOUT_JAC = "No step makes progress. The function has a kink or noise here, or needs its gradient as `jac`."


class _InverseHessian(LbfgsInvHessProduct):
    """SciPy's own starts from the identity, and so would give wrong standard errors for what these runs learn."""

    def __init__(self, pairs: CurvaturePairs) -> None:
        super().__init__(*pairs.oldest_first())
        self._pairs = pairs

    def _matvec(self, x: np.ndarray) -> np.ndarray:
        vector = np.array(x, float).ravel()
        return -self._pairs.direction(vector) if self._pairs else vector

    def _matmat(self, X: np.ndarray) -> np.ndarray:
        return np.column_stack([self._matvec(column) for column in np.asarray(X).T])

    def todense(self) -> np.ndarray:
        return self._matmat(np.eye(self.shape[0]))


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    method: str | Method | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Callable[..., Any] | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Callable[..., Any] | None = None,
    options: dict[str, Any] | None = None,
) -> OptimizeResult:
    """As `scipy.optimize.minimize`, without constraints.

    `method` is "L-BFGS-B", "BFGS", "CG", "Newton-CG", "TNC", or any of thalweg's. All take bounds. The default is BFGS,
    or L-BFGS-B with bounds or over 1,000 parameters.
    The options are maxiter, maxfun, gtol, ftol, xtol, maxcor, eps, finite_diff_rel_step and return_all; disp, iprint
    and maxls have no effect. Slow progress ends a run only if you give ftol or xtol.
    """
    options = {name: value for name, value in (options or {}).items() if value is not None}
    if unknown := sorted(options.keys() - {*_OPTIONS, *_IGNORED_OPTIONS}):
        raise InputError(f"the option {unknown[0]!r} is not supported; these are: {', '.join(_OPTIONS)}")
    if constraints:
        raise InputError("constraints are not supported, only bounds")
    objective = _objective(fun, x0, args, jac, hess, hessp, options)
    if method is None:
        method = "BFGS" if bounds is None and objective.n_parameters <= _MOST_PARAMETERS_FOR_BFGS else "L-BFGS-B"
    watcher = _Watcher(callback, options)
    common = {"tol": options.get("gtol", options.get("tol", _GTOL if tol is None else tol)), "callback": watcher.report}

    def run(start: np.ndarray, iterations_done: int) -> Result:
        calls = options.get("maxfun", _MAXFUN * objective.calls_for_a_gradient) - objective.calls.nfev
        return driver.minimize(
            objective,
            _method(method, len(start), options),
            start,
            bounds=_bounds(bounds, len(start)),
            max_iterations=int(min(options.get("maxiter", _MAXITER), 2**62)) - iterations_done,
            max_passes=max(1, calls / objective.calls_for_a_gradient),
            stop=watcher.rules(),
            **common,
        )

    results = [run(objective.initial_point(), 0)]
    while results[-1].status is Status.STALLED and objective.jac in ("2-point", "3-point"):
        last = results[-1]
        made_no_headway = len(results) > 1 and last.fun >= results[-2].fun
        if made_no_headway or len(results) > _MOST_RESTARTS:
            break
        objective.refine_differences(last.x, last.state.box, results[0].trace[0].value)
        results.append(run(last.x, sum(result.n_iterations for result in results)))
    if results[-1].status is Status.INTERRUPTED:
        raise KeyboardInterrupt
    return _reported(results, objective, watcher)


def method(name: str | Method) -> Callable[..., OptimizeResult]:
    """One of thalweg's methods, for the `method=` of `scipy.optimize.minimize` and so of `basinhopping`."""
    _method(name, 1, {})

    def run(fun: Callable[..., Any], x0: Any, args: Any = (), **options: Any) -> OptimizeResult:
        names = ("jac", "hess", "hessp", "bounds", "constraints", "callback")
        arguments = {key: options.pop(key) for key in names if key in options}
        return minimize(fun, x0, args, name, options=options, **arguments)

    return run


def _objective(fun: Any, x0: Any, args: Any, jac: Any, hess: Any, hessp: Any, options: dict[str, Any]) -> ScipyFunction:
    start = np.atleast_1d(np.asarray(x0))
    if start.ndim != 1 or start.dtype.kind == "c":
        raise InputError("'x0' must only have one dimension, and be real.")
    jac = jac or "2-point"
    if not (jac is True or callable(jac) or jac in STEP_POWERS):
        raise InputError(f"jac must be a function, True, or one of {', '.join(STEP_POWERS)}, not {jac!r}")
    hess = None if isinstance(hess, str) else hess  # the name of a scheme: differences are what comes by default
    if not (hess is None or callable(hess)):
        raise InputError(f"hess={type(hess).__name__} is not supported; give a function, or use 'L-BFGS-B'")
    steps = options.get("eps"), options.get("finite_diff_rel_step")
    return ScipyFunction(fun, start, args if isinstance(args, tuple) else (args,), jac, hess, hessp, *steps)


def _method(name: str | Method, size: int, options: dict[str, Any]) -> Method:
    own = name.lower() if isinstance(name, str) else name
    if isinstance(own, str) and own.startswith(_LACKING):
        raise InputError(f"thalweg has no method {name!r}; of SciPy's it has L-BFGS-B, BFGS, CG, Newton-CG and TNC")
    if own in ("l-bfgs-b", "lbfgs", "bfgs"):
        return LBFGS(memory=options.get("maxcor", _BFGS_MEMORY if own == "bfgs" else None))
    if own in ("newton-cg", "tnc"):
        return NewtonCG(cg_steps=max(NewtonCG.cg_steps, 2 * size))
    return resolve(own)


def _bounds(bounds: Any, size: int) -> tuple[Any, Any] | None:
    if bounds is None or isinstance(bounds, Bounds):
        return bounds and (bounds.lb, bounds.ub)
    pairs = [[np.nan if end is None else np.asarray(end).item() for end in pair] for pair in bounds]
    if len(pairs) not in (1, size):
        raise InputError("The number of bounds is not compatible with the length of `x0`.")
    lower, upper = np.array(pairs, float).T
    return np.where(np.isnan(lower), -np.inf, lower), np.where(np.isnan(upper), np.inf, upper)


class _Watcher:
    def __init__(self, callback: Callable[..., Any] | None, options: dict[str, Any]) -> None:
        self._callback = callback
        self._options = options
        self.was_stopped = False
        self._wants_a_result = callback and set(inspect.signature(callback).parameters) == {"intermediate_result"}
        self.points: list[np.ndarray] | None = [] if options.get("return_all") else None

    def report(self, iterate: Iterate) -> bool:
        if self.points is not None and (iterate.record.iteration or not self.points):
            self.points.append(iterate.x.copy())
        try:
            if self._callback and iterate.record.iteration and self._wants_a_result:
                self._callback(intermediate_result=OptimizeResult(x=iterate.x.copy(), fun=iterate.record.value))
            elif self._callback and iterate.record.iteration:
                self._callback(iterate.x.copy())
        except StopIteration:
            self.was_stopped = True
        return self.was_stopped

    def rules(self) -> list[Rule]:
        def by_value(before: Iterate, after: Iterate) -> str | None:
            old = before.record.value
            new = after.record.value
            is_small = abs(old - new) <= self._options["ftol"] * max(abs(old), abs(new), 1)
            return "The relative fall in the value is within ftol." if is_small else None

        def by_step(before: Iterate, after: Iterate) -> str | None:
            return "The step is within xtol." if np.abs(after.x - before.x).max() <= self._options["xtol"] else None

        return [rule for name, rule in {"ftol": by_value, "xtol": by_step}.items() if self._options.get(name, 0) > 0]


def _reported(results: list[Result], objective: ScipyFunction, watcher: _Watcher) -> OptimizeResult:
    result = results[-1]
    state = results[-1].state.state
    point = state.point if state and state.point and np.array_equal(state.point.x, result.x) else None
    status = result.status
    message = _MESSAGES.get(result.status, result.message)
    if status is Status.STOPPED and not watcher.was_stopped:
        status = Status.CONVERGED
        message = result.message
    if status is Status.STALLED and point and is_down_to_rounding(point, results[0].trace[0], _FALL_AT_A_STALL):
        status = Status.CONVERGED
        message = "The gradient is as small as rounding allows."
    if status is Status.STALLED and isinstance(objective.jac, str):
        message = _STALLED_WITHOUT_JAC
    gradient = point.gradient if point else objective.within(result.state.box).loss_and_grad(result.x, None)[1]
    if isinstance(objective.jac, str) and (box := result.state.box) is not None:
        gradient = np.where(box.lower == box.upper, np.nan, gradient)  # no difference could be taken
    reported = OptimizeResult(x=result.x, fun=result.fun, jac=gradient, **asdict(objective.calls))
    reported.update(success=status is Status.CONVERGED, status=_CODES.get(status, 0), message=message)
    reported.update(nit=sum(own.n_iterations for own in results))
    memories = [getattr(own.state.state, "memory", None) for own in results]
    if pairs := [memory for memory in memories if isinstance(memory, CurvaturePairs)]:
        inverse = _InverseHessian(max(pairs, key=len))  # a restart at the minimum learns little
        reported["hess_inv"] = inverse.todense() if result.state.method.memory == _BFGS_MEMORY else inverse
    if watcher.points is not None:
        reported["allvecs"] = watcher.points
    return reported
