"""Weights rearranged for tiles of rows, and the hidden state that those rows carry.

A state is exp(-a / 8), so a 1 in the data multiplies it by a factor computed once per call, and the sigmoid
costs three squarings and a division instead of an exponential. The eighth root keeps |a| < 690 within the range
of float32. When the weights could carry it further, the state is `a` itself (`rooted` is false).
"""

import numpy as np

from thalweg.kernels.bits import pop_lowest
from thalweg.kernels.functions import exp, sigmoid
from thalweg.kernels.jit import inline, routine
from thalweg.kernels.nade.layout import TILE, Workspace, b_start, c_start, v_start, w_start
from thalweg.kernels.vector import Vector, if_less, total
from thalweg.kernels.views import DOTS, View, add_dots, padded, span, width

_LARGEST_ROOTED = 690.0
OUTPUT, FORWARD, BACKWARD = 0, 1, 2  # the tables of a slab


@inline
def table(array: np.ndarray, first: int, second: int) -> View:
    return padded(array, (first * array.shape[1] + second) * array.shape[2] * array.shape[3])


@routine
def pack_weights(work: Workspace, w: np.ndarray) -> bool:
    """Fill `work.weights`, and say whether states are rooted."""
    shape, weights = work.shape, work.weights
    slabs, D, H = len(weights), shape.columns, shape.hidden
    reachable = padded(work.scratch, 0)
    for s in range(slabs):
        reachable[s] = 0.0
    for d in range(D + 1):
        W = span(w, w_start(shape, d) if d < D else c_start(shape), H)
        for s in range(slabs):
            reachable[s] += abs(W[s])
    rooted = True
    for s in range(slabs):
        rooted &= total(if_less(reachable[s], _LARGEST_ROOTED, 0.0, 1.0)) == 0
    for d in range(D + 1):
        W = span(w, w_start(shape, d) if d < D else c_start(shape), H)
        V = span(w, v_start(shape, min(d, D - 1)), H)
        for s in range(slabs):
            factor = exp(W[s] * -0.125) if rooted else W[s]
            table(weights, s, OUTPUT)[d] = V[s]
            table(weights, s, FORWARD)[d] = factor
            table(weights, s, BACKWARD)[d] = 1.0 / factor if rooted else -factor
    return rooted


@inline
def activation(state: Vector, rooted: bool) -> Vector:
    if not rooted:
        return sigmoid(state)
    square = state * state
    fourth = square * square
    return 1.0 / (1.0 + fourth * fourth)


@inline
def step_row(states: View, hidden: View, r: int, factor: Vector, rooted: bool) -> None:
    state = states[r] * factor if rooted else states[r] + factor
    states[r] = state
    hidden[r] = activation(state, rooted)


@inline
def start_rows(work: Workspace, s: int, hidden: View, count: int, rooted: bool) -> View:
    """Put a slab's rows in the state before the first column, and return their states."""
    states = padded(work.states, s * TILE * width(work.states))
    first = table(work.weights, s, FORWARD)[work.shape.columns]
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
    logits, bias = padded(work.logits, d * TILE), w[b_start(work.shape) + d]
    for i in range(TILE // width(w)):
        logits[i] = bias
    if work.shape.reach:
        for r in range(count):
            work.logits[d, r] += work.by_row[r, d]
