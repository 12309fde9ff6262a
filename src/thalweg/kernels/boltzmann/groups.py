"""Probabilities and draws of one row of a layer, from its logits."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.kernels.bits import mixed
from thalweg.kernels.functions import exp, softplus_and_sigmoid
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.vector import if_less, total
from thalweg.kernels.runtime.views import padded, span, width, zero

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment


class Groups(NamedTuple):
    units: int
    edges: np.ndarray  # where each group starts, and the last one ends; empty if all are single units
    # In a tree, state j is the path that turns as j's binary digits do. Unit j is the node of its last right turn.
    are_trees: bool
    scratch: np.ndarray  # for a row, in whole vectors


@routine
def normalise(groups: Groups, logits: np.ndarray) -> float:
    """Turn the logits of states into probabilities. Returns the log of the normalising constant."""
    cells, result = span(logits, 0, groups.units), 0.0
    if not len(groups.edges):
        terms, sums = span(groups.scratch, 0, groups.units), zero(cells)
        for i in range(len(cells)):
            terms[i], cells[i] = softplus_and_sigmoid(cells[i])
            sums += terms[i]  # read back, which drops the lanes past the last unit
        return total(sums)
    for g in range(len(groups.edges) - 1):
        own, top = logits[groups.edges[g] : groups.edges[g + 1]], 0.0
        for logit in own:
            top = max(top, logit)
        for unit in range(len(own)):
            own[unit] -= top
        groups.scratch[g] = -top  # the logit of state 0
        result += top
    first_states = span(groups.scratch, 0, len(groups.edges) - 1)
    for i in range(len(cells)):
        cells[i] = exp(cells[i])
    for i in range(len(first_states)):
        first_states[i] = exp(first_states[i])
    for g in range(len(groups.edges) - 1):
        own, constant = logits[groups.edges[g] : groups.edges[g + 1]], groups.scratch[g]
        for weight in own:
            constant += weight
        for unit in range(len(own)):
            own[unit] /= constant
        result += math.log(constant)
    return result


@routine
def draw(groups: Groups, chances: np.ndarray, stream: np.ndarray, out: np.ndarray) -> None:
    """Set `out` to zeros and ones. `stream` holds the position of a SplitMix64 generator."""
    count = len(groups.edges) - 1 if len(groups.edges) else groups.units
    uniforms, position = groups.scratch, stream[0]
    for i in range(count):
        uniforms[i] = np.int32(mixed(position + np.uint64(i) * _GOLDEN_GAMMA) >> np.uint64(40)) * 2.0**-24
    stream[0] = position + np.uint64(count) * _GOLDEN_GAMMA
    if not len(groups.edges):
        for i in range(-(-count // width(out))):
            span(out, 0, count)[i] = if_less(padded(uniforms, 0)[i], span(chances, 0, count)[i], 1.0, 0.0)
        return
    for g in range(count):
        left = uniforms[g]
        for unit in range(np.uint64(groups.edges[g]), np.uint64(groups.edges[g + 1])):
            after = left - chances[unit]
            out[unit] = (left >= 0) & (after < 0)
            left = after


@inline
def to_paths(groups: Groups, logits: np.ndarray) -> None:
    """A path's logit is the sum over the nodes where it turns right."""
    for g in range(len(groups.edges) - 1 if groups.are_trees else 0):
        own = logits[groups.edges[g] : groups.edges[g + 1]]
        for state in range(1, len(own) + 1):
            if state & (state - 1):
                own[state - 1] += own[(state & (state - 1)) - 1]


@inline
def to_nodes(groups: Groups, chances: np.ndarray) -> None:
    """A node is on in every path that turns right there."""
    for g in range(len(groups.edges) - 1 if groups.are_trees else 0):
        own = chances[groups.edges[g] : groups.edges[g + 1]]
        for state in range(len(own), 0, -1):
            if state & (state - 1):
                own[(state & (state - 1)) - 1] += own[state - 1]


@kernel
def normalise_rows(groups: Groups, logits: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(logits)):
        out[row] = normalise(groups, logits[row])


@kernel
def products(high: np.ndarray, low: np.ndarray, edges: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = the product over groups of 1 + the sum of high[i, d] low[d, j]. Rows of `low` are whole vectors."""
    size = low.shape[1]
    for j in range(size // width(low)):
        for i in range(len(high)):
            product = zero(padded(out, 0)) + 1.0
            for g in range(len(edges) - 1):
                first = np.uint64(edges[g])
                factor = 1.0 + high[i, first] * padded(low, edges[g] * size)[j]
                for d in range(edges[g] + 1, edges[g + 1]):
                    factor += high[i, np.uint64(d)] * padded(low, d * size)[j]
                product *= factor
            padded(out, i * size)[j] = product
