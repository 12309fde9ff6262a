"""From a column's outputs to the loss of its cell. Each function overwrites its outputs with their derivatives."""

import math

import numpy as np

from thalweg.kernels.orderless.layout import (
    COMPONENTS,
    LEAST_LOG_SCALE,
    MOST_LOG_SCALE,
    OFFSET_FACTOR,
    PLAIN_COMPONENTS,
    Coded,
    Shape,
)
from thalweg.kernels.runtime.jit import inline, kernel, routine

_LEAST_MASS = 1e-290  # keeps the log of an absurd number's probability finite
_LARGEST_EXPONENT = 700.0


@inline
def _falling(x: float) -> float:
    """The sigmoid of -x."""
    return 1.0 / (1.0 + math.exp(min(x, _LARGEST_EXPONENT)))


@inline
def blank_loss(outputs: np.ndarray, at: int, is_blank: bool, weight: float) -> float:
    logit = -float(outputs[at]) if is_blank else float(outputs[at])
    right = _falling(logit)
    outputs[at] = weight * (right - 1.0 if is_blank else 1.0 - right)
    return -math.log(right)


@routine
def _state_loss(outputs: np.ndarray, at: int, states: int, state: int, weight: float) -> float:
    top = outputs[at]
    for i in range(at, at + states):
        top = max(top, outputs[i])
    own, total = outputs[at + state] - top, 0.0
    for i in range(at, at + states):
        outputs[i] = math.exp(outputs[i] - top)
        total += outputs[i]
    for i in range(at, at + states):
        outputs[i] *= weight / total
    outputs[at + state] -= weight
    return math.log(total) - own


@routine
def _number_loss(outputs: np.ndarray, at: int, bounds: np.ndarray, weight: float, scratch: np.ndarray) -> float:
    """Minus the log of the mass that the mixture gives the number's interval.

    With its ends a and b in units of a component's scale, that has s(b) - s(a) = s(b) s(-a) (1 - exp(a - b)), which
    loses no digits however narrow the interval is.
    """
    means, log_scales = at + COMPONENTS, at + 2 * COMPONENTS
    top = outputs[at]
    for k in range(COMPONENTS):
        top = max(top, outputs[at + k])
    shares = mass = 0.0
    for k in range(1, COMPONENTS):
        outputs[means + k] = outputs[means] + OFFSET_FACTOR * outputs[means + k]
        outputs[log_scales + k] = outputs[log_scales] + OFFSET_FACTOR * outputs[log_scales + k]
    for k in range(COMPONENTS):
        low, high = (bounds[0], bounds[1]) if k < PLAIN_COMPONENTS else (bounds[2], bounds[3])
        log_scale = min(max(float(outputs[log_scales + k]), LEAST_LOG_SCALE), MOST_LOG_SCALE)
        sharpness = math.exp(-log_scale)
        a, b = (low - outputs[means + k]) * sharpness, (high - outputs[means + k]) * sharpness
        width = max((high - low) * sharpness, 1e-30)
        below_b, above_a, inside = _falling(-b), _falling(a), -math.expm1(-width)
        share = math.exp(float(outputs[at + k] - top))
        scratch[k], scratch[COMPONENTS + k] = share, share * below_b * above_a * inside
        shares += share
        mass += scratch[COMPONENTS + k]
        by_log_scale = b * (1.0 - below_b) - a * (1.0 - above_a) + width * (1.0 - inside) / inside
        outputs[means + k] = sharpness * (above_a - below_b)
        outputs[log_scales + k] = min(by_log_scale, 1e30) if log_scale == outputs[log_scales + k] else 0.0
    mass += _LEAST_MASS
    for k in range(COMPONENTS):
        responsibility = scratch[COMPONENTS + k] / mass
        outputs[at + k] = weight * (scratch[k] / shares - responsibility)
        outputs[means + k] *= weight * responsibility
        outputs[log_scales + k] *= weight * responsibility
    for k in range(1, COMPONENTS):
        for first in (means, log_scales):
            outputs[first] += outputs[first + k]
            outputs[first + k] *= OFFSET_FACTOR
    return math.log(shares / mass)


@routine
def value_loss(
    shape: Shape, cells: Coded, row: int, column: int, outputs: np.ndarray, at: int, weight: float, scratch: np.ndarray
) -> float:
    """Of a cell that is not blank, given that it is not. Its column's outputs start at `at`."""
    state, states, slot = cells.states[row, column], shape.states[column], shape.slots[column]
    loss, at = 0.0, at + 1
    if states > 1:
        loss += _state_loss(outputs, at, states, state, weight)
        at += states
    if slot >= 0 and state == 0:
        loss += _number_loss(outputs, at, cells.bounds[row, slot], weight, scratch)
    elif slot >= 0:
        outputs[at : at + 3 * COMPONENTS] = 0.0
    return loss


@kernel
def column_losses(
    shape: Shape, cells: Coded, column: int, outputs: np.ndarray, scratch: np.ndarray, out: np.ndarray
) -> None:
    """For every row, from that column's outputs alone; 0 where it has no value."""
    for row in range(len(out)):
        is_known = cells.states[row, column] >= 0
        out[row] = value_loss(shape, cells, row, column, outputs[row], 0, 0.0, scratch) if is_known else 0.0
