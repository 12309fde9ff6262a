"""One column is a sum or a difference of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import FEWEST_EXPECTED_BREACHES, Rule
from thalweg.rules.measures import Limits, Measures
from thalweg.schema.amounts import Amount
from thalweg.schema.values import Values

_ROWS_TO_SEARCH = 600  # far more than the terms, so that no sum fits by chance
_MOST_TERMS = 30  # a longer sum is seldom a real one, and each term costs a solve
_LEAST_GAIN = 0.02  # the share of the remaining variance that a further term must explain
_ROUNDING_SHARE = 0.01  # of a column's spread; a sum that is off by more than this is not one up to rounding
_EXACT = 1e-9  # relative
_CHANCE_GAIN = 10  # over the rows; the best of many unrelated columns seldom explains more
_NEGLIGIBLE = 0.1  # of the rounding; a term that varies less changes no digit
_MOST_DIGITS = 6  # of a factor, as in a rate of exchange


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
        own_columns = [measures.column(c) for c in self.columns]
        decimals = max((c.decimals for c in own_columns if isinstance(c, Amount)), default=0)
        own_decimals = getattr(measures.column(column), "decimals", 0)
        is_plain = all(abs(factor) == 1 for factor in self.factors)
        low, high = np.sort(ends, axis=0).round(min(20, decimals if is_plain and own_decimals else own_decimals))
        measures.narrow(limits, column, low, high)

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
    """For each column, add to a regression the column that explains most of what is left, until nothing is."""
    columns = measures.with_amounts
    if len(columns) < 2:
        return
    amounts = np.column_stack([measures.amounts(values, column) for column in columns])
    is_free = np.ones(len(columns), bool)  # a column that one rule fixes takes no part in another
    fullest = np.argsort(np.isnan(amounts).sum(axis=1), kind="stable")[:_ROWS_TO_SEARCH]
    spreads = np.array([np.std(column[~np.isnan(column)]) if (~np.isnan(column)).any() else 0 for column in amounts.T])
    varieties = np.array([len(np.unique(column)) for column in amounts.T])
    for target in np.lexsort([-spreads, -varieties]).tolist():  # what was computed from others has the most values
        is_free[target] = False
        terms = _greedy_terms(amounts[fullest], target, is_free, _ROUNDING_SHARE * spreads[target])
        rule = terms and _verified([columns[t] for t in (*terms, target)], amounts[:, [*terms, target]], measures)
        if rule:
            yield rule
        else:
            is_free[target] = True


def _greedy_terms(amounts: np.ndarray, target: int, is_free: np.ndarray, tolerance: float) -> list[int]:
    terms: list[int] = []
    amounts = amounts[~np.isnan(amounts[:, target])]
    while len(terms) <= _MOST_TERMS and len(amounts) >= FEWEST_EXPECTED_BREACHES + len(terms):
        is_known = ~np.isnan(amounts)
        counts = is_known.sum(axis=0).clip(1)
        centred = np.where(is_known, amounts - np.nansum(amounts, axis=0) / counts, 0)
        basis = np.linalg.qr(centred[:, terms])[0]
        left = centred - basis @ (basis.T @ centred)
        residual = left[:, target]
        largest_gap = np.abs(residual).max()
        fits = largest_gap <= tolerance
        is_exact = fits and (terms or not tolerance) and largest_gap <= _EXACT * np.abs(amounts[:, target]).max()
        gains = _squared_correlations(residual, left, is_known) * is_free * (counts >= FEWEST_EXPECTED_BREACHES)
        gains[terms] = 0
        if is_exact or gains.max() < max(_LEAST_GAIN, _CHANCE_GAIN / len(amounts)):
            return terms if fits else []
        terms.append(int(gains.argmax()))
        amounts = amounts[is_known[:, terms[-1]]]
    return []


def _squared_correlations(residual: np.ndarray, others: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    others = others * is_known
    return (residual @ others) ** 2 / ((residual**2 @ is_known) * (others**2).sum(axis=0) + 1e-300)


def _verified(columns: list[int], amounts: np.ndarray, measures: Measures) -> Sum | None:
    """With the terms that matter and round factors, if every complete row obeys it up to rounding."""
    rows = amounts[~np.isnan(amounts).any(axis=1)]
    centred = rows - rows.mean(axis=0)
    fitted = np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
    steps = np.array([getattr(measures.column(column), "step", 1.0) for column in columns])
    largest_rounding = _ROUNDING_SHARE * centred[:, -1].std()
    matters = np.abs(fitted) * centred[:, :-1].std(axis=0) > _NEGLIGIBLE * min(steps[-1], largest_rounding)
    if not matters.all():
        kept = np.flatnonzero(np.append(matters, True))
        return _verified([columns[k] for k in kept], amounts[:, kept], measures) if matters.any() else None
    for digits in range(1, _MOST_DIGITS + 1):
        factors = np.array([float(f"{factor:.{digits}g}") for factor in fitted])
        gaps = rows[:, -1] - rows[:, :-1] @ factors
        rounding = min(np.abs([*factors, 1]) @ steps / 2, largest_rounding)
        tolerance = max(rounding, _EXACT * np.abs(rows).max())
        constant = 0.0 if np.abs(gaps).max() <= tolerance else float(f"{np.median(gaps):.10g}")
        of_another_row = np.roll(rows[:, :-1] @ factors, 1)  # shows whether the rule could be broken at all
        breaches = np.count_nonzero(np.abs(rows[:, -1] - of_another_row - constant) > tolerance)
        if np.abs(gaps - constant).max() <= tolerance and breaches >= FEWEST_EXPECTED_BREACHES:
            is_whole = not (factors % 1).any() and np.abs(gaps - constant).max() == 0 and len(set(steps)) == 1
            allowed = steps[0] / 2 if is_whole else max(tolerance, rounding)
            return Sum(tuple(columns), tuple(factors.tolist()), constant, float(allowed))
    return None
