"""A user's table as it came, in blocks of rows, so that a file need never be in memory whole."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import transposed, unpack_rows
from thalweg.kernels.levels import count_codes
from thalweg.rows.packed import BitRows, blocks, check_cells
from thalweg.tables.cells import Cells, joined
from thalweg.tables.declared import UNTYPED, Declared
from thalweg.tables.reading import Reading
from thalweg.tables.series import polars, series_of_cells

if TYPE_CHECKING:
    import polars as pl

FEW_NUMBERS = 16  # up to so many distinct numbers are more likely codes or ratings than amounts


@dataclass
class Matrix:
    """Some columns of a block side by side, so that a wide table need not be gone through column by column."""

    places: np.ndarray
    cells: np.ndarray  # (rows, places)

    @cached_property
    def positions(self) -> dict[int, int]:
        return {place: position for position, place in enumerate(self.places.tolist())}


@dataclass
class Grid(Matrix):
    """Columns whose cells are codes into one list of values."""

    values: list[Any]

    @cached_property
    def counts(self) -> np.ndarray:
        """(places, values)."""
        counts = np.zeros((len(self.places), len(self.values)), np.int32)
        count_codes(self.cells, counts)
        return counts


@dataclass
class Block:
    """Some rows. Either all their cells are `bits`, or each column is in one of the three parts that follow."""

    rows: int
    bits: BitRows | None = None
    grid: Grid | None = None
    numbers: Matrix | None = None  # columns with many distinct numbers, and NaN where there is none
    others: Mapping[int, Callable[[], Cells]] = field(default_factory=dict)
    other_bytes: int = 0
    lines: Sequence[int] | np.ndarray | None = None  # where each row starts in a text file or a sheet, from 1

    @cached_property
    def _bits_by_column(self) -> np.ndarray:
        assert self.bits is not None
        return transposed(self.bits.bits, self.bits.n_bits)

    def __getitem__(self, place: int) -> Cells:
        if self.bits is not None:
            return Cells([0, 1], unpack_rows(self._bits_by_column[place : place + 1], self.rows)[0])
        if self.grid and place in self.grid.positions:
            position = self.grid.positions[place]
            is_there = self.grid.counts[position] > 0
            codes = (np.cumsum(is_there) - 1).astype(self.grid.cells.dtype).take(self.grid.cells[:, position])
            return Cells([self.grid.values[code] for code in np.flatnonzero(is_there)], codes)
        if self.numbers and place in self.numbers.positions:
            return Cells(self.numbers.cells[:, self.numbers.positions[place]])
        return self.others[place]()

    def taken(self, rows: np.ndarray) -> "Block":
        return Block(
            len(rows),
            self.bits and self.bits[rows],
            self.grid and replace(self.grid, cells=self.grid.cells[rows]),
            self.numbers and replace(self.numbers, cells=self.numbers.cells[rows]),
            {place: partial(_taken, cells, rows) for place, cells in self.others.items()},
            self.other_bytes,
            None if self.lines is None else np.asarray(self.lines)[rows],
        )

    @property
    def nbytes(self) -> int:
        matrices = [part.cells for part in (self.grid, self.numbers) if part]
        return self.other_bytes + sum(array.nbytes for array in matrices) + (self.bits.bits.nbytes if self.bits else 0)


@dataclass
class Table:
    """See `read_table`."""

    # Takes the columns whose text must be kept as it is written, and not be read as numbers.
    read: Callable[[frozenset[int]], Iterable[Block]] = field(repr=False)
    width: int
    names: tuple[str, ...] | None = field(repr=False)
    source: str
    form: str = "file"  # or "array", "pandas", "polars"; or "baskets" or "libsvm", where an absent column is all 0
    types: Sequence[Declared] = field(default=(), repr=False)
    # Some columns with their own types, if the source has types.
    typed: Callable[[list[int]], list["pl.Series"]] | None = field(default=None, repr=False)
    reading: Reading = field(default=Reading(), repr=False)
    decimal: str | None = "."  # the mark that its numbers show to be in use, if they do
    separator: str | None = None
    examples: tuple[Any, np.ndarray] | None = field(default=None, repr=False)  # (X, y), if the format marks labels
    weights: np.ndarray | None = field(default=None, repr=False)  # of the rows, if the format gives them
    bits: BitRows | None = field(default=None, repr=False)  # all of it, if it came packed
    bytes_to_keep: int = field(default=200_000_000, repr=False)  # past that, a file is read again for each pass
    _kept: list[Block] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_cells(0, self.width, self.source)
        self.names = self.names and told_apart(self.names)
        self.types = self.types or (UNTYPED,) * self.width

    @classmethod
    def of_bits(cls, rows: BitRows, source: str, form: str, lines: np.ndarray | None = None) -> "Table":
        parts = [
            Block(part.stop - part.start, rows[part], lines=None if lines is None else lines[part])
            for part in blocks(len(rows), 1 + rows.n_bits // 16)
        ]
        return cls(lambda _: parts, rows.n_bits, rows.names, source, form, bits=rows)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.names or default_names(self.width)

    def blocks(self, verbatim: Iterable[int] = ()) -> Iterator[Block]:
        verbatim = frozenset(() if self.typed else verbatim)
        if self._kept and not any(b.numbers and verbatim & b.numbers.positions.keys() for b in self._kept):
            yield from self._kept
            return
        kept: list[Block] = []
        size = rows = 0
        for block in self.read(verbatim):
            size += block.nbytes
            rows += block.rows
            if size > self.bytes_to_keep:
                kept.clear()
            elif block.rows:
                kept.append(block)
            if block.rows:
                yield block
        if not rows:
            raise InputError(f"{self.source} has no rows")
        self._kept = kept or self._kept

    def cells(self, places: Iterable[int]) -> list[Cells]:
        """Whole columns, with text as it is written."""
        parts: dict[int, list[Cells]] = {place: [] for place in places}
        if not parts:
            return []
        for block in self.blocks(parts):
            for place, column in parts.items():
                column.append(block[place])
        return [joined(column) for column in parts.values()]

    def frame(self, places: Iterable[int], rows: np.ndarray | None = None) -> "pl.DataFrame":
        """Some columns, and all rows or some, with each cell as it came."""
        places = list(places)
        if self.typed:
            columns = [column if rows is None else column.gather(rows) for column in self.typed(places)]
        else:
            found = [cells if rows is None else cells.taken(rows) for cells in self.cells(places)]
            columns = [series_of_cells(cells, blank=polars().String) for cells in found]
        named = zip(places, columns, strict=True)
        return polars().DataFrame({self.labels[place]: column for place, column in named})

    def to_polars(self) -> "pl.DataFrame":
        """All of it, with each cell as it came."""
        return self.frame(range(self.width))

    def taken(self, rows: np.ndarray) -> "Table":
        """Some of its rows, given in rising order."""

        def read(verbatim: frozenset[int]) -> Iterator[Block]:
            done = 0
            for block in self.blocks(verbatim):
                start, stop = np.searchsorted(rows, [done, done + block.rows])
                yield block.taken(rows[start:stop] - done)
                done += block.rows

        def typed(places: list[int]) -> list["pl.Series"]:
            return self.frame(places, rows).get_columns()

        weights = None if self.weights is None else self.weights[rows]
        own = {"bits": self.bits and self.bits[rows], "weights": weights, "examples": None, "_kept": None}
        return replace(self, read=read, typed=self.typed and typed, **own)  # type: ignore[arg-type]

    def where(self, block: Block, row: int, rows_before: int) -> str:
        """For a message about a row of a block."""
        if block.lines is not None:
            return f"line {block.lines[row]}"
        return f"row {rows_before + row + 1}"


def _taken(cells: Callable[[], Cells], rows: np.ndarray) -> Cells:
    return cells().taken(rows)


def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(width))


def told_apart(names: Sequence[str]) -> tuple[str, ...]:
    """A name that comes again gets .1, .2 and so on, as in pandas."""
    taken = set(names)
    if len(taken) == len(names):
        return tuple(names)
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        own = name
        while name in repeats and own in taken:
            repeats[name] += 1
            own = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(own)
        result.append(own)
    return tuple(result)


def block_of_columns(columns: Sequence[Cells], lines: Sequence[int] | np.ndarray | None = None) -> Block:
    many = [place for place, cells in enumerate(columns) if _has_many_numbers(cells)]
    numbers = (
        Matrix(np.array(many), np.array([columns[place].values for place in many], float).T.copy()) if many else None
    )
    left = sorted(set(range(len(columns))) - set(many))
    others = {place: (lambda cells=columns[place]: cells) for place in left}
    size = 8 * columns[0].rows * len(left)
    return Block(columns[0].rows, numbers=numbers, others=others, other_bytes=size, lines=lines)


def _has_many_numbers(cells: Cells) -> bool:
    if not isinstance(cells.values, np.ndarray) or cells.is_temporal:
        return False
    if cells.values.dtype.kind in "iu" and max(int(cells.values.max()), -int(cells.values.min())) >= 2**53:
        return False  # a float would not tell them apart
    return len(np.unique(cells.values[:200])) > FEW_NUMBERS + 1  # NaN may be among them
