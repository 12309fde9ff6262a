"""The default search beside its whole grid, run in full and judged on fresh seeds."""

import itertools
import lzma

import numpy as np
from common import header, row, supervised_file
from joblib import Parallel, delayed
from sklearn.datasets import load_svmlight_file, load_wine
from sklearn.preprocessing import scale

import thalweg as tw
from thalweg.methods.catalogue import resolve

METHODS = ("gd", "gd-heavyball", "rprop", "sgd", "sgd-mean-gradient", "asgd", "minibatch", "adam", "svrg", "sgd-qn")
PASSES, PATIENCE = 100, 5
FRESH_SEEDS = range(101, 109)
JUDGED = 8  # the grid's best points on one seed; the others are too far behind to be its best on more


def problem(name):
    """None of these was used to choose the search's constants."""
    if name.endswith("a9a"):
        with lzma.open(supervised_file("a9a.xz")) as file:
            X, y = load_svmlight_file(file)
        X = X[:3000].toarray()
        if name == "logistic, a9a":
            return tw.objectives.Linear(X[:1000], y[:1000], l2=1e-3, n_jobs=1), None
        return tw.objectives.MLP(X[:600], y[:600], 16, l2=1e-3, n_jobs=1), (X[1000:], y[1000:3000])
    if name == "multinomial, wine":
        X, y = load_wine(return_X_y=True)
        return tw.objectives.Linear(scale(X), y, "multinomial", l2=1e-2, n_jobs=1), None
    train, valid, _ = tw.datasets.load(name.split(", ")[1])
    return tw.objectives.NADE(train[:1000, :64], 20, n_jobs=1), valid[:1000, :64]


def one_tuning(name, method):
    objective, validation = problem(name)
    method = resolve(method)

    def run(settings, seed):
        limits = {"max_passes": PASSES, "validation": validation, "patience": PATIENCE, "seed": seed}
        result = tw.minimize(objective, method.with_settings(settings, PASSES), **limits)
        loss = result.fun if validation is None else result.validation
        return (np.inf if result.status == "diverged" else loss), result.passes

    def judged(settings):
        return np.mean([run(settings, seed)[0] for seed in FRESH_SEEDS])

    space = method.space()
    grid = [dict(zip(space, values, strict=True)) for values in itertools.product(*space.values())]
    losses, passes = np.array([run(settings, 0) for settings in grid]).T
    best = min(judged(grid[i]) for i in np.argsort(losses)[:JUDGED])
    outcome = []
    for search, patience in [("halving", PATIENCE), ("grid", None)]:
        options = {"space": space, "baseline": False, "max_passes": PASSES, "patience": patience}
        tuned = tw.tune(objective, method, validation=validation, search=search, **options)
        outcome.append((judged(tuned.settings) / best - 1, tuned.passes, passes.sum()))
    return outcome


def run(names=("logistic, a9a", "multinomial, wine", "MLP, a9a", "NADE, adult", "NADE, plants", "NADE, connect4")):
    cases = list(itertools.product(names, METHODS))
    outcomes = np.array(Parallel(-1)(delayed(one_tuning)(*case) for case in cases))
    header(
        "Search",
        "Tunings",
        "Over 1% above the best",
        "Over 5%",
        "Worst, %",
        "Share of the grids' passes",
        "Median share",
    )
    for number, search in enumerate(["halving", "grid (the thesis's pilots)"]):
        excess, cost, whole = outcomes[:, number].T
        counts = [int((excess > limit).sum()) for limit in (0.01, 0.05)]
        row(search, len(cases), *counts, 100 * excess.max(), cost.sum() / whole.sum(), np.median(cost / whole))
    for case, excess in zip(cases, outcomes[:, 0, 0], strict=True):
        if excess > 0.01:
            print(f"Halving missed by {excess:.1%}: {case[1]} on {case[0]}")
