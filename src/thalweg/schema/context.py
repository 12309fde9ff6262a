"""What a column's cells are to be read with, and what new cells are to look like."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from thalweg.tables.declared import Declared
from thalweg.tables.numbers import is_mark, is_number
from thalweg.tables.spelling import MISSING, NO, YES, folded, spelling
from thalweg.tables.table import Table

_MOSTLY = 0.8  # real columns have a few odd cells


class Marks(NamedTuple):
    """The cells that stand for no value, besides empty ones."""

    texts: frozenset[str]
    are_stated: bool

    @classmethod
    def of(cls, *lists: Sequence[str] | str | None) -> "Marks":
        stated = [[marks] if isinstance(marks, str) else marks for marks in lists if marks is not None]
        texts = [spelling(str(mark)) for marks in stated or [MISSING] for mark in marks]
        return cls(frozenset(texts), bool(stated))

    @property
    def numbers(self) -> list[float]:
        return [float(text) for text in self.texts if re.fullmatch(r"-?(\d+(\.\d+)?|inf)", text)]

    def cover(self, cell: Any, others: tuple[Any, ...]) -> bool:
        """Whether the cell is missing, in a column that has these other values."""
        text = spelling(cell)
        if self.are_stated or not text:
            return not text or text in self.texts
        if text in self.texts:
            return not _is_a_code_among(text, others)
        return is_mark(text) and _are_numbers(others)


NO_MARKS = Marks(frozenset(), are_stated=True)


@lru_cache(maxsize=1 << 10)
def _is_a_code_among(mark: str, others: tuple[Any, ...]) -> bool:
    """Such as the region NA, beside EU and SA."""
    codes = [text for other in others if (text := spelling(other)) and text != mark and folded(text) not in YES + NO]
    alike = sum(len(code) == len(mark) and code.isalpha() and code.isupper() for code in codes)
    return mark.isalpha() and mark.isupper() and len(mark) <= 3 and alike >= _MOSTLY * len(codes) > 0


@lru_cache(maxsize=1 << 10)
def _are_numbers(values: tuple[Any, ...]) -> bool:
    known = [value for value in values if not is_mark(value)]
    return sum(map(is_number, known)) >= _MOSTLY * len(known) > 0


@dataclass(frozen=True)
class Context:
    """One column of a table."""

    table: Table
    place: int
    table_marks: Marks

    @property
    def declared(self) -> Declared:
        return self.table.types[self.place]

    @property
    def marks(self) -> Marks:
        """A declared category is a value, whatever it is called, unless the user says otherwise."""
        return NO_MARKS if self.declared.is_category and not self.table_marks.are_stated else self.table_marks

    @property
    def name(self) -> str:
        return self.table.labels[self.place]

    @property
    def where(self) -> str:
        return f"{self.table.source}, column {self.name!r},"


class Style(NamedTuple):
    """Of a column that is to get new cells. One of text also shows how it writes its numbers or dates."""

    declared: Declared
    examples: Sequence[Any] = ()
    context: Context | None = None

    @property
    def is_text(self) -> bool:
        return self.context is not None and self.declared.family in ("untyped", "string")
