"""Columns with a probability for each of their values."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from thalweg.schema.columns import ABSENT, UNSEEN, Modelled
from thalweg.schema.context import Context, Marks, Style
from thalweg.tables.cells import Cells
from thalweg.tables.numbers import is_doubtful, is_number, readings
from thalweg.tables.spelling import NO, YES, folded, spelling
from thalweg.tables.times import SPAN, patterns_of, read_time

_VALUES_SHOWN = 6  # so that a column fits on a line
_BOTH_ANSWERS = {"0": "1", "no": "yes", "false": "true"}


@lru_cache(maxsize=1 << 16, typed=True)
def _meaning(cell: Any) -> Any:
    """What is left of a value after a spreadsheet or pandas has had it: 007 is 7, 2.50 is 2.5, and a date any way."""
    text = spelling(cell)
    if is_number(text) and not is_doubtful(text) and not re.search(r"\d{16}", text):
        return (
            float(f"{next(iter(readings(text).values())):.7g}")
            if re.search(r"\.\d{7}", text)
            else next(iter(readings(text).values()))
        )
    if re.fullmatch(r"-?\d+\.\d+", text):
        return float(text)
    if patterns_of(text) and (time := read_time(text, "%Y-%m-%d") or read_time(text, SPAN)) is not None:
        return time
    return folded(text)


@lru_cache(maxsize=1 << 8, typed=True)
def _lookups(*levels: Any) -> tuple[dict[str, int], dict[Any, int]]:
    """By spelling, and by meaning where that is clear. The columns of a wide table are much alike."""
    exact = {spelling(level): number for number, level in enumerate(levels)}
    times = Counter(map(_meaning, levels))
    loose = {_meaning(level): number for number, level in enumerate(levels) if times[_meaning(level)] == 1}
    if len(levels) == 2 and folded(levels[0]) in ("", *NO) and (folded(levels[1]) in YES or levels[0] is None):
        loose = dict.fromkeys(map(_meaning, NO), 0) | dict.fromkeys(map(_meaning, YES), 1) | loose
    return exact, loose


@dataclass(frozen=True, kw_only=True)
class Categorical(Modelled):
    kind: ClassVar[str] = "categorical"
    levels: tuple[Any, ...]

    @classmethod
    def of(cls, counts: dict[Any, float], missing: int, context: Context) -> Self:
        """The commonest value comes first, since level 0 sets no bit."""
        return cls._with(sorted(counts, key=lambda level: (-counts[level], spelling(level))), missing, context)

    @classmethod
    def _with(cls, levels: list[Any], missing: int, context: Context) -> Self:
        declared = context.declared
        if declared.categories:
            own = set(map(spelling, levels))
            declared = replace(declared, categories=tuple(c for c in declared.categories if spelling(c) in own))
        return cls(levels=tuple(levels), missing=missing, type=declared)

    @property
    def size(self) -> int:
        return len(self.levels)

    @cached_property
    def _by_text(self) -> tuple[dict[str, int], dict[Any, int]]:
        return _lookups(*self.levels)

    def level_of(self, cell: Any, marks: Marks) -> int:
        exact, loose = self._by_text
        if (level := exact.get(spelling(cell))) is not None:
            return level
        return ABSENT if marks.cover(cell, self.levels) else loose.get(_meaning(cell), UNSEEN)

    def encode(self, cells: Cells, context: Context) -> np.ndarray:
        values, codes = cells.coded()
        marks = context.marks
        return np.array([self.level_of(value, marks) for value in values], np.int16).take(codes)

    def decode(self, levels: np.ndarray, rng: np.random.Generator | None, style: Style) -> Cells:
        values = [*self.levels, None]
        if style.is_text:  # as this file spells them, where it does
            assert style.context is not None
            spellings = {self.level_of(cell, style.context.marks): cell for cell in reversed(style.examples) if cell}
            values = [
                str(spellings[level]).strip() if level in spellings else value for level, value in enumerate(values)
            ]
        return Cells(values, np.where(levels < 0, self.size, levels))

    def describe(self, level: int) -> str:
        return "(blank)" if self.levels[level] is None else str(self.levels[level])

    def summary(self) -> str:
        shown = ", ".join(self.describe(level)[:20] for level in range(min(self.size, _VALUES_SHOWN)))
        return shown + (f", ... ({self.size} in all)" if self.size > _VALUES_SHOWN else "")

    def is_sound(self) -> bool:
        are_values = all(level is None or isinstance(level, str | int | float) for level in self.levels)
        return isinstance(self.levels, tuple) and are_values and 0 < self.size < 2**15


@dataclass(frozen=True, kw_only=True)
class Binary(Categorical):
    """Two values, with "no" first if one is that. In a tick box the first is None: a blank is an answer there."""

    kind: ClassVar[str] = "binary"

    @classmethod
    def of(cls, counts: dict[Any, float], missing: int, context: Context) -> Self:
        answers = sorted(counts, key=lambda level: folded(level) in YES)
        if len(answers) == 2 and folded(answers[0]) in NO and folded(answers[1]) in YES:
            return cls._with(answers, missing, context)
        if len(answers) == 1 and not context.declared.is_category and (both := _both_answers(answers[0])):
            return cls._with(both, missing, context)
        return super().of(counts, missing, context)

    @classmethod
    def tick_box(cls, tick: Any, missing: int, context: Context) -> Self:
        return cls._with([None, tick], missing, context)


def _both_answers(only: Any) -> list[Any] | None:
    """Even if only one was ever given. A single letter proves nothing: F may stand for female."""
    for no, yes in _BOTH_ANSWERS.items():
        if folded(only) in (no, yes):
            word = yes if folded(only) == no else no
            if not isinstance(only, str):
                other: Any = type(only)(not only)
            else:
                other = _in_the_case_of(only, word)
            return [only, other] if folded(only) == no else [other, only]
    return None


def _in_the_case_of(example: str, word: str) -> str:
    if example.isupper():
        return word.upper()
    return word.title() if example.istitle() else word


def is_an_answer(value: Any) -> bool:
    return _both_answers(value) is not None


@dataclass(frozen=True, kw_only=True)
class Ordinal(Categorical):
    """Values that have an order: as declared, or else by size, or else alphabetical."""

    kind: ClassVar[str] = "ordinal"

    @classmethod
    def of(cls, counts: dict[Any, float], missing: int, context: Context) -> Self:
        declared = {spelling(category): rank for rank, category in enumerate(context.declared.categories)}

        def rank(level: Any) -> tuple[Any, ...]:
            meaning = _meaning(level)
            return declared.get(spelling(level), 0), type(meaning).__name__, meaning, spelling(level)

        return cls._with(sorted(counts, key=rank), missing, context)

    @cached_property
    def amounts(self) -> np.ndarray | None:
        """Its values, if they are numbers."""
        meanings = list(map(_meaning, self.levels))
        are_numbers = all(isinstance(meaning, float) for meaning in meanings)
        return np.array(meanings) if are_numbers and not self.type.is_category else None


BIT = Binary(levels=(0, 1))
