"""The inner loop of coordinate descent.

As in `sweep`, the objective's kernels come in as function pointers, and the same loop serves objectives written in
Python when it is run uncompiled.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.views import padded_size
from thalweg.kernels.sweep import shrunk

_MOST_HALVINGS = 30
FINISHED, SPENT, DIVERGED = range(3)


class Groups(NamedTuple):
    """Sets of coordinates that do not interact, so that moving them together equals moving them in turn."""

    numbers: np.ndarray  # by which the objective knows them
    starts: np.ndarray
    sizes: np.ndarray
    strides: np.ndarray
    costs: np.ndarray  # of the derivatives or of a move, in row-gradients

    def taken(self, chosen: np.ndarray | slice) -> "Groups":
        return Groups(*(array[chosen] for array in self))


class Terms(NamedTuple):
    """For each coordinate of the present group, and then a vector's worth of padding."""

    slopes: np.ndarray  # from `derivatives`: of the mean loss
    curvatures: np.ndarray  # likewise, and not negative
    changes: np.ndarray  # for `move` to make
    rises: np.ndarray  # `move` adds each one's change in the mean loss
    steps: np.ndarray
    values: np.ndarray  # where the moves so far have left it
    growths: np.ndarray  # of its step, for the next sweep


def new_terms(size: int, dtype: DTypeLike) -> Terms:
    return Terms(*np.zeros((len(Terms._fields), size + padded_size(1, dtype)), dtype))


class Cached(NamedTuple):
    """Groups over one cache. Each function takes (context, a group's number, terms)."""

    groups: Groups
    context: Any
    derivatives: Callable[..., None]
    move: Callable[..., None]


class Descent(NamedTuple):
    x: np.ndarray
    remembered: np.ndarray  # the step that last worked for each coordinate
    l1: np.ndarray
    l2: np.ndarray
    bounds: np.ndarray  # the lower ones, then the upper; or empty
    fixed_step: float  # if not 0; any other step is halved until the objective falls
    is_newton: bool  # whether a step is one over the curvature
    damping: float
    is_pooled: bool  # whether a group's moves stand or fall together
    noise: float  # of the objective's value


@kernel
def _start(descent: Descent, own: slice, terms: Terms) -> bool:
    """Says whether the slopes are finite."""
    x, l2, is_finite = descent.x[own], descent.l2[own], True
    for i in range(len(x)):
        terms.slopes[i] += l2[i] * x[i]
        newton = 1 / (terms.curvatures[i] + l2[i] + descent.damping)
        terms.steps[i] = newton if descent.is_newton else descent.fixed_step or descent.remembered[own][i]
        terms.values[i], terms.rises[i], terms.growths[i] = x[i], 0, 1
        is_finite &= math.isfinite(terms.slopes[i])
    return is_finite


@kernel
def _propose(descent: Descent, own: slice, terms: Terms) -> bool:
    """Says whether anything would move."""
    x, l1, moves = descent.x[own], descent.l1[own], False
    for i in range(len(x)):
        target, before = x[i] - terms.steps[i] * terms.slopes[i], terms.values[i]
        terms.values[i] = shrunk(target, terms.steps[i] * l1[i])
        if len(descent.bounds):
            lower, upper = descent.bounds[: len(descent.x)][own][i], descent.bounds[len(descent.x) :][own][i]
            terms.values[i] = min(max(terms.values[i], lower), upper)
        terms.changes[i] = terms.values[i] - before
        moves |= terms.changes[i] != 0
    return moves


@kernel
def _judge(descent: Descent, own: slice, terms: Terms, halvings: int) -> bool:
    """Halve the steps that were too long, and say whether none was. A first try that fell far is doubled for later."""
    x, l1, l2, stands = descent.x[own], descent.l1[own], descent.l2[own], True
    pooled_rise, pooled_promise = 0.0, 0.0
    for turn in range(0 if descent.is_pooled else 1, 2):
        for i in range(len(x)):
            change = terms.values[i] - x[i]
            rise = terms.rises[i] + l1[i] * (abs(terms.values[i]) - abs(x[i])) + l2[i] * change * (x[i] + change / 2)
            promised = change**2 / max(terms.steps[i], 1e-30)  # on a parabola the best step brings half of this
            if not turn:
                pooled_rise, pooled_promise = pooled_rise + rise / len(x), pooled_promise + promised / len(x)
                continue
            if descent.is_pooled:
                rise, promised = pooled_rise, pooled_promise
            terms.growths[i] = 1 + (not halvings and rise + 0.7 * promised + descent.noise <= 0)
            if not (descent.fixed_step or rise + promised / 4 <= descent.noise):
                terms.steps[i], stands = terms.steps[i] / 2 * (halvings < _MOST_HALVINGS - 1), False
    return stands


@kernel
def _keep(descent: Descent, own: slice, terms: Terms) -> None:
    x, remembered = descent.x[own], descent.remembered[own]
    for i in range(len(x)):
        x[i] = terms.values[i]
        if terms.steps[i] > 0:
            remembered[i] = terms.steps[i] * terms.growths[i]


@kernel
def descend(
    derivatives: Callable[..., None],
    move: Callable[..., None],
    context: Any,
    groups: Groups,
    descent: Descent,
    terms: Terms,
    tally: np.ndarray,
) -> int:
    """Move each group in turn. `tally` counts the groups and the work done, and then gives the work allowed.

    If that is spent, the cache is left out of step with the weights.
    """
    for g in range(len(groups.numbers)):
        start, stride, cost = groups.starts[g], groups.strides[g], groups.costs[g]
        own = slice(start, start + groups.sizes[g] * stride, stride)
        if tally[1] + cost > tally[2]:
            return SPENT
        tally[1] += cost
        derivatives(context, groups.numbers[g], terms)
        if not _start(descent, own, terms):
            return DIVERGED
        for halvings in range(_MOST_HALVINGS + 1):
            if not _propose(descent, own, terms):
                break
            if tally[1] + cost > tally[2]:
                return SPENT
            tally[1] += cost
            move(context, groups.numbers[g], terms)
            if _judge(descent, own, terms, halvings):
                break
        _keep(descent, own, terms)
        tally[0] += 1
    return FINISHED
