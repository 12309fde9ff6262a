"""One column is at most another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.values import Values

_ROWS_FOR_A_GLANCE = 100  # most false orders break within so many
_MOST_BREACHES_AT_A_GLANCE = 3  # a true one, with its exceptions, seldom has more
_LEAST_SHARE_OF_BREACHES = 0.01  # were the columns independent; with fewer, one is merely the smaller sort of number
# A limit that binds is nearly reached: within this share of the spread.
_LEAST_SHARE_OF_NEAR_TIES = 0.01
_NEAR = 0.1
# Rows stop short at a true limit, where a mere tendency thins out across it.
_NEAR_TIES_TO_A_NEAR_MISS = 100
_NEAR_TIES_TO_AN_EXCEPTION = 3


@dataclass(frozen=True)
class AtMost(Rule):
    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        smaller, larger = (measures.amounts(values, column) for column in self.columns)
        return smaller > larger

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        smaller, larger = (measures.amounts(values, own) for own in self.columns)
        no_limit = np.full(values.rows, np.nan)
        if column == self.columns[0]:
            measures.narrow(limits, column, no_limit, larger)
        else:
            measures.narrow(limits, column, smaller, no_limit)

    def describe(self, measures: Measures) -> str:
        return " is at most ".join(map(measures.label, self.columns))


def find_orders(values: Values, measures: Measures) -> Iterator[AtMost]:
    columns = measures.with_amounts
    if len(columns) < 2:
        return
    amounts = np.column_stack([measures.amounts(values, column) for column in columns])
    units = [getattr(measures.column(column), "unit", None) for column in columns]
    glance = amounts[:_ROWS_FOR_A_GLANCE]
    holds = np.zeros((len(columns), len(columns)), bool)
    for small in range(len(columns)):
        breaches = (glance[:, [small]] > glance).sum(axis=0)
        for large in np.flatnonzero(breaches <= _MOST_BREACHES_AT_A_GLANCE).tolist():
            holds[small, large] = units[small] == units[large] and _binds(amounts[:, small], amounts[:, large])
    follows_from_others = (holds.astype(np.float32) @ holds.astype(np.float32)) > 0
    has_holes = np.isnan(amounts).any()  # a chain of rules is then broken where its middle is blank
    for small, large in np.argwhere(holds & (has_holes | ~follows_from_others)).tolist():
        yield AtMost((columns[small], columns[large]))


def _binds(smaller: np.ndarray, larger: np.ndarray) -> bool:
    is_known = ~np.isnan(larger - smaller)
    smaller = smaller[is_known]
    larger = larger[is_known]
    gaps = larger - smaller
    exceptions = np.count_nonzero(gaps < 0)
    are_equal = np.count_nonzero(gaps > 0) <= most_exceptions(len(gaps))
    if are_equal or exceptions > most_exceptions(len(gaps)):
        return False
    by_chance = np.searchsorted(np.sort(larger), smaller).mean()
    if by_chance < _LEAST_SHARE_OF_BREACHES * len(gaps) or not is_evident(by_chance, exceptions):
        return False
    return _stop_short(gaps, _NEAR * min(smaller.std(), larger.std()))


def _stop_short(gaps: np.ndarray, near: float) -> bool:
    """Whether many gaps come near zero, and hardly any go on past it."""
    near_ties = np.count_nonzero((gaps >= 0) & (gaps <= near))
    misses = -gaps[gaps < 0]
    one_step = gaps[gaps > 0].min()
    near_misses = np.count_nonzero(misses <= max(near, one_step))
    is_reached = near_ties >= _LEAST_SHARE_OF_NEAR_TIES * len(gaps)
    is_sharp = near_ties >= _NEAR_TIES_TO_A_NEAR_MISS * near_misses
    return bool(is_reached and is_sharp and near_ties >= _NEAR_TIES_TO_AN_EXCEPTION * len(misses))
