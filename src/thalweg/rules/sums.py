"""One column is a sum or a difference of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import FEWEST_EXPECTED_BREACHES, Rule, is_evident, most_exceptions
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
_MOST_TRIMMINGS = 4  # a mistake in any column may hide a sum, so several times a rule's exceptions may have to go
_SHARE_OF_MISTAKES = 0.5  # of the squared residuals; the worst hundredth of normal ones have a twelfth
_REFITS = 3  # a gross mistake can hide a smaller one from the first fit, and seldom from the third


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
    trimmings = 0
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
        if not is_exact and gains.max() >= max(_LEAST_GAIN, _CHANCE_GAIN / len(amounts)):
            terms.append(int(gains.argmax()))
            amounts = amounts[is_known[:, terms[-1]]]
            continue
        is_worst = _are_worst(residual)
        has_mistakes = (residual[is_worst] ** 2).sum() > _SHARE_OF_MISTAKES * (residual**2).sum()
        if fits or not has_mistakes or trimmings == _MOST_TRIMMINGS:
            return terms if fits else []
        amounts = amounts[~is_worst]
        trimmings += 1
    return []


def _are_worst(residuals: np.ndarray) -> np.ndarray:
    """As many rows as may break a rule."""
    is_worst = np.zeros(len(residuals), bool)
    is_worst[np.argsort(-np.abs(residuals))[: most_exceptions(len(residuals))]] = True
    return is_worst


def _squared_correlations(residual: np.ndarray, others: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    others = others * is_known
    return (residual @ others) ** 2 / ((residual**2 @ is_known) * (others**2).sum(axis=0) + 1e-300)


def _trimmed_fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors that give the last column, and the rows that they were fitted to: all but those that fit worst."""
    kept = rows
    for _ in range(_REFITS):
        residuals = (rows - kept.mean(axis=0)) @ [*_factors(kept), -1]
        kept = rows[~_are_worst(residuals)]
    return _factors(kept), kept


def _factors(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]


def _verified(columns: list[int], amounts: np.ndarray, measures: Measures) -> Sum | None:
    """With the terms that matter and round factors, if nearly every complete row obeys it up to rounding."""
    rows = amounts[~np.isnan(amounts).any(axis=1)]
    fitted, usual_rows = _trimmed_fit(rows)
    spreads = usual_rows.std(axis=0)
    steps = np.array([getattr(measures.column(column), "step", 1.0) for column in columns])
    largest_rounding = _ROUNDING_SHARE * spreads[-1]
    matters = np.abs(fitted) * spreads[:-1] > _NEGLIGIBLE * min(steps[-1], largest_rounding)
    if not matters.all():
        kept = np.flatnonzero(np.append(matters, True))
        return _verified([columns[k] for k in kept], amounts[:, kept], measures) if matters.any() else None
    best = None
    fewest = len(rows)
    for digits in range(1, _MOST_DIGITS + 1):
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
    tolerance = max(rounding, _EXACT * np.abs(rows).max())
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
