"""Changes of variables that make the curvature even, and L-BFGS in them."""

from dataclasses import dataclass
from types import SimpleNamespace as Memory
from typing import Any

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.core.protocols import IsLinear, Objective
from thalweg.kernels.algebra import moved
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.methods.descent import Descent, steepest
from thalweg.methods.line_search import strong_wolfe
from thalweg.methods.quasi_newton import CurvaturePairs

_MEMORY = 20  # pairs; the matrix leaves them less to learn
FALL_WORTH_RENEWAL = 0.15  # of the objective
_LEAST_ROWS = 2500  # of the sample, so that rare features show in it
_ROWS_PER_WEIGHT = 4  # keeps the sample's matrix far from singular
_MOST_PASSES = 40  # that the first matrix may cost
_MOST_WEIGHTS = 3000  # past it, factoring the matrix costs more than it saves


def inverse_roots(diagonal: np.ndarray) -> np.ndarray:
    """The factors that scale a diagonal to ones. A coordinate with no curvature gets an ordinary one."""
    diagonal = np.abs(diagonal)
    return np.where(diagonal > 1e-30, diagonal, diagonal.mean() or 1.0) ** -0.5


class Cholesky:
    """For a curvature matrix R'R, `whiten` is R^-T, for gradients, and `unwhiten` is R^-1, for steps.

    As much of the diagonal is added as makes the matrix positive definite.
    """

    def __init__(self, matrix: np.ndarray) -> None:
        from scipy.linalg.lapack import dpotrf

        self._factors = inverse_roots(np.diag(matrix)).astype(np.float64)  # so that features' units do not matter
        damping = 0.0
        while True:
            scaled = matrix * self._factors
            scaled *= self._factors[:, None]
            scaled.flat[:: len(matrix) + 1] += damping + 100 * np.finfo(matrix.dtype).eps
            with single_threaded_blas():
                self._upper, failed = dpotrf(scaled.T, overwrite_a=True, clean=False)
            if not failed or damping > 1e10:
                break
            damping = max(10 * damping, 1e-6)

    def _solve(self, v: np.ndarray, transposed: bool) -> np.ndarray:
        from scipy.linalg.blas import dtrsv

        return dtrsv(self._upper, v, trans=transposed)

    def whiten(self, gradient: np.ndarray) -> np.ndarray:
        return self._solve(gradient * self._factors, True).astype(gradient.dtype)

    def unwhiten(self, step: np.ndarray) -> np.ndarray:
        return (self._solve(step, False) * self._factors).astype(step.dtype)


def _sample_size(objective: Objective, doublings: int) -> int:
    return min(objective.n_rows or 1, max(_LEAST_ROWS, _ROWS_PER_WEIGHT * objective.n_parameters) << doublings)


def renewal_passes(objective: Any, doublings: int) -> float:
    """The time to build the matrix and factor it, over that of a gradient."""
    building = objective.hessian_cost * _sample_size(objective, doublings) / 8
    return (building + objective.n_parameters**3 / 20 / objective.row_cost) / objective.n_rows


def matrix_pays(objective: Objective) -> bool:
    is_small = isinstance(objective, IsLinear) and objective.n_parameters <= _MOST_WEIGHTS
    return is_small and renewal_passes(objective, 0) < _MOST_PASSES


def sampled_hessian(problem: Problem, point: Point, doublings: int, draw: int) -> np.ndarray:
    objective = problem.objective
    size = len(point.x)
    assert isinstance(objective, IsLinear)
    sample = problem.sample(_sample_size(objective, doublings), problem.rng(draw))
    matrix = sample.hessian(point)
    metric = problem.precondition(np.ones(size))
    # A rare feature may be missing from the sample, so count each as if seen in one more row.
    one_row = np.sum(np.diag(matrix) * metric) / max(1, objective.entries_per_row * objective.outputs)
    matrix.flat[:: size + 1] += (1 / sample.n_rows - 1 / problem.n_rows) * one_row / metric
    return matrix


@dataclass(frozen=True, kw_only=True)
class WhitenedLBFGS(Descent):
    """L-BFGS that starts from the Hessian of a sample of a linear model's rows; for where `matrix_pays`.

    The matrix is renewed while the objective falls fast, and from more rows if progress is slow.
    """

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(basis=None, pairs=None, value=np.inf, age=0, wait=0, renewals=0, doublings=0)

    def _renew(self, problem: Problem, point: Point, memory: Memory, doublings: int) -> None:
        objective = problem.objective
        matrix = sampled_hessian(problem, point, doublings, memory.renewals)
        memory.basis = Cholesky(matrix)
        memory.wait = renewal_passes(objective, doublings) / 2
        memory.pairs = CurvaturePairs(_MEMORY, point.x, None, objective.threads)
        memory.value = point.value
        memory.age = 0
        memory.renewals = memory.renewals + 1
        memory.doublings = doublings

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        slow = memory.age >= (15 + 4 * memory.wait) * (1 + memory.doublings)
        assert isinstance(problem.objective, IsLinear)
        fall = memory.value - point.value
        has_changed = memory.age >= memory.wait and fall > FALL_WORTH_RENEWAL * (
            memory.value - problem.objective.least_loss
        )
        if slow or has_changed or not memory.basis:
            self._renew(problem, point, memory, memory.doublings + slow)
        gradient = memory.basis.whiten(point.gradient)
        direction = memory.pairs.direction(gradient) if memory.pairs else -gradient
        if found := strong_wolfe(problem, point, memory.basis.unwhiten(direction), 1.0, flatness=0.9):
            memory.pairs.add(found[1] * direction, moved(memory.basis.whiten(found[0].gradient), -1, gradient))
        else:
            found = strong_wolfe(problem, point, *steepest(problem, point), flatness=0.9)
            memory.basis = None
        memory.age += 1
        return found and found[0]
