"""A model's values as columns of a declared type, in Polars or pandas."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.tables.cells import Cells
from thalweg.tables.declared import MOMENTS, NUMBERS, SPANS, Declared
from thalweg.tables.numbers import readings
from thalweg.tables.series import polars, polars_type, series_of_cells, series_of_objects
from thalweg.tables.spelling import NO, YES, folded, spelling
from thalweg.tables.times import SPAN, as_times

if TYPE_CHECKING:
    import polars as pl

_INTERVAL = re.compile(r"([\[(])(\S+), (\S+)([\])])")
_CLOSED = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}


def conformed(cells: Cells, declared: Declared) -> Cells:
    """With each value in the column's family of types, if it has a form there. A model may know 1 as "1"."""
    if isinstance(cells.values, np.ndarray):
        is_whole = cells.values.dtype.kind == "f" and declared.family == "integer" and not (cells.values % 1).any()
        return Cells(cells.values.astype(np.int64)) if is_whole and abs(cells.values).max(initial=0) < 2**63 else cells
    values, codes = cells.coded()
    if declared.family in MOMENTS + SPANS and (times := _as_times(values, declared.family)) is not None:
        return Cells(times[codes])
    categories = {spelling(category): category for category in declared.categories}
    own = [categories[spelling(v)] if spelling(v) in categories else _in_family(v, declared.family) for v in values]
    return Cells(own, codes)


def _as_times(values: list[Any], family: str) -> np.ndarray | None:
    times = as_times([value and str(value) for value in values], SPAN if family in SPANS else "%Y-%m-%d")
    if (np.isnat(times) != np.array([value is None for value in values])).any():
        return None
    if family in MOMENTS and any(re.search(r"\.\d{7,9}$", value or "") for value in values):
        return np.array(values, "M8[ns]")  # finer than Python's own times
    return times


def _in_family(value: Any, family: str) -> Any:
    if value is None:
        return None
    if family == "string":
        return value if isinstance(value, str) else spelling(value)
    if family == "boolean" and folded(value) in YES + NO:
        return folded(value) in YES
    if family in NUMBERS and not isinstance(value, float) and folded(value) in ("true", "false"):
        return int(folded(value) in YES)
    if family in NUMBERS and isinstance(value, str):
        value = int(value) if value.isdecimal() else next(iter(readings(value).values()), value)
    return int(value) if family == "integer" and isinstance(value, float) and value.is_integer() else value


def as_polars(cells: Cells, declared: Declared) -> "pl.Series":
    """Of the declared type, if that can hold every value."""
    pl = polars()
    wanted = polars_type(declared)
    series = series_of_cells(conformed(cells, declared), blank=wanted or pl.String)
    if series.dtype == pl.Duration and declared.family == "time":
        return series.cast(pl.Duration("ns")).cast(pl.Int64).cast(pl.Time)
    if series.dtype in (pl.Date, pl.Datetime) and declared.zone:
        return (
            series.cast(pl.Datetime(wanted.time_unit)).dt.replace_time_zone("UTC").dt.convert_time_zone(declared.zone)
        )
    would_lose = series.dtype.is_float() and declared.family == "integer" and (series % 1 != 0).any()
    if wanted is None or series.dtype == pl.Object or would_lose:
        return series
    with suppress(pl.exceptions.PolarsError):
        return series.cast(wanted)
    return series


def as_pandas(cells: Cells, declared: Declared, dtype: Any = None) -> Any:
    """Likewise. `dtype` is the very type, where that is at hand."""
    import pandas as pd

    cells = conformed(cells, declared)
    if declared.is_category:
        values = cells.to_list()
        categories = list(dict.fromkeys([*declared.categories, *(value for value in values if value is not None)]))
        column = pd.Series(pd.Categorical(values, categories, ordered=declared.is_ordered))
        intervals = list(map(_interval, categories)) if declared.pandas == "interval" else [None]
        return column if None in intervals else column.cat.rename_categories(intervals)
    if cells.is_temporal:
        column = _pandas_times(cells.values, declared)
    elif isinstance(cells.values, np.ndarray):
        column = pd.Series(cells.values)
    else:
        column = pd.Series(cells.to_list(), dtype=object)
    if declared.family == "decimal":
        column = column.map(lambda number: Decimal(repr(number)), na_action="ignore")
    with suppress(ValueError, TypeError, ArithmeticError, ImportError, NotImplementedError), np.errstate(all="raise"):
        typed = column.astype(_pandas_type(declared) if dtype is None else dtype)
        is_exact = declared.family not in ("integer", "boolean") or ((typed == column) | column.isna()).all()
        if is_exact and (typed.isna() == column.isna()).all():
            return typed
    return column.infer_objects()


def _pandas_type(declared: Declared) -> Any:
    """pandas cannot read two of its own names for Arrow's types."""
    if not declared.pandas.startswith(("decimal128", "string[pyarrow]")):
        return declared.pandas
    import pandas as pd
    import pyarrow as pa

    return pd.ArrowDtype(pa.decimal128(*map(int, declared.size.split(","))) if declared.size else pa.string())


def _pandas_times(times: np.ndarray, declared: Declared) -> Any:
    import pandas as pd

    column = pd.Series(times if np.datetime_data(times.dtype)[0] == "ns" else times.astype(f"{times.dtype.kind}8[us]"))
    if declared.family == "time":
        return (column + datetime(2000, 1, 1)).dt.time
    if declared.family == "date":
        return column.dt.date
    return column.dt.tz_localize("UTC").dt.tz_convert(declared.zone) if declared.zone else column


def _interval(text: Any) -> Any:
    import pandas as pd

    with suppress(ValueError):
        if found := _INTERVAL.fullmatch(str(text)):
            left, right = (int(end) if end.lstrip("-").isdigit() else float(end) for end in (found[2], found[3]))
            return pd.Interval(left, right, _CLOSED[found[1] + found[4]])
    return None


def with_plain_types(text: "pl.Series") -> "pl.Series":
    """A column of delimited text as numbers or dates, if every cell is plainly one and no two values would merge."""
    pl = polars()
    if text.dtype != pl.String or text.null_count() == len(text):
        return text
    if text.str.contains(r"^(0|-?[1-9]\d{0,18})$").all():
        typed = text.cast(pl.Int64, strict=False)
    elif text.str.contains(r"^-?(0|[1-9]\d{0,14})(\.\d{1,20})?([eE][-+]\d{1,3})?$").all():
        typed = text.cast(pl.Float64)
        written = text.str.replace(r"\.0+$", "")
        if written.n_unique() > typed.n_unique() or not typed.is_finite().all():
            return text
    elif text.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        typed = text.str.to_date("%Y-%m-%d", strict=False)
    else:
        return text
    return typed if typed.null_count() == text.null_count() else text


def in_form(frame: "pl.DataFrame", form: str) -> Any:
    """A frame of results as a pandas frame for those who brought one, and otherwise as it is."""
    if form != "pandas":
        return frame
    import pandas as pd

    return pd.DataFrame({series.name: series.to_numpy() for series in frame.get_columns()})


def merged(old: "pl.Series", rows: np.ndarray, new: "pl.Series") -> "pl.Series":
    """With new cells in some rows. The old ones keep their values, in a wider type if need be."""
    pl = polars()
    if old.dtype != new.dtype and old.dtype != pl.Object:
        if old.null_count() == len(old):
            old = pl.Series(old.name, [None] * len(old), dtype=new.dtype)
        elif old.dtype in (pl.Enum, pl.Categorical):
            known = old.dtype.categories.to_list() if old.dtype == pl.Enum else None  # type: ignore[attr-defined]
            wider = pl.Categorical if known is None else pl.Enum(list(dict.fromkeys(known + new.to_list())))
            old = old.cast(pl.String).cast(wider)
            new = new.cast(pl.String).cast(wider)
    if old.dtype != new.dtype or old.dtype == pl.Object:
        objects = old.to_list()
        for row, value in zip(rows.tolist(), new.to_list(), strict=True):
            objects[row] = value
        return series_of_objects(objects).alias(old.name)
    positions = np.arange(len(old))
    positions[rows] = len(old) + np.arange(len(rows))
    return pl.concat([old, new]).gather(positions)
