"""`auto` beside the fastest peer: milliseconds to come within 1e-4 of the optimum (relative), set-up included."""

import lzma
import warnings

import numpy as np
from common import geometric_mean, header, row, supervised_file
from linear import load, time_to_target
from scipy import sparse
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file

import thalweg as tw

SETS = ("mnist", "a9a", "reuters")  # dense, sparse and text
_ACCURACY, _HOPELESS, _MOST_RATIO = 1e-4, 1.5, 8  # a peer is given up on at so many times the best peer's, or ours
_SHARE_OF_LARGEST_L1 = 0.01


def liblinear(X, y, options):
    from liblinear import liblinearutil

    def solve(tol):
        model = liblinearutil.train(y, X, f"{options} -e {tol} -q")
        return np.array(model.w[: X.shape[1]]) * model.get_labels()[0]

    return solve


def fitted(kind, X, y, **settings):
    return lambda tol: kind(fit_intercept=False, tol=tol, **settings).fit(X, y).coef_.T.ravel()


def cyanure(X, y, loss, penalty, strength):
    from cyanure.estimators import Classifier, Regression

    kind = Regression if loss == "square" else Classifier
    settings = {"penalty": penalty, "lambda_1": strength, "max_iter": 200, "duality_gap_interval": 3}
    settings |= {} if loss == "square" else {"loss": loss}
    return lambda tol: kind(fit_intercept=False, verbose=False, tol=tol, **settings).fit(X, y).get_weights().ravel()


def glum(X, y, family, alpha, l1_ratio):
    from glum import GeneralizedLinearRegressor

    settings = {"family": family, "alpha": alpha, "l1_ratio": l1_ratio, "fit_intercept": False}
    return lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **settings).fit(X, y).coef_


def by_column(X):
    """As the peers that work by column like it. They are not charged for this."""
    return X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)


def hinge(X, y, labels):
    from sklearn.svm import LinearSVC

    peers = {
        "LIBLINEAR": liblinear(X, y, "-s 3 -c 1"),
        "scikit-learn": fitted(LinearSVC, X, y, loss="hinge", max_iter=10**6),
    }
    return y, {"loss": "hinge", "l2": 1 / len(y)}, peers


def lasso(X, y, labels):
    import celer
    import skglm

    l1, columns = _SHARE_OF_LARGEST_L1 * np.abs(X.T @ y).max() / len(y), by_column(X)
    kinds = {"skglm": skglm.Lasso, "celer": celer.Lasso, "scikit-learn": linear_model.Lasso}
    peers = {name: fitted(kind, columns, y, alpha=l1) for name, kind in kinds.items()}
    if not sparse.issparse(X):
        peers = {"scikit-learn, Gram": fitted(linear_model.Lasso, columns, y, alpha=l1, precompute=True)} | peers
    return y, {"loss": "square", "l1": l1}, peers | {"cyanure": cyanure(X, y, "square", "l1", l1)}


def l1_logistic(X, y, labels):
    import celer
    import skglm

    l1, columns = _SHARE_OF_LARGEST_L1 * np.abs(X.T @ y).max() / len(y) / 2, by_column(X)
    peers = {
        "LIBLINEAR": liblinear(X, y, f"-s 6 -c {1 / l1 / len(y)}"),
        "skglm": fitted(skglm.SparseLogisticRegression, columns, y, alpha=l1),
        "celer": fitted(celer.LogisticRegression, columns, y, C=1 / l1 / len(y)),
        "cyanure": cyanure(X, y, "logistic", "l1", l1),
    }
    return y, {"loss": "logistic", "l1": l1}, peers | {"glum": glum(columns, (y + 1) / 2, "binomial", l1, 1)}


def multinomial(X, y, labels):
    peers = {
        name: fitted(linear_model.LogisticRegression, X, labels, solver=name, max_iter=1000)
        for name in ("newton-cg", "lbfgs")
    }
    peers = {f"scikit-learn {name}": solve for name, solve in peers.items()}
    peers["cyanure"] = cyanure(X, labels, "multiclass-logistic", "l2", 1 / len(y))
    return labels, {"loss": "multinomial", "l2": 1 / len(y)}, peers


def poisson(X, y, labels):
    """The counts are drawn from a model of the real features."""
    rng = np.random.default_rng(0)
    scores = X @ rng.normal(size=X.shape[1])
    counts, l2 = (
        rng.poisson(np.exp(scores / scores.std() / 2 - scores.mean() / scores.std() / 2)).astype(float),
        1 / len(y),
    )
    solvers = ["newton-cholesky", "lbfgs"] if X.shape[1] < 2000 else ["lbfgs"]
    peers = {
        f"scikit-learn {name}": fitted(linear_model.PoissonRegressor, X, counts, alpha=l2, solver=name, max_iter=1000)
        for name in solvers
    }
    return (
        counts,
        {"loss": "poisson", "l2": l2},
        peers | ({"glum": glum(X, counts, "poisson", l2, 0)} if len(solvers) > 1 else {}),
    )


def labels_of(name, X, y):
    """The set's own classes if it has several; otherwise its two, each split by a noisy projection."""
    if name == "mnist":
        with np.load(supervised_file("mnist.npz")) as archive:
            return archive["y_train"][: len(y)].astype(int)
    with lzma.open(supervised_file(f"{name}.xz")) as file:
        labels = np.unique(load_svmlight_file(file)[1], return_inverse=True)[1]
    halves = np.asarray(X @ np.random.default_rng(0).normal(size=X.shape[1])).ravel()
    return (
        labels
        if labels.max() > 1
        else 2 * labels + (halves + np.random.default_rng(1).logistic(size=len(y)) > np.median(halves))
    )


def single(kind, X, y, labels):
    targets, settings, peers = kind(X, y, labels)
    objective = tw.objectives.Linear(X, targets, **settings)
    best = tw.minimize(objective).fun

    def ours(tol):
        return tw.minimize(tw.objectives.Linear(X, targets, **settings), tol=tol).x

    return ours, peers, lambda w: objective.value(w) <= best + _ACCURACY * abs(best)


def path(X, y, labels):
    """The lasso at 30 penalties, each started from the last."""
    import celer
    import skglm

    largest, columns = np.abs(X.T @ y).max() / len(y), by_column(X)
    penalties, base = largest * np.geomspace(1, _SHARE_OF_LARGEST_L1, 30), tw.objectives.Linear(X, y, "square")

    def ours(tol):
        objective, found = tw.objectives.Linear(X, y, "square"), [None]
        for l1 in penalties:
            found.append(tw.minimize(objective.with_penalty(l1), x0=found[-1], tol=tol).x)
        return found[1:]

    def values(ws):
        return np.array([base.with_penalty(l1).value(w) for l1, w in zip(penalties, ws, strict=True)])

    peers = {
        "scikit-learn": lambda tol: linear_model.lasso_path(columns, y, alphas=penalties, tol=tol)[1].T,
        "celer": lambda tol: celer.celer_path(columns, y, "lasso", alphas=penalties, tol=tol)[1].T,
        "skglm": lambda tol: skglm.Lasso(fit_intercept=False, tol=tol).path(columns, y, penalties)[1].T,
    }
    best = values(ours(1e-8))
    return ours, peers, lambda ws: (values(ws) <= best * (1 + _ACCURACY)).all()


KINDS = {
    "hinge": hinge,
    "lasso": lasso,
    "L1-logistic": l1_logistic,
    "path": path,
    "multinomial": multinomial,
    "Poisson": poisson,
}


def race(ours, peers, reaches):
    own, times = time_to_target(ours, reaches, np.inf), {}
    for name, solve in peers.items():
        if name == "skglm":
            solve(1.0)  # it compiles
        times[name] = time_to_target(solve, reaches, min([_MOST_RATIO * own, *(_HOPELESS * t for t in times.values())]))
    fastest = min(times, key=times.get)
    ratio = min(times[fastest] / own, _MOST_RATIO)
    return ratio, f"{1e3 * own:,.0f}; {'over ' * (ratio == _MOST_RATIO)}{ratio:.2g}x {fastest * (ratio < _MOST_RATIO)}"


def run(kinds=KINDS):
    warnings.simplefilter("ignore")
    data = {name: (*(pair := load(name)), labels_of(name, *pair)) for name in SETS}
    header("Problem", *SETS, "Geometric mean")
    for kind in kinds:
        found = [race(*(path(*own) if kind == "path" else single(KINDS[kind], *own))) for own in data.values()]
        row(kind, *(text for _, text in found), geometric_mean([ratio for ratio, _ in found]))
