"""Coordinate descent on a quadratic with an L1 penalty and bounds."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.kernels.matrix import add_row, row_dot
from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.sweep import shrunk


class Quadratic(NamedTuple):
    """g.d + d.Hd / 2 + l2 d.d / 2 + l1 |x|, where d = x - start."""

    matrix: Any  # H, or a factor Z with H = Z Z'; dense or `SparseRows`
    is_factor: bool
    diagonal: np.ndarray  # of H
    gradient: np.ndarray
    start: np.ndarray
    l1: np.ndarray
    l2: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


@kernel
def sweeps(model: Quadratic, order: np.ndarray, image: np.ndarray, xs: np.ndarray) -> float:
    """Each row of `xs` after the first becomes the point after one more sweep. `image` is kept at Hd, or at Z'd.

    Returns the largest slope that the last sweep met.
    """
    steepest = 0.0
    for sweep in range(1, len(xs)):
        x, steepest = xs[sweep], 0.0
        for j in range(len(x)):
            x[j] = xs[sweep - 1, j]
        for j in order:
            curvature = model.diagonal[j] + model.l2[j]
            bent = row_dot(model.matrix, j, image) if model.is_factor else image[j]
            slope = model.gradient[j] + bent + model.l2[j] * (x[j] - model.start[j])
            new = min(max(shrunk(x[j] - slope / curvature, model.l1[j] / curvature), model.lower[j]), model.upper[j])
            old, x[j] = x[j], new
            if x[j] != old:
                add_row(model.matrix, j, x[j] - old, image, False)
                steepest = max(steepest, abs(x[j] - old) * curvature)
    return steepest


@kernel
def add_image(matrix: Any, change: np.ndarray, image: np.ndarray) -> None:
    for j in range(len(change)):
        if change[j]:
            add_row(matrix, j, change[j], image, False)


@kernel
def gather_dense(X: np.ndarray, columns: np.ndarray, factors: np.ndarray, out: np.ndarray, squares: np.ndarray) -> None:
    """Some columns as the rows of `out`, times each row's factor. The column past the last is all ones."""
    for first in range(0, len(X), 16):  # a few rows at a time, so that their cache lines serve several columns
        for place, column in enumerate(columns):
            for i in range(first, min(len(X), first + 16)):
                out[place, i] = value = factors[i] * (X[i, column] if column < X.shape[1] else 1.0)
                squares[place] += value * value


@kernel
def gather_sparse(by_column: Any, columns: np.ndarray, factors: np.ndarray, out: Any, squares: np.ndarray) -> None:
    """Likewise. `out` has its starts already."""
    for place, column in enumerate(columns):
        target, total = out.starts[place], 0.0
        for position in range(by_column.starts[column], by_column.starts[column + 1]):
            row = out.columns[target] = by_column.columns[position]
            value = out.values[target] = factors[row] * by_column.values[position]
            target, total = target + 1, total + value * value
        squares[place] = total
