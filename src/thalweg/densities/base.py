"""What every fitted distribution offers."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from thalweg.data.binary import BitRows


class Density(ABC):
    kind: ClassVar[str]  # its name in a model file

    @property
    @abstractmethod
    def columns(self) -> int: ...

    @abstractmethod
    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        """In nats. The rows have this density's columns."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        """(count, columns) of uint8."""

    @abstractmethod
    def tensors(self) -> dict[str, np.ndarray]:
        """All that defines it."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        """Raises ValueError or KeyError unless they fit together: kernels trust their shapes."""


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def require_floats(array: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    require(array.shape == shape and array.dtype in (np.float32, np.float64), f"{name} has the wrong shape or type")
    require(np.isfinite(array).all(), f"{name} is not finite")
    return array


def require_shares(shares: np.ndarray) -> np.ndarray:
    require_floats(shares, (shares.size,), "shares")
    require(shares.size and shares.min() > 0 and abs(shares.sum() - 1) < 1e-9, "the shares do not sum to 1")
    return shares
