"""The losses of up to 64 rows at once.

The loops run over slabs, then columns, then rows. A column's weights stay in registers while the
rows' hidden values stream from the first-level cache, and no branch depends on a single cell.
"""

import math

import numpy as np

from thalweg.kernels.bits import first_bits
from thalweg.kernels.functions import exp
from thalweg.kernels.nade.direct import add_direct, clear_rows
from thalweg.kernels.nade.layout import TILE, Workspace, v_start
from thalweg.kernels.nade.prefixes import arrange, inherit_logits, live_before
from thalweg.kernels.nade.slabs import (
    add_logits,
    add_up_logits,
    close_taken,
    factors_of,
    slab_of,
    start_logits,
    start_rows,
    step_rows,
    units_of,
)
from thalweg.kernels.runtime.jit import inline, routine
from thalweg.kernels.runtime.vector import from_bits, if_less
from thalweg.kernels.runtime.views import padded, width, zero

_COLUMNS_PER_LOG = 112  # a product of this many factors of at most 2 fits in float32


@inline
def _forward_slab(work: Workspace, w: np.ndarray, s: int, rooted: bool) -> None:
    hidden, live = padded(work.scratch, 0), live_before(work, 0)
    states = start_rows(work, s, hidden, live, rooted)
    factors, units = factors_of(work, s), units_of(work, s)
    for d in range(work.shape.columns):
        add_logits(hidden, live, slab_of(work, w, v_start(work.shape, d), s, 1)[0] * units, work.logits, d * TILE)
        while work.births[np.uint64(live)] == d:
            states[live], hidden[live] = states[work.parents[live]], hidden[work.parents[live]]
            live += 1
        step_rows(states, hidden, work.masks[d] & first_bits(live), factors[d], rooted)


@routine
def losses_and_errors(work: Workspace, count: int) -> None:
    """Replace the logits by p - x, and fill `work.losses`."""
    lanes, D, parts = width(work.logits), work.shape.columns, padded(work.scratch, 0)
    for r in range(count):
        work.losses[r] = 0.0
    for first_row in range(0, count, lanes):
        for first in range(0, D, _COLUMNS_PER_LOG):
            linear, product = zero(parts), zero(parts) + 1.0
            for d in range(first, min(D, first + _COLUMNS_PER_LOG)):
                cell = padded(work.logits, d * TILE + first_row)
                sign = 1.0 - 2.0 * from_bits(linear, work.masks[d] >> np.uint64(first_row))
                surprise = sign * cell[0]
                small = exp(-abs(surprise))
                linear += if_less(surprise, 0.0, 0.0, surprise)
                product *= 1.0 + small
                cell[0] = sign * if_less(surprise, 0.0, small, 1.0) / (1.0 + small)
            parts[0], parts[1] = linear, product
            for r in range(min(lanes, count - first_row)):
                work.losses[first_row + r] += np.float64(work.scratch[r]) + math.log(work.scratch[lanes + r])


@routine
def start_tile(work: Workspace, w: np.ndarray, count: int) -> None:
    """Set the logits to all but the hidden layer's part."""
    if work.shape.direct:
        clear_rows(work.by_row, count)
        for d in range(work.shape.columns):
            add_direct(work.shape, w, d, work.masks[d], work.by_row)
    for d in range(work.shape.columns):
        start_logits(work, w, d, count)


@routine
def errors_by_row(work: Workspace, count: int) -> None:
    for d in range(work.shape.columns if work.shape.direct else 0):
        for r in range(count):
            work.by_row[r, d] = work.logits[d, r]


@routine
def forward_tile(work: Workspace, w: np.ndarray, rows: np.ndarray, rooted: bool, share: bool) -> None:
    count = len(rows)
    arrange(work, rows, share)
    start_tile(work, w, count)
    for s in range(len(work.factors)):
        # As a constant, the flag frees the hot loops of the other form's branch and registers.
        _forward_slab(work, w, s, True) if rooted else _forward_slab(work, w, s, False)
    add_up_logits(work.team, work.logits, work.shape.columns * TILE)
    inherit_logits(work, count)
    close_taken(work)
    losses_and_errors(work, count)
