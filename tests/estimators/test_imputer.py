"""The imputer, and scikit-learn's own checks of it and of the density estimators."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import thalweg as tw

QUICK = {"effort": "quick", "max_passes": 2}


@parametrize_with_checks(
    [
        tw.Imputer(**QUICK),
        tw.NADE(**QUICK),
        tw.FVSBN(**QUICK),
        tw.BernoulliMixture(components=2),
        tw.IndependentBernoulli(),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_fills_the_features_of_a_pipeline():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 1)) + 0.2 * rng.normal(size=(800, 4))
    holed = np.where(rng.random(X.shape) < 0.3, np.nan, X)
    pipeline = make_pipeline(tw.Imputer(effort="quick", random_state=0), LinearRegression())
    assert pipeline.fit(holed[:600], X[:600].sum(axis=1)).score(holed[600:], X[600:].sum(axis=1)) > 0.96


def test_it_keeps_a_frames_types_and_leaves_no_blank():
    has_loan = np.arange(300) % 3 == 0
    frame = pd.DataFrame({"has_loan": pd.Categorical(has_loan), "loan": np.where(has_loan, np.arange(300.0), np.nan)})
    filled = tw.Imputer(**QUICK).fit_transform(frame)
    assert (filled.dtypes.equals(frame.dtypes), filled.notna().all(axis=None)) == (True, True)


def test_an_empty_column_becomes_zeros():
    assert (
        not tw.Imputer(**QUICK).fit_transform(np.column_stack([np.arange(50.0) ** 2, np.full(50, np.nan)]))[:, 1].any()
    )
