"""Gibbs chains, 64 at a time: the gradient that they estimate, and annealing.

The flat vector is W (visible x hidden), b and c. Visible rows are held as a mask for each column, so that only their
ones cost time. In training the energy is of x and h less their centres, which frees W from doing the biases' work
(Montavon and Müller 2012).
"""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.bits import gather_columns, mixed, pop_lowest
from thalweg.kernels.boltzmann.groups import Groups, draw, normalise, to_nodes, to_paths
from thalweg.kernels.runtime.blas import multiply
from thalweg.kernels.runtime.jit import inline, kernel, routine
from thalweg.kernels.runtime.views import padded, span, zero

CHAINS = 64  # a bit of a word each
_MEAN_LIFE = 10  # updates before a chain starts again from a row of the data, so that no mode is left without chains


class Chains(NamedTuple):
    gemm: int
    visible: Groups
    hidden: Groups
    visible_centres: np.ndarray
    hidden_centres: np.ndarray
    stream: np.ndarray
    masks: np.ndarray  # the visible rows
    cells: np.ndarray  # (CHAINS, visible): the chains' visible rows as numbers
    states: np.ndarray  # (CHAINS, hidden): their hidden states less the centres, kept from call to call
    inputs: np.ndarray  # (CHAINS + 1, hidden and padding): logits, then probabilities; the last row is spare


class Training(NamedTuple):
    chains: Chains
    bits: np.ndarray  # row r of an epoch is row r % len(bits) of these
    rows: np.ndarray  # scratch
    gibbs_steps: int


@routine
def _up(chains: Chains, w: np.ndarray, count: int) -> None:
    """Fill `inputs` with the logits of the hidden states."""
    D, H, stride = chains.visible.units, chains.hidden.units, chains.inputs.shape[1]
    biases = span(w, D * H + D, H)
    for s in range(len(biases)):
        shared = biases[s]
        for r in range(count):
            padded(chains.inputs, r * stride)[s] = 0.0
        for d in range(D):
            rows, weights = chains.masks[d], span(w, d * H, H)[s]
            shared -= chains.visible_centres[d] * weights
            while rows:
                r, rows = pop_lowest(rows)
                padded(chains.inputs, r * stride)[s] += weights
        for r in range(count):
            padded(chains.inputs, r * stride)[s] += shared
    for r in range(count):
        to_paths(chains.hidden, chains.inputs[r])


@routine
def _down(chains: Chains, w: np.ndarray, count: int, beta: float, base: np.ndarray) -> None:
    """Draw the visible rows, from a share `beta` of the machine's logits and the rest of the `base` ones."""
    D, H = chains.visible.units, chains.hidden.units
    multiply(chains.gemm, count, H, D, beta, chains.states, False, w, True, 0.0, chains.cells)
    for d in range(D):
        chains.masks[d] = 0
    for r in range(count):
        row = chains.cells[r]
        logits, biases = span(row, 0, D), span(w, D * H, D)
        for i in range(len(logits)):
            logits[i] += beta * biases[i] + (1 - beta) * span(base, 0, D)[i]
        normalise(chains.visible, row)
        draw(chains.visible, row, chains.stream, row)
        for d in range(D):
            chains.masks[d] |= np.uint64(row[d] > 0) << np.uint64(r)


@inline
def _draw_hidden(chains: Chains, r: int, chances: np.ndarray) -> None:
    draw(chains.hidden, chances, chains.stream, chains.states[r])
    to_nodes(chains.hidden, chains.states[r])
    states = span(chains.states[r], 0, chains.hidden.units)
    for i in range(len(states)):
        states[i] -= padded(chains.hidden_centres, 0)[i]


@routine
def _add_statistics(chains: Chains, count: int, scale: float, out: np.ndarray) -> None:
    """Add `scale` times the sums of x h, x and h, where `inputs` has the probabilities of h."""
    D, H, stride = chains.visible.units, chains.hidden.units, chains.inputs.shape[1]
    for r in range(count):
        to_nodes(chains.hidden, chains.inputs[r])
    hidden_biases = span(out, D * H + D, H)
    for s in range(len(hidden_biases)):
        of_all_rows = zero(hidden_biases)
        for r in range(count):
            padded(chains.inputs, r * stride)[s] -= padded(chains.hidden_centres, 0)[s]
            of_all_rows += padded(chains.inputs, r * stride)[s]
        hidden_biases[s] += scale * of_all_rows
        for d in range(D):
            rows, sums, ones = chains.masks[d], -chains.visible_centres[d] * of_all_rows, 0
            while rows:
                r, rows = pop_lowest(rows)
                sums += padded(chains.inputs, r * stride)[s]
                ones += 1
            span(out, d * H, H)[s] += scale * sums
            if s == 0:
                out[D * H + d] += scale * ones


@inline
def _restarts(chains: Chains, r: int) -> bool:
    return mixed(chains.stream[0] ^ np.uint64(r)) % np.uint64(_MEAN_LIFE) == 0


@kernel
def accumulate(training: Training, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """The gradient by persistent contrastive divergence (Tieleman 2008). The loss is not known, and is given as 0."""
    chains = training.chains
    visible_biases = w[chains.visible.units * chains.hidden.units :]
    for start in range(0, len(rows), CHAINS):
        count = min(CHAINS, len(rows) - start)
        for r in range(count):
            training.rows[r] = rows[start + r] % len(training.bits)
        gather_columns(training.bits, training.rows[:count], chains.masks)
        for step in range(training.gibbs_steps + 1):  # step 0 is the data's
            if step:
                _down(chains, w, count, 1.0, visible_biases)
            _up(chains, w, count)
            for r in range(count):
                normalise(chains.hidden, chains.inputs[r])
                if step or _restarts(chains, r):
                    _draw_hidden(chains, r, chains.inputs[r])
            if step in (0, training.gibbs_steps):
                _add_statistics(chains, count, scale if step else -scale, out)
    return 0.0


@kernel
def anneal(chains: Chains, w: np.ndarray, base: np.ndarray, betas: np.ndarray, log_weights: np.ndarray) -> None:
    """A Gibbs step at each of `betas` but the last, adding to each chain's weight the ratio to the next (Neal 2001).

    At 0 the visible groups are independent with the logits `base`, and every hidden state is as likely.
    """
    D, H, spare = chains.visible.units, chains.hidden.units, chains.inputs[CHAINS]
    for k in range(len(betas) - 1):
        before, after = betas[k], betas[k + 1]
        _down(chains, w, CHAINS, before, base)
        _up(chains, w, CHAINS)
        for r in range(CHAINS):
            logits = span(chains.inputs[r], 0, H)
            for i in range(len(logits)):
                padded(spare, 0)[i] = before * logits[i]
                logits[i] *= after
            log_weights[r] += normalise(chains.hidden, chains.inputs[r])
            log_weights[r] -= normalise(chains.hidden, spare)
            _draw_hidden(chains, r, chains.inputs[r])
        for d in range(D):
            rows, rise = chains.masks[d], (after - before) * (w[D * H + d] - base[d])
            while rows:
                r, rows = pop_lowest(rows)
                log_weights[r] += rise
