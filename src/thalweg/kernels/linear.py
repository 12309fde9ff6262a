"""Losses and derivatives of linear models."""

import math
from typing import Any, NamedTuple

import numpy as np

from thalweg.kernels.functions import exp, softplus_and_sigmoid
from thalweg.kernels.matrix import add_row, entries, entry, fetch, row_dot
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.machine import prefetch
from thalweg.kernels.runtime.vector import Vector, if_less, total
from thalweg.kernels.runtime.views import padded, span, width, zero

SQUARE, HUBER, POISSON, HINGE, SQUARED_HINGE, LOGISTIC, MULTINOMIAL = range(7)
BLOCK = 32  # rows whose losses are computed together; few enough to stay in cache for the gradient


class Model(NamedTuple):
    """The flat vector is the weights (features x outputs), then the intercepts if there are any."""

    X: Any  # a C-contiguous matrix, or SparseRows
    targets: np.ndarray  # a value, a sign, or a class number
    weights: np.ndarray  # of the rows, with mean 1; empty if they are equal
    loss: int
    delta: float  # where the Huber loss turns straight
    features: int
    outputs: int
    intercept: bool
    scores: np.ndarray  # scratch, (BLOCK, outputs): scores in, derivatives out
    curvatures: np.ndarray  # scratch, like scores: second derivatives, or class probabilities
    scratch: np.ndarray
    spare: np.ndarray  # scratch, (BLOCK + outputs,)
    spare_rows: np.ndarray  # scratch, (BLOCK,)


@inline
def _add_scores(model: Model, row: int, w: np.ndarray, scale: float, out: np.ndarray, first: int) -> None:
    K = model.outputs
    if K == 1:
        out[first] += scale * row_dot(model.X, row, w)
    else:
        _add_many_scores(model, row, w, scale, out, first)


@routine
def _add_many_scores(model: Model, row: int, w: np.ndarray, scale: float, out: np.ndarray, first: int) -> None:
    K = model.outputs
    scores = span(out, first, K)
    for k in range(len(scores)):
        score = zero(scores)
        for position in entries(model.X, row):
            j, value = entry(model.X, row, position)
            score += value * span(w, j * K, K)[k]
        scores[k] += scale * score


@inline
def _start_scores(model: Model, w: np.ndarray, out: np.ndarray, first: int) -> None:
    for k in range(model.outputs):
        out[first + k] = w[model.features * model.outputs + k] if model.intercept else 0.0


@routine
def predict(model: Model, w: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for r in range(len(rows)):
        _start_scores(model, w, out, r * model.outputs)
        _add_scores(model, rows[r], w, 1.0, out, r * model.outputs)


@inline
def row_scores(model: Model, row: int, u: np.ndarray, a: float, drift: np.ndarray, b: float) -> None:
    """One row's scores under the weights a u + b drift and the intercepts of u."""
    _start_scores(model, u, model.scores, 0)
    _add_scores(model, row, u, a, model.scores, 0)
    if b:
        _add_scores(model, row, drift, b, model.scores, 0)


@inline
def fetch_row(model: Model, rows: np.ndarray, position: int, further: int) -> None:
    if position + further < len(rows):
        prefetch(model.targets, rows[position])
        fetch(model.X, rows[position], rows[position + further])


@inline
def add_weights(
    model: Model, row: int, factors: np.ndarray, first: int, scale: float, out: np.ndarray, squared: bool
) -> None:
    """Add the outer product of a row (or of its squares) and factors[first : first + outputs] to the weights."""
    if model.outputs > 1:
        _add_many_weights(model, row, factors, first, scale, out, squared)
    elif factors[first] != 0:
        add_row(model.X, row, scale * factors[first], out, squared)


@routine
def _add_many_weights(
    model: Model, row: int, factors: np.ndarray, first: int, scale: float, out: np.ndarray, squared: bool
) -> None:
    K = model.outputs
    for position in entries(model.X, row):
        j, value = entry(model.X, row, position)
        target = span(out, j * K, K)
        for k in range(len(target) if value else 0):
            target[k] += scale * (value * value if squared else value) * span(factors, first, K)[k]


@routine
def add_rows(model: Model, rows: np.ndarray, factors: np.ndarray, scale: float, out: np.ndarray, squared: bool) -> None:
    """The transpose of `predict`."""
    K = model.outputs
    for r in range(len(rows)):
        add_weights(model, rows[r], factors, r * K, scale, out, squared)
    for k in range(K if model.intercept else 0):
        column_sum = 0.0
        for r in range(len(rows)):
            column_sum += factors[r * K + k]
        out[model.features * K + k] += scale * column_sum


@inline
def scalar_loss(model: Model, score: Vector, target: Vector) -> tuple[Vector, Vector, Vector]:
    """The loss and its first two derivatives in the score."""
    kind = model.loss
    if kind == LOGISTIC:
        loss, miss = softplus_and_sigmoid(-target * score)
        return loss, -target * miss, miss - miss * miss
    if kind == SQUARE:
        return 0.5 * (score - target) * (score - target), score - target, 0.0 * score + 1.0
    if kind == HUBER:
        error, delta = score - target, model.delta
        slope = if_less(abs(error), delta, error, if_less(error, 0.0, -delta, delta))
        return slope * (error - 0.5 * slope), slope, if_less(abs(error), delta, 1.0, 0.0)
    if kind == POISSON:
        mean = exp(score)
        return mean - target * score, mean - target, mean
    shortfall = 1.0 - target * score
    shortfall, active = if_less(shortfall, 0.0, 0.0, shortfall), if_less(0.0, shortfall, 1.0, 0.0)
    if kind == HINGE:
        return shortfall, -target * active, 0.0 * score
    if kind == SQUARED_HINGE:
        return shortfall * shortfall, -2.0 * target * shortfall, 2.0 * active
    return math.nan * score, math.nan * score, math.nan * score


@routine
def _softmax_losses(model: Model, rows: np.ndarray) -> float:
    K, result = model.outputs, 0.0
    for r in range(len(rows)):
        scores, label = model.scores[r * K : (r + 1) * K], int(model.targets[rows[r]])
        top, weight = scores[0], model.weights[rows[r]] if len(model.weights) else 1.0
        for score in scores:
            top = max(top, score)
        errors, chances, normaliser = span(scores, 0, K), span(model.curvatures, r * K, K), 0.0
        for k in range(len(errors)):
            chances[k] = exp(errors[k] - top)
            normaliser += total(chances[k])
        result += weight * (math.log(normaliser) + top - scores[label])
        for k in range(len(errors)):
            chances[k] *= 1 / normaliser
            errors[k] = weight * chances[k]
        scores[label] -= weight
    return result


@routine
def differentiate(model: Model, rows: np.ndarray) -> float:
    """Turn `model.scores` into weighted derivatives, fill `model.curvatures`, and return the sum of the losses."""
    if model.loss == MULTINOMIAL:
        return _softmax_losses(model, rows)
    spare = len(model.scratch) // 3
    for r in range(len(rows)):
        model.scratch[r] = model.targets[rows[r]]
        model.scratch[spare + r] = model.weights[rows[r]] if len(model.weights) else 1.0
    scores, targets, weights = padded(model.scores, 0), padded(model.scratch, 0), padded(model.scratch, spare)
    for i in range((len(rows) - 1) // width(model.scores) + 1):
        loss, first, second = scalar_loss(model, scores[i], targets[i])
        padded(model.scratch, 2 * spare)[i] = weights[i] * loss
        scores[i], padded(model.curvatures, 0)[i] = weights[i] * first, weights[i] * second
    result = 0.0
    for r in range(len(rows)):
        result += model.scratch[2 * spare + r]
    return result


@inline
def row_derivative(model: Model, rows: np.ndarray) -> float:
    """`differentiate` for one row, without the wait for a whole vector.

    Only a multinomial loss is returned. Any other is far cheaper to total later, for a block of rows.
    """
    if model.loss == MULTINOMIAL:
        return _softmax_losses(model, rows)
    score, target = np.float64(model.scores[0]), np.float64(model.targets[rows[0]])
    is_logistic = model.loss == LOGISTIC  # the compiler would not drop that loss's logarithm
    first = -target / (1 + math.exp(target * score)) if is_logistic else scalar_loss(model, score, target)[1]
    model.scores[0] = first * (model.weights[rows[0]] if len(model.weights) else 1.0)
    return 0.0


@kernel
def accumulate(model: Model, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """Add `scale` times the rows' gradients to `out`, unless it is empty, and return the sum of their losses."""
    loss = 0.0
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        predict(model, w, block, model.scores)
        loss += differentiate(model, block)
        if len(out):
            add_rows(model, block, model.scores, scale, out, False)
    return loss


@kernel
def accumulate_moments(
    model: Model, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray
) -> float:
    loss = 0.0
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        predict(model, w, block, model.scores)
        loss += differentiate(model, block)
        add_rows(model, block, model.scores, scale, out, False)
        for k in range(len(block) * model.outputs):
            model.scores[k] *= model.scores[k]
        add_rows(model, block, model.scores, scale, squares, True)
    return loss


@kernel
def all_scores(model: Model, w: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    predict(model, w, rows, out)


@kernel
def to_errors(model: Model, rows: np.ndarray, scores: np.ndarray) -> float:
    """`differentiate` in place, for the scores of any number of rows."""
    K, loss = model.outputs, 0.0
    for start in range(0, len(rows), BLOCK):
        block, own = rows[start : start + BLOCK], scores[start * K : (start + BLOCK) * K]
        for k in range(len(own)):
            model.scores[k] = own[k]
        loss += differentiate(model, block)
        for k in range(len(own)):
            own[k] = model.scores[k]
    return loss
