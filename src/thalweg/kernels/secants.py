"""The loop of SGD-QN: a plain sweep whose metric, the gains, is renewed from secants."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.vector import if_less
from thalweg.kernels.runtime.views import span
from thalweg.kernels.sweep import Buffers, Plan, clipped

_RANGE_OF_RATIOS = 100  # from the floor to the ceiling, as in Bordes et al. (2010)
REMEMBERS, RENEWS = range(2)  # the columns of a plan's constants


class Secants(NamedTuple):
    skip: int
    before: np.ndarray  # the weights one step ago
    gradient: np.ndarray  # of the present batch at `before`; left zero
    floors: np.ndarray  # of each coordinate's curvature times the step


@kernel
def renew_gains(buffers: Buffers, secants: Secants, step: float) -> None:
    for block in buffers.penalty:
        start, size, l2 = int(block[0]), int(block[1] - block[0]), block[3]
        gains, old_gradient = span(buffers.metric, start, size), span(secants.gradient, start, size)
        for i in range(len(gains)):
            move = span(buffers.w, start, size)[i] - span(secants.before, start, size)[i]
            change = span(buffers.gradients, start, size)[i] - old_gradient[i]
            curvature = if_less(0.0, abs(move), change / move + l2, 0.0)
            floor = span(secants.floors, start, size)[i]
            ratio = clipped(step * curvature, floor, _RANGE_OF_RATIOS * floor)
            gains[i] /= 1.0 + secants.skip * gains[i] * ratio
            old_gradient[i] = 0.0


@kernel
def remember(w: np.ndarray, secants: Secants) -> None:
    weights, before = span(w, 0, len(w)), span(secants.before, 0, len(w))
    for i in range(len(weights)):
        before[i] = weights[i]


@kernel
def secant_sweep(
    accumulate: Callable[..., float],
    context: Any,
    update: Callable[..., None],
    buffers: Buffers,
    plan: Plan,
    secants: Secants,
) -> float:
    loss = 0.0
    for k in range(len(plan.steps)):
        batch = plan.rows[k * plan.batch_size : (k + 1) * plan.batch_size]
        loss += accumulate(context, buffers.w, batch, 1 / len(batch), buffers.gradients[0])
        if plan.constants[k, RENEWS]:
            accumulate(context, secants.before, batch, 1 / len(batch), secants.gradient)
            renew_gains(buffers, secants, plan.steps[k])
        if plan.constants[k, REMEMBERS]:
            remember(buffers.w, secants)
        update(buffers, plan, k, 0)
    return loss
