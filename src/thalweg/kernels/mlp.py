"""A multilayer perceptron: losses, gradients and curvature products. The last layer's loss is a linear model's."""

from typing import NamedTuple

import numba
import numpy as np

from thalweg.kernels.dense import Layer, add_outer, affine, pull_back
from thalweg.kernels.functions import sigmoid
from thalweg.kernels.linear import Model, differentiate
from thalweg.kernels.linear_curvature import bend_scores
from thalweg.kernels.matrix import add_row
from thalweg.kernels.runtime.blas import multiply
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.vector import Vector, filled, if_less
from thalweg.kernels.runtime.views import padded, span, width

ACTIVATIONS = ("relu", "tanh", "sigmoid")
RELU, TANH, SIGMOID = range(3)
BLOCK = 256  # rows at a time


class Network(NamedTuple):
    """The flat vector is each layer's weights (inputs x outputs), then each layer's biases.

    Layer i takes level i to level i + 1. The last four arrays hold a block of rows at every level.
    """

    head: Model
    gemm: int
    activation: int
    sizes: np.ndarray
    weight_starts: np.ndarray
    bias_starts: np.ndarray
    level_starts: np.ndarray
    values: np.ndarray
    errors: np.ndarray  # the loss's derivatives in each level's inputs
    value_rates: np.ndarray  # the rates of change of those two along a direction
    error_rates: np.ndarray


@numba.njit(inline="always")  # as a function of its own it could not return a slice without a reference count
def _level(net: Network, array: np.ndarray, level: int) -> np.ndarray:
    return array[net.level_starts[level] :]


@inline
def _slope(kind: int, h: Vector) -> Vector:
    """The activation's derivative, from its value."""
    return if_less(0.0, h, 1.0, 0.0) if kind == RELU else 1.0 - h * h if kind == TANH else h - h * h


@routine
def _times_slopes(net: Network, level: int, count: int, array: np.ndarray) -> None:
    values, target = padded(net.values, net.level_starts[level]), padded(array, net.level_starts[level])
    for i in range(-(-count * net.sizes[level] // width(array))):
        target[i] *= _slope(net.activation, values[i])


@inline
def _layer(net: Network, layer: int) -> Layer:
    return Layer(net.gemm, net.sizes[layer], net.sizes[layer + 1], net.weight_starts[layer], net.bias_starts[layer])


@inline
def _affine(net: Network, layer: int, count: int, inputs: np.ndarray, w: np.ndarray, outputs: np.ndarray) -> None:
    affine(_layer(net, layer), count, _level(net, inputs, layer), w, _level(net, outputs, layer + 1))


@inline
def _copy(source: np.ndarray, target: np.ndarray, size: int) -> None:
    for i in range(len(span(source, 0, size))):
        padded(target, 0)[i] = padded(source, 0)[i]


@routine
def forward(net: Network, w: np.ndarray, rows: np.ndarray) -> None:
    """Fill `values`, and the head's scores."""
    count, last, inputs = len(rows), len(net.sizes) - 1, padded(net.values, 0)
    for i in range(-(-count * net.sizes[0] // width(w))):
        inputs[i] = 0.0
    for r in range(count):
        add_row(net.head.X, rows[r], 1.0, net.values[r * net.sizes[0] :], False)
    for layer in range(last):
        _affine(net, layer, count, net.values, w, net.values)
        values = padded(net.values, net.level_starts[layer + 1])
        for i in range(-(-count * net.sizes[layer + 1] // width(w)) if layer + 1 < last else 0):
            if net.activation == RELU:
                values[i] = if_less(values[i], 0.0, 0.0, values[i])
            else:
                stretch = filled(values[i], 2.0 if net.activation == TANH else 1.0)
                values[i] = stretch * sigmoid(stretch * values[i]) - (stretch - 1.0)
    _copy(_level(net, net.values, last), net.head.scores, count * net.sizes[last])


@inline
def _pull_back(
    net: Network, layer: int, count: int, errors: np.ndarray, w: np.ndarray, keep: float, out: np.ndarray
) -> None:
    pull_back(_layer(net, layer), count, _level(net, errors, layer + 1), w, keep, _level(net, out, layer))


@inline
def _add_outer(
    net: Network,
    layer: int,
    count: int,
    inputs: np.ndarray,
    errors: np.ndarray,
    scale: float,
    out: np.ndarray,
    biases: bool,
) -> None:
    below, above = _level(net, inputs, layer), _level(net, errors, layer + 1)
    add_outer(_layer(net, layer), count, below, above, scale, out, biases)


@routine
def _backward(net: Network, w: np.ndarray, count: int) -> None:
    """Fill `errors`, from the head's derivatives."""
    last = len(net.sizes) - 1
    _copy(net.head.scores, _level(net, net.errors, last), count * net.sizes[last])
    for layer in range(last - 1, 0, -1):
        _pull_back(net, layer, count, net.errors, w, 0.0, net.errors)
        _times_slopes(net, layer, count, net.errors)


@routine
def _square(net: Network, count: int, array: np.ndarray) -> None:
    for level in range(len(net.sizes)):
        vectors = span(array, net.level_starts[level], count * net.sizes[level])
        for i in range(len(vectors)):
            vectors[i] *= vectors[i]


@routine
def _accumulate(
    net: Network, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray
) -> float:
    loss = 0.0
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        forward(net, w, block)
        loss += differentiate(net.head, block)
        if len(out):
            _backward(net, w, len(block))
            for layer in range(len(net.sizes) - 1):
                _add_outer(net, layer, len(block), net.values, net.errors, scale, out, True)
        if len(squares):  # the square of an outer product is the outer product of the squares
            _square(net, len(block), net.values)
            _square(net, len(block), net.errors)
            for layer in range(len(net.sizes) - 1):
                _add_outer(net, layer, len(block), net.values, net.errors, scale, squares, True)
    return loss


@kernel
def accumulate(net: Network, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """Add `scale` times the rows' gradients to `out`, unless it is empty, and return the sum of their losses."""
    return _accumulate(net, w, rows, scale, out, out[:0])


@kernel
def accumulate_moments(
    net: Network, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray, squares: np.ndarray
) -> float:
    return _accumulate(net, w, rows, scale, out, squares)


@kernel
def all_scores(net: Network, w: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    K = net.head.outputs
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        forward(net, w, block)
        for k in range(len(block) * K):
            out[start * K + k] = net.head.scores[k]


@routine
def _forward_rates(net: Network, w: np.ndarray, v: np.ndarray, count: int) -> None:
    last = len(net.sizes) - 1
    for layer in range(last):
        _affine(net, layer, count, net.values, v, net.value_rates)
        if layer:
            below, above = _level(net, net.value_rates, layer), _level(net, net.value_rates, layer + 1)
            weights = w[net.weight_starts[layer] :]
            multiply(
                net.gemm, count, net.sizes[layer], net.sizes[layer + 1], 1.0, below, False, weights, False, 1.0, above
            )
        if layer + 1 < last:
            _times_slopes(net, layer + 1, count, net.value_rates)


@routine
def _add_bend_of_activation(net: Network, level: int, count: int) -> None:
    """The error times the activation's second derivative, in terms of what is stored."""
    start = net.level_starts[level]
    for i in range(-(-count * net.sizes[level] // width(net.values)) if net.activation != RELU else 0):
        h, error = padded(net.values, start)[i], padded(net.errors, start)[i]
        ratio = -2.0 * h if net.activation == TANH else 1.0 - 2.0 * h  # second derivative over the first
        slope = _slope(net.activation, h)
        input_rate = if_less(0.0, slope, padded(net.value_rates, start)[i] / slope, 0.0)
        padded(net.error_rates, start)[i] += error * ratio * input_rate


@kernel
def add_products(
    net: Network, w: np.ndarray, v: np.ndarray, exact: bool, rows: np.ndarray, scale: float, out: np.ndarray
) -> float:
    """The Hessian times v if `exact`; else the Gauss-Newton product, without the terms in the errors themselves."""
    last, K = len(net.sizes) - 1, net.head.outputs
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        count = len(block)
        forward(net, w, block)
        differentiate(net.head, block)
        if exact:
            _backward(net, w, count)
        _forward_rates(net, w, v, count)
        top = _level(net, net.error_rates, last)
        _copy(_level(net, net.value_rates, last), top, count * K)
        for r in range(count):
            bend_scores(net.head, block[r], net.head.curvatures[r * K :], top[r * K :])
        for layer in range(last - 1, -1, -1):
            _add_outer(net, layer, count, net.values, net.error_rates, scale, out, True)
            if layer:
                _pull_back(net, layer, count, net.error_rates, w, 0.0, net.error_rates)
                if exact:
                    _add_outer(net, layer, count, net.value_rates, net.errors, scale, out, False)
                    _pull_back(net, layer, count, net.errors, v, 1.0, net.error_rates)
                _times_slopes(net, layer, count, net.error_rates)
                if exact:
                    _add_bend_of_activation(net, layer, count)
    return 0.0
