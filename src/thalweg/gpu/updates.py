# mypy: allow-untyped-defs, allow-incomplete-defs
"""A whole update in one launch. Triton compiles the very rules that Numba does."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
import triton
import triton.language as tl

from thalweg.kernels import sweep
from thalweg.kernels.rules import Rule

_COORDINATES = 1024  # of one program


@triton.jit
def _sqrt(x):
    return tl.sqrt_rn(x)


@triton.jit
def _abs(x):
    return tl.abs(x)


@triton.jit
def _if_less(left, right, then, otherwise):
    return tl.where(left < right, then, otherwise)


@cache
def for_triton(function: Any) -> Any:
    """The same arithmetic, with Triton's operations in place of the vector ones."""
    names = {"__name__": __name__, "Vector": None, "np": np, "tl": tl, "sqrt": _sqrt, "abs": _abs, "if_less": _if_less}
    return triton.jit(FunctionType(function.__code__, names))


_shrunk = for_triton(sweep.shrunk)
_clipped = for_triton(sweep.clipped)


@triton.jit
def update(
    w, gradients, firsts, seconds, average, metric, penalty, bounds, size, terms, step, averaging, constants,
    RULE: tl.constexpr, SLOTS: tl.constexpr, AVERAGES: tl.constexpr, SCALED: tl.constexpr, BOUNDED: tl.constexpr,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """As the CPU's update, for a block of coordinates."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = i < size
    l1, l2 = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
    for term in range(terms):
        is_reached = i >= tl.load(penalty + 4 * term).to(tl.int32)
        l1 = tl.where(is_reached, tl.load(penalty + 4 * term + 2).to(tl.float32), l1)
        l2 = tl.where(is_reached, tl.load(penalty + 4 * term + 3).to(tl.float32), l2)
    x = tl.load(w + i, inside, 0.0)
    gradient = tl.load(gradients + i, inside, 0.0) + l2 * x
    tl.store(gradients + i, 0.0, inside)
    steps = tl.zeros((BLOCK,), tl.float32) + step
    if SCALED:
        steps *= tl.load(metric + i, inside, 0.0)
    first = tl.load(firsts + i, inside, 0.0) if SLOTS > 0 else x
    second = tl.load(seconds + i, inside, 0.0) if SLOTS > 1 else x
    change, gain, first, second = RULE(x, gradient, first, second, steps, constants)
    x = _shrunk(x + change, l1 * gain)
    if BOUNDED:
        lower, upper = tl.load(bounds + i, inside, 0.0), tl.load(bounds + size + i, inside, 0.0)
        x = _clipped(x, lower, upper)
    tl.store(w + i, x, inside)
    if SLOTS > 0:
        tl.store(firsts + i, first, inside)
    if SLOTS > 1:
        tl.store(seconds + i, second, inside)
    if AVERAGES:
        mean = tl.load(average + i, inside, 0.0)
        mean += averaging * (x - mean)
        if BOUNDED:
            mean = _clipped(mean, lower, upper)
        tl.store(average + i, mean, inside)


def update_for(rule: Rule) -> Callable[..., None]:
    def launch(buffers: sweep.Buffers, plan: sweep.Plan, k: int, rank: int) -> None:
        w, slots = buffers.w, buffers.slots
        second = plan.second_slots[k] if len(plan.second_slots) else 1
        averages, is_scaled, is_bounded = (
            len(array) > 0 for array in (buffers.average, buffers.metric, buffers.bounds)
        )
        update[(triton.cdiv(len(w), _COORDINATES),)](
            w,
            buffers.gradients,
            slots if rule.slots > 0 else w,  # `w` stands in for an array that is not used
            slots[second] if rule.slots > 1 else w,
            buffers.average if averages else w,
            buffers.metric if is_scaled else w,
            buffers.penalty,
            buffers.bounds if is_bounded else w,
            len(w),
            len(buffers.penalty),
            float(plan.steps[k]),
            float(plan.averaging[k]) if averages else 0.0,
            (*plan.constants[k].tolist(), 0.0),  # a tuple may not be empty
            for_triton(rule.apply),
            rule.slots,
            averages,
            is_scaled,
            is_bounded,
            _COORDINATES,
        )

    return launch
