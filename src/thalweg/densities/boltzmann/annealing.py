"""Annealed importance sampling (Neal 2001; Salakhutdinov and Murray 2008), for a machine too large to sum over."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.densities.base import log_sum
from thalweg.densities.boltzmann.machine import Machine, log_states, new_chains, normalised
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.boltzmann.chains import CHAINS, Chains, anneal
from thalweg.kernels.runtime.threads import COST_BETWEEN_INTERRUPTS, run_team, single_threaded_blas

_TEAMS_OF_CHAINS = 2  # for an estimate; past that, longer chains help more than further ones
_MOST_TEAMS_TO_SAMPLE = 16  # a thousand chains; each costs as much as thirty samples
_STEPS_TO_SAMPLE = 1000  # resampling makes up for what so few leave uneven
STEPS_BETWEEN_SAMPLES = 30  # a chain's rows then differ, though they may share a mode


class Estimate(NamedTuple):
    value: float
    error: float  # the standard error


def _advance(machine: Machine, base: np.ndarray, teams: list[Chains], betas: np.ndarray, threads: int) -> np.ndarray:
    """Take every chain through `betas`, and return what that adds to its log-weight."""
    w = machine.flat()
    base = base.astype(np.float32)
    log_weights = np.zeros((len(teams), CHAINS))
    workers = min(threads, len(teams))
    step_cost = CHAINS * (len(w) + 1000) / 10 * len(teams) / workers
    at_once = max(1, int(COST_BETWEEN_INTERRUPTS // step_cost))
    for first in range(0, len(betas) - 1, at_once):

        def work(rank: int, stretch: np.ndarray = betas[first : first + at_once + 1]) -> None:
            for number in range(rank, len(teams), workers):
                anneal(teams[number], w, base, stretch, log_weights[number])

        with single_threaded_blas():
            run_team(work, workers)
    return log_weights.ravel()


def _schedule(steps: int) -> np.ndarray:
    """Closer together near 1, where the modes part and the chains mix slowly."""
    return 1 - np.linspace(1, 0, steps + 1) ** 2


def annealed_log_partition(machine: Machine, base: np.ndarray, steps: int, seed: int, threads: int) -> Estimate:
    """`base` has the logits of independent columns. Too few steps make the value too low, and so scores too high."""
    rng = np.random.default_rng(seed)
    teams = [new_chains(machine.visible, machine.hidden, rng) for _ in range(_TEAMS_OF_CHAINS)]
    log_weights = _advance(machine, base, teams, _schedule(steps), threads)
    log_mean = float(log_sum(log_weights, axis=0)) - math.log(len(log_weights))
    error = np.exp(log_weights - log_mean).std(ddof=1) / math.sqrt(len(log_weights))
    at_the_start = normalised(base[None], machine.visible)[1][0] + log_states(machine.hidden)
    return Estimate(float(at_the_start + log_mean), float(error))


def annealed_sample(
    machine: Machine, base: np.ndarray, count: int, rng: np.random.Generator, threads: int
) -> np.ndarray:
    """Packed rows. Annealed chains are resampled by their weights, and then give a row every few Gibbs steps."""
    parts = [pack_rows(np.empty((0, machine.visible.bits), bool))]
    if not count:
        return parts[0]
    number = int(np.clip(math.ceil(count / CHAINS), _TEAMS_OF_CHAINS, _MOST_TEAMS_TO_SAMPLE))
    teams = [new_chains(machine.visible, machine.hidden, rng) for _ in range(number)]
    log_weights = _advance(machine, base, teams, _schedule(_STEPS_TO_SAMPLE), threads)
    ends = np.cumsum(np.exp(log_weights - log_sum(log_weights, axis=0)))
    parents = np.searchsorted(ends[:-1], (np.arange(len(ends)) + rng.random()) / len(ends))
    states = np.concatenate([chains.states for chains in teams])[rng.permutation(parents)]
    for chains, own in zip(teams, np.split(states, number), strict=True):
        chains.states[:] = own
    for _ in range(math.ceil(count / len(states))):
        _advance(machine, base, teams, np.ones(STEPS_BETWEEN_SAMPLES + 1), threads)
        parts += [pack_rows(chains.cells > 0) for chains in teams]
    return np.concatenate(parts)[:count]
