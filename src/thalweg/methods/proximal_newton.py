"""Proximal Newton steps on a working set, for linear models with an L1 penalty or bounds."""

from dataclasses import dataclass
from types import SimpleNamespace as Memory
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import Objective
from thalweg.kernels.algebra import dot, largest
from thalweg.kernels.quadratic import Quadratic, add_image, sweeps
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.methods.descent import Descent, steepest
from thalweg.methods.line_search import backtrack, improves
from thalweg.methods.whitening import FALL_WORTH_RENEWAL, matrix_pays, renewal_passes, sampled_hessian
from thalweg.objectives.linear import Linear

_SWEEPS_AT_ONCE = 5  # also the depth of Anderson's extrapolation
_MOST_SWEEPS = 500  # for one model; a new one is then of more use
# Of the slope, by a step; sweeps of a working set cost more.
_SHARE_LEFT_OF_ALL = 0.03
_SHARE_LEFT_OF_A_SET = 0.15
_FEWEST_NEWCOMERS = 200  # to the working set in a step; it may also double
_MOST_HALVINGS = 30
_USUAL_STEPS = 6  # to converge with a good sample; after more, the sample is doubled
_RIDGE = 1e-10  # the moves of converging sweeps are nearly parallel
_LEAST_CURVATURE = 1e-12  # of the largest, for a feature on whose rows the loss is flat


@dataclass(frozen=True, kw_only=True)
class ProximalNewton(Descent):
    """Each step minimises a quadratic model plus the exact L1 penalty, by coordinate descent (Friedman et al. 2010).

    With few features the model is the Hessian of a sample of rows, corrected by BFGS. With many it is the exact one of
    a working set: the weights in use, and those that most want to be. Sweeps are extrapolated by Anderson's method
    (Bertrand and Massias 2021).
    """

    @staticmethod
    def suits(objective: Objective) -> bool:
        is_smooth_and_linear = isinstance(objective, Linear) and not objective.has_kinks
        return is_smooth_and_linear and (getattr(objective, "outputs", 1) == 1 or matrix_pays(objective))

    def check(self, objective: Objective) -> None:
        if not self.suits(objective):
            raise InputError("ProximalNewton needs a Linear model with a smooth loss and few classes; use 'lbfgs'")

    def remember(self, problem: Problem, point: Point) -> Memory:
        l1, l2 = problem.objective.penalty.strengths(len(point.x))
        return Memory(l1=l1, l2=l2, matrix=None, value=np.inf, age=0, renewals=0, doublings=0)

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        is_tall = matrix_pays(problem.objective)
        chosen, model = (_whole_model if is_tall else _working_model)(problem, point, memory)
        target = point.x.copy()
        share = _SHARE_LEFT_OF_ALL if is_tall else _SHARE_LEFT_OF_A_SET
        with single_threaded_blas():
            target[chosen] = _minimum(model, share * largest(point.slope[chosen]), problem)
        new = _towards(problem, point, target)
        if new is None:
            memory.matrix = None
            found = backtrack(problem, point, *steepest(problem, point))
            return None if found is None else found[0]
        if memory.matrix is not None:
            _correct(memory.matrix, new.x - point.x, new.gradient - point.gradient)
        return new


def _model(problem: Problem, point: Point, chosen: Any, matrix: Any, diagonal: np.ndarray, memory: Memory) -> Quadratic:
    box = problem.objective.penalty.box
    is_factor = not isinstance(chosen, slice)
    if box is None:
        lower = np.full(len(diagonal), -np.inf)
        upper = np.full(len(diagonal), np.inf)
    else:
        lower = box.lower[chosen]
        upper = box.upper[chosen]
    has_l2_already = matrix is memory.matrix  # as a sampled Hessian does
    l2 = np.zeros(len(diagonal)) if has_l2_already else memory.l2[chosen]
    l2 = np.where(diagonal > 0, l2, l2 + (_LEAST_CURVATURE * diagonal.max() or 1.0))
    vectors = diagonal, point.gradient[chosen], point.x[chosen], memory.l1[chosen], l2, lower, upper
    return Quadratic(matrix, is_factor, *(np.array(vector, float) for vector in vectors))


def _whole_model(problem: Problem, point: Point, memory: Memory) -> tuple[Any, Quadratic]:
    objective: Any = problem.objective
    if objective.is_on_a_path and objective.loss_name == "square" and objective.dtype == float and problem.rows is None:
        hessian = objective.normal_equations()[0]
        return slice(None), _model(problem, point, slice(None), hessian, hessian.diagonal(), memory)
    wait = renewal_passes(objective, memory.doublings) / 2
    left = point.value - objective.least_loss
    is_slow = memory.age >= (_USUAL_STEPS + 2 * wait) * (1 + memory.doublings)
    has_changed = objective.loss_name != "square" and left < (1 - FALL_WORTH_RENEWAL) * memory.value
    if memory.matrix is None or is_slow or (has_changed and memory.age >= wait):
        doublings = memory.doublings + is_slow
        memory.matrix = sampled_hessian(problem, point, doublings, memory.renewals).astype(float)
        memory.value = left
        memory.age = 0
        memory.renewals = memory.renewals + 1
        memory.doublings = doublings
    memory.age += 1
    return slice(None), _model(problem, point, slice(None), memory.matrix, np.diag(memory.matrix), memory)


def _correct(matrix: np.ndarray, step: np.ndarray, change: np.ndarray) -> None:
    """By BFGS, in place."""
    from scipy.linalg.blas import dger

    with single_threaded_blas():
        bent = matrix @ step
        if min(step @ bent, step @ change) > 0:
            for vector, factor in ((change, 1 / (step @ change)), (bent, -1 / (step @ bent))):
                dger(factor, vector, vector, a=matrix.T, overwrite_a=True)


def _working_model(problem: Problem, point: Point, memory: Memory) -> tuple[Any, Quadratic]:
    objective: Any = problem.objective
    is_in_use = (point.x != 0) | (memory.l1 == 0)
    newcomers = np.flatnonzero((point.slope != 0) & ~is_in_use)
    if len(newcomers) > (most := max(_FEWEST_NEWCOMERS, int(is_in_use.sum()))):
        newcomers = newcomers[np.argpartition(-np.abs(point.slope[newcomers]), most)[:most]]
    is_in_use[newcomers] = True
    chosen = np.flatnonzero(is_in_use)
    problem.meter.charge(problem.n_rows)
    factor, diagonal = objective.hessian_factor(point.x, chosen, problem.rows)
    return chosen, _model(problem, point, chosen, factor, diagonal, memory)


def _minimum(model: Quadratic, tolerance: float, problem: Problem) -> np.ndarray:
    image = np.zeros(problem.objective.n_rows or 1) if model.is_factor else np.zeros(len(model.start))
    xs = np.tile(model.start, (_SWEEPS_AT_ONCE + 1, 1))
    everyone = np.arange(len(model.start))
    for _ in range(_MOST_SWEEPS // _SWEEPS_AT_ONCE):
        is_done = sweeps(model, everyone, image, xs[:2]) <= tolerance
        xs[0] = xs[1]
        if is_done:
            break
        problem.meter.require(0)
        sweeps(model, np.flatnonzero((xs[0] != 0) | (model.l1 == 0)), image, xs)
        xs[0], image = _extrapolated(model, xs, image)
    return xs[0]


def _value(model: Quadratic, x: np.ndarray, image: np.ndarray) -> float:
    move = x - model.start
    bend = dot(image, image if model.is_factor else move)
    return dot(model.gradient + model.l2 * move / 2, move) + bend / 2 + dot(model.l1, np.abs(x))


def _extrapolated(model: Quadratic, xs: np.ndarray, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blend of the sweeps' points whose moves best cancel, if it is better than the last of them."""
    moves = np.diff(xs, axis=0)
    products = moves @ moves.T
    products.flat[:: len(moves) + 1] += _RIDGE * products.trace() + np.finfo(float).tiny
    shares = np.linalg.solve(products, np.ones(len(moves)))
    blend = shares @ xs[1:] / shares.sum()
    blend = np.where((blend * xs[-1] > 0) | (model.l1 == 0), blend, 0).clip(model.lower, model.upper)
    its_image = image.copy()
    add_image(model.matrix, blend - xs[-1], its_image)
    return (blend, its_image) if _value(model, blend, its_image) < _value(model, xs[-1], image) else (xs[-1], image)


def _towards(problem: Problem, point: Point, target: np.ndarray) -> Point | None:
    for _ in range(_MOST_HALVINGS):
        if np.array_equal(target, point.x):
            break
        if (trial := problem.evaluate(target)).value < point.value or improves(point, trial):
            return trial if trial.is_finite else None
        target = problem.objective.penalty.clip((point.x + target) / 2)
    return None
