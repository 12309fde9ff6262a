"""Exact Hessian-vector and Gauss-Newton products, by differentiating the gradient along a direction v."""

import numpy as np

from thalweg.kernels.bits import ONE
from thalweg.kernels.nade.direct import add_direct, add_direct_gradient
from thalweg.kernels.nade.layout import Workspace, b_start, c_start, v_start, w_start
from thalweg.kernels.nade.rows import dot, forward_row, hidden_after
from thalweg.kernels.runtime.jit import kernel, routine
from thalweg.kernels.runtime.views import padded, span, width


@routine
def _forward_tangent(work: Workspace, w: np.ndarray, v: np.ndarray) -> None:
    """Store the rate of change of every h after the values, and that of the errors in `by_row[1]`."""
    shape, errors, rates = work.shape, work.by_row[0], work.by_row[1]
    D, H, inputs, ones = shape.columns, shape.hidden, padded(work.scratch, 0), -1
    for s in range(len(work.factors)):
        inputs[s] = 0.0
    for d in range(D):
        rates[d] = v[b_start(shape) + d]
    for d in range(D):
        if d == 0 or work.masks[d - 1]:
            ones += 1
            arriving = span(v, w_start(shape, d - 1) if d else c_start(shape), H)
            for s in range(len(arriving)):
                inputs[s] += arriving[s]
                h = hidden_after(work, ones)[s]
                hidden_after(work, D + ones)[s] = (h - h * h) * inputs[s]
        rates[d] += dot(span(v, v_start(shape, d), H), hidden_after(work, ones))
        rates[d] += dot(span(w, v_start(shape, d), H), hidden_after(work, D + ones))
        rates[d] *= abs(errors[d]) * (1 - abs(errors[d]))
        add_direct(shape, v, d, work.masks[d] << ONE, work.by_row)


@routine
def _backward_tangent(
    work: Workspace, w: np.ndarray, v: np.ndarray, ones: int, exact: bool, scale: float, out: np.ndarray
) -> None:
    """The Gauss-Newton product leaves out every term with the error itself in it."""
    shape, slabs = work.shape, len(work.factors)
    D, H, size = shape.columns, shape.hidden, slabs * width(w)
    d_hidden = padded(work.scratch, 0)
    d_hidden_rate = padded(work.scratch, size)
    d_input_rate = padded(work.scratch, 2 * size)
    for s in range(slabs):
        d_hidden[s], d_hidden_rate[s], d_input_rate[s] = 0.0, 0.0, 0.0
    for d in range(D - 1, -1, -1):
        hidden, hidden_rate = hidden_after(work, ones), hidden_after(work, D + ones)
        error, error_rate = scale * work.by_row[0, d] * exact, scale * work.by_row[1, d]
        V, V_rate, dV = (span(w, v_start(shape, d), H), span(v, v_start(shape, d), H), span(out, v_start(shape, d), H))
        out[b_start(shape) + d] += error_rate
        for s in range(slabs):
            d_hidden[s] += error * V[s]
            d_hidden_rate[s] += error_rate * V[s] + error * V_rate[s]
            dV[s] += error_rate * hidden[s] + error * hidden_rate[s]
        if d == 0 or work.masks[d - 1]:
            dW = span(out, w_start(shape, d - 1) if d else c_start(shape), H)
            for s in range(slabs):
                h = hidden[s]
                d_input_rate[s] += d_hidden_rate[s] * (h - h * h) + d_hidden[s] * (1.0 - 2.0 * h) * hidden_rate[s]
                d_hidden[s], d_hidden_rate[s] = 0.0, 0.0
                dW[s] += d_input_rate[s]
            ones -= 1
    if shape.direct:
        add_direct_gradient(shape, work.masks, work.by_row[1:], scale, out, None)


@kernel
def add_products(
    work: Workspace, w: np.ndarray, v: np.ndarray, exact: bool, rows: np.ndarray, scale: float, out: np.ndarray
) -> float:
    for row in rows:
        _, ones = forward_row(work, w, row)
        _forward_tangent(work, w, v)
        _backward_tangent(work, w, v, ones, exact, scale, out)
    return 0.0
