"""Test negative log-likelihood of the default NADE, in nats per row. Add `thorough` to the sets for that effort."""

import numpy as np
from common import REAL_SETS, header, row, timed

import thalweg as tw
from thalweg.estimators import autoregressive
from thalweg.rows.packed import as_bit_rows

SETS = (*REAL_SETS[:-1], "nltcs", "plants", "jester", "binarized_mnist")


def fit(name, effort, seed):
    """Seconds, and the test loss with and without the last stage, which trains on the validation rows."""
    (train, valid, test), fits, search = tw.datasets.load(name), [], autoregressive.fit_nade
    autoregressive.fit_nade = lambda *arguments: fits.append(search(*arguments)) or fits[0]
    try:
        seconds, model = timed(lambda: tw.NADE(effort=effort, random_state=seed).fit(train, X_val=valid))
    finally:
        autoregressive.fit_nade = search
    return seconds, -model.score(test), -fits[0].before_refit.log_prob(as_bit_rows(test), 2).mean()


def run(sets=SETS):
    effort = "thorough" if "thorough" in sets else "default"
    seeds = 1 if effort == "thorough" else 3
    header("Data", "Effort", "Test", "Without the validation rows", "Seconds")
    for name in [name for name in sets if name != "thorough"] or SETS:
        seconds, *losses = np.mean([fit(name, effort, seed) for seed in range(seeds)], axis=0)
        row(name, effort, *(f"{loss:.3f}" for loss in losses), seconds)
