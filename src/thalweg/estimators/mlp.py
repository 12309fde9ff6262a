"""Multilayer perceptrons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import objectives
from thalweg.core.result import Result
from thalweg.estimators.supervised import SupervisedEstimator, spread_of
from thalweg.estimators.tasks import Classifier, Regressor
from thalweg.fitting.perceptron import WEAKEST, searched_l2, until_level
from thalweg.methods import Method
from thalweg.objectives.supervised import Supervised


class _MLP(SupervisedEstimator):
    hidden: int | Sequence[int]
    activation: str
    l1: float
    standardize: bool
    dtype: Any
    n_jobs: int | None

    def _scaling(self, X: Any, sample_weight: np.ndarray | None) -> np.ndarray | None:
        return spread_of(X, sample_weight) if self.standardize else None

    def _objective(self, X: Any, y: np.ndarray, **options: Any) -> objectives.MLP:
        l2 = WEAKEST / self._total_weight if self.l2 is None else self.l2
        settings = {"activation": self.activation, "l1": self.l1, "l2": l2, "dtype": self.dtype, "n_jobs": self.n_jobs}
        return objectives.MLP(X, y, self.hidden, **settings, **options)

    def _minimize(self, objective: Supervised, start: np.ndarray | None, validation: Any, seed: int) -> Result:
        if self.max_passes is not None or self.tol is not None or validation is not None:
            return super()._minimize(objective, start, validation, seed)
        assert isinstance(objective, objectives.MLP)
        if self.l2 is None:
            l2 = searched_l2(objective, self.l1, self._total_weight, seed)
            objective = objective.with_penalty(self.l1, l2)
        return until_level(objective, self.method, seed)


@dataclass(eq=False, repr=False)
class MLPClassifier(Classifier, _MLP):
    """A fully connected network, trained by any method.

    Parameters
    ----------
    hidden : int or sequence of int
        The width of each hidden layer.
    activation : {"relu", "tanh", "sigmoid"}
    loss, class_weight
        As for `LinearClassifier`.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 to the mean loss. By default l2 is chosen on held-out rows, from 0.1 / rows to
        100 / rows. With a budget, a tolerance or validation rows it is 0.1 / rows.
    standardize : bool
        Scale features, and centre dense ones, by their training statistics, so that units do not matter.
    method, max_passes, tol
        See `thalweg.minimize`. With no budget, tolerance or validation rows, training stops after 200 iterations
        or when the loss levels off.
    columns, missing
        As for `NADE`.
    """

    hidden: int | Sequence[int] = (100,)
    activation: str = "relu"
    loss: str = "logistic"
    l1: float = 0.0
    l2: float | None = None
    standardize: bool = True
    method: str | Method = "auto"
    max_passes: float | None = None
    tol: float | None = None
    dtype: Any = "float32"
    n_jobs: int | None = None
    random_state: Any = None
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None
    class_weight: Mapping[Any, float] | str | None = None


@dataclass(eq=False, repr=False)
class MLPRegressor(Regressor, _MLP):
    """A network for one numeric target, with the settings of `MLPClassifier`. `standardize` covers the target too."""

    hidden: int | Sequence[int] = (100,)
    activation: str = "relu"
    l1: float = 0.0
    l2: float | None = None
    standardize: bool = True
    method: str | Method = "auto"
    max_passes: float | None = None
    tol: float | None = None
    dtype: Any = "float32"
    n_jobs: int | None = None
    random_state: Any = None
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    def _learn_targets(self, y: np.ndarray, sample_weight: np.ndarray | None, classes: Any) -> None:
        super()._learn_targets(y, sample_weight, classes)
        if self.standardize:
            self._y_scaling = spread_of(y[:, None], sample_weight)
