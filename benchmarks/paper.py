"""The 2011 paper's experiment: plain NADE, 500 hidden units, one-row SGD, the step chosen on validation."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import REAL_SETS, header, row

import thalweg as tw

# Test negative log-likelihood and its interval (Larochelle and Murray 2011).
PUBLISHED = {
    "adult": (13.19, 0.05),
    "connect4": (11.99, 0.01),
    "dna": (84.81, 0.57),
    "mushrooms": (9.81, 0.04),
    "nips": (273.08, 1.11),
    "ocr_letters": (27.22, 0.21),
    "web": (28.39, 0.20),
    "binarized_mnist": (88.86, None),
}
STEPS = (0.05, 0.015, 0.005, 0.0015)
_STEPS_FOR_MANY_ROWS = (0.05, 0.005)  # to save time, from 10,000 rows on


def run(sets=REAL_SETS):
    header("Data", "Step", "Epochs", "Seconds", "Test", "2011")
    for name in sets:
        splits = tw.datasets.load(name)
        order = np.random.default_rng(0).permutation(splits[0].shape[1])
        train, valid, test = (split[:, order] for split in splits)
        objective = tw.objectives.NADE(train, hidden=500, n_jobs=1)

        def fit(step, objective=objective, valid=valid):
            # Steps are held for 100,000 rows or 10 epochs, whichever is more, and then fall as 1 / t.
            schedule = tw.methods.schedules.HoldThenDecay(max(10, 1e5 / objective.n_rows))
            method = tw.methods.SGD(step=step, schedule=schedule)
            return tw.minimize(
                objective, method, validation=valid, patience=5, max_passes=min(500, 2e6 / objective.n_rows)
            )

        steps = STEPS if len(train) < 10_000 else _STEPS_FOR_MANY_ROWS
        with ThreadPoolExecutor(2) as pool:
            step, best = min(zip(steps, pool.map(fit, steps), strict=True), key=lambda pair: pair[1].validation)
        row(
            name,
            step,
            best.n_iterations,
            best.seconds,
            f"{objective.on(test).value(best.x):.2f}",
            f"{PUBLISHED[name][0]:.2f}",
        )
