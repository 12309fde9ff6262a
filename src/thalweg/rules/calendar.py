"""One column is a part of a date, such as its year or the name of its month."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg.rules.base import is_evident, most_exceptions
from thalweg.rules.lookups import Lookup, likely_targets, verified_lookup
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.amounts import Amount, Date, in_units
from thalweg.schema.values import Values
from thalweg.tables.times import is_span


class _Part(NamedTuple):
    unit: str  # as NumPy names it
    within: str | None  # the unit at whose start it is counted anew
    first: int


_PARTS = {  # each comes after those that it lies within, so that together they fix the date
    "year": _Part("Y", None, 1970),
    "month": _Part("M", "Y", 1),
    "day": _Part("D", "M", 1),
    "day of the year": _Part("D", "Y", 1),
    "weekday": _Part("D", "W", 0),
    "hour": _Part("h", "D", 0),
    "minute": _Part("m", "h", 0),
}
_UNITS = ("Y", "M", "D", "h", "m", "s", "ms", "us")
_SHIFTS = {"D": 366, "h": 24, "m": 60}  # as far as a part can lie
_YEARS_BEYOND = 50  # those of the table, for which its rule is listed too


def _times(numbers: np.ndarray, unit: str) -> np.ndarray:
    is_known = np.isfinite(numbers)
    times = np.where(is_known, numbers, 0).astype(np.int64).astype(f"M8[{unit}]")
    return np.where(is_known, times, np.datetime64("NaT", unit))  # type: ignore[call-overload]


def _starts(times: np.ndarray, part: _Part) -> np.ndarray:
    """From where the part is counted, in its own units."""
    return np.zeros(len(times)) if part.within is None else in_units(times.astype(f"M8[{part.within}]"), part.unit)


def _part_of(numbers: np.ndarray, unit: str, part: _Part) -> np.ndarray:
    times = _times(numbers, unit)
    return in_units(times, part.unit) - _starts(times, part) + part.first


@dataclass(frozen=True)
class PartOfDate(Lookup):
    """A lookup whose key is a part of the first column."""

    part: str
    unit: str  # of that column

    def keys(self, values: Values) -> np.ndarray:
        return _part_of(values.numbers[:, self.columns[0]], self.unit, _PARTS[self.part])[:, None]

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        """A month narrows the date only once its year is settled, and so on down."""
        if column == self.columns[-1]:
            super().limit(limits, column, values, measures)
            return
        part = _PARTS[self.part]
        start = _starts(_times(limits.low, self.unit), part)
        is_settled = start == _starts(_times(limits.high, self.unit), part)
        fits, ways = self.matches(values, without=0)
        counts = np.where(fits, self.table[:, 0] - part.first, np.nan)
        start = np.where(is_settled, start, np.nan)
        earliest = _times(start + np.fmin.reduce(counts, axis=1)[ways], part.unit)
        too_late = _times(start + np.fmax.reduce(counts, axis=1)[ways] + 1, part.unit)
        limits.narrow(in_units(earliest, self.unit), in_units(too_late, self.unit) - 1)

    def is_met_by(self, dates: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """`cells` are the last column's."""
        return ~(np.abs(self.looked_up(_part_of(dates, self.unit, _PARTS[self.part])[:, None]) - cells) > 0)

    def describe(self, measures: Measures) -> str:
        date, target = map(measures.label, self.columns)
        return f"{target} is fixed by the {self.part} of {date}"


def nearest_dates(rules: list[PartOfDate], values: Values, limits: Limits) -> np.ndarray:
    """To those that the rows have, with the parts that their other cells name; first by days, then by finer units."""
    unit = rules[0].unit
    dates = values.numbers[:, rules[0].columns[0]].copy()
    for grade, reach in _SHIFTS.items():
        step = max(1.0, in_units(np.array([1], f"M8[{grade}]"), unit)[0])
        own = [rule for rule in rules if _UNITS.index(_PARTS[rule.part].unit) <= _UNITS.index(grade)]
        cells = values.plain([rule.columns[-1] for rule in own])
        rows = np.flatnonzero(~np.isnan(dates))
        for shift in sorted(range(-reach, reach + 1), key=abs):
            tried = dates[rows] + shift * step
            fits = (limits.low[rows] <= tried) & (tried <= limits.high[rows])
            for rule, own_cells in zip(own, cells[rows].T, strict=True):
                fits &= rule.is_met_by(tried, own_cells)
            dates[rows[fits]] = tried[fits]
            rows = rows[~fits]
            if not len(rows):
                break
    return dates


def find_parts_of_dates(values: Values, measures: Measures) -> Iterator[PartOfDate]:
    cells = values.plain()
    dates = {place: column for place in measures.with_amounts if isinstance(column := measures.column(place), Date)}
    is_no_date = np.array([place not in dates for place in range(measures.coder.columns)])
    for place, date in dates.items():
        for name, part in _PARTS.items():
            if not _shows_its_parts(date) or _UNITS.index(part.unit) > _UNITS.index(date.unit):
                continue
            cells[:, place] = _part_of(values.numbers[:, place], date.unit, part)
            for target in likely_targets(cells, (place,), is_no_date):
                if entries := _entries(cells[:, place], cells[:, target], (place, target), part, measures):
                    yield PartOfDate((place, target), entries, False, name, date.unit)


def _shows_its_parts(date: Date) -> bool:
    """A moment with a zone is held in UTC, whose days and hours are not those that people wrote."""
    has_a_zone = date.type.zone not in ("", "UTC") or "z" in date.pattern
    return not is_span(date.pattern) and not has_a_zone


def _entries(
    keys: np.ndarray, cells: np.ndarray, columns: tuple[int, int], part: _Part, measures: Measures
) -> tuple[tuple[float | None, ...], ...]:
    """A category may be any function of the part. A number is the part itself, even where no row shows it."""
    if not isinstance(target := measures.column(columns[1]), Amount):
        lookup = verified_lookup(np.column_stack([keys, cells]), columns, measures)
        return lookup.entries if lookup else ()
    is_known = ~np.isnan(keys + cells)
    keys = keys[is_known]
    exceptions = np.count_nonzero(keys != cells[is_known])
    breaches = np.count_nonzero(np.diff(keys))  # had each row the part of the next
    if target.words or exceptions > most_exceptions(len(keys)) or not is_evident(breaches, exceptions):
        return ()
    return tuple((float(key), float(key)) for key in _every_value(part, keys))


def _every_value(part: _Part, seen: np.ndarray) -> range:
    if part.within is None:
        low, high = np.quantile(seen, [0.01, 0.99]).round(-1).astype(int)
        return range(low - _YEARS_BEYOND, high + _YEARS_BEYOND)
    leap_year = np.datetime64("2000").astype(f"M8[{part.within}]")
    start, stop = in_units(leap_year + np.arange(2), part.unit)
    return range(part.first, part.first + int(stop - start))
