"""What a method is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import Objective
from thalweg.core.result import Stop
from thalweg.methods.spaces import Space


@dataclass(kw_only=True)
class State:
    """Where a method stands. It must pickle; subclasses add what the method remembers."""

    x: np.ndarray  # the method's answer so far
    iteration: int = 0  # counted by the driver
    point: Point | None = None  # x evaluated on all rows, if the method has that
    estimate: float | None = None  # otherwise, a cheap estimate of the objective
    gap: float | None = None  # a bound on the relative error of `estimate`, which is then exact; `tol` applies to it
    stalled: bool = False  # no step can make progress
    finished: Stop | None = None  # the method's own test says that there is nothing left to do

    @property
    def is_about_to_decay(self) -> bool:
        """Whether the step is still large, and will soon be much smaller."""
        return False


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """Frozen settings, with `start` and `advance`. The driver does all printing, timing and stopping."""

    patience: ClassVar[int] = 30  # iterations without a better validation loss; enough to cross a plateau
    usual_tolerance: ClassVar[float | None] = None  # for a method whose test is not of the gradient
    streams: ClassVar[bool] = False  # whether its state still holds when the rows change, as in online learning

    @property
    def honours_bounds(self) -> bool:
        """A method of your own that keeps every point inside `objective.penalty.box` says so here."""
        return type(self).__module__.startswith("thalweg.")

    @property
    def chooses_its_step(self) -> bool:
        """Whether it is a stochastic method whose very steps the user has left open."""
        return False

    def for_objective(self, objective: Objective) -> "Method":
        """The method that will really run."""
        return self

    def check(self, objective: Objective) -> None:
        """Refuse, before any work, an objective that this method cannot handle."""
        return

    def space(self) -> Space:
        """The settings that `tune` searches, each with its values."""
        return {}

    def with_settings(self, settings: Mapping[str, Any], budget: float) -> "Method":
        """A copy with a point of its space, for a run of `budget` passes."""
        known = [field.name for field in fields(self)]
        for name in settings.keys() - known:
            raise InputError(f"{type(self).__name__} has no setting {name!r}; it has {', '.join(known) or 'none'}")
        return replace(self, **settings)

    def carry_over(self, problem: Problem, state: Any) -> None:
        """Prepare the state of a method that `streams` for other rows."""
        return

    def passes_for_a_step(self, objective: Objective) -> float:
        """If they are so many that a budget may not cover them."""
        return 0.0

    def default_iterations(self, objective: Objective) -> int:
        return 10_000

    @abstractmethod
    def start(self, problem: Problem, x: np.ndarray) -> State:
        """The state at x, which the method now owns."""

    @abstractmethod
    def advance(self, problem: Problem, state: Any) -> None:
        """Take the state through one iteration."""


@dataclass(frozen=True, kw_only=True)
class Choice(Method):
    """Stands for the method that `for_objective` returns, and never runs itself."""

    def start(self, problem: Problem, x: np.ndarray) -> State:
        raise TypeError("run the method that for_objective returns")

    def advance(self, problem: Problem, state: Any) -> None:
        raise TypeError("run the method that for_objective returns")


def check_step(step: float | None) -> None:
    if step is not None:
        check_range("step", step, 0)


def check_rows(name: str, size: int | float | None) -> None:
    """A number of rows is a count, a share of all rows, or None for the default."""
    if isinstance(size, float):
        check_range(f"{name} as a share of the rows", size, 0, 1, ends="(]")
    elif size is not None:
        check_count(name, size)


def rows_from(size: int | float, n_rows: int) -> int:
    return min(n_rows, max(1, round(size * n_rows)) if isinstance(size, float) else int(size))


def batch_rows(size: int | float | None, n_rows: int) -> int:
    """By default 128 rows, or fewer if that would leave under 16 batches."""
    return rows_from(min(128, -(-n_rows // 16)) if size is None else size, n_rows)


def check_memory(what: str, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise InputError(f"{what} would take {size / 1e9:,.2f} GB, and max_bytes is {limit / 1e9:,.2f} GB. {advice}")


def require_rows(method: Method, objective: Objective, alternative: str) -> None:
    if (objective.n_rows or 1) < 2:
        raise InputError(
            f"{type(method).__name__} samples rows, and this objective has none to sample. "
            f"Give from_function n_rows, or use {alternative!r}."
        )
