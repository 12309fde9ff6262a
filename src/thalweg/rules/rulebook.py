"""All the rules of one table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.rules.bands import Bands, find_bands
from thalweg.rules.base import Rule, most_exceptions
from thalweg.rules.blanks import BlankWhen, find_blanks
from thalweg.rules.calendar import PartOfDate, find_parts_of_dates
from thalweg.rules.lookups import Lookup, find_lookups
from thalweg.rules.measures import Limits, Measures
from thalweg.rules.orders import AtMost, find_orders
from thalweg.rules.products import Product, find_products
from thalweg.rules.sums import Sum, find_sums
from thalweg.schema.values import Values

_FINDERS = (find_parts_of_dates, find_products, find_sums, find_lookups, find_bands, find_orders, find_blanks)
_CLASSES: dict[str, type[Rule]] = {
    kind.__name__: kind for kind in (PartOfDate, Product, Sum, Lookup, Bands, AtMost, BlankWhen)
}
_CELLS_TO_SEARCH = 2_000_000  # keeps the search short beside the training


@dataclass(frozen=True, eq=False)
class Rulebook:
    measures: Measures
    rules: tuple[Rule, ...]  # the stricter sorts first

    @classmethod
    def of(cls, measures: Measures, values: Values, hashes: np.ndarray) -> "Rulebook":
        """A row that repeats counts once. A long table is searched in part, and checked in full."""
        distinct = np.unique(hashes, return_index=True)[1]  # in the order of their hashes, which is a random one
        some = values.taken(distinct[: max(1000, _CELLS_TO_SEARCH // measures.coder.columns)])
        found: list[Rule] = []
        with single_threaded_blas():
            for find in _FINDERS:
                for rule in find(some, measures):
                    if not any(_rules_out(earlier, rule) for earlier in found):
                        found.append(rule)
        return cls(measures, tuple(found)).obeyed_by(values)

    def obeyed_by(self, values: Values) -> "Rulebook":
        """With the exceptions among these rows counted, and without the rules that then have too many."""
        most = most_exceptions(self.measures.schema.rows)
        kept = []
        for rule in self.rules:
            exceptions = rule.exceptions + int(rule.is_broken(values, self.measures).sum())
            if exceptions <= most:
                kept.append(replace(rule, exceptions=exceptions))
        return Rulebook(self.measures, tuple(kept))

    @cached_property
    def _by_column(self) -> dict[int, list[Rule]]:
        by_column: dict[int, list[Rule]] = {}
        for rule in self.rules:
            for column in rule.columns:
                by_column.setdefault(column, []).append(rule)
        return by_column

    def without_blanks(self) -> "Rulebook":
        return Rulebook(self.measures, tuple(rule for rule in self.rules if not isinstance(rule, BlankWhen)))

    def bind(self, column: int) -> bool:
        return column in self._by_column

    def limits(self, column: int, values: Values, first: Limits | None = None) -> Limits:
        """On that column's cells, by the other cells that are known. The `first` limits hold whatever the rules say."""
        limits = first or self.measures.no_limits(column, values.rows)
        for rule in self._by_column.get(column, ()):
            rule.limit(limits, column, values, self.measures)
        return limits

    def broken(self, values: Values) -> np.ndarray:
        """(rules, rows)."""
        return np.array([rule.is_broken(values, self.measures) for rule in self.rules], bool).reshape(-1, values.rows)

    def broken_in(self, column: int, values: Values) -> np.ndarray:
        """Whether each row breaks a rule on that column."""
        is_broken = np.zeros(values.rows, bool)
        for rule in self._by_column.get(column, ()):
            is_broken |= rule.is_broken(values, self.measures)
        return is_broken

    def ordered(self, order: list[int]) -> list[int]:
        """With each column that others fix moved to just after them. The stricter rules have the last word."""
        order = list(order)
        for rule in reversed(self.rules):
            *others, last = rule.columns
            if not isinstance(rule, AtMost) and order.index(last) < max(map(order.index, others)):
                order.remove(last)
                order.insert(1 + max(map(order.index, others)), last)
        return order

    def descriptions(self) -> list[str]:
        return [rule.describe(self.measures) + _exceptions_in_words(rule.exceptions) for rule in self.rules]

    def stored(self) -> list[dict[str, Any]]:
        return [rule.stored() for rule in self.rules]

    @classmethod
    def from_stored(cls, measures: Measures, stored: list[dict[str, Any]]) -> "Rulebook":
        """Raises one of Python's usual errors if a rule does not fit the columns."""
        book = cls(measures, tuple(_CLASSES[rule["class"]].from_stored(rule) for rule in stored))
        trial = Values(np.zeros((1, measures.coder.columns), np.int16), np.zeros((1, measures.coder.columns)))
        for column in book._by_column:
            book.limits(column, trial)
        book.broken(trial)
        book.descriptions()
        return book


def _rules_out(earlier: Rule, rule: Rule) -> bool:
    """A column is fixed by one rule only, and a date is only roughly a sum of its parts."""
    if isinstance(rule, AtMost | BlankWhen):
        return False
    has_a_date_and_its_part = isinstance(earlier, PartOfDate) and set(earlier.columns) <= set(rule.columns)
    return earlier.columns[-1] == rule.columns[-1] or has_a_date_and_its_part


def _exceptions_in_words(count: int) -> str:
    return f", except in {count:,} {'row' if count == 1 else 'rows'}" if count else ""
