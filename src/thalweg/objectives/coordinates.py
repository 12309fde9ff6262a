"""Coordinates of the built-in models over cached scores, so that one costs only the cells that it touches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.data.binary import BitRows
from thalweg.kernels import linear, linear_curvature
from thalweg.kernels.nade import coordinates as nade
from thalweg.kernels.nade.layout import CLOSED, Shape, b_start, c_start, u_size, u_start, v_start, w_start
from thalweg.kernels.views import padded_size


@dataclass
class _LinearWeight:
    model: linear.Model
    scores: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    indices: np.ndarray
    cost: float
    loss: float = 0.0

    def _terms(self, change: float) -> np.ndarray:
        output = self.indices[0] % self.model.outputs
        sums = linear_curvature.column_terms(self.model, self.scores, self.rows, self.values, output, change)
        return np.array(sums)[:, None] / len(self.model.targets)

    def derivatives(self, second: bool) -> tuple[np.ndarray, np.ndarray]:
        self.loss, slope, curvature = self._terms(0.0)
        return slope, curvature

    def move(self, change: np.ndarray) -> np.ndarray:
        before, self.loss = self.loss, self._terms(float(change[0]))[0]
        return np.asarray(self.loss - before)


def linear_groups(
    model: linear.Model, columns: Any, w: np.ndarray, order: Callable[[int], Any]
) -> Iterator[_LinearWeight]:
    """`columns` is the data in CSC form, with a last column of ones if there is an intercept."""
    n_rows = len(model.targets)
    scores = np.empty(n_rows * model.outputs, w.dtype)
    linear.all_scores(model, w, np.arange(n_rows), scores)
    for index in order(len(w)):
        start, stop = columns.indptr[index // model.outputs :][:2]
        rows, values = columns.indices[start:stop].astype(np.int64), columns.data[start:stop]
        cost = n_rows * len(rows) / max(1, 2 * columns.nnz * model.outputs)
        yield _LinearWeight(model, scores, rows, values, np.array([index]), cost)


@dataclass
class _NADEWeights:
    """One weight for each of `size` columns from `first` on or, for an input weight, one for all of them."""

    cache: nade.Cache
    shape: Shape
    kind: int
    rows: np.ndarray
    first: int
    size: int
    indices: np.ndarray

    @property
    def cost(self) -> float:
        return len(self.rows) * self.size / self.shape.size

    def _means(self, kernel: Callable[..., None], last_argument: Any) -> np.ndarray:
        sums = np.zeros((2, self.cache.logits.shape[1]), self.cache.logits.dtype)
        kernel(self.cache, self.kind, self.rows, self.first, last_argument, sums)
        means = sums[:, : self.size] / len(self.cache.logits)
        return means.sum(axis=1, keepdims=True) if self.kind == nade.INPUT else means

    def derivatives(self, second: bool) -> tuple[np.ndarray, np.ndarray]:
        slope, curvature = self._means(nade.derivatives, self.size)
        return slope, curvature

    def move(self, change: np.ndarray) -> np.ndarray:
        return self._means(nade.move, np.full(self.size, change, self.cache.logits.dtype))[0]


def nade_groups(shape: Shape, data: BitRows, w: np.ndarray, order: Callable[[int], Any]) -> Iterator[_NADEWeights]:
    X = data.dense()
    D, parts, every_row = shape.columns, shape.split(w), np.arange(len(X))
    stride = D + padded_size(1, w.dtype)
    targets, logits, inputs = np.zeros((3, len(X), stride), w.dtype)
    cache = nade.Cache(targets, logits, inputs, np.zeros(stride, w.dtype))
    rows_with_one = [np.flatnonzero(column) for column in X.T]

    def group(kind: int, rows: np.ndarray, first: int, size: int, indices: Any) -> _NADEWeights:
        return _NADEWeights(cache, shape, kind, rows, first, size, np.array(indices, np.int64))

    def load_unit(unit: int) -> _NADEWeights:
        np.multiply(X[:, :-1], parts["W"][:-1, unit], out=cache.inputs[:, 1:D])
        cache.inputs[:, 0] = parts["c"][unit]
        np.cumsum(cache.inputs[:, :D], axis=1, out=cache.inputs[:, :D])
        return group(nade.OUTPUT, every_row, 0, D, v_start(shape, 0) + unit + shape.hidden * np.arange(D))

    additive = [group(nade.ADDITIVE, every_row, 0, D, b_start(shape) + np.arange(D))]
    for d in range(D - 1 if shape.reach else 0):
        size = u_size(shape, d)
        additive.append(group(nade.ADDITIVE, rows_with_one[d], d + 1, size, u_start(shape, d) + np.arange(size)))
    cache.targets[:, :D], taken = X, np.zeros(len(X), bool)
    for d in range(D if data.linked is not None else 0):
        taken = (taken | (X[:, d - 1] > 0)) & data.linked[d]  # type: ignore[index]
        cache.logits[taken, d] = CLOSED
    for weights in [*additive, *range(shape.hidden)]:  # moving each weight from zero fills in the logits
        weights = load_unit(weights) if isinstance(weights, int) else weights
        weights.move(w[weights.indices])
    for number in order(len(additive)):
        yield additive[number]
    for unit in order(shape.hidden):
        yield load_unit(unit)
        cache.output_weights[:D] = parts["V"][:, unit]
        yield group(nade.INPUT, every_row, 0, D, [c_start(shape) + unit])
        for d in order(D):
            yield group(nade.INPUT, rows_with_one[d], d + 1, D - 1 - d, [w_start(shape, d) + unit])
