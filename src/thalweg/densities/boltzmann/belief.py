"""A deep belief network (Hinton, Osindero and Teh 2006): a machine on top, and directed layers down to the row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from thalweg.densities.base import Density, Proposal, require
from thalweg.densities.boltzmann.machine import Machine, drawn, drawn_from, normalised
from thalweg.densities.boltzmann.rbm import Boltzmann, machine_from, machine_tensors, mean_field_proposal
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.runtime.threads import run_in_rounds, single_threaded_blas, team_size
from thalweg.rows.packed import BitRows, blocks

_DRAWS = 16  # of the hidden layers for each row; the bound's error is then well under its slack
_CELLS_AT_ONCE = 1 << 16  # every draw goes over them again, so they should stay in the cache
_FEWEST_ROWS_AT_ONCE = 64  # fewer would leave the time to reading the weights


@dataclass(frozen=True, eq=False)
class BeliefNetwork(Density):
    """Its scores are estimates of the variational lower bound, in which each machine infers the layer above it."""

    layers: tuple[Machine, ...]  # from the row up
    top: Boltzmann

    kind = "dbn"

    @property
    def linked(self) -> np.ndarray | None:  # type: ignore[override]
        return self.layers[0].visible.linked

    @property
    def n_bits(self) -> int:
        return self.layers[0].visible.bits

    @property
    def cost(self) -> float:
        return _DRAWS * (self.top.cost + sum(Boltzmann(layer).cost for layer in self.layers))

    @property
    def cost_to_sample(self) -> float:
        return self.top.cost_to_sample + self.cost / _DRAWS

    @cached_property
    def _uniforms(self) -> list[np.ndarray]:
        """The same for every row, so that a score depends on the row alone and like rows can be compared.

        Each unit's are spread evenly, so that they favour no row.
        """
        rng = np.random.default_rng(0)
        shapes = [(_DRAWS, len(layer.hidden)) for layer in self.layers]
        return [(rng.random(shape).argsort(axis=0) + rng.random(shape)) / _DRAWS for shape in shapes]

    def _bounds_of(self, X: np.ndarray) -> np.ndarray:
        """(draws, rows): log p(x, h) - log q(h | x), but for the partition function."""
        result = np.zeros((_DRAWS, len(X)))
        first_logits = self.layers[0].hidden_logits(X)
        for number, bounds in enumerate(result):
            below = X
            for layer, uniforms in zip(self.layers, self._uniforms, strict=True):
                up = first_logits if below is X else layer.hidden_logits(below)
                chances, log_constants = normalised(up, layer.hidden)
                above = drawn(chances, layer.hidden, uniforms[number]).astype(np.float64)
                down = layer.visible_logits(above)
                bounds += np.einsum("rd,rd->r", below, down) - normalised(down, layer.visible)[1]
                bounds -= np.einsum("rh,rh->r", above, up) - log_constants
                below = above
            bounds += self.top.machine.log_weights(below)
        return result

    def _bounds(self, rows: BitRows, threads: int) -> np.ndarray:
        result = np.full((_DRAWS, len(rows)), -self.top.log_partition(threads))
        piece = max(_FEWEST_ROWS_AT_ONCE, _CELLS_AT_ONCE // max(sum(layer.W.shape) for layer in self.layers))

        def task(_: int, start: int, stop: int) -> None:
            for first in range(start, stop, piece):
                own = slice(first, min(stop, first + piece))
                result[:, own] += self._bounds_of(rows[own].dense().astype(np.float64))

        with single_threaded_blas():
            run_in_rounds(task, len(rows), self.cost, team_size(threads, self.cost * len(rows)))
        return result

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        return self._bounds(rows, threads).mean(axis=0)

    def errors(self, rows: BitRows, threads: int) -> np.ndarray:
        of_the_draws = self._bounds(rows, threads).std(axis=0, ddof=1) / np.sqrt(_DRAWS)
        return np.hypot(of_the_draws, self.top.estimate.error if self.top.estimate else 0.0)

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows:
        tops = self.top.sample(count, rng, threads)
        parts = [pack_rows(np.empty((0, self.n_bits), bool))]
        for block in blocks(count, max(sum(layer.W.shape) for layer in self.layers)):
            units = tops[block].dense()
            for layer in reversed(self.layers):
                units = drawn_from(layer.visible_logits(units), layer.visible, rng)
            parts.append(pack_rows(units))
        return self.rows(np.concatenate(parts))

    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        return mean_field_proposal(self, self.layers[0], rows, filters, seeds, threads)

    def tensors(self) -> dict[str, np.ndarray]:
        parts = {str(number): machine_tensors(layer) for number, layer in enumerate(self.layers)}
        parts["top"] = self.top.tensors()
        return {f"{part}.{name}": tensor for part, own in parts.items() for name, tensor in own.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        def own(part: object) -> dict[str, np.ndarray]:
            return {name.partition(".")[2]: tensor for name, tensor in tensors.items() if name.startswith(f"{part}.")}

        layers = [machine_from(own(0), linked)]
        while own(len(layers)):
            layers.append(machine_from(own(len(layers)), layers[-1].hidden.linked))
        top = Boltzmann.from_tensors(own("top"), layers[-1].hidden.linked)
        for below, above in zip(layers, [*layers[1:], top.machine], strict=True):
            require(below.hidden.bits == above.visible.bits, "the layers do not fit each other")
        return cls(tuple(layers), top)
