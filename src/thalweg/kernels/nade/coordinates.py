"""Derivatives and moves of single coordinates, over cached logits.

A coordinate touches the logits of some rows from some column on. It is a bias or direct weight, which adds to them;
an output weight of the hidden unit whose inputs are cached; or an input weight of that unit.
"""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.functions import cross_entropy, sigmoid
from thalweg.kernels.jit import kernel
from thalweg.kernels.vector import filled
from thalweg.kernels.views import padded, span

ADDITIVE, OUTPUT, INPUT = range(3)


class Cache(NamedTuple):
    """All but the last are (rows, D), and every row is followed by a vector's worth of padding."""

    targets: np.ndarray
    logits: np.ndarray
    inputs: np.ndarray
    output_weights: np.ndarray


@kernel
def derivatives(cache: Cache, kind: int, rows: np.ndarray, first: int, size: int, out: np.ndarray) -> None:
    """Add, for each column, the derivative to out[0] and the Gauss-Newton curvature to out[1]."""
    slopes, curvatures, V = padded(out, 0), padded(out, out.shape[1]), span(cache.output_weights, first, size)
    for row in rows:
        start = row * cache.logits.shape[1] + first
        for i in range(len(V)):
            p = sigmoid(padded(cache.logits, start)[i])
            rate = filled(p, 1.0) if kind == ADDITIVE else sigmoid(padded(cache.inputs, start)[i])
            if kind == INPUT:
                rate = V[i] * (rate - rate * rate)
            slopes[i] += (p - padded(cache.targets, start)[i]) * rate
            curvatures[i] += (p - p * p) * rate * rate


@kernel
def move(cache: Cache, kind: int, rows: np.ndarray, first: int, changes: np.ndarray, out: np.ndarray) -> None:
    """Apply each column's change, and add its change in the loss to out[0]."""
    rises, change = padded(out, 0), span(changes, 0, len(changes))
    for row in rows:
        start = row * cache.logits.shape[1] + first
        logits, inputs = padded(cache.logits, start), padded(cache.inputs, start)
        for i in range(len(change)):
            shift = change[i] if kind == ADDITIVE else sigmoid(inputs[i])
            if kind == OUTPUT:
                shift *= change[i]
            elif kind == INPUT:
                inputs[i] += change[i]
                shift = span(cache.output_weights, first, len(changes))[i] * (sigmoid(inputs[i]) - shift)
            target, before = padded(cache.targets, start)[i], logits[i]
            logits[i] = before + shift
            rises[i] += cross_entropy(before + shift, target)[0] - cross_entropy(before, target)[0]
