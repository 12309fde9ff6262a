"""What the methods of a study are set to minimise."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import joblib
import numpy as np

from thalweg import objectives
from thalweg.core.errors import InputError
from thalweg.core.protocols import Objective
from thalweg.driver.minimize import validation_objective, validator
from thalweg.rows.packed import BitRows

_ABOUT_FUNCTIONS = (
    "A function in a study takes a seed and returns an objective or a Task. "
    "To minimise the function itself, give thalweg.objectives.from_function(fun, x0)."
)


class Task(NamedTuple):
    """An objective of your own, with what to stop on and what to be judged on.

    `validation` and `test` are each held-out data, an objective, or a function of w, as in `minimize`.
    """

    objective: Objective
    validation: Any = None
    test: Any = None


class Source(ABC):
    """Makes a task for each seed. It is sent to the workers, so it pickles."""

    @abstractmethod
    def build(self, seed: int) -> Task: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever the task does."""

    def variation(self, seed: int) -> str:
        """Likewise for one seed's task, if that could change by itself."""
        return ""

    def task(self, seed: int, threads: int) -> Task:
        objective, *held_out = self.build(seed)
        objective = objective.detached(threads)
        parts = [validation_objective(objective, part) for part in held_out]
        return Task(objective, *(part.detached(threads) if isinstance(part, Objective) else part for part in parts))


@dataclass
class DensitySource(Source):
    splits: tuple[BitRows, ...]
    options: dict[str, Any]  # of `objectives.NADE`
    shuffle_columns: bool

    def build(self, seed: int) -> Task:
        variables = self.splits[0].variables()
        rng = np.random.default_rng([seed, 4])
        order = variables.bit_order(
            rng.permutation(len(variables)) if self.shuffle_columns else np.arange(len(variables))
        )
        flips = self.splits[0].flips()[order]
        train, *held_out = (rows.recoded(order, flips) for rows in self.splits)
        return Task(objectives.NADE(train, **self.options), *held_out)

    def fingerprint(self) -> str:
        return joblib.hash(
            [[(rows.bits, rows.variables().widths) for rows in self.splits], self.options, self.shuffle_columns]
        )


@dataclass
class SupervisedSource(Source):
    splits: tuple[tuple[Any, np.ndarray], ...]
    options: dict[str, Any]  # of `objectives.MLP` if they name `hidden`, otherwise of `objectives.Linear`

    def build(self, seed: int) -> Task:
        model = objectives.MLP if "hidden" in self.options else objectives.Linear
        return Task(model(*self.splits[0], **self.options), *self.splits[1:])

    def fingerprint(self) -> str:
        return joblib.hash([self.splits, self.options])


@dataclass
class OwnSource(Source):
    given: Any = field(repr=False)  # a task, or a function from a seed to one

    def build(self, seed: int) -> Task:
        try:
            task = self.given(seed) if callable(self.given) else self.given
        except (TypeError, IndexError) as error:
            raise InputError(f"{_ABOUT_FUNCTIONS} With a seed, it raised {error!r}.") from error
        if not isinstance(task, Task | Objective):
            raise InputError(_ABOUT_FUNCTIONS)
        return task if isinstance(task, Task) else Task(task)

    def fingerprint(self) -> str:
        return self.variation(0)

    def variation(self, seed: int) -> str:
        """Code cannot be compared, but what it computes can."""
        objective, *held_out = self.task(seed, 1)
        start = objective.initial_point(seed)
        near = objective.checked_point(start + np.random.default_rng(0).normal(0, 0.01, len(start)))
        with np.errstate(all="ignore"):
            losses = [loss(near) for part in held_out if (loss := validator(objective, part))]
            return joblib.hash([start, objective.n_rows, objective.value_and_grad(near), losses])
