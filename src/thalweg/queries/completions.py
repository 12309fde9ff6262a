"""The ways to fill a row's missing cells: all of them where they are few, and otherwise a weighted sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from thalweg.densities.base import CYCLES_FOR_A_ROW, PARTICLES, Density, log_sum
from thalweg.kernels.bits import words_for
from thalweg.queries.selection import Selection, best_of_runs, firsts_of, normalised_runs, places_in_runs
from thalweg.rows.packed import BitRows, blocks

_PARTICLE_COST = 4  # in completions listed; it keeps a sample well within the same time
_FEWEST_FILTERS = 4  # over all strata; their spread gives the standard error
_MOST_FILTERS = 32  # the error is then small beside the differences between rows
_WORDS_AT_ONCE = 1 << 19  # bounds the memory of a batch


@dataclass(frozen=True)
class Completions:
    """For a batch of rows, runs of complete rows that lie end to end."""

    numbers: np.ndarray  # of the rows in their table
    cells: Selection  # the missing ones, with rows counted within the batch
    bits: np.ndarray
    counts: np.ndarray
    weights: np.ndarray  # they sum to 1 in each run
    log_probs: np.ndarray  # of each row's known cells
    errors: np.ndarray  # their standard errors
    worth: np.ndarray | None  # how many independent filters a sample is worth; None if every completion is here

    def picked(self, count: int, uniforms: np.ndarray) -> np.ndarray:
        """Positions of `count` completions for each row, in proportion to their weights."""
        firsts = np.repeat(firsts_of(self.counts), count)
        positions = np.searchsorted(np.cumsum(self.weights), np.repeat(np.arange(len(self.counts)), count) + uniforms)
        return positions.clip(firsts, firsts + np.repeat(self.counts, count) - 1)

    def spread(self, count: int) -> np.ndarray:
        """Like `picked`, at evenly spaced quantiles."""
        return self.picked(count, np.tile((np.arange(count) + 0.5) / count, len(self.counts)))


def log_ways(density: Density, rows: BitRows) -> np.ndarray:
    """The log of how many completions each row has."""
    sizes = np.log(density.variables.widths + 1)
    parts = [
        np.einsum("rv,v->r", density.variables.absent(rows[block]), sizes) for block in blocks(len(rows), rows.n_bits)
    ]
    return np.concatenate([np.empty(0), *parts])


def completions(
    density: Density,
    rows: BitRows,
    threads: int,
    rng: np.random.Generator | None = None,
    filters: int | None = None,
    thrift: int = 1,
) -> Iterator[Completions]:
    """Of the rows that have missing cells. Without `rng`, a row's sample depends on that row alone.

    A caller that needs no standard errors can ask for a sample that is `thrift` times cheaper.
    """
    proposer = density.thinned(_affordable_filters(density, thrift)) if thrift > 1 else density
    own_filters = filters or _usual_filters(density, thrift)
    sample_size = proposer.strata * own_filters * PARTICLES
    most_listed = density.completions_to_list
    if filters is not None:  # the caller has set the cost
        most_listed = min(most_listed, 2 * sample_size)
    numbers = rows.incomplete()
    ways = log_ways(density, rows[numbers])
    is_listed = ways < np.log(most_listed)
    for batch in _batches(density, numbers[is_listed], np.exp(ways[is_listed])):
        yield _listed(density, replace(rows[batch], names=None), batch, threads)
    for batch in _batches(density, numbers[~is_listed], np.full(np.count_nonzero(~is_listed), sample_size)):
        part = replace(rows[batch], names=None)
        seeds = part.hashes() if rng is None else rng.integers(2**64, size=len(batch), dtype=np.uint64)
        yield _sampled(proposer, part, batch, own_filters, seeds, threads)


def _affordable_filters(density: Density, thrift: int) -> float:
    return CYCLES_FOR_A_ROW / (_PARTICLE_COST * PARTICLES * thrift * density.cost)


def _usual_filters(density: Density, thrift: int) -> int:
    """For each stratum. A standard error needs two."""
    fewest = max(2 if thrift == 1 else 1, _FEWEST_FILTERS // density.strata)
    return int(np.clip(_affordable_filters(density, thrift), fewest, _MOST_FILTERS))


def _batches(density: Density, numbers: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """Runs of rows whose completions, so many for each, take about the same memory."""
    words = sizes * (1 + words_for(density.n_bits) // 4) + len(density.variables) / 32
    edges = 1 + np.flatnonzero(np.diff(np.cumsum(words) // _WORDS_AT_ONCE))
    return [batch for batch in np.split(numbers, edges) if len(batch)]


def _missing_cells(density: Density, rows: BitRows) -> Selection:
    return Selection.where(density.variables, density.variables.absent(rows))


def _listed(density: Density, rows: BitRows, numbers: np.ndarray, threads: int) -> Completions:
    """Each round takes every row's next missing cell, and repeats the row's completions for each of its levels."""
    cells = _missing_cells(density, rows)
    bits = rows.bits
    owners = np.arange(len(rows))  # the row that each completion is of
    for rank in range(cells.ranks.max() + 1):
        next_cells = cells[cells.ranks == rank]
        variables = np.zeros(len(rows), int)
        variables[next_cells.rows] = next_cells.variables
        sizes = np.ones(len(rows), int)  # a row with no cell left stays as it is
        sizes[next_cells.rows] = next_cells.sizes
        copies = sizes[owners]
        levels = places_in_runs(copies)
        bits = np.repeat(bits, copies, axis=0)
        owners = np.repeat(owners, copies)
        raised = np.flatnonzero(levels)
        Selection(cells.layout, raised, variables[owners[raised]]).assign(bits, levels[raised])
    counts = np.bincount(owners)
    weights, log_probs = normalised_runs(density.log_prob(density.rows(bits), threads), counts)
    return Completions(numbers, cells, bits, counts, weights, log_probs, np.zeros(len(rows)), None)


def _sampled(
    density: Density, rows: BitRows, numbers: np.ndarray, filters: int, seeds: np.ndarray, threads: int
) -> Completions:
    cells = _missing_cells(density, rows)
    bits, log_weights = density.propose(rows, filters, seeds, threads)
    log_probs = log_sum(log_weights, axis=(1, 2, 3))
    weights = np.exp(log_weights - log_probs[:, None, None, None])
    shares = weights.sum(axis=3)  # by row, stratum and filter
    errors = np.sqrt(filters * shares.var(axis=2, ddof=1).sum(axis=1)) if filters > 1 else np.full(len(rows), np.nan)
    counts = np.full(len(rows), weights[0].size)
    worth = 1 / (shares**2).sum(axis=(1, 2))
    return Completions(
        numbers, cells, bits.reshape(weights.size, -1), counts, weights.ravel(), log_probs, errors, worth
    )


class Marginals(NamedTuple):
    log_probs: np.ndarray
    errors: np.ndarray
    is_exact: np.ndarray


def marginals(density: Density, rows: BitRows, threads: int) -> Marginals:
    """The log-probability of each row's known cells."""
    result = Marginals(np.empty(len(rows)), np.zeros(len(rows)), np.ones(len(rows), bool))
    whole = np.delete(np.arange(len(rows)), rows.incomplete()) if rows.missing is not None else slice(None)
    result.log_probs[whole] = density.log_prob(rows.with_bits(rows.bits[whole]), threads)
    for batch in completions(density, rows, threads):
        result.log_probs[batch.numbers] = np.minimum(0, batch.log_probs)
        if batch.worth is not None and not density.sums_out_exactly:
            result.errors[batch.numbers] = batch.errors
            result.is_exact[batch.numbers] = False
    return result


def stated_marginals(density: Density, rows: BitRows, threads: int) -> Marginals:
    """With the density's own error too, which cancels wherever rows are only compared."""
    found = marginals(density, rows, threads)
    own_errors = density.errors(rows.with_bits(rows.bits), threads)
    if own_errors is None:
        return found
    return Marginals(found.log_probs, np.hypot(found.errors, own_errors), np.zeros(len(rows), bool))


def posterior_draws(
    density: Density,
    rows: BitRows,
    count: int,
    rng: np.random.Generator,
    threads: int,
    filters: int | None = None,
    sweeps: int = 1,
) -> BitRows:
    """`count` copies of each row in turn, with the missing cells drawn given the known ones."""
    out = np.repeat(rows.bits, count, axis=0)
    for batch in completions(density, rows, threads, rng, filters):
        bits = batch.bits[batch.picked(count, rng.random(count * len(batch.counts)))]
        if batch.worth is not None and not density.sums_out_exactly:
            absent = np.repeat(density.variables.absent(rows[batch.numbers]), count, axis=0)
            for _ in range(sweeps):
                _gibbs_sweep(density, bits, Selection.where(density.variables, absent), rng, threads)
        out[(count * batch.numbers[:, None] + np.arange(count)).ravel()] = bits
    return rows.with_bits(out)


def _gibbs_sweep(density: Density, bits: np.ndarray, cells: Selection, rng: np.random.Generator, threads: int) -> None:
    """Resampling leaves few distinct particles, which have seen little of the later columns. This mends both."""
    rows = density.rows(bits)
    log_probs = density.log_prob(rows, threads)
    by_rank = np.argsort(cells.ranks, kind="stable")
    for turn in np.split(by_rank, np.cumsum(np.bincount(cells.ranks))[:-1]):
        chosen = cells[turn]
        gains = chosen.gains(rows, log_probs, lambda variants, _: density.log_prob(variants, threads))
        levels = best_of_runs(gains + rng.gumbel(size=len(gains)), chosen.sizes)
        chosen.assign(bits, levels)
        log_probs[chosen.rows] += gains[chosen.first_slots + levels]
