"""Watches a run from outside the method: records it, keeps its best point and judges when it is over."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thalweg.core.problem import Meter, Point
from thalweg.core.protocols import Objective
from thalweg.core.result import Iterate, Record, Status, Stop
from thalweg.kernels.algebra import dot, largest
from thalweg.methods.base import State

_DEFAULT_TOLERANCE = {np.dtype(np.float64): 1e-7, np.dtype(np.float32): 1e-5}
_ROWS_FOR_A_GLANCE = 128  # a first value for the trace should cost next to nothing
_BLOWN_UP = 10  # times the size of the starting value
_SHARE_LOST = 0.25  # more than the noise of a sound stochastic run
_LEAST_FALL = 1e-12  # of a gradient in large units, from its size at the start
_RELATIVE_GRADIENT = 1e-6  # of the value
_CLEAR_CHANGE = 1e-5  # of the value at the start
_VANISHED = 1e-20  # of the value at the start


def is_down_to_rounding(point: Point, first: Record, fall: float = _LEAST_FALL) -> bool:
    """For a point from which no step makes progress: whether it is a minimum as far as the precision can tell."""
    epsilon = float(np.finfo(point.x.dtype).eps)
    norm = largest(point.slope)
    first_norm = first.gradient_norm or 1.0
    is_tiny = norm <= epsilon**0.5 * min(epsilon**-0.25 / 5, max(1.0, first_norm))
    return is_tiny or _has_fallen_flat(point, first, fall)


def _has_fallen_flat(point: Point, first: Record, fall: float) -> bool:
    """A great fall alone proves nothing: the start may have been absurd (Dennis and Schnabel 1983, section 7.2)."""
    if largest(point.slope) > fall * (first.gradient_norm or 1.0):
        return False
    is_flat = largest(point.slope * point.x) <= _RELATIVE_GRADIENT * abs(point.value)
    return is_flat or abs(point.value) <= _VANISHED * abs(first.value)


def _is_steep(point: Point, first: Record) -> bool:
    """In any units: whether doubling some parameter would, at this slope, clearly change the value."""
    return largest(point.slope * point.x) > _CLEAR_CHANGE * max(abs(point.value), abs(first.value)) > 0


@dataclass
class History:
    """What the monitor remembers. It pickles, so a resumed run is judged like an unbroken one."""

    trace: list[Record] = field(default_factory=list)
    first: Iterate | None = None
    previous: Iterate | None = None
    latest: Iterate | None = None
    best: Iterate | None = None  # on validation
    lowest: Iterate | None = None  # by the method's own figure
    best_snapshot: Any = None
    evaluations: int = 0
    reprieved_at: int = 0  # the iteration from which patience was counted anew

    def forget(self) -> None:
        """For a run that goes on with other rows, whose values say nothing about the old ones."""
        self.trace = []
        self.reprieved_at = 0
        self.first = self.previous = self.latest = self.best = self.lowest = None

    def copy(self) -> "History":
        return replace(self, trace=list(self.trace))


@dataclass
class Monitor:
    objective: Objective
    history: History
    validate: Callable[[np.ndarray], float] | None
    tol: float | None
    patience: int

    def observe(self, state: State, meter: Meter) -> Iterate:
        """Record the state's point, unless it is not finite."""
        settled = state.point is not None and state.point.x is state.x  # a point's arrays never change
        x = state.x.view() if settled else state.x.copy()
        history = self.history
        if not math.isfinite(dot(state.x, state.x)) and not math.isfinite(largest(x)):
            raise Stop(Status.DIVERGED)
        value, norm = self._measure(state, x)
        if not math.isfinite(value + (norm or 0.0)):
            raise Stop(Status.DIVERGED, None if history.trace else "The objective is not finite at the start.")
        validation = self.validate(x) if self.validate else None
        passes = meter.work / (self.objective.n_rows or 1)
        x.flags.writeable = False
        iterate = Iterate(x, Record(state.iteration, passes, meter.seconds, value, norm, validation))
        history.trace.append(iterate.record)
        history.first = history.first or iterate
        history.previous = history.latest
        history.latest = iterate
        if history.lowest is None or value < history.lowest.record.value:
            history.lowest = iterate
        if validation is not None and validation < self._best_validation():
            history.best = iterate
            history.best_snapshot = self.objective.snapshot()
        return iterate

    def _best_validation(self) -> float:
        best = self.history.best
        return math.inf if best is None or best.record.validation is None else best.record.validation

    def _measure(self, state: State, x: np.ndarray) -> tuple[float, float | None]:
        """The value and the gradient's norm if they are known or wanted; otherwise an estimate and None."""
        if state.point is not None:
            return state.point.value, largest(state.point.slope)
        if state.gap is not None and state.estimate is not None:
            return state.estimate, state.gap
        if self.tol or self.objective.n_rows is None:
            self.history.evaluations += 1
            value, gradient = self.objective.value_and_grad(x)
            return value, largest(gradient)
        if state.estimate is not None:
            return state.estimate, None
        self.history.evaluations += 1
        n = self.objective.n_rows
        return self.objective.value(x, np.arange(0, n, -(-n // _ROWS_FOR_A_GLANCE))), None

    def judge(self, state: State) -> None:
        """Raise `Stop` if the latest point ends the run."""
        first = self.history.trace[0]
        latest = self.history.trace[-1]
        norm = latest.gradient_norm
        first_norm = first.gradient_norm or 1.0
        # The default tightens for a function whose gradient was small to begin with.
        tolerance = _DEFAULT_TOLERANCE[self.objective.dtype] * min(1.0, first_norm) if self.tol is None else self.tol
        if norm is not None and norm <= tolerance and not self._hides_a_slope(state):
            raise Stop(Status.CONVERGED, None if state.gap is None else "The duality gap is within the tolerance.")
        if state.finished is not None:
            raise state.finished
        if self.tol is None and state.point is not None and self._is_at_the_limit(state.point, state.stalled):
            raise Stop(Status.CONVERGED, f"The gradient is as small as {self.objective.dtype} allows.")
        if state.stalled:
            raise Stop(Status.STALLED)
        if self.validate:
            self._judge_patience(state)

    def _hides_a_slope(self, state: State) -> bool:
        """The default tolerance must not pass a gradient that is small only because the function's units are.

        At a minimum of zero every slope looks steep beside the value, but there the value no longer falls.
        """
        trace = self.history.trace
        if self.tol is not None or state.point is None or state.stalled:
            return False
        is_falling = len(trace) == 1 or trace[-1].value < trace[-2].value
        return is_falling and _is_steep(state.point, trace[0])

    def _is_at_the_limit(self, point: Point, has_stalled: bool) -> bool:
        """A method without a line search never stalls. Its value just stops changing."""
        trace = self.history.trace
        if has_stalled:
            return is_down_to_rounding(point, trace[0])
        is_level = len(trace) > 1 and trace[-2].value == point.value
        return is_level and _has_fallen_flat(point, trace[0], _LEAST_FALL)

    def _judge_patience(self, state: State) -> None:
        history = self.history
        latest = history.trace[-1]
        best = history.best.record if history.best else history.trace[0]
        if latest.iteration - max(best.iteration, history.reprieved_at) < self.patience:
            return
        if history.best is None:
            raise Stop(Status.DIVERGED, "The validation loss is not finite.")
        if not state.is_about_to_decay or self._overfits(best):
            raise Stop(Status.EARLY_STOPPED)
        history.reprieved_at = latest.iteration

    def _overfits(self, best: Record) -> bool:
        """A smaller step cures only noise. Since the best point, training gained more than validation swung."""
        since = [record for record in self.history.trace if record.iteration > best.iteration]
        swing = np.ptp([record.validation for record in since])
        return bool(since[0].value - since[-1].value > swing)

    def blew_up(self) -> bool:
        """A loss such as the logistic stays finite however bad the step, so compare with the start too."""
        if not self.history.trace:
            return False
        start = self.history.trace[0].value
        return self.history.trace[-1].value > start + _BLOWN_UP * (abs(start) + 1)

    def better_than_the_last(self, last_value: float) -> tuple[Iterate, float] | None:
        """An earlier point and its value, if the run has since lost much of what it had gained."""
        history = self.history
        if history.lowest is None or history.lowest is history.latest or len(history.trace) <= 2:
            return None
        start = history.trace[0].value
        lowest = history.lowest.record.value
        if last_value <= lowest + _SHARE_LOST * max(start - lowest, abs(lowest)):
            return None
        value = self.value_at(history.lowest)
        return (history.lowest, value) if value < last_value else None

    def value_at(self, iterate: Iterate) -> float:
        if iterate.record.gradient_norm is not None:
            return iterate.record.value
        self.history.evaluations += 1
        return self.objective.value(iterate.x)
