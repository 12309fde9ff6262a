"""What each column of a table is."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import Variables, check_cells
from thalweg.schema import format2
from thalweg.schema.amounts import Date, Numeric
from thalweg.schema.categories import BIT, Binary, Categorical, Ordinal
from thalweg.schema.columns import Column, Identifier, Ignored, Modelled, Unmodelled
from thalweg.schema.context import Marks
from thalweg.schema.matching import is_named_like_an_id, places_by_name, position_in
from thalweg.tables.notebooks import html_table
from thalweg.tables.spelling import MISSING
from thalweg.tables.table import Table, default_names

KINDS = ("id", "binary", "categorical", "ordinal", "numeric", "date", "ignored")
_CLASSES: dict[str, type[Column]] = {
    kind.__name__: kind for kind in (Identifier, Binary, Categorical, Ordinal, Numeric, Date, Ignored, format2.Binned)
}
_FORMAT = 3  # of a stored schema
_MOST_COLUMNS_SHOWN = 60  # about a screen
_SHOWN_OF_A_WIDE_TABLE = 5  # columns of each kind
_LONGEST_NAME_SHOWN = 40  # a survey's names are whole questions
_MOST_COLUMNS_IN_A_NOTEBOOK = 200  # a page can scroll, and a screen cannot


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted to. `print` shows it.

    A column of K levels takes K - 1 bits: the first level is all zeros, and each other sets one bit.
    """

    columns: tuple[Column, ...]
    names: tuple[str, ...] | None = None
    form: str = "array"  # see `Table`
    missing: tuple[str, ...] | None = None  # the marks of a missing cell, if they are not the usual ones
    rows: int = 0
    rows_of_one_person: int = field(default=1, compare=False)  # the most, going by its ids and names; not stored

    @classmethod
    def of_bits(cls, count: int, names: Sequence[str] | None = None, form: str = "array", rows: int = 0) -> "Schema":
        return cls((BIT,) * count, tuple(names) if names else None, form, rows=rows)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.names or default_names(len(self.columns))

    @cached_property
    def used(self) -> list[int]:
        return [number for number, column in enumerate(self.columns) if column.size]

    @cached_property
    def modelled(self) -> list[int]:
        """The columns that vary, which are the model's variables."""
        return [number for number in self.used if self.columns[number].size > 1]

    def __getitem__(self, number: int) -> Modelled:
        """One of the columns that are used."""
        return cast(Modelled, self.columns[number])

    @cached_property
    def variables(self) -> Variables:
        return Variables(np.array([self.columns[number].size - 1 for number in self.modelled], np.int64))

    @cached_property
    def is_plain(self) -> bool:
        return all(column is BIT for column in self.columns)

    def marks_in(self, table: Table) -> Marks:
        """A file's own marks come on top of the model's."""
        extra = table.reading.missing
        if extra is None:
            return Marks.of(self.missing)
        return Marks.of(MISSING if self.missing is None else self.missing, extra)

    def position(self, name: Any) -> int:
        return position_in(self.labels, name)

    def places(self, table: Table, optional: Iterable[int] = ()) -> list[int | None]:
        """Where each column lies in a table: by name if both have names, and otherwise by position."""
        if table.names and (self.names or {self.labels[number] for number in self.used} <= set(table.names)):
            places = places_by_name(self.labels, table.names)
            lacking = [number for number in self.used if places[number] is None and number not in optional]
            if lacking and table.form not in ("baskets", "libsvm"):
                raise InputError(f"{table.source} lacks the model's column {self.labels[lacking[0]]!r}")
            return places
        if table.width == len(self.columns):
            return list(range(table.width))
        if table.width != len(self.used):
            raise InputError(f"{table.source} has {table.width} columns, but the model has {len(self.columns)}")
        positions = {number: place for place, number in enumerate(self.used)}
        return [positions.get(number) for number in range(len(self.columns))]

    def ids(self, table: Table, places: Sequence[int | None]) -> dict[str, int]:
        """The name and place of each id in a table: the model's own, and any other column that is named like one."""
        own = zip(self.labels, self.columns, places, strict=True)
        found = {place: name for name, column, place in own if column.kind == "id" and place is not None}
        if table.names and table.form != "baskets":
            spare = set(range(table.width)) - set(places)
            found |= {place: "" for place in spare if is_named_like_an_id(table.names[place])}
        return {table.labels[place] if table.names else name: place for place, name in sorted(found.items())}

    def __str__(self) -> str:
        return self.described({})

    def _repr_html_(self) -> str:
        columns = list(zip(self.labels, self.columns, strict=True))[:_MOST_COLUMNS_IN_A_NOTEBOOK]
        rows = [(name, column.kind, f"{column.missing:,}", column.summary()) for name, column in columns]
        return html_table(str(self).partition("\n")[0], ["column", "kind", "missing", "values"], rows)

    def described(self, uses: Mapping[int, tuple[str, str]]) -> str:
        """`uses` gives the kind and the summary of the columns that a supervised model takes in another way."""
        room = min(_LONGEST_NAME_SHOWN, max(map(len, self.labels)))
        lines = []
        seen = Counter[str]()
        for number, (name, column) in enumerate(zip(self.labels, self.columns, strict=True)):
            kind = uses[number][0] if number in uses else column.kind
            seen[kind] += 1
            is_brief = len(self.columns) > _MOST_COLUMNS_SHOWN and isinstance(column, Modelled)
            if seen[kind] <= (_SHOWN_OF_A_WIDE_TABLE if is_brief else _MOST_COLUMNS_SHOWN):
                summary = uses[number][1] if number in uses else column.summary()
                holes = f"; {column.missing:,} missing" if column.missing else ""
                lines.append(f"  {name[:_LONGEST_NAME_SHOWN]:<{room}}  {kind:<11}  {summary}{holes}".rstrip())
        if len(lines) < len(self.columns):
            lines.append(f"  and {len(self.columns) - len(lines):,} more")
        if any(isinstance(column, Unmodelled) and number not in uses for number, column in enumerate(self.columns)):
            lines.append(
                "Ids and ignored columns stay out of the model. --column NAME=KIND, or columns=, brings one in."
            )
        kinds = ", ".join(f"{seen[kind]:,} {kind}" for kind in (*KINDS, "target") if seen[kind])
        return "\n".join([f"{self.rows:,} rows. Columns: {kinds}.", *lines])

    def stored(self) -> dict[str, Any]:
        columns = None
        if not self.is_plain:
            columns = [None if column is BIT else column.stored() for column in self.columns]
        return {"format": _FORMAT, "columns": columns, "form": self.form, "missing": self.missing, "rows": self.rows}

    @classmethod
    def from_stored(cls, stored: dict[str, Any], names: Iterable[str] | None, bits: int) -> "Schema":
        """Raises ValueError, TypeError or KeyError if it is not sound. `bits` is its width if it lists no columns."""
        stored = stored if "format" in stored else format2.migrated(stored)
        check_cells(0, bits, "the model")
        listed = stored["columns"] or [None] * bits
        columns = tuple(BIT if own is None else _CLASSES[own["class"]].from_stored(own) for own in listed)
        names = tuple(map(str, names or ()))
        if names and not len(set(names)) == len(names) == len(columns):
            raise ValueError("the names do not fit the columns")
        missing = None if stored["missing"] is None else tuple(map(str, stored["missing"]))
        return cls(columns, names or None, str(stored["form"]), missing, abs(int(stored["rows"])))
