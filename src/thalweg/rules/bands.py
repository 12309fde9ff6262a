"""A category says in which band a number lies, as an age group does, or a flag for any rain."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.amounts import Amount, Numeric
from thalweg.schema.values import Values

_MOST_BANDS = 30  # people make far fewer
_ROWS_FOR_A_GLANCE = 400  # most false rules break within so many
_MOST_STRAYS_AT_A_GLANCE = 10  # a true one, with its exceptions, seldom has more
# Classes that merely overlap a little do so beside the cut, where mistakes lie anywhere.
_SHARE_BESIDE_A_CUT = 0.02  # of the rows, on either side
_EXCEPTIONS_TO_A_NEAR_MISS = 4


@dataclass(frozen=True)
class Bands(Rule):
    """The first column's numbers from each cut up to the next go with one level of the second."""

    levels: tuple[int, ...]  # from the lowest band up
    cuts: tuple[float, ...]  # halfway between two steps

    def _levels(self, values: Values) -> np.ndarray:
        """Those that the numbers call for, or NaN."""
        numbers = values.numbers[:, self.columns[0]]
        return np.where(np.isnan(numbers), np.nan, np.array(self.levels)[np.searchsorted(self.cuts, numbers)])

    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        return np.abs(self._levels(values) - values.plain(self.columns[1])) > 0

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        if column == self.columns[1]:
            measures.fix(limits, column, self._levels(values))
            return
        number = measures.column(column)
        assert isinstance(number, Numeric)
        cuts = np.array(self.cuts)
        lows = np.append(np.nan, number.on_steps(cuts + number.step / 2))
        highs = np.append(number.on_steps(cuts - number.step / 2), np.nan)
        is_in_band = values.plain(self.columns[1])[:, None] == self.levels
        band = is_in_band.argmax(axis=1)
        limits.narrow(*np.where(is_in_band.any(axis=1), [lows[band], highs[band]], np.nan))

    def describe(self, measures: Measures) -> str:
        number, category = map(measures.label, self.columns)
        return f"{category} is fixed by the band in which {number} lies"


def find_bands(values: Values, measures: Measures) -> Iterator[Bands]:
    columns = [measures.column(position) for position in range(measures.coder.columns)]
    categories = [p for p, own in enumerate(columns) if not isinstance(own, Amount) and 1 < own.size <= _MOST_BANDS]
    cells = values.plain(categories)
    most_changes = np.array([columns[position].size for position in categories]) + 2 * _MOST_STRAYS_AT_A_GLANCE
    for position, column in enumerate(columns):
        if not isinstance(column, Numeric):
            continue
        numbers = values.numbers[:, position]
        glance = np.flatnonzero(~np.isnan(numbers))[:_ROWS_FOR_A_GLANCE]
        changes = (np.abs(np.diff(cells[glance[np.argsort(numbers[glance])]], axis=0)) > 0).sum(axis=0)
        for place in np.flatnonzero(changes <= most_changes).tolist():
            if found := _verified(numbers, cells[:, place], column):
                yield Bands((position, categories[place]), *found)


def _verified(
    numbers: np.ndarray, cells: np.ndarray, column: Numeric
) -> tuple[tuple[int, ...], tuple[float, ...]] | None:
    """The levels and the cuts."""
    order = np.argsort(numbers)
    order = order[~np.isnan(numbers + cells)[order]]
    numbers = numbers[order]
    levels, owners, sizes = np.unique(cells[order].astype(int), return_inverse=True, return_counts=True)
    rises = 1 + np.flatnonzero(np.diff(numbers) > column.step / 2)
    if len(levels) < 2 or not len(rises):
        return None
    rising = np.argsort([np.median(numbers[owners == owner]) for owner in range(len(levels))])
    bands = np.argsort(rising)[owners]
    # A cut is best where the rows below it most outnumber the strays among them.
    starts = np.array([rises[np.cumsum(np.where(bands < k, 1, -1))[rises - 1].argmax()] for k in range(1, len(levels))])
    strays = np.flatnonzero(np.searchsorted(starts, np.arange(len(bands)), "right") != bands)
    by_chance = len(bands) - (sizes**2).sum() / len(bands)
    if (np.diff(starts) <= 0).any() or len(strays) > most_exceptions(len(bands)):
        return None
    near_misses = np.count_nonzero(np.abs(strays[:, None] - starts).min(axis=1) <= _SHARE_BESIDE_A_CUT * len(bands))
    if not is_evident(by_chance, len(strays)) or _EXCEPTIONS_TO_A_NEAR_MISS * near_misses > len(strays):
        return None
    cuts = tuple(_cut(numbers[start - 1], numbers[start], column.step) for start in starts)
    return tuple(levels[rising].tolist()), cuts


def _cut(below: float, above: float, step: float) -> float:
    """Just under a round number between the two, so that it tells neither."""
    grain = max(1.0, 10 ** np.floor(np.log10((above - below) / step / 2)))
    middle = (np.rint(below / step) + np.rint(above / step)) / 2
    return float((np.ceil(middle / grain) * grain - 0.5) * step)
