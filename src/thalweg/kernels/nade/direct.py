"""Direct input-to-output weights, for the rows of a tile that have a 1 in a column."""

import numpy as np

from thalweg.kernels.bits import pop_lowest
from thalweg.kernels.nade.layout import Shape, u_size, u_start
from thalweg.kernels.runtime.jit import inline, routine
from thalweg.kernels.runtime.vector import REGISTERS, filled, from_bits
from thalweg.kernels.runtime.views import padded, span, width, zero


@inline
def _lead(shape: Shape, w: np.ndarray, d: int) -> int:
    """How many places before column d's first weight to start, for the rows' vectors to be aligned."""
    return min((d + 1) & (width(w) // REGISTERS - 1), u_start(shape, d))


@routine
def add_direct(shape: Shape, w: np.ndarray, d: int, mask: np.uint64, by_row: np.ndarray) -> None:
    """Add column d's weights to the later logits of the rows in `mask`."""
    lead = _lead(shape, w, d)
    weights = span(w, u_start(shape, d) - lead, u_size(shape, d) + lead)
    for i in range(len(weights) if mask else 0):
        weight, rows = weights[i], mask
        if i == 0:
            weight *= from_bits(weight, ~np.uint64(0) << np.uint64(lead))
        while rows:
            r, rows = pop_lowest(rows)
            padded(by_row, r * by_row.shape[1] + d + 1 - lead)[i] += weight


@routine
def add_direct_gradient(
    shape: Shape, masks: np.ndarray, errors: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> None:
    for d in range(shape.columns):
        lead = _lead(shape, out, d)
        start, size = u_start(shape, d) - lead, u_size(shape, d) + lead
        gradient = span(out, start, size)
        for i in range(len(gradient) if masks[d] else 0):
            rows, plain, squared = masks[d], zero(gradient), zero(gradient)
            while rows:
                r, rows = pop_lowest(rows)
                error = padded(errors, r * errors.shape[1] + d + 1 - lead)[i]
                plain += error
                if squares is not None:
                    squared += error * error
            scales = filled(plain, scale) if i else scale * from_bits(plain, ~np.uint64(0) << np.uint64(lead))
            gradient[i] += scales * plain
            if squares is not None:
                span(squares, start, size)[i] += scales * squared


@inline
def clear_rows(by_row: np.ndarray, count: int) -> None:
    vectors = padded(by_row, 0)
    for i in range(count * by_row.shape[1] // width(by_row)):
        vectors[i] = 0.0
