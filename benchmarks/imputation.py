"""Accuracy and seconds of filling 20% of cells, hidden at random. Every model is fitted to the table with its holes."""

import warnings

import numpy as np
from common import header, number, row, timed
from real_tables import FILES, as_categories, levels_of, one_hot, with_nans
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

import thalweg as tw


def peers(columns):
    """The default regressor is too slow on 805 columns, so a plain ridge stands in for it there."""
    iterative = IterativeImputer(Ridge(2000), max_iter=1) if columns > 500 else IterativeImputer()
    return {"column mode": SimpleImputer(), "KNNImputer": KNNImputer(n_neighbors=25), "IterativeImputer": iterative}


def run(sets=FILES):
    warnings.simplefilter("ignore")
    tw.NADE(max_passes=1).fit(holes := np.where(np.eye(30), np.nan, np.tri(30))).impute(holes)
    header("Data", "Imputer", "Accuracy", "Seconds to fill", "With the fit", "Mean stated probability")
    for name in [name for name in sets if name in FILES]:
        truth = levels_of(name)
        hidden = (np.random.default_rng(0).random(truth.shape) < 0.2) & (truth >= 0)
        holed = np.where(hidden, -1, truth)
        fitting, model = timed(lambda: tw.NADE(random_state=0, columns=as_categories(holed)).fit(with_nans(holed)))
        filling, (filled, cells) = timed(lambda: model.impute(with_nans(holed), return_probabilities=True))
        stated = cells["probability"].filter(hidden[holed < 0]).mean()
        row(name, "thalweg", f"{np.mean((filled == truth)[hidden]):.2%}", filling, fitting + filling, f"{stated:.2%}")
        X, cuts = one_hot(holed)
        for label, peer in {} if "alone" in sets else peers(X.shape[1]).items():
            # Its many small factorisations run faster on one thread than on two.
            with threadpool_limits(1 if label == "IterativeImputer" and X.shape[1] <= 500 else None):
                whole, out = timed(lambda: peer.fit_transform(X))
            filling = timed(lambda: peer.transform(X))[0] if label == "IterativeImputer" else whole
            guesses = [
                part.argmax(axis=1) if part.shape[1] > 1 else part[:, 0] > 0.5 for part in np.split(out, cuts, 1)
            ]
            row(name, label, f"{np.mean((np.column_stack(guesses) == truth)[hidden]):.2%}", number(filling), whole, "")
