"""The questions of `TableModel`, for a density over packed rows. It knows a number by its bin."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.storage import Stored
from thalweg.core.workers import workers_for
from thalweg.densities import KINDS, Density
from thalweg.densities.base import require, require_floats
from thalweg.queries.completions import Marginals, marginals, posterior_draws, stated_marginals
from thalweg.queries.given import Wanted, wanted_cells
from thalweg.queries.imputation import most_probable
from thalweg.queries.model import INTERVAL, QUANTILES, Conditional, Filling, Imputation, Scores, TableModel
from thalweg.queries.ranking import ranked_anomalies
from thalweg.queries.sampling import sample_within
from thalweg.queries.selection import Selection
from thalweg.rows.packed import BitRows
from thalweg.rules.base import FEWEST_EXPECTED_BREACHES
from thalweg.schema.amounts import Amount, Numeric, Readings
from thalweg.schema.binned import drawn_within, mean_and_quantiles, shares_within
from thalweg.schema.columns import ABSENT
from thalweg.schema.context import Style
from thalweg.schema.decoding import sampled_type, styles, with_made_up_cells
from thalweg.schema.encoding import Encoded, Encoder, encode
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.filling import Change, Changes
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

_CELLS_AT_ONCE = 1 << 24  # bounds the memory of a block of samples
_MOST_REDRAWS = 20  # what is given may leave no other row


def blank_shares_of(schema: Schema) -> np.ndarray | None:
    """None if samples are to have no blanks. Arrays of bits stay arrays of bits."""
    shares = np.array([schema.columns[number].missing / schema.rows for number in schema.used])
    return shares if shares.any() and schema.form != "array" else None


def shuns_empty_rows(density: Density, schema: Schema, rows: Iterable[BitRows]) -> bool:
    """As a shop's baskets do. It is a rule if none of the rows is empty where the model expects many."""
    if not schema.is_plain or not all(own.bits.any(axis=1).all() for own in rows):
        return False
    empty = schema.variables.rows(np.zeros((1, len(schema.columns)), np.int16))
    return bool(schema.rows * np.exp(density.log_prob(empty, 1)[0]) >= FEWEST_EXPECTED_BREACHES)


@dataclass(frozen=True, eq=False)
class BitModel(TableModel):
    density: Density
    schema: Schema
    blank_shares: np.ndarray | None = None  # by column that is used; samples have blanks at random, as often
    is_never_empty: bool = False  # whether a sampled row of zeros is drawn again

    def stored(self) -> Stored:
        description = {"density": self.density.kind, "names": self.schema.names, "schema": self.schema.stored()}
        blanks = {} if self.blank_shares is None else {"blank_shares": self.blank_shares}
        return Stored(description | {"is_never_empty": self.is_never_empty}, self.density.tensors() | blanks)

    @classmethod
    def from_stored(cls, stored: Stored) -> "BitModel":
        about = stored.description
        schema = Schema.from_stored(about["schema"], about["names"], 0) if about["schema"]["columns"] else None
        density = KINDS[about["density"]].from_tensors(stored.tensors, schema.variables.linked if schema else None)
        schema = schema or Schema.from_stored(about["schema"], about["names"], density.n_bits)
        require(schema.variables.bits == density.n_bits, "the schema does not fit the model")
        if (shares := stored.tensors.get("blank_shares")) is not None:
            require_floats(shares, (len(schema.used),), "the shares of blanks")
        return cls(density, schema, shares, bool(about.get("is_never_empty")))

    def to_device(self, device: str) -> "BitModel":
        return replace(self, density=self.density.to_device(device))

    def scores(self, table: Table, threads: int, scheduler: Any = None) -> Scores:
        encoder = Encoder(self.schema, table)
        parts = []
        errors = {}
        unseen = []
        done = 0

        def jobs(pieces: int) -> Iterator[Callable[[Density], Marginals]]:
            for encoded in encoder.blocks():
                unseen.append(encoded.unseen[:, 0])
                size = -(-len(encoded.rows) // pieces)
                for start in range(0, len(encoded.rows), size):
                    yield partial(
                        stated_marginals, rows=encoded.rows[start : start + size], threads=threads if pieces == 1 else 1
                    )

        with workers_for(1, threads, scheduler) as workers:
            for found in workers.map(jobs(workers.capacity), self.density):
                parts.append(found.log_probs)
                if not found.is_exact.all():
                    errors[done] = np.where(found.is_exact, np.nan, found.errors)
                done += len(found.log_probs)
        all_errors = np.full(done if errors else 0, np.nan)
        for start, part in errors.items():
            all_errors[start : start + len(part)] = part
        scores = Scores(np.concatenate(parts), all_errors if errors else None, None, encoder.inspector.lines())
        return self._with_unseen(scores, np.concatenate(unseen))

    @property
    def samples_bits(self) -> bool:
        return self.schema.is_plain and self.blank_shares is None

    def sampled_bits(
        self, count: int, given: Mapping[Any, Any], rng: np.random.Generator, threads: int
    ) -> Iterator[BitRows]:
        wanted = wanted_cells(self.schema, given)
        choices = {
            variable: self._choices(number, wanted[number])
            for variable, number in enumerate(self.schema.modelled if wanted else ())
            if number in wanted
        }

        def drawn(size: int) -> BitRows:
            if choices:
                return sample_within(self.density, choices, size, rng, threads)
            return self.density.sample(size, rng, threads)

        at_once = max(1, _CELLS_AT_ONCE // self.density.n_bits)
        for start in range(0, max(1, count), at_once):
            rows = drawn(min(at_once, count - start))
            for _ in range(_MOST_REDRAWS if self.is_never_empty else 0):
                if len(empty := np.flatnonzero(~rows.bits.any(axis=1))):
                    rows.bits[empty] = drawn(len(empty)).bits
            yield rows

    def _choices(self, number: int, wanted: Wanted) -> np.ndarray:
        """The share of each level that is wanted."""
        column = self.schema[number]
        if not isinstance(column, Amount):
            return np.isin(np.arange(column.size), wanted.levels).astype(float)
        return np.append(shares_within(column, wanted.ranges), np.isin(np.arange(len(column.words)), wanted.levels))

    def samples(
        self, count: int, given: Mapping[Any, Any], complete: bool, rng: np.random.Generator, threads: int
    ) -> Iterator[list[Cells]]:
        schema = self.schema
        wanted = wanted_cells(self.schema, given)
        done = 0
        for rows in self.sampled_bits(count, given, rng, threads):
            found = dict(zip(schema.modelled, schema.variables.levels(rows).T, strict=True))
            cells = {}
            for position, number in enumerate(schema.used):
                column = schema[number]
                style = Style(sampled_type(schema, number))
                levels = found.get(number, np.zeros(len(rows), np.int16))
                if number in wanted and isinstance(column, Amount):
                    cells[number] = column.cells_of(drawn_within(column, levels, wanted[number].ranges, rng), style)
                    continue
                if self.blank_shares is not None and not complete and number not in wanted:
                    levels = np.where(rng.random(len(rows)) < self.blank_shares[position], ABSENT, levels)
                cells[number] = column.decode(levels, rng, style)
            yield with_made_up_cells(schema, cells, range(done, done + len(rows)))
            done += len(rows)

    def _holes(self, encoded: Encoded) -> tuple[Selection, dict[int, np.ndarray]]:
        """The cells that the model could not use; and by column of the schema, which of those were really empty."""
        incomplete = encoded.rows.incomplete()
        rows, variables = np.nonzero(self.density.variables.absent(encoded.rows[incomplete]))
        holes = Selection(self.density.variables, incomplete[rows], np.ascontiguousarray(variables))
        width = len(self.schema.columns)
        numbers = np.array(self.schema.modelled)[variables]
        unseen = encoded.unseen[encoded.unseen[:, 1] >= 0] @ [width, 1]
        empty = np.flatnonzero(~np.isin(holes.rows * width + numbers, unseen))
        groups = np.split(empty[np.argsort(numbers[empty], kind="stable")], np.cumsum(np.bincount(numbers[empty])))
        return holes, {number: group for number, group in enumerate(groups) if len(group)}

    def _styles(self, table: Table, encoded: Encoded, numbers: Any) -> dict[int, Style]:
        needed = {*numbers, *encoded.empty_constants[:, 1].tolist()}
        return styles(self.schema, table, {number: encoded.places[number] or 0 for number in needed})

    def _constants(self, encoded: Encoded, own_styles: dict[int, Style]) -> Changes:
        changes = {}
        for number in np.unique(encoded.empty_constants[:, 1]).tolist():
            rows = encoded.empty_constants[encoded.empty_constants[:, 1] == number, 0]
            cells = self.schema[number].decode(np.zeros(len(rows), np.int16), None, own_styles[number])
            changes[encoded.places[number] or 0] = Change(rows, cells)
        return changes

    def imputation(self, table: Table, threads: int, complete: bool = False) -> Imputation:
        encoded = encode(self.schema, table)
        filled = most_probable(self.density, encoded.rows, threads)
        holes, empty = self._holes(encoded)
        own_styles = self._styles(table, encoded, empty)
        levels = holes.levels(filled.rows.bits) if empty else holes.rows
        changes = self._constants(encoded, own_styles)
        fillings = {}
        for number, cells in empty.items():
            column = self.schema[number]
            style = own_styles[number]
            rows = holes.rows[cells]
            chances = filled.chances[holes.first_slots[cells, None] + np.arange(column.size)]
            if isinstance(column, Numeric):
                mean, quantiles = mean_and_quantiles(column, chances, INTERVAL)
                words = np.where(
                    levels[cells] >= column.size - len(column.words),
                    levels[cells] - column.size + len(column.words),
                    ABSENT,
                )
                value, low, high = (
                    column.cells_of(Readings(np.where(words < 0, column.rounded(own), np.nan), words), style)
                    for own in (mean, *quantiles)
                )
                fillings[number] = Filling(rows, value, np.full(len(rows), np.nan), filled.is_exact[cells], (low, high))
            else:
                stated = self.modest(chances[np.arange(len(rows)), levels[cells]].clip(0, 1), column.size)
                fillings[number] = Filling(
                    rows, column.decode(levels[cells], None, style), stated, filled.is_exact[cells]
                )
            changes[encoded.places[number] or 0] = Change(rows, fillings[number].cells)
        return Imputation(changes, partial(self._listed, table, fillings, encoded.lines), {})

    def draws(self, table: Table, count: int, rng: np.random.Generator, threads: int) -> Iterator[Changes]:
        encoded = encode(self.schema, table)
        filters = None if count <= 4 else min(256, count)
        drawn = posterior_draws(self.density, encoded.rows, count, rng, threads, filters)
        holes, empty = self._holes(encoded)
        own_styles = self._styles(table, encoded, empty)
        for copy in range(count):
            changes = self._constants(encoded, own_styles)
            levels = holes.levels(drawn[copy::count].bits) if empty else holes.rows
            for number, cells in empty.items():
                values = self.schema[number].decode(levels[cells], rng, own_styles[number])
                changes[encoded.places[number] or 0] = Change(holes.rows[cells], values)
            yield changes

    def anomalies(self, table: Table, top: int | None, threads: int) -> "pl.DataFrame":
        return ranked_anomalies(self, self.density, table, top, threads)

    def _conditional(self, table: Table, number: int, threads: int) -> Conditional:
        column = self.schema[number]
        layout = self.density.variables
        levels = layout.levels(Encoder(self.schema, table, optional=[number]).whole().rows)
        log_probs = np.zeros((len(levels), column.size))
        for level in range(column.size if column.size > 1 else 0):
            levels[:, self.schema.modelled.index(number)] = level
            log_probs[:, level] = marginals(self.density, layout.rows(levels), threads).log_probs
        chances = np.exp(log_probs - log_probs.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        if not isinstance(column, Amount):
            return Conditional(chances)
        of_words = chances[:, column.size - len(column.words) :]
        return Conditional(
            np.column_stack([1 - of_words.sum(axis=1), of_words]), *mean_and_quantiles(column, chances, QUANTILES)
        )
