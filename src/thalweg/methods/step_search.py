"""How a stochastic method finds its own step: the search of "search, then converge" (Darken and Moody 1990).

The step that a bound on the curvature allows is safe, and often a hundred times too short. So each epoch's move is
judged as a line search would judge it, on a fixed sample of the rows. The step grows while moves end still going
downhill. Once they overshoot, as noise makes them, the search is over and the step's decay begins.
"""

from dataclasses import dataclass

import numpy as np

from thalweg.core.problem import Point, Problem
from thalweg.kernels.algebra import dot, moved

_FEWEST_ROWS = 128  # of the sample; fewer would judge by noise
_SHARE_OF_ROWS = 0.1  # so the search adds a tenth to an epoch
_MOST_EPOCHS = 12  # later, moves are so small that the sample's own bias would judge them
_MOST_GROWTH = 4  # in an epoch whose move ends as steep as it began
_OVERSHOOT = -0.2  # the last slope over the first; noise alone gives -1
_BACK_OFF = 0.4  # undoes about one epoch's growth


@dataclass
class StepSearch:
    rows: np.ndarray | None
    last: Point
    epochs: int = 0

    @classmethod
    def start(cls, problem: Problem, x: np.ndarray, epochs: int = 0) -> "StepSearch":
        sample = problem.sample(max(_FEWEST_ROWS, round(_SHARE_OF_ROWS * problem.n_rows)), problem.rng(0, 4))
        return cls(sample.rows, sample.evaluate(x.copy()), epochs)

    def factor(self, point: Point) -> tuple[float, bool]:
        """For the step after an epoch that ended here, and whether the search is over."""
        move = moved(point.x, -1, self.last.x)
        before = dot(self.last.slope, move)
        after = dot(point.slope, move)
        has_fallen = point.value < self.last.value and before < 0
        self.last = point
        self.epochs = self.epochs + 1
        if not has_fallen or after / before < _OVERSHOOT:
            return _BACK_OFF, True
        return 1 + (_MOST_GROWTH - 1) * float(np.clip(after / before, 0, 1)) ** 0.5, self.epochs >= _MOST_EPOCHS


@dataclass
class Fallback:
    """Where to go back to if a default step proves too long after all."""

    w: np.ndarray  # from which an epoch went well
    next_w: np.ndarray  # from which the present one started
    ceiling: float = np.inf  # of an epoch that goes well
    retreats: int = 0

    def goes_well(self, value: float) -> bool:
        return bool(np.isfinite(value) and value <= self.ceiling)

    def move_on(self, w: np.ndarray, value: float) -> None:
        self.w = self.next_w
        self.next_w = w.copy()
        self.ceiling = value + abs(value) if np.isinf(self.ceiling) else self.ceiling
