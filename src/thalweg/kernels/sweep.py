"""The inner loop of every stochastic method.

The objective's kernel and the update rule come in as function pointers, so each is compiled once, however they
are combined. Run uncompiled, the same loop serves objectives written in Python.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from thalweg.kernels.rules import Rule
from thalweg.kernels.runtime.jit import inline, kernel
from thalweg.kernels.runtime.threads import meet, share
from thalweg.kernels.runtime.vector import Vector, filled, if_less
from thalweg.kernels.runtime.views import DOTS, span, width


class Buffers(NamedTuple):
    """What an update reads and writes. An array that a method does not use is empty."""

    w: np.ndarray
    gradients: np.ndarray  # (team, N); an update sums them and leaves them zero
    slots: np.ndarray  # (slots, N)
    average: np.ndarray
    anchor: np.ndarray  # a point whose gradient is subtracted
    metric: np.ndarray  # scales the step of each coordinate
    penalty: np.ndarray  # rows of (start, stop, l1, l2) that cover every coordinate
    bounds: np.ndarray  # the lower ones, then the upper


class Plan(NamedTuple):
    """A run of updates, as plain arrays."""

    rows: np.ndarray
    batch_size: int
    steps: np.ndarray  # per update
    constants: np.ndarray  # per update, for the rule
    averaging: np.ndarray  # per update, the weight of the new point in the average
    second_slots: np.ndarray  # per update, the row of `slots` that is the rule's second

    def turns(self, rank: int, team: int) -> "Plan":
        """Every `team`-th step of a one-row plan."""
        rows, steps, *others = (np.ascontiguousarray(array[rank::team]) for array in (self.rows, *self[2:]))
        return Plan(rows, 1, steps, *others)


@inline
def shrunk(x: Vector, amount: Vector) -> Vector:
    """The proximal step of an L1 penalty."""
    return x - if_less(abs(x), amount, x, if_less(x, 0.0, -amount, amount))


@inline
def clipped(x: Vector, lower: Vector, upper: Vector) -> Vector:
    return if_less(x, lower, lower, if_less(upper, x, upper, x))


@cache
def update_for(rule: Rule) -> Callable[..., None]:
    apply, slots = rule

    def update(buffers: Buffers, plan: Plan, k: int, rank: int) -> None:
        w, gradients, team = buffers.w, buffers.gradients, len(buffers.gradients)
        low, high = share(len(w), rank, team, width(w))
        constants, second_start = (plan.constants[k], len(w) * (plan.second_slots[k] if len(plan.second_slots) else 1))
        for block in buffers.penalty:
            start, l1, l2 = max(low, int(block[0])), block[2], block[3]
            size = max(0, min(high, int(block[1])) - start)
            weights, average = span(w, start, size), span(buffers.average, start, size)
            firsts, seconds = (span(buffers.slots, start, size), span(buffers.slots, second_start + start, size))
            lower, upper = span(buffers.bounds, start, size), span(buffers.bounds, len(w) + start, size)
            for i in range(len(weights)):
                x = weights[i]
                gradient, step = l2 * x, filled(x, plan.steps[k])
                for member in range(team):
                    part = span(gradients, member * len(w) + start, size)
                    gradient += part[i]
                    part[i] = 0.0
                if len(buffers.metric):
                    step *= span(buffers.metric, start, size)[i]
                first, second = firsts[i] if slots > 0 else x, seconds[i] if slots > 1 else x
                change, gain, first, second = apply(x, gradient, first, second, step, constants)
                x += change
                if l1:
                    x = shrunk(x, l1 * gain)
                if len(buffers.bounds):
                    x = clipped(x, lower[i], upper[i])
                weights[i] = x
                if slots > 0:
                    firsts[i] = first
                if slots > 1:
                    seconds[i] = second
                if len(buffers.average):
                    mean = average[i] + plan.averaging[k] * (x - average[i])
                    average[i] = clipped(mean, lower[i], upper[i]) if len(buffers.bounds) else mean  # for rounding

    update.__qualname__ = f"update_{apply.__name__}"  # the key of the compile cache
    return kernel(update)


@kernel
def sweep(
    accumulate: Callable[..., float],
    context: Any,
    update: Callable[..., None],
    buffers: Buffers,
    plan: Plan,
    barrier: np.ndarray,
    rank: int,
) -> float:
    """One member's part in a plan: a share of each batch's rows, then a share of the coordinates."""
    team, loss = len(buffers.gradients), 0.0
    for k in range(len(plan.steps)):
        batch = plan.rows[k * plan.batch_size : (k + 1) * plan.batch_size]
        start, stop = share(len(batch), rank, team, DOTS)
        loss += accumulate(context, buffers.w, batch[start:stop], 1 / len(batch), buffers.gradients[rank])
        if len(buffers.anchor):
            accumulate(context, buffers.anchor, batch[start:stop], -1 / len(batch), buffers.gradients[rank])
        if not meet(barrier, team):
            break
        update(buffers, plan, k, rank)
        if not meet(barrier, team):
            break
    return loss


@kernel
def fused_sweep(accumulate: Callable[..., float], context: Any, w: np.ndarray, plan: Plan) -> float:
    """Plain one-row SGD: the objective's kernel adds each gradient straight into the weights."""
    loss = 0.0
    for k in range(len(plan.steps)):
        loss += accumulate(context, w, plan.rows[k : k + 1], -plan.steps[k], w)
    return loss
