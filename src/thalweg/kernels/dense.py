"""A fully connected layer, for a block of rows. Its weights (inputs x outputs) and biases lie in a flat vector."""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.runtime.blas import multiply
from thalweg.kernels.runtime.jit import routine
from thalweg.kernels.runtime.views import padded, span, zero


class Layer(NamedTuple):
    gemm: int
    fan_in: int
    fan_out: int
    weight_start: int
    bias_start: int


@routine
def affine(layer: Layer, count: int, inputs: np.ndarray, w: np.ndarray, outputs: np.ndarray) -> None:
    """`outputs` needs room for one vector past its last row."""
    biases = span(w, layer.bias_start, layer.fan_out)
    for r in range(count):
        for i in range(len(biases)):
            padded(outputs, r * layer.fan_out)[i] = biases[i]
    weights = w[layer.weight_start :]
    multiply(layer.gemm, count, layer.fan_in, layer.fan_out, 1.0, inputs, False, weights, False, 1.0, outputs)


@routine
def pull_back(layer: Layer, count: int, errors: np.ndarray, w: np.ndarray, keep: float, out: np.ndarray) -> None:
    """Add the errors of the layer's inputs to `keep` times `out`."""
    weights = w[layer.weight_start :]
    multiply(layer.gemm, count, layer.fan_out, layer.fan_in, 1.0, errors, False, weights, True, keep, out)


@routine
def add_outer(
    layer: Layer, count: int, inputs: np.ndarray, errors: np.ndarray, scale: float, out: np.ndarray, biases: bool
) -> None:
    """Add `scale` times the gradient of the weights, and perhaps of the biases."""
    weights, target = out[layer.weight_start :], span(out, layer.bias_start, layer.fan_out)
    multiply(layer.gemm, layer.fan_in, count, layer.fan_out, scale, inputs, True, errors, False, 1.0, weights)
    for i in range(len(target) if biases else 0):
        column_sums = zero(target)
        for r in range(count):
            column_sums += padded(errors, r * layer.fan_out)[i]
        target[i] += scale * column_sums
