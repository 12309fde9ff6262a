"""Dual coordinate descent, for support vector machines."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.problem import Problem
from thalweg.core.protocols import Objective
from thalweg.kernels.algebra import dot
from thalweg.kernels.dual import Dual, ascend
from thalweg.methods.base import Method, State
from thalweg.objectives.linear import Linear

_SHARE_OF_SLOPE_LEFT = 0.3  # by the sweeps between two looks at all the rows
_MOST_PASSES_BETWEEN_LOOKS = 3
_NEAR = 0.3  # of the steepest slope; a row pressed to a bound more gently than this may soon leave it
_OVER_RELAXATION = 1.3  # saves a fifth of the sweeps where rows are alike, and costs little elsewhere
_STIFFNESS = 0.1  # of the intercept, in squared lengths of a row
_MOST_IDLE = 30


@dataclass(kw_only=True)
class DualState(State):
    w: np.ndarray  # that the alphas make; `x` is the best so far
    dual: Dual
    slopes: np.ndarray
    lower_bound: float = 0.0
    idle: int = 0


@dataclass(frozen=True, kw_only=True)
class DualCoordinateDescent(Method):
    """One row's dual variable at a time, as in LIBLINEAR (Hsieh et al. 2008), for a hinge loss with an L2 penalty.

    Sweeps keep to the rows near the margin. The intercept is free, by the method of multipliers. `tol` is the duality
    gap over the objective, 1e-5 by default. It starts from zero whatever `x0` is, unless that is better than its end.
    """

    usual_tolerance: ClassVar[float | None] = 1e-5

    @staticmethod
    def suits(objective: Objective) -> bool:
        is_a_machine = isinstance(objective, Linear) and objective.loss_name in ("hinge", "squared_hinge")
        return is_a_machine and objective.penalty.is_smooth and objective.penalty.largest_l2 > 0

    def check(self, objective: Objective) -> None:
        if not self.suits(objective):
            raise InputError(
                "DualCoordinateDescent needs a Linear hinge loss with l2, and no l1 or bounds; use 'lbfgs'"
            )

    def start(self, problem: Problem, x: np.ndarray) -> DualState:
        objective: Any = problem.objective
        costs = _weights(objective) / (objective.penalty.largest_l2 * objective.n_rows)
        lengths = objective.squared_lengths()
        zeros = np.zeros(objective.n_rows)
        stiffness = objective.intercept * (_STIFFNESS * float(lengths.mean()) or 1.0)
        if objective.loss_name == "hinge":
            most = costs
            ridges = zeros
        else:
            most = np.where(costs > 0, np.inf, 0)
            ridges = 0.5 / np.where(costs > 0, costs, np.inf)
        dual = Dual(
            zeros.copy(), most, ridges, (lengths + ridges + stiffness) / _OVER_RELAXATION, stiffness, np.zeros(1)
        )
        state = DualState(x=x, w=np.zeros_like(x), dual=dual, slopes=zeros - 1, gap=1.0)
        state.estimate = objective.value(x) if x.any() else 1.0
        return state

    def advance(self, problem: Problem, state: DualState) -> None:
        objective: Any = problem.objective
        dual = state.dual
        n_rows = problem.n_rows
        problem.meter.require(2 * n_rows)
        can_move = np.where(state.slopes > 0, dual.alphas > 0, dual.alphas < dual.most)
        steepest = float(np.abs(state.slopes[can_move]).max(initial=0))
        rows = np.flatnonzero(can_move | (np.abs(state.slopes) < _NEAR * steepest))
        allowed = min(_MOST_PASSES_BETWEEN_LOOKS * n_rows, problem.meter.work_limit - problem.meter.work - n_rows)
        seed = np.uint64(problem.rng(state.iteration).integers(2**63))
        enough = _SHARE_OF_SLOPE_LEFT * steepest
        visits = ascend(objective.contexts(1)[0], dual, state.w, rows, enough, float(allowed), seed)
        problem.meter.work += visits + n_rows
        problem.meter.evaluations += 1
        self._look(objective, state)

    def _look(self, objective: Linear, state: DualState) -> None:
        dual = state.dual
        w = state.w[: objective.features]
        l2 = objective.penalty.largest_l2
        shortfalls = 1 - objective.targets * objective.scores(state.w)[:, 0].astype(float)
        losses = np.maximum(shortfalls, 0) ** (1 if objective.loss_name == "hinge" else 2)
        value = dot(losses, _weights(objective)) / objective.n_rows + l2 / 2 * dot(w, w)
        # Until the alphas balance, the bound holds only for intercepts near this one: within 1 plus its size.
        off_balance = dual.balance[0] * state.w[-1] + abs(dual.balance[0]) * (1 + abs(state.w[-1]))
        bound = l2 * (dual.alphas.sum() - off_balance - (dot(w, w) + dot(dual.ridges, dual.alphas**2)) / 2)
        state.slopes = dual.ridges * dual.alphas - shortfalls
        state.idle = 0 if bound > state.lower_bound or value < (state.estimate or 0) else state.idle + 1
        if value < (state.estimate or 0):
            state.x = state.w.copy()
            state.estimate = value
        state.lower_bound = max(state.lower_bound, bound)
        state.gap = max(0.0, 1 - state.lower_bound / (state.estimate or 1))
        state.stalled = state.idle >= _MOST_IDLE


def _weights(objective: Linear) -> np.ndarray:
    return objective.weights.astype(float) if len(objective.weights) else np.ones(objective.n_rows)
