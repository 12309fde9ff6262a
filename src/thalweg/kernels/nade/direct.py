"""Direct input-to-output weights, for the rows of a tile that have a 1 in a column."""

import numpy as np

from thalweg.kernels.bits import pop_lowest
from thalweg.kernels.jit import inline, routine
from thalweg.kernels.nade.layout import Shape, u_size, u_start
from thalweg.kernels.views import padded, span, width, zero


@routine
def add_direct(shape: Shape, w: np.ndarray, d: int, mask: np.uint64, by_row: np.ndarray) -> None:
    """Add column d's weights to the later logits of the rows in `mask`."""
    weights = span(w, u_start(shape, d), u_size(shape, d))
    for i in range(len(weights) if mask else 0):
        weight, rows = weights[i], mask
        while rows:
            r, rows = pop_lowest(rows)
            padded(by_row, r * by_row.shape[1] + d + 1)[i] += weight


@routine
def add_direct_gradient(
    shape: Shape, masks: np.ndarray, errors: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> None:
    for d in range(shape.columns):
        gradient = span(out, u_start(shape, d), u_size(shape, d))
        for i in range(len(gradient) if masks[d] else 0):
            rows, plain, squared = masks[d], zero(gradient), zero(gradient)
            while rows:
                r, rows = pop_lowest(rows)
                error = padded(errors, r * errors.shape[1] + d + 1)[i]
                plain += error
                if squares is not None:
                    squared += error * error
            gradient[i] += scale * plain
            if squares is not None:
                span(squares, u_start(shape, d), u_size(shape, d))[i] += scale * squared


@inline
def clear_rows(by_row: np.ndarray, count: int) -> None:
    vectors = padded(by_row, 0)
    for i in range(count * by_row.shape[1] // width(by_row)):
        vectors[i] = 0.0
