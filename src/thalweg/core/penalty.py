"""L1 and L2 penalties and bounds, held apart from the loss so that methods can treat them exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg.core.box import Box
from thalweg.core.errors import check_range
from thalweg.kernels.algebra import add_scaled, dot


class Term(NamedTuple):
    """l1 |w|_1 + l2 / 2 |w|^2 over the coordinates from `start` up to `stop`."""

    start: int
    stop: int
    l1: float = 0.0
    l2: float = 0.0


@dataclass(frozen=True)
class Penalty:
    """A sum over ordered terms of coordinates. Those in no term, such as biases, are free."""

    terms: tuple[Term, ...] = ()
    box: Box | None = None  # outside which the penalty is infinite

    @classmethod
    def of(cls, *terms: Term) -> "Penalty":
        for term in terms:
            check_range("l1", term.l1, 0, ends="[)")
            check_range("l2", term.l2, 0, ends="[)")
        return cls(tuple(term for term in terms if term.stop > term.start and (term.l1 or term.l2)))

    @property
    def has_l1(self) -> bool:
        return any(term.l1 for term in self.terms)

    @property
    def is_smooth(self) -> bool:
        return self.box is None and not self.has_l1

    @property
    def largest_l2(self) -> float:
        return max((term.l2 for term in self.terms), default=0.0)

    def value(self, w: np.ndarray) -> float:
        result = 0.0
        for start, stop, l1, l2 in self.terms:
            part = w[start:stop]
            result += l2 / 2 * dot(part, part) if l2 else 0.0
            result += l1 * float(np.abs(part).sum(dtype=np.float64)) if l1 else 0.0
        return result

    def add_l2(self, w: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Add the L2 term's gradient at w, which is also its Hessian times w, to `out`."""
        for start, stop, _, l2 in self.terms:
            if l2:
                add_scaled(out[start:stop], float(l2), w[start:stop], out[start:stop])
        return out

    def slope(self, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The smallest subgradient, given the gradient of all but the L1 term. Zero at a minimum."""
        if self.is_smooth:
            return gradient
        slope = gradient.copy()
        for start, stop, l1, _ in self.terms:
            part = w[start:stop]
            smooth = gradient[start:stop]
            slope[start:stop] += np.where(part == 0, -np.clip(smooth, -l1, l1), l1 * np.sign(part))
        if self.box is not None:
            slope[self.box.blocks(w, -slope)] = 0
        return slope

    def free(self, w: np.ndarray, slope: np.ndarray) -> np.ndarray | None:
        """Which coordinates it does not hold at zero or on a bound. None if it never holds any."""
        if self.is_smooth:
            return None
        is_on_a_corner = (w == 0) & self.has_l1
        if self.box is not None:
            is_on_a_corner |= (w == self.box.lower) | (w == self.box.upper)
        return ~is_on_a_corner | (slope != 0)

    def project(self, w: np.ndarray, slope: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """Stop each coordinate of `trial`, in place, at a bound or where it leaves the orthant of w's descent."""
        for start, stop, l1, _ in self.terms:
            if l1:
                orthant = np.where(w[start:stop] == 0, -slope[start:stop], w[start:stop])
                trial[start:stop][np.sign(orthant) * trial[start:stop] <= 0] = 0
        return self.clip(trial)

    def clip(self, w: np.ndarray) -> np.ndarray:
        """To the bounds, in place."""
        return w if self.box is None else self.box.clip(w)

    def bounds(self, like: np.ndarray) -> np.ndarray:
        """As kernels take them: the lower bounds and then the upper, or nothing."""
        return like[:0] if self.box is None else np.concatenate([self.box.lower, self.box.upper])

    def table(self, size: int) -> np.ndarray:
        """The terms as rows of an array, with the gaps between them filled in."""
        rows = []
        end = 0
        for term in self.terms:
            rows += [Term(end, term.start), term]
            end = term.stop
        return np.array([row for row in [*rows, Term(end, size)] if row.stop > row.start], dtype=np.float64)

    def strengths(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """l1 and l2 for each coordinate."""
        starts, stops, l1, l2 = self.table(size).T
        return np.repeat(l1, (stops - starts).astype(int)), np.repeat(l2, (stops - starts).astype(int))
