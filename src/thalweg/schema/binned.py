"""Numbers from a model that knows only their bins."""

from collections.abc import Sequence

import numpy as np

from thalweg.rows.packed import blocks
from thalweg.schema.amounts import Amount, Readings

_POINTS_IN_A_BIN = 32  # for its mean and quantiles, to about 3% of its width
_REDRAWS = 30  # a range that covers a tenth of a bin is then missed once in 25 times


def _points(column: Amount) -> np.ndarray:
    """(levels that are numbers, points): numbers at even steps of each level's share of the rows."""
    bins = np.repeat(np.arange(column.bins), _POINTS_IN_A_BIN)
    positions = np.tile((np.arange(_POINTS_IN_A_BIN) + 0.5) / _POINTS_IN_A_BIN, column.bins)
    return np.append(column.within(bins, positions), np.repeat(column.spikes, _POINTS_IN_A_BIN)).reshape(
        -1, _POINTS_IN_A_BIN
    )


def mean_and_quantiles(column: Amount, chances: np.ndarray, shares: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """From each row's chances of the levels, given that it has a number."""
    points = _points(column)
    chances = chances[:, : len(points)] + 1e-300
    chances = chances / chances.sum(axis=1, keepdims=True)
    ordered = np.unique(points)
    shares_below = (points[:, :, None] <= ordered).mean(axis=1)
    places = np.empty((len(shares), len(chances)), int)
    for rows in blocks(len(chances), len(ordered)):
        below = chances[rows] @ shares_below
        places[:, rows] = [(below < share).sum(axis=1) for share in shares]
    return chances @ points.mean(axis=1), ordered[places.clip(max=len(ordered) - 1)]


def _is_within(numbers: np.ndarray, ranges: Sequence[tuple[float, float]]) -> np.ndarray:
    is_within = np.zeros(numbers.shape, bool)
    for low, high in ranges:
        is_within |= (low <= numbers) & (numbers <= high)
    return is_within


def shares_within(column: Amount, ranges: Sequence[tuple[float, float]]) -> np.ndarray:
    """Of each level that is a number. One that holds an end of a range has some share, however little."""
    shares = _is_within(_points(column), ranges).mean(axis=1)
    ends = np.array([end for own in ranges for end in own if np.isfinite(end)])
    levels = column.levels_of(Readings(ends, np.zeros(len(ends), int)))
    shares[levels[levels >= 0]] = shares[levels[levels >= 0]].clip(0.5 / _POINTS_IN_A_BIN)
    return shares


def drawn_within(
    column: Amount, levels: np.ndarray, ranges: Sequence[tuple[float, float]], rng: np.random.Generator
) -> Readings:
    """What many draws from its bin do not bring into a range goes to the nearest end of one."""
    readings = column.readings_of(levels, rng)
    numbers = readings.numbers
    outside = np.flatnonzero(~np.isnan(numbers) & ~_is_within(numbers, ranges))
    for _ in range(_REDRAWS if any(low < high for low, high in ranges) else 0):
        numbers[outside] = column.readings_of(levels[outside], rng).numbers
        outside = outside[~_is_within(numbers[outside], ranges)]
    if len(outside):
        ends = np.ravel(ranges)
        numbers[outside] = ends[np.abs(numbers[outside, None] - ends).argmin(axis=1)]
    return readings
