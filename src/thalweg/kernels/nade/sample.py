"""Exact ancestral sampling."""

import numpy as np

from thalweg.kernels.functions import sigmoid
from thalweg.kernels.jit import inline, kernel
from thalweg.kernels.nade.direct import add_direct, clear_rows
from thalweg.kernels.nade.layout import TILE, Workspace, v_start
from thalweg.kernels.nade.slabs import add_logits, factors_of, fill_factors, start_logits, start_rows, step_rows
from thalweg.kernels.views import padded, span, width


@inline
def _uniform(seed: np.uint64, position: int) -> float:
    """A number of the SplitMix64 stream, by position: the draws do not depend on how rows meet threads."""
    z = seed + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def sample(
    work: Workspace,
    w: np.ndarray,
    order: np.ndarray,
    flips: np.ndarray,
    seed: np.uint64,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Fill out[start:stop] with draws. The model's column d, inverted if flips[d], goes to column order[d]."""
    rooted, D, slabs, lanes = fill_factors(work, w), work.shape.columns, len(work.factors), width(w)
    for first in range(start, stop, TILE):
        count = min(TILE, stop - first)
        for s in range(slabs):
            start_rows(work, s, padded(work.scratch, s * TILE * lanes), count, rooted)
        if work.shape.reach:
            clear_rows(work.by_row, count)
        mask = np.uint64(0)
        for d in range(D):
            start_logits(work, w, d, count)
            for s in range(slabs):
                hidden, states = padded(work.scratch, s * TILE * lanes), padded(work.states, s * TILE * lanes)
                step_rows(states, hidden, mask, factors_of(work, s)[max(0, d - 1)], rooted)
                add_logits(hidden, count, span(w, v_start(work.shape, d), work.shape.hidden)[s], work.logits, d * TILE)
            chances = padded(work.logits, d * TILE)
            for i in range(TILE // lanes):
                chances[i] = sigmoid(chances[i])
            mask, column, flip = np.uint64(0), np.uint64(order[d]), flips[d]
            for r in range(count):
                bit = _uniform(seed, (first + r) * D + d) < work.logits[d, r]
                out[first + r, column] = bit != flip
                mask |= np.uint64(bit) << np.uint64(r)
            add_direct(work.shape, w, d, mask, work.by_row)
