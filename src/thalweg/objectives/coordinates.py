"""Coordinates of the built-in models over cached scores, so that one costs only the cells that it touches."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from thalweg.kernels import linear, linear_coordinates
from thalweg.kernels.coordinates import Cached, Groups, new_terms
from thalweg.kernels.nade import coordinates as nade
from thalweg.kernels.nade.layout import CLOSED, Shape, b_start, c_start, u_size, u_start, v_start, w_start
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.rows.packed import BitRows

Order = Callable[[int], np.ndarray]


def linear_groups(model: linear.Model, columns: Any, w: np.ndarray, order: Order) -> Iterator[Cached]:
    """`columns` is the data in CSC form, with a last column of ones if there is an intercept."""
    n_rows = len(model.targets)
    indices = order(len(w))
    ones = np.ones(len(w), np.int64)
    cache = linear_coordinates.Cache(
        model, np.empty(n_rows * model.outputs, w.dtype), columns.indptr, columns.indices, columns.data, np.zeros(1)
    )
    linear.all_scores(model, w, np.arange(n_rows), cache.scores)
    costs = np.diff(columns.indptr)[indices // model.outputs] * (n_rows / max(1, 2 * columns.nnz * model.outputs))
    groups = Groups(indices, indices, ones, ones, costs)
    yield Cached(groups, cache, linear_coordinates.derivatives, linear_coordinates.move)


def nade_groups(shape: Shape, data: BitRows, w: np.ndarray, order: Order) -> Iterator[Cached]:
    """The biases and direct weights; then for each unit its output weights, its bias and its input weights."""
    cache, groups = _nade_cache(shape, data, w.dtype)
    D = shape.columns
    parts = shape.split(w)
    terms = new_terms(shape.columns, w.dtype)
    outputs = len(groups.numbers) - D - 2

    def load_unit(unit: int, output_weights: np.ndarray | float) -> None:
        nade.load_unit(cache, parts["W"][:, unit].copy(), parts["c"][unit])
        cache.output_weights[:D] = output_weights

    def move_from_zero(number: int, weights: np.ndarray) -> None:
        terms.changes[: len(weights)] = weights
        nade.move(cache, number, terms)

    for number in range(outputs):
        move_from_zero(number, w[groups.starts[number] :][: groups.sizes[number]])
    for unit in range(shape.hidden):
        load_unit(unit, 0.0)
        move_from_zero(outputs, parts["V"][:, unit])
    yield Cached(groups.taken(order(outputs)), cache, nade.derivatives, nade.move)
    for unit in order(shape.hidden):
        load_unit(unit, parts["V"][:, unit])
        own = groups.taken(outputs + np.array([0, 1, *2 + order(D)]))
        yield Cached(own._replace(starts=own.starts + unit), cache, nade.derivatives, nade.move)


def _by_vectors(cells: np.ndarray) -> np.ndarray:
    """From (rows, columns) to (vectors, rows, lanes)."""
    lanes = padded_size(1, cells.dtype)
    starts = range(0, cells.shape[1], lanes)
    result = aligned_zeros((len(starts), len(cells), lanes), cells.dtype)
    for vector, start in zip(result, starts, strict=True):
        block = cells[:, start : start + lanes]
        vector[:, : block.shape[1]] = block
    return result


def _nade_cache(shape: Shape, data: BitRows, dtype: np.dtype) -> tuple[nade.Cache, Groups]:
    """With every weight at zero. The groups are the additive ones, and then those of the first unit."""
    X = data.dense()
    D = shape.columns
    closed = np.zeros(X.shape, bool)
    for d in range(1, D):
        if data.linked is not None and data.linked[d]:
            closed[:, d] = closed[:, d - 1] | (X[:, d - 1] > 0)
    logits = _by_vectors(closed * dtype.type(CLOSED))
    errors = _by_vectors(np.where(closed, np.finfo(dtype).tiny, dtype.type(0.5) - X))
    inputs, hidden = aligned_zeros((2, *logits.shape), dtype)
    rows = [*map(np.flatnonzero, X.T), np.arange(len(X)), np.zeros(nade.ROWS_AHEAD, np.int64)]
    bounds = np.cumsum([0, *map(len, rows)])
    table = [  # kind, first column, columns, whose rows; first weight, weights, stride
        (nade.ADDITIVE, 0, D, D, b_start(shape), D, 1),
        *((nade.ADDITIVE, d + 1, n, d, u_start(shape, d), n, 1) for d in range(D) if (n := u_size(shape, d))),
        (nade.OUTPUT, 0, D, D, v_start(shape, 0), D, shape.hidden),
        (nade.INPUT, 0, D, D, c_start(shape), 1, 1),
        *((nade.INPUT, d + 1, D - 1 - d, d, w_start(shape, d), 1, 1) for d in range(D)),
    ]
    kinds, firsts, columns, whose, *weights = np.array(table).T.copy()
    cells = np.column_stack([kinds, firsts, columns, bounds[whose], bounds[whose + 1]])
    output_weights, first_sums, second_sums = aligned_zeros((3, padded_size(D, dtype)), dtype)
    cache = nade.Cache(
        logits, errors, inputs, hidden, output_weights, first_sums, second_sums, np.concatenate(rows), cells
    )
    starts, sizes, strides = weights
    return cache, Groups(np.arange(len(table)), starts, sizes, strides, np.diff(bounds)[whose] * columns / shape.size)
