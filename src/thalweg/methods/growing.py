"""Methods whose sample grows until it is every row."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from types import SimpleNamespace as Memory
from typing import Literal

import numpy as np

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.problem import Point, Problem
from thalweg.core.result import Status, Stop
from thalweg.kernels.algebra import dot
from thalweg.kernels.signs import keep_significant
from thalweg.methods.base import check_rows, check_step, rows_from
from thalweg.methods.descent import Descent, Progress, steepest
from thalweg.methods.line_search import backtrack, step_along
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.sampled import Sampled, SampledState
from thalweg.methods.spaces import STEPS, Space


@dataclass(frozen=True, kw_only=True)
class DIBGD(Sampled):
    """Gradient descent on a batch that doubles when its gradient is mostly noise (after Boyles et al. 2011).

    A coordinate moves only if the chance that its sign is wrong is below `epsilon`: |mean| > z sd / sqrt(n).
    The batch doubles when no more than 2 epsilon of the coordinates pass, the share that noise alone would give.

    On all rows the gradient is exact, so by default the test is dropped there and the run goes on to the minimum.
    With `statistical_stop` it is kept, and the run stops when no coordinate passes or their number has not changed
    for `steady` steps.
    """

    step: float | None = None
    epsilon: float = 0.1
    first_batch: int | float = 0.05
    statistical_stop: bool = False
    steady: int = 20

    def space(self) -> Space:
        return {"step": STEPS, "epsilon": (0.05, 0.1, 0.2, 0.3, 0.4)}

    def __post_init__(self) -> None:
        check_step(self.step)
        check_range("epsilon", self.epsilon, 0, 0.5)
        check_rows("first_batch", self.first_batch)
        check_count("steady", self.steady)

    def remember(self, problem: Problem, x: np.ndarray) -> Memory:
        size = max(2, rows_from(self.first_batch, problem.n_rows))
        order = problem.rng().permutation(problem.n_rows)
        return Memory(order=order, size=size, point=None, step=None, passing=-1, unchanged=0, progress=Progress())

    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        memory = state.memory
        size = state.memory.size
        whole = size == problem.n_rows
        tested = self.statistical_stop or not whole
        batch = problem.restricted_to(None if whole else memory.order[:size], with_variance=tested)
        point = memory.point = memory.point or batch.evaluate(state.x)
        direction, first_step = (-point.slope, self.step) if self.step else steepest(problem, point)
        passing = live = 1.0
        if point.variance is not None:
            threshold = NormalDist().inv_cdf(self.epsilon) ** 2 / size
            passing, live = keep_significant(direction, point.slope, point.variance, threshold)
        found = None
        if passing > (0 if whole else 2 * self.epsilon * live):
            if self.step:
                found = batch.evaluate(step_along(batch, point, self.step, direction)), self.step
            else:
                found = backtrack(batch, point, direction, memory.step or first_step)
        if found is not None:
            memory.point = found[0]
            memory.step = 1.25 * found[1]
            state.x = found[0].x
        if not whole and found is None:
            memory.size = min(2 * size, problem.n_rows)
            memory.point = None
        elif whole and tested:
            memory.unchanged = (memory.unchanged + 1) * (passing == memory.passing)
            memory.passing = passing
            if found is None or memory.unchanged >= self.steady:
                state.finished = Stop(Status.STOPPED, "The gradient on all rows cannot be told from noise.")
        elif whole:
            state.stalled = found is None or memory.progress.idle_after(found[0]) >= 200
        return found[0] if found else point, size


@dataclass(frozen=True, kw_only=True)
class DynamicSampling(Sampled):
    """A batch method, `direction`, on fresh samples that grow (Byrd, Chin, Nocedal and Wu 2012).

    By the norm test, the sample grows until variance / n <= theta^2 |g|^2. With `test="geometric"` it grows by
    the factor `growth` at every step. Once it holds every row, this is the batch method itself.
    """

    direction: Descent = LBFGS()  # noqa: RUF009
    test: Literal["norm", "geometric"] = "norm"
    theta: float = 0.5
    growth: float = 1.1
    first_batch: int | float | None = None  # 1% of the rows, but at least 32

    def space(self) -> Space:
        return {"theta": (0.9, 0.5, 0.2)} if self.test == "norm" else {"growth": (1.02, 1.1, 1.5)}

    def __post_init__(self) -> None:
        if not isinstance(self.direction, Descent):
            raise InputError(f"direction must be a batch method such as LBFGS(), not {self.direction!r}")
        if self.test not in ("norm", "geometric"):
            raise InputError(f"test must be 'norm' or 'geometric', not {self.test!r}")
        check_range("theta", self.theta, 0, 1)
        check_range("growth", self.growth, 1)
        check_rows("first_batch", self.first_batch)

    @property
    def honours_bounds(self) -> bool:
        return self.direction.honours_bounds

    def remember(self, problem: Problem, x: np.ndarray) -> Memory:
        size = max(2, rows_from(self.first_batch or max(32, problem.n_rows // 100), problem.n_rows))
        return Memory(size=size, point=None, inner=None, started=False, progress=Progress())

    def take_step(self, problem: Problem, state: SampledState) -> tuple[Point, int]:
        memory = state.memory
        size = min(problem.n_rows, math.ceil(state.memory.size))
        whole = size == problem.n_rows
        batch = problem.sample(size, problem.rng(state.steps))
        testing = batch.restricted_to(batch.rows, with_variance=self.test == "norm" and not whole)
        point = memory.point = memory.point or testing.evaluate(state.x)
        if not point.is_finite:
            raise Stop(Status.DIVERGED)
        if not memory.started:
            memory.inner = self.direction.remember(batch, point)
            memory.started = True
        new = self.direction.next_point(batch, point, memory.inner)
        state.x = (new or point).x
        memory.point = new if whole else None
        if whole:
            state.stalled = new is None or memory.progress.idle_after(new) >= self.direction.most_idle
        else:
            memory.size = 2 * size if new is None else self._next_size(problem, memory.size, point)
        return (new if whole and new else point), size  # before the step, a sample's value is unbiased

    def _next_size(self, problem: Problem, size: float, point: Point) -> float:
        if point.variance is None:
            return size * self.growth
        signal = self.theta**2 * dot(point.slope, problem.precondition(point.slope))
        noise = float(problem.precondition(point.variance).sum())
        return max(size, min(problem.n_rows, noise / signal if signal else math.inf))
