"""A mixture of products of Bernoulli distributions."""

import math

import numpy as np

from thalweg.kernels.bits import pop_lowest
from thalweg.kernels.functions import exp
from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.vector import if_less, total
from thalweg.kernels.runtime.views import padded, width, zero


@kernel
def expectation(
    bits: np.ndarray, table: np.ndarray, ones: np.ndarray, scores: np.ndarray, log_probs: np.ndarray, counts: np.ndarray
) -> None:
    """Each row's log-probability; and, unless `counts` is empty, add the rows' responsibilities to it.

    `table` is (D + 1, components padded to whole vectors): a component's logits and, last, its score for a row of
    zeros. `counts` is alike. Only the ones of a row cost anything. `ones` and `scores` are scratch.
    """
    stride, lanes, vectors = table.shape[1], width(table), padded(scores, 0)
    for row in range(len(bits)):
        ones[0], count = (len(table) - 1) * stride, 1
        for word in range(bits.shape[1]):
            remaining = bits[row, word]
            while remaining:
                d, remaining = pop_lowest(remaining)
                ones[count], count = (64 * word + d) * stride, count + 1
        tops = zero(vectors) - np.inf
        for i in range(stride // lanes):
            score = zero(vectors)
            for start in ones[:count]:
                score += padded(table, start)[i]
            vectors[i], tops = score, if_less(tops, score, score, tops)
        vectors[stride // lanes] = tops
        top, sums = scores[stride], zero(vectors)
        for lane in range(lanes):
            top = max(top, scores[stride + lane])
        for i in range(stride // lanes):
            vectors[i] = exp(vectors[i] - top)
            sums += vectors[i]
        normaliser = total(sums)
        log_probs[row] = top + math.log(np.float64(normaliser))
        for i in range(stride // lanes if len(counts) else 0):
            responsibility = vectors[i] * (1 / normaliser)
            if total(responsibility) > 1e-12:  # most rows belong to a few components
                for start in ones[:count]:
                    padded(counts, start)[i] += responsibility
