"""A user's table as it came, in blocks of rows, so that a file need never be in memory whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import transposed, unpack_rows
from thalweg.rows.packed import BitRows, blocks, check_cells
from thalweg.tables.grids import Grid

if TYPE_CHECKING:
    import polars as pl

FEW = 250  # distinct values, up to which a column is held as codes
_MOST_BYTES_TO_KEEP = 200_000_000  # of blocks; past that a file is read again for each pass
_BYTES_FOR_A_CELL = 30  # as text and as a number


class Cells(NamedTuple):
    """A column of a block: a list of distinct values with a code for each row, or a Polars series and no codes."""

    values: Any
    codes: np.ndarray | None = None

    def coded(self) -> tuple[list[Any], np.ndarray]:
        if self.codes is not None:
            return self.values, self.codes
        import polars as pl

        distinct = self.values.drop_nulls().unique().sort()
        codes = (
            self.values.cast(pl.Enum(distinct)).to_physical()
            if distinct.dtype == pl.String
            else distinct.search_sorted(self.values)
        )
        return [*distinct.to_list(), None], np.where(
            self.values.is_null().to_numpy(), len(distinct), codes.cast(pl.Int32).fill_null(0)
        )

    def series(self) -> "pl.Series":
        import polars as pl

        return self.values if self.codes is None else series_of(self.values).gather(pl.Series(self.codes))

    @property
    def nbytes(self) -> int:
        return _BYTES_FOR_A_CELL * len(self.values) if self.codes is None else self.codes.nbytes


def series_of(values: Sequence[Any]) -> "pl.Series":
    import polars as pl

    kinds = {type(value) for value in values if value is not None}
    if kinds == {int, float} or len(kinds) == 1:
        return pl.Series(values, dtype=pl.Float64 if len(kinds) == 2 else None, strict=False)
    return pl.Series([None if value is None else str(value) for value in values], dtype=pl.String)


@dataclass
class Block:
    """Some rows: a list of columns, a grid of codes or, if every cell is 0 or 1, packed bits."""

    rows: int
    content: list[Cells] | Grid | BitRows
    numbers: dict[Any, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # see `Schema.numbers`

    @cached_property
    def _by_column(self) -> np.ndarray:
        assert isinstance(self.content, BitRows)
        return transposed(self.content.bits, self.content.n_bits)

    def __getitem__(self, column: int) -> Cells:
        if isinstance(self.content, list):
            return self.content[column]
        if isinstance(self.content, Grid):
            return self.content.others.get(column) or Cells(*self.content.column(column))
        return Cells([0, 1], unpack_rows(self._by_column[column : column + 1], self.rows)[0])

    @property
    def nbytes(self) -> int:
        if isinstance(self.content, Grid):
            return self.content.codes.nbytes + sum(cells.nbytes for cells in self.content.others.values())
        return sum(c.nbytes for c in self.content) if isinstance(self.content, list) else self.content.bits.nbytes


@dataclass
class Table:
    """See `read_table`."""

    read: Callable[[], Iterable[Block]] = field(repr=False)
    width: int
    names: tuple[str, ...] | None = field(repr=False)
    source: str
    form: str = "file"  # or "array", "pandas", "polars"; or "baskets" or "libsvm", where an absent column is all 0
    decimal: str | None = None
    examples: tuple[Any, np.ndarray] | None = field(default=None, repr=False)  # (X, y), if the format marks labels
    bits: BitRows | None = field(default=None, repr=False)  # all of it, if it came packed
    whole: Callable[[], "pl.DataFrame"] | None = field(default=None, repr=False)  # if the file has types of its own
    types: dict[int, dict[str, Any]] = field(default_factory=dict, repr=False)  # by place; see `frame_types`
    _kept: list[Block] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_cells(0, self.width, self.source)
        seen: set[str] = set()
        for name in self.names or ():
            if name in seen:
                raise InputError(f"{self.source} has two columns named {name!r}")
            seen.add(name)

    @classmethod
    def of_bits(cls, rows: BitRows, source: str, form: str) -> "Table":
        parts = [Block(part.stop - part.start, rows[part]) for part in blocks(len(rows), 1 + rows.n_bits // 16)]
        return cls(lambda: parts, rows.n_bits, rows.names, source, form, bits=rows)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names or default_names(self.width)

    def blocks(self) -> Iterator[Block]:
        if self._kept is not None:
            yield from self._kept
            return
        kept, size = list[Block](), 0
        for block in filter(lambda block: block.rows, self.read()):
            size += block.nbytes
            kept = [*kept, block] if size <= _MOST_BYTES_TO_KEEP else []
            yield block
        if not size:
            raise InputError(f"{self.source} has no rows")
        self._kept = kept or None

    def frame(self, places: Iterable[int], rows: np.ndarray | None = None) -> "pl.DataFrame":
        """Some columns, and all rows or some, in one pass."""
        import polars as pl

        places, parts, done = list(places), [], 0
        wanted, turns = (None, None) if rows is None else np.unique(rows, return_inverse=True)
        for block in self.blocks() if places else ():
            part = pl.DataFrame([block[place].series().alias(self.labels[place]) for place in places])
            if wanted is not None:
                part = part[wanted[slice(*np.searchsorted(wanted, [done, done + block.rows]))] - done]
            parts.append(part)
            done += block.rows
        frame = pl.concat(parts or [pl.DataFrame()], how="vertical_relaxed")
        return frame if turns is None or not places else frame[turns]

    def to_polars(self) -> "pl.DataFrame":
        """All of it, with each cell as it was written."""
        return self.whole() if self.whole else self.frame(range(self.width))


def default_names(width: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(width))


def cells_of_numbers(numbers: np.ndarray) -> Cells:
    if numbers.dtype == bool:
        return Cells([False, True], numbers.view(np.uint8))
    if numbers.dtype.kind in "iu" and 0 <= numbers.min() <= (largest := int(numbers.max())) < FEW:
        return Cells(list(range(largest + 1)), numbers.astype(np.uint8, copy=False))
    import polars as pl

    native = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("=") if numbers.itemsize > 2 else np.float64)
    return Cells(pl.Series(native, nan_to_null=True))


def block_of_frame(frame: "pl.DataFrame", known: dict[str, tuple[str, ...]] | None = None) -> Block:
    """Text with few values becomes codes. `known` carries each column's values from block to block."""
    import polars as pl

    known = {} if known is None else known
    texts = [name for name, dtype in frame.schema.items() if dtype in (pl.String, pl.Categorical, pl.Enum)]
    if new := [name for name in texts if name not in known]:
        firsts = frame.head(4 * FEW).select(pl.col(new).cast(pl.String).drop_nulls().unique().sort().implode())
        known |= dict(zip(new, map(tuple, firsts.row(0)), strict=True))
    few = [name for name in texts if len(known[name]) < FEW]
    enums = {values: pl.Enum(values) for values in {known[name] for name in few}}
    cast = frame[few].cast(dict.fromkeys(few, pl.String)).cast({n: enums[known[n]] for n in few}, strict=False)
    columns = []
    for series in frame.get_columns():
        if series.name in known and len(values := known[series.name]) < FEW:
            codes = cast[series.name].to_physical()
            if codes.null_count() > series.null_count():
                values = known[series.name] = tuple(series.drop_nulls().cast(pl.String).unique().sort())
                codes = series.cast(pl.String).cast(pl.Enum(values)).to_physical().cast(pl.UInt32)
            codes = codes.fill_null(len(values)) if codes.has_nulls() else codes
            columns.append(Cells([*values, None], codes.to_numpy().astype(np.min_scalar_type(len(values)), copy=False)))
        else:
            columns.append(_cells_of_series(series))
    return Block(len(frame), columns)


def _cells_of_series(series: "pl.Series") -> Cells:
    import polars as pl

    if series.dtype.is_integer() or series.dtype == pl.Boolean:
        holes = series.is_null().to_numpy() if series.has_nulls() else None
        cells = cells_of_numbers((series if holes is None else series.fill_null(strategy="zero")).to_numpy())
        if cells.codes is not None:
            codes = cells.codes if holes is None else np.where(holes, np.uint8(len(cells.values)), cells.codes)
            return Cells([*cells.values, None], codes)
    if series.dtype.is_float():
        return Cells(series.fill_nan(None))
    return Cells(series if series.dtype.is_integer() else as_text(series))


def as_text(series: "pl.Series") -> "pl.Series":
    import polars as pl

    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([None if cell is None else str(cell) for cell in series.to_list()], dtype=pl.String)
    return series.cast(pl.String)


def with_numbers(frame: "pl.DataFrame") -> "pl.DataFrame":
    """With columns of text as numbers, where every cell is plainly one."""
    import polars as pl

    def typed(series: pl.Series) -> pl.Series:
        for pattern, dtype in [(r"^-?(0|[1-9]\d{0,17})$", pl.Int64), (r"^-?(0|[1-9]\d{0,14})(\.\d+)?$", pl.Float64)]:
            if series.dtype == pl.String and series.str.contains(pattern).all():
                return series.cast(dtype)
        return series

    return pl.DataFrame([typed(series) for series in frame.get_columns()])
