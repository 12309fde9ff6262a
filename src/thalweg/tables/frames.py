"""Data frames as tables. Narwhals gives every library's frame and types one face."""

from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.arrays import check_shape
from thalweg.tables.cells import Cells, cells_of_numbers, cells_of_objects, declared_by, plain_objects
from thalweg.tables.declared import NUMBERS, Declared
from thalweg.tables.series import as_text, polars, series_of_objects
from thalweg.tables.table import Block, Table, block_of_columns

_FAMILIES = {nw.Boolean: "boolean", nw.String: "string", nw.Date: "date", nw.Time: "time"}
_MOST_VALUES_TO_CODE = 250  # among a column's first cells; one with more is cheaper to list


def table_of_frame(X: Any, source: str) -> Table | None:
    """None if it is not a frame."""
    if nw.dependencies.is_pandas_dataframe(X):
        return _table_of_pandas(X, source)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError(f"{source} is a lazy frame; call its collect() first")
    if not isinstance(frame, nw.DataFrame):
        return None
    check_shape(frame.shape, source)
    native = frame.to_polars()
    types = declared_types(native)
    return Table(
        lambda _: [block_of_polars(native, types)],
        native.width,
        tuple(native.columns),
        source,
        "polars",
        types,
        lambda places: [native.to_series(place) for place in places],
    )


def _declared(dtype: Any) -> Declared:
    if dtype.is_integer() or dtype.is_float():
        return Declared("integer" if dtype.is_integer() else "float", type(dtype).__name__)
    if dtype == nw.Decimal:
        return Declared("decimal", f"{dtype.precision},{dtype.scale}")
    if dtype == nw.Datetime:
        return Declared("datetime", dtype.time_unit, dtype.time_zone or "")
    if dtype == nw.Duration:
        return Declared("duration", dtype.time_unit)
    if dtype == nw.Enum:
        return Declared("string", is_category=True, categories=tuple(dtype.categories), is_ordered=True)
    if dtype == nw.Categorical:
        return Declared("string", is_category=True)
    return Declared(_FAMILIES.get(type(dtype), "nested" if dtype.is_nested() or dtype == nw.Binary else "mixed"))


def declared_types(frame: Any) -> list[Declared]:
    """Of a Polars frame."""
    return [_declared(dtype) for dtype in nw.from_native(frame).collect_schema().dtypes()]


def block_of_polars(frame: Any, types: list[Declared]) -> Block:
    return block_of_columns([_cells_of_polars(*column) for column in zip(frame.get_columns(), types, strict=True)])


def _cells_of_polars(series: Any, declared: Declared) -> Cells:
    pl = polars()
    if declared.family == "boolean":
        return Cells([False, True, None], series.cast(pl.UInt8).fill_null(2).to_numpy())
    if declared.family == "integer" and (declared.size.endswith("128") or _has_holes_among_long_numbers(series)):
        return Cells(series.to_list())
    if declared.family in NUMBERS:
        is_odd = declared.family == "decimal" or declared.size == "Float16"
        return cells_of_numbers((series.cast(pl.Float64) if is_odd else series).to_numpy())
    if declared.family == "time":
        return Cells(series.cast(pl.Duration("ns")).to_numpy())
    if declared.family in ("date", "datetime", "duration"):
        return Cells(series.to_numpy())
    if series.dtype == pl.Object:
        objects = plain_objects(series.to_list())
        return cells_of_objects(objects, declared_by(objects).family)
    text = as_text(series)
    if text.head(4 * _MOST_VALUES_TO_CODE).n_unique() > _MOST_VALUES_TO_CODE:
        return Cells(text.to_list())
    values = text.drop_nulls().unique(maintain_order=True)
    codes = text.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(len(values))
    return Cells([*values.to_list(), None], codes.to_numpy())


def _has_holes_among_long_numbers(series: Any) -> bool:
    """As an array they would be floats, which cannot hold them."""
    return series.has_nulls() and max(series.max() or 0, -(series.min() or 0)) >= 2**53


def _table_of_pandas(X: Any, source: str) -> Table:
    check_shape(X.shape, source)
    names = None if list(X.columns) == list(range(X.shape[1])) else tuple(map(str, X.columns))
    columns = [column for _, column in X.items()]
    known: dict[Any, Declared] = {}  # asking is slow, and the columns of a wide table are much alike
    types = []
    for column in columns:
        is_numeric = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        types.append((is_numeric and known.get(column.dtype)) or _declared_by_pandas(column))
        if is_numeric:
            known[column.dtype] = types[-1]

    def read(_: frozenset[int]) -> list[Block]:
        return [block_of_columns([_cells_of_pandas(*column) for column in zip(columns, types, strict=True)])]

    def typed(places: list[int]) -> list[Any]:
        objects = (_objects(columns[place], types[place]) for place in places)
        return [series_of_objects(column, blank=polars().String) for column in objects]

    return Table(read, X.shape[1], names, source, "pandas", types, typed)


def _declared_by_pandas(column: Any) -> Declared:
    if hasattr(column.dtype, "categories"):
        categories = plain_objects(column.dtype.categories.to_list())
        family = declared_by(categories).family
        is_plain = family in ("string", "boolean", "integer", "float")
        return Declared(
            family if is_plain else "string",
            pandas="interval" if hasattr(column.dtype.categories, "closed") else "category",
            is_category=True,
            categories=tuple(categories if is_plain else map(str, categories)),
            is_ordered=bool(column.dtype.ordered),
        )
    declared = _declared(nw.from_native(column.rename("column"), series_only=True).dtype)
    if column.dtype == object or declared.family == "mixed":
        declared = declared_by(plain_objects(column.to_list()))
    return replace(declared, pandas=str(column.dtype))


def _objects(column: Any, declared: Declared) -> list[Any]:
    objects = plain_objects(column.to_list())
    is_text = declared.is_category and declared.family == "string"
    return [cell if cell is None else str(cell) for cell in objects] if is_text else objects


def _cells_of_pandas(column: Any, declared: Declared) -> Cells:
    if declared.is_category:
        codes = column.cat.codes.to_numpy()
        return Cells([None, *declared.categories], codes.astype(np.int32) + 1)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return cells_of_numbers(column.to_numpy())
    if declared.family in ("datetime", "duration") and declared.size:
        return Cells(column.to_numpy(f"{'M' if declared.family == 'datetime' else 'm'}8[{declared.size}]"))
    if declared.family in ("string", "boolean"):
        codes, distinct = column.factorize()
        return Cells([None, *plain_objects(distinct.to_list())], codes + 1)
    return cells_of_objects(_objects(column, declared), declared.family)
