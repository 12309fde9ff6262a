"""Chosen cells of packed rows, and what would happen if each took another of its values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thalweg.kernels.bits import set_levels, tally_levels
from thalweg.kernels.runs import find_tops
from thalweg.rows.packed import BitRows, Variables, blocks

_TOLERABLE_ERROR = 1.0  # nats
Score = Callable[[BitRows, np.ndarray], np.ndarray]  # of variants of some rows, given the row that each is of


def firsts_of(counts: np.ndarray) -> np.ndarray:
    """Where each run starts, when runs of these lengths lie end to end."""
    return np.cumsum(counts) - counts


def places_in_runs(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.sum()) - np.repeat(firsts_of(counts), counts)


def tops_of_runs(values: np.ndarray, counts: np.ndarray, wanted: int) -> np.ndarray:
    """The places of the largest values within each run, in falling order; -1 where it has too few above -inf."""
    tops = np.empty((len(counts), wanted), np.int64)
    find_tops(np.ascontiguousarray(values, float), np.ascontiguousarray(counts, np.int64), tops)
    return tops


def best_of_runs(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The place of the first largest value within each run."""
    return tops_of_runs(values, counts, 1)[:, 0].clip(0)


def normalised_runs(logs: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to 1 in each run, and the log of each run's total."""
    tops = np.maximum.reduceat(logs, firsts_of(counts))
    weights = np.exp(logs - np.repeat(tops, counts))
    totals = np.add.reduceat(weights, firsts_of(counts))
    return weights / np.repeat(totals, counts), tops + np.log(totals)


def _checked(
    guesses: np.ndarray, counts: np.ndarray, tries: int, exact: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Each run's `tries` best guesses made exact, and the others less those ones' median error.

    Guesses err upwards. Where they prove far out, every one that promises a rise is made exact too.
    """
    best = firsts_of(counts)[:, None] + tops_of_runs(guesses, counts, tries)
    found = exact(best.ravel()).reshape(best.shape)
    errors = np.repeat(np.median(guesses[best] - found, axis=1), counts)
    gains = guesses - errors
    is_doubtful = (errors > _TOLERABLE_ERROR) & (guesses > 0)
    gains[best] = found
    is_doubtful[best] = False
    gains[is_doubtful] = exact(np.flatnonzero(is_doubtful))
    return gains


@dataclass(frozen=True)
class Selection:
    """Cells in the order of their rows. Each has a slot for every level, and all the slots lie end to end."""

    layout: Variables
    rows: np.ndarray
    variables: np.ndarray

    @classmethod
    def where(cls, layout: Variables, mask: np.ndarray) -> "Selection":
        rows, variables = np.nonzero(mask)
        return cls(layout, np.ascontiguousarray(rows), np.ascontiguousarray(variables))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, cells: np.ndarray | slice) -> "Selection":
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
        out = np.zeros(self.sizes.sum())
        firsts = firsts_of(counts)[self.rows]
        tally_levels(
            bits, weights, firsts, firsts + counts[self.rows], self.layout.starts[self.variables], self.sizes - 1, out
        )
        return out

    def levels(self, bits: np.ndarray) -> np.ndarray:
        return best_of_runs(self.tally(bits, np.ones(len(bits)), np.ones(len(bits), np.int64)), self.sizes)

    def gains(
        self, rows: BitRows, log_probs: np.ndarray, score: Score, guess: Score | None = None, tries: int = 0
    ) -> np.ndarray:
        """For each slot, how much its row's log-probability would rise if that one cell took that level.

        With `guess` (see `Neighbourhood.guesses`), only the best `tries` of a row's changes are scored.
        """
        own = self.levels(rows.bits)
        cells = np.repeat(np.arange(len(self)), self.sizes)
        changes = np.bincount(self.rows, self.sizes - 1).astype(np.int64)
        is_guessed = changes > (tries if guess else np.inf)
        is_open = np.ones(len(cells), bool)
        gains = np.zeros(len(cells))
        is_open[self.first_slots + own] = False
        if guess and is_guessed.any():
            many = np.flatnonzero(is_guessed)
            slots = np.flatnonzero(is_open & is_guessed[self.rows][cells])
            levels = slots - self.first_slots[changed := cells[slots]]
            bits = self.layout.starts[self.variables][changed] + np.where(levels, levels, own[changed]) - 1
            guesses = guess(rows[many], many)[np.repeat(np.arange(len(many)), changes[many]), bits]
            gains[slots] = _checked(
                guesses.astype(float),
                changes[many],
                tries,
                lambda some: self._scored(slots[some], cells, rows, log_probs, score),
            )
            is_open[slots] = False
        gains[is_open] = self._scored(np.flatnonzero(is_open), cells, rows, log_probs, score)
        return gains

    def _scored(
        self, slots: np.ndarray, cells: np.ndarray, rows: BitRows, log_probs: np.ndarray, score: Score
    ) -> np.ndarray:
        gains = np.empty(len(slots))
        for block in blocks(len(slots), 8 * rows.bits.shape[1]):
            changed = self[numbers := cells[slots[block]]]
            variants = rows[changed.rows]
            levels = slots[block] - self.first_slots[numbers]
            replace(changed, rows=np.arange(len(levels))).assign(variants.bits, levels)
            gains[block] = score(variants, changed.rows) - log_probs[changed.rows]
        return gains
