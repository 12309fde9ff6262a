"""What each change of one cell would do to a row's log-probability, all for about the cost of a gradient.

A bit's leaning is the log of how much likelier the row is with its variable at that bit than at level 0. The variable's
own term is exact. Its effect on later ones is to first order, which tends to err in favour of a change.
"""

import numpy as np

from thalweg.kernels.bits import ONE, bits_from
from thalweg.kernels.functions import softplus_and_sigmoid
from thalweg.kernels.nade.layout import STATE_GAP, TILE, Workspace, u_size, u_start, v_start, w_start
from thalweg.kernels.nade.prefixes import arrange
from thalweg.kernels.nade.rows import dot
from thalweg.kernels.nade.slabs import (
    add_logits,
    close_taken,
    factors_of,
    fill_factors,
    slab_of,
    start_rows,
    step_rows,
    units_of,
)
from thalweg.kernels.nade.tiles import errors_by_row, losses_and_errors, start_tile
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.views import padded, span, width, zero


@inline
def _ends_variable(work: Workspace, d: int) -> bool:
    return d + 1 >= len(work.linked) or not work.linked[d + 1]


@routine
def _forward_slab(work: Workspace, w: np.ndarray, s: int, count: int, rooted: bool) -> None:
    """A 1 takes effect at the end of its variable, so the bits after it get the logits that they would have without."""
    hidden, factors, units, first = padded(work.scratch, 0), factors_of(work, s), units_of(work, s), 0
    states = start_rows(work, s, hidden, count, rooted)
    for d in range(work.shape.columns):
        add_logits(hidden, count, slab_of(work, w, v_start(work.shape, d), s, 1)[0] * units, work.logits, d * TILE)
        while first <= d and _ends_variable(work, d):
            step_rows(states, hidden, work.masks[first], factors[first], rooted)
            first += 1


@routine
def _own_terms(work: Workspace, leanings: np.ndarray) -> None:
    for first_row in range(0, TILE, width(leanings)):
        skipped = zero(padded(leanings, 0))  # what level 0 pays for the variable's later bits
        for d in range(work.shape.columns - 1, -1, -1):
            logits = padded(work.logits, d * TILE + first_row)[0]
            skipped *= 0.0 if _ends_variable(work, d) else 1.0
            padded(leanings, d * TILE + first_row)[0] = logits + skipped
            skipped += softplus_and_sigmoid(logits)[0]


@routine
def _backward_slab(work: Workspace, w: np.ndarray, s: int, count: int, rooted: bool, leanings: np.ndarray) -> None:
    hidden, later = padded(work.scratch, 0), padded(work.scratch, TILE * width(w) + STATE_GAP)
    states, factors, units = padded(work.states, s * TILE * width(w)), factors_of(work, s), units_of(work, s)
    for r in range(TILE):
        later[r] = 0.0
    step_rows(states, hidden, ~np.uint64(0), zero(states) + rooted, rooted)  # a step that changes no state
    for d in range(work.shape.columns - 1, -1, -1):
        bit = d
        while _ends_variable(work, d) and (bit == d or (bit >= 0 and not _ends_variable(work, bit))):
            weights = slab_of(work, w, w_start(work.shape, bit), s, -1)[0]
            add_logits(later, count, -weights * units, leanings, bit * TILE)
            step_rows(states, hidden, work.masks[bit], 1.0 / factors[bit] if rooted else -factors[bit], rooted)
            bit -= 1
        v, errors = slab_of(work, w, v_start(work.shape, d), s, -1)[0], work.logits[d]
        for r in range(count):
            h = hidden[r]
            later[r] += errors[np.uint64(r)] * v * (h - h * h)


@routine
def _from_own_levels(work: Workspace, words: np.ndarray, leanings: np.ndarray) -> None:
    first, own = 0, 0.0
    for d in range(len(leanings)):
        is_set = bits_from(words, d) & ONE
        own, leanings[d] = own + is_set * leanings[d], leanings[d] - is_set * leanings[d]
        if _ends_variable(work, d):
            for bit in range(first, d + 1):
                leanings[bit] -= own
            first, own = d + 1, 0.0


@kernel
def guess_gains(
    work: Workspace, w: np.ndarray, rows: np.ndarray, leanings: np.ndarray, losses: np.ndarray, out: np.ndarray
) -> None:
    """Fill the rows' `losses`, and `out` as `Neighbourhood.guesses` says. `leanings` is scratch, like `work.logits`."""
    rooted, shape = fill_factors(work, w), work.shape
    for start in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - start)
        arrange(work, rows[start : start + count], False)
        start_tile(work, w, count)
        for s in range(len(work.factors)):
            _forward_slab(work, w, s, count, rooted)
        _own_terms(work, leanings)
        close_taken(work)
        losses_and_errors(work, count)
        for s in range(len(work.factors)):
            _backward_slab(work, w, s, count, rooted, leanings)
        errors_by_row(work, count)
        for d in range(shape.columns):
            direct = span(w, u_start(shape, d), u_size(shape, d))
            for r in range(count):
                out[start + r, d] = leanings[d, r] - dot(direct, padded(work.by_row, r * work.by_row.shape[1] + d + 1))
        for r in range(count):
            losses[start + r] = work.losses[r]
            _from_own_levels(work, work.bits[rows[start + r]], out[start + r])
