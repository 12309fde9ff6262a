"""The tools that a user with a mixed table would otherwise pick. Each takes the table as `Codes` has it."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def missforest(X, codes, seed=0):
    """Stekhoven and Buehlmann 2012, with 100 extremely randomised trees and 4 rounds."""
    holes = np.isnan(X)
    filled = np.where(holes, np.where(codes.is_number, np.nanmean(X, 0), 0), X)
    for _ in range(4):
        for column in np.argsort(holes.sum(0)):
            if (rows := holes[:, column]).any():
                kind = ExtraTreesRegressor if codes.is_number[column] else ExtraTreesClassifier
                others = np.delete(filled, column, 1)
                forest = kind(100, n_jobs=-1, random_state=seed).fit(others[~rows], X[~rows, column])
                filled[rows, column] = forest.predict(others[rows])
    return filled


def fitted_iterative_imputer(X, codes):
    """A function that fills such a table. A category keeps its 20 commonest values, or a fit takes hours."""
    X = np.where(codes.is_number, X, np.minimum(X, 20))
    is_used = np.nanstd(codes.one_hot(X)[0], axis=0) > 0
    imputer = IterativeImputer(random_state=0).fit(codes.one_hot(X)[0][:, is_used])

    def fill(X):
        wide, cuts = codes.one_hot(np.where(codes.is_number, X, np.minimum(X, 20)))
        wide[:, is_used] = imputer.transform(wide[:, is_used])
        parts = zip(np.split(np.nan_to_num(wide), cuts, axis=1), codes.is_number, strict=True)
        return np.column_stack([part[:, 0] if is_number else part.argmax(1) for part, is_number in parts])

    return fill


def miceforest(X, codes, seed=0):
    """Its point predictions, which are more accurate than its default draws."""
    import miceforest as mf

    frame = pd.DataFrame({f"c{n}": x if codes.is_number[n] else pd.Categorical(x) for n, x in enumerate(X.T)})
    kernel = mf.ImputationKernel(frame, mean_match_candidates=0, random_state=seed)
    kernel.mice(4)
    return kernel.complete_data().astype(float).to_numpy()


def sequential_trees(X, codes, count, rng):
    """As synthpop's CART: each column in turn is drawn from the real rows in its leaf, of at least five."""
    real = np.where(np.isnan(X), np.nanmin(X, 0) - 3 * np.nanstd(X, 0), X)
    donors = np.empty((count, X.shape[1]), int)
    donors[:, 0] = rng.integers(len(X), size=count)
    for column in range(1, X.shape[1]):
        kind = DecisionTreeRegressor if codes.is_number[column] else DecisionTreeClassifier
        target = real[:, column] if codes.is_number[column] else np.unique(real[:, column], return_inverse=True)[1]
        tree = kind(min_samples_leaf=5, random_state=0).fit(real[:, :column], target)
        leaves, wanted = (
            tree.apply(real[:, :column]),
            tree.apply(np.take_along_axis(real[:, :column], donors[:, :column], 0)),
        )
        order = np.argsort(leaves)
        starts, stops = (np.searchsorted(leaves[order], wanted, side) for side in ("left", "right"))
        donors[:, column] = order[rng.integers(starts, stops)]
    return np.take_along_axis(X, donors, 0)


def outlier_scores(X, codes):
    points = codes.points(X, X)
    return {
        "IsolationForest": -IsolationForest(random_state=0).fit(points).score_samples(points),
        "nearest neighbours": NearestNeighbors(n_neighbors=5).fit(points).kneighbors()[0].mean(axis=1),
        "LOF": -LocalOutlierFactor().fit(points).negative_outlier_factor_,
    }
