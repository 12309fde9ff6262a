"""Samples in which some cells are given."""

import logging
import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from thalweg.core.errors import InputError
from thalweg.densities.base import Density
from thalweg.queries.completions import log_ways, marginals, posterior_draws
from thalweg.rows.packed import BitRows

log = logging.getLogger("thalweg")

_CYCLES_FOR_REJECTION = 3e10  # a few seconds are worth waiting for exact draws
_TRIES_ALWAYS_WORTH_IT = 300  # for each row; a particle filter costs as much
_WORDS_AT_ONCE = 1 << 20  # bounds the memory of the tries
_DRAWS_FROM_ONE_POOL = 512  # bounds the memory of the particles
_FEWEST_FILTERS = 64  # in a pool; each favours the rows that it happened to start with
_GIBBS_SWEEPS = 3  # they part the copies that resampling makes
_CYCLES_TO_CHECK_A_ROW = 500  # whether it has the given cells
_LARGEST_LOG = 700.0  # of a float
_MOST_COMBINATIONS = 10_000  # each needs a marginal probability of its own


def sample_within(
    density: Density, choices: Mapping[int, np.ndarray], count: int, rng: np.random.Generator, threads: int
) -> BitRows:
    """`choices` gives, for some variables, the share of each level that is wanted."""
    wanted = {variable: np.flatnonzero(shares) for variable, shares in choices.items()}
    if math.prod(map(len, wanted.values())) > _MOST_COMBINATIONS:
        raise InputError(f"the given ranges and sets have more than {_MOST_COMBINATIONS:,} combinations; give fewer")
    combinations = np.array(list(product(*wanted.values())))
    levels = np.full((len(combinations), len(density.variables)), -1)
    levels[:, list(wanted)] = combinations
    given = density.variables.rows(levels)
    if len(given) == 1:
        return sample_given(density, given, count, rng, threads)
    log_chances = marginals(density, given, threads).log_probs
    log_chances += sum(np.log(shares[levels[:, variable]]) for variable, shares in choices.items())
    chances = np.exp(log_chances - log_chances.max())
    counts = rng.multinomial(count, chances / chances.sum())
    parts = [sample_given(density, given[[row]], counts[row], rng, threads).bits for row in np.flatnonzero(counts)]
    return density.rows(rng.permutation(np.concatenate([given.bits[:0], *parts])))


def sample_given(density: Density, given: BitRows, count: int, rng: np.random.Generator, threads: int) -> BitRows:
    """Exact if few cells are open, or if the given ones are common enough to wait for. Otherwise approximate."""
    if given.missing is None or not count or log_ways(density, given)[0] < math.log(density.completions_to_list):
        return posterior_draws(density, given, count, rng, threads)
    if density.sums_out_exactly:
        return sample_by_particles(density, given, count, rng, threads)
    exact = _sample_by_rejection(density, given, count, rng, threads)
    if len(exact) == count:
        return exact
    log.warning("The given cells are too rare for exact draws, so these come from particle filters and Gibbs sampling.")
    rest = sample_by_particles(density, given, count - len(exact), rng, threads)
    return density.rows(np.concatenate([exact.bits, rest.bits]))


def _sample_by_rejection(
    density: Density, given: BitRows, count: int, rng: np.random.Generator, threads: int
) -> BitRows:
    """Up to `count` rows, or none if they would take too long."""
    assert given.missing is not None
    tries_for_a_row = math.exp(min(_LARGEST_LOG, -marginals(density, given, threads).log_probs[0]))
    affordable = _CYCLES_FOR_REJECTION / (_CYCLES_TO_CHECK_A_ROW + density.cost_to_sample)
    most_tries = max(_TRIES_ALWAYS_WORTH_IT * count, affordable)
    parts = [given.bits[:0]]
    tries = 0
    wanted = count if count * tries_for_a_row < most_tries else 0
    while wanted and tries < 2 * most_tries:  # the chance is only an estimate
        enough = 1.2 * wanted * tries_for_a_row + 64  # a little over, so that one round nearly always does
        size = int(min(enough, _WORDS_AT_ONCE // given.bits.shape[1]))
        bits = density.sample(size, rng, threads).bits
        parts.append(bits[(bits & ~given.missing == given.bits).all(axis=1)][:wanted])
        tries += size
        wanted -= len(parts[-1])
    return density.rows(np.concatenate(parts))


def sample_by_particles(
    density: Density, given: BitRows, count: int, rng: np.random.Generator, threads: int
) -> BitRows:
    parts = []
    for start in range(0, count, _DRAWS_FROM_ONE_POOL):
        size = min(count - start, _DRAWS_FROM_ONE_POOL)
        filters = max(_FEWEST_FILTERS, 2 * size)
        parts.append(posterior_draws(density, given, size, rng, threads, filters, _GIBBS_SWEEPS).bits)
    return density.rows(np.concatenate(parts))
