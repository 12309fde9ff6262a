"""Whatever a user passes as data, as a table."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.rows.packed import BitRows
from thalweg.tables.arrays import table_of_array, table_of_matrix
from thalweg.tables.files import read_table
from thalweg.tables.table import Table


def as_table(X: Any, source: str = "X", expected: Sequence[str] | None = None, form: str | None = None) -> Table:
    """`expected` and `form` are a model's column names and kind of file, which settle how a file is read."""
    if isinstance(X, Table):
        return X
    if isinstance(X, str | os.PathLike):
        return read_table(X, expected=expected, format="baskets" if form == "baskets" else None)
    if isinstance(X, BitRows):
        return Table.of_bits(X, source, "array")
    if hasattr(X, "tocsr"):
        return table_of_matrix(X, source)
    if not isinstance(X, np.ndarray | list):
        from thalweg.tables.frames import table_of_frame  # Narwhals is loaded only for those who bring a frame

        if (table := table_of_frame(X, source)) is not None:
            return table
    return table_of_array(X, source, "array")
