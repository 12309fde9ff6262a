"""A copy of a user's table with some cells filled in, and every other as it was."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.tables.cells import Cells, declared_by, plain_objects
from thalweg.tables.conversion import as_pandas, as_polars, conformed, merged, with_plain_types
from thalweg.tables.declared import Declared
from thalweg.tables.series import polars
from thalweg.tables.table import Table

if TYPE_CHECKING:
    import polars as pl


class Change(NamedTuple):
    rows: np.ndarray
    cells: Cells  # already as text, for a column of text


Changes = dict[int, Change]  # by the column's place in the table


def filled_frame(table: Table, changes: Changes) -> "pl.DataFrame":
    """Delimited text stays text."""
    frame = table.to_polars()
    columns = frame.get_columns()
    for place, (rows, cells) in changes.items():
        declared = table.types[place] if table.typed or table.bits else Declared("string")
        if declared.family == "mixed":
            declared = _type_of_the_rest(columns[place].to_list(), rows)
        columns[place] = merged(columns[place], rows, as_polars(cells, declared))
    return polars().DataFrame(dict(zip(frame.columns, columns, strict=True)))


def _type_of_the_rest(objects: list[Any], rows: np.ndarray) -> Declared:
    """A column of mixed types is most often one of numbers or dates with marks, which are now filled."""
    return declared_by(plain_objects(np.delete(np.fromiter(objects, object, len(objects)), rows).tolist()))


def with_cells(X: Any, table: Table, changes: Changes) -> Any:
    """In the kind of object that came in. A file comes back as a Polars frame."""
    if isinstance(X, Table) or table.form not in ("pandas", "array"):
        frame = filled_frame(table, changes)
        if not table.typed:
            return frame.with_columns(with_plain_types(column) for column in frame.get_columns())
        return frame if isinstance(X, Table) or table.form != "polars" else _like(X, frame)
    if table.form == "pandas":
        copy = X.copy()
        for place, change in changes.items():
            copy.isetitem(place, _pandas_column(X.iloc[:, place], change, table.types[place]))
        return copy
    dtype = None if isinstance(X, np.ndarray) else object  # a list may mix types
    copy = X.copy() if hasattr(X, "tocsr") else np.array(X, dtype)
    if copy.dtype.kind in "US":  # a longer label must not be cut short
        copy = copy.astype(object)
    for place, (rows, cells) in changes.items():
        own = conformed(cells, table.types[place])
        copy[rows, place] = own.values.tolist() if own.is_temporal else own.to_list()
    return copy


def _like(X: Any, frame: "pl.DataFrame") -> Any:
    import narwhals.stable.v2 as nw

    backend = nw.from_native(X).implementation
    if backend.is_pyarrow():
        with suppress(ValueError, NotImplementedError):  # a column had to take a wider type
            return frame.to_arrow().cast(X.schema)
    return frame if backend.is_polars() else nw.from_arrow(frame, backend=backend).to_native()


def _pandas_column(column: Any, change: Change, declared: Declared) -> Any:
    if declared.is_category:
        values = conformed(change.cells, declared).to_list()
        known = dict(zip(declared.categories, column.dtype.categories, strict=True))
        column = column.cat.add_categories([value for value in dict.fromkeys(values) if value not in known])
        column.iloc[change.rows] = [known.get(value, value) for value in values]
        return column
    new = as_pandas(change.cells, declared, column.dtype)
    if new.dtype == column.dtype:
        column = column.copy()
        column.iloc[change.rows] = new.array
        return column
    column = column.astype(object)
    column.iloc[change.rows] = new.astype(object).to_numpy()
    return column.infer_objects()
