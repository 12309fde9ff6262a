"""How a run went."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np


class Status(StrEnum):
    """Why a run stopped. Only the first two are successes."""

    CONVERGED = "converged"
    EARLY_STOPPED = "early_stopped"
    MAX_PASSES = "max_passes"
    MAX_ITERATIONS = "max_iterations"
    MAX_SECONDS = "max_seconds"
    STOPPED = "stopped"
    STALLED = "stalled"
    DIVERGED = "diverged"
    INTERRUPTED = "interrupted"


_MESSAGES = {
    Status.CONVERGED: "The gradient is within the tolerance.",
    Status.EARLY_STOPPED: "The validation loss stopped improving; these are its best weights.",
    Status.MAX_PASSES: "The budget of passes ran out; raise max_passes to go on.",
    Status.MAX_ITERATIONS: "The budget of iterations ran out; raise max_iterations to go on.",
    Status.MAX_SECONDS: "The time ran out; raise max_seconds to go on.",
    Status.STOPPED: "The callback asked to stop.",
    Status.STALLED: (
        "No step makes progress, yet the gradient is above the tolerance. Check it with check_gradient; "
        "if it is right, the function has a kink here or needs float64."
    ),
    Status.DIVERGED: "The objective blew up or stopped being finite. Try a smaller step.",
    Status.INTERRUPTED: "Interrupted; these are the best weights so far.",
}


class Stop(Exception):
    """Ends a run from wherever the reason is found."""

    def __init__(self, status: Status, message: str | None = None) -> None:
        self.status = status
        self.message = message or _MESSAGES[status]


class Record(NamedTuple):
    """One iteration: a step of a batch method, or an epoch of a stochastic one."""

    iteration: int
    passes: float
    seconds: float  # of the method's own work; monitoring is off the clock
    value: float  # for a stochastic method, the mean over the epoch as it went
    gradient_norm: float | None  # the largest entry, where it is known
    validation: float | None


class Iterate(NamedTuple):
    """What callbacks and stopping rules are given. `x` is read-only, and no later step changes it."""

    x: np.ndarray
    record: Record


@dataclass(frozen=True)
class Result:
    """The outcome of `minimize`.

    Attributes
    ----------
    x : ndarray
        The last finite point, unless an earlier one was far better; given validation data, the best on that.
    fun : float
        The objective at `x`. NaN after Ctrl-C, if computing it would have held up the exit.
    validation : float or None
        The validation loss at `x`.
    passes, n_evaluations, seconds
        The method's work: row-gradients over the number of rows, calls of the objective, and time.
    n_monitor_evaluations : int
        Further calls of the objective, made only to report on the run.
    trace : list of Record
        One entry per iteration, from the start point on; `pandas.DataFrame(trace)` makes it a table.
    """

    x: np.ndarray = field(repr=False)
    fun: float
    status: Status
    message: str
    method: str
    validation: float | None
    n_iterations: int
    passes: float
    n_evaluations: int
    n_monitor_evaluations: int
    seconds: float
    trace: list[Record] = field(repr=False)
    state: Any = field(repr=False)  # what `minimize(..., resume=result)` continues from

    @property
    def success(self) -> bool:
        return self.status in (Status.CONVERGED, Status.EARLY_STOPPED)
