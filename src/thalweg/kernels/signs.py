"""Updates that go by the sign of each coordinate's gradient."""

import numpy as np

from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.vector import if_less, total
from thalweg.kernels.runtime.views import span


@kernel
def rprop(
    gradient: np.ndarray,
    old_steps: np.ndarray,
    old_signs: np.ndarray,
    grow: float,
    shrink: float,
    smallest: float,
    largest: float,
    steps: np.ndarray,
    signs: np.ndarray,
    change: np.ndarray,
) -> None:
    n = len(gradient)
    for i in range(len(span(gradient, 0, n))):
        g = span(gradient, 0, n)[i]
        sign = if_less(g, 0.0, -1.0, if_less(0.0, g, 1.0, 0.0))
        agreement = sign * span(old_signs, 0, n)[i]
        step = span(old_steps, 0, n)[i] * if_less(agreement, 0.0, shrink, if_less(0.0, agreement, grow, 1.0))
        step = if_less(step, smallest, smallest, if_less(largest, step, largest, step))
        sign = if_less(agreement, 0.0, 0.0, sign)
        span(steps, 0, n)[i], span(signs, 0, n)[i], span(change, 0, n)[i] = step, sign, -sign * step


@kernel
def keep_significant(
    direction: np.ndarray, gradient: np.ndarray, variance: np.ndarray, threshold: float
) -> tuple[float, float]:
    """Zero `direction` unless gradient^2 > threshold * variance. Returns how many pass, and how many could."""
    n, passing, live = len(gradient), 0.0, 0.0
    kept = span(direction, 0, n)
    for i in range(len(kept)):
        g, spread = span(gradient, 0, n)[i], span(variance, 0, n)[i]
        passes = if_less(threshold * spread, g * g, 1.0, 0.0)
        kept[i] *= passes
        passing += total(passes)
        live += total(if_less(0.0, spread, 1.0, passes))
    return passing, live
