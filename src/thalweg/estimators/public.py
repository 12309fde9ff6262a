"""The estimators as scikit-learn knows them.

Importing it takes longer than fitting a small table. So the density models are written without it, for the command,
and get its base classes here.
"""

import os

from sklearn.base import BaseEstimator, DensityMixin

from thalweg.core import storage
from thalweg.core.errors import InputError
from thalweg.estimators import autoregressive, baselines, boltzmann
from thalweg.estimators.base import Estimator
from thalweg.estimators.linear import LinearClassifier, LinearRegressor
from thalweg.estimators.mlp import MLPClassifier, MLPRegressor


class NADE(autoregressive.NADE, DensityMixin, BaseEstimator):
    __doc__ = autoregressive.NADE.__doc__


class FVSBN(autoregressive.FVSBN, DensityMixin, BaseEstimator):
    __doc__ = autoregressive.FVSBN.__doc__


class BernoulliMixture(baselines.BernoulliMixture, DensityMixin, BaseEstimator):
    __doc__ = baselines.BernoulliMixture.__doc__


class IndependentBernoulli(baselines.IndependentBernoulli, DensityMixin, BaseEstimator):
    __doc__ = baselines.IndependentBernoulli.__doc__


class RBM(boltzmann.RBM, DensityMixin, BaseEstimator):
    __doc__ = boltzmann.RBM.__doc__


class DBN(boltzmann.DBN, DensityMixin, BaseEstimator):
    __doc__ = boltzmann.DBN.__doc__


_DENSITIES = (NADE, FVSBN, BernoulliMixture, IndependentBernoulli, RBM, DBN)
_STORED: dict[str, type[Estimator]] = {
    kind.__name__: kind for kind in (*_DENSITIES, LinearClassifier, LinearRegressor, MLPClassifier, MLPRegressor)
}


def load(path: str | os.PathLike[str]) -> Estimator:
    """Open a model that `save` or `thalweg fit` wrote. The file is only data: no code in it is run."""
    stored = storage.read(path)
    with storage.refusing_damage(path):
        name = stored.description["model"]
        if name not in _STORED:
            raise InputError(f"{path} holds a {name!r}, which this version of thalweg does not know")
        return _STORED[name].from_stored(stored)
