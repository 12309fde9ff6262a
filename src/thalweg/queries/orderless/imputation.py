"""The expected value of each missing number, and the likeliest of each missing category, within the rules."""

from typing import NamedTuple

import numpy as np

from thalweg.densities.forecasts import Forecast
from thalweg.densities.orderless import Orderless, Walk
from thalweg.queries.orderless.blending import Blend
from thalweg.rules.measures import Limits
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.categories import Ordinal
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.values import Values

_SURE = 0.95  # a category this likely cannot clash with another's best value, unless that is very unlikely
_CLASH = 0.15  # of the chance of the best value given another filled cell; a value with less is changed
_MOST_ROUNDS = 3  # each costs a forecast, and settles fewer cells


class Outlook(NamedTuple):
    """For some rows of one column, given their known cells."""

    rows: np.ndarray
    forecast: Forecast
    limits: Limits
    regression: tuple[float, np.ndarray] | None  # as `Blend` gives it

    def chances(self, column: int, rules: Rulebook) -> np.ndarray:
        """Of each state or, for an ordinal, of each level."""
        own = rules.measures.column(column)
        if isinstance(own, Ordinal) and own.size > 1:
            levels = [np.full(len(self.rows), float(level)) for level in range(own.size)]
            masses = np.column_stack([self.forecast.mass(level, level) for level in levels])
            ranks = np.arange(own.size)
            is_allowed = (self.limits.low[:, None] <= ranks) & (ranks <= self.limits.high[:, None])
            chances = (masses + 1e-300) * is_allowed
        else:
            chances = (self.forecast.states + 1e-300) * self.limits.allowed
        return chances / chances.sum(axis=1, keepdims=True)

    def mean(self, column: int, rules: Rulebook) -> np.ndarray:
        """As a count."""
        least, greatest = rules.measures.counts_within(self.limits, column)
        mean = self.forecast.mean(least, greatest)
        if self.regression is None:
            return mean
        share, counts = self.regression
        return mean + share * (counts[self.rows].clip(least, greatest) - mean)

    def quantile(self, share: float, column: int, rules: Rulebook) -> np.ndarray:
        counts = self.forecast.quantile(share, *rules.measures.counts_within(self.limits, column))
        return rules.measures.numbers_within(counts, self.limits, column)


def outlooks(model: Orderless, rules: Rulebook, blend: Blend, values: Values, wanted: np.ndarray) -> dict[int, Outlook]:
    """From one pass of the networks, after the cells that a rule fixes have been put in."""
    values = values.with_blanks_unknown()
    values.states[wanted] = UNSEEN
    values.numbers[wanted] = np.nan
    order = rules.ordered(model.order.tolist())
    rows = {column: np.flatnonzero(wanted[:, column]) for column in order if wanted[:, column].any()}
    limits = {}
    for column, own in rows.items():
        limits[column] = own_limits = _limits(rules, column, values, own)
        is_fixed = own_limits.low == own_limits.high
        values.states[own[is_fixed], column] = 0
        values.numbers[own[is_fixed], column] = own_limits.low[is_fixed]
    walk = Walk(model, values)
    walk.show(model.order)
    walk.settle()
    regressions = blend.regressions(model.coder, values)
    return {c: Outlook(own, walk.forecast(c, own), limits[c], regressions.get(c)) for c, own in rows.items()}


def _limits(rules: Rulebook, column: int, values: Values, rows: np.ndarray) -> Limits:
    if rules.bind(column):
        return rules.limits(column, values.taken(rows))
    return rules.measures.no_limits(column, len(rows))


def imputed(model: Orderless, rules: Rulebook, values: Values, found: dict[int, Outlook]) -> Values:
    """A cell that is blank by design stays so."""
    filled = values.with_blanks_unknown()
    chances = {c: outlook.chances(c, rules) for c, outlook in found.items() if c not in model.coder.scales}
    _reconcile(model, filled, found, chances)
    left_blank = []
    for column, outlook in found.items():
        limits = _limits(rules, column, filled, outlook.rows)  # now by the cells filled so far too
        if column in chances:
            filled.states[outlook.rows, column] = (chances[column] * limits.allowed).argmax(axis=1)
        else:
            states = outlook.forecast.states.argmax(axis=1)
            numbers = rules.measures.numbers_within(outlook.mean(column, rules), limits, column)
            filled.states[outlook.rows, column] = states
            filled.numbers[outlook.rows, column] = np.where(states == 0, numbers, np.nan)
            rules.settle(column, filled, outlook.rows, limits)
        if (limits.blank > 0).any():
            rows = outlook.rows[limits.blank > 0]
            left_blank.append((rows, column))
            filled.states[rows, column] = UNSEEN
            filled.numbers[rows, column] = np.nan
    for rows, column in left_blank:
        filled.states[rows, column] = ABSENT
    return filled


def _reconcile(model: Orderless, values: Values, found: dict[int, Outlook], chances: dict[int, np.ndarray]) -> None:
    """Two linked categories may each be likeliest alone, and yet never go together.

    So of a row's cells in doubt the surest is settled, and the others lose the values that then prove unlikely.
    """
    doubt = np.full(values.states.shape, -1.0)  # of the cells still in doubt, how sure their best value is
    for column, own in chances.items():
        doubt[found[column].rows, column] = np.where(own.max(axis=1) < _SURE, own.max(axis=1), -1)
    values = values.taken(slice(None))
    for _ in range(_MOST_ROUNDS):
        if not len(rows := np.flatnonzero((doubt >= 0).sum(axis=1) > 1)):
            return
        surest = doubt[rows].argmax(axis=1)
        for column in np.unique(surest).tolist():
            own_rows = rows[surest == column]
            own_chances = chances[column][np.searchsorted(found[column].rows, own_rows)]
            values.states[own_rows, column] = own_chances.argmax(axis=1)
        doubt[rows, surest] = -1
        walk = Walk(model, values.taken(rows), [0])  # one network sees a clash as well as all
        walk.show(model.order)
        walk.settle()
        for column in np.flatnonzero((doubt[rows] >= 0).any(axis=0)).tolist():
            places = np.flatnonzero(doubt[rows, column] >= 0)
            given = walk.forecast(column, places).states
            is_unlikely = given < _CLASH * given.max(axis=1, keepdims=True)
            chances[column][np.searchsorted(found[column].rows, rows[places])] *= np.where(is_unlikely, 1e-9, 1)
