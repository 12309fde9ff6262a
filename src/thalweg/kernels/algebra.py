"""Operations on parameter vectors.

These stand in for BLAS, whose idle threads spin and take cores from the kernels that run next.
"""

import numpy as np

from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.threads import meet, share
from thalweg.kernels.runtime.vector import if_less, total
from thalweg.kernels.runtime.views import span, width, zero

_BLOCK = 1 << 15
_VECTORS_PER_SUM = 64  # partial sums move to float64 this often, so float32 loses nothing to long vectors


@kernel
def dot(left: np.ndarray, right: np.ndarray) -> float:
    a, b, result = span(left, 0, len(left)), span(right, 0, len(left)), 0.0
    for first in range(0, len(a), _VECTORS_PER_SUM):
        products = zero(a)
        for i in range(first, min(len(a), first + _VECTORS_PER_SUM)):
            products += a[i] * b[i]
        result += total(products)
    return result


@kernel
def add_scaled(x: np.ndarray, scale: float, direction: np.ndarray, out: np.ndarray) -> None:
    """out = x + scale * direction"""
    a, b, result = span(x, 0, len(x)), span(direction, 0, len(x)), span(out, 0, len(x))
    for i in range(len(a)):
        result[i] = a[i] + scale * b[i]


def moved(x: np.ndarray, scale: float, direction: np.ndarray) -> np.ndarray:
    """x + scale * direction, in one pass and in the precision of x."""
    out = np.empty_like(x)
    add_scaled(x, float(scale), direction, out)
    return out


@kernel
def store_pair(
    x: np.ndarray, old_x: np.ndarray, g: np.ndarray, old_g: np.ndarray, step: np.ndarray, change: np.ndarray
) -> tuple[float, float, float]:
    """Store s = x - old_x and y = g - old_g, and return s.s, s.y and y.y, all in one pass."""
    n, ss, sy, yy = len(x), 0.0, 0.0, 0.0
    steps, changes = span(step, 0, n), span(change, 0, n)
    for i in range(len(steps)):
        s, y = span(x, 0, n)[i] - span(old_x, 0, n)[i], span(g, 0, n)[i] - span(old_g, 0, n)[i]
        steps[i], changes[i] = s, y
        ss, sy, yy = ss + total(s * s), sy + total(s * y), yy + total(y * y)
    return ss, sy, yy


@kernel
def to_variance(mean: np.ndarray, square: np.ndarray, correction: float) -> None:
    """Turn mean squares into variances, in place."""
    means, squares = span(mean, 0, len(mean)), span(square, 0, len(mean))
    for i in range(len(means)):
        spread = squares[i] - means[i] * means[i]
        squares[i] = if_less(spread, 0.0, 0.0, correction * spread)


def largest(x: np.ndarray) -> float:
    """The maximum norm; NaN if any entry is. By blocks, so that the second look finds them in cache."""
    if len(x) > _BLOCK:
        return float(np.max([largest(x[start : start + _BLOCK]) for start in range(0, len(x), _BLOCK)]))
    return float(np.maximum(x.max(), -x.min()))


@routine
def _add_then_dot(q: np.ndarray, scale: float, added: np.ndarray, other: np.ndarray, start: int, size: int) -> float:
    target, a, b, result = span(q, start, size), span(added, start, size), span(other, start, size), 0.0
    for first in range(0, len(target), _VECTORS_PER_SUM):
        products = zero(target)
        for i in range(first, min(len(target), first + _VECTORS_PER_SUM)):
            value = target[i] + scale * a[i]
            target[i] = value
            products += value * b[i]
        result += total(products)
    return result


@inline
def _team_sum(mine: float, turn: int, partials: np.ndarray, barrier: np.ndarray, rank: int) -> float:
    partials[turn % 2, rank] = mine  # two rows, so a fast member cannot overwrite what a slow one still reads
    meet(barrier, partials.shape[1])
    result = 0.0
    for value in partials[turn % 2]:
        result += value
    return result


@kernel
def two_loop(
    q: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    curvatures: np.ndarray,
    newest_first: np.ndarray,
    scale: float,
    metric: np.ndarray,
    alphas: np.ndarray,
    partials: np.ndarray,
    barrier: np.ndarray,
    rank: int,
) -> None:
    """Multiply q in place by the L-BFGS inverse Hessian, which starts from scale * diag(metric).

    Each update of q shares its pass with the next dot product. An empty metric is the identity.
    """
    start, stop = share(len(q), rank, partials.shape[1], width(q))
    pairs, factor, added = len(newest_first), 0.0, q
    for turn in range(2 * pairs):
        age = turn if turn < pairs else 2 * pairs - 1 - turn
        k = newest_first[age]
        if turn == pairs:
            mine, last = span(q, start, stop - start), span(added, start, stop - start)
            for i in range(len(mine)):
                value = scale * (mine[i] + factor * last[i])
                mine[i] = value * span(metric, start, stop - start)[i] if len(metric) else value
            factor = 0.0
        other = steps[k] if turn < pairs else changes[k]
        part = _add_then_dot(q, factor, added, other, start, stop - start)
        product = _team_sum(part, turn, partials, barrier, rank) / curvatures[k]
        if turn < pairs:
            alphas[rank, age], factor, added = product, -product, changes[k]
        else:
            factor, added = alphas[rank, age] - product, steps[k]
    _add_then_dot(q, factor, added, added, start, stop - start)
