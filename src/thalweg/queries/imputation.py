"""The jointly most probable values of missing cells, and how sure each is."""

from typing import NamedTuple

import numpy as np

from thalweg.densities.base import Density, Neighbourhood
from thalweg.queries.completions import Completions, completions
from thalweg.queries.selection import Selection, best_of_runs, firsts_of, normalised_runs
from thalweg.rows.packed import BitRows

_CLOSE_CALLS = (1.0, 0.4, 0.15, 0.05, 0.0)  # nats; a cell is tried again if its second value is this near
_RIVALS = 4  # particles that are scored beside the climb's result
_LEAST_RISE = 1e-4  # nats; less may be rounding
_SURE = 0.97  # a cell on which a rich sample agrees so far is not tried again
_WORTH_TO_TRUST = 2.5  # in independent filters; from there on a sample is rich
_WORTH_OF_A_CONDITIONAL = 4.0  # as much as a sample of two filters, whose worth is squared


class Filled(NamedTuple):
    rows: BitRows
    # For each missing cell, in the order of `Variables.absent`:
    chances: np.ndarray  # of each of its levels in turn, given the row's known cells
    is_exact: np.ndarray


def most_probable(density: Density, rows: BitRows, threads: int) -> Filled:
    bits = rows.bits.copy()
    parts = [(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0, bool))]
    for batch in completions(density, rows, threads, thrift=3):
        cells = batch.cells
        chances = cells.tally(batch.bits, batch.weights, batch.counts)
        if batch.worth is None:
            best = batch.bits[firsts_of(batch.counts) + best_of_runs(batch.weights, batch.counts)]
        else:
            best, given_the_rest = _searched(density, batch, chances, threads)
            # A thin sample says little about one cell, and its chance given the other filled cells says more.
            trust = np.repeat(batch.worth[cells.rows] ** 2, cells.sizes)
            chances = (trust * chances + _WORTH_OF_A_CONDITIONAL * given_the_rest) / (trust + _WORTH_OF_A_CONDITIONAL)
        bits[batch.numbers] = best
        is_exact = np.full(len(cells), batch.worth is None)
        parts.append((batch.numbers[cells.rows], cells.sizes, chances, is_exact))
    numbers, sizes, chances, is_exact = map(np.concatenate, zip(*parts, strict=True))
    slots = np.argsort(np.repeat(numbers, sizes), kind="stable")
    return Filled(rows.with_bits(bits), chances[slots], is_exact[np.argsort(numbers, kind="stable")])


def _searched(density: Density, batch: Completions, chances: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Climb from each cell's likeliest value; then from the best particle, for rows where that is better still."""
    cells = batch.cells
    bits = batch.bits[firsts_of(batch.counts)]
    cells.assign(bits, best_of_runs(chances, cells.sizes))
    neighbourhood = density.neighbourhood(density.rows(bits), threads)
    gains = np.log(chances + 1e-9)
    log_probs = neighbourhood.log_probs.copy()
    assert batch.worth is not None
    is_sure = np.maximum.reduceat(chances, cells.first_slots) > _SURE
    _climb(neighbourhood, bits, log_probs, cells, ~is_sure | (batch.worth < _WORTH_TO_TRUST)[cells.rows], gains)
    rivals = batch.bits[batch.spread(_RIVALS)]
    scores = neighbourhood.log_prob(density.rows(rivals), np.repeat(np.arange(len(bits)), _RIVALS)).reshape(-1, _RIVALS)
    beaten = scores.max(axis=1) > log_probs + _LEAST_RISE
    bits[beaten] = rivals.reshape(len(bits), _RIVALS, -1)[beaten, scores.argmax(axis=1)[beaten]]
    log_probs[beaten] = scores.max(axis=1)[beaten]
    _climb(neighbourhood, bits, log_probs, cells, beaten[cells.rows], gains)
    return bits, normalised_runs(gains, cells.sizes)[0]


def _climb(
    neighbourhood: Neighbourhood,
    bits: np.ndarray,
    log_probs: np.ndarray,
    cells: Selection,
    is_open: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Try every open cell's other values, and make as many of the changes that help as help together."""
    rows = neighbourhood.density.rows(bits)
    tries = neighbourhood.density.changes_to_try
    for margin in _CLOSE_CALLS:
        if not is_open.any():
            return
        tried = cells[is_open]
        found = tried.gains(rows, log_probs, neighbourhood.log_prob, neighbourhood.guesses, tries)
        gains[np.repeat(is_open, cells.sizes)] = found
        levels = best_of_runs(found, tried.sizes)
        rises = found[tried.first_slots + levels]
        if not len(helping := np.flatnonzero(rises > _LEAST_RISE)):
            return
        helping = helping[np.lexsort((-rises[helping], tried.rows[helping]))]
        moved = _best_of_moves(neighbourhood, bits, log_probs, tried[helping], levels[helping])
        tops = np.maximum.reduceat(gains, cells.first_slots)
        is_close = np.add.reduceat(gains > np.repeat(tops, cells.sizes) - margin, cells.first_slots) > 1
        wants_to_move = (tops > 0) & (best_of_runs(gains, cells.sizes) != cells.levels(bits))
        is_open = moved[cells.rows] & (is_close | wants_to_move)


def _best_of_moves(
    neighbourhood: Neighbourhood, bits: np.ndarray, log_probs: np.ndarray, moves: Selection, levels: np.ndarray
) -> np.ndarray:
    """Each row's moves are in falling order of gain. Make the first, the first half, or all. Says which rows moved."""
    moving, local, counts = np.unique(moves.rows, return_inverse=True, return_counts=True)
    start = bits[moving]
    moves = Selection(moves.layout, local, moves.variables)
    for share, fewest in [(0, 1), (0.5, 3), (1, 2)]:  # with fewer moves, a trial would repeat another
        trial = start.copy()
        made = moves.ranks <= share * (counts[local] - 1)
        new = counts >= fewest
        moves[made].assign(trial, levels[made])
        scores = np.full(len(moving), -np.inf)
        scores[new] = neighbourhood.log_prob(neighbourhood.density.rows(trial[new]), moving[new])
        better = scores > log_probs[moving]
        bits[moving[better]] = trial[better]
        log_probs[moving[better]] = scores[better]
    return np.isin(np.arange(len(bits)), moving)
