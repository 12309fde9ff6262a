"""Working out a table's schema from its cells."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from thalweg.data.binary import MOST_COLUMNS, BitRows
from thalweg.data.binning import Amounts
from thalweg.data.cells import MISSING, NAME_OF_AN_ID, NO, YES, folded, is_number, spelling
from thalweg.data.columns import BIT, KINDS, Column
from thalweg.data.grids import Grid
from thalweg.data.schema import Schema, position_in
from thalweg.data.table import Block, Cells, Table
from thalweg.errors import InputError

MOST_CATEGORIES = 5000
_USUAL_MOST_CATEGORIES = 500
_MOST_NUMBERS_AS_CATEGORIES = 16
_CELLS_TO_GLANCE_AT = 120
_CODE = re.compile(r"0\d+|\+\d{7,}")  # such as a postcode or a telephone number
_NAME_OF_A_CODE = re.compile(r"(^|[\W_])(zip|zipcode|postcode|(zip|post|postal|area)[\W_]code|phone)$", re.IGNORECASE)


@dataclass
class _Survey:
    """What one column holds. Past so many distinct values, only a sample of them is counted."""

    counts: Counter[Any] = field(default_factory=Counter)
    is_sampled: bool = False

    def add(self, cells: Cells) -> None:
        if cells.codes is None and cells.values.head(4 * MOST_CATEGORIES).n_unique() > MOST_CATEGORIES:
            self.is_sampled, cells = True, Cells(cells.values.head(2 * MOST_CATEGORIES))
        if len(self.counts) > MOST_CATEGORIES:
            self.is_sampled = True
            return
        values, codes = cells.coded()
        times = (
            [np.count_nonzero(codes == code) for code in range(len(values))] if len(values) < 8 else np.bincount(codes)
        )
        self.counts.update({value: int(n) for value, n in zip(values, times, strict=False) if n})


def infer_schema(
    table: Table,
    kinds: Mapping[Any, str] | None = None,
    missing: Sequence[str] | None = None,
    *,
    counting_ids: bool = True,
) -> Schema:
    """`kinds` overrides columns by name, and `missing` the cells that stand for no value.

    With `counting_ids`, a first column that counts the rows is an id whatever its name.
    """
    wishes = {position_in(table.labels, name): _kind(kind) for name, kind in (kinds or {}).items()}
    marks = MISSING if missing is None else (missing,) if isinstance(missing, str) else tuple(map(str, missing))
    surveys, rows, has_bits = defaultdict[int, _Survey](_Survey), 0, False
    counts, values = np.zeros((table.width, 0), np.int64), list[str | None]()  # of the grids
    blank, amounts, doubted = Schema((), missing=marks), dict[int, Amounts](), list[int]()
    for block in table.blocks():
        if not rows:
            plain = (n for n in _columns_of_series(block) if _is_plainly_numeric(block, wishes.get(n), table, n, blank))
            amounts = {number: Amounts(table, number, blank) for number in plain}
        rows += block.rows
        for number in list(amounts):
            if number in wishes or not _has_codes(block, table, number, blank):
                amounts[number].add(block)
            else:
                del amounts[number]
                doubted.append(number)
        if isinstance(block.content, BitRows):
            has_bits = True
            continue
        if isinstance(grid := block.content, Grid):
            counts, values = grid.counts + np.pad(counts, [(0, 0), (0, len(grid.values) - len(values))]), grid.values
        for number in grid.others if isinstance(grid, Grid) else range(table.width):
            if number not in amounts and number not in doubted:
                surveys[number].add(block[number])
    for block in table.blocks() if doubted else ():
        for number in doubted:
            surveys[number].add(block[number])
    for number, code, times in np.column_stack([*np.nonzero(counts), counts[counts > 0]]).tolist():
        seen = surveys[number].counts
        seen[values[code]] = seen.get(values[code], 0) + times
    if not (surveys or wishes or amounts):
        return Schema((BIT,) * table.width, table.names, table.form, marks, rows)
    if has_bits:
        _add_bits(table, surveys)
    blank, others = replace(blank, rows=rows), (n for n in range(table.width) if n not in amounts)
    columns = {n: _column(surveys[n], wishes.get(n), table, n, blank, counting_ids) for n in others}
    late = {number: Amounts(table, number, blank) for number, column in columns.items() if column.kind == "numeric"}
    for block in table.blocks() if late else ():
        for column in late.values():
            column.add(block)
    columns |= {number: column.binned() for number, column in (amounts | late).items()}
    columns |= {
        n: replace(c, **table.types[n]) for n, c in columns.items() if n in table.types and c.levels and not c.lows
    }
    schema = Schema(tuple(columns[number] for number in range(table.width)), table.names, table.form, marks, rows)
    if not schema.modelled:
        raise InputError(f"{table.source} has no column to model: each is constant, an id or free text.\n{schema}")
    if schema.variables.bits > MOST_COLUMNS:
        raise InputError(
            f"{table.source} has {schema.variables.bits:,} values in its columns; the limit is {MOST_COLUMNS:,}"
        )
    return schema


def _columns_of_series(block: Block) -> Iterable[int]:
    if isinstance(block.content, list):
        return [number for number, cells in enumerate(block.content) if cells.codes is None]
    return block.content.others if isinstance(block.content, Grid) else ()


def _is_plainly_numeric(block: Block, wish: str | None, table: Table, number: int, blank: Schema) -> bool:
    """Whether the first block leaves no doubt, which spares counting the column's values."""
    series = block[number].values
    firsts = set(series.head(_CELLS_TO_GLANCE_AT).to_list()) - {None}
    if wish not in (None, "numeric") or len(firsts) <= 2.5 * _MOST_NUMBERS_AS_CATEGORIES:
        return False
    if not series.dtype.is_numeric() and sum(map(is_number, firsts)) < 0.9 * len(firsts):
        return False
    numbers, absent = blank.numbers(block, table, number)
    is_named_otherwise = any(name.search(table.labels[number]) for name in (NAME_OF_AN_ID, _NAME_OF_A_CODE))
    may_count_rows = not (number or np.modf(numbers[~absent])[0].any())
    return not (is_named_otherwise or may_count_rows) and np.isnan(numbers[~absent]).mean() < 0.1


def _has_codes(block: Block, table: Table, number: int, blank: Schema) -> bool:
    if (np.modf(blank.numbers(block, table, number)[0][:_CELLS_TO_GLANCE_AT])[0] > 0).any():
        return False
    series = block[number].series()
    return not series.dtype.is_numeric() and series.cast(str).str.contains(rf"^\s*({_CODE.pattern})\s*$").any()


def _add_bits(table: Table, surveys: dict[int, _Survey]) -> None:
    for block in table.blocks():
        for number, ones in enumerate(block.content.ones().tolist() if isinstance(block.content, BitRows) else []):
            surveys[number].counts += Counter({0: block.rows - ones, 1: ones})


def _kind(wish: str) -> str:
    kind = {"ignore": "ignored", "category": "categorical", "number": "numeric"}.get(
        str(wish).lower(), str(wish).lower()
    )
    if kind not in KINDS:
        raise InputError(f"a column's kind must be one of {', '.join(KINDS)}, not {wish!r}")
    return kind


def _column(survey: _Survey, wish: str | None, table: Table, number: int, blank: Schema, counting_ids: bool) -> Column:
    """A numeric column is still to get its bins."""
    if wish in ("id", "ignored"):
        return Column(wish)
    counts, where = _merged(survey.counts, blank.no_value), f"{table.source}, column {table.labels[number]!r},"
    absent = 0 if survey.is_sampled else blank.rows - counts.total()
    if not counts:
        return Column("ignored")
    if wish is None and _is_id(table.labels[number], counts, not number and (counting_ids or table.labels[0] == "x0")):
        return Column("id")
    is_many = len(counts) > _MOST_NUMBERS_AS_CATEGORIES
    is_amount_like = wish is None and is_many and not _NAME_OF_A_CODE.search(table.labels[number])
    if wish == "numeric" or (is_amount_like and not any(_CODE.fullmatch(str(label)) for label in counts)):
        cells = Cells(list(counts), np.arange(len(counts)))
        is_amount = ~np.isnan(blank.numbers_in(cells, table, number)[0])
        if wish or np.average(is_amount, weights=list(counts.values())) >= 0.8:
            return Column("numeric")
    if wish is None and len(counts) > min(_USUAL_MOST_CATEGORIES, max(_MOST_NUMBERS_AS_CATEGORIES, counts.total() / 3)):
        return Column("id" if len(counts) == counts.total() and number < 3 else "ignored")
    if survey.is_sampled or len(counts) > (2 if wish == "binary" else MOST_CATEGORIES):
        raise InputError(
            f"{where} has too many values to be {wish}; the limit is {2 if wish == 'binary' else MOST_CATEGORIES:,}"
        )
    if (pair := _no_and_yes(counts)) is not None:
        return BIT if not absent and pair == (0, 1) and type(pair[0]) is int else Column("binary", pair, missing=absent)
    levels = tuple(sorted(counts, key=lambda level: (-counts[level], spelling(level))))
    return Column("binary" if len(levels) == 2 else "categorical", levels, missing=absent)


def _merged(counts: Counter[Any], no_value: frozenset[str]) -> Counter[Any]:
    """Spellings of one value together, under the commonest. Codes as short as "a" and "A" stay apart."""
    merged: dict[Any, int] = {}
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    for label, (_, times) in zip(_labels(no_value, *(cell for cell, _ in ranked)), ranked, strict=True):
        merged[label] = merged.get(label, 0) + times
    merged.pop(None, None)
    return Counter(merged)


@lru_cache(maxsize=1024, typed=True)  # the columns of a wide table are much alike
def _labels(no_value: frozenset[str], *cells: Any) -> list[Any]:
    is_yes_no = all(folded(cell) in YES + NO or folded(cell) in no_value for cell in cells)
    firsts: dict[Any, Any] = {}

    def key(cell: Any) -> Any:
        return (
            folded(cell) in YES
            if is_yes_no
            else folded(cell)
            if len(spelling(cell)) > 2 or folded(cell) == "no"
            else spelling(cell)
        )

    return [None if folded(cell) in no_value else firsts.setdefault(key(cell), _label(cell)) for cell in cells]


def _label(cell: Any) -> Any:
    """As it will be written back. A whole number is one, whether it came as text or as a float."""
    text = spelling(cell)
    if not isinstance(cell, bool) and re.fullmatch(r"-?(0|[1-9]\d{0,14})", text):
        return int(text)
    return text if isinstance(cell, str) or (isinstance(cell, float) and not np.isfinite(cell)) else cell


def _no_and_yes(counts: Counter[Any]) -> tuple[Any, Any] | None:
    """Both answers, even if only one was ever given."""
    no, yes = ([level for level in counts if folded(level) in words] for words in (NO, YES))
    if len(no) + len(yes) < len(counts):
        return None
    if no and yes:
        return no[0], yes[0]
    (only,), (own, other) = no or yes, (NO, YES) if no else (YES, NO)
    word = other[own.index(folded(only))]
    if not isinstance(only, str):
        opposite: Any = type(only)(not only)
    else:
        opposite = word.upper() if only.isupper() else word.title() if only.istitle() else word
    return (only, opposite) if no else (opposite, only)


def _is_id(name: str, counts: Counter[Any], may_count_rows: bool) -> bool:
    is_distinct = len(counts) == counts.total() > 2
    if NAME_OF_AN_ID.search(name):
        return is_distinct or len(counts) > _MOST_NUMBERS_AS_CATEGORIES
    if not (may_count_rows and is_distinct) or len(counts) < 8 or not all(type(level) is int for level in counts):
        return False
    return max(counts) - min(counts) < 1.2 * len(counts)  # row numbers, perhaps with a few rows taken out
