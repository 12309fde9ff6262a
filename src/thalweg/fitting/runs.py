"""One network's training, which a checkpoint may finish or shorten, and which another machine may carry out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.protocols import Objective
from thalweg.core.result import Iterate, Record, Result, Status
from thalweg.fitting.session import Session
from thalweg.methods import Method

_WORTHWHILE = 1e-4  # a relative gain in validation loss that is worth waiting for


class Outcome(NamedTuple):
    w: np.ndarray  # the best weights
    passes: float  # that it took to reach them
    status: Status
    trace: list[Record]


@dataclass(kw_only=True)
class Run:
    label: str
    key: str  # of its checkpoint
    objective: Objective
    method: Method
    validation: Any
    passes: float
    patience: int
    seed: int
    stops_when_slow: bool  # False for a method of the user's, which may cross a plateau
    start: np.ndarray | None = None
    # Renews the noise in the objective's rows, or a network would learn one draw of it. It takes the epoch's number.
    between_epochs: Callable[[Any, int], None] | None = None
    passes_before: float = 0.0

    def __call__(self, session: Session) -> Result:
        lows, patience = [math.inf], self.patience

        def watch(iterate: Iterate) -> bool:
            record = iterate.record
            if self.between_epochs and self.method.streams:
                self.between_epochs(self.objective, record.iteration)
            if record.validation is None or record.validation < lows[-1]:
                session.checkpoints.keep(self.key, iterate.x, passes=self.passes_before + record.passes, status=None)
            lows.append(lows[-1] if record.validation is None else min(lows[-1], record.validation))
            is_slow = len(lows) > patience + 1 and lows[-1 - patience] - lows[-1] < _WORTHWHILE * lows[-1]
            return is_slow and self.stops_when_slow

        result = session.minimize(
            self.label,
            self.objective,
            self.method,
            self.start,
            validation=self.validation,
            watch=watch,
            max_passes=max(0, self.passes - self.passes_before),
            patience=patience,
            seed=self.seed,
        )
        return replace(result, state=None)


def resumably(run: Run, session: Session) -> Outcome:
    if (stored := session.checkpoints.recall(run.key)) is not None:
        start, done = run.objective.checked_point(stored.tensors["w"]), stored.description["passes"]
        if stored.description["status"]:
            trace = [Record(*record) for record in stored.description["trace"]]
            return Outcome(start, done, Status(stored.description["status"]), trace)
        run = replace(run, start=start, passes_before=done)
    result = session.delegate(run)
    status = Status.EARLY_STOPPED if result.status in (Status.STOPPED, Status.STALLED) else result.status
    if run.validation is None:
        best = result.trace[-1:]
    else:
        best = [record for record in result.trace if record.validation == result.validation]
    passes = run.passes_before + (best[0].passes if best else 0)
    if status is Status.DIVERGED and run.validation is not None and not run.stops_when_slow and passes == 0:
        raise InputError(f"Training with {result.method} diverged. Give it a smaller step.")
    if status is not Status.INTERRUPTED:
        session.checkpoints.keep(run.key, result.x, passes=passes, status=status, trace=result.trace)
    return Outcome(result.x, passes, status, result.trace)
