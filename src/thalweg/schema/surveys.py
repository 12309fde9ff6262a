"""Finding out, in one pass, what each column of a table holds."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.kernels.levels import add_extremes
from thalweg.schema.amounts import without_marks
from thalweg.tables.cells import Cells
from thalweg.tables.table import Block, Grid, Matrix, Table

MOST_CATEGORIES = 5000  # each costs an output; a column with more is text or an id
_CELLS_TO_SAMPLE = 2000  # of a column with more values than that
_MOST_NUMBERS_KEPT = 20_000  # of a column


@dataclass
class Tally:
    """How often a column has each value. Past so many distinct ones, a sample of its cells stands for them all."""

    counts: dict[Any, float] = field(default_factory=dict)
    is_sampled: bool = False
    rows: int = 0

    def add(self, cells: Cells, weight: float = 1) -> None:
        self.rows += cells.rows
        if not self.is_sampled and cells.codes is None and cells.rows > 2 * MOST_CATEGORIES:
            self.is_sampled = len(cells.taken(slice(2 * MOST_CATEGORIES)).coded()[0]) > MOST_CATEGORIES
        if self.is_sampled:
            stride = min(cells.rows, 1 + self.rows // _CELLS_TO_SAMPLE)
            cells = cells.taken(slice(None, None, stride))
            weight = weight * stride
        values, codes = cells.coded()
        for value, count in zip(values, np.bincount(codes, minlength=len(values)).tolist(), strict=True):
            if count:
                self.counts[value] = self.counts.get(value, 0) + weight * count
        self.is_sampled |= len(self.counts) > MOST_CATEGORIES or weight > 1


class NumberSample:
    """An even sample of the rows, for the columns that have been plain numbers throughout."""

    def __init__(self, places: list[int], marks: list[float]) -> None:
        self.places = places
        self._marks = marks
        self.stride = 1
        self.missing = np.zeros(len(places), np.int64)
        self.extremes = np.outer([np.inf, -np.inf], np.ones(len(places)))  # the least and the greatest
        self._parts: list[np.ndarray] = []
        self._rows = 0

    def add(self, numbers: Matrix) -> None:
        is_all = len(numbers.places) == len(self.places)
        cells = numbers.cells if is_all else numbers.cells[:, [numbers.positions[place] for place in self.places]]
        cells = without_marks(cells, self._marks)
        add_extremes(np.ascontiguousarray(cells), self.extremes[0], self.extremes[1], self.missing)
        self._parts.append(np.ascontiguousarray(cells[-self._rows % self.stride :: self.stride]))
        self._rows += len(cells)
        while self._rows > _MOST_NUMBERS_KEPT * self.stride:
            self._parts = [np.concatenate(self._parts)[::2].copy()]
            self.stride = 2 * self.stride

    def by_column(self) -> np.ndarray:
        out = np.empty((len(self.places), sum(map(len, self._parts))))
        return np.concatenate([part.T for part in self._parts], axis=1, out=out) if self._parts else out

    def take_out(self, places: Collection[int]) -> dict[int, np.ndarray]:
        is_kept = np.array([place not in places for place in self.places], bool)
        taken = {
            self.places[position]: np.concatenate([part[:, position] for part in self._parts])
            for position in np.flatnonzero(~is_kept)
        }
        self.places = [place for place in self.places if place not in places]
        self._parts = [part[:, is_kept] for part in self._parts]
        self.missing, self.extremes = self.missing[is_kept], np.ascontiguousarray(self.extremes[:, is_kept])
        return taken


class Survey:
    """Each column ends up among `numbers` or `tallies`, or in `ones` if all the table's cells are bits."""

    def __init__(self, table: Table, counted: Collection[int], marks: list[float]) -> None:
        """The `counted` columns get tallies whatever they hold."""
        self.rows = 0
        self.tallies = defaultdict[int, Tally](Tally)
        self.numbers = NumberSample([], marks)
        self._width = table.width
        self._values: dict[Any, int] = {}  # of all the grids
        self._counts = np.zeros((table.width, 0), np.int64)
        for block in table.blocks(counted):
            if not self.rows and block.numbers:
                self.numbers = NumberSample([place for place in block.numbers.positions if place not in counted], marks)
            self._add(block)
            self.rows += block.rows
        self.is_bits = not self.tallies and not self.numbers.places and set(self._values) <= {0, 1}

    def _add(self, block: Block) -> None:
        positions = block.numbers.positions if block.numbers else {}
        if lapsed := {place for place in self.numbers.places if place not in positions}:
            self.tally_instead(lapsed)
        if block.numbers and self.numbers.places:
            self.numbers.add(block.numbers)
        if block.bits is not None:
            ones = block.bits.ones()
            self._add_counts(np.arange(self._width), [0, 1], np.column_stack([block.rows - ones, ones]))
        if isinstance(block.grid, Grid):
            self._add_counts(block.grid.places, block.grid.values, block.grid.counts)
        for place in [*block.others, *(positions.keys() - self.numbers.places)]:
            self.tallies[place].add(block[place])

    def tally_instead(self, places: Collection[int]) -> None:
        if not places:
            return
        for place, numbers in self.numbers.take_out(places).items():
            self.tallies[place].add(Cells(numbers), self.numbers.stride)

    def _add_counts(self, places: np.ndarray, values: list[Any], counts: np.ndarray) -> None:
        slots = [self._values.setdefault(value, len(self._values)) for value in values]
        if len(self._values) > self._counts.shape[1]:
            self._counts = np.pad(self._counts, [(0, 0), (0, len(self._values) - self._counts.shape[1])])
        for code, slot in enumerate(slots):  # two codes may have one value, in and out of quotes
            self._counts[places, slot] += counts[:, code]
        if self._counts.size > MOST_CATEGORIES * max(1000, self._width // 4):
            self.gather_counts()

    def gather_counts(self) -> None:
        """Move the grids' counts to the tallies."""
        values = list(self._values)
        places, slots = np.nonzero(self._counts)
        found = self._counts[places, slots].tolist()
        for place, slot, count in zip(places.tolist(), slots.tolist(), found, strict=True):
            counts = self.tallies[place].counts
            counts[values[slot]] = counts.get(values[slot], 0) + count
        self._values, self._counts = {}, np.zeros((self._width, 0), np.int64)
