"""Arrays and lists of rows as tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import as_bit_rows, blocks, check_cells
from thalweg.tables.cells import cells_of_numbers, cells_of_objects, declared_by, plain_objects, small_codes
from thalweg.tables.declared import Declared
from thalweg.tables.series import polars, series_of_objects
from thalweg.tables.table import Block, Grid, Table, block_of_columns

_MOST_CELLS_TO_EXPAND = 100_000_000  # 800 MB


def check_shape(shape: tuple[int, ...], source: str) -> None:
    if len(shape) == 2 and shape[0] and not shape[1]:  # in the words that scikit-learn's users know
        raise InputError(f"{source} has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"{source} must be a table with at least one row and one column, not of shape {shape}")


def table_of_array(X: Any, source: str, form: str) -> Table:
    try:
        array = np.asarray(X)
    except ValueError as error:
        raise InputError(f"{source} has rows of different lengths") from error
    check_shape(array.shape, source)
    if array.dtype.kind in "OUS":
        objects = array if isinstance(X, np.ndarray) else np.array(X, object)  # or numbers among text would be text
        return table_of_objects([column.tolist() for column in objects.T], None, source, form)
    if array.dtype.kind == "c":
        raise InputError(f"Complex data not supported: {source} holds {array.dtype}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {array.dtype}, which is neither real numbers nor text")
    with suppress(InputError):
        return Table.of_bits(as_bit_rows(array, source), source, form)
    native = array.dtype.newbyteorder("=") if array.dtype.name != "float16" else np.dtype(np.float32)

    def read(_: frozenset[int]) -> Iterator[Block]:
        for rows in blocks(len(array), 1 + array.shape[1] // 4):
            yield block_of_numbers(array[rows].astype(native, copy=False))

    def typed(places: list[int]) -> list[Any]:
        return [polars().Series(array[:, place].astype(native), nan_to_null=True) for place in places]

    declared = Declared("float" if array.dtype.kind == "f" else "integer", native.name.title().replace("Ui", "UI"))
    return Table(read, array.shape[1], None, source, form, (declared,) * array.shape[1], typed)


def table_of_matrix(X: Any, source: str) -> Table:
    """Of a SciPy sparse matrix, whose absent cells are zeros."""
    check_shape(X.shape, source)
    check_cells(X.shape[0], X.shape[1], source)
    with suppress(InputError):
        return Table.of_bits(as_bit_rows(X, source), source, "array")
    if X.shape[0] * X.shape[1] > _MOST_CELLS_TO_EXPAND:
        raise InputError(f"{source} is sparse, not all zeros and ones, and has over {_MOST_CELLS_TO_EXPAND:,} cells")
    return table_of_array(X.toarray(), source, "array")


def block_of_numbers(numbers: np.ndarray) -> Block:
    if (small := small_codes(numbers)) is not None and len(small[0]) <= len((0, 1, None)):
        return Block(len(numbers), grid=Grid(np.arange(numbers.shape[1]), np.ascontiguousarray(small[1]), small[0]))
    return block_of_columns([cells_of_numbers(column) for column in np.ascontiguousarray(numbers.T)])


def table_of_objects(
    columns: list[list[Any]],
    names: Sequence[str] | None,
    source: str,
    form: str = "file",
    lines: Sequence[int] | None = None,
    types: Sequence[Declared] | None = None,
) -> Table:
    """Of columns of Python's objects, each with the type that its cells have in common."""
    columns = [plain_objects(column) for column in columns]
    types = types or [declared_by(column) for column in columns]

    def read(_: frozenset[int]) -> list[Block]:
        if not columns[0]:
            return []
        cells = [cells_of_objects(column, declared.family) for column, declared in zip(columns, types, strict=True)]
        return [block_of_columns(cells, lines)]

    def typed(places: list[int]) -> list[Any]:
        return [series_of_objects(columns[place], blank=polars().String) for place in places]

    return Table(read, len(columns), tuple(names) if names else None, source, form, types, typed)
