"""Logistic regression with l2 = 1/n, to within 1e-6 of the optimum (relative), set-up included; in milliseconds."""

import lzma
import warnings

import numpy as np
from common import best_time, geometric_mean, header, row, supervised_file, timed
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression, SGDClassifier

import thalweg as tw

SETS = ("a9a", "ijcnn1", "reuters", "news20", "mnist")
_HOPELESS = 1.5  # times the best peer so far


def load(name):
    """Labels are ±1: for news20 and mnist (20,000 rows), the upper half of the classes against the lower."""
    if name == "mnist":
        with np.load(supervised_file("mnist.npz")) as archive:
            X, y = archive["X_train"][:20_000].reshape(20_000, -1) / 255, archive["y_train"][:20_000]
    else:
        with lzma.open(supervised_file(f"{name}.xz")) as file:
            X, y = load_svmlight_file(file)
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, np.where(y > (y.min() + y.max()) / 2, 1.0, -1.0)


def solvers(X, y):
    """Each takes a tolerance and returns the weights."""
    from cyanure.estimators import Classifier
    from liblinear import liblinearutil

    def scikit(solver):
        return lambda tol: (
            LogisticRegression(solver=solver, fit_intercept=False, tol=tol, max_iter=50 if "sag" in solver else 3000)
            .fit(X, y)
            .coef_[0]
        )

    def liblinear(kind):
        def solve(tol):
            model = liblinearutil.train(y, X, f"-s {kind} -c 1 -e {tol} -q")
            return np.array(model.w[: X.shape[1]]) * model.get_labels()[0]

        return solve

    def cyanure(solver):
        options = {
            "loss": "logistic",
            "penalty": "l2",
            "lambda_1": 1 / len(y),
            "fit_intercept": False,
            "verbose": False,
        }
        return lambda tol: (
            Classifier(solver=solver, tol=tol, max_iter=200, duality_gap_interval=3, **options)
            .fit(X, y)
            .get_weights()
            .ravel()
        )

    names = ["newton-cholesky"] * (X.shape[1] < 2000) + ["lbfgs", "newton-cg", "sag"]
    return (
        {f"scikit-learn {name}": scikit(name) for name in names}
        | {f"cyanure {name}": cyanure(name) for name in ("auto", "catalyst-miso")}
        | {"LIBLINEAR primal": liblinear(0), "LIBLINEAR dual": liblinear(7)}
    )


def time_to_target(solve, reaches, limit):
    """At the loosest tolerance that reaches the target."""
    for tol in 10 ** -np.arange(1.5, 10, 0.5):
        seconds, w = timed(lambda: solve(tol))
        if reaches(w):
            return seconds if seconds > limit else best_time(lambda: solve(tol), 0.3, 10, 0.1)
        if seconds > limit:
            break
    return np.inf


def logistic(sets):
    header("Data", "thalweg `auto`", "Fastest peer", "Its time", "Ratio")
    ratios = []
    for name in sets:
        X, y = load(name)
        objective = tw.objectives.Linear(X, y, l2=1 / len(y))
        best = tw.minimize(objective, tol=1e-8).fun

        def reaches(w, objective=objective, best=best):
            return objective.value(w) <= best * (1 + 1e-6)

        ours = time_to_target(
            lambda tol: tw.minimize(tw.objectives.Linear(X, y, l2=1 / len(y)), tol=tol).x, reaches, np.inf
        )
        times = {}
        for peer, solve in reversed(solvers(X, y).items()):
            with warnings.catch_warnings(action="ignore"):
                times[peer] = time_to_target(solve, reaches, min([6 * ours, *(_HOPELESS * t for t in times.values())]))
        peer = min(times, key=times.get)
        ratios.append(min(times[peer], 6 * ours) / ours)
        row(name, 1e3 * ours, peer, 1e3 * times[peer], ratios[-1])
    row("geometric mean", "", "", "", geometric_mean(ratios))


def scattered(rows=100_000, features=2_000_000, entries=50):
    """Rows that seldom share a feature."""
    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(features, size=(rows, entries), dtype=np.int32)).ravel()
    starts = np.arange(0, rows * entries + 1, entries, dtype=np.int32)
    X = sparse.csr_matrix((rng.normal(size=rows * entries), columns, starts), (rows, features))
    return X, np.sign(X @ rng.normal(size=features))


def sparse_sgd(sets):
    header("An epoch of one-row SGD", "thalweg", "SGDClassifier", "Ratio", "Gain of `hogwild` on two threads")
    for name in [*sets, "scattered"]:
        X, y = scattered() if name == "scattered" else load(name)
        if isinstance(X, np.ndarray):
            continue

        def ours(method, jobs, X=X, y=y):
            objective = tw.objectives.Linear(X, y, l2=1 / len(y), n_jobs=jobs)
            return best_time(lambda: tw.minimize(objective, method(step=0.01), max_passes=20)) / 20

        rival = SGDClassifier(
            "log_loss",
            alpha=1 / len(y),
            fit_intercept=False,
            learning_rate="constant",
            eta0=0.01,
            max_iter=20,
            tol=None,
        )
        serial, theirs = ours(tw.methods.SGD, 1), best_time(lambda: rival.fit(X, y)) / 20
        row(name, 1e3 * serial, 1e3 * theirs, theirs / serial, serial / ours(tw.methods.Hogwild, 2))


def run(sets=SETS):
    logistic(sets)
    sparse_sgd(sets)
