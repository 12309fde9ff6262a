"""scikit-learn estimators."""

import os

from thalweg.core import storage
from thalweg.core.errors import InputError
from thalweg.estimators.autoregressive import FVSBN, NADE
from thalweg.estimators.base import Estimator
from thalweg.estimators.baselines import RBM, BernoulliMixture, IndependentBernoulli
from thalweg.estimators.imputer import Imputer
from thalweg.estimators.linear import LinearClassifier, LinearRegressor
from thalweg.estimators.mlp import MLPClassifier, MLPRegressor

__all__ = [
    "FVSBN",
    "NADE",
    "RBM",
    "BernoulliMixture",
    "Imputer",
    "IndependentBernoulli",
    "LinearClassifier",
    "LinearRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "load",
]


def load(path: str | os.PathLike[str]) -> Estimator:
    """Open a model that `save` or `thalweg fit` wrote. The file is only data: no code in it is run."""
    stored = storage.read(path)
    with storage.refusing_damage(path):
        name = stored.description["model"]
        if name not in __all__ or name in ("load", "Imputer"):
            raise InputError(f"{path} holds a {name!r}, which this version of thalweg does not know")
        return globals()[name].from_stored(stored)
