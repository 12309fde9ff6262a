"""How surprising each row is, and which of its cells make it so."""

from typing import NamedTuple

import numpy as np

from thalweg.densities.base import Density
from thalweg.queries.completions import completions, log_ways, marginals
from thalweg.queries.imputation import most_probable
from thalweg.queries.selection import Selection, best_of_runs, firsts_of, normalised_runs
from thalweg.rows.packed import BitRows, blocks

_COMPLETIONS_TO_AVERAGE = 8  # each costs a score
FILLINGS_TO_EXAMINE = 3  # each costs dozens
_MOST_WAYS_TO_SUM_OUT = 32  # each multiplies the cost of every change
_CYCLES_TO_EXPLAIN_A_ROW = 2e6  # under a millisecond


class Expectations(NamedTuple):
    """For each row and variable, given all the row's other known cells."""

    levels: np.ndarray  # the likeliest
    probabilities: np.ndarray  # of the cell's own value; 0 if it is missing
    odds: np.ndarray  # the log of how many times likelier the likeliest is; 0 if it is missing


def surprises(density: Density, rows: BitRows, threads: int) -> np.ndarray:
    """Minus the log-probability of the whole row, averaged over what its missing cells might be.

    The probability of the known cells alone would make a row seem more usual for every cell that it lacks.
    """
    result = np.empty(len(rows))
    for numbers, fold_density in density.out_of_fold(rows):
        part = rows[numbers]
        own = -fold_density.log_prob(part.with_bits(part.bits), threads)
        for batch in completions(fold_density, part, threads):
            if batch.worth is None:
                entropies = -np.add.reduceat(batch.weights * np.log(batch.weights + 1e-300), firsts_of(batch.counts))
                own[batch.numbers] = entropies - batch.log_probs
            else:
                drawn = fold_density.rows(batch.bits[batch.spread(_COMPLETIONS_TO_AVERAGE)])
                own[batch.numbers] = -fold_density.log_prob(drawn, threads).reshape(len(batch.counts), -1).mean(axis=1)
        result[numbers] = own
    return result


def expectations(density: Density, rows: BitRows, threads: int) -> Expectations:
    shape = (len(rows), len(density.variables))
    result = Expectations(np.zeros(shape, np.int16), np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    for numbers, fold_density in density.out_of_fold(rows):
        for block in _blocks(rows, len(numbers)):
            for whole, part in zip(result, _expectations(fold_density, rows[numbers[block]], threads), strict=True):
                whole[numbers[block]] = part
    return result


def log_odds_of_a_fault(density: Density, rows: BitRows, found: Expectations | None, threads: int) -> np.ndarray:
    """The log likelihood ratio of "one cell was changed at random" to "none was".

    A row with missing cells gets the mean over its fillings. Its known cells alone have less to vouch for them, and
    would make it seem more suspect.
    """

    def of_complete(chances: np.ndarray) -> np.ndarray:
        return np.log(((1 / chances.astype(float).clip(1e-30) - 1) / density.variables.widths).mean(axis=1) + 1e-6)

    odds = np.empty(len(rows))
    whole = np.delete(np.arange(len(rows)), rows.incomplete())
    chances = found.probabilities[whole] if found else expectations(density, rows[whole], threads).probabilities
    odds[whole] = of_complete(chances)
    for numbers, fold_density in density.out_of_fold(rows):
        for batch in completions(fold_density, rows[numbers], threads, thrift=3):
            fillings = fold_density.rows(batch.bits[batch.spread(FILLINGS_TO_EXAMINE)])
            parts = (
                _expectations(fold_density, fillings[block], threads) for block in _blocks(fillings, len(fillings))
            )
            each = np.concatenate([of_complete(part.probabilities) for part in parts])
            odds[numbers[batch.numbers]] = each.reshape(-1, FILLINGS_TO_EXAMINE).mean(axis=1)
    return odds


def _blocks(rows: BitRows, count: int) -> list[slice]:
    return blocks(count, 8 * rows.n_bits)  # a cell's changes take a hundred bytes while they are weighed


def _expectations(density: Density, rows: BitRows, threads: int) -> Expectations:
    absent = density.variables.absent(rows)
    levels = np.zeros(absent.shape, int)
    probabilities, odds = np.zeros((2, *absent.shape))
    filled = rows
    if rows.missing is not None:
        filled = most_probable(density, rows, threads).rows
        levels[absent] = density.variables.levels(filled)[absent]
        ways = np.clip(_CYCLES_TO_EXPLAIN_A_ROW // (density.cost * density.changes_to_try), 1, _MOST_WAYS_TO_SUM_OUT)
        costly = log_ways(density, rows) > np.log(ways + 0.5)  # these rows keep their likeliest filling
        rows.bits[costly] = filled.bits[costly]
        rows.missing[costly] = 0

    def score(variants: BitRows, _: object = None) -> np.ndarray:
        return marginals(density, variants, threads).log_probs

    def guess(_: BitRows, numbers: np.ndarray) -> np.ndarray:
        return density.neighbourhood(filled[numbers], threads).guesses(filled[numbers], np.arange(len(numbers)))

    if len(cells := Selection.where(density.variables, ~absent)):
        gains = cells.gains(rows, score(rows), score, guess, density.changes_to_try)
        levels[~absent] = best_of_runs(gains, cells.sizes)
        odds[~absent] = np.maximum.reduceat(gains, cells.first_slots)
        probabilities[~absent] = np.exp(-normalised_runs(gains, cells.sizes)[1]).clip(1e-30, 1)
    return Expectations(levels, probabilities, odds)
