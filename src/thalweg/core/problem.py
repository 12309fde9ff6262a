"""An objective as a method sees it: every evaluation is counted against the budget."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.protocols import CurvatureKind, HasCurvature, HasHessian, HasMoments, Objective, Product, Rows
from thalweg.core.result import Status, Stop
from thalweg.kernels.algebra import dot, largest, moved, to_variance

PRODUCT_COST = 2  # a curvature product, in gradients of the same rows


class Point(NamedTuple):
    """An evaluated point. Its arrays are never changed afterwards."""

    x: np.ndarray
    value: float  # with the penalty
    gradient: np.ndarray  # of all but the L1 term
    slope: np.ndarray  # the smallest subgradient; `gradient` itself if there is no L1 term
    variance: np.ndarray | None = None  # of each coordinate of the rows' gradients, with the n - 1 divisor

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(largest(self.gradient))


@dataclass
class Meter:
    """Work in row-gradients, and time. An objective without rows counts as one row."""

    work: float = 0
    evaluations: int = 0
    seconds: float = 0.0
    work_limit: float = math.inf
    seconds_limit: float = math.inf
    notes: set[str] = field(default_factory=set)  # what the result should tell the user
    interrupt: Event | None = None
    clock: Callable[[], float] = time.perf_counter
    _since: float | None = None

    def start_clock(self) -> None:
        self._since = self.clock()

    def stop_clock(self) -> None:
        self.seconds = self.elapsed()
        self._since = None

    def elapsed(self) -> float:
        return self.seconds + (0.0 if self._since is None else self.clock() - self._since)

    def require(self, work: float) -> None:
        """Stop the run unless there is budget for this much more work."""
        if self.interrupt is not None and self.interrupt.is_set():
            raise Stop(Status.INTERRUPTED)
        if self.work + work > self.work_limit:
            raise Stop(Status.MAX_PASSES)
        if self.elapsed() >= self.seconds_limit:
            raise Stop(Status.MAX_SECONDS)

    def charge(self, work: float, evaluations: int = 1) -> None:
        self.require(work)
        self.work += work
        self.evaluations += evaluations


@dataclass(frozen=True)
class Problem:
    """Any evaluation may raise `Stop`, so a method changes its state only after the evaluations it needs."""

    objective: Objective
    meter: Meter
    seed: int
    rows: Rows = None
    with_variance: bool = False
    scratch: dict[str, Any] = field(default_factory=dict)  # buffers that outlive an iteration but are not state

    @property
    def n_rows(self) -> int:
        return (self.objective.n_rows or 1) if self.rows is None else len(self.rows)

    def restricted_to(self, rows: Rows, with_variance: bool = False) -> "Problem":
        """The problem over some of the objective's rows."""
        return replace(self, rows=rows if self.objective.n_rows else None, with_variance=with_variance)

    def rng(self, *key: int) -> np.random.Generator:
        """Randomness that depends on the seed and `key` alone, so an interrupted step is redone the same."""
        return np.random.default_rng([self.seed, 1, *key])

    def sample(self, size: int, rng: np.random.Generator) -> "Problem":
        """The problem over `size` of its rows, drawn without replacement."""
        if size >= self.n_rows:
            return self
        chosen = np.sort(rng.choice(self.n_rows, size, replace=False, shuffle=False))
        return self.restricted_to(chosen if self.rows is None else self.rows[chosen])

    def stream(self, position: int, size: int) -> np.ndarray:
        """`size` row numbers from an endless run of shuffled epochs."""
        epoch, start = divmod(position, self.n_rows)
        if self.scratch.get("epoch") != epoch:
            self.scratch.update(epoch=epoch, order=self.rng(epoch, 2).permutation(self.n_rows))
        rows = self.scratch["order"][start : start + size]
        return (
            rows if len(rows) == size else np.concatenate([rows, self.stream(position + len(rows), size - len(rows))])
        )

    def loss_and_grad(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Without the penalty."""
        self.meter.charge(self.n_rows)
        return self.objective.loss_and_grad(x, self.rows)

    def evaluate(self, x: np.ndarray) -> Point:
        loss, gradient, variance = self._moments(x) if self.with_variance else (*self.loss_and_grad(x), None)
        penalty = self.objective.penalty
        penalty.add_l2(x, gradient)
        return Point(x, loss + penalty.value(x), gradient, penalty.slope(x, gradient), variance)

    def _moments(self, x: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        n = self.n_rows
        if isinstance(self.objective, HasMoments):
            self.meter.charge(n)
            loss, mean, square = self.objective.moments(x, self.rows)
        else:
            self.meter.require(n)
            loss = 0.0
            mean = np.zeros_like(x)
            square = np.zeros_like(x)
            rows = np.arange(n) if self.rows is None else self.rows
            for row in rows:
                row_loss, gradient = self.restricted_to(np.array([row])).loss_and_grad(x)
                loss = loss + row_loss / n
                mean = mean + gradient / n
                square = square + gradient**2 / n
        to_variance(mean, square, n / max(1, n - 1))
        return loss, mean, square

    def curvature(self, x: np.ndarray, kind: CurvatureKind) -> Product:
        """Multiplication by the curvature at x, with the L2 term's."""
        exact = self.objective.curvature(x, self.rows, kind) if isinstance(self.objective, HasCurvature) else None
        approximate = None

        def product(v: np.ndarray) -> np.ndarray:
            nonlocal approximate
            if exact is not None and approximate is None:
                self.meter.require(PRODUCT_COST * self.n_rows)
                with suppress(NotImplementedError):
                    result = self.objective.penalty.add_l2(v, exact(v))
                    self.meter.work += PRODUCT_COST * self.n_rows
                    self.meter.evaluations += 1
                    return result
            self.meter.notes.add("Curvature came from differences of gradients.")
            approximate = approximate or self.differences(self.evaluate(x))
            return approximate(v)

        return product

    def hessian(self, at: Point) -> np.ndarray:
        """The whole Gauss-Newton matrix, with the L2 term's."""
        size = len(at.x)
        if isinstance(self.objective, HasHessian):
            self.meter.charge(self.objective.hessian_cost * self.n_rows)
            matrix = self.objective.hessian(at.x, self.rows)
            matrix.flat[:: size + 1] += self.objective.penalty.strengths(size)[1]
            return matrix
        product = self.curvature(at.x, "gauss-newton")
        matrix = np.array([product(np.eye(1, size, i, at.x.dtype)[0]) for i in range(size)])
        return (matrix + matrix.T) / 2

    def diagonal(self, at: Point) -> np.ndarray | None:
        """Of the Hessian, with the L2 term's, if the objective knows it."""
        if not isinstance(self.objective, HasHessian):
            return None
        self.meter.charge(self.n_rows)
        return self.objective.penalty.add_l2(np.ones_like(at.x), self.objective.diagonal(at.x, self.rows))

    def differences(self, at: Point) -> Product:
        """Multiplication by the Hessian, from a difference of gradients."""
        reach = math.sqrt(np.finfo(at.x.dtype).eps) * (1 + largest(at.x))

        penalty = self.objective.penalty

        def change(length: float, v: np.ndarray) -> np.ndarray:
            return (self.evaluate(penalty.clip(moved(at.x, length, v))).gradient - at.gradient) / length

        def product(v: np.ndarray) -> np.ndarray:
            length = reach / (largest(v) or 1.0)
            ahead = moved(at.x, length, v)
            if penalty.box is None or (fits := penalty.clip(ahead.copy()) == ahead).all():
                return change(length, v)
            return change(length, v * fits) + change(-length, v * ~fits)  # backward, where a bound is in the way

        return product

    def metric(self) -> np.ndarray | None:
        if "metric" not in self.scratch:
            self.scratch["metric"] = self.objective.metric()
        return self.scratch["metric"]

    def precondition(self, v: np.ndarray) -> np.ndarray:
        metric = self.metric()
        return v if metric is None else v * metric

    def smoothness(self, x: np.ndarray, batch_size: int) -> float:
        """The curvature that limits a step on such batches: the objective's word, or else measured near x."""
        stated = self.objective.smoothness(batch_size)
        if stated is not None:
            return stated
        rng = self.rng(0, 0)
        curvatures = []
        for _ in range(max(1, min(16 // batch_size, self.n_rows // (8 * batch_size)))):
            batch = self.sample(batch_size, rng)
            at = batch.evaluate(x)
            product = batch.differences(at)
            v = at.gradient
            for _ in range(3):  # power iteration
                v = product(v / (math.sqrt(dot(v, v)) or 1.0))
            curvatures.append(math.sqrt(dot(v, v)))
        # With no curvature to go by, a step of one over the gradient's size moves a unit distance.
        return 2 * max(curvatures) or largest(at.gradient) or 1.0
