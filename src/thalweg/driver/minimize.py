"""`minimize`: any method on any objective."""

import copy
import math
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.box import Box
from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.problem import Meter, Point, Problem
from thalweg.core.protocols import Objective
from thalweg.core.result import Iterate, Result, Status, Stop
from thalweg.driver.monitor import History, Monitor
from thalweg.methods.base import Method, State
from thalweg.methods.catalogue import name_of, resolve
from thalweg.methods.centring import Centred
from thalweg.objectives.function import as_objective
from thalweg.stopping import Rule

_SECONDS_AFTER_INTERRUPT = 1.0  # a pass of gradients that costs less leaves time to evaluate the last point
_NEVER_IMPROVED = "The validation loss never fell below that of the start, which is returned. Try a smaller step."


@dataclass
class Run:
    """All that a later call needs to carry on."""

    method: Method
    seed: int
    x0: np.ndarray
    layout: tuple[Any, ...]  # of the objective, which the state's arrays depend on
    n_rows: int | None
    box: Box | None
    state: State | None = None
    meter: Meter = field(default_factory=Meter)
    history: History = field(default_factory=History)


def minimize(
    objective: Objective | Callable[..., Any],
    method: str | Method = "auto",
    x0: ArrayLike | None = None,
    *,
    bounds: Any = None,
    max_passes: float | None = None,
    max_iterations: int | None = None,
    max_seconds: float | None = None,
    tol: float | None = None,
    validation: Any = None,
    patience: int | None = None,
    stop: Sequence[Rule] = (),
    callback: Callable[[Iterate], bool | None] | None = None,
    seed: int | None = 0,
    resume: Result | None = None,
    interrupt: Event | None = None,
    clock: Callable[[], float] = time.perf_counter,
) -> Result:
    """Minimise an objective.

    Parameters
    ----------
    objective : Objective or callable
        One of `thalweg.objectives`, or `fun(w) -> (value, gradient)` together with `x0`.
    method : str or Method
        A name from `thalweg methods`, or an object from `thalweg.methods` with its settings.
    x0 : array, optional
        The start; by default `objective.initial_point(seed)`.
    bounds : (lower, upper), optional
        Each is a number or an array, infinite where there is no bound. The start is moved inside them, and the
        objective is never evaluated outside.
    max_passes, max_iterations, max_seconds : optional
        Budgets for this call. A pass is one gradient of every row; rejected trials and curvature products count.
        With none given, the method's own limit on iterations applies.
    tol : float, optional
        Converged when no entry of the gradient is larger. The default suits the objective's precision. A
        stochastic method is tested only if this is given, since that costs a pass per epoch.
    validation : optional
        Held-out data (`X`, or `(X, y)`), an objective, or a function of w. The run stops after `patience`
        iterations without a new best, and returns the best weights.
    stop : sequence of rules
        See `thalweg.stopping`.
    callback : callable, optional
        Called with an `Iterate` at the start and after each iteration; returning True stops the run.
    seed : int or None
        Decides the start and the order of the rows. None draws a new one.
    resume : Result, optional
        Continue that run, with its method, state, bounds and seed, exactly as if it had not stopped.
    interrupt : threading.Event, optional
        Setting it acts like Ctrl-C, which Python delivers only to the main thread.
    clock : callable
        What the trace and `max_seconds` measure, such as `time.process_time`.

    Returns
    -------
    Result
        Also after Ctrl-C, with the status "interrupted".
    """
    objective = as_objective(objective, resume.x if resume else x0)
    _check_limits(max_passes, max_iterations, max_seconds, tol, patience)
    box = None if bounds is None else Box.of(bounds, objective.n_parameters, objective.dtype)
    objective = objective.within(resume.state.box if resume else box)
    run = _resumed(resume, objective) if resume else _new_run(objective, method, x0, seed)
    if run.box is not None and not run.method.honours_bounds:
        raise InputError(f"{type(run.method).__name__} cannot keep to bounds; use 'lbfgs' or 'sgd'")
    run.method.check(objective)
    if not resume and 0 < (max_passes or 0) < (needed := run.method.passes_for_a_step(objective)):
        cost = f"One step of {name_of(run.method)} takes {needed:,.0f} passes here"
        raise InputError(f"{cost}, and max_passes is {max_passes:g}. Raise it, or use 'newton-cg' or 'lbfgs'.")
    if max_passes is None and max_iterations is None and max_seconds is None:
        max_iterations = run.method.default_iterations(objective)
    meter = run.meter
    meter.work_limit = math.inf if max_passes is None else meter.work + max_passes * (objective.n_rows or 1)
    meter.seconds_limit = math.inf if max_seconds is None else meter.seconds + max_seconds
    validate = validator(objective, validation)
    tol = run.method.usual_tolerance if tol is None else tol
    monitor = Monitor(objective, run.history, validate, tol, patience or run.method.patience)
    with np.errstate(all="ignore"):  # trial points may overflow; what matters of it is in the status
        try:
            meter.interrupt = interrupt
            meter.clock = clock
            _iterate(run, Problem(objective, meter, run.seed), monitor, max_iterations, stop, callback)
        except Stop as raised:
            reason = raised.with_traceback(None)  # or this frame would keep itself, and the run, alive
        except KeyboardInterrupt:
            reason = Stop(Status.INTERRUPTED)
        # The run must pickle.
        meter.interrupt = None
        meter.clock = time.perf_counter
        result = _conclude(run, monitor, reason)
    objective.adopt(result.x)
    return result


def _check_limits(passes: Any, iterations: Any, seconds: Any, tol: Any, patience: Any) -> None:
    for name, value in {"max_passes": passes, "max_seconds": seconds, "tol": tol}.items():
        if value is not None:
            check_range(name, value, 0, ends="[]")
    for name, value, least in [("max_iterations", iterations, 0), ("patience", patience, 1)]:
        if value is not None:
            check_count(name, value, least)


def _new_run(objective: Objective, method: str | Method, x0: ArrayLike | None, seed: int | None) -> Run:
    seed = secrets.randbits(63) if seed is None else seed
    check_count("seed", seed, 0)
    start = objective.checked_point(objective.initial_point(seed) if x0 is None else x0).copy()
    if not np.isfinite(start).all():
        raise InputError("x0 must be finite")
    chosen = Centred.if_it_helps(resolve(method).for_objective(objective), objective)
    penalty = objective.penalty
    return Run(chosen, seed, penalty.clip(start), _layout(objective), objective.n_rows, penalty.box)


def _layout(objective: Objective) -> tuple[Any, ...]:
    return type(objective).__name__, objective.n_parameters, objective.dtype.name, getattr(objective, "outputs", None)


def _is_true(answer: Any) -> bool:
    return isinstance(answer, bool | np.bool_) and bool(answer)


def _same(value: float, point: Point) -> bool:
    return math.isclose(value, point.value, rel_tol=math.sqrt(np.finfo(point.x.dtype).eps), abs_tol=1e-12)


def _resumed(result: Result, objective: Objective) -> Run:
    run = result.state
    point = run.state.point if run.state else None
    can_change_rows = run.method.streams and run.state and not run.state.position
    has_its_rows = run.n_rows == objective.n_rows or can_change_rows
    fits = run.layout == _layout(objective) and has_its_rows
    if not fits or (point and not _same(objective.value(point.x), point)):
        raise InputError("resume needs the objective that the result came from; for another, pass x0=result.x")
    return replace(run, state=copy.deepcopy(run.state), meter=copy.deepcopy(run.meter), history=run.history.copy())


def validation_objective(objective: Objective, validation: Any) -> Objective | Callable[[np.ndarray], float] | None:
    """Held-out data as an objective. None and functions stay as they are."""
    if validation is None or callable(validation):
        return validation
    if not isinstance(validation, Objective):
        validation = objective.on(*validation) if isinstance(validation, tuple) else objective.on(validation)
    if validation.n_parameters != objective.n_parameters:
        raise InputError(
            f"the validation objective has {validation.n_parameters} parameters, not {objective.n_parameters}"
        )
    return validation


def validator(objective: Objective, validation: Any) -> Callable[[np.ndarray], float] | None:
    if isinstance(held_out := validation_objective(objective, validation), Objective):
        return lambda w: held_out.loss(held_out.checked_point(w), None)
    return held_out and (lambda w: float(held_out(w.copy())))


def _iterate(
    run: Run,
    problem: Problem,
    monitor: Monitor,
    max_iterations: int | None,
    rules: Sequence[Rule],
    callback: Callable[[Iterate], bool | None] | None,
) -> NoReturn:
    done = run.state.iteration if run.state else 0
    last = math.inf if max_iterations is None else done + max_iterations
    while run.state is None or run.state.iteration < last:
        run.meter.start_clock()
        try:
            if run.state is None:
                run.state = run.method.start(problem, run.x0.copy())
            else:
                run.method.advance(problem, run.state)
                run.state.iteration += 1
        finally:
            run.meter.stop_clock()
        iterate = monitor.observe(run.state, run.meter)
        if callback is not None and _is_true(callback(iterate)):
            raise Stop(Status.STOPPED)
        monitor.judge(run.state)
        for rule in rules:
            if run.history.previous and (reason := rule(run.history.previous, iterate)):
                raise Stop(Status.STOPPED, reason)
    raise Stop(Status.MAX_ITERATIONS)


def _final_reason(run: Run, monitor: Monitor, reason: Stop) -> Stop:
    """After a look at where the run really ended."""
    history = monitor.history
    if reason.status is not Status.DIVERGED and run.state and history.latest:
        try:
            if not np.array_equal(run.state.x, history.latest.x):  # stopped within an iteration
                monitor.observe(run.state, run.meter)
        except Stop as late_reason:
            reason = late_reason.with_traceback(None)
    if reason.status not in (Status.CONVERGED, Status.INTERRUPTED) and monitor.blew_up():
        return Stop(Status.DIVERGED)
    never_improved = history.best is history.first and len(history.trace) > 1
    if reason.status is Status.EARLY_STOPPED and never_improved:
        return Stop(Status.STALLED, _NEVER_IMPROVED)
    return reason


def _answer(monitor: Monitor, reason: Stop, in_a_hurry: bool) -> tuple[Iterate | None, float, Stop]:
    """The point to return and its value. Finding them may show that the run went worse than it seemed."""
    history = monitor.history
    chosen = None
    value = math.nan
    for chosen in filter(None, [history.best, history.latest, history.previous, history.first]):
        if in_a_hurry and chosen.record.gradient_norm is None:
            break
        value = monitor.value_at(chosen)
        if math.isfinite(value):
            break
        reason = Stop(Status.DIVERGED)
    if history.best is None and not in_a_hurry and (better := monitor.better_than_the_last(value)):
        status = Status.DIVERGED if value > history.trace[0].value else reason.status
        reason = Stop(status, f"The objective rose again, to {value:.4g}; this is the best point. Try a smaller step.")
        chosen, value = better
    return chosen, value, reason


def _conclude(run: Run, monitor: Monitor, reason: Stop) -> Result:
    meter = run.meter
    n_rows = monitor.objective.n_rows or 1
    seconds_for_a_pass = meter.seconds * n_rows / max(meter.work, 1)
    in_a_hurry = reason.status is Status.INTERRUPTED and seconds_for_a_pass > _SECONDS_AFTER_INTERRUPT
    # What follows must leave no mark on the run, or resuming it would differ from never having stopped.
    history = monitor.history = run.history.copy()
    reason = _final_reason(run, monitor, reason)
    if history.best is not None:
        monitor.objective.restore(history.best_snapshot)
    chosen, value, reason = _answer(monitor, reason, in_a_hurry)
    if chosen is None and reason.status is not Status.INTERRUPTED:
        history.evaluations += 1
        value = monitor.objective.value(run.x0)
    return Result(
        x=(chosen.x if chosen else run.x0).copy(),
        fun=value,
        status=reason.status,
        message=" ".join([reason.message, *sorted(meter.notes)]),
        method=name_of(run.method),
        validation=chosen.record.validation if chosen else None,
        n_iterations=run.state.iteration if run.state else 0,
        passes=meter.work / n_rows,
        n_evaluations=meter.evaluations,
        n_monitor_evaluations=history.evaluations,
        seconds=meter.seconds,
        trace=history.trace,
        state=run,
    )
