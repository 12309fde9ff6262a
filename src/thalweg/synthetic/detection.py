"""Whether boosted trees can tell synthetic rows from real ones, and by which columns."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

_FOLDS = 4  # each trains trees, so they are few
_MOST_COLUMNS = 1000  # of a wider table, the trees see columns at even steps
# A short table gets smaller leaves than the usual, or no tree could split.
_FEWEST_LEAVES = 10
_USUAL_LEAF = 20
_LEAST_LOSS = 0.01  # of AUC; a column that costs less when shuffled gives nothing away
_MOST_GIVE_AWAYS = 5


class Detection(NamedTuple):
    auc: float  # 0.5 if the trees do no better than chance; NaN with too few rows
    error: float  # its standard error, were the rows alike
    give_aways: dict[int, float]  # by column, the AUC that is lost without it; the worst first


def detect(synthetic: np.ndarray, real: np.ndarray) -> Detection:
    """Each has a number for every cell, and NaN for a blank."""
    count = min(len(synthetic), len(real))
    if count < 2 * _FOLDS:
        return Detection(np.nan, np.nan, {})
    columns = np.arange(0, real.shape[1], -(-real.shape[1] // _MOST_COLUMNS))
    X = np.vstack([synthetic[:count], real[:count]])[:, columns]
    y = np.repeat([1, 0], count)
    X = np.where(np.isnan(X).all(axis=0), 0, X)
    leaf = int(np.clip(count // _FEWEST_LEAVES, 2, _USUAL_LEAF))
    aucs = []
    for train, test in StratifiedKFold(_FOLDS, shuffle=True, random_state=0).split(X, y):
        seen = np.where(np.isnan(X[train]).all(axis=0), 0, X[train])
        trees = HistGradientBoostingClassifier(min_samples_leaf=leaf, random_state=0).fit(seen, y[train])
        aucs.append(roc_auc_score(y[test], trees.decision_function(X[test])))
    # By Mann and Whitney.
    auc = float(np.mean(aucs))
    error = (6 * count) ** -0.5
    if auc - 0.5 < 2 * error:
        return Detection(auc, error, {})
    losses = aucs[-1] - _aucs_with_a_column_shuffled(trees, X[test], y[test])
    worst = [place for place in np.argsort(-losses)[:_MOST_GIVE_AWAYS] if losses[place] >= _LEAST_LOSS]
    return Detection(auc, error, {int(columns[place]): float(losses[place]) for place in worst})


def _aucs_with_a_column_shuffled(trees: HistGradientBoostingClassifier, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)
    aucs = np.empty(X.shape[1])
    for column in range(X.shape[1]):
        own = X[:, column].copy()
        X[:, column] = rng.permutation(own)
        aucs[column] = roc_auc_score(y, trees.decision_function(X))
        X[:, column] = own
    return aucs
