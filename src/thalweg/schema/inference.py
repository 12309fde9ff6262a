"""Working out a table's schema from its cells."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import MOST_COLUMNS
from thalweg.schema.amounts import Numeric
from thalweg.schema.categories import BIT, Binary, Categorical, Ordinal, is_an_answer
from thalweg.schema.columns import Column, Identifier, Ignored
from thalweg.schema.context import Context, Marks
from thalweg.schema.matching import is_named_like_an_id, position_in
from thalweg.schema.measuring import Values, as_date, as_numeric
from thalweg.schema.people import rows_of_one_person, stand_ins, tells_people_apart
from thalweg.schema.personal import is_a_write_in, may_be_personal, personal_reason
from thalweg.schema.quantiles import summarise
from thalweg.schema.schema import KINDS, Schema
from thalweg.schema.surveys import MOST_CATEGORIES, NumberSample, Survey, Tally
from thalweg.tables.numbers import as_numbers, is_number
from thalweg.tables.spelling import NO, YES, folded, merged_spellings, spelling
from thalweg.tables.table import FEW_NUMBERS, Table

_OTHER_NAMES = {"ignore": "ignored", "category": "categorical", "number": "numeric", "time": "date"}
_NAME_OF_A_CODE = re.compile(r"(?i)(^|[\W_])(zip|(zip|post|postal|area)[\W_]?code)$")
_USUAL_MOST_CATEGORIES = 500  # more than the countries of the world
_FEWEST_ROWS_TO_A_CATEGORY = 3  # with fewer, its values are more like names
_FEWEST_ROWS_TO_ONE_OF_THOUSANDS = 10  # with fewer, so many values are likelier to be keys than categories
_SAID_NO = ("0", "no", "false")  # beside blanks, these are answers and not ticks
_LEADING_COLUMNS = 3  # where a table has its keys
# A few rows may have been taken out.
_FEWEST_ROW_NUMBERS = 8
_SLACK_IN_ROW_NUMBERS = 1.2
_CELLS_AS_CONTEXT = 100  # the commonest, which show whether "NA" or "-" is a value among its like
_SMALLEST_CODE = 10_000_000  # a whole number from here on may be a date or someone's number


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
    marks = Marks.of(missing, table.reading.missing)
    counted = {place for place, wish in wishes.items() if wish != "numeric"}
    counted |= {place for place, name in enumerate(table.names or ()) if place not in wishes and _is_telling(name)}
    counted |= {place for place, declared in enumerate(table.types) if declared.is_category}
    survey = Survey(table, counted, marks.numbers)
    if survey.is_bits and not wishes and not marks.numbers:
        columns: list[Column] = [BIT] * table.width
        repeats = 1
    else:
        columns, repeats = _columns(survey, wishes, marks, table, counting_ids)
    stated = tuple(sorted(marks.texts)) if marks.are_stated else None
    schema = Schema(tuple(columns), table.names, table.form, stated, survey.rows, repeats)
    if not schema.modelled and schema.rows == 1:
        raise InputError(f"{table.source} has only one sample, or row, from which nothing can be learned")
    if not schema.modelled:
        raise InputError(f"{table.source} has no column to model: each is constant, an id or free text.\n{schema}")
    if schema.variables.bits > MOST_COLUMNS:
        values = f"{schema.variables.bits:,} values in its columns"
        raise InputError(f"{table.source} has {values}; the limit is {MOST_COLUMNS:,}")
    return schema


def _kind(wish: str) -> str:
    kind = _OTHER_NAMES.get(str(wish).lower(), str(wish).lower())
    if kind not in KINDS:
        raise InputError(f"a column's kind must be one of {', '.join(KINDS)}, not {wish!r}")
    return kind


def _is_telling(name: str) -> bool:
    """Whether a column's name says that its numbers may not be amounts."""
    stem = name.rstrip("0123456789")  # the columns of a wide table are numbered
    return _stem_is_telling(stem) or (stem != name and name.lower() == "unnamed: 0")


@lru_cache(maxsize=1 << 8)
def _stem_is_telling(name: str) -> bool:
    return is_named_like_an_id(name) or may_be_personal(name) or _NAME_OF_A_CODE.search(name) is not None


def _doubtful_numbers(numbers: NumberSample, wishes: Mapping[int, str]) -> set[int]:
    """The columns that take a closer look: they may count the rows, be dates or codes, or have a fault."""
    least, greatest = numbers.extremes
    is_whole = (least == np.floor(least)) & (greatest == np.floor(greatest))
    may_be_keys = is_whole & ((np.array(numbers.places) == 0) | (least >= _SMALLEST_CODE))
    is_faulty = ~(np.isfinite(least) & np.isfinite(greatest))
    places = np.array(numbers.places, int)
    return set(places[is_faulty].tolist()) | (set(places[may_be_keys].tolist()) - wishes.keys())


def _columns(
    survey: Survey, wishes: Mapping[int, str], marks: Marks, table: Table, counting_ids: bool
) -> tuple[list[Column], int]:
    """And the most rows that one person has."""
    survey.tally_instead(_doubtful_numbers(survey.numbers, wishes))
    survey.gather_counts()
    contexts = {place: Context(table, place, marks) for place in survey.tallies}
    values = {place: _values(tally, contexts[place]) for place, tally in survey.tallies.items()}
    found: dict[int, Column] = {}
    for place, context in contexts.items():
        may_count_rows = place == 0 and (counting_ids or table.labels[0] == "x0")
        if column := _left_out(values[place], wishes.get(place), context, may_count_rows):
            found[place] = column
    keys = {p: own for p, own in values.items() if tells_people_apart(table.labels[p], found.get(p), own)}
    repeats = rows_of_one_person(keys)
    found |= _numeric_columns(survey, table, repeats)
    for place in contexts.keys() - found.keys():
        values[place].rows_of_one_person = repeats
        found[place] = _modelled(values[place], wishes.get(place), contexts[place])
    categories = [place for place in contexts if found[place].kind == "categorical" and place not in wishes]
    for place, key in stand_ins(table, keys, categories).items():
        found[place] = _ignored(contexts[place], f"goes one to one with {table.labels[key]}")
    return [found[place] for place in range(table.width)], round(repeats)


def _numeric_columns(survey: Survey, table: Table, repeats: float) -> dict[int, Column]:
    numbers = survey.numbers
    if not numbers.places:
        return {}
    summaries = summarise(numbers.by_column(), numbers.extremes.T.copy(), survey.rows, repeats)
    return {
        place: Numeric(**summary._asdict(), missing=missing, type=table.types[place])
        for place, summary, missing in zip(numbers.places, summaries, numbers.missing.tolist(), strict=True)
    }


def _modelled(values: Values, wish: str | None, context: Context) -> Column:
    """Unless it turns out to have too many values."""
    is_a_code = context.declared.is_category or _NAME_OF_A_CODE.search(context.name)
    may_be_an_amount = wish is None and not is_a_code and values.are_many
    for kind, measured in (("date", as_date), ("numeric", as_numeric)):
        if (wish == kind or may_be_an_amount) and (amount := measured(values, context, is_asked=wish == kind)):
            return amount
    return _categories(values, wish, context)


def _values(tally: Tally, context: Context) -> Values:
    """Without the missing cells, and with the spellings of one value together under the commonest."""
    ranked = sorted(tally.counts, key=tally.counts.__getitem__, reverse=True)
    # The columns of a wide table have the same few values, and would otherwise be looked at again and again.
    labelled = _labels if len(ranked) > FEW_NUMBERS else _labels_remembered
    counts: dict[Any, float] = {}
    blanks = marked = 0.0
    for cell, label in zip(ranked, labelled(context.marks, context.declared.is_category, *ranked), strict=True):
        if label is not None:
            counts[label] = counts.get(label, 0) + tally.counts[cell]
        elif spelling(cell):
            marked += tally.counts[cell]
        else:
            blanks += tally.counts[cell]
    return Values(counts, round(blanks), round(marked), tally.is_sampled)


def _labels(marks: Marks, are_declared: bool, *cells: Any) -> list[Any]:
    """What each cell is stored as, or None if it is missing."""
    others = cells[:_CELLS_AS_CONTEXT]
    known = [cell for cell in cells if not marks.cover(cell, others)]
    if are_declared:
        texts = list(map(spelling, known))
    elif all(folded(cell) in YES + NO for cell in known):
        texts = [str(folded(cell) in YES) for cell in known]
    else:
        texts = merged_spellings(known)
    firsts: dict[str, Any] = {}
    labels = {cell: firsts.setdefault(text, _label(cell)) for cell, text in zip(known, texts, strict=True)}
    return [labels.get(cell) for cell in cells]


_labels_remembered = lru_cache(maxsize=1 << 10, typed=True)(_labels)


def _label(cell: Any) -> Any:
    """A whole number is one, whether it came as text or as a float."""
    text = spelling(cell)
    if not isinstance(cell, bool) and re.fullmatch(r"0|-?[1-9]\d{0,14}", text):
        return int(text)
    return text if isinstance(cell, str) or (isinstance(cell, float) and not np.isfinite(cell)) else cell


def _ignored(context: Context, reason: str) -> Ignored:
    return Ignored(reason=reason, type=context.declared.without_categories())


def _identifier(values: Values, context: Context, reason: str) -> Identifier:
    first_free = None
    if values.counts and all(type(value) is int for value in values.counts):
        digits = len(str(2 * max(values.counts)))  # twice, since a sample may have missed the greatest
        first_free = 1 if min(values.counts) > 10**12 else 10 ** min(digits, 18)
    return Identifier(reason=reason, first_free=first_free, type=context.declared.without_categories())


def _left_out(values: Values, wish: str | None, context: Context, may_count_rows: bool) -> Column | None:
    if wish == "id":
        return _identifier(values, context, "as asked")
    if wish == "ignored" or not values.counts:
        return _ignored(context, "as asked" if wish == "ignored" else "empty")
    if wish is not None:
        return None
    if context.declared.family == "nested":
        return _ignored(context, "lists or records")
    is_mostly_blank = values.missing > values.total
    reason = personal_reason(context.name, values.counts, is_mostly_blank)
    is_so_called = _is_telling(context.name) and is_named_like_an_id(context.name)
    if is_so_called and reason in (None, "personal numbers") and (values.are_distinct or values.are_many):
        return _identifier(values, context, "named like an id")
    if reason:
        return _ignored(context, reason)
    if may_count_rows and values.are_distinct and len(values.counts) >= _FEWEST_ROW_NUMBERS:
        are_whole = all(type(value) is int for value in values.counts)
        if are_whole and max(values.counts) - min(values.counts) < _SLACK_IN_ROW_NUMBERS * values.total:
            return _identifier(values, context, "counts the rows")
    return None


def _categories(values: Values, wish: str | None, context: Context) -> Column:
    counts = values.counts
    declared = context.declared
    usual_most = max(_USUAL_MOST_CATEGORIES, values.total / _FEWEST_ROWS_TO_ONE_OF_THOUSANDS)
    usual_most = MOST_CATEGORIES if declared.is_category else min(MOST_CATEGORIES, usual_most)
    most = min(usual_most, max(FEW_NUMBERS, values.total / _FEWEST_ROWS_TO_A_CATEGORY))
    is_too_varied = values.is_sampled or (len(counts) > most and (values.are_distinct or not declared.is_category))
    never_repeats = values.are_distinct and values.are_many and not declared.is_category
    if wish is None and (is_too_varied or never_repeats):
        is_a_key = values.are_distinct and context.place < _LEADING_COLUMNS
        return _identifier(values, context, "no value repeats") if is_a_key else _ignored(context, "too many values")
    limit = 2 if wish == "binary" else MOST_CATEGORIES
    if values.is_sampled or len(counts) > limit:
        raise InputError(f"{context.where} has too many values to be {wish}; the limit is {limit:,}")
    if wish is None and len(counts) > 2:
        counts = {value: count for value, count in counts.items() if not is_a_write_in(value, count)} or counts
    only = next(iter(counts)) if len(counts) == 1 else None
    if only is not None and values.blanks and context.table.form != "array" and folded(only) not in _SAID_NO:
        return Binary.tick_box(only, values.marked, context)
    are_numbers = not declared.is_category and _are_different_numbers(counts)
    has_an_order = declared.is_ordered or (are_numbers and not values.are_many)
    if wish == "ordinal" or (wish is None and has_an_order and len(counts) > 2):
        return Ordinal.of(counts, values.missing, context)
    if len(counts) == 2 or (only is not None and is_an_answer(only)):
        column = Binary.of(counts, values.missing, context)
        is_a_bit = column.levels == (0, 1) and type(column.levels[0]) is int and not column.missing
        return BIT if is_a_bit and declared.family != "string" and not declared.is_category else column
    return Categorical.of(counts, values.missing, context)


def _are_different_numbers(values: Collection[Any]) -> bool:
    """And not versions, such as 3.1 and 3.10."""
    return all(map(is_number, values)) and len(set(as_numbers(list(values), ".").tolist())) == len(values)
