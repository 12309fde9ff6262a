"""What every search shares: the problem, the record of a trial, and running trials side by side."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any, NamedTuple, TypeVar

import numpy as np

from thalweg.core.protocols import Objective
from thalweg.core.result import Result, Status
from thalweg.driver.minimize import minimize, validator
from thalweg.methods.base import Method
from thalweg.methods.spaces import Space

Settings = dict[str, Any]
Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


class Trial(NamedTuple):
    """One run of a search. Empty `settings` are the method as it was given; `loss` is infinite if it diverged."""

    settings: Settings
    loss: float
    status: Status
    rows: int
    iterations: int
    passes: float  # in passes over all rows, even if it ran on a sample
    seconds: float


@dataclass(frozen=True)
class Contest:
    objective: Objective  # with the threads of one trial
    validation: Any
    method: Method
    space: Space
    x0: np.ndarray | None
    seed: int
    workers: int
    options: dict[str, Any]  # of `minimize`

    def start(self, seed: int) -> np.ndarray:
        return self.objective.checked_point(self.objective.initial_point(seed)) if self.x0 is None else self.x0

    def loss_at_the_start(self, validation: Any) -> float:
        return (validator(self.objective, validation) or self.objective.value)(self.start(self.seed))

    def run(self, objective: Objective, method: Method, seed: int, halt: Event, **limits: Any) -> Result:
        start = None if limits.get("resume") else self.start(seed)
        result = minimize(objective, method, start, seed=seed, interrupt=halt, **self.options, **limits)
        if result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        return result

    def side_by_side(self, run: Callable[[Job, Event], Outcome], jobs: Iterable[Job]) -> list[Outcome]:
        """A thread each, so that the results do not depend on how many threads there are."""
        halt = Event()
        if self.workers == 1:
            return [run(job, halt) for job in jobs]
        with ThreadPoolExecutor(self.workers) as pool:
            try:
                return list(pool.map(lambda job: run(job, halt), jobs))
            finally:
                halt.set()

    def rank(self, trial: Trial) -> tuple[float, ...]:
        """Sorts the best first. A tie goes to the method as it was given, and then to values listed earlier."""
        places = [_place(self.space[name], value) for name, value in trial.settings.items()]
        return (trial.loss, len(places), *places)


def finite_loss(result: Result, loss: float) -> float:
    return math.inf if result.status is Status.DIVERGED or math.isnan(loss) else loss


def _place(values: Sequence[Any], value: Any) -> int:
    return values.index(value) if value in values else len(values)
