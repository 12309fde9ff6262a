"""Ancestral sampling of the cells that are not known, by particle filters.

A known cell weighs each particle by its probability, and a filter is resampled when its weights grow uneven. The
mean weight is then an unbiased estimate of the known cells' probability. With none known, the draws are exact.
"""

import math
from typing import NamedTuple

import numpy as np

from thalweg.kernels.bits import ONE, first_bits, gather_columns, mixed, pop_lowest
from thalweg.kernels.functions import sigmoid
from thalweg.kernels.nade.direct import add_direct, clear_rows
from thalweg.kernels.nade.layout import TILE, Workspace, v_start
from thalweg.kernels.nade.slabs import add_logits, factors_of, fill_factors, start_logits, start_rows, step_rows
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.vector import from_bits
from thalweg.kernels.runtime.views import padded, span, width

_COLUMNS_BETWEEN_CHECKS = 4
_LEAST_WEIGHT = 1e-150


class Filters(NamedTuple):
    size: int  # particles in each; it divides the tile
    rows: np.ndarray  # per filter, its row of `work.bits` and of `missing`
    seeds: np.ndarray
    missing: np.ndarray
    out: np.ndarray  # per particle, its packed row; zero to begin with
    log_weights: np.ndarray  # likewise


@inline
def _uniform(seed: np.uint64, position: int) -> float:
    """A number of the SplitMix64 stream, by position: the draws do not depend on how rows meet threads."""
    z = mixed(seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15))
    return float(np.int64(z >> np.uint64(11))) * 2.0**-53


@routine
def _copy_particle(work: Workspace, out: np.ndarray, source: int, target: int, d: int) -> None:
    for s in range(len(work.factors)):
        hidden, states = (
            padded(work.scratch, s * TILE * width(work.states)),
            padded(work.states, s * TILE * width(work.states)),
        )
        hidden[target], states[target] = hidden[source], states[source]
    stride = work.by_row.shape[1]
    for i in range(len(span(work.by_row, 0, min(work.shape.direct, work.shape.columns - d)))):
        padded(work.by_row, target * stride + d)[i] = padded(work.by_row, source * stride + d)[i]
    for word in range(out.shape[1]):
        out[target, word] = out[source, word]


@routine
def _even_out(work: Workspace, filters: Filters, first: int, lane: int, d: int, mask: np.uint64) -> np.uint64:
    """Systematic resampling of the filter at `lane`, if it needs it. Returns the last column's bits, resampled."""
    size, weights, offspring, total, squares = filters.size, work.losses, work.parents, 0.0, 0.0
    for r in range(lane, lane + size):
        total, squares = total + weights[r], squares + weights[r] ** 2
    if 2 * total**2 >= size * squares and total > _LEAST_WEIGHT**0.25:
        return mask
    reached = _uniform(~filters.seeds[(first + lane) // size], d)
    for r in range(lane, lane + size):
        after = min(reached + weights[r] * size / total, size + 0.5)
        offspring[r], reached, weights[r] = int(after) - int(reached), after, 1.0
        filters.log_weights[first + r] += math.log(total / size)
    source = lane
    for r in range(lane, lane + size):
        while source < lane + size and offspring[source] < 2:
            source += 1
        if not offspring[r] and source < lane + size:
            _copy_particle(work, filters.out[first:], source, r, d)
            mask = mask & ~(ONE << np.uint64(r)) | ((mask >> np.uint64(source)) & ONE) << np.uint64(r)
            offspring[source] -= 1
    return mask


@kernel
def draw(work: Workspace, w: np.ndarray, filters: Filters, unknown: np.ndarray, start: int, stop: int) -> None:
    """Run the filters from `start` up to `stop`. `unknown` is scratch, like `work.masks`."""
    rooted, D, slabs, lanes = fill_factors(work, w), work.shape.columns, len(work.factors), width(w)
    size, weights = filters.size, work.losses
    for first in range(start * size, stop * size, TILE):
        count = min(TILE, stop * size - first)
        for r in range(count):
            work.slot_rows[r], weights[r] = filters.rows[(first + r) // size], 1.0
            work.members[r] = mixed(filters.seeds[(first + r) // size] + np.uint64(r % size))
        gather_columns(work.bits, work.slot_rows[:count], work.masks)
        gather_columns(filters.missing, work.slot_rows[:count], unknown)
        for s in range(slabs):
            start_rows(work, s, padded(work.scratch, s * TILE * lanes), count, rooted)
        if work.shape.direct:
            clear_rows(work.by_row, count)
        mask, taken, checked = np.uint64(0), np.uint64(0), 0
        for d in range(D):
            is_linked = len(work.linked) > 0 and work.linked[d]
            taken = taken | mask if is_linked else np.uint64(0)
            if size > 1 and not is_linked and d >= checked + _COLUMNS_BETWEEN_CHECKS:
                checked = d
                for lane in range(0, count, size):
                    mask = _even_out(work, filters, first, lane, d, mask)
            start_logits(work, w, d, count)
            for s in range(slabs):
                hidden, states = padded(work.scratch, s * TILE * lanes), padded(work.states, s * TILE * lanes)
                step_rows(states, hidden, mask, factors_of(work, s)[max(0, d - 1)], rooted)
                add_logits(hidden, count, span(w, v_start(work.shape, d), work.shape.hidden)[s], work.logits, d * TILE)
            mask, free, known = work.masks[d], unknown[d] & ~taken, first_bits(count) & ~unknown[d] & ~taken
            chances = padded(work.logits, d * TILE)
            for i in range(TILE // lanes):  # of the known value, or else of a 1
                logits = chances[i]
                chances[i] = sigmoid(logits - 2.0 * logits * from_bits(logits, (known & ~mask) >> np.uint64(i * lanes)))
            drawn, streams, row = np.uint64(0), work.members, work.logits[d]
            for r in range(count if free else 0):  # drawing for every lane is cheaper than picking them out
                drawn |= np.uint64(_uniform(streams[np.uint64(r)], d) < row[np.uint64(r)]) << np.uint64(r)
            mask |= drawn & free
            while known:
                r, known = pop_lowest(known)
                weights[r] = max(weights[r] * work.logits[d, r], _LEAST_WEIGHT)
            ones = mask
            while ones:
                r, ones = pop_lowest(ones)
                filters.out[first + r, d >> 6] |= ONE << np.uint64(d & 63)
            if work.shape.direct:
                add_direct(work.shape, w, d, mask, work.by_row)
        for r in range(count if size > 1 else 0):
            filters.log_weights[first + r] += math.log(weights[r])
