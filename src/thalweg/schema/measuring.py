"""Whether a column's values are numbers or dates, and if so the column that they make."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.schema.amounts import Date, Numeric, in_units, largest_unit
from thalweg.schema.context import Context
from thalweg.schema.quantiles import summarise
from thalweg.tables.declared import MOMENTS, SPANS
from thalweg.tables.numbers import are_versions, as_numbers, decimal_mark, is_bound, is_doubtful, is_mark, is_number
from thalweg.tables.spelling import spelling
from thalweg.tables.table import FEW_NUMBERS
from thalweg.tables.times import COMPACT, SPAN, as_times, find_pattern, is_span

log = logging.getLogger("thalweg")

_LEAST_SHARE = 0.8  # of a column's values that are numbers or dates; the others are then words or faults
_MOST_WORDS = 20  # among numbers; more are faults and not codes
_LARGEST_RATING = 100  # scales seldom go further
_FEWEST_OWN_AMOUNTS = 3  # fractions that only one row has each
_MOST_NUMBERS_KEPT = 20_000  # gives quantiles to within half a per cent
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_CLOCKS = {"M": "", "D": "", "h": " %H:%M:%S", "m": " %H:%M:%S", "s": " %H:%M:%S"}
_FEWEST_TO_DOUBT = 10  # numbers with three decimals each; fewer may be chance


@dataclass
class Values:
    """A column's distinct values, and how many cells have none."""

    counts: dict[Any, float]
    blanks: int
    marked: int
    is_sampled: bool
    rows_of_one_person: float = 1  # the most that any has in the table, as far as is known

    @property
    def missing(self) -> int:
        return self.blanks + self.marked

    @cached_property
    def total(self) -> float:
        return sum(self.counts.values())

    @cached_property
    def are_distinct(self) -> bool:
        if self.is_sampled:  # each cell of a sample stands for many, so only the first block's can be seen to repeat
            return len(self.counts) > 2 and np.quantile(list(self.counts.values()), 0.02) <= max(1, self.total / 1500)
        return len(self.counts) == self.total > 2

    @cached_property
    def are_many(self) -> bool:
        """Too many to be a scale of ratings. In a short table, so are large numbers that seldom repeat."""
        if len(self.counts) > FEW_NUMBERS:
            return True
        own = [
            value for value, count in self.counts.items() if count == 1 and type(value) is not int and is_number(value)
        ]
        if len(own) >= _FEWEST_OWN_AMOUNTS:  # such as the few fees in a column of zeros
            return True
        if len(self.counts) <= max(2, self.total / 2):
            return False
        are_words = not any(re.search(r"\d", str(value)) for value in self.counts)
        are_ratings = all(type(value) is int and abs(value) <= _LARGEST_RATING for value in self.counts)
        return not are_words and not are_ratings


def as_numeric(values: Values, context: Context, is_asked: bool) -> Numeric | None:
    cells = [cell for cell in values.counts if not is_mark(cell)]
    some = cells[:: 1 + len(cells) // 200]
    if not is_asked and sum(map(is_number, some)) < _LEAST_SHARE * len(some):
        _warn_if_mostly_numbers(values, cells, context)
        return None
    if not is_asked and _are_codes(cells):
        return None
    decimal = _decimal_mark(cells, context)
    numbers = as_numbers(cells, decimal)
    fields = _fields(cells, numbers, values, context, "numbers", is_asked)
    return Numeric(**fields, decimal=decimal)


def _warn_if_mostly_numbers(values: Values, cells: list[Any], context: Context) -> None:
    """They may be codes, of which some have letters; or amounts that people wrote in many ways."""
    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) > FEW_NUMBERS and sum(map(values.counts.__getitem__, numbers)) >= _LEAST_SHARE * values.total:
        log.warning(
            "%s is not taken for numbers, since it also has cells such as %r. If it holds amounts, say "
            "--column NAME=numeric.",
            context.where,
            next(cell for cell in cells if not is_number(cell)),
        )


def _are_codes(cells: list[Any]) -> bool:
    """Such as versions, or postcodes: digits of one length, with leading zeros."""
    texts = [spelling(cell) for cell in cells]
    if are_versions(set(texts)):
        return True
    padded = [text for text in texts if re.fullmatch(r"0\d+", text)]
    return len(padded) > 1 and sum(len(text) == len(padded[0]) for text in texts) >= 0.95 * len(texts)


def _decimal_mark(cells: list[Any], context: Context) -> str:
    table = context.table
    if mark := table.reading.decimal or decimal_mark(cells, context.where):
        return mark
    doubtful = [cell for cell in cells if is_doubtful(cell)]
    has_points = bool(doubtful) and "." in doubtful[0]
    if not doubtful or (has_points and len(doubtful) < _FEWEST_TO_DOUBT and table.decimal != ","):
        return table.decimal or "."
    # Decimals are written for every number or for none, so 950 beside 1.200 speaks for thousands.
    has_hundreds = sum(type(cell) is int and 100 <= cell < 1000 for cell in cells) > 0
    if table.decimal and not (has_points and has_hundreds and table.decimal == "."):
        return table.decimal
    if not has_points and table.separator == ",":  # where commas are decimal, something else separates cells
        return "."
    raise InputError(
        f"{context.where} has {doubtful[0]!r}, whose mark may be for thousands or decimals. "
        "Say which mark is the decimal one, with --decimal or read_table(decimal=...)."
    )


def as_date(values: Values, context: Context, is_asked: bool) -> Date | None:
    cells = [cell for cell in values.counts if not is_mark(cell)]
    family = context.declared.family
    order = context.table.reading.date_order
    if family in MOMENTS + SPANS:
        pattern: str | None = SPAN if family in SPANS else "%Y-%m-%d"
    elif all(_COMPACT_DATE.fullmatch(spelling(cell)) for cell in cells):
        pattern = COMPACT
    else:
        pattern = (
            find_pattern(list(map(spelling, cells)), order, context.where)
            if isinstance(cells[0], str) or is_asked
            else None
        )
    if pattern is None:
        if is_asked:
            raise InputError(f"{context.where} has {cells[0]!r}, which is not a date or a time that can be read")
        return None
    times = as_times(list(map(spelling, cells)), pattern, order)
    known = times[~np.isnat(times)]
    unit = largest_unit(known)
    if pattern.endswith("%Y-%m-%d"):
        pattern += _CLOCKS.get(unit, " %H:%M:%S.%f")
    is_within_a_day = is_span(pattern) and ((known >= np.timedelta64(0, "D")) & (known < np.timedelta64(1, "D"))).all()
    fields = _fields(cells, in_units(times, unit), values, context, "dates", is_asked)
    return Date(**fields, unit=unit, pattern=pattern, is_time_of_day=bool(is_within_a_day and family != "duration"))


def _fields(
    cells: list[Any], numbers: np.ndarray, values: Values, context: Context, what: str, is_asked: bool
) -> dict[str, Any]:
    """In a column whose kind was asked for, a cell that cannot be read is one that the model does not know."""
    is_read = np.isfinite(numbers)
    words = [cell for cell, own in zip(cells, is_read, strict=True) if not own]
    faults = [word for word in words if not _is_a_word(word, values.counts[word])] or words[_MOST_WORDS:]
    if (faults and not is_asked) or not is_read.any():
        raise _fault((faults or words or [""])[0], context, what)
    words = [word for word in words if _is_a_word(word, values.counts[word])][:_MOST_WORDS]
    order = np.argsort(numbers[is_read])
    distinct = numbers[is_read][order]
    ends = np.cumsum(np.array([values.counts[cell] for cell in cells])[is_read][order])
    size = int(min(ends[-1], _MOST_NUMBERS_KEPT))
    sample = distinct[np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)]
    extremes = distinct[[0, -1]]
    if values.is_sampled:  # the true ones may lie far out
        extremes = extremes + np.ptp(extremes) * np.array([-10, 10]) * [extremes[0] < 0, 1]
    (summary,) = summarise(
        sample[None], extremes[None], round(values.total) + values.missing, values.rows_of_one_person
    )
    unmarked = sum(count for cell, count in values.counts.items() if is_mark(cell))
    missing = values.missing + round(unmarked)
    return summary._asdict() | {"words": tuple(map(spelling, words)), "missing": missing, "type": context.declared}


def _is_a_word(cell: Any, count: float) -> bool:
    """A bound, a sign such as a dash, or a word that repeats is meant. A stray word or a unit is a fault."""
    text = spelling(cell)
    if is_bound(text) or not any(map(str.isalnum, text)):
        return True
    return count > 1 and not re.search(r"\d", text) and text.lstrip("-").casefold() != "inf"


def _fault(cell: Any, context: Context, what: str) -> InputError:
    table = context.table
    done = 0
    where = "a row"
    for block in table.blocks([context.place]):
        texts = list(map(spelling, block[context.place].to_list()))
        if spelling(cell) in texts:
            where = table.where(block, texts.index(spelling(cell)), done)
            break
        done += block.rows
    return InputError(
        f"{context.where} holds {what}, but {where} has {cell!r}. If that means no value, say so with --missing; "
        "or give the column's kind with --column, and any such cells will be passed over."
    )
