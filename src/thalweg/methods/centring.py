"""Running a method on a linear model's centred features, which is the same problem with another intercept."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import IsLinear, Objective
from thalweg.methods.base import Method, State


@dataclass(kw_only=True)
class CentredState(State):
    inner: State

    @property
    def is_about_to_decay(self) -> bool:
        return self.inner.is_about_to_decay


@dataclass(frozen=True, eq=False)
class Centred(Method):
    """Features far from zero all move with the intercept, and no step for each coordinate can undo that."""

    inner: Method
    centres: np.ndarray

    @classmethod
    def if_it_helps(cls, method: Method, objective: Objective) -> Method:
        if method.chooses_its_step and isinstance(objective, IsLinear) and objective.penalty.box is None:
            centres = objective.far_centres()
            return method if centres is None else cls(method, centres)
        return method

    @property
    def patience(self) -> int:  # type: ignore[override]
        return self.inner.patience

    def check(self, objective: Objective) -> None:
        self.inner.check(objective)

    def default_iterations(self, objective: Objective) -> int:
        return self.inner.default_iterations(objective)

    def _problem(self, problem: Problem) -> Problem:
        if "centred" not in problem.scratch:
            assert isinstance(problem.objective, IsLinear)
            problem.scratch["centred"] = replace(problem, objective=problem.objective.shifted(self.centres), scratch={})
        return problem.scratch["centred"]

    def _with_intercepts_moved(self, x: np.ndarray, sign: int) -> np.ndarray:
        table = x.reshape(len(self.centres) + 1, -1).copy()
        table[-1] += sign * (self.centres[:, None] * table[:-1]).sum(axis=0)
        return table.ravel()

    def _publish(self, problem: Problem, state: CentredState) -> None:
        inner = state.inner
        state.x = self._with_intercepts_moved(inner.x, -1)
        state.point = None
        state.estimate = inner.estimate
        state.stalled = inner.stalled
        state.finished = inner.finished
        if inner.point is not None:
            table = inner.point.gradient.reshape(len(self.centres) + 1, -1).copy()
            table[:-1] += np.outer(self.centres, table[-1])
            gradient = table.ravel()
            state.point = Point(
                state.x, inner.point.value, gradient, problem.objective.penalty.slope(state.x, gradient)
            )

    def start(self, problem: Problem, x: np.ndarray) -> CentredState:
        state = CentredState(x=x, inner=self.inner.start(self._problem(problem), self._with_intercepts_moved(x, 1)))
        self._publish(problem, state)
        return state

    def advance(self, problem: Problem, state: Any) -> None:
        try:
            self.inner.advance(self._problem(problem), state.inner)
            state.inner.iteration += 1
        finally:
            self._publish(problem, state)
