"""Loss and gradient of one row, straight from the flat vector.

Each weight is read before its gradient is written, so `out` may be `w` itself: that is a step of SGD.
"""

import numpy as np

from thalweg.kernels.bits import ONE, bits_from
from thalweg.kernels.functions import cross_entropy, sigmoid
from thalweg.kernels.nade.direct import add_direct, add_direct_gradient, clear_rows
from thalweg.kernels.nade.layout import CLOSED, Workspace, b_start, c_start, v_start, w_start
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


@routine
def forward_row(work: Workspace, w: np.ndarray, row: int) -> tuple[float, int]:
    """The row's loss and number of ones. Leaves its errors p - x in `by_row[0]` and every h in store."""
    shape, words = work.shape, work.bits[row]
    D, H, logits = shape.columns, shape.hidden, work.by_row[0]
    inputs, ones, arriving = padded(work.scratch, 0), -1, c_start(shape)
    hidden = hidden_after(work, 0)
    for s in range(len(work.factors)):
        inputs[s] = 0.0
    clear_rows(work.by_row, 1)
    for d in range(D):
        if d == 0 or work.masks[d - 1]:
            ones += 1
            hidden, weights = hidden_after(work, ones), span(w, arriving, H)
            for s in range(len(weights)):
                inputs[s] += weights[s]
                hidden[s] = sigmoid(inputs[s])
        logits[d] += dot(span(w, v_start(shape, d), H), hidden)
        work.masks[d], arriving = bits_from(words, d) & ONE, w_start(shape, d)
        if shape.direct and work.masks[d]:
            add_direct(shape, w, d, ONE, work.by_row)
    taken = False
    for d in range(len(work.linked)):
        taken = work.linked[d] and (taken or work.masks[d - 1] > 0)
        logits[d] = CLOSED if taken else logits[d]
    biases, errors, losses, loss = span(w, b_start(shape), D), padded(logits, 0), span(work.logits, 0, D), 0.0
    for i in range(len(biases)):
        bits = from_bits(errors[i], bits_from(words, i * width(w)))
        losses[i], errors[i] = cross_entropy(errors[i] + biases[i], bits)
        loss += total(losses[i])  # read back, which drops the lanes past the last column
    return loss, ones


@routine
def backward_row(work: Workspace, w: np.ndarray, ones: int, scale: float, out: np.ndarray) -> None:
    shape, errors = work.shape, work.by_row[0]
    D, H, slabs = shape.columns, shape.hidden, len(work.factors)
    d_hidden, d_input = padded(work.scratch, 0), padded(work.scratch, slabs * width(w))
    for s in range(slabs):
        d_hidden[s], d_input[s] = 0.0, 0.0
    for d in range(D - 1, -1, -1):
        hidden, error = hidden_after(work, ones), scale * errors[d]
        V, dV = span(w, v_start(shape, d), H), span(out, v_start(shape, d), H)
        for s in range(slabs):
            d_hidden[s] += error * V[s]
            dV[s] += error * hidden[s]
        if d == 0 or work.masks[d - 1]:
            dW = span(out, w_start(shape, d - 1) if d else c_start(shape), H)
            for s in range(slabs):
                h = hidden[s]
                later = d_input[s] + d_hidden[s] * (h - h * h)
                d_input[s], d_hidden[s] = later, 0.0
                dW[s] += later
            ones -= 1
    db = span(out, b_start(shape), D)
    for i in range(len(db)):
        db[i] += scale * padded(errors, 0)[i]
    if shape.direct:
        add_direct_gradient(shape, work.masks, work.by_row, scale, out, None)
