"""One column of a schema: its values, or its bins."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.tables.spelling import NO, YES, folded, loosely, spelling

KINDS = ("id", "binary", "categorical", "numeric", "ignored")
ABSENT, UNSEEN = -1, -2  # in place of a level


@dataclass(frozen=True)
class Column:
    """`levels` are its values or, for a numeric column, the middle value of each bin."""

    kind: str
    levels: tuple[Any, ...] = ()
    lows: tuple[float, ...] = ()  # the least and the greatest number seen in each bin
    highs: tuple[float, ...] = ()
    decimals: int = 0
    missing: int = 0  # how many cells were, in training
    type: str = ""  # in a data frame: "category", "ordered", "date", or the unit of a time
    categories: tuple[Any, ...] = ()  # as that frame declared them

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """A spelling in another letter case, or another word for yes, will do if that is clear."""
        exact = {spelling(level): number for number, level in enumerate(self.levels)}
        times = Counter(map(loosely, exact))
        loose = {loosely(text): number for text, number in exact.items() if times[loosely(text)] == 1}
        keys = list(map(folded, self.levels))
        if len(keys) == 2 and keys[0] in NO and keys[1] in YES:
            loose |= dict.fromkeys(NO, 0) | dict.fromkeys(YES, 1)
        return loose | exact

    def level_of(self, cell: Any, missing: frozenset[str]) -> int:
        if type(cell) is str and cell in self.levels[:8]:
            return self.levels.index(cell)
        found = self._numbers.get(spelling(cell), self._numbers.get(loosely(cell)))
        return found if found is not None else ABSENT if folded(cell) in missing else UNSEEN

    def bins_of(self, numbers: np.ndarray) -> np.ndarray:
        """A number that lies further outside the known range than that is wide counts as unseen."""
        lows, highs = np.array(self.lows), np.array(self.highs)
        edges, span = highs[:-1] / 2 + lows[1:] / 2, highs[-1] - lows[0]
        bins = np.less.outer(edges, numbers).sum(axis=0, dtype=np.int16)  # with so few edges, faster than a search
        return np.where((numbers >= lows[0] - span) & (numbers <= highs[-1] + span), bins, UNSEEN)

    def drawn(self, bins: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Numbers from within the bins, written as finely as the column was."""
        half = 0.4999 * 10.0**-self.decimals
        lows, highs = np.array(self.lows)[bins], np.array(self.highs)[bins]
        numbers = np.round(rng.uniform(lows - half, highs + half), self.decimals).clip(lows, highs)
        return (
            numbers.astype(np.int64) if not self.decimals and np.abs(self.lows + self.highs).max() < 2**53 else numbers
        )

    def describe(self, level: int) -> str:
        if self.lows and self.lows[level] < self.highs[level]:
            return f"{self.lows[level]:g} to {self.highs[level]:g}"
        return str(self.levels[level])

    def summary(self) -> str:
        if self.kind == "numeric":
            return f"{len(self.levels)} bins from {self.lows[0]:g} to {self.highs[-1]:g}"
        shown = ", ".join(str(level)[:20] for level in self.levels[:6])
        return shown + (f", ... ({len(self.levels)} in all)" if len(self.levels) > 6 else "")


BIT = Column("binary", (0, 1))


def column_from(stored: dict[str, Any] | None) -> Column:
    if stored is None:
        return BIT
    lows, highs = (tuple(map(float, stored[name])) for name in ("lows", "highs"))
    in_a_frame = str(stored.get("type", "")), tuple(stored.get("categories", ()))
    counts = int(stored["decimals"]), int(stored["missing"])
    column = Column(stored["kind"], tuple(stored["levels"]), lows, highs, *counts, *in_a_frame)
    bins = len(column.levels) * (column.kind == "numeric")
    is_sound = column.kind in KINDS and bins == len(lows) == len(highs) and np.isfinite(lows + highs).all()
    if (
        not is_sound
        or not 0 <= column.decimals <= 300
        or not all(isinstance(v, str | int | float) for v in column.levels + column.categories)
    ):
        raise ValueError("a column of the schema is not sound")
    return column
