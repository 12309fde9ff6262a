"""Finding the few columns that give another exactly, in a table that has some mistakes."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from thalweg.rules.base import FEWEST_EXPECTED_BREACHES, most_exceptions

Found = TypeVar("Found")

EXACT = 1e-9  # relative
MOST_DIGITS = 6  # of a factor, as in a rate of exchange
_MOST_COLUMNS = 400  # the search grows as their square, and wider tables hold measurements and not accounts
_ROWS_TO_SEARCH = 600  # far more than the terms, so that no sum fits by chance
_LEAST_GAIN = 0.02  # the share of the remaining variance that a further term must explain
_CHANCE_GAIN = 10  # over the rows; the best of many unrelated columns seldom explains more
_MOST_TRIMMINGS = 4  # a mistake in any column may hide a sum, so several times a rule's exceptions may have to go
_SHARE_OF_MISTAKES = 0.5  # of the squared residuals; the worst hundredth of normal ones have a twelfth
_REFITS = 3  # a gross mistake can hide a smaller one from the first fit, and seldom from the third


def linear_relations(
    amounts: np.ndarray, most_terms: int, rounding_share: float, verified: Callable[[list[int]], Found | None]
) -> Iterator[Found]:
    """For each column, add to a regression the column that explains most of what is left, until nothing is.

    What is left may be `rounding_share` of the column's spread.
    `verified` gets the places of the terms, and then of the column that they give.
    """
    amounts = amounts[:, :_MOST_COLUMNS]
    is_free = np.ones(amounts.shape[1], bool)  # a column that one rule fixes takes no part in another
    fullest = amounts[np.argsort(np.isnan(amounts).sum(axis=1), kind="stable")[:_ROWS_TO_SEARCH]]
    known = [column[~np.isnan(column)] for column in amounts.T]
    spreads = np.array([column.std() if len(column) else 0 for column in known])
    varieties = np.array([len(np.unique(column)) for column in known])
    are_whole = np.array([not (column % 1).any() for column in known])
    # What was computed from others has the most values, and the fractions.
    for target in np.lexsort([-spreads, are_whole, -varieties]).tolist():
        is_free[target] = False
        terms = _greedy_terms(fullest, target, is_free, rounding_share * spreads[target], most_terms)
        if found := terms and verified([*terms, target]):
            yield found
        else:
            is_free[target] = True


def _greedy_terms(
    amounts: np.ndarray, target: int, is_free: np.ndarray, tolerance: float, most_terms: int
) -> list[int]:
    terms: list[int] = []
    trimmings = 0
    amounts = amounts[~np.isnan(amounts[:, target])]
    while len(terms) <= most_terms and len(amounts) >= FEWEST_EXPECTED_BREACHES + len(terms):
        is_known = ~np.isnan(amounts)
        counts = is_known.sum(axis=0).clip(1)
        centred = np.where(is_known, amounts - np.nansum(amounts, axis=0) / counts, 0)
        basis = np.linalg.qr(centred[:, terms])[0]
        left = centred - basis @ (basis.T @ centred)
        residual = left[:, target]
        largest_gap = np.abs(residual).max()
        fits = largest_gap <= tolerance
        is_exact = fits and (terms or not tolerance) and largest_gap <= EXACT * np.abs(amounts[:, target]).max()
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


def trimmed_fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The factors that give the last column, and the rows that they were fitted to: all but those that fit worst."""
    kept = rows
    for _ in range(_REFITS):
        residuals = (rows - kept.mean(axis=0)) @ [*_factors(kept), -1]
        kept = rows[~_are_worst(residuals)]
    return _factors(kept), kept


def _factors(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=0)
    return np.linalg.lstsq(centred[:, :-1], centred[:, -1])[0]
