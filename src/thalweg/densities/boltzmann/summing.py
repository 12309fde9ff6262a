"""The exact partition function and exact samples, for a machine with few states in one of its layers."""

import math
from dataclasses import replace

import numpy as np

from thalweg.densities.boltzmann.machine import Machine, drawn_from, edges_of, log_states, normalised
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.boltzmann.groups import products
from thalweg.kernels.runtime.threads import run_in_rounds, team_size
from thalweg.kernels.runtime.views import padded_size
from thalweg.rows.packed import Variables, blocks

MOST_STATES = 2**23  # their weights take 67 MB, and a second for a thousand columns
_MOST_TERMS = 3e10  # states times the other layer's units: a few seconds
_LOW_STATES = 1024  # their table stays in the cache
_FITTING_ROUNDS = 20  # together they cost about as much as the sum itself
_LEAST_MEAN = 1e-7  # of a state that no row uses
_LARGEST_CHANGE = 3.0  # in one round, so that the factors of 23 variables cannot overflow
_SAFE_LOG = 300.0  # two such factors fit in a float64


def can_sum(visible: Variables, hidden: Variables) -> bool:
    few, other = sorted([hidden, visible], key=log_states)
    if log_states(few) > math.log(MOST_STATES + 0.5):
        return False
    return few is hidden or math.exp(log_states(few)) * other.bits <= _MOST_TERMS


def _summed_side(machine: Machine) -> Machine:
    """The machine, turned so that its hidden layer has the fewer states."""
    return machine if log_states(machine.hidden) <= log_states(machine.visible) else machine.transposed()


def _states(numbers: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The units of the states with these numbers. The first variable is the lowest digit."""
    places = np.cumprod(widths + 1) // (widths + 1)
    owners = np.repeat(np.arange(len(widths)), widths)
    levels = numbers[:, None] // places[owners] % (widths + 1)[owners]
    return (levels == np.arange(len(owners)) - (np.cumsum(widths) - widths)[owners] + 1).astype(np.float64)


def _halves(widths: np.ndarray) -> list[np.ndarray]:
    """The widths of the low digits, and of the high ones."""
    return np.split(widths, [max(1, int(np.count_nonzero(np.cumprod(widths + 1) <= _LOW_STATES)))])


def _hidden_log_weights(machine: Machine, threads: int) -> np.ndarray:
    """For every hidden state, the log of its unnormalised probability.

    A state splits into high and low digits, so the exponential of a visible logit is a product of two table entries,
    and the sum of logs is the log of a product. That needs one log per run of columns, and no exponential.
    """
    W = machine.W
    c = machine.c
    widths = machine.hidden.widths
    edges = edges_of(machine.visible)
    low_widths, high_widths = _halves(widths)
    split = low_widths.sum()
    size = int(np.prod(low_widths + 1))
    low = _states(np.arange(padded_size(size, np.float64)), low_widths)
    low_logits = np.ascontiguousarray((low @ W[:split]).T)
    low_factors = np.exp(low_logits.clip(max=_SAFE_LOG))
    weights = np.empty((int(np.prod(high_widths + 1)), size))
    runs = _runs(machine)
    spreads = np.abs(machine.b) + np.maximum.reduceat(np.abs(W), machine.hidden.starts).sum(axis=0)

    def part(rank: int, start: int, stop: int) -> None:
        high = _states(np.arange(start, stop), high_widths)
        high_logits = machine.b + np.einsum("ih,hd->id", high, W[split:])
        weights[start:stop] = (high @ c[split:])[:, None] + low[:size] @ c[:split]
        out = np.empty((stop - start, len(low)))
        for run in runs:
            own_edges = edges[run[0] : run[-1] + 2]
            units = slice(own_edges[0], own_edges[-1])
            if spreads[units].max() < _SAFE_LOG:
                products(np.exp(high_logits[:, units]), low_factors[units], own_edges - own_edges[0], out)
                weights[start:stop] += np.log(out[:, :size])
                continue
            for row, logits in zip(weights[start:stop], high_logits, strict=True):
                row += normalised(logits[units] + low_logits[units, :size].T, Variables(np.diff(own_edges)))[1]

    cost = size * (10 + machine.visible.bits / 2)
    run_in_rounds(part, len(weights), cost, team_size(threads, len(weights) * cost))
    return weights.ravel()


def _runs(machine: Machine) -> list[np.ndarray]:
    """Runs of visible variables whose product cannot overflow."""
    largest_logits = machine.b + np.maximum.reduceat(np.maximum(machine.W, 0), machine.hidden.starts).sum(axis=0)
    ceilings = np.logaddexp(0, np.logaddexp.reduceat(largest_logits, machine.visible.starts))
    return np.split(np.arange(len(ceilings)), 1 + np.flatnonzero(np.diff(np.cumsum(ceilings) // _SAFE_LOG)))


def _shifted_weights(machine: Machine, threads: int) -> tuple[np.ndarray, float]:
    weights = _hidden_log_weights(machine, threads)
    top = float(weights.max())
    weights -= top
    return np.exp(weights, out=weights), top


def summed_log_partition(machine: Machine, threads: int) -> float:
    weights, top = _shifted_weights(_summed_side(machine), threads)
    return top + math.log(weights.sum())


def with_hidden_means(machine: Machine, means: np.ndarray, threads: int) -> tuple[Machine, float]:
    """With the hidden biases that give its units these means, by iterative proportional fitting; and its new log Z.

    Gibbs chains seldom cross between modes, and so cannot tell how much each should weigh. Given the data's means,
    this is a step of EM, which can only raise the likelihood.
    """
    halves = _halves(machine.hidden.widths)
    layer = machine.hidden
    weights, top = _shifted_weights(machine, threads)
    weights = weights.reshape(-1, np.prod(halves[0] + 1))
    targets = [np.append(1 - own.sum(), own).clip(_LEAST_MEAN) for own in np.split(means, layer.starts[1:])]
    scales = [np.ones(len(target)) for target in targets]
    low_factors = np.ones(weights.shape[1])
    high_factors = np.ones(len(weights))
    low = slice(len(halves[0]))
    high = slice(len(halves[0]), None)
    for _ in range(_FITTING_ROUNDS):
        _fit_margins(high_factors @ weights, low_factors, targets[low], scales[low])
        _fit_margins(weights @ low_factors, high_factors, targets[high], scales[high])
    shifts = np.concatenate([np.log(scale[1:] / scale[0]) for scale in scales])
    log_partition = top + math.log(high_factors @ weights @ low_factors) - sum(math.log(scale[0]) for scale in scales)
    return replace(machine, c=machine.c + shifts), log_partition


def _fit_margins(weights: np.ndarray, factors: np.ndarray, targets: list[np.ndarray], scales: list[np.ndarray]) -> None:
    """Change each variable's `scales`, and with them the states' `factors`, in place."""
    place = 1
    for target, scale in zip(targets, scales, strict=True):
        by_level = factors.reshape(-1, len(target), place)
        margin = (weights.reshape(by_level.shape) * by_level).sum(axis=(0, 2))
        change = (target / np.maximum(margin / margin.sum(), 1e-300)).clip(1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        by_level *= change[:, None]
        scale *= change
        place *= len(target)


def exact_sample(machine: Machine, count: int, rng: np.random.Generator, threads: int) -> np.ndarray:
    """Packed rows: a state of the summed layer from its marginal distribution, then the row given that."""
    side = _summed_side(machine)
    cumulative = np.cumsum(_shifted_weights(side, threads)[0])
    parts = [pack_rows(np.empty((0, machine.visible.bits), bool))]
    for block in blocks(count, machine.visible.bits):
        numbers = np.searchsorted(cumulative, rng.random(block.stop - block.start) * cumulative[-1])
        states = _states(numbers, side.hidden.widths)
        rows = drawn_from(machine.visible_logits(states), machine.visible, rng) if side is machine else states > 0
        parts.append(pack_rows(rows))
    return np.concatenate(parts)
