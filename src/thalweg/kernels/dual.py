"""Coordinate ascent on the dual of a support vector machine (Hsieh et al. 2008)."""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.bits import mixed
from thalweg.kernels.linear import Model, fetch_row
from thalweg.kernels.matrix import add_row, row_dot
from thalweg.kernels.runtime.jit import inline, kernel

_LOOK_AHEAD = 4  # rows; a shuffled row is a cache miss


class Dual(NamedTuple):
    """The weights are the sum of alpha y x. The loss is max(0, 1 - margin), or its square."""

    alphas: np.ndarray
    most: np.ndarray  # of each alpha
    ridges: np.ndarray  # each alpha's own curvature, which the squared hinge has in place of a bound
    curvatures: np.ndarray  # with its row's squared length
    stiffness: float  # how far the intercept moves with the sum of alpha y, which must come to 0
    balance: np.ndarray  # one number: that sum


@inline
def _shuffle(rows: np.ndarray, count: int, seed: np.uint64) -> None:
    for i in range(count - 1):
        draw = mixed(seed + np.uint64(i)) >> np.uint64(32)
        j = i + np.int64((draw * np.uint64(count - i)) >> np.uint64(32))
        rows[i], rows[j] = rows[j], rows[i]


@kernel
def ascend(
    model: Model, dual: Dual, w: np.ndarray, rows: np.ndarray, tolerance: float, most_visits: float, seed: np.uint64
) -> int:
    """Sweep the rows until no slope is above `tolerance`, and return the visits made.

    A row drops out when its alpha is pressed against a bound more steeply than any moved in the sweep before.
    """
    count, visits, threshold = len(rows), 0, np.inf
    while count and visits + count <= most_visits:
        _shuffle(rows, count, mixed(seed + np.uint64(visits)))
        kept, steepest = 0, 0.0
        for position in range(count):
            fetch_row(model, rows[:count], position + _LOOK_AHEAD, _LOOK_AHEAD)
            row = rows[position]
            alpha, sign = dual.alphas[row], model.targets[row]
            score = row_dot(model.X, row, w) + (w[model.features] if model.intercept else 0.0)
            slope = sign * score - 1.0 + dual.ridges[row] * alpha
            new = min(max(alpha - slope / dual.curvatures[row], 0.0), dual.most[row])
            if new != alpha:
                dual.alphas[row], steepest = new, max(steepest, abs(slope))
                add_row(model.X, row, sign * (new - alpha), w, False)
                if model.intercept:
                    w[model.features] += dual.stiffness * sign * (new - alpha)
                    dual.balance[0] += sign * (new - alpha)
            if new != alpha or abs(slope) <= threshold:
                rows[kept], kept = row, kept + 1
        visits, count, threshold = visits + count, kept, steepest
        if model.intercept:  # the method of multipliers
            w[model.features] += dual.stiffness * dual.balance[0]
            steepest = max(steepest, abs(dual.stiffness * dual.balance[0]))
        if steepest <= tolerance:
            break
    return visits
