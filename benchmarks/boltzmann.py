"""Boltzmann machines: test negative log-likelihoods beside published ones, and an epoch beside scikit-learn's."""

import numpy as np
from common import REAL_SETS, best_time, header, row, timed
from sklearn.neural_network import BernoulliRBM

import thalweg as tw
from thalweg.fitting.rbm import ContrastiveDivergence, MachineSettings
from thalweg.rows.packed import Variables, as_bit_rows

# Larochelle and Murray (2011), as in Table 6.4 of Nikolaou (2012).
PUBLISHED = {
    "binary": [16.26, 22.66, 96.90, 15.15, 277.37, 43.05, 29.38],
    "multinomial": [16.29, 25.13, 96.74, 15.15, 278.77, 39.57, 30.14],
    "tree": [16.32, 22.82, 96.80, 14.42, 277.41, 36.78, 30.31],
}
SIZES = {  # validation chooses one; all are exact
    "binary": [{"hidden": 23}],
    "multinomial": [{"hidden": 5, "states": 16}, {"hidden": 3, "states": 128, "gibbs_steps": 1}],
    "tree": [{"hidden": 5, "states": 16}, {"hidden": 3, "states": 128, "gibbs_steps": 1}],
}


def tractable():
    header("Data", "RBM", "Multinomial RBM", "RBForest")
    for number, name in enumerate(REAL_SETS[:-1]):
        train, valid, test = tw.datasets.load(name)
        cells = []
        for groups, sizes in SIZES.items():
            models = [tw.RBM(groups=groups, random_state=0, **size).fit(train, X_val=valid) for size in sizes]
            best = max(models, key=lambda model: model.report_["validation_log_prob"])
            cells.append(f"{-best.score(test):.2f} ({PUBLISHED[groups][number]:.2f})")
        row(name, *cells)


def large(models):
    train, valid, test = tw.datasets.load("binarized_mnist")
    header("binarized_mnist", "Test", "Error of log Z", "Seconds")
    for name, model in models.items():
        seconds, _ = timed(lambda: model.fit(train, X_val=valid))
        row(name, f"{-model.score(test):.2f}", f"{model.report_['log_partition_error']:.2f}", seconds)


def epochs():
    """Both take one Gibbs step for each update, on all cores, in float32."""
    header("An epoch, ms", "Units", "Batch", "thalweg", "BernoulliRBM", "Ratio")
    for name, units in [("adult", 23), ("nips", 100), ("ocr_letters", 200), ("binarized_mnist", 500)]:
        X = tw.datasets.load(name)[0][:10_000]
        settings = MachineSettings(Variables(np.ones(units, int)), False, 1, None)
        objective = ContrastiveDivergence(as_bit_rows(X), settings, 1, 0, tw.objectives.NADE(X[:1]).threads)
        for batch in (32, 128):
            method = tw.methods.Adam(step=0.01, batch_size=batch, average=0.3)
            rival, floats = BernoulliRBM(units, batch_size=batch, n_iter=2), X.astype(np.float32)
            ours = best_time(lambda: tw.minimize(objective, method, max_passes=2), 0.3) / 2
            theirs = best_time(lambda: rival.fit(floats), 0.3) / 2
            row(name, units, batch, 1e3 * ours, 1e3 * theirs, theirs / ours)


def run(parts=("tractable", "rbm", "dbn", "epochs")):
    if "tractable" in parts:
        tractable()
    models = {"rbm": tw.RBM(500, random_state=0), "dbn": tw.DBN(random_state=0)}
    if chosen := {name: model for name, model in models.items() if name in parts}:
        large(chosen)
    if "epochs" in parts:
        epochs()
