"""Loss and gradient of up to 64 rows at once.

The loops run over slabs, then columns, then rows. A column's weights and gradients stay in registers while the
rows' hidden values stream from the first-level cache, and no branch depends on a single cell.
"""

import math

import numpy as np

from thalweg.kernels.bits import pop_lowest
from thalweg.kernels.functions import exp
from thalweg.kernels.jit import inline, routine
from thalweg.kernels.nade.direct import add_direct, add_direct_gradient, clear_rows
from thalweg.kernels.nade.layout import STATE_GAP, TILE, Workspace, b_start, c_start, v_start, w_start
from thalweg.kernels.nade.prefixes import arrange, first_slots, inherit_logits, live_before, pool_errors
from thalweg.kernels.nade.slabs import (
    BACKWARD,
    FORWARD,
    OUTPUT,
    activation,
    add_logits,
    start_logits,
    start_rows,
    step_row,
    step_rows,
    table,
)
from thalweg.kernels.vector import from_bits, if_less, total
from thalweg.kernels.views import padded, span, width, zero

_COLUMNS_PER_LOG = 112  # a product of this many factors of at most 2 fits in float32
_V, _W, _V_SQUARED, _W_SQUARED = range(4)  # the tables of sums


@inline
def _forward_slab(work: Workspace, s: int, rooted: bool) -> None:
    hidden, live = padded(work.scratch, 0), live_before(work, 0)
    states = start_rows(work, s, hidden, live, rooted)
    V, factors = table(work.weights, s, OUTPUT), table(work.weights, s, FORWARD)
    for d in range(work.shape.columns):
        add_logits(hidden, live, V[d], work.logits, d * TILE)
        while work.births[np.uint64(live)] == d:
            states[live], hidden[live] = states[work.parents[live]], hidden[work.parents[live]]
            live += 1
        step_rows(states, hidden, work.masks[d] & first_slots(live), factors[d], rooted)


@routine
def _losses_and_errors(work: Workspace, count: int) -> None:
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
def forward_tile(work: Workspace, w: np.ndarray, rows: np.ndarray, rooted: bool, share: bool) -> None:
    count = len(rows)
    arrange(work, rows, share)
    if work.shape.reach:
        clear_rows(work.by_row, count)
        for d in range(work.shape.columns):
            add_direct(work.shape, w, d, work.masks[d], work.by_row)
    for d in range(work.shape.columns):
        start_logits(work, w, d, count)
    for s in range(len(work.weights)):
        # As a constant, the flag frees the hot loops of the other form's branch and registers.
        _forward_slab(work, s, True) if rooted else _forward_slab(work, s, False)
    inherit_logits(work, count)
    _losses_and_errors(work, count)


@inline
def _backward_slab(work: Workspace, s: int, rooted: bool, squares: np.ndarray | None) -> None:
    """Undo the forward steps, so that no activation has to be stored."""
    D, stride = work.shape.columns, TILE * width(work.scratch) + STATE_GAP
    hidden, states = padded(work.scratch, 0), padded(work.scratch, stride)
    d_hidden = padded(work.scratch, 2 * stride)  # summed over the columns that share the row's present h
    d_input = padded(work.scratch, 3 * stride)  # of a, summed over all later columns
    last_states = padded(work.states, s * TILE * width(work.states))
    live = live_before(work, D)
    for r in range(live):
        states[r], hidden[r] = last_states[r], activation(last_states[r], rooted)
        d_hidden[r], d_input[r] = 0.0, 0.0
    V, factors = table(work.weights, s, OUTPUT), table(work.weights, s, BACKWARD)
    dV, dW = table(work.sums, _V, s), table(work.sums, _W, s)
    for step in range(D + 1):
        # After the columns comes c, which acts as the weight of a first column of ones.
        d = D - 1 - step if step < D else D
        mask = work.masks[d] & first_slots(live) if step < D else first_slots(live)
        if mask:
            factor, plain, squared = factors[d], dW[d], zero(dW)
            while mask:
                r, mask = pop_lowest(mask)
                h = hidden[r]
                later = d_input[r] + d_hidden[r] * (h - h * h)
                d_input[r], d_hidden[r] = later, 0.0
                plain += later
                if squares is not None:
                    squared += later * later
                step_row(states, hidden, r, factor, rooted)
            dW[d] = plain
            if squares is not None:
                table(work.sums, _W_SQUARED, s)[d] += squared
        while work.births[np.uint64(live - 1)] == d:
            live -= 1
            d_hidden[work.parents[live]] += d_hidden[live]
            d_input[work.parents[live]] += d_input[live]
        if step < D:
            v, plain, squared, errors = V[d], dV[d], zero(dV), work.logits[d]
            for r in range(live):
                error = errors[np.uint64(r)]
                term = error * hidden[r]
                plain += term
                if squares is not None:
                    squared += term * term
                d_hidden[r] += error * v
            dV[d] = plain
            if squares is not None:
                table(work.sums, _V_SQUARED, s)[d] += squared


@routine
def backward_tile(
    work: Workspace, count: int, rooted: bool, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> None:
    """Add the gradients of b and U to `out`, and those of the hidden layer to `work.sums`."""
    shape = work.shape
    for d in range(shape.columns):
        errors = span(work.logits, d * TILE, count)
        for i in range(len(errors)):
            out[b_start(shape) + d] += scale * total(errors[i])
            if squares is not None:
                squares[b_start(shape) + d] += scale * total(errors[i] * errors[i])
    if shape.reach:
        for d in range(shape.columns):
            for r in range(count):
                work.by_row[r, d] = work.logits[d, r]
        add_direct_gradient(shape, work.masks, work.by_row, scale, out, squares)
    pool_errors(work, count)
    for s in range(len(work.weights)):
        _backward_slab(work, s, True, squares) if rooted else _backward_slab(work, s, False, squares)


@routine
def move_sums(work: Workspace, of_squares: bool, scale: float, out: np.ndarray) -> None:
    """Add the hidden layer's sums to a flat vector, and leave them zero for the next call."""
    shape, D = work.shape, work.shape.columns
    of_V, of_W = (_V_SQUARED, _W_SQUARED) if of_squares else (_V, _W)
    for row in range(2 * D + 1):
        kind, d = (of_V, row - D - 1) if row > D else (of_W, row)
        start = v_start(shape, d) if row > D else w_start(shape, d) if row < D else c_start(shape)
        target = span(out, start, shape.hidden)
        for s in range(len(target)):
            sums = table(work.sums, kind, s)
            target[s] += scale * sums[d]
            sums[d] = 0.0
