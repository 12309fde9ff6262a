"""Linear models. Dense and sparse rows differ only in `row_dot`, `add_row` and `entry`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from thalweg.kernels.functions import exp, softplus_and_sigmoid
from thalweg.kernels.jit import OPTIONS, inline, kernel, routine
from thalweg.kernels.vector import Vector, filled, if_less, total
from thalweg.kernels.views import padded, span, width, zero

LOSSES = ("square", "hinge", "squared_hinge", "logistic", "multinomial")
SQUARE, HINGE, SQUARED_HINGE, LOGISTIC, MULTINOMIAL = range(5)
BLOCK = 32  # rows whose losses are computed together; few enough to stay in cache for the gradient


class SparseRows(NamedTuple):
    values: np.ndarray
    columns: np.ndarray  # unsigned, so that indexing needs no test for a negative
    starts: np.ndarray


class Model(NamedTuple):
    """The flat vector is the weights (features x outputs), then the intercepts if there are any."""

    X: Any  # a C-contiguous matrix, or SparseRows
    targets: np.ndarray  # a value, a sign, or a class number
    weights: np.ndarray  # of the rows, with mean 1; empty if they are equal
    loss: int
    features: int
    outputs: int
    intercept: bool
    scores: np.ndarray  # scratch, (BLOCK, outputs): scores in, derivatives out
    curvatures: np.ndarray  # scratch, like scores: second derivatives, or class probabilities
    scratch: np.ndarray


def row_dot(X: Any, i: int, w: np.ndarray) -> float:
    raise NotImplementedError


def add_row(X: Any, i: int, scale: float, out: np.ndarray, squared: bool) -> None:
    raise NotImplementedError


def entries(X: Any, i: int) -> range:
    raise NotImplementedError


def entry(X: Any, i: int, position: int) -> tuple[int, float]:
    raise NotImplementedError


def _by_storage(function: Any, dense: Any, sparse: Any) -> None:
    overload(function, strict=False, jit_options={"forceinline": True, **OPTIONS})(
        lambda *arguments: dense if hasattr(arguments[0], "ndim") else sparse
    )


def _dense_dot(X: Any, i: int, w: np.ndarray) -> float:
    row, weights = span(X, i * X.shape[1], X.shape[1]), span(w, 0, X.shape[1])
    products = zero(row)
    for k in range(len(row)):
        products += row[k] * weights[k]
    return total(products)


def _sparse_dot(X: Any, i: int, w: np.ndarray) -> float:
    start, stop = np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])
    even, odd, one = 0.0, 0.0, np.uint64(1)  # two sums halve the chain of dependent additions
    while start + one < stop:
        even += X.values[start] * w[X.columns[start]]
        odd += X.values[start + one] * w[X.columns[start + one]]
        start += one + one
    return even + odd + (X.values[start] * w[X.columns[start]] if start < stop else 0.0)


def _dense_add(X: Any, i: int, scale: float, out: np.ndarray, squared: bool) -> None:
    row, target = span(X, i * X.shape[1], X.shape[1]), span(out, 0, X.shape[1])
    for k in range(len(row)):
        target[k] += scale * (row[k] * row[k] if squared else row[k])


def _sparse_add(X: Any, i: int, scale: float, out: np.ndarray, squared: bool) -> None:
    for position in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
        value = X.values[position]
        out[X.columns[position]] += scale * (value * value if squared else value)


_by_storage(row_dot, _dense_dot, _sparse_dot)
_by_storage(add_row, _dense_add, _sparse_add)
_by_storage(entries, lambda X, i: range(X.shape[1]), lambda X, i: range(X.starts[i], X.starts[i + 1]))
_by_storage(entry, lambda X, i, k: (k, X[i, k]), lambda X, i, k: (np.int64(X.columns[k]), X.values[k]))


@routine
def predict(model: Model, w: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    K, intercepts = model.outputs, model.features * model.outputs
    if K == 1:
        for r in range(len(rows)):
            out[r] = row_dot(model.X, rows[r], w) + (w[intercepts] if model.intercept else 0.0)
        return
    for r in range(len(rows)):
        scores = span(out, r * K, K)
        for k in range(len(scores)):
            score = span(w, intercepts, K)[k] if model.intercept else zero(scores)
            for position in entries(model.X, rows[r]):
                j, value = entry(model.X, rows[r], position)
                score += value * span(w, j * K, K)[k]
            scores[k] = score


@routine
def add_rows(model: Model, rows: np.ndarray, factors: np.ndarray, scale: float, out: np.ndarray, squared: bool) -> None:
    """The transpose of `predict`; with `squared`, of the squares of the features."""
    K, intercepts = model.outputs, model.features * model.outputs
    for r in range(len(rows)):
        if K == 1 and factors[r] != 0:
            add_row(model.X, rows[r], scale * factors[r], out, squared)
        elif K > 1:
            factor = span(factors, r * K, K)
            for position in entries(model.X, rows[r]):
                j, value = entry(model.X, rows[r], position)
                target = span(out, j * K, K)
                for k in range(len(target) if value else 0):
                    target[k] += scale * (value * value if squared else value) * factor[k]
        for k in range(K if model.intercept else 0):
            out[intercepts + k] += scale * factors[r * K + k]


@inline
def scalar_loss(kind: int, score: Vector, target: Vector) -> tuple[Vector, Vector, Vector]:
    """The loss and its first two derivatives in the score."""
    if kind == LOGISTIC:
        loss, miss = softplus_and_sigmoid(-target * score)
        return loss, -target * miss, miss - miss * miss
    if kind == SQUARE:
        return 0.5 * (score - target) * (score - target), score - target, filled(score, 1.0)
    shortfall = 1.0 - target * score
    shortfall, active = if_less(shortfall, 0.0, 0.0, shortfall), if_less(0.0, shortfall, 1.0, 0.0)
    if kind == HINGE:
        return shortfall, -target * active, filled(score, 0.0)
    return shortfall * shortfall, -2.0 * target * shortfall, 2.0 * active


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
        loss, first, second = scalar_loss(model.loss, scores[i], targets[i])
        padded(model.scratch, 2 * spare)[i] = weights[i] * loss
        scores[i], padded(model.curvatures, 0)[i] = weights[i] * first, weights[i] * second
    result = 0.0
    for r in range(len(rows)):
        result += model.scratch[2 * spare + r]
    return result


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
