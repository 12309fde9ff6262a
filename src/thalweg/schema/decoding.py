"""From a model's values to the user's: sampled rows, given cells, and new cells for a table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.schema.amounts import Amount, Date
from thalweg.schema.columns import Unmodelled
from thalweg.schema.context import Context, Style
from thalweg.schema.schema import Schema
from thalweg.tables.cells import Cells
from thalweg.tables.conversion import as_pandas, as_polars, conformed, with_plain_types
from thalweg.tables.declared import UNTYPED, Declared
from thalweg.tables.series import as_text, polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl

_EXAMPLES = 1000  # cells from which to learn how a column of text is written


def styles(schema: Schema, table: Table, places: Mapping[int, int]) -> dict[int, Style]:
    """Of some columns of the schema, given their places in a table."""
    is_text = {place: table.types[place].family in ("untyped", "string") for place in places.values()}
    texts = [place for place in places.values() if is_text[place]]
    examples = dict(zip(texts, table.cells(texts), strict=True))
    marks = schema.marks_in(table)

    def style(place: int) -> Style:
        some = examples[place].coded()[0][:_EXAMPLES] if is_text[place] else ()
        return Style(table.types[place], some, Context(table, place, marks))

    return {number: style(place) for number, place in places.items()}


def sampled_type(schema: Schema, number: int) -> Declared:
    """The column's own, except that numbers which came as text are sampled as numbers."""
    column = schema.columns[number]
    is_number = isinstance(column, Amount) and not isinstance(column, Date) and not column.words
    return UNTYPED if is_number and column.type.family in ("string", "mixed") else column.type


def with_made_up_cells(schema: Schema, cells: Mapping[int, Cells], rows: range) -> list[Cells]:
    """Every column of some sampled rows."""
    return [
        column.made_up(rows) if isinstance(column, Unmodelled) else cells[number]
        for number, column in enumerate(schema.columns)
    ]


def polars_rows(schema: Schema, columns: Iterable[Cells]) -> "pl.DataFrame":
    pl = polars()
    frame = {}
    for number, cells in enumerate(columns):
        declared = sampled_type(schema, number)
        series = as_polars(cells, declared)
        if declared.family == "untyped":
            series = with_plain_types(as_text(series) if series.dtype == pl.Object else series)
        frame[schema.labels[number]] = series
    return pl.DataFrame(frame)


def like_training_rows(schema: Schema, columns: list[Cells]) -> Any:
    """In the kind of object that the schema was inferred from, with its types and labels."""
    types = [sampled_type(schema, number) for number in range(len(columns))]
    if schema.form == "pandas":
        import pandas as pd

        return pd.DataFrame(dict(zip(schema.names or range(len(columns)), map(as_pandas, columns, types), strict=True)))
    if schema.form != "array":
        return polars_rows(schema, columns)
    array = np.empty((columns[0].rows, len(columns)), object)
    for number, (cells, declared) in enumerate(zip(columns, types, strict=True)):
        array[:, number] = conformed(
            cells, replace(declared, family="untyped") if cells.is_temporal else declared
        ).to_list()
    kinds = set(map(type, array[:100].ravel())) | {declared.family for declared in types} - {"untyped"}
    if not kinds <= {int, float, type(None), "integer", "float"}:
        return array
    numbers = array.astype(float)
    return array.astype(np.int64) if kinds <= {int, "integer"} and not np.isnan(numbers).any() else numbers
