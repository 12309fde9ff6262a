"""What a user asks of the cells of a sample: a value, a range, or one of several."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.schema.amounts import Amount
from thalweg.schema.categories import Ordinal
from thalweg.schema.columns import Unmodelled
from thalweg.schema.context import Context
from thalweg.schema.schema import Schema
from thalweg.tables.arrays import table_of_objects
from thalweg.tables.cells import Cells
from thalweg.tables.numbers import as_numbers, is_number


class Wanted(NamedTuple):
    """A cell is to be any of these."""

    levels: list[int]  # of a category; or the places of an amount's words
    ranges: list[tuple[float, float]]  # of an amount's numbers, with both ends; one number is a range too


def wanted_cells(schema: Schema, given: Mapping[Any, Any]) -> dict[int, Wanted]:
    """By the number of the column. A tuple is a range, whose ends may be None; a list or a set holds choices."""
    found = {}
    for name, asked in given.items():
        number = schema.position(name)
        if isinstance(schema.columns[number], Unmodelled):
            raise InputError(f"the column {name!r} is not modelled: it is {schema.columns[number].kind}")
        choices = list(asked) if isinstance(asked, list | set | frozenset | range | np.ndarray) else [asked]
        parts = [_wanted(schema, number, choice) for choice in choices]
        found[number] = (
            Wanted(*([item for part in own for item in part] for own in zip(*parts, strict=True)))
            if parts
            else Wanted([], [])
        )
        if not any(found[number]):
            raise InputError(f"the column {name!r} has no value {asked!r}; it has {schema[number].summary()}")
    return found


def from_text(schema: Schema, name: str, text: str) -> Any:
    """On the command line, 20..40 is a range and a,b a set, unless the column has that very value."""
    number = schema.position(name)
    if isinstance(schema.columns[number], Unmodelled) or _level(schema, number, text) >= 0:
        return text
    return [tuple(end or None for end in part.split("..", 1)) if ".." in part else part for part in text.split(",")]


def _as_cells(schema: Schema, number: int, value: Any) -> tuple[Cells, Context]:
    table = table_of_objects([[value]], [schema.labels[number]], "given")
    return table.cells([0])[0], Context(table, 0, schema.marks_in(table))


def _level(schema: Schema, number: int, value: Any) -> int:
    return int(schema[number].encode(*_as_cells(schema, number, value))[0])


def _wanted(schema: Schema, number: int, choice: Any) -> Wanted:
    column = schema[number]
    name = schema.labels[number]
    if isinstance(choice, tuple):
        if len(choice) != 2 or not isinstance(column, Amount | Ordinal):
            raise InputError(f"a tuple for {name!r} is a range of numbers, dates or ordinals; give choices as a list")
        return _range(schema, number, choice)
    if (level := _level(schema, number, choice)) < 0:
        raise InputError(f"the column {name!r} has no value {choice!r}; it has {column.summary()}")
    if not isinstance(column, Amount):
        return Wanted([level], [])
    (own,), (word,) = column.read(*_as_cells(schema, number, choice))
    return Wanted([int(word)], []) if np.isnan(own) else Wanted([], [(own, own)])


def _range(schema: Schema, number: int, ends: tuple[Any, ...]) -> Wanted:
    column = schema[number]
    amounts = column.amounts if isinstance(column, Ordinal) else None

    def position(end: Any, open_end: float) -> float:
        if end is None:
            return open_end
        if isinstance(column, Amount):
            found = column.read(*_as_cells(schema, number, end)).numbers[0]
        elif amounts is not None:
            found = as_numbers([str(end)], ".")[0] if is_number(str(end)) else np.nan
        else:
            found = np.nan if (level := _level(schema, number, end)) < 0 else level
        if np.isnan(found):
            raise InputError(f"{end!r} cannot end a range of {schema.labels[number]!r}, which has {column.summary()}")
        return float(found)

    low = position(ends[0], -np.inf)
    high = position(ends[1], np.inf)
    if isinstance(column, Amount):
        return Wanted([], [(low, high)] if low <= high and low <= column.edges[-1] and high > column.edges[0] else [])
    positions = np.arange(column.size) if amounts is None else amounts
    return Wanted(np.flatnonzero((low <= positions) & (positions <= high)).tolist(), [])
