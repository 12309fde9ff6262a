"""A column of numbers, summed up so that no row's own number can be read from it.

All the columns of a wide table are done at once, as the rows of a matrix.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

KNOTS = 49  # at even steps of the normal score, which puts more of them in the tails
_ROWS_BEYOND_THE_KNOTS = 3  # so that no knot is an extreme value
_FEWEST_BINS = 4  # quartiles
_MOST_BINS = 16  # each costs the model a bit
_FENCE_SHARE = 0.02  # a number further beyond these quantiles than they are apart is a far outlier
_MOST_SPIKES = 6  # each takes a level of its own
# So that it is many people's number.
_FEWEST_IN_A_SPIKE = 10
_LEAST_SPIKE_SHARE = 0.005
_SPIKE_HEIGHT = 5  # times its neighbours' counts
_SPIKE_DISTANCE = 20  # times the usual gap between values
_NUMBERS_FOR_THE_STEP = 128
_SHARE_ON_THE_STEP = 0.96  # a few infants' ages of 0.5 do not make every age a fraction
_MOST_DECIMALS = 8
_SIGNIFICANT_DIGITS = 7
_STEPS_IN_A_SMALL_NUMBER = 10  # so that the smallest of some p-values is not taken for zero
_MOST_STEPS = 1e13  # in a column's spread, so that a float counts them exactly
_MOST_UNITS = 5e14  # likewise; it is 15 years of microseconds


class Summary(NamedTuple):
    step: float  # the column's numbers are multiples of this
    decimals: int
    reach: float  # the normal score of the last knot
    knots: tuple[float, ...]  # the quantiles of the numbers other than spikes
    edges: tuple[float, ...]  # of the bins, with the limits of what counts as seen at either end
    spikes: tuple[float, ...]  # numbers that are far more common than those around them
    floor: float | None  # 0, or one step, if no number is below that


def normal_shares(scores: np.ndarray) -> np.ndarray:
    return np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in scores.tolist()])


def summarise(samples: np.ndarray, extremes: np.ndarray, rows: int, rows_of_one_person: float) -> list[Summary]:
    """`samples` has some of each column's numbers, with NaN for none; `extremes` has its least and greatest."""
    ordered = np.sort(samples, axis=1)
    spikes = _take_out_spikes(ordered, rows_of_one_person)
    counts = ordered.shape[1] - np.count_nonzero(np.isnan(ordered), axis=1)
    ends = np.column_stack([ordered[:, 0], ordered[np.arange(len(counts)), counts - 1]])
    for column, own in spikes.items():
        extremes[column] = np.where(np.isin(extremes[column], own), ends[column], extremes[column])
    steps, decimals = _steps(
        _at_shares(ordered, counts, (np.arange(_NUMBERS_FOR_THE_STEP) + 0.5) / _NUMBERS_FOR_THE_STEP)
    )
    sizes, groups = np.unique(counts, return_inverse=True)
    reaches = np.array(
        [NormalDist().inv_cdf(max(0.8, 1 - _ROWS_BEYOND_THE_KNOTS / size)) for size in sizes.tolist()]
    ).round(2)
    shares = np.array([normal_shares(np.linspace(-reach, reach, KNOTS)) for reach in reaches])[groups]
    knots = _blurred(ordered, counts, shares, steps)
    edges = _edges(knots, shares, extremes, steps, rows)
    floors = [
        None if least < 0 else step * (least > 0)
        for least, step in zip(extremes[:, 0].tolist(), steps.tolist(), strict=True)
    ]
    own_spikes = (spikes.get(column, ()) for column in range(len(samples)))
    parts = (
        steps.tolist(),
        decimals.tolist(),
        reaches[groups].tolist(),
        map(tuple, knots.tolist()),
        edges,
        own_spikes,
        floors,
    )
    return list(map(Summary, *parts))


def _take_out_spikes(ordered: np.ndarray, rows_of_one_person: float) -> dict[int, tuple[float, ...]]:
    run = max(_FEWEST_IN_A_SPIKE, round(2 * rows_of_one_person), math.ceil(_LEAST_SPIKE_SHARE * ordered.shape[1]))
    probes = ordered[:, :: run // 2]  # a run of equal numbers covers two of these
    found = {}
    for column in np.flatnonzero((probes[:, 1:] == probes[:, :-1]).any(axis=1)).tolist():
        if spikes := _spikes(ordered[column], run):
            found[column] = spikes
            ordered[column] = np.sort(np.where(np.isin(ordered[column], spikes), np.nan, ordered[column]))
    return found


def _spikes(ordered: np.ndarray, run: int) -> tuple[float, ...]:
    """Such as the zeros among amounts, a capped value, or -999."""
    values, counts = np.unique(ordered[~np.isnan(ordered)], return_counts=True)
    if len(values) <= _MOST_SPIKES + 1:
        return ()
    around = np.convolve(counts, [1, 1, 0, 1, 1], "same") / np.convolve(np.ones(len(counts)), [1, 1, 0, 1, 1], "same")
    gaps = np.diff(values)
    distances = np.minimum(np.append(np.inf, gaps), np.append(gaps, np.inf))
    is_apart = distances > _SPIKE_DISTANCE * np.median(gaps)
    is_spike = (counts >= run) & ((counts > _SPIKE_HEIGHT * around) | is_apart)
    highest = np.argsort(-counts * is_spike, kind="stable")[: min(_MOST_SPIKES, is_spike.sum())]
    return tuple(np.sort(values[highest]).tolist())


def _at_shares(ordered: np.ndarray, counts: np.ndarray, shares: np.ndarray, shift: int = 0) -> np.ndarray:
    ranks = (shares * counts[:, None]).astype(np.int64) + shift
    return np.take_along_axis(ordered, ranks.clip(0, counts[:, None] - 1), axis=1)


def _steps(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How finely each column is written, such as 0.1 or 25; or else seven or more digits of its spread."""
    spreads = np.maximum(np.ptp(numbers, axis=1), 1e-9 * np.abs(numbers).max(axis=1)).clip(1e-280)
    sizes = np.abs(numbers)
    small = np.where(sizes > 0, sizes, np.inf).min(axis=1) / _STEPS_IN_A_SMALL_NUMBER
    finest = spreads / _MOST_STEPS
    powers = np.floor(np.log10(np.clip(small, finest, spreads * 10.0 ** (1 - _SIGNIFICANT_DIGITS))))
    steps = 10.0**powers
    decimals = (-powers).clip(0).astype(int)
    is_open = np.ones(len(numbers), bool)
    for places in range(_MOST_DECIMALS + 1):
        # Past the digits of a float every number looks whole.
        is_open &= sizes.max(axis=1) * 10.0**places < _MOST_STEPS if places else np.ptp(numbers, axis=1) < _MOST_UNITS
        is_likely = _are_whole(numbers[:, :: _NUMBERS_FOR_THE_STEP // 8] * 10.0**places).mean(axis=1) >= 0.5  # cheap
        tried = np.flatnonzero(is_open & is_likely)
        scaled = numbers[tried] * 10.0**places
        fits = _are_whole(scaled)
        is_found = fits.mean(axis=1) >= _SHARE_ON_THE_STEP
        found = tried[is_found]
        steps[found] = _common_factors(np.rint(scaled * fits)[is_found]) / 10.0**places
        decimals[found] = places
        is_open[found] = False
    return steps, decimals


def _are_whole(numbers: np.ndarray) -> np.ndarray:
    return np.abs(np.rint(numbers) - numbers) <= np.minimum(2e-7 * np.abs(numbers), 0.05)  # as float32 holds them


def _common_factors(whole: np.ndarray) -> np.ndarray:
    """Of a thousand, since only those are ways of rounding."""
    factors = np.gcd.reduce((whole[:, ::16] % 1000).astype(np.int64), axis=1, initial=1000)
    factors[factors > 1] = np.gcd.reduce((whole[factors > 1] % 1000).astype(np.int64), axis=1, initial=1000)
    return factors


def _rounded(numbers: np.ndarray, grain: np.ndarray, how: np.ufunc = np.rint) -> np.ndarray:
    """To the power of ten at or below `grain`."""
    powers = np.floor(np.log10(grain.clip(1e-290, 1e290)))
    up = 10.0 ** np.maximum(-powers, 0)
    down = 10.0 ** np.maximum(powers, 0)
    return how(numbers * up / down) * down / up


def _blurred(ordered: np.ndarray, counts: np.ndarray, shares: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Each knot is the mean of three neighbouring numbers, with only the digits that set it apart from the next."""
    knots = sum(_at_shares(ordered, counts, shares, shift) / 3 for shift in (-1, 0, 1))
    gaps = np.gradient(knots, axis=1)
    from_the_middle = np.abs(knots - knots[:, KNOTS // 2, None])  # type: ignore[index]
    grain = np.maximum(np.maximum(gaps / 2, from_the_middle / 50), steps[:, None] / 5)
    return np.maximum.accumulate(_rounded(knots, grain), axis=1)  # type: ignore[arg-type]


def _interpolated(knots: np.ndarray, shares: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    above = np.column_stack([(shares < share).sum(axis=1) for share in wanted]).clip(1, KNOTS - 1)
    (low, high), (left, right) = (
        [np.take_along_axis(array, above - back, axis=1) for back in (1, 0)] for array in (knots, shares)
    )
    return low + (high - low) * ((wanted - left) / (right - left)).clip(0, 1)


def _edges(
    knots: np.ndarray, shares: np.ndarray, extremes: np.ndarray, steps: np.ndarray, rows: int
) -> list[tuple[float, ...]]:
    """Bins of about equal counts, cut halfway between steps. Far outliers get bins of their own."""
    bins = int(np.clip(round(rows ** (1 / 3)), _FEWEST_BINS, _MOST_BINS))
    quantiles = _interpolated(knots, shares, np.array([_FENCE_SHARE, *(np.arange(1, bins) / bins), 1 - _FENCE_SHARE]))
    steps = steps[:, None]
    least = extremes[:, :1]
    greatest = extremes[:, 1:]
    middle_span = np.maximum(quantiles[:, -1:] - quantiles[:, :1], steps)
    quantiles[:, [0, -1]] += middle_span * [-1, 1]
    quantiles = _rounded(quantiles, np.maximum(np.gradient(quantiles, axis=1) / 20, steps / 10))
    cuts = (np.floor(quantiles / steps + 1e-6) + 0.5) * steps
    span = np.maximum(greatest - least, steps)
    lowest = np.where(least > cuts[:, :1], cuts[:, :1], _rounded(least - span, span, np.floor))
    highest = np.where(greatest <= cuts[:, -1:], cuts[:, -1:], _rounded(greatest + span, span, np.ceil))
    cuts = np.where((least <= cuts) & (cuts < greatest), cuts, lowest)  # no bin is empty
    return [tuple(sorted(set(row))) for row in np.hstack([lowest, cuts, highest]).tolist()]
