"""A restricted Boltzmann machine small enough to sum over every hidden state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from thalweg.densities.base import PARTICLES, Density, Proposal, require, require_floats
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.rbm import products
from thalweg.kernels.runtime.threads import run_in_rounds, team_size
from thalweg.kernels.runtime.views import padded_size
from thalweg.rows.packed import BitRows, blocks

MOST_HIDDEN = 23
_LOW_UNITS = 10
_LARGEST_LOG = 700.0  # of a float64


def _states(numbers: np.ndarray, units: int) -> np.ndarray:
    return (numbers[:, None] >> np.arange(units) & 1).astype(np.float64)


@dataclass(frozen=True)
class Boltzmann(Density):
    """p(x, h) is proportional to exp(b.x + c.h + h.Wx)."""

    W: np.ndarray  # (hidden, columns)
    b: np.ndarray
    c: np.ndarray

    kind = "rbm"
    linked = None

    @property
    def n_bits(self) -> int:
        return len(self.b)

    @property
    def cost(self) -> float:
        return self.n_bits * (5 + len(self.c) / 4) + 100 * len(self.c)

    def _hidden_weights(self, threads: int) -> np.ndarray:
        """The log of each hidden state's unnormalised probability: c.h + the sum over d of softplus(b_d + W_d.h).

        A state splits into high and low bits, so exp(b_d + W_d.h) is a product of two table entries, and the sum
        is the log of a product. That needs one log per run of columns, and no exponential.
        """
        units = len(self.c)
        split = min(units, _LOW_UNITS)
        low, size = _states(np.arange(padded_size(2**split, np.float64)), split), 2**split
        low_logits = np.ascontiguousarray((low @ self.W[:split]).T)
        spreads = np.abs(self.b) + np.abs(self.W).sum(axis=0)
        ceilings = np.logaddexp(0, self.b + np.maximum(self.W, 0).sum(axis=0))
        runs = np.split(np.arange(self.n_bits), 1 + np.flatnonzero(np.diff(np.cumsum(ceilings) // (_LARGEST_LOG / 2))))
        factors, weights = np.exp(low_logits.clip(max=_LARGEST_LOG)), np.empty((2 ** (units - split), size))

        def part(rank: int, start: int, stop: int) -> None:
            high = _states(np.arange(start, stop), units - split)
            high_logits = self.b + np.einsum("ih,hd->id", high, self.W[split:])
            out = np.empty((stop - start, len(low)))
            weights[start:stop] = (high @ self.c[split:])[:, None] + low[:size] @ self.c[:split]
            for run in runs:
                if spreads[run].max() < _LARGEST_LOG / 2:
                    products(np.exp(high_logits.take(run, axis=1)), factors[run], out)
                    weights[start:stop] += np.log(out[:, :size])
                else:
                    for d in run:
                        weights[start:stop] += np.logaddexp(0, high_logits[:, d, None] + low_logits[d, :size])

        cost = size * (10 + self.n_bits / 2)
        run_in_rounds(part, len(weights), cost, team_size(threads, len(weights) * cost))
        return weights.ravel()

    @cached_property
    def _known(self) -> dict[str, float]:
        return {}

    def log_partition(self, threads: int) -> float:
        if not self._known:
            weights = self._hidden_weights(threads)
            top = weights.max()
            weights -= top
            self._known["log_partition"] = float(top + np.log(np.exp(weights, out=weights).sum()))
        return self._known["log_partition"]

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        result = np.empty(len(rows))
        for block in blocks(len(rows), self.n_bits):
            X = rows[block].dense().astype(np.float64)
            result[block] = X @ self.b + np.logaddexp(0, X @ self.W.T + self.c).sum(axis=1)
        return result - self.log_partition(threads)

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows:
        """Exact: a hidden state from its marginal distribution, then the row given that."""
        cumulative = np.cumsum(np.exp(self._hidden_weights(threads) - self.log_partition(threads)))
        out = np.empty((count, self.n_bits), np.uint8)
        for block in blocks(count, self.n_bits):
            chosen = np.searchsorted(cumulative, rng.random(len(out[block])) * cumulative[-1])
            out[block] = rng.logistic(size=out[block].shape) < self.b + _states(chosen, len(self.c)) @ self.W
        return self.rows(pack_rows(out))

    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        """Importance sampling from the mean-field approximation, widened a little."""
        known, absent = rows.dense(), self.variables.absent(rows)
        means = np.where(absent, 0.5, known)
        for _ in range(10):
            hidden = 0.5 + np.tanh((means @ self.W.T + self.c) / 2) / 2
            means = np.where(absent, 0.5 + 0.35 * np.tanh((hidden @ self.W + self.b) / 2), known)
        bits, log_weights, count = [], [], filters * PARTICLES
        for chances, rng in zip(means, map(np.random.default_rng, seeds), strict=True):
            guesses = rng.random((count, self.n_bits)) < chances
            bits.append(pack_rows(guesses))
            log_weights.append(-np.log(np.where(guesses, chances, 1 - chances)).sum(axis=1) - np.log(count))
        shape, particles = (len(rows), 1, filters, PARTICLES), np.concatenate(bits)
        joint = self.log_prob(self.rows(particles), threads)
        return Proposal(particles.reshape(*shape, -1), (joint + np.concatenate(log_weights)).reshape(shape))

    def tensors(self) -> dict[str, np.ndarray]:
        return {"W": self.W, "b": self.b, "c": self.c}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        require(linked is None, "an RBM has only yes/no columns")
        W, b, c = (tensors[name].astype(np.float64) for name in "Wbc")
        require(1 <= c.size <= MOST_HIDDEN and b.size, "the number of units is out of range")
        return cls(
            require_floats(W, (c.size, b.size), "W"),
            require_floats(b, (b.size,), "b"),
            require_floats(c, (c.size,), "c"),
        )
