"""How surprising each row is to a network that never saw it, and which of its cells make it so."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.densities.forecasts import Forecast
from thalweg.densities.orderless import Orderless, Walk
from thalweg.queries.orderless.wildness import wildness
from thalweg.rules.measures import Measures
from thalweg.rules.rulebook import Rulebook
from thalweg.schema.scales import Scale
from thalweg.schema.values import Values

_WIDTH_OF_A_SLIP = 3.0  # in standard deviations: the scale of the Cauchy distribution that wild numbers are taken from
_BLUR = 0.25  # standard deviations either way; without it a row of round numbers would seem usual wherever it lay
_ROWS_OF_DOUBT = 3  # n rows cannot show that a value is wrong more surely than about n to this many


class Findings(NamedTuple):
    """For each cell, given all its row's other cells."""

    odds: np.ndarray  # the log of how much likelier its value is as a mistake than as it should be; -inf without one
    probabilities: np.ndarray  # of a category's own value, or of a number as far out as its own
    expected: Values

    @classmethod
    def joined(cls, parts: list["Findings"]) -> "Findings":
        odds, probabilities, expected = zip(*parts, strict=True)
        return cls(np.concatenate(odds), np.concatenate(probabilities), Values.joined(expected))


def out_of_fold_log_probs(model: Orderless, values: Values, blur: float = 0.0) -> np.ndarray:
    """Of each cell in the model's order, by a network that never saw its row; 0 where it has no value."""
    log_probs = np.empty(values.states.shape)
    networks = model.fold_networks(values)
    for network in np.unique(networks).tolist():
        log_probs[networks == network] = model.cell_log_probs(values.taken(networks == network), [network], blur)
    return log_probs


def cell_surprises(model: Orderless, measures: Measures, values: Values) -> np.ndarray:
    """NaN where a cell has no value."""
    surprises = -out_of_fold_log_probs(model, values, _BLUR)
    for column in measures.with_amounts:
        surprises[:, column] += wildness(values, column, measures)
    return np.where(values.states < 0, np.nan, surprises)


def examined(model: Orderless, rules: Rulebook, values: Values, shares: list[np.ndarray]) -> Findings:
    """`shares` are those of each column's states among the training rows."""
    size = values.states.shape
    networks = model.fold_networks(values)
    found = Findings(np.empty(size), np.empty(size), Values.unknown(*size))
    most_odds = math.log(rules.measures.schema.rows / _ROWS_OF_DOUBT)
    for network in np.unique(networks).tolist():
        rows = np.flatnonzero(networks == network)
        own = values.taken(rows)
        walk = Walk(model, own, [network])
        walk.show(model.order)
        for column in range(model.coder.columns):
            walk.show([column], -1.0)
            walk.settle()
            log_probs = walk.log_probs(column)
            forecast = walk.forecast(column)
            walk.show([column])
            mistakes = _log_chances_as_mistakes(own, column, shares[column], model.coder.scales.get(column))
            odds = -np.logaddexp(log_probs - mistakes, -most_odds) + wildness(own, column, rules.measures)
            found.odds[rows, column] = np.where(own.states[:, column] >= 0, odds, -np.inf)
            found.probabilities[rows, column] = _stated(forecast, own, column, log_probs, model)
            states, numbers = _expected(forecast, own, column, rules)
            found.expected.states[rows, column] = states
            found.expected.numbers[rows, column] = numbers
    return found


def _log_chances_as_mistakes(values: Values, column: int, shares: np.ndarray, scale: Scale | None) -> np.ndarray:
    """Half of all mistakes are taken to be another row's value, and half to be anything at all."""
    states = values.states[:, column].clip(0)
    as_another_rows = shares[states]
    as_anything = np.full(values.rows, 1 / len(shares))
    if scale is not None:
        low, high, normal_low, normal_high = scale.coded(values.numbers[:, column])[1].T
        is_number = states == 0
        as_another_rows = as_another_rows * np.where(is_number, _normal_mass(normal_low, normal_high), 1)
        middle = (low + high) / 2 / _WIDTH_OF_A_SLIP
        width = (high - low) / _WIDTH_OF_A_SLIP
        wild = 1 / (1 + scale.greatest) if scale.is_closed else np.minimum(1, width / (math.pi * (1 + middle**2)))
        as_anything = as_anything * np.where(is_number, wild, 1)
    return np.log((as_another_rows + as_anything) / 2 + 1e-300)


def _normal_mass(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """By Simpson's rule, which is close enough and loses no digits on a narrow interval."""
    low = low.clip(-4, None)
    high = high.clip(None, 4)
    left, middle, right = (np.exp(-(point**2) / 2) for point in (low, (low + high) / 2, high))
    mean_density = (left + 4 * middle + right) / (6 * math.sqrt(2 * math.pi))
    return ((high - low).clip(0) * mean_density).clip(0, 1)


def _stated(forecast: Forecast, values: Values, column: int, log_probs: np.ndarray, model: Orderless) -> np.ndarray:
    scale = model.coder.scales.get(column)
    if scale is None or scale.is_closed:
        return np.exp(log_probs)
    counts = scale.counts_of(np.nan_to_num(values.numbers[:, column]))
    far = np.full(values.rows, 1e16)
    tails = 2 * np.minimum(forecast.mass(-far, counts), forecast.mass(counts, far))
    return np.where(values.states[:, column] == 0, tails.clip(0, 1), np.exp(log_probs))


def _expected(forecast: Forecast, values: Values, column: int, rules: Rulebook) -> tuple[np.ndarray, np.ndarray]:
    """Within the rules, if the row breaks one. A rule that it obeys would only call for the very cell in doubt."""
    limits = rules.limits(column, values)
    is_obeyed = (limits.low == limits.high) & ~rules.broken_in(column, values)
    free = rules.measures.no_limits(column, values.rows)
    limits.low = np.where(is_obeyed, free.low, limits.low)
    limits.high = np.where(is_obeyed, free.high, limits.high)
    states = (forecast.states * limits.allowed).argmax(axis=1)
    if column not in rules.measures.coder.scales:
        return states, np.full(values.rows, np.nan)
    mean = forecast.mean(*rules.measures.counts_within(limits, column))
    return states, rules.measures.numbers_within(mean, limits, column)
