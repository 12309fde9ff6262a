"""Linear models: regression, support vector machines, and logistic and multinomial regression."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.errors import check_range
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import CurvatureKind, Product, Rows
from thalweg.kernels import linear, linear_curvature
from thalweg.kernels.algebra import dot
from thalweg.kernels.coordinates import Cached
from thalweg.kernels.matrix import SparseRows
from thalweg.kernels.quadratic import add_image, gather_dense, gather_sparse
from thalweg.kernels.runtime.threads import run_in_rounds, single_threaded_blas, team_size
from thalweg.objectives.compiled import check_size
from thalweg.objectives.coordinates import linear_groups
from thalweg.objectives.supervised import Supervised
from thalweg.rows.features import far_centres

_UNEVEN = 20  # a ratio between the sizes of features
_FEWEST_ROWS_TO_JUDGE = 10  # fewer say little of a feature's size
_ROWS_TO_JUDGE_UNITS = 1000  # every fit pays for this look
_ROWS_TO_MEASURE_UNITS = 3000  # only uneven features pay for this one
_ENTRIES_WORTH_BLAS = 40  # in a row; below it, the plain loops are as fast
_BYTES_IN_CACHE = 1 << 19  # of rows that two products read in turn
_LINE_BYTES = 64  # of the cache
_LINES_IN_CACHE = 16_384  # of one core
_CONTESTED_BY_AN_INTERCEPT = 8  # every step waits for it, so it costs as much as several weights
_MOST_CANCELLATION = 1e4  # of the terms of a value from the normal equations; with more, the rows are summed


class Linear(Supervised):
    """The mean loss of the scores z = X w + intercept, plus l1 |w|_1 + l2 / 2 |w|^2.

    Parameters
    ----------
    X : array or sparse matrix
    y : array
        Numbers for a regression; otherwise labels. Of two labels, the larger is the positive class.
    loss : {"logistic", "multinomial", "hinge", "squared_hinge", "square", "huber", "poisson"}
        With s = ±1: log(1 + exp(-s z)); softmax cross-entropy; max(0, 1 - s z); its square; (z - y)^2 / 2; the same
        up to |z - y| = `delta`, and straight beyond; and exp(z) - y z.
    intercept : bool
        Add an unpenalised intercept, at the end of the flat vector.
    sample_weight : array, optional
        Makes the mean a weighted one.
    classes : array, optional
        All the labels, if y may lack some.
    dtype : optional
        By default float32 if X is, else float64.
    """

    kernels = linear
    is_linear = True
    is_on_a_path = False
    weight_scale = 2.0

    def __init__(
        self,
        X: Any,
        y: ArrayLike,
        loss: str = "logistic",
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        intercept: bool = False,
        delta: float = 1.0,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(X, y, loss, classes, dtype, n_jobs)
        check_range("delta", delta, 0)
        self.intercept = bool(intercept)
        self.delta = delta
        self.has_kinks = self.loss_kind.has_kinks
        self.n_parameters = (self.features + self.intercept) * self.outputs
        check_size(f"{self.features:,} features and {self.outputs:,} outputs", self.n_parameters)
        self.penalty = Penalty.of(Term(0, self.features * self.outputs, l1, l2))
        self._take(self.X, y, sample_weight)

    def _take(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        super()._take(X, y, sample_weight)
        per_entry = 3 if self.is_sparse else 1  # in cycles
        if self.outputs > 1:
            per_entry = 10 + self.outputs
        self.row_cost = 30 + self.entries_per_row * per_entry
        self.hessian_cost = self.outputs * (1 + self.entries_per_row / 4)
        if self.loss_kind.targets == "numbers":
            self.weight_scale = float(np.sqrt(np.mean(self.targets**2))) or 1.0
        self.least_loss = 0.0  # of a model that gets every row right
        if self.loss_kind.targets == "counts":
            losses = self.targets * (1 - np.log(np.where(self.targets > 0, self.targets, 1)))
            self.least_loss = float(np.average(losses, weights=self.weights if len(self.weights) else None))
        self._forget()

    def _forget(self) -> None:
        self._shared: dict[str, Any] = {}  # with copies that have other penalties
        self.__dict__.pop("_metric", None)

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        w = np.zeros(self.n_parameters, self.dtype)
        if self.intercept and self.loss_kind.targets == "counts" and self.targets.any():
            w[-1] = np.log(self.targets.mean())  # from 0, a first step towards large counts would overflow
        return w

    def new_context(self) -> linear.Model:
        return self.new_model(linear.BLOCK)

    def _second_derivatives(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        second = np.empty((self.n_rows, self.outputs), self.dtype)  # only the chosen rows are filled in
        self.average(rows, 0, lambda model, rows, _: linear_curvature.store_curvatures(model, w, rows, second))
        return second

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        """The Hessian is its own Gauss-Newton part."""
        second = self._second_derivatives(w, rows)
        return lambda v: self.mean_vector(
            rows, lambda model, *rest: linear_curvature.add_products(model, second, v, *rest)
        )

    def diagonal(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        return self.mean_vector(rows, lambda model, *rest: linear_curvature.add_diagonal(model, w, *rest))

    def coordinate_groups(self, w: np.ndarray, order: Callable[[int], Any]) -> Iterator[Cached]:
        return linear_groups(self.contexts(1)[0], self._by_column, w, order)

    @property
    def _by_column(self) -> Any:
        from scipy import sparse

        if "columns" not in self._shared:
            columns = sparse.csc_array(self.X)
            ones = sparse.csc_array(np.ones((self.n_rows, 1), self.dtype))
            self._shared["columns"] = sparse.hstack([columns, ones], "csc") if self.intercept else columns
        return self._shared["columns"]

    def hessian(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        second = self._second_derivatives(w, rows)
        K = self.outputs
        if K == 1:
            return self._gram(second, rows)
        # Each pair of classes has the rows' weights p_k p_l; a class's own block is minus the sum of its others.
        blocks = np.zeros((self.n_parameters // K, K) * 2, self.dtype)
        chosen = slice(None) if rows is None else rows
        products = np.empty((self.n_rows, 1), self.dtype)
        weights = self.weights[chosen] if len(self.weights) else 1
        for k, other in combinations(range(K), 2):
            products[chosen, 0] = weights * second[chosen, k] * second[chosen, other]
            gram = self._gram(products, rows)
            blocks[:, k, :, other] = blocks[:, other, :, k] = -gram
            blocks[:, k, :, k] += gram
            blocks[:, other, :, other] += gram
        return blocks.reshape(self.n_parameters, -1)

    def _gram(self, second: np.ndarray, rows: Rows) -> np.ndarray:
        """The mean outer product of the rows, each times its weight in `second`."""
        size = self.features + self.intercept
        if self.entries_per_row > _ENTRIES_WORTH_BLAS and self.entries_per_row > self.features / 8:
            return self._gram_by_blas(second, np.arange(self.n_rows) if rows is None else rows)
        upper = self.mean_vector(rows, lambda model, *rest: linear_curvature.add_gram(model, second, *rest), size**2)
        upper = np.triu(upper.reshape(size, size))
        return upper + np.triu(upper, 1).T

    def _gram_by_blas(self, second: np.ndarray, rows: np.ndarray) -> np.ndarray:
        size = self.features + self.intercept
        team = team_size(self.threads, len(rows) * self.features**2 / 16)

        def part(rank: int, start: int, stop: int) -> np.ndarray:
            gram = np.zeros((size, size), self.dtype)
            block = np.empty((1024, size), self.dtype)
            for first in range(start, stop, len(block)):
                chosen = rows[first : min(stop, first + len(block))]
                scaled = block[: len(chosen)]
                roots = np.sqrt(second[chosen] / len(rows))
                cells = self.X[chosen].toarray() if self.is_sparse else self.X[chosen]
                np.multiply(cells, roots, out=scaled[:, : self.features])
                scaled[:, self.features :] = roots
                gram += scaled.T @ scaled
            return gram

        with single_threaded_blas():
            return np.asarray(sum(run_in_rounds(part, len(rows), size**2 / 16, team)))

    def metric(self) -> np.ndarray | None:
        """Only for features in very different units; a feature that is merely rare is left alone."""
        return self._metric

    def use_metric(self, metric: np.ndarray | None) -> None:
        self._metric = metric

    @cached_property
    def _metric(self) -> np.ndarray | None:
        model = self.contexts(1)[0]
        rows = np.arange(0, self.n_rows, 1 + self.n_rows // _ROWS_TO_JUDGE_UNITS)
        metric = self._inverse_squares(model, rows)
        # Word counts and the like vary widely in one unit, so sparse features must stand far out from the usual.
        uneven = (
            np.median(metric) > 25 * _UNEVEN**2 * metric.min()
            if self.is_sparse
            else metric.max() > _UNEVEN**2 * metric.min()
        )
        if self.is_sparse and self.intercept:
            uneven |= metric[-1] > _UNEVEN**2 * np.median(metric)
        if self.n_rows < _FEWEST_ROWS_TO_JUDGE or not uneven:
            return None
        rows = np.arange(0, self.n_rows, 1 if self.is_sparse else 1 + self.n_rows // _ROWS_TO_MEASURE_UNITS)
        return np.repeat(self._inverse_squares(model, rows), self.outputs).astype(self.dtype)

    def _inverse_squares(self, model: linear.Model, rows: np.ndarray) -> np.ndarray:
        """One over the mean square of each feature's non-zeros, and of the intercept's."""
        counts, squares = np.zeros((2, self.features + self.intercept))
        linear_curvature.column_squares(model, rows, counts, squares)
        counts[self.features :] = squares[self.features :] = 1
        means = np.where(counts > 0, squares / np.maximum(counts, 1), squares.sum() / max(1, counts.sum()) or 1.0)
        means[: self.features] += self.penalty.largest_l2 / self.loss_kind.largest_curvature
        return 1 / means

    def contention(self) -> float:
        """A cache line is contested if it comes up again before a core's cache has dropped it."""
        if not self.is_sparse or self.metric() is not None or self.penalty.box is not None:
            return 1.0  # every step writes every weight
        rows = min(self.n_rows, math.ceil(_LINES_IN_CACHE / max(1, self.entries_per_row)))
        sample = self.X[:: self.n_rows // rows]
        lines = sample.indices.astype(np.int64) * self.outputs * self.dtype.itemsize // _LINE_BYTES
        repeats = len(lines) - len(np.unique(lines))
        if rows == self.n_rows or not len(lines):
            return 1.0  # all the weights stay in the cache
        extra = sample.shape[0] * (_CONTESTED_BY_AN_INTERCEPT if self.intercept else 0)
        return (repeats + extra) / (len(lines) + extra)

    def far_centres(self) -> np.ndarray | None:
        if self.is_sparse or not self.intercept or self.n_rows < _FEWEST_ROWS_TO_JUDGE:
            return None
        return far_centres(self.X)

    def shifted(self, centres: np.ndarray) -> "Linear":
        other = copy.copy(self)
        other.X = self.X - centres.astype(self.dtype)
        other._forget()
        return other

    def reweighted(self, factors: np.ndarray) -> "Linear":
        other = copy.copy(self)
        other.weights = (factors * self.weights if len(self.weights) else factors).astype(self.dtype)
        other._shared = {}
        return other

    def squared_lengths(self, metric: np.ndarray | None = None) -> np.ndarray:
        """Of the rows' features, with no intercept."""
        lengths = np.empty(self.n_rows)
        linear_curvature.row_lengths(
            self.contexts(1)[0], np.empty(0, self.dtype) if metric is None else metric, lengths
        )
        return lengths

    def row_curvatures(self) -> np.ndarray:
        metric = None if self._metric is None else np.ascontiguousarray(self._metric[:: self.outputs])
        lengths = self.squared_lengths(metric) + self.intercept * (1 if metric is None else metric[-1])
        if self.loss_kind.targets == "counts":  # a row's fitted mean should come near its count, or the mean count
            lengths *= np.maximum(self.targets, max(1, self.targets.mean()))
        return self.loss_kind.largest_curvature * lengths * (self.weights if len(self.weights) else 1)

    def hessian_factor(self, w: np.ndarray, chosen: np.ndarray, rows: Rows) -> tuple[Any, np.ndarray]:
        """For one output: Z, with a row for each chosen weight, such that Z Z' is their Hessian; and its diagonal."""
        if self.loss_name == "square":
            second = self.weights if len(self.weights) else np.ones(self.n_rows)
        else:
            second = self._second_derivatives(w, None)[:, 0]
        shares = 1 / self.n_rows if rows is None else np.bincount(rows, minlength=self.n_rows) / len(rows)
        roots = np.sqrt(second * shares, dtype=float)
        diagonal = np.zeros(len(chosen))
        if not self.is_sparse:
            gather_dense(self.X, chosen, roots, dense := np.empty((len(chosen), self.n_rows)), diagonal)
            return dense, diagonal
        columns = self._by_column
        starts = np.append(0, np.cumsum(columns.indptr[chosen + 1] - columns.indptr[chosen], dtype=np.int64))
        factor = SparseRows(np.empty(starts[-1]), np.empty(starts[-1], np.uint32), starts)
        gather_sparse(SparseRows(columns.data, columns.indices, columns.indptr), chosen, roots, factor, diagonal)
        return factor, diagonal

    def with_penalty(self, l1: float = 0.0, l2: float = 0.0) -> "Linear":
        """For a path of penalties: it shares the data, and what has been worked out from them."""
        other = copy.copy(self)
        other.penalty = Penalty.of(Term(0, self.features * self.outputs, l1, l2))
        other.is_on_a_path = True
        return other

    def normal_equations(self) -> tuple[np.ndarray, np.ndarray, float]:
        """For the square loss: its Hessian, and its gradient and value at zero. They then serve every evaluation."""
        if "normal equations" not in self._shared:
            value, gradient = super().loss_and_grad(zero := np.zeros(self.n_parameters, self.dtype), None)
            self._shared["normal equations"] = self.hessian(zero, None), gradient, value
        return self._shared["normal equations"]

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        if rows is None and "normal equations" in self._shared:
            hessian, first_gradient, first_value = self.normal_equations()
            add_image(hessian, w, gradient := first_gradient.copy())
            value = first_value + dot(first_gradient + gradient, w) / 2
            if dot(np.abs(w), np.sqrt(hessian.diagonal())) ** 2 + first_value < _MOST_CANCELLATION * value:
                return value, gradient
        if rows is None and self.outputs > 1 and not self.is_sparse and self.features > _ENTRIES_WORTH_BLAS:
            with single_threaded_blas():
                loss, (gradient,) = self.average(None, 1, lambda model, *rest: self._add_by_blas(model, w, *rest))
            return loss, gradient
        return super().loss_and_grad(w, rows)

    def _add_by_blas(
        self, model: linear.Model, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray
    ) -> float:
        """As `accumulate`, for a run of dense rows."""
        table = w.reshape(-1, self.outputs)
        gradient = out.reshape(-1, self.outputs)
        loss = 0.0
        at_once = max(linear.BLOCK, _BYTES_IN_CACHE // self.X[0].nbytes)
        for start in range(0, len(rows), at_once):
            block = rows[start : start + at_once]
            X = self.X[block[0] : block[-1] + 1]
            errors = X @ table[: self.features] + table[self.features :].sum(axis=0)
            loss += linear.to_errors(model, block, errors.reshape(-1))
            errors *= scale
            gradient[: self.features] += (errors.T @ X).T
            gradient[self.features :] += errors.sum(axis=0)
        return loss

    def smoothness(self, batch_size: int) -> float:
        rows = self.row_curvatures()
        stretch = 1 if self._metric is None else self._metric[: self.features * self.outputs].max()
        return float(rows.mean() + (rows.max() - rows.mean()) / batch_size + self.penalty.largest_l2 * stretch) or 1.0
