"""L-BFGS."""

import math
from dataclasses import dataclass

import numpy as np

from thalweg.core.errors import check_count
from thalweg.core.penalty import Penalty
from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import Objective
from thalweg.kernels.algebra import dot, largest, store_pair, two_loop
from thalweg.kernels.runtime.threads import new_barrier, run_team, single_threaded_blas, team_size
from thalweg.methods.descent import Descent, steepest
from thalweg.methods.line_search import rounding_noise, strong_wolfe
from thalweg.methods.subspace import LowRank, step_within

_CLEAR_FALL = 1e5  # times the rounding noise, which the cubic magnifies
_USUAL_MEMORY = 30  # pairs
_SHORT_MEMORY = 10  # past so many parameters, pairs cost more than they save:
_MOST_PARAMETERS_FOR_THE_USUAL = 300_000  # where the pairs outgrow the cache
_MOST_CORRECTION = 10  # a cubic that asks for more does not fit the function
_MOST_SCALES = 20_000  # of more parameters, they cost more time than they save


class CurvaturePairs:
    """The last few steps s and changes of gradient y, standing for an inverse Hessian."""

    def __init__(self, capacity: int, like: np.ndarray, metric: np.ndarray | None, threads: int) -> None:
        self._steps, self._changes = np.zeros((2, capacity + 1, len(like)), like.dtype)  # one is a spare
        self._curvatures = np.zeros(capacity + 1)
        self._newest_first: list[int] = []
        self._first_metric = self._metric = metric
        self._scale = 1.0
        self._threads = threads

    @classmethod
    def for_problem(cls, capacity: int, like: np.ndarray, problem: Problem) -> "CurvaturePairs":
        return cls(capacity, like, problem.metric(), problem.objective.threads)

    def __len__(self) -> int:
        return len(self._newest_first)

    def clear(self) -> None:
        self._newest_first = []
        self._metric = self._first_metric

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        origin = np.zeros_like(step)
        self.add_between(step, origin, change, origin)

    def add_between(self, x: np.ndarray, old_x: np.ndarray, gradient: np.ndarray, old_gradient: np.ndarray) -> None:
        """Keep the pair, unless its curvature is not clearly positive."""
        slot = next(slot for slot in range(len(self._steps)) if slot not in self._newest_first)
        change = self._changes[slot]
        step_squared, curvature, change_squared = store_pair(
            x, old_x, gradient, old_gradient, self._steps[slot], change
        )
        if self._metric is not None:  # the angle between s and y means little in uneven units
            step_squared = 0.0
            change_squared = dot(change, change * self._metric)
        if 0 < change_squared < np.inf and 1e-8 * math.sqrt(step_squared * change_squared) < curvature < np.inf:
            self._curvatures[slot] = curvature
            self._scale = curvature / change_squared
            self._newest_first = [slot, *self._newest_first][: len(self._steps) - 1]

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """Minus the inverse Hessian times the gradient. Needs at least one pair."""
        q = -gradient
        metric = self._metric
        barrier = new_barrier()
        team = team_size(self._threads, 2 * len(self) * len(q))
        pairs = (self._steps, self._changes, self._curvatures, np.array(self._newest_first))
        start = (self._scale, q[:0] if metric is None else metric)
        shared = (np.empty((team, len(self))), np.empty((2, team)), barrier)
        run_team(lambda rank: two_loop(q, *pairs, *start, *shared, rank), team, barrier)
        return q

    def rescale(self, step: np.ndarray, change: np.ndarray) -> None:
        """Learn each coordinate's scale, from the diagonal of a BFGS update (Gilbert and Lemaréchal 1989, Eq 4.9)."""
        old = np.ones_like(step) if self._metric is None else self._metric
        ratio = dot(change, old * change)
        curvature = dot(step, change)
        if curvature > 0:
            along_step = (step / old) ** 2 / dot(step, step / old)
            new = curvature / (ratio * (1 / old - along_step) + change**2)
            if np.isfinite(new).all() and new.min() > 0:
                self._metric = new

    def oldest_first(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps and the changes."""
        slots = self._newest_first[::-1]
        return self._steps[slots].astype(float), self._changes[slots].astype(float)

    def step(self, point: Point, penalty: Penalty, length: float = 1.0) -> np.ndarray:
        """`length` times the way to the minimum of the model, within any bounds. Needs at least one pair."""
        step = self.direction(point.slope if length == 1 else length * point.slope)
        box = penalty.box
        if box is None or penalty.has_l1:
            return step
        if box.longest_step(point.x, step) >= 1 and not box.blocks(point.x, -point.gradient).any():
            return step
        point = point._replace(gradient=length * point.gradient)
        diagonal = np.ones(len(step)) / (self._scale * (1 if self._metric is None else self._metric))
        with single_threaded_blas():
            return step_within(box, point, LowRank.of_pairs(diagonal, *self.oldest_first()))


def _learns_scales(objective: Objective) -> bool:
    """It saves a fifth of the evaluations on plain functions and on text. On networks it gains nothing."""
    suits = not objective.is_network and not objective.has_kinks
    return suits and not objective.penalty.has_l1 and objective.n_parameters <= _MOST_SCALES


def _change_at_the_end(old: Point, new: Point) -> np.ndarray:
    """The change of gradient, scaled to the curvature that a cubic has at the new point (Zhang and Xu 2001)."""
    step = new.x - old.x
    change = new.gradient - old.gradient
    curvature = dot(step, change)
    fall = old.value - new.value
    if curvature <= 0 or fall <= _CLEAR_FALL * rounding_noise(new):
        return change
    correction = 3 * (2 * fall + dot(old.gradient + new.gradient, step)) / curvature
    return change * min(max(1 + correction, 1 / _MOST_CORRECTION), _MOST_CORRECTION)


@dataclass(frozen=True, kw_only=True)
class LBFGS(Descent):
    """Limited-memory BFGS with a strong Wolfe line search (Liu and Nocedal 1989).

    Under an L1 penalty it is OWL-QN (Andrew and Gao 2007), and gives exact zeros. Under bounds each step goes
    to the minimum of its model within them, as in L-BFGS-B (Byrd, Lu, Nocedal and Zhu 1995). By default it
    remembers 30 pairs, or 10 past 300,000 parameters.
    """

    memory: int | None = None

    def __post_init__(self) -> None:
        if self.memory is not None:
            check_count("memory", self.memory)

    def remember(self, problem: Problem, point: Point) -> CurvaturePairs:
        usual = _USUAL_MEMORY if len(point.x) <= _MOST_PARAMETERS_FOR_THE_USUAL else _SHORT_MEMORY
        return CurvaturePairs.for_problem(self.memory or usual, point.x, problem)

    def next_point(self, problem: Problem, point: Point, memory: CurvaturePairs) -> Point | None:
        found = None
        if memory:
            found = strong_wolfe(problem, point, memory.step(point, problem.objective.penalty), 1.0, flatness=0.9)
        if found is None:  # no pairs yet, or they mislead
            direction, step = steepest(problem, point)
            reach = 1.0 if problem.metric() is not None else max(1.0, largest(point.x))  # the start hints at the scale
            found = strong_wolfe(problem, point, direction, reach * step, flatness=0.9)
            memory.clear()
        if found is None:
            return None
        new = found[0]
        if _learns_scales(problem.objective):
            step = new.x - point.x
            change = _change_at_the_end(point, new)
            memory.rescale(step, change)
            memory.add(step, change)
        else:
            memory.add_between(new.x, point.x, new.gradient, point.gradient)
        return new
