"""First-order recipes over the descent engine."""

from collections import deque
from dataclasses import dataclass
from types import SimpleNamespace as Memory
from typing import ClassVar

import numpy as np

from thalweg.core.errors import check_count, check_range
from thalweg.core.problem import Point, Problem
from thalweg.kernels.algebra import dot, moved
from thalweg.kernels.signs import rprop
from thalweg.methods.base import check_step
from thalweg.methods.descent import Descent, steepest
from thalweg.methods.line_search import backtrack, improves, step_along, strong_wolfe
from thalweg.methods.schedules import Constant, Schedule
from thalweg.methods.spaces import BOLD_DRIVER, MOMENTA, STEPS, Space


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Descent):
    """Gradient descent, with Polyak's heavy ball: v = momentum v - step g; w += v.

    A `step` that you give follows `schedule` and is never checked. By default the step is found by backtracking,
    and the ball is stopped whenever it would roll uphill.
    """

    step: float | None = None
    momentum: float = 0.0
    schedule: Schedule = Constant()  # noqa: RUF009

    most_idle: ClassVar[int] = 200

    def space(self) -> Space:
        return {"step": STEPS, "momentum": MOMENTA} if self.momentum else {"step": STEPS}

    def __post_init__(self) -> None:
        check_step(self.step)
        check_range("momentum", self.momentum, 0, 1, ends="[)")

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(step=self.step or steepest(problem, point)[1], velocity=None, count=0)

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        new = None
        step = memory.step
        downhill = -point.slope if self.step else steepest(problem, point)[0]
        if self.step:
            step = self.step * float(self.schedule(np.array([float(memory.count)]))[0])
        if memory.velocity is not None:
            new = problem.evaluate(
                step_along(problem, point, step, moved(downhill, self.momentum / step, memory.velocity))
            )
        elif self.step:
            new = problem.evaluate(step_along(problem, point, step, downhill))
        if not self.step and (new is None or not improves(point, new)):
            if (found := backtrack(problem, point, downhill, step)) is None:
                return None
            new, step = found
        assert new is not None
        memory.velocity = moved(new.x, -1, point.x) if self.momentum else None
        memory.step = step * (1.05 if self.momentum else 1.25)
        memory.count = memory.count + 1
        return new


@dataclass(frozen=True, kw_only=True)
class BoldDriver(Descent):
    """Gradient descent whose step is multiplied by `grow` after a fall, and by `shrink` after a rise, undone."""

    step: float | None = None
    grow: float = 1.1
    shrink: float = 0.5

    def space(self) -> Space:
        return BOLD_DRIVER

    def __post_init__(self) -> None:
        check_step(self.step)
        check_range("grow", self.grow, 1, ends="[)")
        check_range("shrink", self.shrink, 0, 1)

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(step=self.step or steepest(problem, point)[1])

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        found = backtrack(problem, point, steepest(problem, point)[0], memory.step, shrink=self.shrink)
        if found is None:
            return None
        memory.step = found[1] * self.grow
        return found[0]


@dataclass(frozen=True, kw_only=True)
class Rprop(Descent):
    """iRprop- (Igel and Hüsken 2000): each weight moves by its own step, against the sign of its gradient.

    A step grows while that sign holds. When the sign flips, the step shrinks and the weight sits out a turn.
    """

    step: float = 0.01
    grow: float = 1.2
    shrink: float = 0.5
    smallest: float = 1e-12
    largest: float = 50.0

    most_idle: ClassVar[int] = 200

    def space(self) -> Space:
        return BOLD_DRIVER

    def __post_init__(self) -> None:
        check_step(self.step)
        check_range("grow", self.grow, 1, ends="[)")
        check_range("shrink", self.shrink, 0, 1)
        check_range("smallest", self.smallest, 0, self.largest)

    def remember(self, problem: Problem, point: Point) -> Memory:
        steps = np.sqrt(problem.precondition(np.ones_like(point.x))) * self.step
        return Memory(steps=steps, signs=np.zeros_like(point.x))

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        steps, signs, change = (np.empty_like(point.x) for _ in range(3))
        limits = (float(self.grow), float(self.shrink), float(self.smallest), float(self.largest))
        rprop(point.slope, memory.steps, memory.signs, *limits, steps, signs, change)
        new = problem.evaluate(step_along(problem, point, 1.0, change))
        memory.steps = steps
        memory.signs = signs
        return new


@dataclass(frozen=True, kw_only=True)
class ConjugateGradient(Descent):
    """Nonlinear conjugate gradients: d = -g + beta d, with Polak and Ribière's beta = max(0, g.(g - g') / g'.g')."""

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(direction=None)

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        downhill, step = steepest(problem, point)
        norm = -dot(downhill, point.slope)
        found = None
        if memory.direction is not None:
            beta = max(0.0, (norm + dot(downhill, memory.slope)) / memory.norm)
            direction = moved(downhill, beta, memory.direction)
            if (rate := dot(direction, point.slope)) < 0:  # expect the same first-order fall as last time
                found = strong_wolfe(problem, point, direction, 1.2 * memory.fall / rate, flatness=0.4)
        if found is None:
            direction = downhill
            if (found := strong_wolfe(problem, point, direction, step, flatness=0.4)) is None:
                return None
        memory.direction = direction
        memory.slope = point.slope
        memory.norm = norm
        memory.fall = found[1] * dot(direction, point.slope)
        return found[0]


@dataclass(frozen=True, kw_only=True)
class BarzilaiBorwein(Descent):
    """Gradient descent with the step s.s / s.y, or s.y / y.y if `short` (Barzilai and Borwein 1988).

    The value may rise, but must stay below the highest of the last `window` (Raydan 1997).
    """

    short: bool = False
    window: int = 20

    most_idle: ClassVar[int] = 100

    def __post_init__(self) -> None:
        check_count("window", self.window)

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(step=steepest(problem, point)[1], values=deque([point.value], self.window))

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        found = backtrack(problem, point, steepest(problem, point)[0], memory.step, reference=max(memory.values))
        if found is None:
            return None
        new = found[0]
        metric = problem.metric()
        s = moved(new.x, -1, point.x)
        y = moved(new.gradient, -1, point.gradient)
        if (curvature := dot(s, y)) <= 0:
            memory.step = 2 * found[1]
        elif self.short:
            memory.step = curvature / dot(y, problem.precondition(y))
        else:
            memory.step = dot(s, s if metric is None else s / metric) / curvature
        memory.values.append(new.value)
        return new
