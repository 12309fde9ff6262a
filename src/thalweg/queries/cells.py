"""Chosen cells of packed rows, and what would happen if each took another of its values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thalweg.data.binary import BitRows, Variables, blocks
from thalweg.kernels.bits import set_levels, tally_levels


def firsts_of(counts: np.ndarray) -> np.ndarray:
    """Where each run starts, when runs of these lengths lie end to end."""
    return np.cumsum(counts) - counts


def places_in_runs(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(firsts_of(counts), counts)


def best_of_runs(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The place of the first largest value within each run."""
    tops = np.repeat(np.maximum.reduceat(values, firsts_of(counts)), counts)
    return np.minimum.reduceat(np.where(values == tops, places_in_runs(counts), len(values)), firsts_of(counts))


def normalised_runs(logs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to 1 in each run, and the log of each run's total."""
    tops = np.maximum.reduceat(logs, firsts_of(counts))
    weights = np.exp(logs - np.repeat(tops, counts))
    totals = np.add.reduceat(weights, firsts_of(counts))
    return weights / np.repeat(totals, counts), tops + np.log(totals)


@dataclass(frozen=True)
class Chosen:
    """Cells in the order of their rows. Each has a slot for every level, and all the slots lie end to end."""

    layout: Variables
    rows: np.ndarray
    variables: np.ndarray

    @classmethod
    def where(cls, layout: Variables, mask: np.ndarray) -> "Chosen":
        rows, variables = np.nonzero(mask)
        return cls(layout, np.ascontiguousarray(rows), np.ascontiguousarray(variables))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cells: np.ndarray | slice) -> "Chosen":
        return replace(self, rows=self.rows[cells], variables=self.variables[cells])

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.layout.widths[self.variables] + 1

    @cached_property
    def first_slots(self) -> np.ndarray:
        return firsts_of(self.sizes)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each cell's place among those of its row."""
        return places_in_runs(np.bincount(self.rows))

    def assign(self, bits: np.ndarray, levels: np.ndarray) -> None:
        set_levels(bits, self.rows, self.layout.starts[self.variables], self.sizes - 1, levels.astype(np.int64))

    def tally(self, bits: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The weight in each slot, where row i stands for a run of counts[i] rows of `bits`."""
        out, firsts = np.zeros(self.sizes.sum()), firsts_of(counts)[self.rows]
        tally_levels(
            bits, weights, firsts, firsts + counts[self.rows], self.layout.starts[self.variables], self.sizes - 1, out
        )
        return out

    def levels(self, bits: np.ndarray) -> np.ndarray:
        return best_of_runs(self.tally(bits, np.ones(len(bits)), np.ones(len(bits), np.int64)), self.sizes)

    def gains(
        self, rows: BitRows, log_probs: np.ndarray, score: Callable[[BitRows, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """For each slot, how much its row's log-probability would rise if that one cell took that level."""
        cells, levels = np.repeat(np.arange(len(self)), self.sizes), places_in_runs(self.sizes)
        others, gains = np.flatnonzero(levels != self.levels(rows.bits)[cells]), np.zeros(len(cells))
        for block in blocks(len(others), 8 * rows.bits.shape[1]):
            changed = self[cells[slots := others[block]]]
            variants = rows[changed.rows]
            replace(changed, rows=np.arange(len(slots))).assign(variants.bits, levels[slots])
            gains[slots] = score(variants, changed.rows) - log_probs[changed.rows]
        return gains
