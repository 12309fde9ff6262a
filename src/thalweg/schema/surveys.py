"""Finding out what each column of a table holds, as a rule in one pass."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.rows.packed import BitRows
from thalweg.schema.binning import Amounts
from thalweg.schema.schema import Schema
from thalweg.tables.grids import Grid
from thalweg.tables.spelling import CODE, NAME_OF_A_CODE, NAME_OF_AN_ID, is_number
from thalweg.tables.table import Block, Cells, Table

MOST_CATEGORIES = 5000
_CELLS_TO_GLANCE_AT, _PLAINLY_MANY = 120, 40


@dataclass
class Tally:
    """One column's values. Past so many distinct ones, only a sample of them is counted."""

    counts: Counter[Any] = field(default_factory=Counter)
    is_sampled: bool = False

    def add(self, cells: Cells) -> None:
        if cells.codes is None and cells.values.head(4 * MOST_CATEGORIES).n_unique() > MOST_CATEGORIES:
            self.is_sampled, cells = True, Cells(cells.values.head(2 * MOST_CATEGORIES))
        if len(self.counts) > MOST_CATEGORIES:
            self.is_sampled = True
            return
        values, codes = cells.coded()
        times = (
            [np.count_nonzero(codes == code) for code in range(len(values))] if len(values) < 8 else np.bincount(codes)
        )
        self.counts.update({value: int(n) for value, n in zip(values, times, strict=False) if n})


class Survey:
    """Columns that are plainly numeric have `amounts`, and the others `tallies`. A table of packed bits has neither."""

    def __init__(self, table: Table, wishes: Mapping[int, str], blank: Schema) -> None:
        self._table, self._wishes, self._blank = table, wishes, blank
        self.rows, self.amounts, self.tallies = 0, dict[int, Amounts](), defaultdict[int, Tally](Tally)
        self._doubted = set[int]()  # seemed numeric, until a code turned up
        self._grid_counts, self._grid_values = np.zeros((table.width, 0), np.int64), list[str | None]()
        has_bits = False
        for block in table.blocks():
            self._add_numbers(block)
            self._add_values(block)
            self.rows, has_bits = self.rows + block.rows, has_bits or isinstance(block.content, BitRows)
        counts = self._grid_counts
        for number, code, times in np.column_stack([*np.nonzero(counts), counts[counts > 0]]).tolist():
            seen = self.tallies[number].counts
            seen[self._grid_values[code]] = seen.get(self._grid_values[code], 0) + times
        if self._doubted or (has_bits and (self.tallies or self.amounts or wishes)):
            for block in table.blocks():
                self._add_the_rest(block)

    def _add_numbers(self, block: Block) -> None:
        if not self.rows:
            plain = filter(lambda number: self._is_plainly_numeric(block, number), _columns_of_series(block))
            self.amounts = {number: Amounts(self._table, number, self._blank) for number in plain}
        for number in list(self.amounts):
            if number not in self._wishes and self._has_codes(block, number):
                del self.amounts[number]
                self._doubted.add(number)
            else:
                self.amounts[number].add(block)

    def _add_values(self, block: Block) -> None:
        if isinstance(grid := block.content, BitRows):
            return
        if isinstance(grid, Grid):
            grown = np.pad(self._grid_counts, [(0, 0), (0, len(grid.values) - len(self._grid_values))])
            self._grid_counts, self._grid_values = grid.counts + grown, grid.values
        for number in grid.others if isinstance(grid, Grid) else range(self._table.width):
            if number not in self.amounts and number not in self._doubted:
                self.tallies[number].add(self._enough_of(block[number], number))

    def _enough_of(self, cells: Cells, number: int) -> Cells:
        """A column that is named like an id is one as soon as it has many values."""
        if cells.codes is None and number not in self._wishes and NAME_OF_AN_ID.search(self._table.labels[number]):
            head = cells.values.head(_CELLS_TO_GLANCE_AT)
            return Cells(head) if head.n_unique() > _PLAINLY_MANY else cells
        return cells

    def _add_the_rest(self, block: Block) -> None:
        if isinstance(block.content, BitRows):
            for number, ones in enumerate(block.content.ones().tolist()):
                self.tallies[number].counts += Counter({0: block.rows - ones, 1: ones})
        else:
            for number in self._doubted:
                self.tallies[number].add(block[number])

    def _is_plainly_numeric(self, block: Block, number: int) -> bool:
        """Whether the first block leaves no doubt, which spares counting the column's values."""
        series, name = block[number].values, self._table.labels[number]
        firsts = set(series.head(_CELLS_TO_GLANCE_AT).to_list()) - {None}
        if self._wishes.get(number, "numeric") != "numeric" or len(firsts) <= _PLAINLY_MANY:
            return False
        if not series.dtype.is_numeric() and sum(map(is_number, firsts)) < 0.9 * len(firsts):
            return False
        numbers, absent = self._blank.numbers(block, self._table, number)
        may_count_rows = not (number or np.modf(numbers[~absent])[0].any())
        may_be_a_key = may_count_rows or NAME_OF_AN_ID.search(name) or NAME_OF_A_CODE.search(name)
        return not may_be_a_key and np.isnan(numbers[~absent]).mean() < 0.1

    def _has_codes(self, block: Block, number: int) -> bool:
        fractions = np.modf(self._blank.numbers(block, self._table, number)[0][:_CELLS_TO_GLANCE_AT])[0]
        if (abs(fractions) > 0).any() or (series := block[number].series()).dtype.is_numeric():
            return False
        return series.cast(str).str.contains(rf"^\s*({CODE.pattern})\s*$").any()


def _columns_of_series(block: Block) -> Iterable[int]:
    if isinstance(block.content, list):
        return [number for number, cells in enumerate(block.content) if cells.codes is None]
    return block.content.others if isinstance(block.content, Grid) else ()
