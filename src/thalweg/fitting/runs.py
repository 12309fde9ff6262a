"""One network's training, which a checkpoint may finish or shorten, and which another machine may carry out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.protocols import Objective
from thalweg.core.result import Iterate, Record, Result, Status
from thalweg.fitting.remote import remotely
from thalweg.fitting.session import Session
from thalweg.methods import Method


class Outcome(NamedTuple):
    w: np.ndarray  # the best weights
    passes: float  # that it took to reach them
    status: Status
    trace: list[Record]
    paused: Result | None = None  # with the optimiser's state, if the run is to go on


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
    # The relative gain in validation loss that is worth the patience. None for a method of the user's.
    least_gain: float | None
    start: np.ndarray | None = None
    # Renews the noise in the objective's rows, or a network would learn one draw of it. It takes the epoch's number.
    between_epochs: Callable[[Any, int], None] | None = None
    passes_before: float = 0.0  # that led to `start`
    may_go_on: bool = False  # after its passes
    resume: Result | None = None

    def __call__(self, session: Session) -> Result:
        earlier = self.resume.trace if self.resume else []
        losses = [record.validation for record in earlier if record.validation is not None]

        def watch(iterate: Iterate) -> bool:
            record = iterate.record
            if self.between_epochs and self.method.streams:
                self.between_epochs(self.objective, record.iteration)
            if record.validation is None or record.validation < min(losses, default=math.inf):
                session.checkpoints.keep(self.key, iterate.x, passes=self.passes_before + record.passes, status=None)
            if record.validation is not None:
                losses.append(record.validation)
            return self._is_slow(losses)

        passes_done = self.passes_before + (self.resume.passes if self.resume else 0)
        result = session.minimize(
            self.label,
            self.objective,
            self.method,
            self.start,
            validation=self.validation,
            watch=watch,
            max_passes=max(0, self.passes - passes_done),
            patience=self.patience,
            seed=self.seed,
            resume=self.resume,
        )
        return result if self.may_go_on and result.status is Status.MAX_PASSES else replace(result, state=None)

    def _is_slow(self, losses: list[float]) -> bool:
        if self.least_gain is None or len(losses) <= self.patience:
            return False
        gain = min(losses[: -self.patience]) - min(losses)
        return gain <= self.least_gain * abs(min(losses))


def resumably(run: Run, session: Session) -> Outcome:
    stored = session.checkpoints.recall(run.key)
    if stored is not None:
        start = run.objective.checked_point(stored.tensors["w"])
        done = stored.description["passes"]
        if stored.description["status"]:
            trace = [Record(*record) for record in stored.description["trace"]]
            return Outcome(start, done, Status(stored.description["status"]), trace)
        run = replace(run, start=start, passes_before=done, resume=None)
    result = run(session) if session.client is None else remotely(run, session)
    status = Status.EARLY_STOPPED if result.status in (Status.STOPPED, Status.STALLED) else result.status
    passes = run.passes_before + _passes_to_best(result)
    if status is Status.DIVERGED and run.validation is not None and run.least_gain is None and passes == 0:
        raise InputError(f"Training with {result.method} diverged. Give it a smaller step.")
    if status is not Status.INTERRUPTED:
        session.checkpoints.keep(run.key, result.x, passes=passes, status=status, trace=result.trace)
    return Outcome(result.x, passes, status, result.trace, result if result.state else None)


def _passes_to_best(result: Result) -> float:
    if result.validation is None:
        return result.trace[-1].passes if result.trace else 0.0
    return next(record.passes for record in result.trace if record.validation == result.validation)
