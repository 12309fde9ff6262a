"""Whatever a user passes as data, as a table."""

import os
from collections.abc import Sequence
from typing import Any

from thalweg.tables.files import read_table
from thalweg.tables.frames import table_in_memory
from thalweg.tables.table import Table


def as_table(X: Any, source: str = "X", expected: Sequence[str] | None = None, form: str | None = None) -> Table:
    """`expected` and `form` are a model's column names and kind of file, which settle how a file is read."""
    if isinstance(X, Table):
        return X
    if isinstance(X, str | os.PathLike):
        return read_table(X, expected=expected, format="baskets" if form == "baskets" else None)
    return table_in_memory(X, source)
