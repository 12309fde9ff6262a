"""Update rules, each written once as arithmetic on a coordinate.

A rule takes the weight, its gradient, two slots of state, the step and its own constants. It returns the change
in the weight, the gain (the change per unit of a steady gradient, which scales the L1 shrinkage) and the slots.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thalweg.kernels.runtime.jit import inline
from thalweg.kernels.runtime.vector import Vector, sqrt

Outcome = tuple[Vector, Vector, Vector, Vector]


class Rule(NamedTuple):
    apply: Callable[..., Outcome]
    slots: int


def _rule(slots: int) -> Callable[[Callable[..., Outcome]], Rule]:
    return lambda function: Rule(inline(function), slots)


@_rule(slots=0)
def plain(w: Vector, g: Vector, first: Vector, second: Vector, step: Vector, c: np.ndarray) -> Outcome:
    return -step * g, step, first, second


@_rule(slots=1)
def heavy_ball(w: Vector, g: Vector, velocity: Vector, unused: Vector, step: Vector, c: np.ndarray) -> Outcome:
    momentum = c[0]
    velocity = momentum * velocity - step * g
    return velocity, step * (1 / (1 - momentum)), velocity, unused


@_rule(slots=1)
def mean_gradient(w: Vector, g: Vector, mean: Vector, unused: Vector, step: Vector, c: np.ndarray) -> Outcome:
    mean += c[0] * (g - mean)  # c[0] is 1 / t
    return -step * mean, step, mean, unused


@_rule(slots=1)
def mean_update(w: Vector, g: Vector, mean: Vector, unused: Vector, step: Vector, c: np.ndarray) -> Outcome:
    mean += c[0] * (step * g - mean)  # c[0] is 1 / t; c[1] is the mean step over the present one
    return -mean, step * c[1], mean, unused


@_rule(slots=2)
def adam(w: Vector, g: Vector, mean: Vector, square: Vector, step: Vector, c: np.ndarray) -> Outcome:
    mean_rate, square_rate, mean_unbias, root_unbias, epsilon, decay = c[0], c[1], c[2], c[3], c[4], c[5]
    mean += mean_rate * (g - mean)
    square += square_rate * (g * g - square)
    gain = step / (root_unbias * sqrt(square) + epsilon)
    return -mean_unbias * gain * mean - decay * step * w, gain, mean, square


@_rule(slots=1)
def anchored(w: Vector, g: Vector, full: Vector, unused: Vector, step: Vector, c: np.ndarray) -> Outcome:
    """SVRG: g is the batch's gradient less its value at the anchor, where `full` is the gradient of all rows."""
    return -step * (g + full), step, full, unused


@_rule(slots=2)
def sag(w: Vector, g: Vector, mean: Vector, stored: Vector, step: Vector, c: np.ndarray) -> Outcome:
    """c: a correction while the table fills up, the batch's size over the mean size, and 1 / batches."""
    mean += c[2] * (c[1] * g - stored)
    return -c[0] * step * mean, c[0] * step, mean, c[1] * g


@_rule(slots=2)
def saga(w: Vector, g: Vector, mean: Vector, stored: Vector, step: Vector, c: np.ndarray) -> Outcome:
    news = c[1] * g - stored
    return -step * (news + mean), step, mean + c[2] * news, c[1] * g
