"""A density with its schema: every question asked, and answered, in the terms of the user's table."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.storage import Stored
from thalweg.core.workers import workers_for
from thalweg.densities import KINDS, Density
from thalweg.densities.base import require
from thalweg.queries.completions import Marginals, marginals, posterior_draws
from thalweg.queries.imputation import most_probable
from thalweg.queries.sampling import sample_given
from thalweg.queries.selection import Selection
from thalweg.rows.packed import BitRows
from thalweg.schema.amounts import Amount, Readings
from thalweg.schema.columns import ABSENT
from thalweg.schema.context import Style
from thalweg.schema.decoding import given_cells, sampled_type, styles, with_made_up_cells
from thalweg.schema.encoding import Encoded, Encoder, encode
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.filling import Change, Changes
from thalweg.tables.opening import as_table
from thalweg.tables.series import polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

_CELLS_AT_ONCE = 1 << 24


class Scores(NamedTuple):
    log_probs: np.ndarray
    errors: np.ndarray | None  # None if every score is exact; NaN for one that is
    unseen: np.ndarray | None  # how many of each row's values the model never saw, if any row has one
    lines: np.ndarray | None = None

    def columns(self) -> dict[str, np.ndarray]:
        columns = {"log_prob": self.log_probs}
        if self.errors is not None:
            columns |= {"std_error": np.nan_to_num(self.errors), "estimated": ~np.isnan(self.errors)}
        return columns | ({} if self.unseen is None else {"unseen": self.unseen})


@dataclass(frozen=True)
class TableDensity:
    density: Density
    schema: Schema

    def stored(self) -> Stored:
        description = {"density": self.density.kind, "names": self.schema.names, "schema": self.schema.stored()}
        return Stored(description, self.density.tensors())

    @classmethod
    def from_stored(cls, stored: Stored) -> "TableDensity":
        about = stored.description
        if "density" not in about:
            raise InputError(f"a {about['model']} is not a density model; use `thalweg predict` or thalweg.load")
        schema = Schema.from_stored(about["schema"], about["names"], 0) if about["schema"]["columns"] else None
        density = KINDS[about["density"]].from_tensors(stored.tensors, schema.variables.linked if schema else None)
        schema = schema or Schema.from_stored(about["schema"], about["names"], density.n_bits)
        require(schema.variables.bits == density.n_bits, "the schema does not fit the model")
        return cls(density, schema)

    def table(self, X: Any, source: str = "X") -> Table:
        return as_table(X, source, self.schema.names, self.schema.form)

    @property
    def surprise_of_unseen(self) -> float:
        """By the rule of succession, a value never seen in n rows has a chance of 1 / (n + 2)."""
        return math.log(max(self.schema.rows, 100) + 2)

    def scores(self, table: Table, threads: int, scheduler: Any = None) -> Scores:
        encoder, parts, errors, unseen, done = Encoder(self.schema, table), [], {}, [], 0

        def jobs(pieces: int) -> Iterator[Callable[[Density], Marginals]]:
            for encoded in encoder.blocks():
                unseen.append(encoded.unseen[:, 0])
                for start in range(0, len(encoded.rows), size := -(-len(encoded.rows) // pieces)):
                    yield partial(
                        marginals, rows=encoded.rows[start : start + size], threads=threads if pieces == 1 else 1
                    )

        with workers_for(1, threads, scheduler) as workers:
            for found in workers.map(jobs(workers.capacity), self.density):
                parts.append(found.log_probs)
                if not found.is_exact.all():
                    errors[done] = np.where(found.is_exact, np.nan, found.errors)
                done += len(found.log_probs)
        result = Scores(
            np.concatenate(parts), np.full(done, np.nan) if errors else None, None, encoder.inspector.lines()
        )
        for start, part in errors.items():
            result.errors[start : start + len(part)] = part  # type: ignore[index]
        if len(rows := np.concatenate(unseen)):
            result = result._replace(unseen=(counts := np.bincount(rows, minlength=done)))
            result.log_probs[:] -= counts * self.surprise_of_unseen
        return result

    def _given(self, given: Mapping[Any, Any]) -> tuple[BitRows, dict[int, Readings]]:
        """One row in which only these cells are known; and the numbers among them, which a bin would not keep."""
        levels, numbers = np.full(len(self.schema.columns), ABSENT), {}
        for name, value in given.items():
            number, cells, context = given_cells(self.schema, name, [value])
            column = self.schema[number]
            (levels[number],) = column.encode(cells, context)
            if levels[number] < 0:
                raise InputError(f"the column {name!r} has no value {value!r}; it has {column.summary()}")
            if isinstance(column, Amount):
                numbers[number] = column.read(cells, context)
        return self.schema.variables.rows(levels[None, self.schema.modelled]), numbers

    def sampled_bits(
        self, count: int, given: Mapping[Any, Any] | None, rng: np.random.Generator, threads: int
    ) -> Iterator[BitRows]:
        known, at_once = self._given(given)[0] if given else None, max(1, _CELLS_AT_ONCE // self.density.n_bits)
        for start in range(0, max(1, count), at_once):
            size = min(at_once, count - start)
            if known is None:
                yield self.density.sample(size, rng, threads)
            else:
                yield sample_given(self.density, known, size, rng, threads)

    def samples(
        self, count: int, given: Mapping[Any, Any] | None, rng: np.random.Generator, threads: int
    ) -> Iterator[list[Cells]]:
        """Every column of the source, some rows at a time."""
        schema, numbers, done = self.schema, self._given(given or {})[1], 0
        for rows in self.sampled_bits(count, given, rng, threads):
            found, cells = dict(zip(schema.modelled, schema.variables.levels(rows).T, strict=True)), {}
            for number in schema.used:
                column, style = schema[number], Style(sampled_type(schema, number))
                if number in numbers and isinstance(column, Amount):
                    cells[number] = column.cells_of(
                        Readings(*(np.repeat(part, len(rows)) for part in numbers[number])), style
                    )
                else:
                    cells[number] = column.decode(found.get(number, np.zeros(len(rows), np.int16)), rng, style)
            yield with_made_up_cells(schema, cells, range(done, done + len(rows)))
            done += len(rows)

    def _holes(self, encoded: Encoded) -> tuple[Selection, np.ndarray]:
        """The cells that the model could not use, and which of those were really empty."""
        incomplete = encoded.rows.incomplete()
        rows, variables = np.nonzero(self.density.variables.absent(encoded.rows[incomplete]))
        rows, width = incomplete[rows], len(self.schema.columns)
        unseen = encoded.unseen[encoded.unseen[:, 1] >= 0] @ [width, 1]
        is_unseen = np.isin(rows * width + np.array(self.schema.modelled)[variables], unseen)
        return Selection(self.density.variables, rows, np.ascontiguousarray(variables)), ~is_unseen

    def _fillings(
        self, encoded: Encoded, cells: Selection, filled: BitRows
    ) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """By column of the schema: the rows of its empty cells, and their levels."""
        levels = cells.levels(filled.bits) if len(cells) else cells.rows
        groups = np.split(np.argsort(cells.variables, kind="stable"), np.cumsum(np.bincount(cells.variables)))
        found = {self.schema.modelled[cells.variables[g[0]]]: (cells.rows[g], levels[g]) for g in groups if len(g)}
        for number in np.unique(encoded.empty_constants[:, 1]).tolist():
            rows = encoded.empty_constants[encoded.empty_constants[:, 1] == number, 0]
            found[number] = rows, np.zeros(len(rows), np.int16)
        return found

    def _changes(
        self, table: Table, encoded: Encoded, fillings: list[BitRows], rng: np.random.Generator | None
    ) -> Iterator[Changes]:
        holes, is_empty = self._holes(encoded)
        found = [self._fillings(encoded, holes[is_empty], filled) for filled in fillings]
        places = {number: encoded.places[number] or 0 for number in found[0]}
        own_styles = styles(self.schema, table, places)
        for own in found:
            yield {
                places[number]: Change(rows, self.schema[number].decode(levels, rng, own_styles[number]))
                for number, (rows, levels) in own.items()
            }

    def imputation(self, table: Table, threads: int) -> tuple[Changes, Callable[[], "pl.DataFrame"]]:
        """The most probable values, and a way to get a frame with a row for each filled cell."""
        encoded = encode(self.schema, table)
        filled = most_probable(self.density, encoded.rows, threads)
        (changes,) = self._changes(table, encoded, [filled.rows], None)

        def listed() -> "pl.DataFrame":
            holes, is_empty = self._holes(encoded)
            values = np.empty(len(holes), object)
            for variable in np.unique(holes.variables[is_empty]).tolist():
                change = changes[encoded.places[self.schema.modelled[variable]] or 0]
                values[is_empty & (holes.variables == variable)] = change.cells.to_list()
            names = polars().Series([self.schema.labels[number] for number in self.schema.modelled])
            texts = polars().Series([None if value is None else str(value) for value in values], dtype=str)
            report = {"row": holes.rows, "column": names.gather(holes.variables), "value": texts}
            report |= {"probability": filled.probabilities, "estimated": ~filled.is_exact}
            return self.with_ids(table, polars().DataFrame(report).filter(is_empty), encoded.lines)

        return changes, listed

    def draws(self, table: Table, count: int, rng: np.random.Generator, threads: int) -> Iterator[Changes]:
        encoded = encode(self.schema, table)
        filters = None if count <= 4 else min(256, count)
        drawn = posterior_draws(self.density, encoded.rows, count, rng, threads, filters)
        return self._changes(table, encoded, [drawn[copy::count] for copy in range(count)], rng)

    def ids(self, table: Table) -> dict[str, int]:
        return self.schema.ids(table, self.schema.places(table))

    def with_ids(self, table: Table, frame: "pl.DataFrame", lines: np.ndarray | None) -> "pl.DataFrame":
        """With the table's ids after the column "row", which says where in the table each row of `frame` is."""
        places, rows = self.ids(table), frame["row"].to_numpy()
        found = dict(zip(places, table.frame(places.values(), rows), strict=True))
        own = frame.columns + ([] if lines is None else ["line"])
        added = [column.alias(f"{name} (id)" if name in own else name) for name, column in found.items()]
        if lines is not None:
            added.insert(0, polars().Series("line", lines[rows]))
        return frame.select("row", *added, *frame.columns[1:])
