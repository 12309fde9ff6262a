"""What linear models and perceptrons share: features, targets, a loss and row weights."""

import copy
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from thalweg.core.errors import InputError
from thalweg.core.protocols import Rows, float_type
from thalweg.core.workers import thread_count
from thalweg.kernels import linear
from thalweg.kernels.matrix import SparseRows
from thalweg.kernels.runtime.threads import run_in_rounds, team_size
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.objectives.compiled import KernelObjective
from thalweg.objectives.losses import loss_named
from thalweg.rows.features import as_column, as_features, as_row_weights, class_numbers


class Supervised(KernelObjective):
    kernels: ModuleType
    intercept: bool = True
    delta: float = 1.0

    def __init__(
        self, X: Any, y: ArrayLike, loss: str, classes: ArrayLike | None, dtype: DTypeLike | None, n_jobs: int | None
    ) -> None:
        """Subclasses call `_take` when they know their shape."""
        self.loss_kind = loss_named(loss)
        self.X = as_features(X, None if dtype is None else float_type(dtype))
        self.loss_name = loss
        self.dtype = self.X.dtype
        self.threads = thread_count(n_jobs)
        y = as_column("y", y, self.X.shape[0])
        self.classes = None if self.loss_kind.is_regression else _classes(loss, y if classes is None else classes)
        self.features: int = self.X.shape[1]
        self.outputs = len(self.classes) if loss == "multinomial" and self.classes is not None else 1

    def _take(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self.X = X
        self.n_rows = X.shape[0]
        self.is_sparse = not isinstance(X, np.ndarray)
        y = as_column("y", y, self.n_rows)
        if self.classes is not None:
            y = class_numbers(y, self.classes)
            y = y if self.loss_name == "multinomial" else 2 * y - 1
        elif y.dtype.kind not in "fiub":
            raise InputError(f"the {self.loss_name} loss needs numbers in y, not {y.dtype}")
        elif self.loss_kind.targets == "counts" and y.min() < 0:
            raise InputError(f"y has {y.min()} at row {y.argmin()}, and the Poisson loss needs counts of 0 or more")
        self.targets, self.weights = (y.astype(self.dtype), as_row_weights(sample_weight, self.n_rows, self.dtype))
        self.entries_per_row: float = X.nnz / self.n_rows if self.is_sparse else self.features

    def on(self, *data: Any) -> Self:
        if len(data) not in (2, 3):
            raise InputError("validation data for a supervised model is (X, y) or (X, y, sample_weight)")
        X = as_features(data[0], self.dtype)
        other = copy.copy(self)
        if X.shape[1] != self.features:
            raise InputError(f"validation has {X.shape[1]} features, but the model has {self.features}")
        other._take(X, data[1], data[2] if len(data) == 3 else None)
        return other

    def subset(self, rows: np.ndarray) -> Self:
        y = self.targets[rows]
        if self.classes is not None:
            y = self.classes[(y if self.loss_name == "multinomial" else y > 0).astype(np.intp)]
        return self.on(self.X[rows], y, self.weights[rows] if len(self.weights) else None)

    def kernel_for(self, batch_size: int) -> Any:
        return self.kernels.accumulate

    def new_model(self, block: int) -> linear.Model:
        """The data and the loss as kernels take them, with scratch for so many rows at a time."""
        X = self.X
        size = padded_size(block, self.dtype) * self.outputs
        if self.is_sparse:
            columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
            X = SparseRows(_frozen(X.data), _frozen(columns), _frozen(X.indptr.astype(np.int64)))
        return linear.Model(
            X if self.is_sparse else _frozen(X),
            self.targets,
            self.weights,
            self.loss_kind.code,
            float(self.delta),
            self.features,
            self.outputs,
            self.intercept,
            scores=aligned_zeros(size, self.dtype),
            curvatures=aligned_zeros(size, self.dtype),
            scratch=aligned_zeros(3 * size, self.dtype),
            spare=np.zeros(block + self.outputs, self.dtype),
            spare_rows=np.zeros(block, np.int64),
        )

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return self.average(rows, 0, lambda context, *rest: self.kernels.accumulate(context, w, *rest, w[:0]))[0]

    def moments(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray, np.ndarray]:
        loss, (mean, square) = self.average(
            rows, 2, lambda context, *rest: self.kernels.accumulate_moments(context, w, *rest)
        )
        return loss, mean, square

    def scores(self, w: ArrayLike) -> np.ndarray:
        """The model's outputs for its rows, (rows, outputs)."""
        w = self.checked_point(w)
        out = np.empty((self.n_rows, self.outputs), self.dtype)
        team = team_size(self.threads, self.n_rows * self.row_cost / 3)
        contexts = self.contexts(team)

        def part(rank: int, start: int, stop: int) -> None:
            self.kernels.all_scores(contexts[rank], w, np.arange(start, stop), out[start:stop].reshape(-1))

        with self.running():
            run_in_rounds(part, self.n_rows, self.row_cost, team)
        return out


def _classes(loss: str, labels: ArrayLike) -> np.ndarray:
    labels = np.asarray(labels)
    ends = np.array([labels.min(), labels.max()]) if labels.dtype.kind in "fiub" else labels[:2]
    classes = np.unique(ends if np.all((labels == ends[0]) | (labels == ends[-1])) else labels)  # spares a sort
    if len(classes) == 1 and classes.tolist()[0] in (-1, 0, 1):
        return np.array([min(classes[0], 0), 1])
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}")
    if len(classes) > 2 and loss != "multinomial":
        advice = "use loss='multinomial' for classes, or loss='square' for amounts"
        raise InputError(f"the {loss} loss needs two classes, and y has {len(classes)}; {advice}")
    return classes


def _frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only data share one compiled kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
