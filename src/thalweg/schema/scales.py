"""The two scales on which an orderless network measures a column's numbers.

A number is first a whole count of the column's steps, and so owns an interval of one step. The axis is then
stretched by the last digits of that count, so that round numbers, or weekdays, get intervals as wide as they are
common. From that axis, a standard score is a shift and a factor away, and a normal score is a broken line.
Intervals lie end to end on both scales, so a distribution on either gives probabilities that sum to 1.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from thalweg.schema.amounts import Date, Numeric
from thalweg.schema.columns import Modelled
from thalweg.schema.quantiles import normal_shares

_PERIODS_OF_TIME = {"M": (12,), "D": (7,), "h": (168, 24), "m": (60,), "s": (60,)}
_PERIODS = (100, 10)  # people round to hundreds and tens
_FEWEST_PERIODS = 3  # that the middle 80% of the numbers span, or their last digits would only mirror their shape
_CLEAR_HEAPING = 5.0  # standard deviations of the chi-squared statistic
_FEWEST_TO_SHARE = 5  # rows, for a number to be stored as it is
_SCATTERED = 10  # steps between neighbours; a list of numbers so far apart would tell whose they are
_MOST_SHARED = 400  # bounds the size of a model
_MOST_WRITTEN_DECIMALS = 3  # people round to fewer; with more, the step is ours and not theirs
_ROWS_TO_A_KNOT = 40  # so that a knot is no one person's number
_FEWEST_KNOTS = 7  # enough to show skew
_MOST_KNOTS = 65  # the network's mixture does the finer work
_ROWS_BESIDE_A_GAP = 10  # on either side; fewer are outliers, and not a group
_WIDE_GAP = 5  # times the stretch that holds those rows; chance hardly ever leaves one so wide
_MOST_GAPS = 30  # the seasons of as many years
_TAIL_DOUBLINGS = 60  # past the last knot, each doubling of the distance adds `_TAIL_STEP` to the normal score
_TAIL_STEP = 0.7  # a tail far heavier than the normal's, so that an outlier keeps a finite score
_LARGEST_INPUT = 5.0  # standard deviations; an outlier must not swamp its row
_LARGEST_COUNT = 1e15  # that a float holds with room to spare
# Draws reach past the extreme number by twice the length of its tail.
_TAIL_SHARE = 0.03
_TAILS_PAST_THE_END = 2
# Of shares, scores and per cents.
_USUAL_CEILINGS = (1, 10, 100)
_NEAR_A_CEILING = 0.9
_OPEN_END = 1e4  # of an ordinal's first and last intervals, on both scales
_TABLE_REACH = 8.0
_TABLE_POINTS = 4097
_SHIFTS_IN_A_STEP = 16
_SHARES = normal_shares(np.linspace(-_TABLE_REACH, _TABLE_REACH, _TABLE_POINTS))


@dataclass(frozen=True, eq=False)
class Scale:
    step: float
    origin: float  # a whole number of periods, taken off every count so that floats keep their last digits
    stretch: np.ndarray  # where each of one period's intervals starts, and where the last ends
    centre: float
    spread: float
    points: np.ndarray  # the corners of the broken line
    scores: np.ndarray
    least: float  # counts that draws stay between
    greatest: float
    is_closed: bool  # an ordinal's: its first and last values take all that lies beyond them
    shared: np.ndarray  # numbers that many rows have, and that have more digits than the step
    fences: tuple[float, float] = (-_LARGEST_COUNT, _LARGEST_COUNT)  # counts beyond which lie only codes such as -999

    @classmethod
    def of(cls, column: Modelled, numbers: np.ndarray, rows_of_one_person: int) -> "Scale":
        """`numbers` are a training table's, without NaN."""
        if not isinstance(column, Numeric):
            ends = np.arange(column.size + 1.0)
            below = np.cumsum(np.bincount(numbers.astype(int), minlength=column.size) + 0.5)
            scores = _normal_scores(np.concatenate([[0.25], below[:-1], [below[-1] - 0.25]]) / below[-1])
            centre, spread = _moments(numbers + 0.5)
            return cls(1.0, 0.0, ends[:2], centre, spread, ends, scores, 0, column.size - 1, True, np.empty(0))
        examples = np.sort(numbers) if len(numbers) else np.array(column.knots)
        counts = np.rint(examples / column.step)
        periods = _PERIODS_OF_TIME.get(column.unit, ()) if isinstance(column, Date) else _PERIODS
        stretch = _stretch(counts, periods)
        period = len(stretch) - 1
        middle_half = counts[len(counts) // 4 :][: 1 + len(counts) // 2]
        origin = period * math.floor(float(middle_half.mean()) / period)
        counts = (counts - origin).clip(-_LARGEST_COUNT, _LARGEST_COUNT)
        shared = _shared(counts, rows_of_one_person)
        starts = _stretched(counts, stretch)
        stops = _stretched(counts + 1, stretch)
        points, scores = _broken_line(starts, stops, np.isin(counts, shared), rows_of_one_person)
        least, greatest = _range_of_draws(column, counts, origin, shared)
        centre, spread = _moments((starts + stops) / 2)
        fences = _fences(column, origin)
        fine = _finer_than_the_step(column, numbers, rows_of_one_person)
        return cls(column.step, origin, stretch, centre, spread, points, scores, least, greatest, False, fine, fences)

    def counts_of(self, numbers: np.ndarray) -> np.ndarray:
        return (np.rint(numbers / self.step) - self.origin).clip(-_LARGEST_COUNT, _LARGEST_COUNT)

    def numbers_of(self, counts: np.ndarray) -> np.ndarray:
        return (counts + self.origin) * self.step

    def ordinary(self, counts: np.ndarray) -> np.ndarray:
        """NaN for a code, which no mean should include."""
        return np.where((counts < self.fences[0]) | (counts > self.fences[1]), np.nan, counts)

    def with_all_digits(self, numbers: np.ndarray) -> np.ndarray:
        """For numbers on the steps: a shared one comes back as the rows had it."""
        if not len(self.shared):
            return numbers
        nearest = self.shared[np.searchsorted((self.shared[1:] + self.shared[:-1]) / 2, numbers)]
        return np.where(np.abs(nearest - numbers) <= self.step / 2, nearest, numbers)

    def starts(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the intervals of these counts start: in standard scores, and in normal scores."""
        points = _stretched(counts, self.stretch)
        standard = (points - self.centre) / self.spread
        normal = np.interp(points, self.points, self.scores)
        if self.is_closed:
            beyond = np.where(counts <= self.least, -_OPEN_END, np.where(counts > self.greatest, _OPEN_END, 0))
            return standard + beyond, normal + beyond
        return standard, normal

    def coded(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Coded` has its inputs and bounds."""
        counts = self.counts_of(np.nan_to_num(numbers, nan=self.origin * self.step))
        low, normal_low = self.starts(counts)
        high, normal_high = self.starts(counts + 1)
        bounds = np.column_stack([low, high, normal_low, normal_high])
        middles = counts + 0.5 if self.is_closed else self.centre + self.spread * (low + high) / 2
        normal = np.interp(middles, self.points, self.scores)
        scores = np.column_stack([(middles - self.centre) / self.spread, normal]).clip(-_LARGEST_INPUT, _LARGEST_INPUT)
        return np.column_stack([scores, _SHARES[_table_places(normal)]]), bounds

    def widened(self, bounds: np.ndarray, reach: float) -> np.ndarray:
        """So that each interval reaches at least so many standard deviations either way."""
        if self.is_closed:
            return bounds
        middles = bounds[:, :2].mean(axis=1)
        standard = np.column_stack(
            [np.minimum(bounds[:, 0], middles - reach), np.maximum(bounds[:, 1], middles + reach)]
        )
        return np.hstack([standard, np.interp(self.centre + self.spread * standard, self.points, self.scores)])

    def counts_at(self, scores: np.ndarray, is_normal: np.ndarray | bool) -> np.ndarray:
        """With a fraction that says how far into its interval each score lies."""
        points = np.where(is_normal, np.interp(scores, self.scores, self.points), self.centre + self.spread * scores)
        period = len(self.stretch) - 1
        if period == 1:
            return points
        periods = np.floor(points / period) * period
        return periods + np.interp(points - periods, self.stretch, np.arange(period + 1))

    @cached_property
    def _tables(self) -> np.ndarray:
        scores = np.linspace(-_TABLE_REACH, _TABLE_REACH, _TABLE_POINTS)
        return np.floor(self.counts_at(scores, True)).clip(self.least, self.greatest)

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What undoes the stretching, at even points of one period."""
        points = (np.arange((len(self.stretch) - 1) * _SHIFTS_IN_A_STEP) + 0.5) / _SHIFTS_IN_A_STEP
        return (np.interp(points, self.stretch, np.arange(len(self.stretch))) - points).astype(np.float32)

    def rough_counts(self, standard: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Quickly, and well enough for a mean."""
        counts = self.centre + self.spread * standard
        if len(self.stretch) > 2:
            counts += self._shifts.take((counts * _SHIFTS_IN_A_STEP).astype(np.int64) % len(self._shifts))
        return np.floor(counts).clip(self.least, self.greatest), self._tables[_table_places(normal)]

    def tensors(self) -> dict[str, np.ndarray]:
        facts = [self.step, self.origin, self.centre, self.spread, self.least, self.greatest, self.is_closed]
        facts += self.fences
        line = np.array([self.points, self.scores])
        return {"facts": np.array(facts, float), "stretch": self.stretch, "line": line, "shared": self.shared}

    @classmethod
    def from_tensors(cls, facts: np.ndarray, stretch: np.ndarray, line: np.ndarray, shared: np.ndarray) -> "Scale":
        step, origin, centre, spread, least, greatest, is_closed, low, high = facts.tolist()
        points, scores = line
        are_finite = all(np.isfinite(part).all() for part in (facts, stretch, line, shared))
        are_rising = all(part.ndim == 1 and len(part) > 1 and (np.diff(part) >= 0).all() for part in (stretch, *line))
        if not (are_finite and are_rising and step > 0 and spread > 0 and least <= greatest):
            raise ValueError("a column's scale is not sound")
        fences = low, high
        shared = shared.ravel()
        is_closed = bool(is_closed)
        return cls(step, origin, stretch, centre, spread, points, scores, least, greatest, is_closed, shared, fences)


def _table_places(normal: np.ndarray) -> np.ndarray:
    places = (normal + _TABLE_REACH) * ((_TABLE_POINTS - 1) / (2 * _TABLE_REACH)) + 0.5
    return places.clip(0, _TABLE_POINTS - 1).astype(np.int32)


def _normal_scores(shares: np.ndarray) -> np.ndarray:
    return np.array(list(map(NormalDist().inv_cdf, shares.tolist())))


def _moments(points: np.ndarray) -> tuple[float, float]:
    """With the furthest 1% drawn in, so that one slip of units does not squash the rest."""
    if not len(points):
        return 0.0, 1.0
    inner = points.clip(*np.quantile(points, [0.005, 0.995]))
    return float(inner.mean()), max(float(inner.std()), 0.5)


def _stretched(counts: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    period = len(stretch) - 1
    if period == 1:
        return counts
    periods = np.floor(counts / period) * period
    return periods + stretch[(counts - periods).astype(np.intp)]


def _stretch(counts: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """By the longest period in which some last digits are clearly commoner than others."""
    span = np.ptp(np.quantile(counts, [0.1, 0.9]))
    # One very common number says nothing of other numbers that end as it does.
    distinct, times = np.unique(counts, return_counts=True)
    times = np.minimum(times, max(3, np.quantile(times, 0.95)))
    for period in periods:
        seen = np.bincount((distinct % period).astype(np.intp), times, period)
        expected = seen.mean()
        excess = ((seen - expected) ** 2).sum() / expected - (period - 1)
        if span >= _FEWEST_PERIODS * period and excess > _CLEAR_HEAPING * math.sqrt(2 * period):
            prior = expected * (period - 1) / excess  # by empirical Bayes: the clearer the heaps, the weaker
            return np.append(0, np.cumsum(seen + prior)) * period / (seen + prior).sum()
    return np.array([0.0, 1.0])


def _shared(counts: np.ndarray, rows_of_one_person: int) -> np.ndarray:
    """The numbers that so many rows have that they are no one's own."""
    distinct, times = np.unique(counts, return_counts=True)
    fewest = max(_FEWEST_TO_SHARE, 2 * rows_of_one_person)
    if len(distinct) > 1 and np.median(np.diff(distinct)) > _SCATTERED:
        fewest = max(fewest, 3 * int(np.median(times)))
    commonest = np.argsort(-times, kind="stable")[:_MOST_SHARED]
    return np.sort(distinct[commonest[times[commonest] >= fewest]])


def _range_of_draws(column: Numeric, counts: np.ndarray, origin: float, shared: np.ndarray) -> tuple[float, float]:
    """`counts` are in order. An extreme that many rows share is a limit."""
    tails = np.abs(counts[[0, -1]] - np.quantile(counts, [_TAIL_SHARE, 1 - _TAIL_SHARE]))
    reaches = [float(f"{_TAILS_PAST_THE_END * tail:.1g}") for tail in tails]  # rough, so that it tells no one's number
    lowest, highest = column.rounded((counts[[0, -1]] + origin + [-reaches[0], reaches[1]]) * column.step)
    largest = (counts[-1] + origin) * column.step
    may_be_a_share = column.floor is not None and not isinstance(column, Date)
    for ceiling in _USUAL_CEILINGS:
        if may_be_a_share and _NEAR_A_CEILING * ceiling <= largest <= ceiling:
            highest = min(highest, ceiling)
    least = counts[0] if counts[0] in shared else min(counts[0], round(lowest / column.step) - origin)
    greatest = counts[-1] if counts[-1] in shared else max(counts[-1], round(highest / column.step) - origin)
    return float(least), float(greatest)


def _fences(column: Numeric, origin: float) -> tuple[float, float]:
    """A code is a common number of all nines that lies further from the others than they spread."""
    low, high = column.usual_range()
    codes = [spike for spike in column.spikes if re.fullmatch(r"-?99+", f"{spike:.15g}")]
    below = [(code + low) / 2 / column.step - origin for code in codes if low - code > high - low]
    above = [(code + high) / 2 / column.step - origin for code in codes if code - high > high - low]
    return max(below, default=-_LARGEST_COUNT), min(above, default=_LARGEST_COUNT)


def _finer_than_the_step(column: Numeric, numbers: np.ndarray, rows_of_one_person: int) -> np.ndarray:
    """Such as weights in pounds, converted to kilograms."""
    shared = _shared(numbers, rows_of_one_person)
    gaps = np.abs(shared - column.rounded(shared))
    is_computed = column.decimals > _MOST_WRITTEN_DECIMALS
    return shared[gaps > 0] if is_computed else shared[:0]


def _broken_line(
    starts: np.ndarray, stops: np.ndarray, is_shared: np.ndarray, rows_of_one_person: int
) -> tuple[np.ndarray, np.ndarray]:
    """A shared number gets its own share of the rows. The others' is spread between smoothed quantiles."""
    rows = len(starts)
    shared_starts, firsts, times = np.unique(starts[is_shared], return_index=True, return_counts=True)
    shared_stops = stops[is_shared][firsts]
    knots, below = _smoothed_quantiles((starts + stops)[~is_shared] / 2, rows_of_one_person)
    points = np.unique(np.concatenate([knots, shared_starts, shared_stops]))
    points = points if len(points) > 1 else points + np.array([-0.5, 0.5])
    rows_below = np.append(0, np.cumsum(times))[np.searchsorted(shared_stops, points, "right")].astype(float)
    inside = np.searchsorted(shared_starts, points, "right") - 1
    if len(times):
        into = (points - shared_starts[inside]) / (shared_stops - shared_starts)[inside]
        rows_below += np.where((inside >= 0) & (into < 1), into * times[inside], 0)
    rows_below += np.interp(points, knots, below) if len(knots) else 0
    # One more row is spread over all of it, so that no interval is empty, and half of one lies beyond each end.
    rows_below += 0.5 + (points - points[0]) / (points[-1] - points[0])
    scores = _normal_scores(rows_below / (rows + 2))
    low, high = (_tail(points[::way], scores[::way]) for way in (-1, 1))
    rises = _TAIL_STEP * np.arange(1, _TAIL_DOUBLINGS + 1)
    points = np.concatenate([low[::-1], points, high])
    scores = np.concatenate([scores[0] - rises[::-1], scores, scores[-1] + rises])
    return points, scores


def _smoothed_quantiles(ordered: np.ndarray, rows_of_one_person: int) -> tuple[np.ndarray, np.ndarray]:
    """Each is the mean of several people's numbers. With them, how many rows lie below each."""
    size = len(ordered)
    if not size:
        return np.empty(0), np.empty(0)
    window = min(size, max(3, 2 * rows_of_one_person + 1))
    reach = NormalDist().inv_cdf(max(0.6, 1 - window / 2 / size))
    count = int(np.clip(size // _ROWS_TO_A_KNOT, _FEWEST_KNOTS, _MOST_KNOTS))
    centres = normal_shares(np.linspace(-reach, reach, count)) * size
    gaps = _wide_gaps(ordered, window)
    firsts = np.concatenate([(centres - window / 2).round().clip(0, size - window), gaps - window, gaps])
    spans_a_gap = ((firsts[:, None] < gaps) & (gaps < firsts[:, None] + window)).any(axis=1)
    firsts = np.unique(firsts[~spans_a_gap])
    knots = ordered[firsts.astype(int)[:, None] + np.arange(window)].mean(axis=1)
    knots, last = np.unique(knots[::-1], return_index=True)
    return knots, (firsts + window / 2)[::-1][last]


def _wide_gaps(ordered: np.ndarray, window: int) -> np.ndarray:
    """The places of the numbers that follow an empty stretch, such as the summer between two seasons."""
    reach = max(window, _ROWS_BESIDE_A_GAP)
    places = np.arange(reach, len(ordered) - reach + 1)
    widths = ordered[places] - ordered[places - 1]
    below = ordered[places - 1] - ordered[places - reach]
    above = ordered[places + reach - 1] - ordered[places]
    is_wide = widths > _WIDE_GAP * np.minimum(below, above).clip(reach)
    widest = np.argsort(-widths * is_wide, kind="stable")[: min(_MOST_GAPS, is_wide.sum())]
    return places[widest]


def _tail(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Corners past the last, which start at the slope of the line's last stretch."""
    inner = int(np.argmax(np.abs(scores - scores[-1]) <= 1.0))
    inner = min(inner, len(points) - 2)
    slope = (points[-1] - points[inner]) / abs(scores[-1] - scores[inner])
    return points[-1] + slope * _TAIL_STEP / 2 * (2.0 ** np.arange(1, _TAIL_DOUBLINGS + 1) - 1)
