"""Linear models: regression, support vector machines, and logistic and multinomial regression."""

import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.data.features import as_column, as_features, as_row_weights, class_numbers
from thalweg.errors import InputError
from thalweg.kernels import linear
from thalweg.kernels.matrix import SparseRows
from thalweg.kernels.threads import run_in_rounds, single_threaded_blas, team_size, thread_count
from thalweg.kernels.views import aligned_zeros, padded_size
from thalweg.objectives.compiled import KernelObjective
from thalweg.objectives.coordinates import linear_groups
from thalweg.penalty import Block, Penalty
from thalweg.protocols import CoordinateGroup, CurvatureKind, Product, Rows, float_type

_LARGEST_CURVATURE = {"square": 1.0, "hinge": 1.0, "squared_hinge": 2.0, "logistic": 0.25, "multinomial": 0.5}
_UNEVEN = 20  # a ratio between the sizes of features
_ROWS_TO_JUDGE_UNITS = 1000
_ENTRIES_WORTH_BLAS = 40


class Linear(KernelObjective):
    """The mean loss of the scores z = X w + intercept, plus l1 |w|_1 + l2 / 2 |w|^2.

    Parameters
    ----------
    X : array or sparse matrix
    y : array
        Numbers for the square loss; otherwise labels. Of two labels, the larger is the positive class.
    loss : {"logistic", "multinomial", "square", "hinge", "squared_hinge"}
        With s = ±1: log(1 + exp(-s z)); softmax cross-entropy; (z - y)^2 / 2; max(0, 1 - s z); and its square.
    intercept : bool
        Add an unpenalised intercept, at the end of the flat vector.
    sample_weight : array, optional
        Makes the mean a weighted one.
    dtype : optional
        By default float32 if X is, else float64.
    """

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
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        if loss not in linear.LOSSES:
            raise InputError(f"loss must be one of {', '.join(linear.LOSSES)}, not {loss!r}")
        X = as_features(X, None if dtype is None else float_type(dtype))
        y = as_column("y", y, X.shape[0])
        self.loss_name, self.intercept, self.dtype = loss, bool(intercept), X.dtype
        self.classes = None if loss == "square" else _classes(loss, y if classes is None else classes)
        self.features, self.outputs = X.shape[1], 1
        if loss == "multinomial" and self.classes is not None:
            self.outputs = len(self.classes)
        self.n_parameters = (self.features + self.intercept) * self.outputs
        self.penalty = Penalty.of(Block(0, self.features * self.outputs, l1, l2))
        self.threads = thread_count(n_jobs)
        self._take(X, y, sample_weight)

    def _take(self, X: Any, y: np.ndarray, sample_weight: ArrayLike | None) -> None:
        self.X, self.n_rows, self.is_sparse = X, X.shape[0], not isinstance(X, np.ndarray)
        if self.classes is not None:
            y = class_numbers(y, self.classes)
            y = y if self.loss_name == "multinomial" else 2 * y - 1
        elif y.dtype.kind not in "fiub":
            raise InputError(f"the square loss needs numbers in y, not {y.dtype}")
        self.targets, self.weights = y.astype(self.dtype), as_row_weights(sample_weight, self.n_rows, self.dtype)
        self.entries_per_row = X.nnz / self.n_rows if self.is_sparse else self.features
        per_entry = 10 + self.outputs if self.outputs > 1 else 3 if self.is_sparse else 1
        self.row_cost = 30 + self.entries_per_row * per_entry
        self.hessian_cost = 2 * self.n_parameters if self.outputs > 1 else 1 + self.entries_per_row / 4
        for cached in ("_metric", "_by_column"):
            vars(self).pop(cached, None)

    def on(self, *data: Any) -> "Linear":
        if len(data) not in (2, 3):
            raise InputError("validation data for a linear model is (X, y) or (X, y, sample_weight)")
        X, other = as_features(data[0], self.dtype), copy.copy(self)
        if X.shape[1] != self.features:
            raise InputError(f"validation has {X.shape[1]} features, but the model has {self.features}")
        other._take(X, as_column("y", data[1], X.shape[0]), data[2] if len(data) == 3 else None)
        return other

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return np.zeros(self.n_parameters, self.dtype)

    @property
    def accumulate(self) -> Callable[..., float]:
        return linear.accumulate

    def new_context(self) -> linear.Model:
        X, size = self.X, padded_size(linear.BLOCK, self.dtype)
        if self.is_sparse:
            columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
            X = SparseRows(_frozen(X.data), _frozen(columns), _frozen(X.indptr.astype(np.int64)))
        return linear.Model(
            X if self.is_sparse else _frozen(X),
            self.targets,
            self.weights,
            linear.LOSSES.index(self.loss_name),
            self.features,
            self.outputs,
            self.intercept,
            scores=aligned_zeros(size * self.outputs, self.dtype),
            curvatures=aligned_zeros(size * self.outputs, self.dtype),
            scratch=aligned_zeros(3 * size * self.outputs, self.dtype),
            spare=np.zeros(self.outputs, self.dtype),
        )

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self.average(rows, 0, lambda model, *rest: linear.accumulate(model, w, *rest, w[:0]))[0]

    def moments(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        loss, (mean, square) = self.average(rows, 2, lambda model, *rest: linear.accumulate_moments(model, w, *rest))
        return loss, mean, square

    def _second_derivatives(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        second = np.empty((self.n_rows, self.outputs), self.dtype)  # only the chosen rows are filled in
        self.average(rows, 0, lambda model, rows, _: linear.store_curvatures(model, w, rows, second))
        return second

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        """The Hessian is its own Gauss-Newton part."""
        second = self._second_derivatives(w, rows)
        return lambda v: self.average(rows, 1, lambda model, *rest: linear.add_products(model, second, v, *rest))[1][0]

    def coordinate_groups(self, w: np.ndarray, order: Callable[[int], Any]) -> Iterator[CoordinateGroup]:
        return linear_groups(self.contexts(1)[0], self._by_column, w, order)

    @cached_property
    def _by_column(self) -> Any:
        from scipy import sparse

        columns = sparse.csc_array(self.X)
        return sparse.hstack([columns, np.ones((self.n_rows, 1), self.dtype)], "csc") if self.intercept else columns

    def hessian(self, w: np.ndarray, rows: Rows) -> np.ndarray:
        size = self.n_parameters
        if self.outputs > 1:
            return np.array(list(map(self.curvature(w, rows, "hessian"), np.eye(size, dtype=self.dtype))))
        second = self._second_derivatives(w, rows)
        if self.entries_per_row > _ENTRIES_WORTH_BLAS and self.entries_per_row > self.features / 8:
            upper = self._gram_by_blas(second, np.arange(self.n_rows) if rows is None else rows)
        else:
            upper = self.average(rows, 1, lambda model, *rest: linear.add_gram(model, second, *rest), size**2)[1][0]
        upper = np.triu(upper.reshape(size, size))
        return upper + np.triu(upper, 1).T

    def _gram_by_blas(self, second: np.ndarray, rows: np.ndarray) -> np.ndarray:
        size, team = self.n_parameters, team_size(self.threads, len(rows) * self.features**2 / 16)

        def part(rank: int, start: int, stop: int) -> np.ndarray:
            gram, block = np.zeros((size, size), self.dtype), np.empty((1024, size), self.dtype)
            for first in range(start, stop, len(block)):
                chosen = rows[first : min(stop, first + len(block))]
                scaled, roots = block[: len(chosen)], np.sqrt(second[chosen] / len(rows))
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

    @cached_property
    def _metric(self) -> np.ndarray | None:
        model, rows = self.contexts(1)[0], np.arange(0, self.n_rows, 1 + self.n_rows // _ROWS_TO_JUDGE_UNITS)
        metric = self._inverse_squares(model, rows)
        if metric.max() < _UNEVEN**2 * metric.min():
            return None
        return np.repeat(self._inverse_squares(model, np.arange(self.n_rows)), self.outputs).astype(self.dtype)

    def _inverse_squares(self, model: linear.Model, rows: np.ndarray) -> np.ndarray:
        """One over the mean square of each feature's non-zeros, and of the intercept's."""
        counts, squares = np.zeros((2, self.features + self.intercept))
        linear.column_squares(model, rows, counts, squares)
        counts[self.features :] = squares[self.features :] = 1
        means = np.where(counts > 0, squares / np.maximum(counts, 1), squares.sum() / max(1, counts.sum()) or 1.0)
        means[: self.features] += self.penalty.largest_l2 / _LARGEST_CURVATURE[self.loss_name]
        return 1 / means

    def smoothness(self, batch_size: int) -> float:
        metric = np.ones(self.n_parameters, self.dtype) if self._metric is None else self._metric
        longest, mean = linear.row_lengths(self.contexts(1)[0], np.ascontiguousarray(metric[:: self.outputs]))
        loss = _LARGEST_CURVATURE[self.loss_name] * (mean + (longest - mean) / batch_size)
        return float(loss + self.penalty.largest_l2 * metric[: self.features * self.outputs].max()) or 1.0


def _classes(loss: str, labels: ArrayLike) -> np.ndarray:
    classes = np.unique(np.asarray(labels))
    if len(classes) == 1 and classes.tolist()[0] in (-1, 0, 1):
        return np.array([min(classes[0], 0), 1])
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}")
    if len(classes) > 2 and loss != "multinomial":
        raise InputError(f"the {loss} loss needs two classes, and y has {len(classes)}; use loss='multinomial'")
    return classes


def _frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only data share one compiled kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
