"""A density with its schema: every question asked, and answered, in the terms of the user's table."""

import logging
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
from thalweg.queries.selection import Selection, firsts_of
from thalweg.rows.packed import BitRows
from thalweg.schema.encoding import Encoded, Encoder, encode
from thalweg.schema.schema import Schema
from thalweg.tables.opening import as_table
from thalweg.tables.spelling import written_like
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("thalweg")

Changes = dict[int, tuple[np.ndarray, list[Any]]]  # by the table's column: rows, and their new values
_CELLS_AT_ONCE = 1 << 24


class Scores(NamedTuple):
    log_probs: np.ndarray
    errors: np.ndarray | None  # None if every score is exact; NaN for one that is
    unseen: np.ndarray | None  # how many of each row's values the model never saw, if any row has one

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
        parts, errors, unseen, done = [], {}, [], 0

        def jobs(pieces: int) -> Iterator[Callable[[Density], Marginals]]:
            for encoded in Encoder(self.schema, table).blocks():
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
        result = Scores(np.concatenate(parts), np.full(done, np.nan) if errors else None, None)
        for start, part in errors.items():
            result.errors[start : start + len(part)] = part  # type: ignore[index]
        if len(rows := np.concatenate(unseen)):
            result = result._replace(unseen=(counts := np.bincount(rows, minlength=done)))
            result.log_probs[:] -= counts * self.surprise_of_unseen
        return result

    def samples(
        self, count: int, given: Mapping[Any, Any] | None, rng: np.random.Generator, threads: int
    ) -> Iterator[BitRows]:
        known, at_once = self.schema.row_with(given) if given else None, max(1, _CELLS_AT_ONCE // self.density.n_bits)
        for start in range(0, max(1, count), at_once):
            size = min(at_once, count - start)
            yield (
                self.density.sample(size, rng, threads)
                if known is None
                else sample_given(self.density, known, size, rng, threads)
            )

    def decoded(self, rows: BitRows, given: Mapping[Any, Any] | None, rng: np.random.Generator) -> "pl.DataFrame":
        """A number that was given comes back as it is, and not as another from its bin."""
        import polars as pl

        frame = self.schema.decode(rows, rng)
        for name, value in (given or {}).items():
            if self.schema.columns[number := self.schema.position(name)].lows:
                amount = self.schema.amount(name, value)
                whole = amount.is_integer() and frame[self.schema.labels[number]].dtype.is_integer()
                frame = frame.with_columns(
                    pl.lit(int(amount) if whole else amount, pl.Int64 if whole else None).alias(
                        self.schema.labels[number]
                    )
                )
        return frame

    def _holes(self, encoded: Encoded) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows and variables of the cells that the model could not use, and which of those were really empty."""
        incomplete = encoded.rows.incomplete()
        rows, variables = np.nonzero(self.density.variables.absent(encoded.rows[incomplete]))
        rows, width = incomplete[rows], len(self.schema.columns)
        is_unseen = np.isin(
            rows * width + np.array(self.schema.modelled)[variables],
            encoded.unseen[encoded.unseen[:, 1] >= 0] @ [width, 1],
        )
        return rows, variables, ~is_unseen

    def _changes(self, table: Table, encoded: Encoded, filled: BitRows, rng: np.random.Generator | None) -> Changes:
        rows, variables, empty = self._holes(encoded)
        cells, changes = Selection(self.density.variables, rows[empty], variables[empty]), {}
        levels = cells.levels(filled.bits) if len(cells) else cells.rows
        binned = (self.schema.modelled[variable] for variable in np.unique(cells.variables))
        written = table.frame(encoded.places[number] or 0 for number in binned if self.schema.columns[number].lows)
        for group in filter(
            len, np.split(np.argsort(cells.variables, kind="stable"), np.cumsum(np.bincount(cells.variables)))
        ):
            column = self.schema.columns[number := self.schema.modelled[cells.variables[group[0]]]]
            values = (
                column.drawn(levels[group], rng)
                if rng and column.lows
                else np.array(column.levels, object)[levels[group]]
            )
            place = encoded.places[number] or 0
            values = (
                written_like(values.tolist(), written[table.labels[place]], table.decimal)
                if column.lows
                else values.tolist()
            )
            changes[place] = cells.rows[group], values
        for number in np.unique(encoded.empty_constants[:, 1]).tolist():
            rows = encoded.empty_constants[encoded.empty_constants[:, 1] == number, 0]
            changes[encoded.places[number] or 0] = rows, [self.schema.columns[number].levels[0]] * len(rows)
        return changes

    def imputation(self, table: Table, threads: int) -> tuple[Changes, "pl.DataFrame"]:
        """The most probable values, and a frame with a row for each filled cell."""
        import polars as pl

        encoded = encode(self.schema, table)
        filled = most_probable(self.density, encoded.rows, threads)
        changes, (rows, variables, empty) = self._changes(table, encoded, filled.rows, None), self._holes(encoded)
        cells = Selection(self.density.variables, rows, variables)
        columns = [self.schema.columns[number] for number in self.schema.modelled]
        labels = pl.Series([str(level) for column in columns for level in column.levels])
        slots = firsts_of(cells.layout.widths + 1)[variables] + (cells.levels(filled.rows.bits) if len(cells) else 0)
        names = pl.Series([self.schema.labels[number] for number in self.schema.modelled])
        report = {"row": rows, "column": names.gather(variables), "value": labels.gather(slots)}
        report |= {"probability": filled.probabilities, "estimated": ~filled.is_exact}
        return changes, self.with_ids(table, pl.DataFrame(report).filter(empty))

    def draws(self, table: Table, count: int, rng: np.random.Generator, threads: int) -> Iterator[Changes]:
        encoded = encode(self.schema, table)
        filters = None if count <= 4 else min(256, count)
        drawn = posterior_draws(self.density, encoded.rows, count, rng, threads, filters)
        return (self._changes(table, encoded, drawn[copy::count], rng) for copy in range(count))

    def with_ids(self, table: Table, frame: "pl.DataFrame") -> "pl.DataFrame":
        """With the table's ids after the column "row", which says where in the table each row of `frame` is."""
        places = self.schema.ids(table)
        found = zip(places, table.frame(places.values(), frame["row"].to_numpy()), strict=True)
        ids = [column.alias(f"{name} (id)" if name in frame.columns else name) for name, column in found]
        return frame.select("row", *ids, *frame.columns[1:])
