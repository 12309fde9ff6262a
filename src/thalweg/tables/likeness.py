"""How unlike the other rows of a table one row is. That is how titles, headers and notes are told from data."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from thalweg.tables.numbers import is_bound, is_mark, readings
from thalweg.tables.scanning import Row
from thalweg.tables.spelling import NO, YES, folded

_MOST_COLUMNS, _MOST_CELLS = 60, 2400  # enough to judge by
_MOSTLY = 0.8
_FEWEST_TO_BE_CLOSED, _NEW_VALUE_CHANCE = 8, 0.1  # by Good and Turing, that chance is the share of cells seen once


class _Cell(NamedTuple):
    key: str
    is_value: bool  # a number, a bound or an answer
    is_year: bool
    stem: str  # "p9" for "P007"; empty if it has no digit
    shape: str  # "a9" for that


@lru_cache(maxsize=1 << 13)
def _examined(text: str) -> _Cell:
    key = folded(text)
    is_value = key in YES or key in NO or bool(readings(text)) or is_bound(text)
    stem = re.sub(r"\d+", "9", key) if re.search(r"\d", key) else ""
    return _Cell(key, is_value, re.fullmatch(r"(19|20)\d\d", key) is not None, stem, re.sub(r"[^\W\d]+", "a", stem))


class Likeness(NamedTuple):
    """How many of a row's cells are of each sort. A column of varied words tells nothing, and is not counted."""

    usual: int
    new: int  # a value that its column does not have elsewhere, though it has few
    foreign: int  # a word among numbers, dates or codes

    @property
    def votes(self) -> int:
        return self.usual + self.new + self.foreign

    @property
    def strangeness(self) -> float | None:
        return 1 - self.usual / self.votes if self.votes else None


def likeness(row: Row, others: Sequence[Row]) -> Likeness:
    cells = row.cells[:_MOST_COLUMNS]
    others = others[: _MOST_CELLS // len(cells)]
    skips_numbers = _numbers_label_columns(cells)
    votes = Counter[str | None]()
    for place, text in enumerate(cells):
        if not text or (skips_numbers and readings(text)):
            continue
        if is_mark(text):
            votes["usual"] += 1
            continue
        texts = [other.cells[place] for other in others if place < len(other.cells)]
        if column := [_examined(text) for text in texts if not is_mark(text)]:
            votes[_vote(_examined(text), column)] += 1
    return Likeness(votes["usual"], votes["new"], votes["foreign"])


def _vote(cell: _Cell, column: list[_Cell]) -> str | None:
    def mostly(count: int) -> bool:
        return count >= _MOSTLY * len(column)

    seen = Counter(other.key for other in column)
    once = sum(times == 1 for times in seen.values())
    is_closed = len(column) >= _FEWEST_TO_BE_CLOSED and once <= _NEW_VALUE_CHANCE * len(column)
    if mostly(sum(other.is_value for other in column)):
        is_a_letter_among_numbers = cell.key.isalpha() and not any(
            c.is_value and c.key.isalpha() for c in column
        )  # such as y or t
        if not cell.is_value or is_a_letter_among_numbers:
            return "usual" if seen[cell.key] > 1 else "foreign"
        is_stray_year = cell.is_year and mostly(sum(not other.is_year for other in column))
        return "new" if cell.key not in seen and (is_closed or is_stray_year) else "usual"
    if cell.key in seen:
        return "usual"
    if mostly(sum(bool(other.shape) for other in column)) and not is_closed:
        if not cell.shape:
            return "foreign"
        if len({other.stem for other in column}) == 1 and len(column) >= _FEWEST_TO_BE_CLOSED:
            return "usual" if cell.stem == column[0].stem else "new"
        return "usual" if any(other.shape == cell.shape for other in column) else None
    return "new" if is_closed else None


def _numbers_label_columns(cells: list[str]) -> bool:
    """Whether the numbers of a row rise or fall in even steps, as years and wavelengths do in a header."""
    numbers = [next(iter(found.values())) for cell in cells if (found := readings(cell))]
    steps = [after - before for before, after in pairwise(numbers)]
    if len(steps) < 2 or len(numbers) == len([cell for cell in cells if cell]):
        return False
    return steps[0] != 0 and all(abs(step - steps[0]) <= 0.05 * abs(steps[0]) for step in steps)
