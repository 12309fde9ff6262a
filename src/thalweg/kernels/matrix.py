"""One interface to the rows of a dense or a sparse matrix. Numba picks the version by the matrix's type."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from thalweg.kernels.runtime.jit import INLINE_OPTIONS
from thalweg.kernels.runtime.machine import prefetch
from thalweg.kernels.runtime.vector import total
from thalweg.kernels.runtime.views import span, zero

_MOST_ENTRIES_FETCHED = 256  # by then the processor has seen the pattern


class SparseRows(NamedTuple):
    values: np.ndarray
    columns: np.ndarray  # unsigned, so that indexing needs no test for a negative
    starts: np.ndarray


def _by_storage(dense: Any, sparse: Any) -> Any:
    def function(*arguments: Any) -> Any:
        raise TypeError("this function exists only in compiled code")

    choose = overload(function, strict=False, jit_options=INLINE_OPTIONS)
    choose(lambda *arguments: dense if hasattr(arguments[0], "ndim") else sparse)
    return function


def _dense_dot(X: Any, i: int, w: np.ndarray) -> float:
    row, weights = span(X, i * X.shape[1], X.shape[1]), span(w, 0, X.shape[1])
    products = zero(row)
    for k in range(len(row)):
        products += row[k] * weights[k]
    return total(products)


def _sparse_dot(X: Any, i: int, w: np.ndarray) -> float:
    start, stop = np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])
    even, odd, one = 0.0, 0.0, np.uint64(1)  # two sums halve the chain of dependent additions
    while start + one < stop:
        even += X.values[start] * w[X.columns[start]]
        odd += X.values[start + one] * w[X.columns[start + one]]
        start += one + one
    return even + odd + (X.values[start] * w[X.columns[start]] if start < stop else 0.0)


def _dense_add(X: Any, i: int, scale: float, out: np.ndarray, squared: bool) -> None:
    row, target = span(X, i * X.shape[1], X.shape[1]), span(out, 0, X.shape[1])
    for k in range(len(row)):
        target[k] += scale * (row[k] * row[k] if squared else row[k])


def _sparse_add(X: Any, i: int, scale: float, out: np.ndarray, squared: bool) -> None:
    for position in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        value = X.values[position]
        out[X.columns[position]] += scale * (value * value if squared else value)


def _dense_add_tail(X: Any, i: int, position: int, scale: float, out: np.ndarray) -> None:
    add_row(X, i, scale, out, False)  # whole vectors cost less than cutting the row would save


def _sparse_add_tail(X: Any, i: int, position: int, scale: float, out: np.ndarray) -> None:
    for later in range(np.uint64(position), np.uint64(X.starts[i + 1])):
        out[X.columns[later]] += scale * X.values[later]


def _dense_fetch(X: Any, soon: int, later: int) -> None:
    for j in range(0, min(X.shape[1], 32), 8):
        prefetch(X, soon * X.shape[1] + j)


def _sparse_fetch(X: Any, soon: int, later: int) -> None:
    prefetch(X.starts, later)
    start = np.int64(X.starts[soon])
    for position in range(start, min(np.int64(X.starts[soon + 1]), start + _MOST_ENTRIES_FETCHED), 16):
        prefetch(X.values, position)
        prefetch(X.values, position + 8)
        prefetch(X.columns, position)


row_dot = _by_storage(_dense_dot, _sparse_dot)
add_row = _by_storage(_dense_add, _sparse_add)
add_tail = _by_storage(_dense_add_tail, _sparse_add_tail)  # at least the entries from a position on
fetch = _by_storage(_dense_fetch, _sparse_fetch)  # start to load rows that will be needed soon, and later
entries = _by_storage(lambda X, i: range(X.shape[1]), lambda X, i: range(X.starts[i], X.starts[i + 1]))
entry = _by_storage(lambda X, i, k: (k, X[i, k]), lambda X, i, k: (np.int64(X.columns[k]), X.values[k]))
