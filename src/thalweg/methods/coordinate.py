"""Coordinate descent. An iteration is one sweep over all coordinates."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from thalweg.errors import check_count, check_range
from thalweg.kernels.algebra import largest
from thalweg.methods.base import Method, State, check_step
from thalweg.methods.descent import Progress
from thalweg.methods.spaces import STEPS, Space
from thalweg.problem import Problem
from thalweg.protocols import CoordinateGroup, HasCoordinates, Objective
from thalweg.result import Status, Stop

_MOST_HALVINGS = 30


@dataclass(kw_only=True)
class CoordinateState(State):
    steps: np.ndarray  # what last worked for each coordinate
    position: int = 0  # groups done in the present sweep
    progress: Progress = field(default_factory=Progress)


class _Uncached:
    """A block of an objective that caches nothing, so that each move costs a whole evaluation."""

    cost = 0.0  # the problem counts the evaluations

    def __init__(self, problem: Problem, w: np.ndarray) -> None:
        self._problem, self._w, self.indices = problem, w.copy(), np.arange(0)
        self._loss, self._gradient = problem.loss_and_grad(w)

    def derivatives(self, second: bool) -> tuple[np.ndarray, np.ndarray]:
        first, nudged = self._gradient[self.indices], self._w.copy()
        if not second:
            return first, first
        reach = np.sqrt(np.finfo(nudged.dtype).eps) * (1 + np.abs(nudged[self.indices]))
        nudged[self.indices] += reach
        return first, np.abs(self._problem.loss_and_grad(nudged)[1][self.indices] - first) / reach

    def move(self, change: np.ndarray) -> np.ndarray:
        self._w[self.indices] += change
        loss, gradient = self._problem.loss_and_grad(self._w)
        if not np.isfinite(loss + largest(gradient)):  # outside the domain: count it as a rise, to be taken back
            loss, gradient = self._loss + 1 + abs(self._loss), np.full_like(gradient, np.nan)
        before, self._loss, self._gradient = self._loss, loss, gradient
        return np.full(len(change), (loss - before) / len(change))


@dataclass(frozen=True, kw_only=True)
class _Coordinates(Method):
    patience: ClassVar[int] = 10
    uses_curvature: ClassVar[bool] = False

    def default_iterations(self, objective: Objective) -> int:
        return 400 if isinstance(objective, HasCoordinates) else 10_000

    @abstractmethod
    def step_sizes(self, remembered: np.ndarray, curvature: np.ndarray) -> np.ndarray: ...

    @property
    def is_guarded(self) -> bool:
        """Whether a move that raises the objective is halved until it does not."""
        return True

    def order(self, problem: Problem, state: CoordinateState) -> Callable[[int], Any]:
        return np.arange

    def block_size(self, n_parameters: int) -> int:
        return 1

    def judged(self, rises: np.ndarray) -> np.ndarray:
        """Which of a group's moves were too long."""
        return ~(rises <= 0)

    def start(self, problem: Problem, x: np.ndarray) -> CoordinateState:
        return CoordinateState(x=x, point=problem.evaluate(x), steps=problem.precondition(np.ones_like(x)))

    def advance(self, problem: Problem, state: CoordinateState) -> None:
        if state.point is not None:
            state.x, state.estimate, state.point = state.x.copy(), state.point.value, None
        l1, l2 = problem.objective.penalty.strengths(len(state.x))
        noise = 8 * np.finfo(state.x.dtype).eps * abs(state.estimate or 0.0)
        for group in islice(self._groups(problem, state), state.position, None):
            self._move(problem, state, group, l1[group.indices], l2[group.indices], noise)
            state.position += 1
        state.point, state.position = problem.evaluate(state.x), 0
        state.stalled = state.progress.idle_after(state.point) >= 50

    def _groups(self, problem: Problem, state: CoordinateState) -> Iterator[CoordinateGroup]:
        order, n = self.order(problem, state), len(state.x)
        if isinstance(problem.objective, HasCoordinates):
            problem.meter.charge(problem.n_rows / 3)  # the forward pass that fills the caches
            yield from problem.objective.coordinate_groups(state.x, order)
            return
        block, size = _Uncached(problem, state.x), self.block_size(n)
        for number in order(-(-n // size)):
            block.indices = np.arange(number * size, min(n, (number + 1) * size))
            yield block

    def _move(
        self, problem: Problem, state: CoordinateState, group: CoordinateGroup, l1: Any, l2: Any, noise: float
    ) -> None:
        problem.meter.charge(group.cost, evaluations=0)
        old = state.x[group.indices]
        slope, curvature = group.derivatives(self.uses_curvature)
        slope = slope + l2 * old
        if not np.isfinite(largest(slope)):
            raise Stop(Status.DIVERGED)
        steps, new, loss_change = (self.step_sizes(state.steps[group.indices], curvature + l2), old, np.zeros(len(old)))
        grow = np.zeros(len(old), bool)
        for halvings in range(_MOST_HALVINGS + 1):
            target = old - steps * slope
            target = (np.sign(target) * np.maximum(0, np.abs(target) - steps * l1)).astype(old.dtype)
            if np.array_equal(target, new):
                break
            problem.meter.charge(group.cost, evaluations=0)
            loss_change, new = loss_change + group.move(target - new), target
            change = new - old
            rise = loss_change + l1 * (np.abs(new) - np.abs(old)) + l2 * change * (old + change / 2)
            # On a parabola the best step brings half of the fall that the slope promises.
            promised = change**2 / np.maximum(steps, 1e-30)
            too_long = self.judged(rise + promised / 4 - noise) & self.is_guarded
            grow = (halvings == 0) & ~self.judged(rise + promised * 0.7 + noise)
            if not too_long.any():
                break
            steps = np.where(too_long, steps / 2 * (halvings < _MOST_HALVINGS - 1), steps)
        state.x[group.indices] = new
        state.steps[group.indices] = np.where(steps > 0, steps * (1 + grow), state.steps[group.indices])


@dataclass(frozen=True, kw_only=True)
class CoordinateDescent(_Coordinates):
    """Cyclic coordinate descent: w_i -= step g_i. By default each coordinate learns its own step."""

    step: float | None = None

    def space(self) -> Space:
        return {"step": STEPS}

    def __post_init__(self) -> None:
        check_step(self.step)

    @property
    def is_guarded(self) -> bool:
        return self.step is None

    def step_sizes(self, remembered: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        return remembered if self.step is None else np.full_like(remembered, self.step)


@dataclass(frozen=True, kw_only=True)
class CoordinateNewton(_Coordinates):
    """Cyclic w_i -= g_i / (H_ii + damping), with Gauss-Newton curvature, halved until the objective falls."""

    damping: float = 1e-4

    uses_curvature: ClassVar[bool] = True

    def __post_init__(self) -> None:
        check_range("damping", self.damping, 0)

    def step_sizes(self, remembered: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        return 1 / (curvature + self.damping)


@dataclass(frozen=True, kw_only=True)
class BlockCoordinateDescent(_Coordinates):
    """Blocks in random order, each with a step of one over its own estimated curvature (Nesterov 2012).

    Built-in models bring their own blocks. Any other objective is cut into `blocks` runs of coordinates.
    """

    blocks: int = 8

    def __post_init__(self) -> None:
        check_count("blocks", self.blocks)

    def order(self, problem: Problem, state: CoordinateState) -> Callable[[int], Any]:
        return problem.rng(state.iteration).permutation

    def block_size(self, n_parameters: int) -> int:
        return -(-n_parameters // self.blocks)

    def judged(self, rises: np.ndarray) -> np.ndarray:
        return np.full(len(rises), not rises.mean() <= 0)

    def step_sizes(self, remembered: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        return remembered
