"""Checked, packed rows of zeros and ones."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import hash_rows, pack_rows, reorder_columns, transposed, unpack_rows, words_for
from thalweg.rows import spill

# Far above real tables, and low enough to refuse a wrong shape before any memory is taken.
MOST_COLUMNS = 1_000_000
MOST_ROWS = 1_000_000_000
MOST_CELLS = 500_000_000_000
_CELLS_AT_ONCE = 1 << 22  # bounds the temporary copies, so sparse or mapped input is never whole and dense
_MOST_ROWS_TO_SORT = 2_000_000  # past it, the sorted order would scatter the reads of a mapped file
_WORDS_TO_SORT_BY = 5  # few rows are alike for longer
_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little"))


def blocks(rows: int, columns: int) -> list[slice]:
    size = max(1, _CELLS_AT_ONCE // columns)
    return [slice(start, min(rows, start + size)) for start in range(0, rows, size)]


@dataclass(frozen=True, eq=False)
class Variables:
    """Runs of bits that each hold one value: level 0 is all zeros, and level i sets the i-th bit of the run."""

    widths: np.ndarray

    @classmethod
    def of(cls, bits: int, linked: np.ndarray | None) -> "Variables":
        return cls(np.ones(bits, np.int64) if linked is None else np.diff(np.flatnonzero(np.append(~linked, True))))

    def __len__(self) -> int:
        return len(self.widths)

    @cached_property
    def bits(self) -> int:
        return int(self.widths.sum())

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.widths) - self.widths

    @cached_property
    def owners(self) -> np.ndarray:
        """The variable of each bit."""
        return np.repeat(np.arange(len(self)), self.widths)

    @cached_property
    def linked(self) -> np.ndarray | None:
        """Whether each bit goes on with the variable of the bit before; None if none does."""
        return None if self.bits == len(self) else np.diff(self.owners, prepend=-1) == 0

    def totals(self, by_bit: np.ndarray) -> np.ndarray:
        """Sums over each variable's bits, along the first axis."""
        return by_bit if self.bits == len(self) else np.add.reduceat(by_bit, self.starts)

    def spread(self, by_variable: np.ndarray) -> np.ndarray:
        """Each variable's entry, for each of its bits."""
        return by_variable if self.bits == len(self) else by_variable[self.owners]

    def bit_order(self, order: np.ndarray) -> np.ndarray:
        """The order of the bits, from one of the variables."""
        return np.argsort(np.argsort(order)[self.owners], kind="stable")

    def levels(self, rows: "BitRows") -> np.ndarray:
        """(rows, variables), with -1 where one is missing."""
        levels = rows.dense() * (1 + np.arange(self.bits) - self.starts[self.owners]).astype(np.int16)
        if self.linked is not None:
            levels = np.add.reduceat(levels, self.starts, 1, np.int16)
        return levels if rows.missing is None else np.where(self.absent(rows), np.int16(-1), levels)

    def absent(self, rows: "BitRows") -> np.ndarray:
        holes = np.zeros_like(rows.bits) if rows.missing is None else rows.missing
        return unpack_rows(holes, self.bits)[:, self.starts].view(bool)

    def rows(self, levels: np.ndarray) -> "BitRows":
        spread = levels[:, self.owners]
        ones = spread == 1 + np.arange(self.bits) - self.starts[self.owners]
        holes = spread < 0
        return BitRows(pack_rows(ones), self.bits, None, self.linked, pack_rows(holes) if holes.any() else None)


@dataclass(frozen=True)
class BitRows:
    bits: np.ndarray  # (rows, words) of uint64
    n_bits: int
    names: tuple[str, ...] | None = None
    linked: np.ndarray | None = None  # see `Variables`
    missing: np.ndarray | None = None  # like `bits`: set, with `bits` clear, throughout each variable that is unknown

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, rows: Any) -> "BitRows":
        missing = None if self.missing is None else spill.taken(self.missing, rows)
        return BitRows(spill.taken(self.bits, rows), self.n_bits, self.names, self.linked, missing)

    @classmethod
    def joined(cls, parts: Iterable["BitRows"]) -> "BitRows":
        """`parts` may be a stream that is too long to hold."""
        remaining = iter(parts)
        first = next(remaining)
        holes: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # by a part's first row: its incomplete rows, and theirs

        def bits() -> Iterator[np.ndarray]:
            done = 0
            for part in chain([first], remaining):
                if part.missing is not None:
                    rows = part.incomplete()
                    holes[done] = rows, part.missing[rows]
                done += len(part)
                yield part.bits

        whole = spill.stacked(bits())
        missing = spill.zeros(whole.shape, np.uint64) if holes else None
        for start, (rows, words) in holes.items():
            missing[start + rows] = words  # type: ignore[index]
        return replace(first, bits=whole, missing=missing)

    def with_bits(self, bits: np.ndarray) -> "BitRows":
        """Other, complete rows of the same columns."""
        return BitRows(bits, self.n_bits, self.names, self.linked)

    def variables(self) -> Variables:
        return Variables.of(self.n_bits, self.linked)

    def incomplete(self) -> np.ndarray:
        """The numbers of the rows with a missing cell."""
        return np.empty(0, np.int64) if self.missing is None else np.flatnonzero(self.missing.any(axis=1))

    def hashes(self) -> np.ndarray:
        """A number for each row that depends on its cells alone."""
        hashes = spill.zeros((len(self),), np.uint64)
        hash_rows(self.bits, self.bits[:0] if self.missing is None else self.missing, hashes)
        return hashes

    def dense(self) -> np.ndarray:
        return unpack_rows(self.bits, self.n_bits)

    def ones(self) -> np.ndarray:
        """How many ones each column has."""
        counts = (
            np.bitwise_count(transposed(self.bits[block], self.n_bits))
            for block in blocks(len(self), self.bits.shape[1] * 4)
        )
        return sum((count.sum(axis=1, dtype=np.int64) for count in counts), np.zeros(self.n_bits, np.int64))

    def chances(self) -> np.ndarray:
        """How many rows could have had a 1 in each column: those with none earlier in its variable."""
        variables = self.variables()
        before = np.cumsum(ones := self.ones()) - ones
        return len(self) - before + before[variables.starts[variables.owners]]

    def flips(self) -> np.ndarray:
        """The yes/no columns that are mostly ones. Only ones cost time, so a model inverts these."""
        variables = self.variables()
        return (2 * self.ones() > len(self)) & (variables.widths[variables.owners] == 1)

    def density(self) -> float:
        return float(sum(np.bitwise_count(self.bits[block]).sum() for block in blocks(*self.bits.shape))) / (
            len(self) * self.n_bits
        )

    def sorted_order(self) -> np.ndarray | None:
        """The rows in dictionary order of their first columns; None if there are too many to be worth a sort."""
        if len(self) > _MOST_ROWS_TO_SORT:
            return None
        keys = _REVERSED_BYTES[self.bits[:, :_WORDS_TO_SORT_BY].view(np.uint8)].view(">u8")
        return np.lexsort(keys.astype(np.uint64).T[::-1])

    def recoded(self, order: np.ndarray, flips: np.ndarray | None = None) -> "BitRows":
        """Column i of the result is column order[i], inverted where flips[i] is set."""

        def reordered(bits: np.ndarray) -> np.ndarray:
            out = spill.zeros(bits.shape, np.uint64)
            out[:] = bits
            if not np.array_equal(order, np.arange(self.n_bits)):
                reorder_columns(bits, np.asarray(order, np.int64), np.empty((2, 64 * bits.shape[1]), np.uint64), out)
            return out

        bits = reordered(self.bits)
        missing = None if self.missing is None else reordered(self.missing)
        if flips is not None:
            bits ^= pack_rows(flips[None]) if missing is None else pack_rows(flips[None]) & ~missing
        names = self.names and tuple(self.names[i] for i in order)
        linked = self.linked
        return BitRows(bits, self.n_bits, names, None if linked is None else linked[order], missing)


def as_bit_rows(X: Any, source: str = "X") -> BitRows:
    """Pack an array, a sparse matrix or a data frame, after checking that every cell is 0 or 1."""
    if isinstance(X, BitRows):
        return X
    labels = list(getattr(X, "columns", []))
    names = tuple(labels) if labels and all(isinstance(label, str) for label in labels) else None
    sparse = hasattr(X, "tocsr")
    if len(getattr(X, "shape", ())) == 2:
        check_cells(X.shape[0], X.shape[1], source)
    try:
        X = X.tocsr() if sparse else np.asarray(X)
    except ValueError as error:
        raise InputError(f"{source} has rows of different lengths") from error
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"{source} must be a table with at least one row and one column, not of shape {X.shape}")
    if names and len(set(names)) < len(names):
        raise InputError(f"{source} has two columns named {next(n for n in names if names.count(n) > 1)!r}")
    rows = BitRows(spill.zeros((X.shape[0], words_for(X.shape[1])), np.uint64), X.shape[1], names)
    for block in blocks(X.shape[0], 1 + X.nnz // X.shape[0] if sparse else X.shape[1]):
        if not sparse:
            rows.bits[block] = pack_rows(_checked(X[block], block.start, names, source))
            continue
        cells = X[block].tocoo()
        cells.sum_duplicates()
        faulty = cells.row[(cells.data != 0) & (cells.data != 1)]
        if len(faulty):
            row = block.start + faulty[0]
            _checked(X[[row]].toarray(), row, names, source)
        set_ones(rows.bits[block], cells.row[cells.data == 1], cells.col[cells.data == 1])
    return rows


def set_ones(bits: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    np.bitwise_or.at(bits, (rows, columns >> 6), np.uint64(1) << (columns & 63).astype(np.uint64))


def check_cells(rows: int, columns: int, source: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"{source} has {columns:,} columns; the limit is {MOST_COLUMNS:,}")
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        limits = f"{MOST_ROWS:,} rows and {MOST_CELLS:,} cells"
        raise InputError(f"{source} has {rows:,} rows of {columns:,} columns; the limits are {limits}")


def _checked(cells: np.ndarray, first_row: int, names: tuple[str, ...] | None, source: str) -> np.ndarray:
    if cells.dtype == bool or (cells.dtype == np.uint8 and cells.max() <= 1):
        return cells
    if cells.dtype.kind in "iuf":
        ones = cells == 1
        valid = (cells == 0) | (cells == 1)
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
