"""From a table's cells to the packed rows of a schema."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import pack_rows, transposed, words_for
from thalweg.kernels.text import UNASKED, pack_codes
from thalweg.rows.packed import BitRows, blocks
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.schema import Schema
from thalweg.tables.grids import Grid
from thalweg.tables.table import Block, Table

log = logging.getLogger("thalweg")

_NO_CELLS = np.empty((0, 2), np.int64)


class Encoded(NamedTuple):
    rows: BitRows  # an unseen value is missing here
    unseen: np.ndarray  # (cells, 2): the row, and the column of the schema; for an item that it lacks, -1 - its place
    empty_constants: np.ndarray  # likewise, missing cells of columns that have one value
    places: list[int | None]  # where each column of the schema lies in the table


def encode(schema: Schema, table: Table) -> Encoded:
    return Encoder(schema, table).whole()


class Encoder:
    def __init__(self, schema: Schema, table: Table) -> None:
        self._schema, self._table, self._places = schema, table, schema.places(table)
        self._is_as_it_lies = schema.is_plain and self._places == list(range(table.width))
        self._levels = np.empty((len(schema.modelled), 0), np.int16)  # by variable, of each value of a grid

    def whole(self) -> Encoded:
        unseen, empty = [_NO_CELLS], [_NO_CELLS]

        def rows() -> Iterator[BitRows]:
            for part in self.blocks():
                unseen.append(part.unseen)
                empty.append(part.empty_constants)
                yield part.rows

        ready = self._table.bits if self._is_as_it_lies else None
        whole = BitRows.joined(rows()) if ready is None else replace(ready, names=None)
        return Encoded(whole, np.concatenate(unseen), np.concatenate(empty), self._places)

    def blocks(self) -> Iterator[Encoded]:
        """Their cells' rows are counted from the top of the table. Values never seen are reported."""
        table, done, strange, example = self._table, 0, 0, ""
        for block in table.blocks():
            part = self._block(block)
            for row, column in part.unseen[: not strange].tolist():
                place = -1 - column if column < 0 else self._places[column] or 0
                example = f"row {done + row + 1}, column {table.labels[place]!r}: {block[place].series()[row]!r}"
                if self._schema.is_plain and table.form == "array":
                    raise InputError(f"{table.source}, {example} is not 0 or 1")
            part.unseen[:, 0] += done
            part.empty_constants[:, 0] += done
            done, strange = done + block.rows, strange + len(part.unseen)
            yield part
        if strange:
            log.warning("%s has %d value(s) that the model never saw. The first: %s.", table.source, strange, example)

    def _block(self, block: Block) -> Encoded:
        schema, places, unseen, empty = self._schema, self._places, [_NO_CELLS], [_NO_CELLS]
        if self._is_as_it_lies and isinstance(block.content, BitRows):
            return Encoded(replace(block.content, names=None), _NO_CELLS, _NO_CELLS, places)
        width, starts = schema.variables.bits, dict(zip(schema.modelled, schema.variables.starts.tolist(), strict=True))
        packed = np.zeros((2, block.rows, words_for(width)), np.uint64)  # the ones, and the holes
        done = self._pack_grid(block.content, packed) if isinstance(block.content, Grid) else set()
        ones, holes = by_column = np.zeros((2, width, words_for(block.rows)), np.uint64)
        for number in (rest := [number for number in schema.used if number not in done]):
            levels, start = schema.levels(number, block, self._table, places[number]), starts.get(number, 0)
            for some in blocks(size := len(schema.columns[number].levels) - 1, block.rows):
                wanted = np.arange(some.start + 1, some.stop + 1, dtype=np.min_scalar_type(-size - 1))
                ones[start:][some] = pack_rows(levels == wanted[:, None])
            if levels.min() < 0:
                holes[start : start + size] = pack_rows((levels < 0)[None])
                unseen.append(_cells_at(levels == UNSEEN, number))
                empty += [] if size else [_cells_at(levels == ABSENT, number)]
        for rows, columns in zip(packed, by_column, strict=True):
            if rest and columns.any():
                rows |= transposed(columns, block.rows)
        for place in set(range(self._table.width)) - set(places) if self._table.form == "baskets" else ():
            unseen.append(_cells_at(block[place].coded()[1] > 0, -1 - place))
        missing = packed[1].copy() if packed[1].any() else None
        encoded = BitRows(packed[0].copy(), width, None, schema.variables.linked, missing)
        return Encoded(encoded, np.concatenate(unseen), np.concatenate(empty), places)

    def _pack_grid(self, grid: Grid, packed: np.ndarray) -> set[int]:
        """All at once, the columns that have neither bins nor an unseen value. Says which they were."""
        schema, layout = self._schema, self._schema.variables
        numbers = np.array(schema.modelled)
        own = [None if schema.columns[number].lows else self._places[number] for number in schema.modelled]
        places = np.array([-1 if place is None or place in grid.others else place for place in own])
        grown = [(0, 0), (0, len(grid.values) - self._levels.shape[1])]
        levels = self._levels = np.pad(self._levels, grown, constant_values=UNASKED)
        is_there = (grid.counts[places] > 0) & (places >= 0)[:, None]
        variables, codes = np.nonzero(is_there & (levels == UNASKED))
        asked = zip(numbers[variables].tolist(), codes.tolist(), strict=True)
        levels[variables, codes] = [schema.columns[n].level_of(grid.values[code], schema.no_value) for n, code in asked]
        quick = (places >= 0) & ~(is_there & (levels == UNSEEN)).any(axis=1)
        holed = quick & (is_there & (levels == ABSENT)).any(axis=1)
        pack_codes(grid.codes, places[quick], levels[quick], layout.starts[quick], layout.widths[:0], packed[0])
        pack_codes(grid.codes, places[holed], levels[holed], layout.starts[holed], layout.widths[holed], packed[1])
        return set(numbers[quick].tolist())


def _cells_at(chosen: np.ndarray, column: int) -> np.ndarray:
    return np.column_stack([rows := np.flatnonzero(chosen), np.full(len(rows), column)])
