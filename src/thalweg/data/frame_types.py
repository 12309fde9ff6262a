"""The types of a data frame's columns that their values do not show, so that sampled rows can have them too."""

from typing import TYPE_CHECKING, Any

from thalweg.data.cells import spelling
from thalweg.data.columns import Column

if TYPE_CHECKING:
    import polars as pl

_MOST_CATEGORIES_KEPT = 5000
_TIME = "%Y-%m-%d %H:%M:%S%.f"


def type_of(dtype: Any) -> dict[str, Any]:
    """The fields of `Column` for a type of pandas or Polars; none if it needs none."""
    name = type(dtype).__name__
    if name in ("CategoricalDtype", "Enum"):
        categories = dtype.categories.to_list()
        if len(categories) > _MOST_CATEGORIES_KEPT or not all(isinstance(c, str | int | float) for c in categories):
            return {}
        return {"type": "ordered" if getattr(dtype, "ordered", True) else "category", "categories": tuple(categories)}
    if name == "DateTime64DType" or (name == "Datetime" and dtype.time_zone is None):
        return {"type": getattr(dtype, "time_unit", None) or str(dtype)[len("datetime64[") : -1]}
    return {"Categorical": {"type": "category"}, "Date": {"type": "date"}}.get(name, {})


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
