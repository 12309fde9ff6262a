"""What every fitted distribution offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import BitRows, Variables

PARTICLES = 16  # in one filter
CYCLES_FOR_A_ROW = 5e6  # to list its completions: about a millisecond
_FEWEST_TO_LIST = 64  # however costly the model, since a sample would be as large
_MOST_TO_LIST = 4096  # however cheap, since they take memory too


class Proposal(NamedTuple):
    """Weighted guesses at the missing cells of some rows. A row's weights sum to an estimate of its probability."""

    bits: np.ndarray  # (rows, strata, filters, PARTICLES, words); the filters of a stratum are independent repeats
    log_weights: np.ndarray  # without the last axis


class Density(ABC):
    kind: ClassVar[str]  # its name in a model file
    sums_out_exactly: ClassVar[bool] = False  # whether the weights of a proposal are free of noise
    linked: np.ndarray | None  # see `Variables`

    @property
    @abstractmethod
    def n_bits(self) -> int: ...

    @property
    @abstractmethod
    def cost(self) -> float:
        """Rough processor cycles to score a row."""

    @property
    def cost_to_sample(self) -> float:
        return 2 * self.cost / self.strata

    @property
    def strata(self) -> int:
        return 1

    @property
    def changes_to_try(self) -> int:
        """How many one-cell changes of a row are worth scoring. A `Neighbourhood` guesses at the others."""
        return self.n_bits

    @property
    def completions_to_list(self) -> float:
        """A row with fewer ways to fill its missing cells has them all scored; any other gets a sample."""
        return float(np.clip(CYCLES_FOR_A_ROW / self.cost, _FEWEST_TO_LIST, _MOST_TO_LIST)) + 0.5

    @cached_property
    def variables(self) -> Variables:
        return Variables.of(self.n_bits, self.linked)

    def rows(self, bits: np.ndarray) -> BitRows:
        return BitRows(bits, self.n_bits, None, self.linked)

    @abstractmethod
    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        """In nats. The rows have this density's columns, and are complete."""

    def errors(self, rows: BitRows, threads: int) -> np.ndarray | None:
        """The standard errors of `log_prob`, or None if it is exact."""
        return None

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows: ...

    @abstractmethod
    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        """A row's guesses depend on that row and its seed alone."""

    def neighbourhood(self, rows: BitRows, threads: int) -> "Neighbourhood":
        return Neighbourhood(self, rows, threads)

    def thinned(self, share: float) -> Self:
        """A rougher density at about this share of the cost, if there is one."""
        return self

    def to_device(self, device: str) -> Self:
        """The same density, to be scored and sampled there."""
        if device != "cpu":
            raise InputError(f"only NADE and FVSBN take a device, and this model is a {self.kind}")
        return self

    def out_of_fold(self, rows: BitRows) -> Iterator[tuple[np.ndarray, "Density"]]:
        """The rows in groups, each with a density that was not trained on them, where there is one."""
        yield np.arange(len(rows)), self

    @abstractmethod
    def tensors(self) -> dict[str, np.ndarray]:
        """All that defines it."""

    @classmethod
    @abstractmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        """Raises ValueError or KeyError unless they fit together: kernels trust their shapes."""


class Neighbourhood:
    """Quick, perhaps rough, answers about slight variants of some rows. `owners` gives the row that each is of."""

    def __init__(self, density: Density, rows: BitRows, threads: int) -> None:
        self.density = density
        self.threads = threads
        self.log_probs = density.log_prob(rows, threads)

    def log_prob(self, variants: BitRows, owners: np.ndarray) -> np.ndarray:
        return self.density.log_prob(variants, self.threads)

    def guesses(self, variants: BitRows, owners: np.ndarray) -> np.ndarray:
        """For each bit, the rise in log-probability if its variable moved to it or, if it is set, to level 0."""
        raise NotImplementedError


def log_sum(logs: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    top = logs.max(axis=axis, keepdims=True)
    return np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis)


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
