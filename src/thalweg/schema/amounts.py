"""Columns whose values lie on a line: numbers, and dates and times."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from thalweg.schema.columns import ABSENT, UNSEEN, Modelled
from thalweg.schema.context import Context, Style
from thalweg.schema.quantiles import normal_shares
from thalweg.tables.cells import Cells
from thalweg.tables.declared import MOMENTS, SPANS
from thalweg.tables.numbers import as_numbers, decimal_mark, is_mark, written_like
from thalweg.tables.spelling import folded, spelling
from thalweg.tables.times import as_times, is_span, patterns_of, written_times

TIME_UNITS = ("M", "D", "h", "m", "s", "ms", "us")
_TAIL_REACH = 2.5  # normal scores past the last knot, as far as draws go
_TAIL_KNOTS = 6  # from which a tail's slope is taken
_CURVE_POINTS = 601  # about a hundredth of a standard deviation apart


class Readings(NamedTuple):
    numbers: np.ndarray  # NaN where a cell is not one
    words: np.ndarray  # for such a cell: the place of its text among the column's words, `ABSENT` or `UNSEEN`


@dataclass(frozen=True, kw_only=True)
class Amount(Modelled):
    """Its levels are its bins, then its spikes, then its words."""

    kind: ClassVar[str] = "numeric"
    decimals: int
    edges: tuple[float, ...]  # a number beyond the first or the last counts as unseen
    spikes: tuple[float, ...] = ()
    words: tuple[str, ...] = ()  # cells such as "<5" or "refused", which are values of their own
    decimal: str = "."  # the mark, for cells that do not show theirs

    @property
    def bins(self) -> int:
        return len(self.edges) - 1

    @property
    def size(self) -> int:
        return self.bins + len(self.spikes) + len(self.words)

    @abstractmethod
    def within(self, bins: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        """A number from each of these bins, so far into it by its share of the rows; or else its median."""

    @abstractmethod
    def extent(self, level: int) -> tuple[float, float]:
        """The least and the greatest number that is usual in a bin."""

    def intervals(self) -> tuple[Sequence[float], Sequence[int]]:
        """Edges, and the level of the numbers that have so many of them below."""
        if not self.spikes:
            return self.edges, (UNSEEN, *range(self.bins), UNSEEN)
        margins = [max(1e-7 * abs(spike), 1e-300) for spike in self.spikes]  # float32 may hold it a little off
        around = [(spike - margin, spike + margin) for spike, margin in zip(self.spikes, margins, strict=True)]
        edges = np.unique([*self.edges, *np.ravel(around)])
        tops = np.append(edges, np.inf)
        levels = np.array([UNSEEN, *range(self.bins), UNSEEN])[np.searchsorted(self.edges, tops)]
        for number, (low, high) in enumerate(around):
            levels[(low < tops) & (tops <= high)] = self.bins + number
        return edges.tolist(), levels.tolist()

    def levels_of(self, readings: Readings) -> np.ndarray:
        edges, levels = self.intervals()
        of_numbers = np.array(levels, np.int16)[np.searchsorted(edges, readings.numbers)]
        of_words = np.where(readings.words < 0, readings.words, readings.words + self.bins + len(self.spikes))
        return np.where(np.isnan(readings.numbers), of_words, of_numbers)

    def encode(self, cells: Cells, context: Context) -> np.ndarray:
        return self.levels_of(self.read(cells, context))

    def read(self, cells: Cells, context: Context) -> Readings:
        if (numbers := self._read_array(cells, context)) is not None:
            return Readings(numbers, np.full(len(numbers), ABSENT, np.int16))
        values, codes = cells.coded()
        numbers = self._read_values(values, context)
        words = np.full(len(values), ABSENT, np.int16)
        known = {folded(word): place for place, word in enumerate(self.words)}
        marks = context.table_marks
        for place in np.flatnonzero(np.isnan(numbers)).tolist():
            if not is_mark(values[place]) and spelling(values[place]) not in marks.texts:
                words[place] = known.get(folded(values[place]), UNSEEN)
        if marks.are_stated:
            numbers[[spelling(value) in marks.texts for value in values]] = np.nan
        return Readings(numbers[codes], words[codes])

    def _read_array(self, cells: Cells, context: Context) -> np.ndarray | None:
        if not isinstance(cells.values, np.ndarray) or cells.is_temporal:
            return None
        return without_marks(cells.values.astype(float), context.table_marks.numbers)

    def _read_values(self, values: list[Any], context: Context) -> np.ndarray:
        table = context.table
        mark = table.reading.decimal or decimal_mark(values, context.where) or table.decimal or self.decimal
        return without_marks(as_numbers(values, mark), context.table_marks.numbers)

    def readings_of(self, levels: np.ndarray, rng: np.random.Generator | None) -> Readings:
        numbers = np.full(len(levels), np.nan)
        in_bins = (levels >= 0) & (levels < self.bins)
        past_bins = levels - self.bins
        positions = None if rng is None else rng.random(np.count_nonzero(in_bins))
        numbers[in_bins] = self.within(levels[in_bins], positions)
        is_spike = (past_bins >= 0) & (past_bins < len(self.spikes))
        numbers[is_spike] = np.array(self.spikes)[past_bins[is_spike]]
        return Readings(numbers, np.maximum(past_bins - len(self.spikes), ABSENT))

    def decode(self, levels: np.ndarray, rng: np.random.Generator | None, style: Style) -> Cells:
        return self.cells_of(self.readings_of(levels, rng), style)

    def cells_of(self, readings: Readings, style: Style) -> Cells:
        is_number = ~np.isnan(readings.numbers)
        cells = self._cells(readings.numbers[is_number], style)
        if is_number.all():
            return cells
        if isinstance(cells.values, np.ndarray) and cells.values.dtype.kind != "i" and (readings.words < 0).all():
            values = np.full(len(is_number), "nat" if cells.is_temporal else np.nan, cells.values.dtype)
            values[is_number] = cells.values
            return Cells(values)
        objects = np.array([*self.words, None], object)[readings.words.clip(ABSENT)]
        objects[is_number] = cells.to_list()
        return Cells(objects.tolist())

    def _cells(self, numbers: np.ndarray, style: Style) -> Cells:
        if style.is_text:
            assert style.context is not None
            table = style.context.table
            mark = table.reading.decimal or decimal_mark(style.examples, style.context.where) or table.decimal
            return Cells(written_like(numbers.tolist(), style.examples, mark or self.decimal))
        is_whole = not self.decimals and not (numbers % 1).any() and np.abs(numbers).max(initial=0) < 2**63
        return Cells(numbers.astype(np.int64) if is_whole and style.declared.family != "float" else numbers)

    def text_of(self, number: float) -> str:
        return f"{number:.10g}"

    def describe(self, level: int) -> str:
        if level >= self.bins:
            return [*map(self.text_of, self.spikes), *self.words][level - self.bins]
        low, high = map(self.text_of, self.extent(level))
        return low if low == high else f"{low} to {high}"

    def usual_range(self) -> tuple[float, float]:
        return self.extent(0)[0], self.extent(self.bins - 1)[1]

    def summary(self) -> str:
        low, high = self.usual_range()
        others = [self.text_of(spike) for spike in self.spikes if not low <= spike <= high] + list(self.words)
        return ", ".join([f"about {self.text_of(low)} to {self.text_of(high)}", *others])

    def is_sound(self) -> bool:
        numbers = np.array([*self.edges, *self.spikes], float)
        are_words = all(isinstance(word, str) for word in self.words)
        is_ordered = self.bins >= 1 and (np.diff(self.edges) >= 0).all()
        is_written = isinstance(self.decimals, int) and 0 <= self.decimals <= 300 and self.decimal in (".", ",")
        return bool(np.isfinite(numbers).all() and is_ordered and are_words and is_written and self.size < 2**15)


def without_marks(numbers: np.ndarray, marks: list[float]) -> np.ndarray:
    return np.where(np.isin(numbers, marks), np.nan, numbers) if marks else numbers


@dataclass(frozen=True, kw_only=True)
class Numeric(Amount):
    """See `quantiles.Summary` for its fields."""

    step: float
    reach: float
    knots: tuple[float, ...]
    floor: float | None = None

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Normal scores, and the numbers that have them. Past the knots the tails go on at the slope they had."""
        scores = np.linspace(-self.reach, self.reach, len(self.knots))
        knots = np.array(self.knots)
        run = scores[_TAIL_KNOTS] - scores[0]
        low = knots[0] - _TAIL_REACH * (knots[_TAIL_KNOTS] - knots[0]) / run
        high = knots[-1] + _TAIL_REACH * (knots[-1] - knots[-1 - _TAIL_KNOTS]) / run
        far = self.reach + _TAIL_REACH
        return np.concatenate([[-far], scores, [far]]), np.concatenate([[low], knots, [high]])

    @cached_property
    def _quantiles(self) -> tuple[np.ndarray, np.ndarray]:
        """Shares, and the numbers that they lie below."""
        scores = np.linspace(self.curve[0][0], self.curve[0][-1], _CURVE_POINTS)
        return normal_shares(scores), np.interp(scores, *self.curve)

    def on_steps(self, numbers: np.ndarray) -> np.ndarray:
        multiples = np.rint(numbers / self.step) * self.step + 0.0
        return multiples.round(self.decimals) if self.decimals <= 20 else multiples

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """To the nearest number that the column can hold, other than a spike."""
        return self.on_steps(numbers) if self.floor is None else np.maximum(self.on_steps(numbers), self.floor)

    def within(self, bins: np.ndarray, positions: np.ndarray | None) -> np.ndarray:
        shares, numbers = self._quantiles
        edges = np.array(self.edges)
        below = np.interp(edges, numbers, shares)
        wanted = below[bins] + (0.5 if positions is None else positions) * np.diff(below)[bins]
        found = np.interp(wanted, shares, numbers)
        margin = 0.01 * self.step
        return self.rounded(found.clip(edges[bins] + margin, edges[bins + 1] - margin))

    def usual_range(self) -> tuple[float, float]:
        low, high = self.rounded(np.array([self.knots[0], self.knots[-1]]))
        return low, high

    def extent(self, level: int) -> tuple[float, float]:
        low, high = self.within(np.array([level, level]), np.array([0.0, 1.0]))
        least, greatest = self.usual_range()
        return min(high, max(low, least)), max(low, min(high, greatest))

    def is_sound(self) -> bool:
        numbers = [*self.knots, self.step, self.reach, self.floor or 0]
        is_curve = len(self.knots) > _TAIL_KNOTS and (np.diff(self.knots) >= 0).all() and 0 < self.reach < 10
        return super().is_sound() and all(map(math.isfinite, numbers)) and bool(is_curve) and 0 < self.step < 1e100


@dataclass(frozen=True, kw_only=True)
class Date(Numeric):
    """Dates, times of day or durations, as whole numbers of the largest unit that holds them all."""

    kind: ClassVar[str] = "date"
    unit: str
    pattern: str  # see `tables.times`
    is_time_of_day: bool = False

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(f"{'m' if is_span(self.pattern) else 'M'}8[{self.unit}]")

    def _read_array(self, cells: Cells, context: Context) -> np.ndarray | None:
        is_of_its_sort = cells.is_temporal and cells.values.dtype.kind == self._dtype.kind
        return in_units(cells.values, self.unit) if is_of_its_sort else None

    def _read_values(self, values: list[Any], context: Context) -> np.ndarray:
        texts = [value if isinstance(value, str) else spelling(value) for value in values]
        return in_units(as_times(texts, self.pattern, context.table.reading.date_order), self.unit)

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        if is_span(self.pattern) and not self.is_time_of_day:
            return super().rounded(numbers)
        if self.is_time_of_day:
            limits = np.array([0, 86_400_000_000 - 1], "m8[us]")
        else:
            limits = np.array(["1000", "9999"], "M8[D]")
        return super().rounded(numbers).clip(*in_units(limits, self.unit))

    def times_of(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.astype(np.int64).astype(self._dtype)

    def _cells(self, numbers: np.ndarray, style: Style) -> Cells:
        if style.declared.family in (*MOMENTS, *SPANS, "mixed"):
            return Cells(self.times_of(numbers))
        own = next((found for cell in style.examples if isinstance(cell, str) and (found := patterns_of(cell))), ())
        is_other = len(own) == 1 and own[0] != self.pattern and is_span(own[0]) == is_span(self.pattern)
        return Cells(written_times(self.times_of(numbers), own[0] if is_other else self.pattern))

    def text_of(self, number: float) -> str:
        return written_times(self.times_of(np.array([number])), self.pattern)[0]

    def is_sound(self) -> bool:
        return super().is_sound() and self.unit in TIME_UNITS and isinstance(self.pattern, str)


def in_units(times: np.ndarray, unit: str) -> np.ndarray:
    whole = times.astype(f"{times.dtype.kind}8[{unit}]").astype(np.int64)
    return np.where(np.isnat(times), np.nan, whole)


def largest_unit(times: np.ndarray) -> str:
    units = TIME_UNITS[1:] if times.dtype.kind == "m" else TIME_UNITS  # a month is no fixed span
    return next(unit for unit in units if (times.astype(f"{times.dtype.kind}8[{unit}]") == times).all())
