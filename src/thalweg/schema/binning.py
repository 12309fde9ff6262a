"""Bins for a column of numbers, from one pass over its blocks."""

import numpy as np

from thalweg.core.errors import InputError
from thalweg.schema.columns import Column
from thalweg.schema.schema import Schema
from thalweg.tables.table import Block, Table

_MOST_NUMBERS_KEPT = 60_000


class Amounts:
    """An even sample of one column's numbers, with the least and the greatest."""

    def __init__(self, table: Table, place: int, blank: Schema) -> None:
        self._table, self._place, self._blank = table, place, blank
        self._kept, self._stride, self._extremes, self._rows, self._absent = np.empty(0), 1, list[float](), 0, 0

    def add(self, block: Block) -> None:
        table, place = self._table, self._place
        numbers, absent = self._blank.numbers(block, table, place)
        for row in np.flatnonzero(~(np.isfinite(numbers) | absent))[:1].tolist():
            raise InputError(
                f"{table.source}, column {table.labels[place]!r}, holds numbers, but row {self._rows + row + 1} has "
                f"{block[place].series()[row]!r}. If that means no value, say so with --missing; or give the column "
                "another kind with --column."
            )
        numbers, seen = numbers[~absent] if absent.any() else numbers, self._rows - self._absent
        self._kept = np.concatenate([self._kept, numbers[-seen % self._stride :: self._stride]])
        while len(self._kept) > _MOST_NUMBERS_KEPT:
            self._kept, self._stride = self._kept[::2].copy(), 2 * self._stride
        self._extremes += [numbers.min(), numbers.max()] if len(numbers) else []
        self._rows, self._absent = self._rows + block.rows, self._absent + block.rows - len(numbers)

    def binned(self) -> Column:
        """Bins of about equal counts. Far outliers get bins of their own, so that they show as unusual."""
        values = np.sort(np.append(self._kept, [min(self._extremes), max(self._extremes)] * (self._stride > 1)))
        count, last = int(np.clip(round(self._rows ** (1 / 3)), 4, 16)), len(values) - 1
        cuts = values[np.arange(1, count) * last // count]
        low, high = np.interp([0.02 * last, 0.98 * last], np.arange(len(values)), values)
        spikes = cuts[:-1][np.diff(cuts) == 0]  # a value as common as a bin is one
        cuts = np.concatenate([cuts, np.nextafter(spikes, -np.inf), [2 * low - high, 2 * high - low]])
        edges = np.unique([0, *np.searchsorted(values, cuts, "right"), len(values)])
        firsts, ends, decimals = edges[:-1], edges[1:], _decimals(values)
        middles = tuple(round(middle, decimals or None) for middle in values[(firsts + ends) // 2].tolist())
        lows, highs = (tuple(values[places].tolist()) for places in (firsts, ends - 1))
        return Column("numeric", middles, lows, highs, decimals, self._absent)


def _decimals(values: np.ndarray) -> int:
    """How finely they are written; or else seven digits of the largest."""
    for decimals in range(9):
        if all((abs(part.round(decimals) - part) <= 1e-7 * abs(part)).all() for part in (values[::64], values)):
            return decimals
    return int(np.clip(6 - np.floor(np.log10(np.abs(values).max())), 0, 300))
