"""In a table with several rows for each person: how many, and which other columns would tell who they are."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from thalweg.schema.columns import Column, Identifier
from thalweg.schema.measuring import Values
from thalweg.schema.personal import PERSONAL
from thalweg.tables.cells import Cells
from thalweg.tables.numbers import is_mark
from thalweg.tables.spelling import spelling, words_of
from thalweg.tables.table import FEW_NUMBERS, Table

_NAME_OF_A_BIRTH_DATE = re.compile(r"\b(d ?o ?b|birth ?(date|day)|date of birth|geburtsdatum|date de naissance)\b")
_FEWEST_REPEATS = 20  # rows whose key came before; fewer may agree by chance
_MOST_SHARE_CHANGED = 0.2  # of those rows, since people move and typists slip
_FEWEST_VALUES_TO_A_KEY = 0.9  # a few people share an address, where many shops share a town


def tells_people_apart(name: str, left_out: Column | None, values: Values) -> bool:
    """A date of birth is modelled, but the rows that share one are mostly one person's."""
    if len(values.counts) <= FEW_NUMBERS:
        return False
    if left_out is None:
        return _NAME_OF_A_BIRTH_DATE.search(words_of(name)) is not None
    return isinstance(left_out, Identifier) or left_out.summary() in PERSONAL


def rows_of_one_person(keys: Mapping[int, Values]) -> float:
    """The most that any has."""
    return max((max(key.counts.values()) for key in keys.values() if not key.is_sampled), default=1)


def stand_ins(table: Table, keys: Mapping[int, Values], categories: Sequence[int]) -> dict[int, int]:
    """For each category that goes about one to one with a key, that key. The first block of rows decides."""
    repeated = [place for place, key in keys.items() if not key.are_distinct]
    if not repeated or not categories:
        return {}
    places = [*repeated, *categories]
    block = next(table.blocks(places))
    codes = {place: _codes(block[place]) for place in places}
    return {
        category: key
        for key in reversed(repeated)
        for category in categories
        if category != key and _go_together(codes[key], codes[category])
    }


def _codes(cells: Cells) -> np.ndarray:
    """-1 for no value."""
    values, codes = cells.coded()
    is_blank = np.array([not spelling(value) or is_mark(value) for value in values])
    return np.where(is_blank[codes], -1, codes.astype(np.int64))


def _go_together(key: np.ndarray, other: np.ndarray) -> bool:
    is_known = (key >= 0) & (other >= 0)
    key = key[is_known]
    other = other[is_known]
    keys = len(np.unique(key))
    repeats = len(key) - keys
    if repeats < _FEWEST_REPEATS or len(np.unique(other)) < _FEWEST_VALUES_TO_A_KEY * keys:
        return False
    changes = len(np.unique(key * (other.max() + 1) + other)) - keys
    return changes <= _MOST_SHARE_CHANGED * repeats
