"""How often intervals cover the truth: a hidden cell's 90% interval, and a slope's 95% interval from five draws."""

import logging

import numpy as np
import pandas as pd
from common import header, row
from mixed_tables import NINE, load, with_holes
from scipy import stats

import thalweg as tw

SEED, TRIALS, ROWS, DRAWS, SLOPE = 1, 100, 500, 5, 2.0


def cell_coverage(name):
    """Of columns with over 16 values: an interval cannot hold just 90% of one with few."""
    frame = load(name)
    holed = with_holes(frame, SEED)
    cells = tw.NADE(random_state=SEED).fit(holed).impute(holed, return_probabilities=True)[1]
    shares = []
    for column, own in cells.dropna(subset="low").groupby("column"):
        if frame[column].dtype.kind in "if" and frame[column].nunique() > 16:
            truth = frame[column].to_numpy(float)[own["row"]]
            is_covered = (own["low"].astype(float) <= truth) & (truth <= own["high"].astype(float))
            shares.append(is_covered[~np.isnan(truth)].mean())
    return np.mean(shares)


def slope_and_margin(seed):
    """By Rubin's rules. x is hidden in 40% of the rows, more often where y is high."""
    rng = np.random.default_rng(seed)
    z, noise = rng.normal(size=(2, ROWS))
    x = 0.5 * z + rng.normal(size=ROWS)
    y = SLOPE * x + z + 2 * noise
    is_hidden = rng.random(ROWS) < 1 / (1 + np.exp(0.5 - y / y.std()))
    frame = pd.DataFrame({"x": np.where(is_hidden, np.nan, x), "y": y, "z": z})
    slopes, variances = [], []
    for filled in tw.NADE(random_state=seed).fit(frame).impute(frame, draws=DRAWS, random_state=seed):
        design = np.column_stack([filled.x, z, np.ones(ROWS)])
        coefficients, (squares,), *_ = np.linalg.lstsq(design, y)
        slopes.append(coefficients[0])
        variances.append(squares / (ROWS - 3) * np.linalg.inv(design.T @ design)[0, 0])
    within, between = np.mean(variances), (1 + 1 / DRAWS) * np.var(slopes, ddof=1)
    freedom = (DRAWS - 1) * (1 + within / between) ** 2
    return np.mean(slopes), stats.t.ppf(0.975, freedom) * np.sqrt(within + between)


def run(sets=NINE):
    logging.getLogger("thalweg").setLevel(logging.ERROR)
    shares = {name: cell_coverage(name) for name in sets}
    header(*shares, "mean")
    row(*(f"{share:.1%}" for share in [*shares.values(), np.mean(list(shares.values()))]))
    slopes, margins = np.transpose([slope_and_margin(SEED * TRIALS + trial) for trial in range(TRIALS)])
    header("Trials", "True slope", "Mean estimate", "Covered")
    row(TRIALS, SLOPE, slopes.mean(), f"{np.mean(np.abs(slopes - SLOPE) <= margins):.0%}")
