"""A restricted Boltzmann machine as a density."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from thalweg.densities.base import PARTICLES, Density, Proposal, require, require_floats
from thalweg.densities.boltzmann.annealing import STEPS_BETWEEN_SAMPLES, Estimate, annealed_sample
from thalweg.densities.boltzmann.machine import Machine, drawn, normalised
from thalweg.densities.boltzmann.summing import can_sum, exact_sample, summed_log_partition
from thalweg.kernels.bits import pack_rows
from thalweg.rows.packed import BitRows, Variables, blocks

_MEAN_FIELD_STEPS = 10  # it need not converge, since the weights correct it
_WIDENING = 0.1  # the share of even chances in a proposal; mean field is too sure of itself


@dataclass(frozen=True, eq=False)
class Boltzmann(Density):
    """Exact if it can be summed over. Otherwise it has the `base` of its annealing, and the `estimate` from that."""

    machine: Machine
    base: np.ndarray | None = None
    estimate: Estimate | None = None
    summed: list[float] = field(default_factory=list, repr=False)  # the exact log Z, once it is known

    kind = "rbm"

    @property
    def linked(self) -> np.ndarray | None:  # type: ignore[override]
        return self.machine.visible.linked

    @property
    def n_bits(self) -> int:
        return self.machine.visible.bits

    @property
    def cost(self) -> float:
        return self.n_bits * (5 + self.machine.hidden.bits / 8) + 20 * self.machine.hidden.bits

    @property
    def cost_to_sample(self) -> float:
        return super().cost_to_sample * (1 if self.base is None else STEPS_BETWEEN_SAMPLES)

    def log_partition(self, threads: int) -> float:
        if self.estimate is not None:
            return self.estimate.value
        if not self.summed:
            self.summed.append(summed_log_partition(self.machine, threads))
        return self.summed[0]

    def log_prob(self, rows: BitRows, threads: int) -> np.ndarray:
        result = np.empty(len(rows))
        for block in blocks(len(rows), self.n_bits + self.machine.hidden.bits):
            result[block] = self.machine.log_weights(rows[block].dense().astype(np.float64))
        return result - self.log_partition(threads)

    def errors(self, rows: BitRows, threads: int) -> np.ndarray | None:
        return None if self.estimate is None else np.full(len(rows), self.estimate.error)

    def sample(self, count: int, rng: np.random.Generator, threads: int) -> BitRows:
        if self.base is None:
            return self.rows(exact_sample(self.machine, count, rng, threads))
        return self.rows(annealed_sample(self.machine, self.base, count, rng, threads))

    def propose(self, rows: BitRows, filters: int, seeds: np.ndarray, threads: int) -> Proposal:
        return mean_field_proposal(self, self.machine, rows, filters, seeds, threads)

    def tensors(self) -> dict[str, np.ndarray]:
        tensors = machine_tensors(self.machine)
        if self.base is not None:
            tensors |= {"base": self.base, "log_partition": np.array(self.estimate)}
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Self:
        machine = machine_from(tensors, linked)
        if "base" not in tensors:
            require(can_sum(machine.visible, machine.hidden), "the partition function is missing")
            return cls(machine)
        estimate = require_floats(tensors["log_partition"], (2,), "the partition function")
        return cls(machine, require_floats(tensors["base"], machine.b.shape, "base"), Estimate(*estimate.tolist()))


def machine_tensors(machine: Machine) -> dict[str, np.ndarray]:
    groups = {} if machine.hidden.linked is None else {"groups": machine.hidden.widths}
    return {"W": machine.W, "b": machine.b, "c": machine.c} | groups


def machine_from(tensors: dict[str, np.ndarray], linked: np.ndarray | None) -> Machine:
    W, b, c = (tensors[name].astype(np.float64) for name in "Wbc")
    widths = tensors.get("groups", np.ones(c.size, np.int64))
    require(b.size and c.size, "a layer has no units")
    require(widths.ndim == 1 and widths.dtype == np.int64, "the groups have the wrong shape or type")
    require(1 <= widths.min() <= widths.max() <= c.size == widths.sum(), "the groups do not fit the units")
    visible = Variables.of(b.size, linked)
    require(visible.bits == b.size, "the weights do not fit the schema")
    require_floats(W, (c.size, b.size), "W")
    return Machine(W, require_floats(b, (b.size,), "b"), require_floats(c, (c.size,), "c"), visible, Variables(widths))


def mean_field_proposal(
    density: Density, machine: Machine, rows: BitRows, filters: int, seeds: np.ndarray, threads: int
) -> Proposal:
    """Importance sampling of the missing cells, from the machine's mean-field approximation."""
    layer = machine.visible
    known = rows.dense()
    is_absent = layer.absent(rows)[:, layer.owners]
    even = 1 / (layer.widths[layer.owners] + 1)
    means = np.where(is_absent, even, known)
    for _ in range(_MEAN_FIELD_STEPS):
        hidden = normalised(machine.hidden_logits(means), machine.hidden)[0]
        visible = normalised(machine.visible_logits(hidden), layer)[0]
        means = np.where(is_absent, (1 - _WIDENING) * visible + _WIDENING * even, known)
    bits = []
    log_chances = []
    count = filters * PARTICLES
    for own, chances, is_open, seed in zip(known, means, is_absent, seeds, strict=True):
        uniforms = np.random.default_rng(seed).random((count, len(layer)))
        guesses = np.where(is_open, drawn(chances, layer, uniforms), own)
        of_none = 1 - layer.totals(chances)[:, None]
        of_each = layer.totals((guesses * chances).T) + (1 - layer.totals(guesses.T)) * of_none
        bits.append(pack_rows(guesses))
        log_chances.append(np.log(of_each).sum(axis=0))
    shape = (len(rows), 1, filters, PARTICLES)
    particles = np.concatenate(bits)
    log_weights = density.log_prob(density.rows(particles), threads) - np.concatenate(log_chances) - np.log(count)
    return Proposal(particles.reshape(*shape, -1), log_weights.reshape(shape))
