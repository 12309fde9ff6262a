"""The frame for methods that take each step on a sample of the rows."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import Objective
from thalweg.core.result import Status, Stop
from thalweg.methods.base import Method, State, require_rows


@dataclass(kw_only=True)
class SampledState(State):
    memory: Any
    steps: int = 0
    rows_seen: int = 0  # in the present iteration
    value_sum: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Sampled(Method):
    """An iteration is as many steps as cover the rows once, so that monitoring stays cheap beside the work."""

    alternative: ClassVar[str] = "lbfgs"

    def check(self, objective: Objective) -> None:
        require_rows(self, objective, self.alternative)

    @abstractmethod
    def remember(self, problem: Problem, x: np.ndarray) -> Any: ...

    @abstractmethod
    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        """Set `state.x`. Returns the last point evaluated on the sample, and the sample's size."""

    def start(self, problem: Problem, x: np.ndarray) -> SampledState:
        return SampledState(x=x, memory=self.remember(problem, x))

    def advance(self, problem: Problem, state: SampledState) -> None:
        while state.rows_seen < problem.n_rows and not (state.stalled or state.finished):
            point, rows = self.take_step(problem, state)
            if not math.isfinite(point.value):
                raise Stop(Status.DIVERGED)
            state.point = point if rows == problem.n_rows and point.x is state.x else None
            state.steps += 1
            state.rows_seen += rows
            state.value_sum += rows * point.value
            state.estimate = state.value_sum / state.rows_seen
        state.rows_seen = 0
        state.value_sum = 0.0
