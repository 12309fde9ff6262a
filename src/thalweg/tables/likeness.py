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

# Enough to judge by.
MOST_COLUMNS = 60
_MOST_CELLS = 2400
_MOSTLY = 0.8  # real columns have a few odd cells
# By Good and Turing, that chance is the share of cells seen once.
_FEWEST_TO_BE_CLOSED = 8
_NEW_VALUE_CHANCE = 0.1


class _Cell(NamedTuple):
    key: str
    is_value: bool  # a number, a bound or an answer
    number: float | None
    is_year: bool
    stem: str  # "p9" for "P007"; empty if it has no digit
    shape: str  # "a9" for that


@lru_cache(maxsize=1 << 13)
def _examined(text: str) -> _Cell:
    key = folded(text)
    number = next(iter(readings(text).values()), None)
    is_value = key in YES or key in NO or number is not None or is_bound(text)
    is_year = re.fullmatch(r"(19|20)\d\d", key) is not None
    stem = re.sub(r"\d+", "9", key) if re.search(r"\d", key) else ""
    return _Cell(key, is_value, number, is_year, stem, re.sub(r"[^\W\d]+", "a", stem))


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


def has_values(row: Row) -> bool:
    """Numbers or answers, which a header has none of."""
    return any(_examined(text).is_value for text in row.cells[:MOST_COLUMNS])


def likeness(row: Row, others: Sequence[Row]) -> Likeness:
    cells = row.cells[:MOST_COLUMNS]
    others = others[: _MOST_CELLS // len(cells)]
    steps = _steps(cells)
    are_even = bool(steps) and steps[0] != 0 and all(abs(step - steps[0]) <= 0.05 * abs(steps[0]) for step in steps)
    are_rising = bool(steps) and min(steps) > 0
    votes = Counter[str | None]()
    for place, text in enumerate(cells):
        if not text:
            continue
        if is_mark(text):
            votes["usual"] += 1
            continue
        texts = [other.cells[place] for other in others if place < len(other.cells)]
        cell = _examined(text)
        column = [_examined(text) for text in texts if not is_mark(text)]
        if (are_even or are_rising) and _lies_apart(cell, column):
            votes["new"] += 1
        elif column and not (are_even and cell.number is not None) and not _is_a_tick(cell, column, "" in texts):
            votes[_vote(cell, column)] += 1
    return Likeness(votes["usual"], votes["new"], votes["foreign"])


def _lies_apart(cell: _Cell, column: list[_Cell]) -> bool:
    """A year above other numbers, or a number further from its column's than they are from each other."""
    numbers = [other.number for other in column if other.number is not None]
    if cell.number is None or len(numbers) < _FEWEST_TO_BE_CLOSED:
        return False
    if cell.is_year and sum(not other.is_year for other in column) >= _MOSTLY * len(column):
        return True
    spread = max(numbers) - min(numbers)
    return not min(numbers) - spread <= cell.number <= max(numbers) + spread


def _is_a_tick(cell: _Cell, column: list[_Cell], has_blanks: bool) -> bool:
    """It tells nothing, since survey tools write a box's label both in the header and as its tick."""
    return has_blanks and not cell.is_value and all(other.key == cell.key for other in column)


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
            return "usual" if cell.key in seen else "foreign"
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


def _steps(cells: list[str]) -> list[float]:
    """Between a row's numbers, if it has a word and several. In a header they are years, doses or wavelengths."""
    numbers = [number for cell in cells if (number := _examined(cell).number) is not None]
    steps = [after - before for before, after in pairwise(numbers)]
    return steps if len(steps) > 1 and len(numbers) < len(cells) - cells.count("") else []
