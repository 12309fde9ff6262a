"""A weighted mixture of NADE networks, each with its own column order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from thalweg.data.binary import BitRows
from thalweg.densities.base import Density, require, require_floats, require_shares
from thalweg.kernels.bits import words_for
from thalweg.kernels.nade.evaluate import row_losses
from thalweg.kernels.nade.layout import Shape, new_workspace
from thalweg.kernels.nade.sample import sample
from thalweg.kernels.threads import run_in_rounds, team_size

_USUAL_DENSITY = 0.15  # only for sharing out the work


@dataclass(frozen=True)
class Network:
    """Its input i is column order[i] of the data, inverted if flips[i], so that ones are the rarer value."""

    shape: Shape
    w: np.ndarray
    order: np.ndarray
    flips: np.ndarray

    def _workspaces(self, bits: np.ndarray, count: int, threads: int) -> tuple[list, float]:
        cost = self.shape.row_cost(_USUAL_DENSITY) / 3
        return [new_workspace(self.shape, bits, self.w.dtype) for _ in range(team_size(threads, count * cost))], cost

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        losses = np.empty(len(rows))
        spaces, cost = self._workspaces(rows.recoded(self.order, self.flips).bits, len(rows), threads)

        def part(rank: int, start: int, stop: int) -> None:
            row_losses(spaces[rank], self.w, np.arange(start, stop), losses[start:stop])

        run_in_rounds(part, len(rows), cost, len(spaces))
        return -losses

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        out, seed = np.empty((count, self.shape.columns), np.uint8), rng.integers(2**64, dtype=np.uint64)
        spaces, cost = self._workspaces(np.empty((0, words_for(self.shape.columns)), np.uint64), count, threads)

        def part(rank: int, start: int, stop: int) -> None:
            sample(spaces[rank], self.w, self.order, self.flips, seed, start, stop, out)

        run_in_rounds(part, count, cost, len(spaces))
        return out


@dataclass(frozen=True)
class Autoregressive(Density):
    networks: tuple[Network, ...]
    shares: np.ndarray

    kind = "autoregressive"

    @property
    def columns(self) -> int:
        return self.networks[0].shape.columns

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        result = None
        for network, share in zip(self.networks, self.shares, strict=True):
            term = network.log_prob(rows, threads) + np.log(share)
            result = term if result is None else np.logaddexp(result, term)
        return np.asarray(result)

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        if len(self.networks) == 1:
            return self.networks[0].sample(count, rng, threads)
        out, chosen = (np.empty((count, self.columns), np.uint8), rng.choice(len(self.shares), count, p=self.shares))
        for number, network in enumerate(self.networks):
            out[chosen == number] = network.sample(int(np.sum(chosen == number)), rng, threads)
        return out

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = {"shares": self.shares}
        for number, network in enumerate(self.networks):
            parts = {"shape": np.array(network.shape, np.int64), "order": network.order, "flips": network.flips}
            tensors |= {f"{number}.{name}": part for name, part in (parts | network.shape.split(network.w)).items()}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray]) -> Self:
        shares, networks = require_shares(tensors["shares"]), []
        for number in range(len(shares)):
            shape = Shape(*map(int, tensors[f"{number}.shape"]))
            order, flips = (tensors[f"{number}.order"].astype(np.int64), tensors[f"{number}.flips"].astype(bool))
            require(shape.hidden >= 0 and 0 <= shape.reach < shape.columns, "a network's shape is impossible")
            require(order.shape == flips.shape == (shape.columns,), "a column order has the wrong length")
            require(np.array_equal(np.sort(order), np.arange(shape.columns)), "a column order is not a permutation")
            w = np.concatenate([tensors[f"{number}.{name}"].ravel() for name in "WVUbc"])
            networks.append(Network(shape, require_floats(w, (shape.size,), "a network's weights"), order, flips))
        require(len({network.shape.columns for network in networks}) == 1, "the networks differ in width")
        return cls(tuple(networks), shares)
