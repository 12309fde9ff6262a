"""The descent engine: a direction from the gradient of all rows, then a step along it."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.kernels.algebra import dot, largest
from thalweg.methods.base import Method, State


@dataclass
class Progress:
    """Counts the iterations since the value or the gradient's norm was last at a new low."""

    lowest_value: float = math.inf
    lowest_norm: float = math.inf
    idle: int = 0

    def idle_after(self, point: Point) -> int:
        if point.value < self.lowest_value:
            self.lowest_value = point.value
            self.idle = 0
        elif (norm := largest(point.slope)) < self.lowest_norm:
            self.lowest_norm = norm
            self.idle = 0
        else:
            self.idle += 1
        return self.idle


@dataclass(kw_only=True)
class DescentState(State):
    point: Point
    memory: Any
    progress: Progress = field(default_factory=Progress)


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
        if point is not None:
            state.x = point.x
            state.point = point
        state.stalled = point is None or state.progress.idle_after(point) >= self.most_idle


def steepest(problem: Problem, point: Point) -> tuple[np.ndarray, float]:
    """The steepest way down in the problem's metric, and a first step of unit length or less."""
    direction = -problem.precondition(point.slope)
    length = math.sqrt(-dot(direction, point.slope))
    return direction, 1 / length if 0 < length < math.inf else 1 / max(1.0, largest(direction))
