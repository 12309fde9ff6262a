"""A weighted mixture of NADE networks, each with its own column order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from thalweg.densities.base import (
    PARTICLES,
    Density,
    Neighbourhood,
    Proposal,
    log_sum,
    require,
    require_floats,
    require_shares,
)
from thalweg.gpu import uses_gpu
from thalweg.kernels.nade.evaluate import row_losses
from thalweg.kernels.nade.guesses import guess_gains
from thalweg.kernels.nade.layout import Shape, Workspace, new_workspace
from thalweg.kernels.nade.sample import Filters, draw
from thalweg.kernels.runtime.threads import run_in_rounds, team_size
from thalweg.rows.packed import BitRows, blocks

_NATS_TO_MATTER = 2.0  # a network further behind has under an eighth of the best one's part in a row
_FEWEST_CHANGES_TO_TRY = 16  # the best change is nearly always among so many guesses
_CYCLES_TO_TRY_CHANGES = 5e4  # for a row; a cheap model can afford to try them all
_USUAL_DENSITY = 0.15  # only for sharing out the work


@dataclass(frozen=True)
class Network:
    """Its input i is column order[i] of the data, inverted if flips[i], so that ones are the rarer value."""

    shape: Shape
    w: np.ndarray
    order: np.ndarray
    flips: np.ndarray

    @property
    def cost(self) -> float:
        return self.shape.row_cost(_USUAL_DENSITY) / 3

    def _workspaces(self, coded: BitRows, cost: float, threads: int) -> list[Workspace]:
        return [
            new_workspace(self.shape, coded.bits, coded.linked, self.w.dtype) for _ in range(team_size(threads, cost))
        ]

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        losses = np.empty(len(rows))
        spaces = self._workspaces(rows.recoded(self.order, self.flips), len(rows) * self.cost, threads)

        def part(rank: int, start: int, stop: int) -> None:
            row_losses(spaces[rank], self.w, np.arange(start, stop), losses[start:stop])

        run_in_rounds(part, len(rows), self.cost, len(spaces))
        return np.negative(losses, out=losses)

    def guesses(self, rows: BitRows, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows' log-probabilities, and their gains as `Neighbourhood.guesses` says."""
        losses = np.empty(len(rows))
        out = np.empty((len(rows), rows.n_bits), np.float32)
        spaces = self._workspaces(rows.recoded(self.order, self.flips), 3 * len(rows) * self.cost, threads)

        def part(rank: int, start: int, stop: int) -> None:
            scratch = np.empty_like(spaces[rank].logits)
            guess_gains(spaces[rank], self.w, np.arange(start, stop), scratch, losses[start:stop], out[start:stop])

        run_in_rounds(part, len(rows), 3 * self.cost, len(spaces))
        return -losses, out.take(np.argsort(self.order), axis=1)

    def draw(
        self, rows: BitRows, which: np.ndarray, seeds: np.ndarray, size: int, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """A filter of `size` particles for each of the rows `which`. Returns the particles and their log-weights."""
        coded = rows.recoded(self.order, self.flips)
        count = len(which) * size
        assert coded.missing is not None
        filters = Filters(
            size, which, seeds, coded.missing, np.zeros((count, rows.bits.shape[1]), np.uint64), np.zeros(count)
        )
        spaces = self._workspaces(coded, count * self.cost, threads)

        def part(rank: int, start: int, stop: int) -> None:
            draw(spaces[rank], self.w, filters, np.zeros_like(spaces[rank].masks), start, stop)

        run_in_rounds(part, len(which), size * self.cost, len(spaces))
        return self._in_table_order(filters.out), filters.log_weights

    def _in_table_order(self, bits: np.ndarray) -> np.ndarray:
        back = np.argsort(self.order)
        return BitRows(bits, self.shape.columns).recoded(back, self.flips[back]).bits

    def sample(self, unknown: BitRows, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        """`unknown` is one row with every cell missing."""
        seeds = rng.integers(2**64, size=count, dtype=np.uint64)
        return self.draw(unknown, np.zeros(count, np.int64), seeds, 1, threads)[0]

    @classmethod
    def averaging(cls, replicas: Sequence["Network"]) -> "Network":
        """The one wider network whose logits are the mean of theirs. They have the same shape and order."""
        first = replicas[0]
        count = len(replicas)
        shape = first.shape._replace(hidden=count * first.shape.hidden)
        parts = shape.split(w := np.empty(shape.size, first.w.dtype))
        for name, whole in parts.items():
            own = [first.shape.split(replica.w)[name] for replica in replicas]
            whole[:] = np.mean(own, axis=0) if name in ("U", "b") else np.hstack(own)
        parts["V"] /= count
        return cls(shape, w, first.order, first.flips)

    def to_device(self, device: str) -> "Network":
        return _OnGPU(self.shape, self.w, self.order, self.flips) if uses_gpu(device) else self

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        parts = {"shape": np.array(self.shape, np.int64), "order": self.order, "flips": self.flips}
        return {f"{prefix}.{name}": part for name, part in (parts | self.shape.split(self.w)).items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], prefix: str, linked: np.ndarray | None) -> Self:
        shape = Shape(*map(int, tensors[f"{prefix}.shape"]))
        order = tensors[f"{prefix}.order"].astype(np.int64)
        flips = tensors[f"{prefix}.flips"].astype(bool)
        require(shape.hidden >= 0 and 0 <= shape.direct < shape.columns, "a network's shape is impossible")
        require(order.shape == flips.shape == (shape.columns,), "a column order has the wrong length")
        require(np.array_equal(np.sort(order), np.arange(shape.columns)), "a column order is not a permutation")
        if linked is not None:
            require(len(linked) == shape.columns, "a network does not fit the schema")
            follows = np.flatnonzero(linked[order])
            is_whole = follows.min() > 0 and np.array_equal(order[follows - 1], order[follows] - 1)
            require(is_whole and not (flips[follows] | flips[follows - 1]).any(), "a column order splits a variable")
        w = np.concatenate([tensors[f"{prefix}.{name}"].ravel() for name in "WVUbc"])
        return cls(shape, require_floats(w, (shape.size,), "a network's weights"), order, flips)


class _OnGPU(Network):
    @cached_property
    def _weights(self) -> Any:
        from thalweg.gpu.nade import to_device

        return to_device(self.w.astype(np.float32))

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        from thalweg.gpu.nade import DeviceRows

        return -DeviceRows(self.shape, rows.recoded(self.order, self.flips)).row_losses(self._weights, None)

    def sample(self, unknown: BitRows, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
        from thalweg.gpu.nade import sample

        return self._in_table_order(sample(self.shape, self._weights, unknown.recoded(self.order).linked, count, rng))


@dataclass(frozen=True)
class Autoregressive(Density):
    """A row's hash picks one of the `fold_networks`: a small network whose training left one copy of that row out."""

    networks: tuple[Network, ...]
    shares: np.ndarray
    linked: np.ndarray | None = None
    fold_networks: tuple[Network, ...] = ()

    kind = "autoregressive"

    @property
    def n_bits(self) -> int:
        return self.networks[0].shape.columns

    @property
    def cost(self) -> float:
        return sum(network.cost for network in self.networks)

    @property
    def strata(self) -> int:
        return len(self.networks)

    @property
    def changes_to_try(self) -> int:
        return int(min(self.n_bits, max(_FEWEST_CHANGES_TO_TRY, _CYCLES_TO_TRY_CHANGES // self.cost)))

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        result = np.empty(len(rows))
        for block in blocks(len(rows), 16 * rows.bits.shape[1]):
            part = replace(rows[block], names=None)
            terms = np.array([network.log_prob(part, threads) for network in self.networks])
            result[block] = terms[0] if len(terms) == 1 else log_sum(terms + np.log(self.shares)[:, None], axis=0)
        return result

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows:
        unknown = self.variables.rows(np.full((1, len(self.variables)), -1))
        if self.strata == 1:
            return self.rows(self.networks[0].sample(unknown, count, rng, threads))
        out = np.empty((count, unknown.bits.shape[1]), np.uint64)
        chosen = rng.choice(self.strata, count, p=self.shares)
        for number, network in enumerate(self.networks):
            out[chosen == number] = network.sample(unknown, int(np.sum(chosen == number)), rng, threads)
        return self.rows(out)

    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        which = np.repeat(np.arange(len(rows)), filters)
        shape = (len(rows), self.strata, filters, PARTICLES)
        bits = np.empty((*shape, rows.bits.shape[1]), np.uint64)
        log_weights = np.empty(shape)
        streams = seeds[:, None] + PARTICLES * np.arange(self.strata * filters, dtype=np.uint64)
        for number, (network, share) in enumerate(zip(self.networks, self.shares, strict=True)):
            own = streams[:, number * filters : (number + 1) * filters].ravel()
            particles, weights = network.draw(rows, which, own, PARTICLES, threads)
            bits[:, number] = particles.reshape(bits[:, number].shape)
            log_weights[:, number] = weights.reshape(-1, filters, PARTICLES) + np.log(share / (filters * PARTICLES))
        return Proposal(bits, log_weights)

    def neighbourhood(self, rows: BitRows, threads: int) -> Neighbourhood:
        return _MainNetworks(self, rows, threads)

    def thinned(self, share: float) -> Self:
        kept = np.sort(np.argsort(-self.shares, kind="stable")[: max(2, round(share * self.strata))])
        networks = tuple(self.networks[number] for number in kept)
        return replace(self, networks=networks, shares=self.shares[kept] / self.shares[kept].sum())

    def to_device(self, device: str) -> Self:
        return replace(self, networks=tuple(network.to_device(device) for network in self.networks))

    def out_of_fold(self, rows: BitRows) -> Iterator[tuple[np.ndarray, Density]]:
        if not self.fold_networks:
            yield from super().out_of_fold(rows)
            return
        folds = rows.hashes() % len(self.fold_networks)
        for fold, fold_density in enumerate(self.fold_networks):
            yield np.flatnonzero(folds == fold), Autoregressive((fold_density,), np.ones(1), self.linked)

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = {"shares": self.shares}
        for prefix, networks in {"": self.networks, "judge": self.fold_networks}.items():
            for number, network in enumerate(networks):
                tensors |= network.tensors(f"{prefix}{number}")
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        shares = require_shares(tensors["shares"])
        folds = sum(name.startswith("judge") and name.endswith(".shape") for name in tensors)
        networks = tuple(Network.from_tensors(tensors, str(number), linked) for number in range(len(shares)))
        fold_networks = tuple(Network.from_tensors(tensors, f"judge{number}", linked) for number in range(folds))
        require(
            len({network.shape.columns for network in networks + fold_networks}) == 1, "the networks differ in width"
        )
        return cls(networks, shares, linked, fold_networks)


class _MainNetworks(Neighbourhood):
    """Leaves out the networks that have little part in a row. In a wide table that is most of them."""

    def __init__(self, density: Autoregressive, rows: BitRows, threads: int) -> None:
        self._members = list(zip(density.networks, np.log(density.shares), strict=True))
        terms = np.array([network.log_prob(rows, threads) + share for network, share in self._members])
        self.density = density
        self.threads = threads
        self.log_probs = log_sum(terms, axis=0)
        self._active = terms >= terms.max(axis=0) - _NATS_TO_MATTER
        self._left_out = self.log_probs - log_sum(np.where(self._active, terms, -np.inf), axis=0)

    def _shares_of_work(self, owners: np.ndarray) -> Iterator[tuple[Network, float, np.ndarray]]:
        for member, wanted in zip(self._members, self._active[:, owners], strict=True):
            if wanted.any():
                yield *member, np.flatnonzero(wanted)

    def log_prob(self, variants: BitRows, owners: np.ndarray) -> np.ndarray:
        total = np.full(len(variants), -np.inf)
        for network, share, wanted in self._shares_of_work(owners):
            total[wanted] = np.logaddexp(total[wanted], network.log_prob(variants[wanted], self.threads) + share)
        return total + self._left_out[owners]

    def guesses(self, variants: BitRows, owners: np.ndarray) -> np.ndarray:
        total = np.full(len(variants), -np.inf)
        mean = np.zeros((len(variants), variants.n_bits), np.float32)
        for network, share, wanted in self._shares_of_work(owners):
            log_probs, gains = network.guesses(variants[wanted], self.threads)
            total[wanted] = np.logaddexp(total[wanted], log_probs + share)
            mean[wanted] += np.exp(log_probs + share - total[wanted]).astype(np.float32)[:, None] * (
                gains - mean[wanted]
            )
        return mean
