"""Samples in which some cells are given."""

import logging
import math
from collections.abc import Mapping
from itertools import product

import numpy as np

from thalweg.core.errors import InputError
from thalweg.densities.base import Density
from thalweg.queries.completions import log_ways, marginals, most_to_list, posterior_draws
from thalweg.rows.packed import BitRows

log = logging.getLogger("thalweg")

_CYCLES_FOR_REJECTION = 3e10
_TRIES_ALWAYS_WORTH_IT = 300
_WORDS_AT_ONCE = 1 << 20
_DRAWS_FROM_ONE_POOL = 512
_MOST_COMBINATIONS = 10_000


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
    if given.missing is None or not count or log_ways(density, given)[0] < math.log(most_to_list(density)):
        return posterior_draws(density, given, count, rng, threads)
    tries = math.exp(min(700.0, -marginals(density, given, threads).log_probs[0]))
    most = max(_TRIES_ALWAYS_WORTH_IT * count, _CYCLES_FOR_REJECTION / (500 + density.cost_to_sample))
    parts = [given.bits[:0]]
    drawn = 0
    wanted = count
    can_wait = count * tries < most and not density.sums_out_exactly
    while wanted and can_wait and drawn < 2 * most:  # `tries` is only an estimate
        size = int(min(1.2 * wanted * tries + 64, _WORDS_AT_ONCE // given.bits.shape[1]))
        bits = density.sample(size, rng, threads).bits
        parts.append(bits[(bits & ~given.missing == given.bits).all(axis=1)][:wanted])
        drawn = drawn + size
        wanted = wanted - len(parts[-1])
    if wanted and not density.sums_out_exactly:
        log.warning(
            "The given cells are too rare for exact draws, so these come from particle filters and Gibbs sampling."
        )
    while wanted:
        size = min(wanted, _DRAWS_FROM_ONE_POOL)
        parts.append(posterior_draws(density, given, size, rng, threads, filters=max(64, 2 * size), sweeps=3).bits)
        wanted -= size
    return density.rows(np.concatenate(parts))
