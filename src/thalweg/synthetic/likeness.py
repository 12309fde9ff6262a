"""Frequencies, correlations and distances of packed rows, in which a number is its bin."""

from typing import NamedTuple

import numpy as np

from thalweg.rows.packed import BitRows, Variables, blocks
from thalweg.schema.schema import Schema

_MOST_VALUES_TO_PAIR = 1000  # pairs grow as the square
MOST_ROWS_TO_PAIR = 50_000  # gives a correlation to within 0.005
_FEWEST_ROWS_TO_PLACE = 100  # so that the nearest 5% are several
_MOST_ROWS_TO_PLACE = 2000  # each is compared with every training row
_MOST_COMPARISONS = 3e11  # of bits: a few seconds
_ROWS_FOR_A_GLANCE = 2000  # only to choose the values to pair


class Moments(NamedTuple):
    values: list[str]
    frequencies: dict[str, np.ndarray]
    correlations: dict[str, np.ndarray]


class _Indicators:
    """A column of zeros and ones for each level of each variable."""

    def __init__(self, layout: Variables) -> None:
        self._layout = layout
        self.owners = np.repeat(np.arange(len(layout)), layout.widths + 1)
        self.levels = np.arange(len(self.owners)) - (layout.starts + np.arange(len(layout)))[self.owners]

    def of(self, rows: BitRows, chosen: np.ndarray | slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """And where each is known."""
        found = self._layout.levels(rows)[:, self.owners[chosen]]
        return (found == self.levels[chosen]).astype(np.float32), (found >= 0).astype(np.float32)


def moments(rows: dict[str, BitRows], schema: Schema) -> Moments:
    indicators = _Indicators(schema.variables)
    owners = indicators.owners
    levels = indicators.levels
    shares = indicators.of(_some(rows["training"], _ROWS_FOR_A_GLANCE))[0].mean(axis=0)
    distinct = np.flatnonzero((schema.variables.widths[owners] > 1) | (levels > 0))  # "no" adds nothing to "yes"
    chosen = np.sort(distinct[np.argsort(np.abs(shares[distinct] - 0.5), kind="stable")[:_MOST_VALUES_TO_PAIR]])
    pairs = owners[chosen, None] < owners[chosen]
    frequencies = {}
    correlations = {}
    for kind, own in rows.items():
        own = _some(own, MOST_ROWS_TO_PAIR)
        parts = [indicators.of(own[block], chosen) for block in blocks(len(own), own.n_bits)]
        ones, known = map(np.concatenate, zip(*parts, strict=True))
        frequencies[kind] = means = ones.sum(axis=0) / known.sum(axis=0).clip(1)
        scaled = (ones - means) * known / np.sqrt(means * (1 - means)).clip(1e-6)
        correlations[kind] = (scaled.T @ scaled / (known.T @ known).clip(1))[pairs].clip(-1, 1)
    columns = [schema.modelled[owner] for owner in owners[chosen]]
    values = [f"{schema.labels[c]} = {schema[c].describe(v)}" for c, v in zip(columns, levels[chosen], strict=True)]
    return Moments(values, frequencies, correlations)


def nearest_distances(rows: BitRows, train: BitRows, layout: Variables) -> np.ndarray:
    """In cells, from some of the rows to the nearest training row."""
    indicators = _Indicators(layout)
    affordable = _MOST_COMPARISONS / (len(train) * len(indicators.owners))
    asked = _some(rows, int(np.clip(affordable, _FEWEST_ROWS_TO_PLACE, _MOST_ROWS_TO_PLACE)))
    ones = indicators.of(asked)[0]
    known = ~layout.absent(asked)
    nearest = np.full(len(asked), np.inf)
    for block in blocks(len(train), max(len(indicators.owners), len(asked))):
        shared = known.astype(np.float32) @ (~layout.absent(train[block])).T.astype(np.float32)
        differing = shared - ones @ indicators.of(train[block])[0].T
        # Over the cells that both rows have, scaled up to whole rows. A row that shares few proves nothing.
        scaled = np.where(2 * shared > known.sum(axis=1)[:, None], differing / shared.clip(1), 1.0) * len(layout)
        nearest = np.minimum(nearest, scaled.min(axis=1).round(3))
    return nearest


def _some(rows: BitRows, most: int) -> BitRows:
    return rows if len(rows) <= most else rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
