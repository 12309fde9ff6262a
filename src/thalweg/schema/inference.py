"""Working out a table's schema from its cells."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import MOST_COLUMNS
from thalweg.schema.binning import Amounts
from thalweg.schema.columns import BIT, KINDS, Column
from thalweg.schema.schema import Schema, position_in
from thalweg.schema.surveys import MOST_CATEGORIES, Survey, Tally
from thalweg.tables.spelling import CODE, MISSING, NAME_OF_A_CODE, NAME_OF_AN_ID, NO, YES, folded, spelling
from thalweg.tables.table import Cells, Table

_USUAL_MOST_CATEGORIES = 500
_MOST_NUMBERS_AS_CATEGORIES = 16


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
    survey = Survey(table, wishes, Schema((), missing=marks))
    amounts, rows = survey.amounts, survey.rows
    if not (survey.tallies or amounts):
        return Schema((BIT,) * table.width, table.names, table.form, marks, rows)
    blank, others = Schema((), missing=marks, rows=rows), (n for n in range(table.width) if n not in amounts)
    columns = {n: _column(survey.tallies[n], wishes.get(n), table, n, blank, counting_ids) for n in others}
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


def _kind(wish: str) -> str:
    kind = {"ignore": "ignored", "category": "categorical", "number": "numeric"}.get(
        str(wish).lower(), str(wish).lower()
    )
    if kind not in KINDS:
        raise InputError(f"a column's kind must be one of {', '.join(KINDS)}, not {wish!r}")
    return kind


def _column(tally: Tally, wish: str | None, table: Table, number: int, blank: Schema, counting_ids: bool) -> Column:
    """A numeric column is still to get its bins."""
    if wish in ("id", "ignored"):
        return Column(wish)
    counts, where = _merged(tally.counts, blank.no_value), f"{table.source}, column {table.labels[number]!r},"
    absent = 0 if tally.is_sampled else blank.rows - counts.total()
    if not counts:
        return Column("ignored")
    if wish is None and _is_id(table.labels[number], counts, not number and (counting_ids or table.labels[0] == "x0")):
        return Column("id")
    is_many = len(counts) > _MOST_NUMBERS_AS_CATEGORIES
    is_amount_like = wish is None and is_many and not NAME_OF_A_CODE.search(table.labels[number])
    if wish == "numeric" or (is_amount_like and not any(CODE.fullmatch(str(label)) for label in counts)):
        cells = Cells(list(counts), np.arange(len(counts)))
        is_amount = ~np.isnan(blank.numbers_in(cells, table, number)[0])
        if wish or np.average(is_amount, weights=list(counts.values())) >= 0.8:
            return Column("numeric")
    if wish is None and len(counts) > min(_USUAL_MOST_CATEGORIES, max(_MOST_NUMBERS_AS_CATEGORIES, counts.total() / 3)):
        return Column("id" if len(counts) == counts.total() and number < 3 else "ignored")
    if tally.is_sampled or len(counts) > (2 if wish == "binary" else MOST_CATEGORIES):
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
