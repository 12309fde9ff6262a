"""The minimum, within a box, of the quadratic model that L-BFGS stands for."""

from typing import NamedTuple

import numpy as np

from thalweg.core.box import Box
from thalweg.core.problem import Point

_MOST_GUESSES = 6  # of which coordinates end on a bound; the best so far is a good step


class LowRank(NamedTuple):
    """The matrix diag(diagonal) + factors' diag(signs) factors."""

    diagonal: np.ndarray
    factors: np.ndarray
    signs: np.ndarray

    @classmethod
    def of_pairs(cls, diagonal: np.ndarray, steps: np.ndarray, changes: np.ndarray) -> "LowRank":
        """By the BFGS update, unrolled (Nocedal and Wright, Procedure 7.6). The oldest pair comes first."""
        matrix = cls(diagonal, np.zeros((2 * len(steps), len(diagonal))), np.tile([1.0, -1.0], len(steps)))
        for pair, (step, change) in enumerate(zip(steps, changes, strict=True)):
            bent = cls(diagonal, matrix.factors[: 2 * pair], matrix.signs[: 2 * pair]).times(step)
            if (curvature := step @ bent) > 0:  # rounding may have left none
                matrix.factors[2 * pair] = change / np.sqrt(step @ change)
                matrix.factors[2 * pair + 1] = bent / np.sqrt(curvature)
        return matrix

    def times(self, v: np.ndarray) -> np.ndarray:
        return self.diagonal * v + (self.signs * (self.factors @ v)) @ self.factors

    def solve(self, right: np.ndarray, free: np.ndarray) -> np.ndarray:
        """With the rows and columns of the `free` coordinates; by Woodbury's identity if they outnumber the factors."""
        factors = self.factors[:, free]
        diagonal = self.diagonal[free]
        if len(diagonal) <= len(factors):
            return np.linalg.solve(np.diag(diagonal) + (factors.T * self.signs) @ factors, right[free])
        scaled = factors / diagonal
        inner = np.diag(self.signs) + scaled @ factors.T
        return right[free] / diagonal - np.linalg.solve(inner, scaled @ right[free]) @ scaled


def step_within(box: Box, point: Point, curvature: LowRank) -> np.ndarray:
    """By the primal-dual active set method. The step is zero if it finds no way down."""
    gradient = point.gradient.astype(float)
    least = box.lower - point.x
    most = box.upper - point.x
    is_fixed = box.blocks(point.x, -gradient) | (least == most)
    step = np.zeros(len(gradient))
    best = np.zeros(len(gradient))
    best_model = 0.0
    for _ in range(_MOST_GUESSES):
        step = step * is_fixed
        try:
            step[~is_fixed] = -curvature.solve(gradient + curvature.times(step), ~is_fixed)
        except np.linalg.LinAlgError:
            break
        is_outside = (step < least) | (step > most)
        step = step.clip(least, most)
        bent = curvature.times(step)
        if (model := step @ (gradient + bent / 2)) < best_model:
            best = step
            best_model = model
        is_pulled_in = is_fixed & np.where(gradient + bent > 0, step > least, step < most)
        if not (is_outside.any() or is_pulled_in.any()):
            break
        is_fixed = is_fixed | is_outside if is_outside.any() else is_fixed & ~is_pulled_in
    is_on_a_bound = (best == least) | (best == most)
    rounding = 4 * np.finfo(point.x.dtype).eps * (np.abs(point.x) + np.abs(best))  # or it might stop a hair short
    return (best + is_on_a_bound * np.sign(best) * rounding).astype(point.x.dtype)
