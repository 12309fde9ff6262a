"""Columns as rules speak of them, and the limits that rules set on a cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thalweg.schema.amounts import Amount
from thalweg.schema.categories import Ordinal
from thalweg.schema.coding import Coder
from thalweg.schema.columns import Modelled
from thalweg.schema.schema import Schema
from thalweg.schema.values import Values

_SLACK = 1e-6  # of a step, for rounding errors


@dataclass
class Limits:
    """On one column's cell, in each of some rows."""

    low: np.ndarray  # on its number, as `Values` has it; equal to `high` where the number is fixed
    high: np.ndarray
    allowed: np.ndarray  # (rows, states)
    blank: np.ndarray  # 1 where it must be, -1 where it must not, and otherwise 0

    def taken(self, rows: np.ndarray) -> "Limits":
        return Limits(self.low[rows], self.high[rows], self.allowed[rows], self.blank[rows])

    def narrow(self, low: np.ndarray | float, high: np.ndarray | float) -> None:
        """NaN sets no limit. Where limits contradict each other, the earlier ones hold."""
        raised = np.fmin(np.fmax(self.low, low), self.high)
        self.high = np.fmax(np.fmin(self.high, high), self.low)
        self.low = raised

    def allow(self, allowed: np.ndarray) -> None:
        both = self.allowed & allowed
        self.allowed = np.where(both.any(axis=1, keepdims=True), both, self.allowed)


@dataclass(frozen=True, eq=False)
class Measures:
    """A column's amount is its number or, for an ordinal of numbers, the value of its level."""

    schema: Schema
    coder: Coder

    def column(self, position: int) -> Modelled:
        return self.schema[self.schema.used[position]]

    def label(self, position: int) -> str:
        return self.schema.labels[self.schema.used[position]]

    @cached_property
    def _ordinals(self) -> dict[int, np.ndarray]:
        columns = {position: self.column(position) for position in self.coder.scales}
        return {p: c.amounts for p, c in columns.items() if isinstance(c, Ordinal) and c.amounts is not None}

    @cached_property
    def with_amounts(self) -> list[int]:
        return [p for p in self.coder.scales if p in self._ordinals or isinstance(self.column(p), Amount)]

    def amounts(self, values: Values, position: int) -> np.ndarray:
        numbers = values.numbers[:, position]
        if position not in self._ordinals:
            return numbers
        return np.where(np.isnan(numbers), np.nan, self._ordinals[position][np.nan_to_num(numbers).astype(int)])

    def extent(self, position: int) -> tuple[float, float]:
        """The least and the greatest amount that is drawn."""
        if position in self._ordinals:
            return self._ordinals[position][0], self._ordinals[position][-1]
        scale = self.coder.scales[position]
        low, high = scale.numbers_of(np.array([scale.least, scale.greatest]))
        return low, high

    def narrow(self, limits: Limits, position: int, low: np.ndarray, high: np.ndarray) -> None:
        """To these amounts. An ordinal that has no level between them gets the nearest."""
        if position in self._ordinals:
            amounts = self._ordinals[position]
            nearest = np.searchsorted((amounts[1:] + amounts[:-1]) / 2, np.fmax(low, high))
            first = np.where(np.isnan(low), np.nan, np.searchsorted(amounts, low - _SLACK))
            last = np.where(np.isnan(high), np.nan, np.searchsorted(amounts, high + _SLACK) - 1)
            low, high = np.where(first > last, nearest, [first, last])
        limits.narrow(low, high)

    def fix(self, limits: Limits, position: int, cells: np.ndarray) -> None:
        """To these cells, as `Values.plain` has them. NaN leaves one free."""
        if position in self.coder.scales:
            limits.narrow(cells, cells)
        else:
            limits.allow(np.isnan(cells)[:, None] | (cells[:, None] == np.arange(limits.allowed.shape[1])))

    def no_limits(self, position: int, rows: int) -> Limits:
        ends = np.full((2, rows), [[-np.inf], [np.inf]])
        if isinstance(column := self.column(position), Ordinal):
            ends[:] = [[0], [column.size - 1]]
        return Limits(ends[0], ends[1], np.ones((rows, self.coder.states[position]), bool), np.zeros(rows, np.int8))

    def counts_within(self, limits: Limits, position: int) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest count to draw: within the limits and, as far as they allow, the usual range."""
        scale = self.coder.scales[position]
        least = np.ceil(limits.low / scale.step - _SLACK) - scale.origin
        greatest = np.maximum(least, np.floor(limits.high / scale.step + _SLACK) - scale.origin)
        return np.clip(scale.least, least, greatest), np.clip(scale.greatest, least, greatest)

    def numbers_within(self, counts: np.ndarray, limits: Limits, position: int) -> np.ndarray:
        """At the column's precision, unless a limit fixes more digits."""
        column = self.column(position)
        scale = self.coder.scales[position]
        numbers = scale.numbers_of(np.rint(counts))
        if isinstance(column, Amount) and column.decimals <= 20:
            numbers = scale.with_all_digits(numbers.round(column.decimals) + 0.0)
        return numbers.clip(limits.low, limits.high)
