"""Methods made of other methods."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.core.errors import check_range
from thalweg.core.problem import Problem
from thalweg.core.protocols import Objective
from thalweg.methods.base import Method, State


@dataclass(kw_only=True)
class ChainState(State):
    inner: State
    switch_at: float | None  # in work; None once switched


@dataclass(frozen=True)
class Chain(Method):
    """Run `first` for `passes` (to the end of an iteration), then `then` from where it got to.

    `Chain("adam", "lbfgs", passes=5)` starts stochastic and finishes batch.
    """

    first: Any
    then: Any
    passes: float = 5.0

    def __post_init__(self) -> None:
        check_range("passes", self.passes, 0)

    def for_objective(self, objective: Objective) -> Method:
        from thalweg.methods.catalogue import resolve

        first, then = (resolve(method).for_objective(objective) for method in (self.first, self.then))
        return replace(self, first=first, then=then)

    @property
    def honours_bounds(self) -> bool:
        return self.first.honours_bounds and self.then.honours_bounds

    def check(self, objective: Objective) -> None:
        self.first.check(objective)
        self.then.check(objective)

    def default_iterations(self, objective: Objective) -> int:
        return self.then.default_iterations(objective) + int(self.passes)

    def start(self, problem: Problem, x: np.ndarray) -> ChainState:
        inner = self.first.start(problem, x)
        return ChainState(x=inner.x, point=inner.point, inner=inner, switch_at=self.passes * problem.n_rows)

    def advance(self, problem: Problem, state: ChainState) -> None:
        inner = state.inner
        if state.switch_at is not None and (problem.meter.work >= state.switch_at or inner.stalled or inner.finished):
            problem.scratch.clear()
            inner = state.inner = self.then.start(problem, inner.x.copy())
            state.switch_at = None
        try:
            (self.then if state.switch_at is None else self.first).advance(problem, inner)
            inner.iteration += 1
        finally:
            state.x = inner.x
            state.point = inner.point
            state.estimate = inner.estimate
            state.gap = inner.gap
        if state.switch_at is None:
            state.stalled = inner.stalled
            state.finished = inner.finished
