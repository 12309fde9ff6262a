"""A mixture of products of Bernoulli distributions. With one component, the columns are independent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from thalweg.densities.base import PARTICLES, Density, Proposal, log_sum, require, require_floats, require_shares
from thalweg.kernels.bits import pack_rows, words_for
from thalweg.kernels.mixture import expectation
from thalweg.kernels.runtime.threads import run_in_rounds, team_size
from thalweg.kernels.runtime.views import aligned_zeros, padded_size
from thalweg.rows.packed import BitRows, blocks


@dataclass(frozen=True)
class Mixture(Density):
    means: np.ndarray  # (columns, components): the chance of a 1
    shares: np.ndarray
    linked: np.ndarray | None = None

    kind = "mixture"
    sums_out_exactly = True

    @property
    def n_bits(self) -> int:
        return len(self.means)

    @property
    def cost(self) -> float:
        return padded_size(len(self.shares), np.float64) * (3 + self.n_bits / 6)

    @cached_property
    def _log_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """By component: what each 1 adds to a row's log-probability, and what each variable has at level 0."""
        zeros = np.log1p(-self.variables.totals(self.means))
        return np.log(self.means) - self.variables.spread(zeros), zeros

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        return self.expectation(rows, threads, np.float64, count=False)[0]

    def expectation(self, rows: BitRows, threads: int, dtype: DTypeLike, count: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows' log-probabilities and, if `count`, each component's expected ones by column and, last, its rows."""
        D, K = self.means.shape
        table = aligned_zeros((D + 1, padded_size(K, dtype)), dtype)
        table[:D, :K], zeros = self._log_terms
        table[D, :K] = np.log(self.shares) + zeros.sum(0)
        table[D, K:] = -1e30
        cost = table.shape[1] * (3 + D / 6)
        team = team_size(threads, len(rows) * cost)
        log_probs = np.empty(len(rows))
        totals = np.zeros((team, D + 1 if count else 0, K))

        def part(rank: int, start: int, stop: int) -> None:
            counts = aligned_zeros((totals.shape[1], table.shape[1]), dtype)
            scratch = np.empty(D + 1, np.int64), aligned_zeros(2 * table.shape[1], dtype)
            expectation(rows.bits[start:stop], table, *scratch, log_probs[start:stop], counts)
            totals[rank] += counts[:, :K]

        run_in_rounds(part, len(rows), cost, team)
        return log_probs, totals.sum(axis=0)

    def _drawn(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Packed rows. A variable's one uniform number falls in the stretch of one of its bits, or past them all."""
        variables = self.variables
        means = self.means.T[components]
        left = rng.random((len(means), len(variables)))
        if self.linked is None:
            return pack_rows(left < means)
        before = np.cumsum(means, axis=1) - means
        left = (left + before[:, variables.starts])[:, variables.owners]
        past = left >= before
        return pack_rows(
            past & np.where(np.append(self.linked[1:], False), ~np.roll(past, -1, 1), left < before + means)
        )

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows:
        out = np.empty((count, words_for(self.n_bits)), np.uint64)
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        for block in blocks(count, self.n_bits):
            out[block] = self._drawn(chosen[block], rng)
        return self.rows(out)

    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        assert rows.missing is not None
        ones, zeros = self._log_terms
        count = filters * PARTICLES
        joint = rows.dense() @ ones + ~self.variables.absent(rows) @ zeros + np.log(self.shares)
        log_probs = log_sum(joint, axis=1)
        bits = np.empty((len(rows), count, rows.bits.shape[1]), np.uint64)
        for row, rng in enumerate(map(np.random.default_rng, seeds)):
            components = rng.choice(len(self.shares), count, p=np.exp(joint[row] - log_probs[row]))
            bits[row] = self._drawn(components, rng) & rows.missing[row] | rows.bits[row]
        shape = (len(rows), 1, filters, PARTICLES)
        return Proposal(bits.reshape(*shape, -1), np.repeat(log_probs - np.log(count), count).reshape(shape))

    def tensors(self) -> dict[str, np.ndarray]:
        return {"means": self.means, "shares": self.shares}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        shares = require_shares(tensors["shares"])
        means = tensors["means"]
        require_floats(means, (*means.shape[:1], len(shares)), "means")
        require(
            means.ndim == 2 and means.size and means.min() > 0 and means.max() < 1, "the means are not probabilities"
        )
        density = cls(means, shares, linked)
        require(density.variables.bits == len(means), "the means do not fit the schema")
        require(density.variables.totals(means).max() < 1, "a variable's chances come to more than 1")
        return density
