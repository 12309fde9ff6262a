"""A table as features and targets for a supervised model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.schema.columns import ABSENT, Column
from thalweg.schema.inference import infer_schema
from thalweg.schema.schema import Schema, position_in
from thalweg.tables.sparse import with_width
from thalweg.tables.spelling import is_number, spelling
from thalweg.tables.table import Block, Table


@dataclass(frozen=True)
class Design:
    """Numbers are standardised, and the mean stands in for a missing one. Each other value gets its own feature."""

    schema: Schema  # with the target ignored
    spreads: dict[int, tuple[float, float]]  # the mean and scale of each column that is used as a number
    target: int | None = None
    outcome: Column | None = None

    @classmethod
    def of(
        cls,
        table: Table,
        target: Any = None,
        kinds: Mapping[Any, str] | None = None,
        missing: Sequence[str] | None = None,
    ) -> "Design":
        schema = infer_schema(table, kinds, missing, counting_ids=False)
        number, outcome = None if target is None else schema.position(target), None
        if number is not None:
            if len((outcome := schema.columns[number]).levels) < 2:
                raise InputError(
                    f"the target {target!r} is constant, an id or free text. If not, give its kind with --column; "
                    f"or, if one of {', '.join(schema.missing)} is a value of it, say what is missing with --missing."
                )
            schema = replace(
                schema, columns=(*schema.columns[:number], Column("ignored"), *schema.columns[number + 1 :])
            )
        wished = {schema.position(name) for name in kinds or ()}
        amounts = [
            n for n in schema.modelled if schema.columns[n].lows or (n not in wished and _counts(schema.columns[n]))
        ]
        spreads = _spreads(schema, table, amounts) if amounts else {}
        if not schema.modelled:
            raise InputError(f"{table.source} has no column to predict from")
        return cls(schema, spreads, number, outcome)

    def __str__(self) -> str:
        uses = dict.fromkeys(self.spreads, "a number, standardised")
        if self.target is not None and self.outcome:
            uses[self.target] = "a number" if self.outcome.lows else self.outcome.summary()
        return self.schema.described(uses)

    def features(self, table: Table) -> Any:
        from scipy import sparse

        places = self.schema.places(table)
        X = sparse.vstack([self._features(block, table, places) for block in table.blocks()], "csr")
        return X.toarray() if X.nnz > 0.25 * np.prod(X.shape) else X

    def _features(self, block: Block, table: Table, places: list[int | None]) -> Any:
        from scipy import sparse

        rows, values = [], []
        for number in self.schema.modelled:
            column = self.schema.columns[number]
            if number in self.spreads:
                mean, scale = self.spreads[number]
                numbers = (_amounts(self.schema, block, table, places[number]) - mean) / scale
                features = [np.nan_to_num(numbers, posinf=0, neginf=0), *[np.isnan(numbers)] * (column.missing > 0)]
            else:
                levels = self.schema.levels(number, block, table, places[number])
                wanted = [*range(len(column.levels) == 2, len(column.levels)), *[ABSENT] * (column.missing > 0)]
                features = [levels == level for level in wanted]
            rows += [np.flatnonzero(feature) for feature in features]
            values += [feature[kept] for feature, kept in zip(features, rows[-len(features) :], strict=True)]
        parts = np.concatenate(values, dtype=float), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return sparse.csc_array(parts, shape=(block.rows, len(rows)))

    def targets(self, table: Table, as_numbers: bool = False) -> np.ndarray:
        assert self.target is not None
        assert self.outcome is not None
        name, own = self.schema.labels[self.target], replace(self.schema, columns=(self.outcome,))
        place = position_in(table.labels, name if table.names and self.schema.names else self.target)
        if as_numbers or self.outcome.lows:
            y = np.concatenate([_amounts(own, block, table, place) for block in table.blocks()])
            bad = ~np.isfinite(y)
        else:
            levels = np.concatenate([own.levels(0, block, table, place) for block in table.blocks()])
            y, bad = np.array(self.outcome.levels)[levels.clip(0)], levels < 0
        for row in np.flatnonzero(bad)[:1].tolist():
            cell = table.frame([place], np.array([row])).item()
            raise InputError(f"{table.source}, row {row + 1}: the target {name!r} has no usable value: {cell or ''!r}")
        return y

    def stored(self) -> dict[str, Any]:
        outcome = self.outcome and Schema((self.outcome,)).stored()
        schema = {"schema": self.schema.stored(), "names": self.schema.names, "width": len(self.schema.columns)}
        return schema | {"spreads": list(self.spreads.items()), "target": self.target, "outcome": outcome}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "Design":
        schema = Schema.from_stored(stored["schema"], stored["names"], stored["width"])
        outcome = stored["outcome"] and Schema.from_stored(stored["outcome"], None, 1).columns[0]
        spreads = {int(number): (float(mean), float(scale)) for number, (mean, scale) in stored["spreads"]}
        return cls(schema, spreads, stored["target"] and int(stored["target"]), outcome)


def _counts(column: Column) -> bool:
    return len(column.levels) > 2 and all(is_number(spelling(level)) for level in column.levels)


def _spreads(schema: Schema, table: Table, places: list[int]) -> dict[int, tuple[float, float]]:
    def moments(numbers: np.ndarray) -> tuple[float, ...]:
        known = numbers[~np.isnan(numbers)]
        return (len(known), known.mean(), known.var()) if len(known) else (0, 0, 0)

    parts = [[moments(_amounts(schema, block, table, place)) for place in places] for block in table.blocks()]
    counts, means, variances = np.array(parts).transpose(2, 0, 1)
    mean = np.average(means, 0, counts)
    scale = np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts))
    return {place: (float(m), float(s) or 1.0) for place, m, s in zip(places, mean, scale, strict=True)}


def _amounts(schema: Schema, block: Block, table: Table, place: int | None) -> np.ndarray:
    if place is None:
        return np.zeros(block.rows)
    numbers, absent = schema.numbers(block, table, place)
    for row in np.flatnonzero(np.isnan(numbers) & ~absent)[:1].tolist():
        raise InputError(
            f"{table.source}, column {table.labels[place]!r}: {block[place].series()[row]!r} is not a number"
        )
    return np.where(absent, np.nan, numbers)


def marked_examples(table: Table, width: int | None = None) -> tuple[Any, np.ndarray]:
    """(X, y) of a format that marks its labels. A LIBSVM file may end before a model's features do, or after."""
    if table.examples is None:
        raise InputError(f"{table.source} does not mark its labels; name their column with --target")
    X, y = table.examples
    return with_width(X, width) if width and hasattr(X, "tocsr") else X, y


def is_amount(labels: np.ndarray) -> bool:
    """Whether marked labels are better taken for numbers than for classes."""
    distinct = np.unique(labels)
    return distinct.dtype.kind in "fiu" and len(distinct) > 2 and bool(len(distinct) > 26 or (distinct % 1).any())


def numbers_of(table: Table, names: tuple[str, ...] | None, width: int) -> Any:
    """A table's cells for a model that was fitted to plain numbers."""
    import polars as pl

    schema = Schema.of_bits(width, names)
    places = schema.places(table)
    X = np.vstack([np.column_stack([_amounts(schema, block, table, p) for p in places]) for block in table.blocks()])
    for row, column in np.argwhere(np.isnan(X))[:1].tolist():
        raise InputError(f"{table.source}, row {row + 1}, column {schema.labels[column]!r} is empty")
    return pl.DataFrame(X, names, orient="row") if names else X
