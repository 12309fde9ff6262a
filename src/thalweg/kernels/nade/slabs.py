"""The hidden state that the rows of a tile carry, a slab of units at a time.

A state is exp(-a / 8), so a 1 in the data multiplies it by a factor computed once per call, and the sigmoid
costs three squarings and a division instead of an exponential. The eighth root keeps |a| < 690 within the range
of float32. When the weights could carry it further, the state is `a` itself (`rooted` is false).
"""

import numpy as np

from thalweg.kernels.bits import first_bits, pop_lowest
from thalweg.kernels.functions import exp, sigmoid
from thalweg.kernels.nade.layout import CLOSED, TILE, Team, Workspace, b_start, c_start, w_start
from thalweg.kernels.runtime.jit import inline, routine
from thalweg.kernels.runtime.machine import prefetch
from thalweg.kernels.runtime.threads import meet, meetings
from thalweg.kernels.runtime.vector import VECTOR_BYTES, Vector, from_bits, if_less, total
from thalweg.kernels.runtime.views import DOTS, View, add_dots, padded, span, width, zero

_LARGEST_ROOTED = 690.0
_COLUMNS_AHEAD = 4
_LINES = VECTOR_BYTES // 64  # of the cache, in a vector


@inline
def factors_of(work: Workspace, s: int) -> View:
    return padded(work.factors, s * work.factors.shape[1] * width(work.factors))


@inline
def slab_of(work: Workspace, flat: np.ndarray, start: int, s: int, direction: int) -> View:
    """One slab of a column's weights, as `view[0]`; the last runs on into other weights, so mask it by `units_of`.

    The processor does not foresee such strides, so this fetches ahead.
    """
    first = start + s * width(flat)
    for line in range(_LINES + 1):  # unaligned, it touches one line more
        prefetch(flat, first + direction * _COLUMNS_AHEAD * work.shape.hidden + line * (width(flat) // _LINES))
    return span(flat, first, len(flat) - first)


@inline
def units_of(work: Workspace, s: int) -> Vector:
    """1 in the lanes of a slab that are real hidden units, and 0 in its padding."""
    real = min(width(work.factors), work.units - s * width(work.factors))
    return from_bits(zero(factors_of(work, s)), first_bits(real))


@routine
def fill_factors(work: Workspace, w: np.ndarray) -> bool:
    """Says whether states are rooted."""
    shape, reachable = work.shape, padded(work.scratch, 0)
    for rooted in (True, False):
        for s in range(len(work.factors)):
            reachable[s] = 0.0
        for d in range(shape.columns + 1):
            W = span(w, w_start(shape, d) if d < shape.columns else c_start(shape), shape.hidden)
            for s in range(len(W)):
                weights = W[s]
                reachable[s] += abs(weights)
                factors_of(work, s)[d] = exp(weights * -0.125) if rooted else weights
        too_far = 0.0
        for s in range(len(work.factors)):
            too_far += total(if_less(reachable[s], _LARGEST_ROOTED, 0.0, 1.0))
        if not too_far:
            return True
    return False


@inline
def activation(state: Vector, rooted: bool) -> Vector:
    if not rooted:
        return sigmoid(state)
    square = state * state
    fourth = square * square
    return 1.0 / (1.0 + fourth * fourth)


@inline
def step_row(states: View, hidden: View, r: int, factor: Vector, rooted: bool) -> Vector:
    state = states[r] * factor if rooted else states[r] + factor
    states[r] = state
    hidden[r] = h = activation(state, rooted)
    return h


@inline
def start_rows(work: Workspace, s: int, hidden: View, count: int, rooted: bool) -> View:
    """Put a slab's rows in the state before the first column, and return their states."""
    states = padded(work.states, s * TILE * width(work.states))
    first = factors_of(work, s)[work.shape.columns]
    first_hidden = activation(first, rooted)
    for r in range(count + -count % DOTS):
        states[r], hidden[r] = first, first_hidden
    return states


@inline
def step_rows(states: View, hidden: View, mask: np.uint64, factor: Vector, rooted: bool) -> None:
    while mask:
        r, mask = pop_lowest(mask)
        step_row(states, hidden, r, factor, rooted)


@inline
def add_logits(hidden: View, count: int, output_weights: Vector, logits: np.ndarray, start: int) -> None:
    for r in range(0, count, DOTS):
        add_dots(hidden, r, output_weights, logits, start + r)


@inline
def start_logits(work: Workspace, w: np.ndarray, d: int, count: int) -> None:
    """Set column d's logits to all but the hidden layer's part."""
    logits = padded(work.logits, d * TILE)
    bias = w[b_start(work.shape) + d] * (work.team.rank == 0)
    for i in range(TILE // width(w)):
        logits[i] = bias
    if work.shape.direct:
        for r in range(count):
            work.logits[d, r] += work.by_row[r, d]


@routine
def close_taken(work: Workspace) -> None:
    taken = np.uint64(0)
    for d in range(len(work.linked)):
        rows = taken = taken | work.masks[d - 1] if work.linked[d] else np.uint64(0)
        while rows:
            r, rows = pop_lowest(rows)
            work.logits[d, r] = CLOSED


@routine
def add_up_logits(team: Team, logits: np.ndarray, size: int) -> None:
    """Replace a member's part of the first `size` logits by the team's sum, which is the same for all."""
    members, stride, own = team.board.shape[1], team.board.shape[2], padded(logits, 0)
    if members == 1:
        return
    first = meetings(team.barrier, members) % 2 * members * stride
    vectors = len(span(logits, 0, size))
    for i in range(vectors):
        padded(team.board, first + team.rank * stride)[i] = own[i]
    meet(team.barrier, members)
    for i in range(vectors):
        whole = zero(own)
        for member in range(members):
            whole += padded(team.board, first + member * stride)[i]
        own[i] = whole
