"""Stochastic methods that learn curvature as they go."""

from dataclasses import dataclass
from types import SimpleNamespace as Memory
from typing import ClassVar

import numpy as np

from thalweg.core.errors import check_count, check_range
from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import Objective
from thalweg.kernels.algebra import dot
from thalweg.methods.base import batch_rows, check_rows, check_step, rows_from
from thalweg.methods.descent import steepest
from thalweg.methods.line_search import step_along
from thalweg.methods.quasi_newton import CurvaturePairs
from thalweg.methods.sampled import Sampled, SampledState
from thalweg.methods.spaces import UNIT_STEPS, Space

_DAMPING = 1e-4  # of the largest curvature
_FEWEST_STEPS_HELD = 200  # common features need only steps
_PASSES_HELD = 10  # rare ones need passes


def _damped(problem: Problem, smoothness: float, move: np.ndarray) -> np.ndarray:
    """A little curvature, which keeps a flat direction of a sample from asking for an endless step."""
    metric = problem.metric()
    return _DAMPING * smoothness * (move if metric is None else move / metric)


@dataclass(frozen=True, kw_only=True)
class _Batched(Sampled):
    batch_size: int | float | None = None

    patience: ClassVar[int] = 10

    def __post_init__(self) -> None:
        check_rows("batch_size", self.batch_size)

    @property
    def chooses_its_step(self) -> bool:
        return getattr(self, "step", None) == getattr(type(self), "step", None)

    def default_iterations(self, objective: Objective) -> int:
        return 400

    def rows_per_batch(self, problem: Problem) -> int:
        return max(2, batch_rows(self.batch_size, problem.n_rows))

    def batch(self, problem: Problem, state: SampledState) -> Problem:
        """The next rows of a stream of shuffled epochs."""
        size = self.rows_per_batch(problem)
        return problem.restricted_to(problem.stream(state.steps * size, size))


@dataclass(frozen=True, kw_only=True)
class SQN(_Batched):
    """Stochastic quasi-Newton (Byrd, Hansen, Nocedal and Singer 2016): w -= step min(1, hold / k) H g.

    Every `interval` steps, H gains a pair: the move of the mean iterate, and its product with the curvature of a
    separate `sample` of rows. Until there is a pair, the steps are those of SGD. By default `hold` is 200 steps, or
    ten passes if that is more.
    """

    step: float = 0.1
    hold: int | None = None
    memory: int = 10
    interval: int = 10
    sample: int | float = 300

    def space(self) -> Space:
        return {"step": UNIT_STEPS}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_step(self.step)
        check_rows("sample", self.sample)
        check_count("memory", self.memory)
        check_count("interval", self.interval)
        if self.hold is not None:
            check_count("hold", self.hold)

    def remember(self, problem: Problem, x: np.ndarray) -> Memory:
        smoothness = problem.smoothness(x, self.rows_per_batch(problem))
        return Memory(
            pairs=CurvaturePairs.for_problem(self.memory, x, problem),
            total=np.zeros_like(x),
            mean=None,
            smoothness=smoothness,
        )

    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        memory = state.memory
        batch = self.batch(problem, state)
        k = state.steps + 1
        point = batch.evaluate(state.x)
        hold = self.hold or max(_FEWEST_STEPS_HELD, _PASSES_HELD * problem.n_rows // batch.n_rows)
        if memory.pairs:
            step = 1.0
            direction = memory.pairs.step(point, problem.objective.penalty, self.step * min(1, hold / k))
        else:
            step = 1 / memory.smoothness
            direction = steepest(problem, point)[0]
        x = step_along(problem, point, step, direction)
        total = memory.total + x
        if k % self.interval == 0:
            mean = problem.objective.penalty.clip(total / self.interval)
            total = np.zeros_like(x)
            if memory.mean is not None:
                sample = problem.sample(rows_from(self.sample, problem.n_rows), problem.rng(k, 1))
                move = mean - memory.mean
                change = sample.curvature(mean, "gauss-newton")(move)
                memory.pairs.add(move, change + _damped(problem, memory.smoothness, move))
            memory.mean = mean
        state.x = x
        memory.total = total
        return point, batch.n_rows


@dataclass(frozen=True, kw_only=True)
class MultiBatchLBFGS(_Batched):
    """L-BFGS on batches that overlap, so that a pair compares the same rows (Berahas, Nocedal and Takáč 2016).

    The step is held for `hold` passes and then falls as 1 / t. One that raises the overlap's loss by more than the
    batch was expected to fall is halved. By default a batch is a quarter of the rows, but at most 2,000.
    """

    step: float = 1.0
    hold: float = 10.0
    memory: int = 10
    overlap: float = 0.25

    def space(self) -> Space:
        return {"step": UNIT_STEPS, "batch_size": (0.05, 0.1, 0.2)}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_step(self.step)
        check_range("hold", self.hold, 0)
        check_count("memory", self.memory)
        check_range("overlap", self.overlap, 0, 0.5)

    def rows_per_batch(self, problem: Problem) -> int:
        return max(3, rows_from(self.batch_size or min(2000, -(-problem.n_rows // 4)), problem.n_rows))

    def remember(self, problem: Problem, x: np.ndarray) -> Memory:
        return Memory(
            pairs=CurvaturePairs.for_problem(self.memory, x, problem),
            head=None,
            smoothness=problem.smoothness(x, self.rows_per_batch(problem)),
        )

    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        memory = state.memory
        size = self.rows_per_batch(problem)
        shared = max(1, int(self.overlap * size))
        rows = problem.stream(state.steps * (size - shared), size)
        first, middle, last = (problem.restricted_to(part) for part in np.split(rows, [shared, size - shared]))
        head = memory.head or first.evaluate(state.x)
        body = middle.evaluate(state.x)
        tail = last.evaluate(state.x)
        gradient = body.gradient + shared / size * (head.gradient + tail.gradient - 2 * body.gradient)
        value = body.value + shared / size * (head.value + tail.value - 2 * body.value)
        point = Point(state.x, value, gradient, problem.objective.penalty.slope(state.x, gradient))
        passes = (state.steps + 1) * (size - shared) / problem.n_rows
        direction, step = steepest(problem, point)
        if memory.pairs:
            direction = memory.pairs.step(point, problem.objective.penalty)
            step = self.step * min(1, self.hold / passes)
        for _ in range(30):
            new = last.evaluate(step_along(problem, point, step, direction))
            if new.value <= tail.value - step * dot(direction, point.slope):
                break
            step /= 2
        move = new.x - state.x
        memory.pairs.add(move, new.gradient - tail.gradient + _damped(problem, memory.smoothness, move))
        state.x = new.x
        memory.head = new
        return point, size - shared


@dataclass(frozen=True, kw_only=True)
class VSGD(_Batched):
    """SGD with no step to choose (Schaul, Zhang and LeCun 2013): w -= (signal's share of g^2) / curvature * g.

    Each coordinate keeps running means of its gradient, its square and its curvature, over a memory that shortens
    when the signal is strong. Curvature comes from a difference of gradients along the mean gradient, as in
    Schaul and LeCun (2013), so that any objective will do. The first `warm_up` batches only fill the means.
    """

    warm_up: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("warm_up", self.warm_up)

    def remember(self, problem: Problem, x: np.ndarray) -> Memory:
        return Memory(means=np.zeros((3, len(x)), x.dtype), span=np.ones_like(x))

    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        memory = state.memory
        batch = self.batch(problem, state)
        point = batch.evaluate(state.x)
        tiny = np.finfo(state.x.dtype).tiny ** 0.5
        mean, square, curvature = memory.means
        mean = mean + (point.slope - mean) / memory.span
        square = square + (point.slope**2 - square) / memory.span
        # Each coordinate is probed by its typical step, so that none divides by a number near zero.
        probe = np.copysign(problem.precondition(np.sqrt(square)), mean)
        bent = np.abs(batch.differences(point)(probe)) / (np.abs(probe) + tiny)
        curvature = curvature + (bent - curvature) / memory.span
        signal = mean**2 / (square + tiny) if state.steps >= self.warm_up else np.zeros_like(mean)
        state.x = step_along(problem, point, -1.0, signal / (curvature + tiny) * point.slope)
        memory.means, memory.span = (mean, square, curvature), np.maximum(2, (1 - signal) * memory.span + 1)
        return point, batch.n_rows
