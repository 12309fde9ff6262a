"""Synthetic haplotypes beside 1,008 held-out ones. Every model is fitted to the other 4,000."""

import numpy as np
from common import header, row
from real_tables import levels_of

import thalweg as tw

COUNT = 4000
KEYS = ("correlation_error", "mean_distance", "lowest_5%_distance")


def markov_chain(train, order, rng):
    """Each bit given the `order` before it, with half a pseudocount."""
    out = np.zeros((COUNT, train.shape[1]), np.uint8)
    for d in range(train.shape[1]):
        seen, own = (rows[:, max(0, d - order) : d] @ 2 ** np.arange(min(d, order)) for rows in (train, out))
        chances = (np.bincount(seen, train[:, d], 2**order) + 0.5) / (np.bincount(seen, minlength=2**order) + 1)
        out[:, d] = rng.random(COUNT) < chances[own]
    return out


def run():
    rng = np.random.default_rng(0)
    train, held_out = np.split(rng.permutation(levels_of("haplotypes").astype(np.uint8)), [4000])
    made = {f"Markov chain of order {order}": markov_chain(train, order, rng) for order in (1, 5)}
    for kind in (tw.BernoulliMixture, tw.NADE):
        made[kind.__name__] = kind(random_state=0).fit(train).sample(COUNT, random_state=0)
    header("Rows", "Error in correlations", "Mean distance to the nearest training row", "Of the nearest 5%")
    for name, rows in made.items():
        summary = tw.check_synthetic(rows, train, held_out).summary()
        pairs = [summary[key] for key in KEYS]
        row(name, *(f"{ours:.4g}" for ours, _ in pairs))
    row("real rows", *(f"{real:.4g}" for _, real in pairs))
