"""Drawing a row's unknown cells one after another, within the rules and what is given."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from thalweg.densities.forecasts import Forecast, draw_from
from thalweg.densities.orderless import Orderless, Walk
from thalweg.rules.measures import Limits
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.columns import ABSENT, UNSEEN
from thalweg.schema.values import Values

_MOST_REDRAWS = 8  # of a row that breaks a rule; its known cells may leave no way to obey
_CANDIDATES_FOR_A_ROW = 10  # so that resampling seldom picks one twice
_FEWEST_CANDIDATES = 2000  # even for one row, so that unlikely conditions are met


class Condition(NamedTuple):
    """A cell is to have one of these states and, if it is a number, to lie in one of these ranges."""

    states: np.ndarray
    ranges: Sequence[tuple[float, float]] = ()

    @property
    def is_open(self) -> bool:
        """Whether more than one value meets it."""
        return len(self.states) > 1 or len(self.ranges) > 1 or any(low != high for low, high in self.ranges)


def _draw(
    forecast: Forecast,
    limits: Limits,
    column: int,
    rules: Rulebook,
    blank: np.ndarray | float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """`blank` is the chance of a blank."""
    states = draw_from((forecast.states + 1e-300) * limits.allowed, rng)
    is_blank = np.where(limits.blank == 0, rng.random(len(states)) < blank, limits.blank > 0)
    states[is_blank] = ABSENT
    if column not in rules.measures.coder.scales:
        return states, np.full(len(states), np.nan)
    counts = forecast.drawn(*rules.measures.counts_within(limits, column), rng)
    return states, np.where(states == 0, rules.measures.numbers_within(counts, limits, column), np.nan)


def completed(
    model: Orderless,
    rules: Rulebook,
    values: Values,
    wanted: np.ndarray,
    rng: np.random.Generator,
    with_blanks: bool,
    networks: Sequence[int] | None = None,
) -> Values:
    """With the `wanted` cells drawn. Without blanks, only a cell that is blank by design is left so."""
    result = values.taken(slice(None))
    rows = np.arange(values.rows)
    result.states[wanted] = UNSEEN
    start = result.taken(rows)
    broken_before = rules.broken(result)
    for _ in range(_MOST_REDRAWS):
        trial = _completed_once(model, rules, start.taken(rows), wanted[rows], rng, with_blanks, networks)
        result.put(rows, trial)
        is_newly_broken = rules.broken(trial) & ~broken_before[:, rows]
        rows = rows[is_newly_broken.any(axis=0)]
        if not len(rows):
            break
    return result


def _completed_once(
    model: Orderless,
    rules: Rulebook,
    values: Values,
    wanted: np.ndarray,
    rng: np.random.Generator,
    with_blanks: bool,
    networks: Sequence[int] | None,
) -> Values:
    walk = Walk(model, values, networks, blanks=True)
    walk.show(model.order)
    for column in rules.ordered(model.order.tolist()):
        if len(rows := np.flatnonzero(wanted[:, column])):
            forecast = walk.forecast_of_one(column, rows, rng)
            limits = rules.limits(column, values).taken(rows)
            blank = forecast.blank if with_blanks and rules.measures.column(column).missing else 0.0
            states, numbers = _draw(forecast, limits, column, rules, blank, rng)
            values.states[rows, column] = states
            values.numbers[rows, column] = numbers
            rules.settle(column, values, rows, limits)
            walk.replace(values, column)
    return values


def meeting(
    model: Orderless, rules: Rulebook, count: int, conditions: Mapping[int, Condition], rng: np.random.Generator
) -> Values:
    """Rows in which only the cells that have conditions are known.

    Each cell is drawn within its condition, given those before. Rows are then drawn again in proportion to how likely
    the later conditions were, which makes up for the earlier cells' not having known of them.
    """
    needs_weights = len(conditions) > 1 and any(condition.is_open for condition in conditions.values())
    candidates = max(_FEWEST_CANDIDATES, _CANDIDATES_FOR_A_ROW * count) if needs_weights else count
    known = Values.unknown(candidates, model.coder.columns)
    if not conditions:
        return known
    walk = Walk(model, known, blanks=True)
    weights = np.ones(known.rows)
    for column in (column for column in rules.ordered(model.order.tolist()) if column in conditions):
        forecast = walk.forecast(column)
        condition = conditions[column]
        ranges = condition.ranges or [(np.nan, np.nan)]
        options = [_limits(rules, column, known, condition.states, ends) for ends in ranges]
        chances = np.column_stack([_chance(forecast, option, column, rules) for option in options])
        chosen = draw_from(chances + 1e-300, rng)
        rows = np.arange(known.rows)
        low = np.array([option.low for option in options])[chosen, rows]
        high = np.array([option.high for option in options])[chosen, rows]
        limits = Limits(low, high, options[0].allowed, options[0].blank)
        known.states[:, column], known.numbers[:, column] = _draw(forecast, limits, column, rules, 0.0, rng)
        weights *= chances.sum(axis=1) + 1e-100
        weights /= weights.max()
        walk.replace(known, column)
    if not needs_weights:
        return known
    weights *= np.where(rules.broken(known).any(axis=0), 1e-100, 1)
    return known.taken(rng.choice(known.rows, count, p=weights / weights.sum()))


def _limits(rules: Rulebook, column: int, known: Values, states: np.ndarray, ends: tuple[float, float]) -> Limits:
    first = rules.measures.no_limits(column, known.rows)
    first.narrow(*ends)
    first.allow(np.isin(np.arange(first.allowed.shape[1]), states))
    first.blank[:] = -1
    return rules.limits(column, known, first)


def _chance(forecast: Forecast, limits: Limits, column: int, rules: Rulebook) -> np.ndarray:
    chances = forecast.states * limits.allowed
    if column in rules.measures.coder.scales:
        chances[:, 0] *= forecast.mass(*rules.measures.counts_within(limits, column))
    return chances.sum(axis=1) * (1 - forecast.blank)
