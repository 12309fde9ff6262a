"""The gradient of a tile of rows. It undoes the forward steps, so that no activation has to be stored.

Stores to memory are what limits it, so two things save them. The gradient in h is summed over all later columns and
never reset: the gradient in a is then `carried + d_hidden h (1 - h)`, and `carried` makes up for each change of h
(summation by parts). And that sum takes in a block of columns at a time; a row that needs it sooner adds the rest.
"""

import numpy as np

from thalweg.kernels.bits import first_bits, pop_lowest
from thalweg.kernels.nade.direct import add_direct_gradient
from thalweg.kernels.nade.layout import STATE_GAP, TILE, Workspace, b_start, c_start, v_start, w_start
from thalweg.kernels.nade.prefixes import live_before, pool_errors
from thalweg.kernels.nade.slabs import activation, factors_of, slab_of, step_row, units_of
from thalweg.kernels.nade.tiles import errors_by_row
from thalweg.kernels.runtime.jit import inline, routine
from thalweg.kernels.runtime.vector import Vector, total
from thalweg.kernels.runtime.views import View, padded, span, width, zero

_BLOCK = 4  # columns; their output weights just fit in the registers


@inline
def _with_block(d_hidden: Vector, errors: np.ndarray, weights: View, d: int, r: int) -> Vector:
    """Add the columns of d's block that come after it."""
    for later in range(d + 1, (d | _BLOCK - 1) + 1):
        d_hidden += errors[np.uint64(later), np.uint64(r)] * weights[later & _BLOCK - 1]
    return d_hidden


@inline
def _add_block(d_hidden: View, errors: np.ndarray, weights: View, d: int, live: int) -> None:
    first, second, third, fourth = weights[0], weights[1], weights[2], weights[3]
    for r in range(live):
        own = errors[d : d + _BLOCK, np.uint64(r)]
        d_hidden[r] = d_hidden[r] + own[0] * first + own[1] * second + own[2] * third + own[3] * fourth


@inline
def _output_gradient(hidden: View, errors: np.ndarray, live: int, squared: bool) -> Vector:
    even, odd = zero(hidden), zero(hidden)  # two sums hide the latency of a multiply-add
    for r in range(0, live, 2):
        first = errors[np.uint64(r)] * hidden[r]
        even += first * first if squared else first
        if r + 1 < live:
            second = errors[np.uint64(r + 1)] * hidden[r + 1]
            odd += second * second if squared else second
    return even + odd


@inline
def _backward_slab(
    work: Workspace, w: np.ndarray, s: int, rooted: bool, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> None:
    D, errors, stride = work.shape.columns, work.logits, TILE * width(work.scratch) + STATE_GAP
    hidden, d_hidden = padded(work.scratch, 0), padded(work.scratch, stride)
    carried, weights = padded(work.scratch, 2 * stride), padded(work.scratch, 3 * stride)
    states = padded(work.states, s * TILE * width(work.states))
    factors, units, live = factors_of(work, s), units_of(work, s), live_before(work, D)
    for r in range(live):
        hidden[r] = activation(states[r], rooted)
        d_hidden[r], carried[r] = 0.0, 0.0
    for place in range(_BLOCK):
        weights[place] = 0.0
    # Before the columns comes c, which acts as the weight of a column of ones.
    for d in range(D - 1, -2, -1):
        mask = first_bits(live) if d < 0 else first_bits(live) & work.masks[d]
        if mask:
            factor = 1.0 / factors[max(0, d)] if rooted else -factors[max(0, d)]
            plain, squared = zero(hidden), zero(hidden)
            while mask:
                r, mask = pop_lowest(mask)
                h, so_far = hidden[r], _with_block(d_hidden[r], errors, weights, d, r)
                d_input = carried[r] + so_far * (h - h * h)
                plain += d_input
                if squares is not None:
                    squared += d_input * d_input
                h = step_row(states, hidden, r, factor, rooted)
                carried[r] = d_input - so_far * (h - h * h)
            start = c_start(work.shape) if d < 0 else w_start(work.shape, d)
            slab_of(work, out, start, s, -1)[0] += scale * units * plain
            if squares is not None:
                slab_of(work, squares, start, s, -1)[0] += scale * units * squared
        if d < 0:
            break
        while work.births[np.uint64(live - 1)] == d:
            live -= 1
            d_hidden[work.parents[live]] += _with_block(d_hidden[live], errors, weights, d, live)
            carried[work.parents[live]] += carried[live]
        start = v_start(work.shape, d)
        weights[d % _BLOCK] = slab_of(work, w, start, s, -1)[0] * units
        slab_of(work, out, start, s, -1)[0] += scale * units * _output_gradient(hidden, errors[d], live, False)
        if squares is not None:
            slab_of(work, squares, start, s, -1)[0] += scale * units * _output_gradient(hidden, errors[d], live, True)
        if d % _BLOCK == 0:
            _add_block(d_hidden, errors, weights, d, live)


@routine
def backward_tile(
    work: Workspace, w: np.ndarray, count: int, rooted: bool, scale: float, out: np.ndarray, squares: np.ndarray | None
) -> None:
    shape = work.shape
    for d in range(shape.columns):
        errors = span(work.logits, d * TILE, count)
        for i in range(len(errors)):
            out[b_start(shape) + d] += scale * total(errors[i])
            if squares is not None:
                squares[b_start(shape) + d] += scale * total(errors[i] * errors[i])
    if shape.direct:
        errors_by_row(work, count)
        add_direct_gradient(shape, work.masks, work.by_row, scale, out, squares)
    pool_errors(work, count)
    for s in range(len(work.factors)):
        if rooted:
            _backward_slab(work, w, s, True, scale, out, squares)
        else:
            _backward_slab(work, w, s, False, scale, out, squares)
