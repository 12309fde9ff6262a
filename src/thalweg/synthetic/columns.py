"""Each column's distribution, among synthetic rows and among real ones."""

from typing import NamedTuple

import numpy as np

from thalweg.schema.amounts import Amount
from thalweg.schema.columns import ABSENT, UNSEEN, Modelled
from thalweg.schema.values import Values

_BARS = 20  # as many as a chart can label


class Distribution(NamedTuple):
    """Of one column. Each dict has the keys "synthetic" and "held-out"."""

    values: list[str]  # a category's commonest, or the starts of even stretches of numbers
    shares: dict[str, np.ndarray]  # of all the rows
    blanks: dict[str, float]

    @property
    def difference(self) -> float:
        """The share of the synthetic cells that would have to change to match: the total variation distance."""
        gaps = np.abs(self.shares["synthetic"] - self.shares["held-out"]).sum()
        return float(gaps + abs(self.blanks["synthetic"] - self.blanks["held-out"])) / 2


def distribution(column: Modelled, position: int, values: dict[str, Values]) -> Distribution:
    shares, blanks = {}, {}
    for kind, own in values.items():
        states = own.states[:, position]
        names, bars = _bars(column, states, own.numbers[:, position])
        bars = np.where(states == UNSEEN, len(names), bars)[states != ABSENT]
        shares[kind] = np.bincount(bars, minlength=len(names) + 1) / own.rows
        blanks[kind] = float(np.mean(states == ABSENT))
    if any(own[-1] for own in shares.values()):
        return Distribution([*names, "(others)"], shares, blanks)
    return Distribution(names, {kind: own[:-1] for kind, own in shares.items()}, blanks)


def _bars(column: Modelled, states: np.ndarray, numbers: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Their names, and each cell's. The outer bars take all that lies beyond, so that no one's own number shows."""
    if not isinstance(column, Amount):
        levels = np.where(np.isnan(numbers), states, numbers).astype(int)
        return [column.describe(level) for level in range(min(_BARS, column.size))], np.minimum(levels, _BARS)
    low, high = column.usual_range()
    step = getattr(column, "step", 1.0)
    width = step * max(1, np.ceil((high - low) / step / _BARS))
    starts = low + width * np.arange(_BARS)
    starts = starts[starts <= high]
    places = ((np.nan_to_num(numbers) - low) / width + 1e-6).clip(0, len(starts) - 1).astype(int)
    names = [*map(column.text_of, starts), *column.words]
    return names, np.where(states > 0, len(starts) + states - 1, places)
