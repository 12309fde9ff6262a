"""Step schedules: the factor on the first step, as a function of the passes made since the start."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from thalweg.core.errors import check_range

Schedule = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Constant:
    """The step never changes."""

    def __call__(self, passes: np.ndarray) -> np.ndarray:
        return np.ones_like(passes)


@dataclass(frozen=True)
class _Timed:
    passes: float

    def __post_init__(self) -> None:
        check_range("passes", self.passes, 0)


@dataclass(frozen=True)
class HoldThenDecay(_Timed):
    """C / max(C, t): constant for C `passes`, then falling as 1 / t (Nikolaou 2012, Eq 4.3)."""

    def __call__(self, passes: np.ndarray) -> np.ndarray:
        return self.passes / np.maximum(self.passes, passes)


@dataclass(frozen=True)
class InverseTime(_Timed):
    """(1 + t / passes) ** -power."""

    passes: float = 1.0
    power: float = 1.0

    def __call__(self, passes: np.ndarray) -> np.ndarray:
        return (1 + passes / self.passes) ** -self.power


@dataclass(frozen=True)
class Cosine(_Timed):
    """Half a cosine from 1 down to `floor` over `passes`, and `floor` after that."""

    floor: float = 0.0

    def __call__(self, passes: np.ndarray) -> np.ndarray:
        return self.floor + (1 - self.floor) * (1 + np.cos(np.pi * np.minimum(1, passes / self.passes))) / 2
