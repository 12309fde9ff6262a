"""One column is a product or a ratio of others, as a total is of a price and a quantity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from thalweg.rules.base import Rule, is_evident, most_exceptions
from thalweg.rules.measures import Limits, Measures
from thalweg.rules.regression import MOST_DIGITS, linear_relations, trimmed_fit
from thalweg.schema.amounts import Date, Numeric
from thalweg.schema.values import Values

_MOST_TERMS = 4  # a volume has three; the search may pick up one that proves idle
_HIGHEST_POWER = 2  # as in an area, or a body mass index
_ROUNDING_SHARE = 0.2  # of the logarithms' spread; small results have few digits, and the check that follows is strict
_SHORT_OF_A_TIE = 0.999  # of the tolerance, so that an end does not round to the next step
_SAME = 1e-6  # relative; the product may have been worked out in float32


@dataclass(frozen=True)
class Product(Rule):
    """The last column is `factor` times the others, each to its power."""

    powers: tuple[int, ...]
    factor: float
    tolerance: float

    def _product(self, values: Values, measures: Measures, without: int | None = None) -> np.ndarray:
        """NaN where a term is not known, or where it divides by zero."""
        product = np.full(values.rows, self.factor)
        with np.errstate(all="ignore"):
            for column, power in zip(self.columns[:-1], self.powers, strict=True):
                if column != without:
                    product *= measures.amounts(values, column) ** power
        return np.where(np.isfinite(product), product, np.nan)

    def is_broken(self, values: Values, measures: Measures) -> np.ndarray:
        result = measures.amounts(values, self.columns[-1])
        return np.abs(self._product(values, measures) - result) > self.tolerance + _SAME * np.abs(result)

    def limit(self, limits: Limits, column: int, values: Values, measures: Measures) -> None:
        if column == self.columns[-1]:
            low = high = self._product(values, measures)
        else:
            reach = _SHORT_OF_A_TIE * self.tolerance
            results = measures.amounts(values, self.columns[-1]) + np.array([[-reach], [reach]])
            power = self.powers[self.columns.index(column)]
            with np.errstate(all="ignore"):
                ends = (results / self._product(values, measures, without=column)) ** (1 / power)
            is_settled = np.isfinite(ends).all(axis=0) & (results[0] * results[1] > 0)  # zero has no inverse
            low, high = np.sort(np.where(is_settled, ends, np.nan), axis=0)
        if isinstance(own := measures.column(column), Numeric):
            low = own.on_steps(low)
            high = own.on_steps(high)
        measures.narrow(limits, column, low, high)

    def describe(self, measures: Measures) -> str:
        text = "" if self.factor == 1 and max(self.powers) > 0 else f"{self.factor:g}"
        for power, column in sorted(zip(self.powers, self.columns, strict=False), key=lambda term: term[0] < 0):
            text += f" {'x' if power > 0 else '/'} {measures.label(column)}{' squared' if abs(power) == 2 else ''}"
        return f"{measures.label(self.columns[-1])} = {text.removeprefix(' x ')}"


def find_products(values: Values, measures: Measures) -> Iterator[Product]:
    """A product is a sum of logarithms."""
    columns = [column for column in measures.with_amounts if not isinstance(measures.column(column), Date)]
    columns = [column for column in columns if _is_mostly_positive(measures.amounts(values, column))]
    if len(columns) < 3:
        return
    amounts = np.column_stack([measures.amounts(values, column) for column in columns])
    logs = np.log(np.where(amounts > 0, amounts, np.nan))

    def verified(places: list[int]) -> Product | None:
        return _verified(np.array(columns)[places], logs[:, places], values, measures)

    yield from linear_relations(logs, _MOST_TERMS, _ROUNDING_SHARE, verified)


def _is_mostly_positive(amounts: np.ndarray) -> bool:
    """Refunds are negative, and the logarithms of the other rows still show the rule."""
    return bool(np.count_nonzero(amounts > 0) > 2 * np.count_nonzero(amounts < 0))


def _verified(columns: np.ndarray, logs: np.ndarray, values: Values, measures: Measures) -> Product | None:
    """With whole powers. Any of its columns may be written as the result; the one with the most digits was."""
    fitted, logs = trimmed_fit(logs[~np.isnan(logs).any(axis=1)])
    powers = np.append(np.rint(fitted), -1).astype(int)
    if np.count_nonzero(powers) < 3 or np.abs(powers).max() > _HIGHEST_POWER:
        return None
    digits = {}
    for place in np.flatnonzero(np.abs(powers) == 1).tolist():
        if isinstance(column := measures.column(columns[place]), Numeric):
            digits[place] = logs[:, place].mean() - np.log(column.step)
    for result in sorted(digits, key=digits.__getitem__, reverse=True):
        terms = [place for place in np.flatnonzero(powers).tolist() if place != result]
        places = [*terms, result]
        if rule := _with_a_factor(columns[places], -powers[result] * powers[terms], logs[:, places], values, measures):
            return rule
    return None


def _with_a_factor(
    columns: np.ndarray, powers: np.ndarray, logs: np.ndarray, values: Values, measures: Measures
) -> Product | None:
    """The roundest, if nearly every row then obeys the rule up to the result's rounding."""
    factor = np.exp(np.median(logs[:, -1] - logs[:, :-1] @ powers))
    tolerance = measures.coder.scales[columns[-1]].step / 2
    rules = [
        Product(tuple(columns.tolist()), tuple(powers.tolist()), float(f"{factor:.{digits}g}"), tolerance)
        for digits in range(1, MOST_DIGITS + 1)
    ]
    exceptions = [np.count_nonzero(rule.is_broken(values, measures)) for rule in rules]
    breaches = np.count_nonzero(np.diff(logs[:, -1]))  # had each row the result of the next
    if min(exceptions) > most_exceptions(len(logs)) or not is_evident(breaches, min(exceptions)):
        return None
    return rules[int(np.argmin(exceptions))]
