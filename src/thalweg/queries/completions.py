"""The ways to fill a row's missing cells: all of them where they are few, and otherwise a weighted sample."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from thalweg.densities.base import PARTICLES, Density, log_sum
from thalweg.queries.selection import Selection, best_of_runs, firsts_of, normalised_runs, places_in_runs
from thalweg.rows.packed import BitRows, blocks

_CYCLES_FOR_A_ROW = 5e6
_FEWEST_TO_LIST = 64
_MOST_TO_LIST = 4096
_WORDS_AT_ONCE = 1 << 19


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


def most_to_list(density: Density) -> float:
    return float(np.clip(_CYCLES_FOR_A_ROW / density.cost, _FEWEST_TO_LIST, _MOST_TO_LIST)) + 0.5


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
    numbers = rows.incomplete()
    fewest = max(2 if thrift == 1 else 1, 4 // density.strata)
    affordable = _CYCLES_FOR_A_ROW / (4 * PARTICLES * thrift * density.cost)
    usual = int(np.clip(affordable, fewest, 32))
    source = density if thrift == 1 else density.thinned(affordable)
    sampled = source.strata * (filters or usual) * PARTICLES
    ways = log_ways(density, rows[numbers])
    listed = ways < np.log(most_to_list(density) if filters is None else min(most_to_list(density), 2 * sampled))
    for is_listed, sizes in [(True, np.exp(ways[listed])), (False, np.full(np.count_nonzero(~listed), sampled))]:
        batches = np.cumsum(sizes * (1 + rows.bits.shape[1] // 4) + len(density.variables) / 32) // _WORDS_AT_ONCE
        for batch in filter(len, np.split(numbers[listed == is_listed], 1 + np.flatnonzero(np.diff(batches)))):
            part = replace(rows[batch], names=None)
            cells = Selection.where(density.variables, density.variables.absent(part))
            if is_listed:
                yield _listed(density, part, batch, cells, threads)
            else:
                seeds = part.hashes() if rng is None else rng.integers(2**64, size=len(batch), dtype=np.uint64)
                yield _sampled(source, part, batch, cells, filters or usual, seeds, threads)


def _listed(density: Density, rows: BitRows, numbers: np.ndarray, cells: Selection, threads: int) -> Completions:
    bits = rows.bits
    owners = np.arange(len(rows))
    for rank in range(cells.ranks.max() + 1):
        ranked = cells[cells.ranks == rank]
        variables = np.zeros(len(rows), int)
        sizes = np.ones(len(rows), int)
        variables[ranked.rows] = ranked.variables
        sizes[ranked.rows] = ranked.sizes
        levels = places_in_runs(sizes[owners])
        bits = np.repeat(bits, sizes[owners], 0)
        owners = np.repeat(owners, sizes[owners])
        raised = np.flatnonzero(levels)
        Selection(cells.layout, raised, variables[owners[raised]]).assign(bits, levels[raised])
    counts = np.bincount(owners)
    weights, log_probs = normalised_runs(density.log_prob(density.rows(bits), threads), counts)
    return Completions(numbers, cells, bits, counts, weights, log_probs, np.zeros(len(rows)), None)


def _sampled(
    density: Density,
    rows: BitRows,
    numbers: np.ndarray,
    cells: Selection,
    filters: int,
    seeds: np.ndarray,
    threads: int,
) -> Completions:
    bits, log_weights = density.propose(rows, filters, seeds, threads)
    log_probs = log_sum(log_weights, axis=(1, 2, 3))
    weights = np.exp(log_weights - log_probs[:, None, None, None])
    shares = weights.sum(axis=3)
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
