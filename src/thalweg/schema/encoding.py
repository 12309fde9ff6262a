"""From a table's cells to the levels of a schema's columns, and to packed rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.workers import thread_count
from thalweg.kernels.bits import words_for
from thalweg.kernels.levels import EDGE_SLOTS, find_intervals, look_up, pack_levels
from thalweg.kernels.runtime.threads import run_team, share, team_size
from thalweg.rows.packed import BitRows
from thalweg.schema.amounts import Amount, Date, without_marks
from thalweg.schema.categories import Categorical
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.context import Context
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.table import Block, Grid, Matrix, Table

log = logging.getLogger("thalweg")

_NO_CELLS = np.empty((0, 2), np.int64)
_UNASKED = -3  # in place of a level
_CYCLES_FOR_A_CELL = 5  # roughly; it decides whether threads pay


class Encoded(NamedTuple):
    rows: BitRows  # an unseen value is missing here
    unseen: np.ndarray  # (cells, 2): the row, and the column of the schema; for an item that it lacks, -1 - its place
    empty_constants: np.ndarray  # likewise, missing cells of columns that have one value
    places: list[int | None]  # where each column of the schema lies in the table
    lines: np.ndarray | None = None  # of the rows in their file, if these do not simply follow the first line


def encode(schema: Schema, table: Table) -> Encoded:
    return Encoder(schema, table).whole()


def _on_all_cores(kernel: Any, rows: int, columns: int) -> list[Any]:
    """`kernel` takes a slice of the rows."""
    team = team_size(thread_count(None), rows * columns * _CYCLES_FOR_A_CELL)
    return run_team(lambda rank: kernel(slice(*share(rows, rank, team, 8))), team)


class LevelReader:
    """Gives the levels of a table's blocks, with a column for each of the schema's that is used."""

    def __init__(self, schema: Schema, table: Table, places: list[int | None]) -> None:
        self.schema = schema
        self.table = table
        self.places = places
        self._marks = schema.marks_in(table)
        self._columns: list[Any] = [schema[number] for number in schema.used]
        self._places = np.array([-1 if places[number] is None else places[number] for number in schema.used])
        self._has_values = np.array([isinstance(column, Categorical) for column in self._columns])
        self._slots: dict[Any, int] = {}  # of the values of all the grids
        self._levels = np.empty((len(self._columns), 0), np.int16)  # by column and slot

    def blocks(self) -> Iterator[Block]:
        return self.table.blocks(self._places[self._has_values & (self._places >= 0)].tolist())

    def context(self, number: int) -> Context:
        return Context(self.table, self.places[number] or 0, self._marks)

    def cells(self, block: Block, number: int) -> Cells:
        """A column that the table lacks is all 0 in a format that lists only what is there, and otherwise blank."""
        place = self.places[number]
        if place is None:
            return Cells([0 if self.table.form in ("baskets", "libsvm") else None], np.zeros(block.rows, np.uint8))
        return block[place]

    def levels(self, block: Block, with_bins: bool = True) -> np.ndarray:
        """Without bins, the columns of numbers and dates are left unset."""
        levels = np.empty((block.rows, len(self._columns)), np.int16)
        is_left = self._has_values | with_bins
        if block.grid:
            is_left[self._from_grid(block.grid, levels)] = False
        if block.numbers and with_bins:
            is_left[self._from_numbers(block.numbers, levels)] = False
        for position in np.flatnonzero(is_left).tolist():
            number = self.schema.used[position]
            levels[:, position] = self._columns[position].encode(self.cells(block, number), self.context(number))
        return levels

    def _find(self, matrix: Matrix, is_wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the wanted columns are in a matrix, and among the levels."""
        positions = np.full(self.table.width + 1, -1)
        positions[matrix.places] = np.arange(len(matrix.places))
        targets = np.flatnonzero(is_wanted & (positions[self._places] >= 0))
        return positions[self._places[targets]], targets

    def _from_grid(self, grid: Grid, levels: np.ndarray) -> np.ndarray:
        sources, targets = self._find(grid, self._has_values)
        slots = np.array([self._slots.setdefault(value, len(self._slots)) for value in grid.values])
        grown = [(0, 0), (0, len(self._slots) - self._levels.shape[1])]
        self._levels = np.pad(self._levels, grown, constant_values=_UNASKED)
        rows, codes = np.nonzero((grid.counts[sources] > 0) & (self._levels[np.ix_(targets, slots)] == _UNASKED))
        asked = zip(targets[rows].tolist(), codes.tolist(), strict=True)
        found = [self._columns[target].level_of(grid.values[code], self._marks) for target, code in asked]
        self._levels[targets[rows], slots[codes]] = found
        table = self._levels[np.ix_(targets, slots)]
        _on_all_cores(lambda some: look_up(grid.cells[some], sources, table, targets, levels[some]), *levels.shape)
        return targets

    @cached_property
    def _intervals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which columns take plain numbers; their edges; and the level of each interval."""
        takes_numbers = np.zeros(len(self._columns), bool)
        edges = np.full((len(self._columns), EDGE_SLOTS), np.inf)
        levels = np.full((len(self._columns), EDGE_SLOTS + 1), ABSENT, np.int16)
        for position, column in enumerate(self._columns):
            if isinstance(column, Amount) and not isinstance(column, Date):
                own_edges, own_levels = column.intervals()
                if len(own_edges) < EDGE_SLOTS:
                    takes_numbers[position] = True
                    edges[position, : len(own_edges)] = own_edges
                    levels[position, : len(own_levels)] = own_levels
        return takes_numbers, edges, levels

    def _from_numbers(self, numbers: Matrix, levels: np.ndarray) -> np.ndarray:
        takes_numbers, all_edges, all_levels = self._intervals
        sources, targets = self._find(numbers, takes_numbers)
        cells = without_marks(numbers.cells, self._marks.numbers)
        table = all_levels[targets]
        edges = np.zeros((len(numbers.places), EDGE_SLOTS))
        edges[sources] = all_edges[targets]
        codes = np.empty(cells.shape, np.uint8)

        def part(some: slice) -> None:
            find_intervals(cells[some], edges, codes[some])
            look_up(codes[some], sources, table, targets, levels[some])

        _on_all_cores(part, *cells.shape)
        return targets


class Inspector:
    """As a table's blocks go by, it notes where their rows lie, and the values that the model does not know."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._parts: list[Any] = []
        self.rows = self._strange = 0
        self.example = ""

    def add(self, block: Block, rows: np.ndarray, places: Sequence[int]) -> None:
        """`rows` has an entry for each unknown value, and `places` starts with the column of the first."""
        if len(rows) and not self._strange:
            (cell,) = block[places[0]].taken(rows[:1]).to_list()
            where = self._table.where(block, rows[0], self.rows)
            self.example = f"{where}, column {self._table.labels[places[0]]!r}: {cell!r}"
        self._strange += len(rows)
        self.rows += block.rows
        if block.lines is not None:
            self._parts.append(block.lines)

    def report(self) -> None:
        if self._strange:
            message = "%s has %d value(s) that the model does not know. The first: %s."
            log.warning(message, self._table.source, self._strange, self.example)

    def lines(self) -> np.ndarray | None:
        """None if the rows lie on one line each, from the first or the second on."""
        if not self._parts:
            return None
        first = self._parts[0][0]
        last = self._parts[-1][-1]
        if first <= 2 and last - first + 1 == sum(map(len, self._parts)):
            return None
        return np.concatenate(
            [np.arange(part.start, part.stop) if isinstance(part, range) else part for part in self._parts]
        )


class Encoder:
    def __init__(self, schema: Schema, table: Table, optional: Sequence[int] = ()) -> None:
        """The table may lack the `optional` columns."""
        self._schema = schema
        self._table = table
        self._places = schema.places(table, optional)
        self._is_as_it_lies = schema.is_plain and self._places == list(range(table.width))
        self.inspector = Inspector(table)

    @cached_property
    def _reader(self) -> LevelReader:
        return LevelReader(self._schema, self._table, self._places)

    def whole(self) -> Encoded:
        unseen, empty = [_NO_CELLS], [_NO_CELLS]

        def rows() -> Iterator[BitRows]:
            for part in self.blocks():
                unseen.append(part.unseen)
                empty.append(part.empty_constants)
                yield part.rows

        if self._is_as_it_lies and self._table.bits is not None:
            whole = replace(self._table.bits, names=None)
            for block in self._table.blocks():
                self.inspector.add(block, _NO_CELLS, ())
        else:
            whole = BitRows.joined(rows())
        return Encoded(whole, np.concatenate(unseen), np.concatenate(empty), self._places, self.inspector.lines())

    def blocks(self) -> Iterator[Encoded]:
        """Their cells' rows are counted from the top of the table. Values never seen are reported."""
        table = self._table
        inspector = self.inspector
        blocks = table.blocks(range(table.width)) if self._is_as_it_lies else self._reader.blocks()
        for block in blocks:
            part = self._block(block)
            done = inspector.rows
            first_place = self._place_of(int(part.unseen[0, 1])) if len(part.unseen) else 0
            inspector.add(block, part.unseen[:, 0], [first_place])
            if inspector.example and self._schema.is_plain and table.form == "array":
                raise InputError(f"{table.source}, {inspector.example} is not 0 or 1")
            part.unseen[:, 0] += done
            part.empty_constants[:, 0] += done
            yield part
        inspector.report()

    def _place_of(self, column: int) -> int:
        """In the table, of a column as `Encoded.unseen` numbers it."""
        if column < 0:
            return -1 - column
        return self._places[column] or 0

    def _block(self, block: Block) -> Encoded:
        schema = self._schema
        if self._is_as_it_lies and block.bits is not None:
            return Encoded(replace(block.bits, names=None), _NO_CELLS.copy(), _NO_CELLS.copy(), self._places)
        levels = self._reader.levels(block)
        used = np.array(schema.used)
        is_constant = ~np.isin(schema.used, schema.modelled)
        constants = levels[:, is_constant]
        varying = np.ascontiguousarray(levels[:, ~is_constant]) if constants.size else levels
        rows, lowest = packed(varying, schema)
        unseen = [_NO_CELLS]
        if min(lowest, constants.min(initial=0)) == UNSEEN:  # spares a search of every cell
            unseen.append(_cells_where(levels == UNSEEN, used))
        if self._table.form == "baskets":
            unseen += self._unknown_items(block)
        empty_constants = _cells_where(constants == ABSENT, used[is_constant])
        return Encoded(rows, np.concatenate(unseen), empty_constants, self._places)

    def _unknown_items(self, block: Block) -> list[np.ndarray]:
        places = set(range(self._table.width)) - set(self._places)
        return [_cells_where(block[place].coded()[1][:, None] > 0, np.array([-1 - place])) for place in places]


def packed(levels: np.ndarray, schema: Schema) -> tuple[BitRows, int]:
    """The rows that have these levels of the schema's variables, and the lowest level."""
    layout = schema.variables
    bits = np.zeros((len(levels), words_for(layout.bits)), np.uint64)
    holes = np.zeros(bits.shape, np.uint64)

    def pack(rows: slice) -> int:
        return pack_levels(levels[rows], layout.starts, layout.widths, bits[rows], holes[rows])

    lowest = min(_on_all_cores(pack, *levels.shape))
    return BitRows(bits, layout.bits, None, layout.linked, holes if lowest < 0 else None), lowest


def _cells_where(chosen: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rows, positions = np.nonzero(chosen)
    return np.column_stack([rows, columns[positions]]).astype(np.int64)
