"""All the rules of one table."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.rules.bands import Bands, find_bands
from thalweg.rules.base import Rule, most_exceptions
from thalweg.rules.blanks import BlankWhen, find_blanks
from thalweg.rules.calendar import PartOfDate, find_parts_of_dates, nearest_dates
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
_FEWEST_ROWS_TO_REFUTE = 1000  # a short batch may have more than its share of mistakes by chance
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
        """Without the rules that too many of these rows break. The others note the most that any table has had."""
        most = most_exceptions(max(values.rows, _FEWEST_ROWS_TO_REFUTE))
        kept = []
        for rule in self.rules:
            exceptions = int(rule.is_broken(values, self.measures).sum())
            if exceptions <= most:
                kept.append(replace(rule, exceptions=max(exceptions, rule.exceptions)))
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

    def settle(self, column: int, values: Values, rows: np.ndarray, limits: Limits) -> None:
        """Move these rows' new cells to where their rules hold, if no limits could say where that is."""
        own = self._by_column.get(column, ())
        if parts := [rule for rule in own if isinstance(rule, PartOfDate) and rule.columns[0] == column]:
            values.numbers[rows, column] = nearest_dates(parts, values.taken(rows), limits)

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
        """For drawing: each column that others fix comes just after them. In a circle, the stricter rules decide."""
        sources = defaultdict[int, set[int]](set)
        for rule in self.rules:
            *others, last = rule.columns
            if not isinstance(rule, AtMost) and last not in _with_sources(set(others), sources):
                sources[last].update(others)
        placed: dict[int, None] = {}
        waiting: list[int] = []
        for column in order:
            waiting.append(column)
            while ready := [own for own in waiting if sources[own] <= placed.keys()]:
                placed.update(dict.fromkeys(ready))
                waiting = [own for own in waiting if own not in placed]
        return list(placed)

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


def _with_sources(columns: set[int], sources: defaultdict[int, set[int]]) -> set[int]:
    """These columns, and all that fix them however indirectly."""
    while more := set().union(*(sources[column] for column in columns)) - columns:
        columns = columns | more
    return columns


def _rules_out(earlier: Rule, rule: Rule) -> bool:
    """A column is fixed by one rule only, and a date is only roughly a sum of its parts."""
    if isinstance(rule, AtMost | BlankWhen):
        return False
    has_a_date_and_its_part = isinstance(earlier, PartOfDate) and set(earlier.columns) <= set(rule.columns)
    return earlier.columns[-1] == rule.columns[-1] or has_a_date_and_its_part


def _exceptions_in_words(count: int) -> str:
    return f", except in {count:,} {'row' if count == 1 else 'rows'}" if count else ""
