"""A table as features and targets for a supervised model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.schema.amounts import Amount, Numeric
from thalweg.schema.categories import Categorical
from thalweg.schema.columns import ABSENT, UNSEEN, Ignored, Modelled
from thalweg.schema.context import Context, Style
from thalweg.schema.encoding import LevelReader
from thalweg.schema.inference import infer_schema
from thalweg.schema.matching import position_in
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.conversion import conformed
from thalweg.tables.numbers import is_number
from thalweg.tables.series import polars
from thalweg.tables.sparse import with_width
from thalweg.tables.table import Block, Table

_MOST_CLASSES = 26  # as many as letters; more distinct whole numbers are taken for an amount
_DENSE_FROM = 0.25  # the share of cells that are not zero
_ANY_NUMBER = Numeric(decimals=0, edges=(), step=1, reach=1, knots=())  # only reads


def is_amount(labels: np.ndarray) -> bool:
    """Whether a target is better taken for numbers than for classes, if nothing declares it."""
    distinct = np.unique(labels)
    if distinct.dtype.kind not in "fiu" or len(distinct) <= 2:
        return False
    return bool(len(distinct) > _MOST_CLASSES or (distinct % 1).any())


@dataclass(frozen=True)
class Design:
    """Numbers are standardised, and the mean stands in for a missing one. Each other value gets its own feature."""

    schema: Schema  # with the target ignored
    spreads: dict[int, tuple[float, float]]  # the mean and scale of each column that is used as a number
    target: int | None = None
    outcome: Modelled | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        target: Any = None,
        kinds: Mapping[Any, str] | None = None,
        missing: Sequence[str] | None = None,
        target_is_amount: bool | None = None,
    ) -> "Design":
        asked = {table.labels[position_in(table.labels, name)]: kind for name, kind in (kinds or {}).items()}
        number = None if target is None else position_in(table.labels, target)
        if number is not None and table.labels[number] not in asked:
            if target_is_amount is None:
                target_is_amount = _holds_amounts(table, number, missing)
            asked[table.labels[number]] = "numeric" if target_is_amount else "categorical"
        schema = infer_schema(table, asked, missing, counting_ids=False)
        outcome = None
        if number is not None:
            outcome = schema[number]
            if outcome.size < 2 and not isinstance(outcome, Amount):
                raise InputError(
                    f"the target {target!r} has no two values. If a mark such as NA is one, say --missing."
                )
            schema = replace(schema, columns=(*schema.columns[:number], Ignored(), *schema.columns[number + 1 :]))
        if not schema.modelled:
            raise InputError(f"{table.source} has no column to predict from")
        amounts = [n for n in schema.used if _is_used_as_a_number(schema[n], asked.get(schema.labels[n]))]
        return cls(schema, _spreads(schema, table, amounts) if amounts else {}, number, outcome)

    @property
    def has_amounts_as_targets(self) -> bool:
        return isinstance(self.outcome, Amount)

    def __str__(self) -> str:
        uses = dict.fromkeys(self.spreads, ("numeric", "a number, standardised"))
        if self.target is not None and self.outcome:
            uses[self.target] = "target", "a number" if self.has_amounts_as_targets else self.outcome.summary()
        return self.schema.described(uses)

    @property
    def _columns(self) -> list[int]:
        return sorted({*self.schema.modelled, *self.spreads})

    def inputs(self) -> tuple[int, list[str] | None]:
        """How many columns a table needs besides the target, and their names if they have any."""
        names = [name for number, name in enumerate(self.schema.labels) if number != self.target]
        return len(names), names if self.schema.names else None

    def described_features(self) -> list[tuple[str, float, float]]:
        """Each feature's name, and the mean and scale by which it was standardised."""
        features = []
        for number in self._columns:
            column = self.schema[number]
            name = self.schema.labels[number]
            if number in self.spreads:
                features.append((name, *self.spreads[number]))
                values = list(getattr(column, "words", ()))
            else:
                values = list(map(column.describe, range(1 if column.size == 2 else 0, column.size)))
            features += [(f"{name}={value}", 0.0, 1.0) for value in values]
            features += [(f"{name} is missing", 0.0, 1.0)] if column.missing else []
        return features

    def features(self, table: Table) -> Any:
        from scipy import sparse

        reader = LevelReader(self.schema, table, self.schema.places(table))
        X = sparse.vstack([self._features(block, reader) for block in reader.blocks()], "csr")
        return X.toarray() if X.nnz > _DENSE_FROM * np.prod(X.shape) else X

    def _features(self, block: Block, reader: LevelReader) -> Any:
        from scipy import sparse

        rows, values = [], []
        for number in self._columns:
            for feature in self._features_of(number, block, reader):
                rows.append(np.flatnonzero(feature))
                values.append(feature[rows[-1]])
        parts = np.concatenate(values, dtype=float), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return sparse.csc_array(parts, shape=(block.rows, len(rows)))

    def _features_of(self, number: int, block: Block, reader: LevelReader) -> list[np.ndarray]:
        column = self.schema[number]
        cells = reader.cells(block, number)
        context = reader.context(number)
        if number in self.spreads:
            mean, scale = self.spreads[number]
            numbers, words = _numbers(column, cells, context)
            features = [np.nan_to_num((numbers - mean) / scale, posinf=0, neginf=0)]
            features += [words == word for word in range(len(getattr(column, "words", ())))]
            is_missing = np.isnan(numbers) & (words < 0)
        else:
            levels = column.encode(cells, context)
            features = [levels == level for level in range(1 if column.size == 2 else 0, column.size)]
            is_missing = levels == ABSENT
        return [*features, is_missing] if column.missing else features

    def targets(self, table: Table, as_numbers: bool = False) -> np.ndarray:
        assert self.target is not None
        assert self.outcome is not None
        name = self.schema.labels[self.target]
        place = position_in(table.labels, name if table.names and self.schema.names else self.target)
        context = Context(table, place, self.schema.marks_in(table))
        parts = []
        done = 0
        are_numbers = as_numbers or self.has_amounts_as_targets
        for block in table.blocks(() if are_numbers else [place]):
            cells = block[place]
            parts.append(
                _numbers(self.outcome, cells, context)[0] if are_numbers else self.outcome.encode(cells, context)
            )
            if len(bad := np.flatnonzero(~np.isfinite(parts[-1]) if are_numbers else parts[-1] < 0)):
                (cell,) = cells.taken(bad[:1]).to_list()
                where = f"{table.source}, {table.where(block, bad[0], done)}"
                raise InputError(f"{where}: the target {name!r} has no usable value: {cell or ''!r}")
            done += block.rows
        if are_numbers:
            return np.concatenate(parts)
        classes = self.outcome.decode(np.arange(self.outcome.size), None, Style(self.outcome.type))
        own = conformed(classes, self.outcome.type).to_list()
        return np.array(["" if value is None else value for value in own])[np.concatenate(parts)]

    def stored(self) -> dict[str, Any]:
        outcome = self.outcome and Schema((self.outcome,)).stored()
        schema = {"schema": self.schema.stored(), "names": self.schema.names, "width": len(self.schema.columns)}
        return schema | {"spreads": list(self.spreads.items()), "target": self.target, "outcome": outcome}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Design":
        schema = Schema.from_stored(stored["schema"], stored["names"], stored["width"])
        outcome = stored["outcome"] and Schema.from_stored(stored["outcome"], None, 1)[0]
        spreads = {int(number): (float(mean), float(scale)) for number, (mean, scale) in stored["spreads"]}
        return cls(schema, spreads, stored["target"] and int(stored["target"]), outcome)


def _holds_amounts(table: Table, place: int, missing: Sequence[str] | None) -> bool:
    if table.types[place].is_category or table.types[place].family == "boolean":
        return False
    values = table.cells([place])[0].coded()[0]
    context = Context(table, place, replace(Schema(()), missing=missing and tuple(missing)).marks_in(table))  # type: ignore[arg-type]
    numbers, words = _ANY_NUMBER.read(Cells(values), context)
    known = numbers[~np.isnan(numbers)]
    return int(np.count_nonzero(words == UNSEEN)) <= len(known) / 4 and is_amount(known)


def _is_used_as_a_number(column: Modelled, asked: str | None) -> bool:
    if not isinstance(column, Categorical):
        return True
    is_open = asked in (None, "ordinal") and not column.type.is_category
    is_an_indicator = column.levels == (0, 1)
    has_an_order = column.kind == "ordinal" or column.size <= 2
    return (
        is_open
        and has_an_order
        and not is_an_indicator
        and all(level is not None and is_number(level) for level in column.levels)
    )


def _numbers(column: Modelled, cells: Cells, context: Context) -> tuple[np.ndarray, np.ndarray]:
    """Of a column of any kind, with its words."""
    numbers, words = (column if isinstance(column, Amount) else _ANY_NUMBER).read(cells, context)
    if len(bad := np.flatnonzero(words == UNSEEN)):
        raise InputError(f"{context.where} has {cells.taken(bad[:1]).to_list()[0]!r}, which is not a number")
    return numbers, words


def _spreads(schema: Schema, table: Table, amounts: list[int]) -> dict[int, tuple[float, float]]:
    reader = LevelReader(schema, table, list(range(table.width)))

    def moments(block: Block, number: int) -> tuple[float, ...]:
        numbers = _numbers(schema[number], block[number], reader.context(number))[0]
        known = numbers[~np.isnan(numbers)]
        return (len(known), known.mean(), known.var()) if len(known) else (0, 0, 0)

    parts = [[moments(block, number) for number in amounts] for block in reader.blocks()]
    counts, means, variances = np.array(parts).transpose(2, 0, 1)
    mean = np.average(means, 0, counts)
    scale = np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts))
    return {number: (float(m), float(s) or 1.0) for number, m, s in zip(amounts, mean, scale, strict=True)}


def marked_examples(table: Table, width: int | None = None) -> tuple[Any, np.ndarray]:
    """(X, y) of a format that marks its labels. A LIBSVM file may end before a model's features do, or after."""
    if table.examples is None:
        raise InputError(f"{table.source} does not mark its labels; name their column with --target")
    X, y = table.examples
    return with_width(X, width) if width and hasattr(X, "tocsr") else X, y


def numbers_of(table: Table, names: tuple[str, ...] | None, width: int) -> Any:
    """A table's cells for a model that was fitted to plain numbers."""
    schema = Schema.of_bits(width, names)
    reader = LevelReader(schema, table, schema.places(table))
    parts = []
    done = 0
    for block in table.blocks():
        columns = [
            _numbers(_ANY_NUMBER, reader.cells(block, number), reader.context(number))[0] for number in range(width)
        ]
        parts.append(np.column_stack(columns))
        if len(holes := np.argwhere(np.isnan(parts[-1]))):
            row, number = holes[0]
            raise InputError(
                f"{table.source}, {table.where(block, row, done)}, column {schema.labels[number]!r} is empty"
            )
        done += block.rows
    return polars().DataFrame(np.vstack(parts), names, orient="row") if names else np.vstack(parts)
