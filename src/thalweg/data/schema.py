"""What each column of a table is, and the way between its cells and bits."""

import difflib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.data.binary import BitRows, Variables, check_cells
from thalweg.data.cells import MISSING, NO, YES, as_numbers, folded, folded_name, spelling
from thalweg.data.table import Block, Cells, Table, default_names, series_of
from thalweg.errors import InputError
from thalweg.kernels.bits import pack_rows, transposed, words_for

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("thalweg")

KINDS = ("id", "binary", "categorical", "numeric", "ignored")
_NO_CELLS = np.empty((0, 2), np.int64)
ABSENT, UNSEEN = -1, -2  # in place of a level


@dataclass(frozen=True)
class Column:
    """`levels` are its values or, for a numeric column, the middle value of each bin."""

    kind: str
    levels: tuple[Any, ...] = ()
    lows: tuple[float, ...] = ()  # the least and the greatest number seen in each bin
    highs: tuple[float, ...] = ()
    decimals: int = 0
    missing: int = 0  # how many cells were, in training

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A spelling in another letter case, or another word for yes, will do if that is clear."""
        exact = {spelling(level): number for number, level in enumerate(self.levels)}
        times = Counter(map(folded, exact))
        loose = {folded(text): number for text, number in exact.items() if times[folded(text)] == 1}
        keys = list(map(folded, self.levels))
        if len(keys) == 2 and keys[0] in NO and keys[1] in YES:
            loose |= dict.fromkeys(NO, 0) | dict.fromkeys(YES, 1)
        return loose | exact

    def level_of(self, cell: Any, missing: frozenset[str]) -> int:
        found = self._numbers.get(spelling(cell), self._numbers.get(folded(cell)))
        return found if found is not None else ABSENT if folded(cell) in missing else UNSEEN

    def bins_of(self, numbers: np.ndarray) -> np.ndarray:
        """A number that lies further outside the known range than that is wide counts as unseen."""
        lows, highs = np.array(self.lows), np.array(self.highs)
        bins, span = np.searchsorted(highs[:-1] / 2 + lows[1:] / 2, numbers), highs[-1] - lows[0]
        return np.where((numbers >= lows[0] - span) & (numbers <= highs[-1] + span), bins, UNSEEN)

    def drawn(self, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Numbers from within the bins, written as finely as the column was."""
        half = 0.4999 * 10.0**-self.decimals
        lows, highs = np.array(self.lows)[bins], np.array(self.highs)[bins]
        numbers = np.round(rng.uniform(lows - half, highs + half), self.decimals).clip(lows, highs)
        return (
            numbers.astype(np.int64) if not self.decimals and np.abs(self.lows + self.highs).max() < 2**53 else numbers
        )

    def describe(self, level: int) -> str:
        if self.lows and self.lows[level] < self.highs[level]:
            return f"{self.lows[level]:g} to {self.highs[level]:g}"
        return str(self.levels[level])

    def summary(self) -> str:
        if self.kind == "numeric":
            return f"{len(self.levels)} bins from {self.lows[0]:g} to {self.highs[-1]:g}"
        shown = ", ".join(str(level)[:20] for level in self.levels[:6])
        return shown + (f", ... ({len(self.levels)} in all)" if len(self.levels) > 6 else "")


BIT = Column("binary", (0, 1))


class Encoded(NamedTuple):
    rows: BitRows  # an unseen value is missing here
    unseen: np.ndarray  # (cells, 2): the row, and the column of the schema; for an item that it lacks, -1 - its place
    empty_constants: np.ndarray  # likewise, missing cells of columns that have one value
    places: list[int | None]  # where each column of the schema lies in the table


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted to. `print` shows it.

    A column of K values takes K - 1 bits: the first value is all zeros, and each other sets one bit.
    """

    columns: tuple[Column, ...]
    names: tuple[str, ...] | None = None
    form: str = "array"  # see `Table`
    missing: tuple[str, ...] = MISSING
    rows: int = 0

    @classmethod
    def of_bits(cls, count: int, names: Sequence[str] | None = None, form: str = "array", rows: int = 0) -> "Schema":
        return cls((BIT,) * count, tuple(names) if names else None, form, rows=rows)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.names or default_names(len(self.columns))

    @cached_property
    def used(self) -> list[int]:
        return [number for number, column in enumerate(self.columns) if column.levels]

    @cached_property
    def modelled(self) -> list[int]:
        """The columns that vary, which are the model's variables."""
        return [number for number in self.used if len(self.columns[number].levels) > 1]

    @cached_property
    def variables(self) -> Variables:
        return Variables(np.array([len(self.columns[number].levels) - 1 for number in self.modelled], np.int64))

    @cached_property
    def is_plain(self) -> bool:
        return all(column is BIT for column in self.columns)

    @cached_property
    def _no_value(self) -> frozenset[str]:
        return frozenset(["", *map(folded, self.missing)])

    def position(self, name: Any) -> int:
        return position_in(self.labels, name)

    def places(self, table: Table) -> list[int | None]:
        """By name if both have names, and otherwise by position."""
        places: list[int | None]
        if table.names and (self.names or {self.labels[number] for number in self.used} <= set(table.names)):
            exact = {name: place for place, name in enumerate(table.names)}
            spare = [(folded_name(name), exact[name]) for name in exact.keys() - set(self.labels)]
            times = Counter(key for key, _ in spare)
            loose = {key: place for key, place in spare if times[key] == 1}
            places = [exact[name] if name in exact else loose.pop(folded_name(name), None) for name in self.labels]
            for number in self.used if table.form not in ("baskets", "libsvm") else ():
                if places[number] is None:
                    raise InputError(f"{table.source} lacks the model's column {self.labels[number]!r}")
            return places
        if table.width not in (len(self.columns), len(self.used)):
            raise InputError(f"{table.source} has {table.width} columns, but the model has {len(self.columns)}")
        positions = dict(
            zip(range(table.width) if table.width == len(self.columns) else self.used, range(table.width), strict=True)
        )
        return [positions.get(number) for number in range(len(self.columns))]

    def numbers(self, cells: Cells, table: Table, place: int | None) -> tuple[np.ndarray, np.ndarray]:
        """A numeric column's cells as floats, and which of them are marks of a missing value."""
        series = cells.values if cells.codes is None else series_of(cells.values)
        numbers = as_numbers(series, table.decimal, f"{table.source}, column {table.labels[place or 0]!r},")
        absent = np.isnan(numbers)
        if absent.any() and not series.dtype.is_numeric():
            texts, codes = Cells(series.filter(absent)).coded()
            absent[absent] = np.array([folded(text) in self._no_value for text in texts])[codes]
        if len(marks := [float(mark) for mark in self._no_value if mark.lstrip("-").replace(".", "", 1).isdigit()]):
            absent |= np.isin(numbers, marks)
        return (numbers, absent) if cells.codes is None else (numbers[cells.codes], absent[cells.codes])

    def levels(self, number: int, block: Block, table: Table, place: int | None) -> np.ndarray:
        column = self.columns[number]
        cells = Cells([0], np.zeros(block.rows, np.uint8)) if place is None else block[place]
        if column.kind == "numeric":
            numbers, absent = self.numbers(cells, table, place)
            return np.where(absent, ABSENT, column.bins_of(numbers))
        values, codes = cells.coded()
        found = [column.level_of(value, self._no_value) for value in values]
        if found[: len(column.levels)] == list(range(len(column.levels))) and codes.max() < len(column.levels):
            return codes
        return np.array(found, np.int8 if len(column.levels) < 128 else np.int32).take(codes)

    def id_places(self, table: Table) -> list[int]:
        places = self.places(table)
        return [
            place
            for column, place in zip(self.columns, places, strict=True)
            if column.kind == "id" and place is not None
        ]

    def encode(self, table: Table) -> Encoded:
        places, unseen, empty = self.places(table), [_NO_CELLS], [_NO_CELLS]

        def rows() -> Iterator[BitRows]:
            for part in self.encoded_blocks(table):
                unseen.append(part.unseen)
                empty.append(part.empty_constants)
                yield part.rows

        is_ready = table.bits is not None and self.is_plain and places == list(range(table.width))
        whole = replace(table.bits, names=None) if table.bits and is_ready else BitRows.joined(rows())
        return Encoded(whole, np.concatenate(unseen), np.concatenate(empty), places)

    def encoded_blocks(self, table: Table) -> Iterator[Encoded]:
        """Their cells' rows are counted from the top of the table. Values never seen are reported."""
        places, done, strange, example = self.places(table), 0, 0, ""
        for block in table.blocks():
            part = self._encode_block(block, table, places)
            for row, column in part.unseen[: not strange].tolist():
                place = -1 - column if column < 0 else places[column] or 0
                example = f"row {done + row + 1}, column {table.labels[place]!r}: {block[place].series()[row]!r}"
                if self.is_plain and table.form == "array":
                    raise InputError(f"{table.source}, {example} is not 0 or 1")
            part.unseen[:, 0] += done
            part.empty_constants[:, 0] += done
            done, strange = done + block.rows, strange + len(part.unseen)
            yield part
        if strange:
            log.warning(
                "%s has %s value(s) that the model never saw. The first is in %s.",
                table.source,
                f"{strange:,}",
                example,
            )

    def _encode_block(self, block: Block, table: Table, places: list[int | None]) -> Encoded:
        unseen, empty, width = [_NO_CELLS], [_NO_CELLS], self.variables.bits
        if self.is_plain and isinstance(block.content, BitRows) and places == list(range(table.width)):
            return Encoded(replace(block.content, names=None), unseen[0], empty[0], places)
        ones, holes = np.zeros((2, width, words_for(block.rows)), np.uint64)
        start = 0
        for number in self.used:
            levels, size = self.levels(number, block, table, places[number]), len(self.columns[number].levels) - 1
            for level in range(size):
                ones[start + level] = pack_rows((levels == level + 1)[None])
            if levels.min() < 0:
                holes[start : start + size] = pack_rows((levels < 0)[None])
                unseen.append(_cells_at(levels == UNSEEN, number))
                empty += [] if size else [_cells_at(levels == ABSENT, number)]
            start += size
        for place in set(range(table.width)) - set(places) if table.form == "baskets" else ():
            unseen.append(_cells_at(block[place].coded()[1] > 0, -1 - place))
        missing = transposed(holes, block.rows) if holes.any() else None
        rows = BitRows(transposed(ones, block.rows), width, None, self.variables.linked, missing)
        return Encoded(rows, np.concatenate(unseen), np.concatenate(empty), places)

    def amount(self, name: Any, value: Any) -> float:
        return float(as_numbers(series_of([str(value)]), None, f"the value given for {name!r}")[0])

    def row_with(self, given: Mapping[Any, Any]) -> BitRows:
        """One row in which only these cells are known."""
        levels = np.full(len(self.columns), ABSENT)
        for name, value in given.items():
            column = self.columns[number := self.position(name)]
            if not column.levels:
                raise InputError(f"the column {name!r} is not modelled: it is {column.kind}")
            value = value.item() if isinstance(value, np.generic) else value
            levels[number] = (
                column.bins_of(np.array(self.amount(name, value)))
                if column.lows
                else column.level_of(value, self._no_value)
            )
            if levels[number] < 0:
                raise InputError(f"the column {name!r} has no value {value!r}; it has {column.summary()}")
        return self.variables.rows(levels[None, self.modelled])

    def decode(self, rows: BitRows, rng: np.random.Generator) -> "pl.DataFrame":
        """Complete rows in the user's values, without ids and ignored columns."""
        import polars as pl

        found, columns = dict(zip(self.modelled, self.variables.levels(rows).T, strict=True)), {}
        for number in self.used:
            column, levels = self.columns[number], found.get(number, np.zeros(len(rows), np.int32))
            values = pl.Series(column.drawn(levels, rng)) if column.lows else series_of(column.levels).gather(levels)
            columns[self.labels[number]] = values
        return pl.DataFrame(columns)

    def __str__(self) -> str:
        lines, shown, room = [], Counter[str](), min(40, max(map(len, self.labels)))
        for name, column in zip(self.labels, self.columns, strict=True):
            shown[column.kind] += 1
            if shown[column.kind] <= (40 if len(self.columns) <= 60 or not column.levels else 5):
                holes = f"; {column.missing:,} missing" if column.missing and column.levels else ""
                lines.append(f"  {name[:40]:<{room}}  {column.kind:<11}  {column.summary()}{holes}".rstrip())
        kinds = ", ".join(f"{shown[kind]:,} {kind}" for kind in KINDS if shown[kind])
        more = [f"  and {len(self.columns) - len(lines):,} more"] * (len(lines) < len(self.columns))
        return "\n".join([f"{self.rows:,} rows. Columns: {kinds}.", *lines, *more])

    def stored(self) -> dict[str, Any]:
        columns = [None if column is BIT else asdict(column) for column in self.columns]
        return {
            "columns": None if self.is_plain else columns,
            "form": self.form,
            "missing": self.missing,
            "rows": self.rows,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any] | None, names: Iterable[str] | None, bits: int) -> "Schema":
        """Raises ValueError, TypeError or KeyError if it is not sound. Format 1 has no schema, and only bits."""
        stored = stored or {"columns": None, "form": "array", "missing": MISSING, "rows": 0}
        check_cells(0, bits, "the model")
        columns = tuple(_column(column) for column in stored["columns"] or [None] * bits)
        names = tuple(map(str, names or ()))
        if names and not len(set(names)) == len(names) == len(columns):
            raise ValueError("the names do not fit the columns")
        return cls(
            columns, names or None, str(stored["form"]), tuple(map(str, stored["missing"])), abs(int(stored["rows"]))
        )


def _column(stored: dict[str, Any] | None) -> Column:
    if stored is None:
        return BIT
    lows, highs = (tuple(map(float, stored[name])) for name in ("lows", "highs"))
    column = Column(
        stored["kind"], tuple(stored["levels"]), lows, highs, int(stored["decimals"]), int(stored["missing"])
    )
    bins = len(column.levels) * (column.kind == "numeric")
    is_sound = column.kind in KINDS and bins == len(lows) == len(highs) and np.isfinite(lows + highs).all()
    if (
        not is_sound
        or not 0 <= column.decimals <= 300
        or not all(isinstance(v, str | int | float) for v in column.levels)
    ):
        raise ValueError("a column of the schema is not sound")
    return column


def _cells_at(chosen: np.ndarray, column: int) -> np.ndarray:
    return np.column_stack([rows := np.flatnonzero(chosen), np.full(len(rows), column)])


def position_in(labels: Sequence[str], name: Any) -> int:
    """A column by its name, in any letter case if that is clear, or by its position from 0."""
    if name in labels:
        return labels.index(name)
    if len(alike := [number for number, label in enumerate(labels) if folded_name(label) == folded_name(name)]) == 1:
        return alike[0]
    if str(name).isdigit() and int(name) < len(labels):
        return int(name)
    close = difflib.get_close_matches(str(name), labels[:10_000], 1)
    raise InputError(f"there is no column {name!r}" + (f". Did you mean {close[0]!r}?" if close else ""))
