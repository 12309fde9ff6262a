"""The types of a data frame's columns that their values do not show, so that sampled rows can have them too."""

from typing import TYPE_CHECKING, Any

from thalweg.schema.columns import Column
from thalweg.schema.schema import Schema
from thalweg.tables.frames import in_form
from thalweg.tables.spelling import spelling

if TYPE_CHECKING:
    import polars as pl

_TIME = "%Y-%m-%d %H:%M:%S%.f"


def with_its_type(values: "pl.Series", column: Column, form: str) -> Any:
    """A decoded column, as something that a frame of that `form` takes."""
    import polars as pl

    if column.type == "date":
        return values.str.to_date()
    if column.type in ("s", "ms", "us", "ns"):
        times = values.str.to_datetime(_TIME, time_unit="ms" if column.type == "s" else column.type)  # type: ignore[arg-type]
        return times.to_numpy().astype(f"datetime64[{column.type}]") if form == "pandas" else times
    declared = {spelling(category): category for category in column.categories}
    own = [declared.get(spelling(value), str(value)) for value in values]
    if form == "pandas":
        import pandas as pd

        return pd.Categorical(own, column.categories, ordered=column.type == "ordered")
    return pl.Series(own, dtype=pl.Enum(column.categories) if column.categories else pl.Categorical)


def like_training_rows(frame: "pl.DataFrame", schema: Schema) -> Any:
    """Decoded rows in the kind of object that the schema was inferred from, with its types and labels."""
    if schema.form == "array":
        return frame.to_numpy()
    columns = {schema.labels[number]: schema.columns[number] for number in schema.used}
    typed = {name: with_its_type(frame[name], column, schema.form) for name, column in columns.items() if column.type}
    if schema.form != "pandas":
        return frame.with_columns(values.alias(name) for name, values in typed.items())
    rows = in_form(frame, "pandas")
    for name, values in typed.items():
        rows[name] = values
    return rows if schema.names else rows.set_axis(schema.used, axis=1)
