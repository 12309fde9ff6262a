"""One column is a sum or a difference of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.rules.regression import EXACT, MOST_DIGITS, linear_relations, trimmed_fit
from thalweg.schema.amounts import Amount
from thalweg.schema.values import Values

_MOST_TERMS = 30  # a longer sum is seldom a real one, and each term costs a solve
_ROUNDING_SHARE = 0.01  # of a column's spread; a sum that is off by more than this is not one up to rounding
_MOST_DECIMALS = 20  # rounding to more would overflow
_NEGLIGIBLE = 0.1  # of the rounding; a term that varies less changes no digit


@dataclass(frozen=True)
class Sum(Rule):
    """The last column is `constant` plus the others, each times its factor."""

    factors: tuple[float, ...]
    constant: float
    tolerance: float

    def _terms(self, values: Values, measures: Measures) -> np.ndarray:
        """They add up to minus the constant."""
        return np.column_stack([measures.amounts(values, column) for column in self.columns]) * [*self.factors, -1]

    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        return np.abs(self._terms(values, measures).sum(axis=1) + self.constant) > self.tolerance

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        """The terms that are not known yet may be anything in their usual range."""
        factors = np.array([*self.factors, -1])
        own = self.columns.index(column)
        terms = np.delete(self._terms(values, measures), own, axis=1)
        extents = np.delete(np.sort([measures.extent(c) for c in self.columns] * factors[:, None]), own, axis=0)
        sums = [np.where(np.isnan(terms), end, terms).sum(axis=1) for end in extents.T]
        ends = -(np.array(sums) + self.constant) / factors[own]
        if isinstance(own_column := measures.column(column), Amount):
            ends = ends.round(self._decimals(own_column, measures))
        measures.narrow(limits, column, *np.sort(ends, axis=0))

    def _decimals(self, column: Amount, measures: Measures) -> int:
        """A plain sum keeps all the digits of its terms, unless it is written in whole numbers."""
        terms = [term for term in map(measures.column, self.columns) if isinstance(term, Amount)]
        is_plain = all(abs(factor) == 1 for factor in self.factors)
        decimals = max(term.decimals for term in terms) if is_plain and column.decimals else column.decimals
        return min(_MOST_DECIMALS, decimals)

    def describe(self, measures: Measures) -> str:
        terms = sorted(zip(self.factors, self.columns, strict=False), key=lambda term: term[0] < 0)
        texts = []
        for factor, column in terms:
            sign = "-" if factor < 0 else "+"
            times = "" if abs(factor) == 1 else f"{abs(factor):g} x "
            texts.append(f"{sign} {times}{measures.label(column)}")
        if self.constant:
            texts.append(f"{'-' if self.constant < 0 else '+'} {abs(self.constant):g}")
        return f"{measures.label(self.columns[-1])} = {' '.join(texts).removeprefix('+ ')}"


def find_sums(values: Values, measures: Measures) -> Iterator[Sum]:
    columns = measures.with_amounts
    if len(columns) < 2:
        return
    amounts = np.column_stack([measures.amounts(values, column) for column in columns])

    def verified(places: list[int]) -> Sum | None:
        return _verified([columns[place] for place in places], amounts[:, places], measures)

    yield from linear_relations(amounts, _MOST_TERMS, _ROUNDING_SHARE, verified)


def _verified(columns: list[int], amounts: np.ndarray, measures: Measures) -> Sum | None:
    """With the terms that matter and round factors, if nearly every complete row obeys it up to rounding."""
    rows = amounts[~np.isnan(amounts).any(axis=1)]
    fitted, usual_rows = trimmed_fit(rows)
    spreads = usual_rows.std(axis=0)
    steps = np.array([getattr(measures.column(column), "step", 1.0) for column in columns])
    largest_rounding = _ROUNDING_SHARE * spreads[-1]
    matters = np.abs(fitted) * spreads[:-1] > _NEGLIGIBLE * min(steps[-1], largest_rounding)
    if not matters.all():
        kept = np.flatnonzero(np.append(matters, True))
        return _verified([columns[k] for k in kept], amounts[:, kept], measures) if matters.any() else None
    best = None
    fewest = len(rows)
    for digits in range(1, MOST_DIGITS + 1):
        factors = np.array([float(f"{factor:.{digits}g}") for factor in fitted])
        rule, exceptions, expected_breaches = _tried(columns, factors, rows, steps, largest_rounding)
        if (
            exceptions < fewest
            and exceptions <= most_exceptions(len(rows))
            and is_evident(expected_breaches, exceptions)
        ):
            best = rule
            fewest = exceptions
    return best


def _tried(
    columns: list[int], factors: np.ndarray, rows: np.ndarray, steps: np.ndarray, largest_rounding: float
) -> tuple[Sum, int, int]:
    """The rule with these factors, how many rows break it, and how many would by chance."""
    sums = rows[:, :-1] @ factors
    gaps = rows[:, -1] - sums
    rounding = min(np.abs([*factors, 1]) @ steps / 2, largest_rounding)
    tolerance = max(rounding, EXACT * np.abs(rows).max())
    needs_no_constant = np.count_nonzero(np.abs(gaps) > tolerance) <= most_exceptions(len(rows))
    constant = 0.0 if needs_no_constant else float(f"{np.median(gaps):.10g}")
    errors = np.abs(gaps - constant)
    is_whole = not (factors % 1).any() and len(set(steps)) == 1
    if is_whole and np.count_nonzero(errors) <= most_exceptions(len(rows)):
        tolerance = steps[0] / 2
    exceptions = np.count_nonzero(errors > tolerance)
    of_another_row = np.roll(sums, 1)  # shows whether the rule could be broken at all
    breaches = np.count_nonzero(np.abs(rows[:, -1] - of_another_row - constant) > tolerance)
    rule = Sum(tuple(columns), tuple(factors.tolist()), constant, float(tolerance))
    return rule, int(exceptions), int(breaches)
