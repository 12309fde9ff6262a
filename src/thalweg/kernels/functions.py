"""Elementary functions of SIMD vectors, accurate to a few units in the last place. NaN stays NaN."""

import math
from typing import Any

from numba import types
from numba.extending import overload

from thalweg.kernels.runtime.jit import INLINE_OPTIONS, inline
from thalweg.kernels.runtime.vector import Vector, filled, if_less, is_single, low_bits_as_exponent

_LOG2_E = 1 / math.log(2)
_LN2_HIGH = 0.693359375  # few bits, so its product with a whole number is exact
_LN2_LOW = -2.121944400546905827679e-4
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(14))
_ATANH_SERIES = tuple(2 / (2 * n + 1) for n in range(17))


@inline
def _polynomial(x: Vector, coefficients: tuple[float, ...], degree: int) -> Vector:
    result = filled(x, coefficients[degree])
    for n in range(degree - 1, -1, -1):
        result = result * x + coefficients[n]
    return result


def exp(x: Vector) -> Vector:
    """e^x, held within the normal numbers: it never gives zero or infinity."""
    limit = 87.0 if is_single(x) else 708.0
    x = if_less(x, -limit, -limit, if_less(limit, x, limit, x))
    # Adding this constant rounds to a whole number and leaves its biased exponent in the lowest bits.
    rounder = 1.5 * 2.0**23 + 127 if is_single(x) else 1.5 * 2.0**52 + 1023
    shifted = x * _LOG2_E + rounder
    twos = shifted - rounder
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    return _polynomial(rest, _EXP_SERIES, 6 if is_single(x) else 13) * low_bits_as_exponent(shifted)


@overload(exp, strict=False, jit_options=INLINE_OPTIONS)
def _exp_of_scalars_too(x: Any) -> Any:
    return (lambda x: math.exp(x)) if isinstance(x, types.Float) else exp


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


def _exp_and_log1p(x: Vector) -> tuple[Vector, Vector]:
    """e^x and log(1 + e^x), for x <= 0."""
    small = exp(x)
    ratio = small / (2.0 + small)
    return small, ratio * _polynomial(ratio * ratio, _ATANH_SERIES, 6 if is_single(x) else 16)


@overload(_exp_and_log1p, strict=False, jit_options=INLINE_OPTIONS)
def _for_scalars_too(x: Any) -> Any:
    return (lambda x: (math.exp(x), math.log1p(math.exp(x)))) if isinstance(x, types.Float) else _exp_and_log1p


@inline
def softplus_and_sigmoid(x: Vector) -> tuple[Vector, Vector]:
    """log(1 + e^x) and its derivative, each with a small relative error in both tails. Takes a scalar too."""
    small, log1p = _exp_and_log1p(-abs(x))
    return if_less(x, 0.0, 0.0, x) + log1p, if_less(x, 0.0, small, 1.0) / (1.0 + small)


@inline
def cross_entropy(logit: Vector, bit: Vector) -> tuple[Vector, Vector]:
    """The negative log-probability of each bit, and its derivative in the logit."""
    sign = 1.0 - 2.0 * bit
    loss, slope = softplus_and_sigmoid(sign * logit)
    return loss, sign * slope
