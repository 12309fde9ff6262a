"""Bounds on each coordinate."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Box:
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def of(cls, bounds: Any, size: int, dtype: np.dtype) -> "Box | None":
        """From (lower, upper), each a number, an array or None. There is no box if no bound is finite."""
        try:
            lower, upper = bounds
            lower = np.broadcast_to(np.asarray(-np.inf if lower is None else lower, float), size)
            upper = np.broadcast_to(np.asarray(np.inf if upper is None else upper, float), size)
        except (TypeError, ValueError) as error:
            raise InputError(f"bounds must be (lower, upper), each a number or an array of {size}") from error
        if size == 2 and _may_be_pairs(bounds, lower, upper):
            raise InputError(
                "these bounds could be (lower, upper), or a pair for each parameter as SciPy has them. "
                "Give (np.array(lower), np.array(upper))."
            )
        box = cls(_rounded(lower, dtype, np.inf), _rounded(upper, dtype, -np.inf))
        is_fixed = lower == upper  # at a number that `dtype` may not hold
        box.lower[is_fixed] = box.upper[is_fixed] = lower[is_fixed]
        is_sound = (box.lower <= box.upper) & (box.lower < np.inf) & (box.upper > -np.inf)
        if not is_sound.all():
            at = int(np.argmin(is_sound))
            raise InputError(f"the bounds leave no value for parameter {at}: from {lower[at]} to {upper[at]}")
        return box if np.isfinite(lower).any() or np.isfinite(upper).any() else None

    def clip(self, w: np.ndarray) -> np.ndarray:
        """In place."""
        return np.clip(w, self.lower, self.upper, out=w)

    def blocks(self, w: np.ndarray, direction: np.ndarray) -> np.ndarray:
        """For each coordinate, whether it is on a bound that the direction points through."""
        return np.where(direction > 0, w >= self.upper, (w <= self.lower) & (direction < 0))

    def longest_step(self, w: np.ndarray, direction: np.ndarray) -> float:
        room = np.where(direction > 0, self.upper - w, self.lower - w)
        return float(np.divide(room, direction, out=np.full(len(w), np.inf), where=direction != 0).min())


def _may_be_pairs(bounds: Any, lower: np.ndarray, upper: np.ndarray) -> bool:
    """Whether the bounds of two parameters are written as SciPy's are, and would be others if read so."""
    kinds = {type(side) for side in bounds}
    looks_like_pairs = kinds == {tuple} or (kinds == {list} and isinstance(bounds, list))
    are_ranges = not (lower[0] >= lower[1] or upper[0] >= upper[1])
    return looks_like_pairs and are_ranges and lower[1] != upper[0]


def _rounded(bounds: np.ndarray, dtype: np.dtype, inward: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        nearest = bounds.astype(dtype)
    is_outside = nearest < bounds if inward > 0 else nearest > bounds
    return np.where(is_outside, np.nextafter(nearest, dtype.type(inward)), nearest)
