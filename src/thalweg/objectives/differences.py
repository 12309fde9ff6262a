"""Gradients of a function that gives only its value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg.core.box import Box

# Powers of the precision, each of which balances its scheme's truncation error against rounding.
STEP_POWERS = {"2-point": 1 / 2, "3-point": 1 / 3, "cs": 1 / 2}


def gradient_by_differences(
    fun: Callable[[np.ndarray], Any], x: np.ndarray, value: float, scheme: str, steps: np.ndarray, box: Box | None
) -> np.ndarray:
    """`scheme` is forward differences, central ones, or the complex step. No point is outside the box."""
    gradient = np.zeros(len(x))
    for i, step in enumerate(steps):

        def along(place: Any, i: int = i) -> Any:
            point = x.astype(np.result_type(x, place))
            point[i] = place
            return fun(point)

        if scheme == "cs":
            gradient[i] = along(x[i] + 1j * step).imag / step
        else:
            ends = (-np.inf, np.inf) if box is None else (box.lower[i], box.upper[i])
            gradient[i] = _derivative(along, x[i], value, step, ends, is_central=scheme == "3-point")
    return gradient


def _derivative(
    fun: Callable[[float], float], x: float, value: float, step: float, ends: tuple[float, float], is_central: bool
) -> float:
    low, high = ends
    if is_central and low <= x - step and x + step <= high:
        return (fun(x + step) - fun(x - step)) / ((x + step) - (x - step))
    reach = 2 * step if is_central else step
    is_forward = x + reach <= high or high - x >= x - low
    far = min(x + reach, high) if is_forward else max(x - reach, low)
    if far == x:
        return 0.0
    if is_central:  # one-sided, and still of second order
        return (4 * fun((x + far) / 2) - fun(far) - 3 * value) / (far - x)
    return (fun(far) - value) / (far - x)
