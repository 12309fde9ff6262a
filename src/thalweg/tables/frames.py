"""Arrays, sparse matrices and data frames as tables, and results in the kind of object that came in."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import BitRows, as_bit_rows, blocks
from thalweg.tables.spelling import YES, folded
from thalweg.tables.table import Block, Cells, Table, as_text, block_of_frame, cells_of_numbers, series_of, with_numbers

if TYPE_CHECKING:
    import polars as pl


_MOST_CATEGORIES_KEPT = 5000


def _library(X: Any) -> str:
    return next((k.__module__.partition(".")[0] for k in type(X).__mro__ if k.__name__ == "DataFrame"), "")


def table_in_memory(X: Any, source: str) -> Table:
    if isinstance(X, BitRows) or hasattr(X, "tocsr"):
        return Table.of_bits(as_bit_rows(X, source), source, "array")
    if _library(X) == "pandas":
        names = None if list(X.columns) == list(range(X.shape[1])) else tuple(map(str, X.columns))
        _check_shape(X.shape, source)
        return Table(
            lambda: [Block(len(X), [_of_pandas(c) for _, c in X.items()])],
            X.shape[1],
            names,
            source,
            "pandas",
            types=_types(X),
        )
    if type(X).__name__ == "LazyFrame":
        raise InputError(f"{source} is a lazy frame; call its collect() first")
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", "..")) == 2:
        import polars as pl

        frame = pl.DataFrame(X)
        _check_shape(frame.shape, source)
        return Table(
            lambda: [block_of_frame(frame)], frame.width, tuple(frame.columns), source, "polars", types=_types(frame)
        )
    return table_of_array(X, source, "array")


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


def _types(frame: Any) -> dict[int, dict[str, Any]]:
    return {place: fields for place, dtype in enumerate(frame.dtypes) if (fields := type_of(dtype))}


def table_of_array(X: Any, source: str, form: str) -> Table:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError(f"{source} has rows of different lengths") from error
    _check_shape(array.shape, source)
    if array.dtype.kind not in "biufOUS":
        raise InputError(f"{source} holds {array.dtype}, which is neither real numbers nor text")
    if array.dtype.kind in "biuf":
        with suppress(InputError):
            return Table.of_bits(as_bit_rows(array, source), source, form)
    array = array if isinstance(X, np.ndarray) or array.dtype.kind != "U" else np.array(X, object)

    def read() -> Iterator[Block]:
        for rows in blocks(len(array), 1 + array.shape[1] // 4):
            columns = np.ascontiguousarray(array[rows].T)
            yield Block(rows.stop - rows.start, [_of_values(column) for column in columns])

    return Table(read, array.shape[1], None, source, form)


def _check_shape(shape: tuple[int, ...], source: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{source} must be a table with at least one row and one column, not of shape {shape}")


def _of_values(column: np.ndarray) -> Cells:
    if column.dtype.kind == "f" and (((ones := column == 1) | (column == 0) | (holes := np.isnan(column))).all()):
        return Cells([0, 1, None], ones + np.uint8(2) * holes)
    if column.dtype.kind in "biuf":
        return cells_of_numbers(column)
    numbers: dict[Any, int] = {}
    codes = [numbers.setdefault(_plain(cell), len(numbers)) for cell in column.tolist()]
    return Cells(list(numbers), np.array(codes))


def _plain(cell: Any) -> Any:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return (
        None
        if cell is None or (isinstance(cell, float) and cell != cell)
        else cell
        if isinstance(cell, str | int | float)
        else str(cell)
    )


def _of_pandas(column: Any) -> Cells:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return _of_values(column.to_numpy())
    try:
        codes, distinct = column.factorize()
    except TypeError:  # cells such as lists
        codes, distinct = column.astype(str).factorize()
    return Cells([None, *map(_plain, distinct.tolist())], codes + 1)


def in_form(frame: "pl.DataFrame", form: str) -> Any:
    """As a pandas frame for those who brought one, and otherwise as it is."""
    if form != "pandas":
        return frame
    import pandas as pd

    def column(series: "pl.Series") -> Any:
        return series.to_list() if series.dtype.is_nested() else series.to_numpy()

    return pd.DataFrame({series.name: column(series) for series in frame.get_columns()})


def with_cells(X: Any, table: Table, changes: dict[int, tuple[np.ndarray, list[Any]]]) -> Any:
    """A copy of X with some new values. A file comes back as a Polars frame, which is left as text if X is None."""
    if table.form == "pandas":
        copy = X.copy()
        for column, (rows, values) in changes.items():
            copy.isetitem(column, _pandas_column(X.iloc[:, column], rows, values))
        return copy
    if table.form == "array":
        copy = X.copy() if hasattr(X, "tocsr") else np.array(X, None if isinstance(X, np.ndarray) else object)
        copy = copy.astype(object) if copy.dtype.kind in "US" else copy  # a longer label must not be cut short
        for column, (rows, values) in changes.items():
            copy[rows, column] = values
        return copy
    import polars as pl

    frame = pl.DataFrame(X) if table.form == "polars" else table.to_polars()
    frame = frame.with_columns(_polars_column(frame.to_series(c), *change) for c, change in changes.items())
    return frame if X is None or table.form == "polars" or table.whole else with_numbers(frame)


def _pandas_column(column: Any, rows: np.ndarray, values: list[Any]) -> Any:
    cells = column.astype(object).copy()
    cells.iloc[rows] = values
    if hasattr(column.dtype, "categories"):
        return cells.astype(column.cat.add_categories(list(set(values) - set(column.dtype.categories))).dtype)
    with suppress(ValueError, TypeError):
        return cells.astype(column.dtype)
    return cells


def _polars_column(column: "pl.Series", rows: np.ndarray, values: list[Any]) -> "pl.Series":
    import polars as pl

    new, positions = series_of(values), np.arange(len(column))
    if column.dtype.is_temporal() or column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        places = {text: place for place, text in enumerate(as_text(column))}
        if places.keys() >= set(values):  # they are known by their text, and can be copied from where they stand
            positions[rows] = [places[value] for value in values]
            return column.gather(positions)
        column = as_text(column).alias(column.name)
    if column.dtype.is_integer() and new.dtype.is_float():
        column = column.cast(pl.Float64)
    if column.dtype == pl.Boolean and new.dtype == pl.String:
        new = pl.Series([folded(value) in YES for value in values])
    fitting = new.cast(column.dtype, strict=False) if column.dtype != pl.Null else new
    dtype = pl.String if fitting.has_nulls() else fitting.dtype
    positions[rows] = len(column) + np.arange(len(rows))
    return pl.concat([column.cast(dtype), new.cast(dtype)]).gather(positions)
