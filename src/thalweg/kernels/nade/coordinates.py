"""Derivatives and moves of single coordinates, over cached logits.

A coordinate touches the logits of some rows from some column on. It is a bias or direct weight, which adds to them;
an output weight of the hidden unit whose inputs are cached; or an input weight of that unit.
"""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.coordinates import Terms
from thalweg.kernels.functions import cross_entropy, sigmoid
from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.vector import filled, total
from thalweg.kernels.runtime.views import padded, span

ADDITIVE, OUTPUT, INPUT = range(3)


class Cache(NamedTuple):
    """The first three are (rows, D), and every row is followed by a vector's worth of padding."""

    targets: np.ndarray
    logits: np.ndarray
    inputs: np.ndarray
    output_weights: np.ndarray
    sums: np.ndarray  # scratch, like two rows
    rows: np.ndarray  # those with a 1 in each column in turn, and then all
    groups: np.ndarray  # for each: its kind, its first column and how many, and where its rows start and stop


@kernel
def load_unit(cache: Cache, weights: np.ndarray, bias: float) -> None:
    for row in range(len(cache.inputs)):
        inputs, targets, so_far = cache.inputs[row], cache.targets[row], bias
        for d in range(len(weights)):
            inputs[d] = so_far
            so_far += targets[d] * weights[d]


@kernel
def derivatives(cache: Cache, group: int, terms: Terms) -> None:
    """The curvature is Gauss-Newton's."""
    kind, first, size, first_row, last_row = cache.groups[group]
    slopes, curvatures = padded(cache.sums, 0), padded(cache.sums, cache.sums.shape[1])
    V, share = span(cache.output_weights, first, size), 1 / len(cache.logits)
    for i in range(len(V)):
        slopes[i], curvatures[i] = 0.0, 0.0
    for row in cache.rows[first_row:last_row]:
        start = row * cache.logits.shape[1] + first
        for i in range(len(V)):
            p = sigmoid(padded(cache.logits, start)[i])
            rate = filled(p, 1.0) if kind == ADDITIVE else sigmoid(padded(cache.inputs, start)[i])
            if kind == INPUT:
                rate = V[i] * (rate - rate * rate)
            slopes[i] += (p - padded(cache.targets, start)[i]) * rate
            curvatures[i] += (p - p * p) * rate * rate
    terms.slopes[0], terms.curvatures[0] = 0, 0
    for i in range(len(V)):
        if kind == INPUT:
            terms.slopes[0] += share * total(slopes[i])
            terms.curvatures[0] += share * total(curvatures[i])
        else:
            padded(terms.slopes, 0)[i], padded(terms.curvatures, 0)[i] = share * slopes[i], share * curvatures[i]


@kernel
def move(cache: Cache, group: int, terms: Terms) -> None:
    kind, first, size, first_row, last_row = cache.groups[group]
    rises, changes = padded(cache.sums, 0), span(cache.sums, cache.sums.shape[1], size)
    V, share = span(cache.output_weights, first, size), 1 / len(cache.logits)
    for i in range(len(V)):
        rises[i], changes[i] = 0.0, filled(V[i], terms.changes[0]) if kind == INPUT else padded(terms.changes, 0)[i]
        if kind == OUTPUT:
            V[i] += changes[i]
    for row in cache.rows[first_row:last_row]:
        start = row * cache.logits.shape[1] + first
        logits, inputs = padded(cache.logits, start), padded(cache.inputs, start)
        for i in range(len(V)):
            shift = changes[i] if kind == ADDITIVE else sigmoid(inputs[i])
            if kind == OUTPUT:
                shift *= changes[i]
            elif kind == INPUT:
                inputs[i] += changes[i]
                shift = V[i] * (sigmoid(inputs[i]) - shift)
            target, before = padded(cache.targets, start)[i], logits[i]
            logits[i] = before + shift
            rises[i] += cross_entropy(before + shift, target)[0] - cross_entropy(before, target)[0]
    for i in range(len(V)):
        if kind == INPUT:
            terms.rises[0] += share * total(rises[i])
        else:
            padded(terms.rises, 0)[i] += share * rises[i]
