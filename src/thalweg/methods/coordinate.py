"""Coordinate descent. An iteration is one sweep over all coordinates."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from thalweg.core.errors import check_count, check_range
from thalweg.core.problem import Problem
from thalweg.core.protocols import HasCoordinates, Objective
from thalweg.core.result import Status, Stop
from thalweg.kernels.algebra import largest
from thalweg.kernels.coordinates import DIVERGED, FINISHED, Cached, Descent, Groups, Terms, descend, new_terms
from thalweg.kernels.runtime.jit import pointer_to, uncompiled
from thalweg.kernels.runtime.threads import COST_BETWEEN_INTERRUPTS, denormals_flushed
from thalweg.methods.base import Method, State, check_step
from thalweg.methods.descent import Progress
from thalweg.methods.spaces import STEPS, Space

_DAMPING = 1e-4  # keeps a coordinate without curvature from an endless step
_DEARER_THAN_A_GRADIENT = 100  # cell for cell, with its moves


@dataclass(kw_only=True)
class CoordinateState(State):
    steps: np.ndarray  # what last worked for each coordinate
    position: int = 0  # groups done in the present sweep
    progress: Progress = field(default_factory=Progress)


class _Uncached:
    """Blocks of an objective that caches nothing, so that each move costs a whole evaluation."""

    def __init__(self, problem: Problem, w: np.ndarray, size: int, with_curvature: bool) -> None:
        self._problem = problem
        self._w = w.copy()
        self._size = size
        self._with_curvature = with_curvature
        self._loss, self._gradient = problem.loss_and_grad(w)

    def in_order(self, order: Callable[[int], Any]) -> Cached:
        numbers = order(-(-len(self._w) // self._size))
        sizes = np.minimum(self._size, len(self._w) - numbers * self._size)
        costs = np.zeros(len(numbers))  # the problem counts the evaluations
        groups = Groups(numbers, numbers * self._size, sizes, np.ones_like(numbers), costs)
        return Cached(groups, self, _Uncached.derivatives, _Uncached.move)

    def derivatives(self, number: int, terms: Terms) -> None:
        own = slice(number * self._size, (number + 1) * self._size)
        nudged = self._w.copy()
        first = self._gradient[own]
        terms.slopes[: len(first)] = first
        if self._with_curvature:
            reach = np.sqrt(np.finfo(nudged.dtype).eps) * (1 + np.abs(nudged[own]))
            if (box := self._problem.objective.penalty.box) is not None:
                reach = np.where(nudged[own] + reach > box.upper[own], -reach, reach)
            nudged[own] += reach
            gradient = self._problem.loss_and_grad(self._problem.objective.penalty.clip(nudged))[1]
            terms.curvatures[: len(first)] = np.abs((gradient[own] - first) / reach)

    def move(self, number: int, terms: Terms) -> None:
        own = self._w[number * self._size :][: self._size]
        own[:] = terms.values[: len(own)]
        loss, gradient = self._problem.loss_and_grad(self._w)
        if not np.isfinite(loss + largest(gradient)):  # outside the domain: count it as a rise, to be taken back
            loss = self._loss + 1 + abs(self._loss)
            gradient = np.full_like(gradient, np.nan)
        terms.rises[: len(own)] += (loss - self._loss) / len(own)
        self._loss = loss
        self._gradient = gradient


@dataclass(frozen=True, kw_only=True)
class _Coordinates(Method):
    patience: ClassVar[int] = 10

    def default_iterations(self, objective: Objective) -> int:
        return 400 if isinstance(objective, HasCoordinates) else 10_000

    def rule(self, plain: Descent) -> Descent:
        return plain

    def order(self, problem: Problem, state: CoordinateState) -> Callable[[int], Any]:
        return np.arange

    def block_size(self, n_parameters: int) -> int:
        return 1

    def start(self, problem: Problem, x: np.ndarray) -> CoordinateState:
        return CoordinateState(x=x, point=problem.evaluate(x), steps=problem.precondition(np.ones_like(x)))

    def advance(self, problem: Problem, state: CoordinateState) -> None:
        if state.point is not None:
            state.x = state.x.copy()
            state.estimate = state.point.value
            state.point = None
        l1, l2 = problem.objective.penalty.strengths(len(state.x))
        bounds = problem.objective.penalty.bounds(state.x)
        noise = float(8 * np.finfo(state.x.dtype).eps * abs(state.estimate or 0.0))
        knows_curvature = isinstance(problem.objective, HasCoordinates) and not problem.objective.has_kinks
        is_newton = knows_curvature and not state.iteration  # a first guess at the steps, for free
        descent = self.rule(Descent(state.x, state.steps, l1, l2, bounds, 0.0, is_newton, _DAMPING, False, noise))
        to_skip = state.position
        for cached in self._cached(problem, state, descent):
            if to_skip < len(cached.groups.numbers):
                _run(problem, state, descent, cached._replace(groups=cached.groups.taken(slice(to_skip, None))))
            to_skip = max(0, to_skip - len(cached.groups.numbers))
        state.point = problem.evaluate(state.x)
        state.position = 0
        state.stalled = state.progress.idle_after(state.point) >= 50

    def _cached(self, problem: Problem, state: CoordinateState, descent: Descent) -> Iterator[Cached]:
        order = self.order(problem, state)
        if isinstance(problem.objective, HasCoordinates):
            problem.meter.charge(problem.n_rows / 3)  # the forward pass that fills the caches
            yield from problem.objective.coordinate_groups(state.x, order)
        else:
            yield _Uncached(problem, state.x, self.block_size(len(state.x)), descent.is_newton).in_order(order)


def _run(problem: Problem, state: CoordinateState, descent: Descent, cached: Cached) -> None:
    """In stretches short enough for Ctrl-C and the clock."""
    groups, context, *functions = cached
    meter = problem.meter
    terms = new_terms(groups.sizes.max(), state.x.dtype)
    loop = uncompiled(descend)
    cycles = np.zeros_like(groups.costs)
    if isinstance(problem.objective, HasCoordinates):
        loop = descend
        functions = [pointer_to(function, context, 0, terms) for function in functions]
        cycles = np.cumsum(groups.costs * (problem.objective.row_cost * _DEARER_THAN_A_GRADIENT) + 100)
    edges = [0, *1 + np.flatnonzero(np.diff(cycles // COST_BETWEEN_INTERRUPTS)), len(cycles)]
    for first, last in pairwise(edges):
        meter.require(0)
        tally = np.array([0, 0, meter.work_limit - meter.work], float)
        try:
            with denormals_flushed() if loop is descend else nullcontext():
                outcome = loop(*functions, context, groups.taken(slice(first, last)), descent, terms, tally)
        finally:
            state.position = state.position + int(tally[0])
            meter.work = meter.work + float(tally[1])
        if outcome != FINISHED:
            raise Stop(Status.DIVERGED if outcome == DIVERGED else Status.MAX_PASSES)


@dataclass(frozen=True, kw_only=True)
class CoordinateDescent(_Coordinates):
    """Cyclic coordinate descent: w_i -= step g_i. By default each coordinate learns its own step."""

    step: float | None = None

    def space(self) -> Space:
        return {"step": STEPS}

    def __post_init__(self) -> None:
        check_step(self.step)

    def rule(self, plain: Descent) -> Descent:
        return plain._replace(fixed_step=float(self.step), is_newton=False) if self.step else plain


@dataclass(frozen=True, kw_only=True)
class CoordinateNewton(_Coordinates):
    """Cyclic w_i -= g_i / (H_ii + damping), with Gauss-Newton curvature, halved until the objective falls."""

    damping: float = _DAMPING

    def __post_init__(self) -> None:
        check_range("damping", self.damping, 0)

    def rule(self, plain: Descent) -> Descent:
        return plain._replace(is_newton=True, damping=float(self.damping))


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

    def rule(self, plain: Descent) -> Descent:
        return plain._replace(is_pooled=True)
