"""A table's cells as states and numbers, for a model that takes numbers as they are and not in bins."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from thalweg.schema.amounts import Amount, Readings
from thalweg.schema.categories import Ordinal
from thalweg.schema.columns import ABSENT, UNSEEN, Modelled
from thalweg.schema.context import Style
from thalweg.schema.encoding import Inspector, LevelReader
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.table import Block, Table


class Values(NamedTuple):
    """Each has a column for every column that the schema uses."""

    # A category's level. For a column on a line, 0 for a number, or one more than the place of its word. For any
    # column, `ABSENT` or `UNSEEN`.
    states: np.ndarray
    numbers: np.ndarray  # NaN where there is none; an ordinal's is its level

    @classmethod
    def unknown(cls, rows: int, columns: int) -> "Values":
        return cls(np.full((rows, columns), UNSEEN, np.int16), np.full((rows, columns), np.nan))

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def rows(self) -> int:
        return len(self.states)

    def taken(self, rows: np.ndarray | slice) -> "Values":
        """A copy."""
        return Values(self.states[rows].copy(), self.numbers[rows].copy())

    def with_blanks_unknown(self) -> "Values":
        """A copy, for a question in which a blank is a value that is not known."""
        return Values(np.where(self.states == ABSENT, np.int16(UNSEEN), self.states), self.numbers.copy())

    def put(self, rows: np.ndarray | slice, other: "Values") -> None:
        self.states[rows], self.numbers[rows] = other

    def plain(self, columns: int | Sequence[int] | slice = slice(None)) -> np.ndarray:
        """One number for each cell that has a value: its own, or else its state."""
        states = self.states[:, columns]
        numbers = self.numbers[:, columns]
        return np.where(states < 0, np.nan, np.where(np.isnan(numbers), states, numbers))


def is_on_a_line(column: Modelled) -> bool:
    return isinstance(column, Amount) or (isinstance(column, Ordinal) and column.size > 1)


def count_states(column: Modelled) -> int:
    if isinstance(column, Amount):
        return 1 + len(column.words)
    return 1 if is_on_a_line(column) else column.size


def values_of(column: Modelled, levels_or_readings: np.ndarray | Readings) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(levels_or_readings, Readings):
        numbers, words = levels_or_readings
        states = np.where(np.isnan(numbers), np.where(words >= 0, words + 1, words), 0)
        return np.where(np.isinf(numbers), UNSEEN, states), np.where(np.isinf(numbers), np.nan, numbers)
    levels = levels_or_readings
    if is_on_a_line(column):
        return np.minimum(levels, 0), np.where(levels < 0, np.nan, levels)
    return levels, np.full(len(levels), np.nan)


def cells_of(column: Modelled, states: np.ndarray, numbers: np.ndarray, style: Style) -> Cells:
    if isinstance(column, Amount):
        return column.cells_of(Readings(np.where(states == 0, numbers, np.nan), np.maximum(states - 1, ABSENT)), style)
    levels = np.where(states < 0, ABSENT, np.nan_to_num(numbers)).astype(np.int16) if is_on_a_line(column) else states
    return column.decode(levels, None, style)


class ValueReader:
    def __init__(self, schema: Schema, table: Table, optional: Iterable[int] = ()) -> None:
        """The table may lack the `optional` columns."""
        self._schema = schema
        self._levels = LevelReader(schema, table, schema.places(table, optional))
        self.inspector = Inspector(table)
        self.places = self._levels.places

    def blocks(self, reporting: bool = True) -> Iterator[Values]:
        """A table that has been read before need not have its faults reported again."""
        for block in self._levels.blocks():
            values = self._values(block)
            rows, positions = np.nonzero(values.states == UNSEEN)
            first = [self.places[self._schema.used[position]] or 0 for position in positions[:1]]
            self.inspector.add(block, rows, first)
            yield values
        if reporting:
            self.inspector.report()

    def whole(self) -> Values:
        return Values.joined(list(self.blocks()))

    def _values(self, block: Block) -> Values:
        schema = self._schema
        reader = self._levels
        states = reader.levels(block, with_bins=False)
        numbers = np.full(states.shape, np.nan)
        for position, number in enumerate(schema.used):
            column = schema[number]
            if isinstance(column, Amount):
                readings = column.read(reader.cells(block, number), reader.context(number))
                states[:, position], numbers[:, position] = values_of(column, readings)
            elif is_on_a_line(column):
                states[:, position], numbers[:, position] = values_of(column, states[:, position])
        return Values(states, numbers)
