"""Methods that solve with the curvature matrix."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import SimpleNamespace as Memory
from typing import NamedTuple

import numpy as np

from thalweg.core.errors import check_count, check_range
from thalweg.core.problem import PRODUCT_COST, Point, Problem
from thalweg.core.protocols import HasCurvature, HasHessian, HasMoments, Objective, Product
from thalweg.kernels.algebra import dot, moved
from thalweg.methods.base import check_memory, check_rows, check_step, rows_from
from thalweg.methods.descent import Descent, steepest
from thalweg.methods.line_search import backtrack, rounding_noise, step_along
from thalweg.methods.spaces import Space
from thalweg.methods.whitening import Cholesky, inverse_roots

_FIRST_DAMPING = 1e-3  # of a network's mean curvature, whose matrix is singular
_LEAST_DAMPING = 1e-4  # after a step that was too long
_FEWEST_ROWS_FOR_CURVATURE = 200  # or a twentieth of all; on fewer it is mostly noise

# Of the Hessian-free method, after Martens (2010).
_FEWEST_ROWS_IN_A_BATCH = 500  # or a tenth of all
_PRECONDITIONER_POWER = -0.75
_SHARE_OF_THE_LAST_SOLUTION = 0.95
_SPACING_OF_CANDIDATES = 1.6  # each costs an evaluation
_CANDIDATES = 4
_LEAST_PROGRESS = 5e-4  # of the model, for each of the last steps
_FEWEST_STEPS_TO_JUDGE = 10  # or a tenth of all
_SOLVED = 1e-3  # of the first residual
_SUFFICIENT_AGREEMENT = 0.01  # of the real fall with the model's


class Approximation(NamedTuple):
    """A step p on the way to the minimum of the model q(p) = g.p + p.Ap / 2."""

    step: np.ndarray
    model: float
    residual: float  # in the preconditioner's norm, over that of the gradient


def conjugate_gradients(
    product: Product, gradient: np.ndarray, precondition: Product, guess: np.ndarray | None = None
) -> Iterator[Approximation]:
    """Ever better solutions of A p = -g. Ends at the solution, or at a direction without positive curvature."""
    step, residual = (np.zeros_like(gradient), gradient) if guess is None else (guess, gradient + product(guess))
    scaled = precondition(residual)
    size = dot(residual, scaled)
    direction = -scaled
    first_size = size if guess is None else dot(gradient, precondition(gradient))
    while size > 0:
        bent = product(direction)
        if not (curvature := dot(direction, bent)) > 0:
            return
        step = moved(step, size / curvature, direction)
        residual = moved(residual, size / curvature, bent)
        scaled = precondition(residual)
        old_size = size
        size = dot(residual, scaled)
        yield Approximation(step, (dot(step, residual) + dot(step, gradient)) / 2, math.sqrt(size / first_size))
        direction = moved(-scaled, size / old_size, direction)


def _restricted(product: Product, free: np.ndarray | None) -> Product:
    return product if free is None else lambda v: product(v) * free


def _line_search(problem: Problem, point: Point, direction: np.ndarray | None) -> tuple[Point, float] | None:
    """From a whole step along the direction or, if that leads nowhere, down the gradient (reported as step 0)."""
    if direction is not None and (found := backtrack(problem, point, direction, 1.0)):
        return found
    found = backtrack(problem, point, *steepest(problem, point))
    return found and (found[0], 0.0)


@dataclass(frozen=True, kw_only=True)
class Newton(Descent):
    """w -= step H^-1 g, with the whole Gauss-Newton matrix, which for a linear model is the Hessian.

    By default the step comes from backtracking, and damping is added while whole steps fail. A matrix that would
    take more than `max_bytes` is refused.
    """

    step: float | None = None
    max_bytes: int = 2 * 10**9

    def __post_init__(self) -> None:
        check_step(self.step)
        check_count("max_bytes", self.max_bytes)

    def check(self, objective: Objective) -> None:
        what = f"Solving with the Hessian of {objective.n_parameters:,} parameters"
        size = 24 * objective.n_parameters**2
        check_memory(what, size, self.max_bytes, "Use 'newton-cg', which never forms it.")

    def passes_for_a_step(self, objective: Objective) -> float:
        if isinstance(objective, HasHessian):
            return 2 + objective.hessian_cost
        return 2 + objective.n_parameters * (PRODUCT_COST if isinstance(objective, HasCurvature) else 1)

    def default_iterations(self, objective: Objective) -> int:
        return 400

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(damping=_FIRST_DAMPING if problem.objective.is_network else 0.0)

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        if not point.slope.any():
            return None
        matrix = problem.hessian(point)
        free = problem.objective.penalty.free(point.x, point.slope)
        chosen = slice(None) if free is None else free
        metric = problem.precondition(np.ones(len(matrix)))
        matrix.flat[:: len(matrix) + 1] += memory.damping * np.mean(np.abs(np.diag(matrix)) * metric) / metric
        factor = Cholesky(matrix[chosen][:, chosen])
        direction = np.zeros_like(point.x)
        direction[chosen] = -factor.unwhiten(factor.whiten(point.slope[chosen]))
        if self.step:
            return problem.evaluate(step_along(problem, point, self.step, direction))
        if (found := _line_search(problem, point, direction)) is None:
            return None
        memory.damping = memory.damping / 10 if found[1] == 1 else max(10 * memory.damping, _LEAST_DAMPING)
        return found[0]


@dataclass(frozen=True, kw_only=True)
class NewtonCG(Descent):
    """Newton steps by conjugate gradients, with curvature from a sample of the rows (Byrd et al. 2011).

    The solve ends after `cg_steps` products, or once the residual is min(1/2, sqrt(|g| / |first g|)) of the
    gradient. By default the sample starts at 5% of the rows (at least 200) and doubles whenever the fall in the
    objective is far from what it predicted; a `sample` that you give stays fixed.
    """

    sample: int | float | None = None
    cg_steps: int = 50

    def space(self) -> Space:
        return {"sample": (0.05, 0.2, 1.0), "cg_steps": (10, 50)}

    def __post_init__(self) -> None:
        check_rows("sample", self.sample)
        check_count("cg_steps", self.cg_steps)

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(count=0, doublings=0, damping=0.0, first_norm=math.sqrt(dot(point.slope, point.slope)) or 1.0)

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        size = rows_from(
            self.sample or max(_FEWEST_ROWS_FOR_CURVATURE, problem.n_rows // 20) << memory.doublings, problem.n_rows
        )
        undamped = problem.sample(size, problem.rng(memory.count)).curvature(point.x, "gauss-newton")
        metric = problem.metric()

        def product(v: np.ndarray) -> np.ndarray:
            if not memory.damping:
                return undamped(v)
            return moved(undamped(v), memory.damping, v if metric is None else v / metric)

        enough = min(0.5, (math.sqrt(dot(point.slope, point.slope)) / memory.first_norm) ** 0.5)
        precondition: Product = problem.precondition
        if size == problem.n_rows and (diagonal := problem.diagonal(point)) is not None:
            precondition = partial(np.multiply, inverse_roots(diagonal) ** 2)
        solver = conjugate_gradients(
            _restricted(product, problem.objective.penalty.free(point.x, point.slope)), point.slope, precondition
        )
        best = None
        for best in islice(solver, self.cg_steps):
            if best.residual <= enough:
                break
        if (found := _line_search(problem, point, best and best.step)) is None:
            return None
        new, step = found
        memory.count += 1
        if best is not None and (step < 1 or point.value - new.value + rounding_noise(point) < -best.model / 2):
            if size < problem.n_rows and self.sample is None:
                memory.doublings += 1
            if step < 1:  # the curvature along the failed step, which was too low, sets the scale
                length = dot(best.step, best.step if metric is None else best.step / metric)
                memory.damping = max(4 * memory.damping, -2 * best.model / length)
        else:
            memory.damping /= 4
        return new


@dataclass(frozen=True, kw_only=True)
class HessianFree(Descent):
    """Damped Gauss-Newton steps for deep models (Martens 2010).

    Conjugate gradients run on one batch's curvature, from the last solution, until their progress is slow. The
    step is then the best of a few of their iterates, and the damping follows Levenberg and Marquardt's rule.
    By default the batch is a tenth of the rows, but at least 500.
    """

    sample: int | float | None = None
    damping: float = 1.0
    cg_steps: int = 100

    def space(self) -> Space:
        return {"damping": (10.0, 1.0, 0.1), "cg_steps": (20, 100)}

    def __post_init__(self) -> None:
        check_rows("sample", self.sample)
        check_range("damping", self.damping, 0)
        check_count("cg_steps", self.cg_steps)

    def remember(self, problem: Problem, point: Point) -> Memory:
        return Memory(count=0, damping=self.damping, guess=None)

    def _candidates(self, problem: Problem, point: Point, memory: Memory) -> list[Approximation]:
        size = rows_from(self.sample or max(_FEWEST_ROWS_IN_A_BATCH, problem.n_rows // 10), problem.n_rows)
        batch = problem.sample(size, problem.rng(memory.count))
        undamped = batch.curvature(point.x, "gauss-newton")
        free = problem.objective.penalty.free(point.x, point.slope)
        metric = problem.precondition(np.ones_like(point.x))
        scaling = metric
        damping = memory.damping / metric
        if isinstance(problem.objective, HasMoments):
            spread = batch.restricted_to(batch.rows, with_variance=True).evaluate(point.x)
            scaling = (
                metric * (metric * (spread.variance + spread.gradient**2) + memory.damping) ** _PRECONDITIONER_POWER
            )
        guess = None if memory.guess is None or free is not None else _SHARE_OF_THE_LAST_SOLUTION * memory.guess
        product = _restricted(lambda v: undamped(v) + damping * v, free)
        solver = conjugate_gradients(product, point.slope, partial(np.multiply, scaling), guess)
        return _spaced_out(islice(solver, self.cg_steps))

    def next_point(self, problem: Problem, point: Point, memory: Memory) -> Point | None:
        candidates = self._candidates(problem, point, memory)
        best = None
        new = None
        for candidate in reversed(candidates):
            trial = problem.evaluate(step_along(problem, point, 1.0, candidate.step))
            if new is not None and new.is_finite and not trial.value < new.value:
                break
            best = candidate
            new = trial
        agreement = 0.0
        if best and new and new.is_finite and best.model < 0:
            agreement = (new.value - point.value - rounding_noise(point)) / best.model
        if agreement < _SUFFICIENT_AGREEMENT:
            if (found := _line_search(problem, point, best and best.step / 2)) is None:
                return None
            new = found[0]
        if agreement < 1 / 4:
            memory.damping *= 3 / 2
        elif agreement > 3 / 4:
            memory.damping *= 2 / 3
        memory.guess = candidates[-1].step if agreement >= _SUFFICIENT_AGREEMENT else None
        memory.count += 1
        return new


def _spaced_out(solver: Iterator[Approximation]) -> list[Approximation]:
    """A few of its later iterates, and the last, at which its progress became slow."""
    kept: list[Approximation] = []
    models = []
    next_to_keep = 1
    last = None
    for count, last in enumerate(solver, 1):
        models.append(last.model)
        if count >= next_to_keep:
            kept = [*kept, last][-_CANDIDATES:]
            next_to_keep = math.ceil(_SPACING_OF_CANDIDATES * count)
        if _is_slow(models) or last.residual < _SOLVED:
            break
    return kept if last is None or last is kept[-1] else [*kept, last]


def _is_slow(models: list[float]) -> bool:
    lag = max(_FEWEST_STEPS_TO_JUDGE, len(models) // 10)
    if len(models) <= lag or not models[-1] < 0:
        return False
    return 1 - models[-1 - lag] / models[-1] < _LEAST_PROGRESS * lag
