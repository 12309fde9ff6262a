"""Loss and gradient of one row, straight from the flat vector.

Each weight is read before its gradient is written, so `out` may be `w` itself: that is a step of SGD.
"""

import numpy as np

from thalweg.kernels.bits import ONE, bits_from
from thalweg.kernels.functions import cross_entropy, sigmoid
from thalweg.kernels.nade.direct import add_direct, add_direct_gradient
from thalweg.kernels.nade.layout import CLOSED, Workspace, b_start, c_start, v_start, w_start
from thalweg.kernels.nade.slabs import add_up_logits, units_of
from thalweg.kernels.runtime.jit import inline, routine
from thalweg.kernels.runtime.vector import from_bits, total
from thalweg.kernels.runtime.views import View, padded, span, width, zero


@inline
def hidden_after(work: Workspace, ones: int) -> View:
    """Room for h as it stands after so many ones."""
    return padded(work.history, ones * work.history.shape[1])


@inline
def dot(weights: View, hidden: View) -> float:
    products = zero(weights)
    for s in range(len(weights)):
        products += weights[s] * hidden[s]
    return total(products)


@inline
def _arriving(work: Workspace, segment: int) -> int:
    """Where the weights lie that start a segment: a run of columns with the same hidden values."""
    return w_start(work.shape, work.ones[segment - 1]) if segment else c_start(work.shape)


@inline
def _find_ones(work: Workspace, words: np.ndarray) -> int:
    """List the ones first, so that no later loop branches on a single cell. One in the last column affects nothing."""
    ones = 0
    for d in range(work.shape.columns):
        work.masks[d] = bits_from(words, d) & ONE
        work.segments[d] = ones
        work.ones[np.uint64(ones)] = d
        ones += work.masks[d] != 0
    return work.segments[work.shape.columns - 1]


@routine
def forward_row(work: Workspace, w: np.ndarray, row: int) -> tuple[float, int]:
    """The row's loss and number of ones. Leaves its errors p - x in `by_row[0]` and every h in store."""
    shape, words, logits = work.shape, work.bits[row], work.by_row[0]
    D, H, slabs = shape.columns, shape.hidden, len(work.factors)
    ones, inputs = _find_ones(work, words), padded(work.scratch, 0)
    for s in range(slabs):
        inputs[s] = 0.0
    for segment in range(ones + 1 if slabs else 0):
        hidden, weights = hidden_after(work, segment), span(w, _arriving(work, segment), H)
        for s in range(slabs):
            inputs[s] += weights[s]
            hidden[s] = sigmoid(inputs[s])
        hidden[slabs - 1] *= units_of(work, slabs - 1)
    for d in range(D):
        bias = w[b_start(shape) + d] * (work.team.rank == 0)
        logits[d] = bias + dot(span(w, v_start(shape, d), H), hidden_after(work, work.segments[d]))
    for one in range(ones if shape.direct else 0):
        add_direct(shape, w, work.ones[one], ONE, work.by_row)
    add_up_logits(work.team, logits, D)
    taken = False
    for d in range(len(work.linked)):
        taken = work.linked[d] and (taken or work.masks[d - 1] > 0)
        logits[d] = CLOSED if taken else logits[d]
    errors, losses, loss = padded(logits, 0), span(work.logits, 0, D), 0.0
    for i in range(len(losses)):
        bits = from_bits(errors[i], bits_from(words, i * width(w)))
        losses[i], errors[i] = cross_entropy(errors[i], bits)
        loss += total(losses[i])  # read back, which drops the lanes past the last column
    return loss, ones


@routine
def backward_row(work: Workspace, w: np.ndarray, ones: int, scale: float, out: np.ndarray) -> None:
    shape, errors = work.shape, work.by_row[0]
    D, H, slabs = shape.columns, shape.hidden, len(work.factors)
    for segment in range(ones + 1):
        for s in range(slabs):
            hidden_after(work, D + segment)[s] = 0.0
    for d in range(D - 1, -1, -1):  # backwards, to start on the weights that are still in the cache
        hidden, d_hidden = hidden_after(work, work.segments[d]), hidden_after(work, D + work.segments[d])
        V, dV, error = span(w, v_start(shape, d), H), span(out, v_start(shape, d), H), scale * errors[d]
        for s in range(slabs):
            d_hidden[s] += error * V[s]
            dV[s] += error * hidden[s]
    d_input = padded(work.scratch, 0)
    for s in range(slabs):
        d_input[s] = 0.0
    for segment in range(ones, -1, -1):
        hidden, d_hidden = hidden_after(work, segment), hidden_after(work, D + segment)
        dW = span(out, _arriving(work, segment), H)
        for s in range(slabs):
            h = hidden[s]
            d_input[s] += d_hidden[s] * (h - h * h)
            dW[s] += d_input[s]
    db = span(out, b_start(shape), D)
    for i in range(len(db)):
        db[i] += scale * padded(errors, 0)[i]
    if shape.direct:
        add_direct_gradient(shape, work.masks, work.by_row, scale, out, None)
