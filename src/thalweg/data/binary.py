"""Checked, packed rows of zeros and ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.errors import InputError
from thalweg.kernels.bits import pack_rows, reorder_columns, unpack_rows, words_for

MOST_COLUMNS = 1_000_000
_CELLS_AT_ONCE = 1 << 22  # bounds the temporary copies, so sparse or mapped input is never whole and dense
_MOST_ROWS_TO_SORT, _WORDS_TO_SORT_BY = 2_000_000, 5
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little"))


def blocks(rows: int, columns: int) -> list[slice]:
    size = max(1, _CELLS_AT_ONCE // columns)
    return [slice(start, min(rows, start + size)) for start in range(0, rows, size)]


@dataclass(frozen=True)
class BitRows:
    bits: np.ndarray  # (rows, words) of uint64
    columns: int
    names: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: Any) -> "BitRows":
        return BitRows(np.ascontiguousarray(self.bits[rows]), self.columns, self.names)

    def dense(self) -> np.ndarray:
        return unpack_rows(self.bits, self.columns)

    def ones(self) -> np.ndarray:
        """How many ones each column has."""
        return np.sum(
            [self[block].dense().sum(axis=0, dtype=np.int64) for block in blocks(len(self), self.columns)], axis=0
        )

    def density(self) -> float:
        return float(np.bitwise_count(self.bits).sum()) / (len(self) * self.columns)

    def sorted_order(self) -> np.ndarray | None:
        """The rows in dictionary order of their first columns; None if there are too many to be worth a sort."""
        if len(self) > _MOST_ROWS_TO_SORT:
            return None
        keys = _REVERSED_BYTES[self.bits[:, :_WORDS_TO_SORT_BY].view(np.uint8)].view(">u8")
        return np.lexsort(keys.astype(np.uint64).T[::-1])

    def recoded(self, order: np.ndarray, flips: np.ndarray | None = None) -> "BitRows":
        """Column i of the result is column order[i], inverted where flips[i] is set."""
        bits = self.bits.copy()
        if not np.array_equal(order, np.arange(self.columns)):
            reorder_columns(self.bits, np.asarray(order, np.int64), np.empty((2, 64 * bits.shape[1]), np.uint64), bits)
        if flips is not None:
            bits ^= pack_rows(flips[None])
        return BitRows(bits, self.columns, self.names and tuple(self.names[i] for i in order))

    def matched(self, columns: int, names: tuple[str, ...] | None, source: str = "X") -> "BitRows":
        """These rows with a model's columns: by name if both have names, otherwise by position."""
        if names and self.names and names != self.names:
            known = set(names)
            by_case = {name.casefold(): name for name in names}  # another letter case will do, if it is clear
            own = [name if name in known else by_case.get(name.casefold(), name) for name in self.names]
            positions = {name: i for i, name in enumerate(own if len(set(own)) == len(own) else self.names)}
            if missing := [name for name in names if name not in positions]:
                raise InputError(f"{source} lacks the model's column {missing[0]!r}")
            if extra := sorted(set(positions) - known):
                raise InputError(f"{source} has a column {extra[0]!r}, which the model does not know")
            return self.recoded(np.array([positions[name] for name in names]))
        if self.columns != columns:
            raise InputError(f"{source} has {self.columns} columns, but the model has {columns}")
        return self


def as_bit_rows(X: Any, source: str = "X") -> BitRows:
    """Pack an array, a sparse matrix or a data frame, after checking that every cell is 0 or 1."""
    if isinstance(X, BitRows):
        return X
    labels = list(getattr(X, "columns", []))
    names = tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None
    sparse = hasattr(X, "tocsr")
    try:
        X = X.tocsr() if sparse else np.asarray(X)
    except ValueError as error:
        raise InputError(f"{source} has rows of different lengths") from error
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"{source} must be a table with at least one row and one column, not of shape {X.shape}")
    if X.shape[1] > MOST_COLUMNS:
        raise InputError(f"{source} has {X.shape[1]:,} columns; the limit is {MOST_COLUMNS:,}")
    if names and len(set(names)) < len(names):
        raise InputError(f"{source} has two columns named {next(n for n in names if names.count(n) > 1)!r}")
    rows = BitRows(np.empty((X.shape[0], words_for(X.shape[1])), np.uint64), X.shape[1], names)
    for block in blocks(*X.shape):
        cells = X[block].toarray() if sparse else X[block]
        rows.bits[block] = pack_rows(_checked(cells, block.start, names, source))
    return rows


def _checked(cells: np.ndarray, first_row: int, names: tuple[str, ...] | None, source: str) -> np.ndarray:
    if cells.dtype == bool or (cells.dtype == np.uint8 and cells.max() <= 1):
        return cells
    if cells.dtype.kind in "iuf":
        ones, valid = cells == 1, (cells == 0) | (cells == 1)
    else:
        valid = np.vectorize(lambda cell: isinstance(cell, int | float | np.number | np.bool_) and cell in (0, 1))(
            cells
        )
        ones = np.where(valid, cells.astype(object), 0) == 1
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        where = f"row {first_row + row}, column {repr(names[column]) if names else column}"
        raise InputError(f"{source} has {cells[row].tolist()[column]!r} at {where} (counting from 0): not 0 or 1")
    return ones
