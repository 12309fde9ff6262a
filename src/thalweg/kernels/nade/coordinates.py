"""Derivatives and moves of single coordinates, over cached logits.

A coordinate touches the logits of some rows from some column on. It is a bias or direct weight, which adds to them;
an output weight of the hidden unit whose inputs are cached; or an input weight of that unit. The errors and hidden
values are cached too, so derivatives need no exponential, and a move needs a logarithm only once for many rows.
"""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.coordinates import Terms
from thalweg.kernels.functions import exp, sigmoid
from thalweg.kernels.runtime.jit import inline, kernel
from thalweg.kernels.runtime.machine import prefetch
from thalweg.kernels.runtime.vector import Vector, filled, if_less, log
from thalweg.kernels.runtime.views import padded, width, zero

ADDITIVE, OUTPUT, INPUT = range(3)
_ROWS_PER_LOG = 120  # a product of this many factors from 1/2 to 2 fits in float32
ROWS_AHEAD = 4


class Cache(NamedTuple):
    """The first four are (vectors, rows, lanes): each vector of columns has its rows together."""

    logits: np.ndarray
    errors: np.ndarray  # p - x. It is never zero, so its sign tells x
    inputs: np.ndarray  # of the loaded unit
    hidden: np.ndarray
    output_weights: np.ndarray  # this and the next two have a place for each column
    first_sums: np.ndarray
    second_sums: np.ndarray
    rows: np.ndarray  # those with a 1 in each column in turn, and then all
    groups: np.ndarray  # for each: its kind, its first column and how many, and where its rows start and stop


@kernel
def load_unit(cache: Cache, weights: np.ndarray, bias: float) -> None:
    vectors, n_rows, lanes = cache.inputs.shape
    for row in range(n_rows):
        so_far = cache.inputs.dtype.type(bias)
        for i in range(vectors):
            inputs, errors = cache.inputs[i, row], cache.errors[i, row]
            for lane in range(min(lanes, len(weights) - i * lanes)):
                inputs[lane] = so_far
                so_far += weights[i * lanes + lane] * (errors[lane] < 0)
    for cell in range(vectors * n_rows):
        padded(cache.hidden, 0)[cell] = sigmoid(padded(cache.inputs, 0)[cell])


@inline
def _spread(values: np.ndarray, stride: int, first: int, size: int, out: np.ndarray) -> None:
    """Put a group's values at their columns, and zero at the others."""
    for d in range(len(out)):
        out[d] = values[stride * (d - first)] if first <= d < first + size else 0.0


@inline
def _gather(sums: np.ndarray, kind: int, first: int, size: int, share: float, out: np.ndarray) -> None:
    """Add each column's sum to its coordinate. An input weight has all of the group's columns."""
    for d in range(size):
        out[0 if kind == INPUT else d] += share * sums[first + d]


@inline
def _fetch(array: np.ndarray, cell: int) -> None:
    for position in range(0, width(array), 64 // array.itemsize):
        prefetch(array, cell * width(array) + position)


@kernel
def derivatives(cache: Cache, group: int, terms: Terms) -> None:
    """The curvature is Gauss-Newton's."""
    kind, first, size, first_row, last_row = cache.groups[group]
    _, n_rows, lanes = cache.logits.shape
    errors, hidden = padded(cache.errors, 0), padded(cache.hidden, 0)
    for i in range(first // lanes, -(-(first + size) // lanes)):
        V, slope, curvature = padded(cache.output_weights, 0)[i], zero(errors), zero(errors)
        for position in range(first_row, last_row):
            cell, soon = i * n_rows + cache.rows[position], i * n_rows + cache.rows[position + ROWS_AHEAD]
            _fetch(cache.errors, soon)
            _fetch(cache.hidden, soon)
            error, rate = errors[cell], filled(V, 1.0) if kind == ADDITIVE else hidden[cell]
            if kind == INPUT:
                rate = V * (rate - rate * rate)
            slope += error * rate
            curvature += (abs(error) - error * error) * rate * rate
        padded(cache.first_sums, 0)[i], padded(cache.second_sums, 0)[i] = slope, curvature
    for d in range(max(1, size)):
        terms.slopes[d], terms.curvatures[d] = 0, 0
    _gather(cache.first_sums, kind, first, size, 1 / n_rows, terms.slopes)
    _gather(cache.second_sums, kind, first, size, 1 / n_rows, terms.curvatures)


@inline
def _shift_logit(cache: Cache, cell: int, shift: Vector) -> tuple[Vector, Vector]:
    """The rise in the cell's loss is the first result plus the logarithm of the second."""
    logits, errors = padded(cache.logits, 0), padded(cache.errors, 0)
    old_error = errors[cell]
    sign = if_less(old_error, 0.0, -1.0, 1.0)
    before = sign * logits[cell]
    after = before + sign * shift
    small = exp(-abs(after))
    logits[cell] = sign * after
    errors[cell] = sign * if_less(after, 0.0, small, 1.0) / (1.0 + small)
    old_factor_inverse = if_less(before, 0.0, 1.0 - abs(old_error), abs(old_error))
    linear_rise = if_less(after, 0.0, 0.0, after) - if_less(before, 0.0, 0.0, before)
    return linear_rise, (1.0 + small) * old_factor_inverse


@kernel
def move(cache: Cache, group: int, terms: Terms) -> None:
    kind, first, size, first_row, last_row = cache.groups[group]
    _, n_rows, lanes = cache.logits.shape
    inputs, hidden, output_weights = padded(cache.inputs, 0), padded(cache.hidden, 0), padded(cache.output_weights, 0)
    _spread(terms.changes, 0 if kind == INPUT else 1, first, size, cache.first_sums)
    for i in range(first // lanes, -(-(first + size) // lanes)):
        change, rise = padded(cache.first_sums, 0)[i], zero(inputs)
        if kind == OUTPUT:
            output_weights[i] += change
        for start in range(first_row, last_row, _ROWS_PER_LOG):
            product = filled(rise, 1.0)
            for position in range(start, min(last_row, start + _ROWS_PER_LOG)):
                cell, soon = i * n_rows + cache.rows[position], i * n_rows + cache.rows[position + ROWS_AHEAD]
                for array in (cache.logits, cache.errors, cache.inputs, cache.hidden):
                    _fetch(array, soon)
                shift = change * hidden[cell] if kind == OUTPUT else change
                if kind == INPUT:
                    inputs[cell] += change
                    old, hidden[cell] = hidden[cell], sigmoid(inputs[cell])
                    shift = output_weights[i] * (hidden[cell] - old)
                linear_rise, factor = _shift_logit(cache, cell, shift)
                rise += linear_rise
                product *= factor
            rise += log(product)
        padded(cache.second_sums, 0)[i] = rise
    _gather(cache.second_sums, kind, first, size, 1 / n_rows, terms.rises)
