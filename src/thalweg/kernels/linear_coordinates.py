"""Derivatives and moves of a linear model's single weights, over cached scores."""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.coordinates import Terms
from thalweg.kernels.linear import BLOCK, MULTINOMIAL, Model, differentiate
from thalweg.kernels.runtime.jit import kernel, routine


class Cache(NamedTuple):
    model: Model
    scores: np.ndarray
    starts: np.ndarray  # with the next two, the data by column; the intercept's is all ones
    rows: np.ndarray
    values: np.ndarray
    loss: np.ndarray  # one number: of the present weight's rows


@routine
def _moved(cache: Cache, index: int, change: float) -> tuple[float, float, float]:
    """Move one weight in the scores; then its rows' part of the mean loss, and of two derivatives in it."""
    model, scores, K = cache.model, cache.scores, cache.model.outputs
    (column, k), loss, first, second = divmod(index, K), 0.0, 0.0, 0.0
    for start in range(cache.starts[column], cache.starts[column + 1], BLOCK):
        block, values = cache.rows[start : min(start + BLOCK, cache.starts[column + 1])], cache.values[start:]
        for r in range(len(block)):
            scores[block[r] * K + k] += change * values[r]
            for output in range(K):
                model.scores[r * K + output] = scores[block[r] * K + output]
        loss += differentiate(model, block)
        for r in range(len(block)):
            curvature = model.curvatures[r * K + k]
            if model.loss == MULTINOMIAL:
                curvature *= (1 - curvature) * (model.weights[block[r]] if len(model.weights) else 1.0)
            first += model.scores[r * K + k] * values[r]
            second += curvature * values[r] ** 2
    return loss / len(model.targets), first / len(model.targets), second / len(model.targets)


@kernel
def derivatives(cache: Cache, index: int, terms: Terms) -> None:
    cache.loss[0], terms.slopes[0], terms.curvatures[0] = _moved(cache, index, 0.0)


@kernel
def move(cache: Cache, index: int, terms: Terms) -> None:
    before, cache.loss[0] = cache.loss[0], _moved(cache, index, np.float64(terms.changes[0]))[0]
    terms.rises[0] += cache.loss[0] - before
