"""The descent engine: a direction from the gradient of all rows, then a step along it."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.kernels.algebra import dot, largest
from thalweg.methods.base import Method, State
from thalweg.problem import Point, Problem


@dataclass(kw_only=True)
class DescentState(State):
    point: Point
    memory: Any
    lowest_value: float = math.inf
    lowest_norm: float = math.inf
    idle: int = 0  # iterations since either fell


@dataclass(frozen=True, kw_only=True)
class Descent(Method):
    """A recipe defines `remember`, what it starts out knowing, and `next_point`, one step."""

    most_idle: ClassVar[int] = 10

    def remember(self, problem: Problem, point: Point) -> Any:
        return None

    @abstractmethod
    def next_point(self, problem: Problem, point: Point, memory: Any) -> Point | None:
        """The point after one step, or None if there is no way down. Updates `memory` last."""

    def start(self, problem: Problem, x: np.ndarray) -> DescentState:
        point = problem.evaluate(x)
        return DescentState(x=x, point=point, memory=self.remember(problem, point) if point.is_finite else None)

    def advance(self, problem: Problem, state: DescentState) -> None:
        point = self.next_point(problem, state.point, state.memory)
        if point is None:
            state.stalled = True
            return
        state.move_to(point)
        if point.value < state.lowest_value:
            state.lowest_value, state.idle = point.value, 0
        elif (norm := largest(point.slope)) < state.lowest_norm:
            state.lowest_norm, state.idle = norm, 0
        else:
            state.idle += 1
        state.stalled = state.idle >= self.most_idle


def steepest(problem: Problem, point: Point) -> tuple[np.ndarray, float]:
    """The steepest way down in the problem's metric, and a first step of unit length or less."""
    direction = -problem.precondition(point.slope)
    length = math.sqrt(-dot(direction, point.slope))
    return direction, 1 / length if 0 < length < math.inf else 1 / max(1.0, largest(direction))
