"""One column is at most another."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import FEWEST_EXPECTED_BREACHES, Rule
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.values import Values

_ROWS_FOR_A_GLANCE = 100  # most false orders break within so many
_LEAST_SHARE_OF_BREACHES = 0.01  # were the columns independent; with fewer, one is merely the smaller sort of number
# A limit that binds is nearly reached: within this share of the spread.
_LEAST_SHARE_OF_NEAR_TIES = 0.01
_NEAR = 0.1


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
        for large in np.flatnonzero(~(glance[:, [small]] > glance).any(axis=0)).tolist():
            holds[small, large] = units[small] == units[large] and _binds(amounts[:, small], amounts[:, large])
    follows_from_others = (holds.astype(np.float32) @ holds.astype(np.float32)) > 0
    has_holes = np.isnan(amounts).any()  # a chain of rules is then broken where its middle is blank
    for small, large in np.argwhere(holds & (has_holes | ~follows_from_others)).tolist():
        yield AtMost((columns[small], columns[large]))


def _binds(smaller: np.ndarray, larger: np.ndarray) -> bool:
    gaps = larger - smaller
    is_known = ~np.isnan(gaps)
    gaps = gaps[is_known]
    smaller = smaller[is_known]
    larger = np.sort(larger[is_known])
    if not len(gaps) or gaps.min() < 0 or not gaps.any():
        return False
    by_chance = np.searchsorted(larger, smaller).mean() / len(gaps)
    is_reached = np.mean(gaps <= _NEAR * min(smaller.std(), larger.std())) >= _LEAST_SHARE_OF_NEAR_TIES
    return bool(by_chance >= max(_LEAST_SHARE_OF_BREACHES, FEWEST_EXPECTED_BREACHES / len(gaps)) and is_reached)
