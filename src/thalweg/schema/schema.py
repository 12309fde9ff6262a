"""What each column of a table is, and what its cells mean."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import BitRows, Variables, check_cells
from thalweg.schema.columns import ABSENT, BIT, KINDS, Column, column_from
from thalweg.tables.spelling import MISSING, NAME_OF_AN_ID, as_numbers, folded, folded_name
from thalweg.tables.table import Block, Cells, Table, default_names, series_of

if TYPE_CHECKING:
    import polars as pl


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
    def no_value(self) -> frozenset[str]:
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

    def numbers(self, block: Block, table: Table, place: int) -> tuple[np.ndarray, np.ndarray]:
        """A numeric column's cells as floats, and which of them are marks of a missing value. Not to be changed."""
        if (key := (place, table.decimal, self.no_value)) not in block.numbers:
            block.numbers[key] = self.numbers_in(block[place], table, place)
        return block.numbers[key]

    def numbers_in(self, cells: Cells, table: Table, place: int | None) -> tuple[np.ndarray, np.ndarray]:
        series = cells.values if cells.codes is None else series_of(cells.values)
        numbers = as_numbers(series, table.decimal, f"{table.source}, column {table.labels[place or 0]!r},")
        absent = np.isnan(numbers)
        if np.count_nonzero(absent) > series.null_count() and not series.dtype.is_numeric():
            texts, codes = Cells(series.filter(absent)).coded()
            absent[absent] = np.array([folded(text) in self.no_value for text in texts])[codes]
        if len(marks := [float(mark) for mark in self.no_value if mark.lstrip("-").replace(".", "", 1).isdigit()]):
            absent |= np.isin(numbers, marks)
        return (numbers, absent) if cells.codes is None else (numbers[cells.codes], absent[cells.codes])

    def levels(self, number: int, block: Block, table: Table, place: int | None) -> np.ndarray:
        column = self.columns[number]
        cells = Cells([0], np.zeros(block.rows, np.uint8)) if place is None else block[place]
        if column.kind == "numeric":
            numbers, absent = (
                self.numbers_in(cells, table, place) if place is None else self.numbers(block, table, place)
            )
            return np.where(absent, ABSENT, column.bins_of(numbers))
        values, codes = cells.coded()
        found = [column.level_of(value, self.no_value) for value in values]
        if found[: len(column.levels)] == list(range(len(column.levels))) and codes.max() < len(column.levels):
            return codes
        return np.array(found, np.int8 if len(column.levels) < 128 else np.int32).take(codes)

    def ids(self, table: Table) -> dict[str, int]:
        """The name and place of each id in a table: the model's own, and any other column that is named like one."""
        places = self.places(table)
        own = zip(self.labels, self.columns, places, strict=True)
        found = {place: name for name, column, place in own if column.kind == "id" and place is not None}
        for place in set(range(len(table.names or ()))) - set(places) if table.form != "baskets" else ():
            found |= {place: ""} if NAME_OF_AN_ID.search(table.labels[place]) else {}
        return {table.labels[place] if table.names else name: place for place, name in sorted(found.items())}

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
                else column.level_of(value, self.no_value)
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
        return self.described({})

    def described(self, uses: Mapping[int, str]) -> str:
        """`uses` speaks for the columns that a supervised model takes in another way."""
        lines, shown, room = [], Counter[str](), min(40, max(map(len, self.labels)))
        for number, (name, column) in enumerate(zip(self.labels, self.columns, strict=True)):
            kind = column.kind if number not in uses else "numeric" if column.levels else "target"
            shown[kind] += 1
            if shown[kind] <= (40 if len(self.columns) <= 60 or not column.levels else 5):
                holes = f"; {column.missing:,} missing" if column.missing and column.levels else ""
                lines.append(
                    f"  {name[:40]:<{room}}  {kind:<11}  {uses.get(number) or column.summary()}{holes}".rstrip()
                )
        kinds = ", ".join(f"{shown[kind]:,} {kind}" for kind in (*KINDS, "target") if shown[kind])
        more = [f"  and {len(self.columns) - len(lines):,} more"] * (len(lines) < len(self.columns))
        hint = ["Empty columns, and text that seldom repeats, are ignored unless --column or columns= gives a kind."]
        hint *= bool(shown["ignored"])
        return "\n".join([f"{self.rows:,} rows. Columns: {kinds}.", *lines, *more, *hint])

    def stored(self) -> dict[str, Any]:
        columns = [None if column is BIT else asdict(column) for column in self.columns]
        return {
            "columns": None if self.is_plain else columns,
            "form": self.form,
            "missing": self.missing,
            "rows": self.rows,
        }

    @classmethod
    def from_stored(cls, stored: dict[str, Any], names: Iterable[str] | None, bits: int) -> "Schema":
        """Raises ValueError, TypeError or KeyError if it is not sound."""
        check_cells(0, bits, "the model")
        columns = tuple(column_from(column) for column in stored["columns"] or [None] * bits)
        names = tuple(map(str, names or ()))
        if names and not len(set(names)) == len(names) == len(columns):
            raise ValueError("the names do not fit the columns")
        return cls(
            columns, names or None, str(stored["form"]), tuple(map(str, stored["missing"])), abs(int(stored["rows"]))
        )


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
