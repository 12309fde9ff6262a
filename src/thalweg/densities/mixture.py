"""A mixture of products of Bernoulli distributions. With one component, the columns are independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from thalweg.data.binary import BitRows, blocks
from thalweg.densities.base import Density, require, require_floats, require_shares
from thalweg.kernels.mixture import expectation
from thalweg.kernels.threads import run_in_rounds, team_size
from thalweg.kernels.views import aligned_zeros, padded_size


@dataclass(frozen=True)
class Mixture(Density):
    means: np.ndarray  # (columns, components): the chance of a 1
    shares: np.ndarray

    kind = "mixture"

    @property
    def columns(self) -> int:
        return len(self.means)

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        return self.expectation(rows, threads, np.float64, count=False)[0]

    def expectation(self, rows: BitRows, threads: int, dtype: DTypeLike, count: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows' log-probabilities and, if `count`, each component's expected ones by column and, last, its rows."""
        D, K = self.means.shape
        table, zeros = aligned_zeros((D + 1, padded_size(K, dtype)), dtype), np.log1p(-self.means)
        table[:D, :K] = np.log(self.means) - zeros
        table[D, :K] = np.log(self.shares) + zeros.sum(0)
        table[D, K:] = -1e30
        cost = table.shape[1] * (3 + D / 6)
        team, log_probs = team_size(threads, len(rows) * cost), np.empty(len(rows))
        totals = np.zeros((team, D + 1 if count else 0, K))

        def part(rank: int, start: int, stop: int) -> None:
            counts = aligned_zeros((totals.shape[1], table.shape[1]), dtype)
            scratch = np.empty(D + 1, np.int64), aligned_zeros(2 * table.shape[1], dtype)
            expectation(rows.bits[start:stop], table, *scratch, log_probs[start:stop], counts)
            totals[rank] += counts[:, :K]

        run_in_rounds(part, len(rows), cost, team)
        return log_probs, totals.sum(axis=0)

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        out, chosen = (np.empty((count, self.columns), np.uint8), rng.choice(len(self.shares), count, p=self.shares))
        for block in blocks(count, self.columns):
            out[block] = rng.random(out[block].shape) < self.means.T[chosen[block]]
        return out

    def tensors(self) -> dict[str, np.ndarray]:
        return {"means": self.means, "shares": self.shares}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        shares, means = require_shares(tensors["shares"]), tensors["means"]
        require_floats(means, (*means.shape[:1], len(shares)), "means")
        require(
            means.ndim == 2 and means.size and means.min() > 0 and means.max() < 1, "the means are not probabilities"
        )
        return cls(means, shares)
