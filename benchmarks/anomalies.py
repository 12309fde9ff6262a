"""Ranking AUC when two cells are changed in 2% of rows. Every model is fitted to the table with its faults."""

import warnings

import numpy as np
from common import header, row, timed
from real_tables import FILES, as_categories, levels_of, one_hot, with_nans
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import thalweg as tw


def corrupted(levels, rng):
    levels, sizes, faulty = levels.copy(), levels.max(axis=0) + 1, np.zeros(len(levels), bool)
    for number in rng.choice(len(levels), round(0.02 * len(levels)), replace=False):
        if len(known := np.flatnonzero((levels[number] >= 0) & (sizes > 1))) > 1:
            cells, faulty[number] = rng.choice(known, 2, replace=False), True
            levels[number, cells] = (levels[number, cells] + rng.integers(1, sizes[cells])) % sizes[cells]
    return levels, faulty


def measure(name, seed):
    levels, faulty = corrupted(levels_of(name), np.random.default_rng(seed))
    model = tw.NADE(random_state=seed, columns=as_categories(levels)).fit(with_nans(levels))
    X = one_hot(levels)[0]
    seconds, ranked = timed(lambda: model.anomalies(with_nans(levels)))
    X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    ours, forest = -np.argsort(ranked["row"].to_numpy()), -IsolationForest(random_state=seed).fit(X).score_samples(X)
    local = max(roc_auc_score(faulty, -LocalOutlierFactor(k).fit(X).negative_outlier_factor_) for k in (5, 20))
    return roc_auc_score(faulty, ours), roc_auc_score(faulty, forest), local, seconds


def run(sets=FILES):
    warnings.simplefilter("ignore")  # that the tables have repeated rows
    header("Data", "Draws", "thalweg", "IsolationForest", "LocalOutlierFactor", "Seconds to rank and explain")
    for name in sets:
        draws = 10 if name == "house-votes" else 1  # it has only nine faulty rows
        *aucs, seconds = np.mean([measure(name, seed) for seed in range(draws)], axis=0)
        row(name, draws, *(f"{auc:.4f}" for auc in aucs), seconds)
