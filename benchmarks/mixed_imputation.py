"""Filling 20% of a mixed table's cells, hidden at random. Every imputer is fitted to the table with its holes."""

import logging
import warnings

import mixed_peers
import numpy as np
from common import best_time, geometric_mean, header, row, timed
from mixed_tables import NINE, Codes, errors, load, with_holes
from threadpoolctl import threadpool_limits

import thalweg as tw

SEED = 1


def measure(name):
    """For each imputer: its NRMSE, its accuracy, and its seconds to fit and fill. Then the seconds to fill alone."""
    frame = load(name)
    holed, codes = with_holes(frame, SEED), Codes(frame)
    truth, X = codes.of(frame), codes.of(holed)
    fitting, model = timed(lambda: tw.NADE(random_state=SEED).fit(holed))
    filling, filled = timed(lambda: model.impute(holed))
    with threadpool_limits(1):  # its many small factorisations run faster so
        linear_fitting, fill = timed(lambda: mixed_peers.fitted_iterative_imputer(X, codes))
    runs = [
        (fitting + filling, codes.of(filled)),
        timed(lambda: mixed_peers.missforest(X, codes)),
        timed(lambda: mixed_peers.miceforest(X, codes)),
        (linear_fitting, fill(X)),
    ]
    figures = [(*errors(own, truth, X, codes), seconds) for seconds, own in runs]
    return np.array(figures), (best_time(lambda: model.impute(holed)), best_time(lambda: fill(X)))


def cells(figures):
    return (f"{nrmse:.3f}, {accuracy:.3f}, {seconds:.3g} s" for nrmse, accuracy, seconds in figures)


def run(sets=NINE):
    warnings.simplefilter("ignore")
    logging.getLogger("thalweg").setLevel(logging.ERROR)
    tw.NADE(max_passes=1).fit(first := load("penguins")).impute(first)
    header(
        "Table", "thalweg", "missForest", "miceforest", "IterativeImputer", "Fill alone, thalweg", "IterativeImputer"
    )
    figures, fills = [], []
    for name in sets:
        own, seconds = measure(name)
        row(name, *cells(own), *(f"{s:.3g} s" for s in seconds))
        figures.append(own)
        fills.append(seconds)
    means = np.mean(figures, axis=0)
    means[:, 2] = list(map(geometric_mean, np.array(figures)[:, :, 2].T))
    row("mean", *cells(means), *(f"{geometric_mean(own):.3g} s" for own in zip(*fills, strict=True)))
