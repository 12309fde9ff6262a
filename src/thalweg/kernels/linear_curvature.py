"""The curvature of linear models: products, the matrix, its diagonal, and bounds."""

import numpy as np

from thalweg.kernels.linear import BLOCK, MULTINOMIAL, Model, add_rows, differentiate, predict
from thalweg.kernels.matrix import add_tail, entries, entry
from thalweg.kernels.runtime.jit import inline, kernel


@kernel
def store_curvatures(model: Model, w: np.ndarray, rows: np.ndarray, second: np.ndarray) -> float:
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        predict(model, w, block, model.scores)
        differentiate(model, block)
        for r in range(len(block)):
            for k in range(model.outputs):
                second[block[r], k] = model.curvatures[r * model.outputs + k]
    return 0.0


@inline
def bend_scores(model: Model, row: int, second: np.ndarray, moves: np.ndarray) -> None:
    """Multiply a change in one row's scores by the loss's Hessian in them, given its stored curvatures."""
    mean, weight = 0.0, 1.0
    if model.loss == MULTINOMIAL:  # diag(p) - p p'
        weight = model.weights[row] if len(model.weights) else 1.0
        for k in range(model.outputs):
            mean += second[k] * moves[k]
    for k in range(model.outputs):
        moves[k] = weight * second[k] * (moves[k] - mean)


@kernel
def add_products(
    model: Model, second: np.ndarray, v: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray
) -> float:
    K, moves = model.outputs, model.scores
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        predict(model, v, block, moves)
        for r in range(len(block)):
            bend_scores(model, block[r], second[block[r]], moves[r * K :])
        add_rows(model, block, moves, scale, out, False)
    return 0.0


@kernel
def add_gram(model: Model, second: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """For one output: add the upper triangle of the Hessian of the weights and the intercept to the square `out`."""
    size = model.features + model.intercept
    for row in rows:
        positions, weight = entries(model.X, row), scale * second[row, 0]
        for position in positions:
            j, value = entry(model.X, row, position)
            target = out[j * size : (j + 1) * size]
            add_tail(model.X, row, position, weight * value, target)
            if model.intercept:
                target[model.features] += weight * value
        if model.intercept:
            out[size * size - 1] += weight
    return 0.0


@kernel
def add_diagonal(model: Model, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """Add the diagonal of the rows' Hessians."""
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        predict(model, w, block, model.scores)
        differentiate(model, block)
        for k in range(len(block) * model.outputs if model.loss == MULTINOMIAL else 0):
            weight = model.weights[block[k // model.outputs]] if len(model.weights) else 1.0
            model.curvatures[k] *= weight * (1 - model.curvatures[k])
        add_rows(model, block, model.curvatures, scale, out, True)
    return 0.0


@kernel
def column_squares(model: Model, rows: np.ndarray, counts: np.ndarray, squares: np.ndarray) -> None:
    for row in rows:
        for position in entries(model.X, row):
            j, value = entry(model.X, row, position)
            counts[np.uint64(j)] += value != 0
            squares[np.uint64(j)] += value * value


@kernel
def row_lengths(model: Model, metric: np.ndarray, out: np.ndarray) -> None:
    """The rows' squared lengths, in the metric unless it is empty."""
    for row in range(len(out)):
        length = 0.0
        for position in entries(model.X, row):
            j, value = entry(model.X, row, position)
            length += value * value * (metric[np.uint64(j)] if len(metric) else 1.0)
        out[row] = length
