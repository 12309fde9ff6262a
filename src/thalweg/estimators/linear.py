"""Linear classification and regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import objectives
from thalweg.estimators.supervised import SupervisedEstimator, spread_of
from thalweg.estimators.tasks import Classifier, Regressor
from thalweg.methods import Method

_FAR = 10  # standard deviations from zero
_ROWS_TO_FIND_OFFSETS = 1000


class _Linear(SupervisedEstimator):
    l1: float
    intercept: bool
    n_jobs: int | None

    def _scaling(self, X: Any, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """Centre a feature such as a date, whose offset would use up the digits. The intercept makes up for it."""
        if not (self.intercept and isinstance(X, np.ndarray)):
            return None
        centres, scales = spread_of(X[:_ROWS_TO_FIND_OFFSETS].astype(np.float64), None)
        far = np.abs(centres) > _FAR * scales
        return np.array([centres * far, np.ones(len(far))]) if far.any() else None

    def _objective(self, X: Any, y: np.ndarray, **options: Any) -> objectives.Linear:
        l2 = (0.0 if self.l1 else 1 / self._total_weight) if self.l2 is None else self.l2
        dtype = self.weights_.dtype if hasattr(self, "weights_") else None
        return objectives.Linear(
            X, y, l1=self.l1, l2=l2, intercept=self.intercept, dtype=dtype, n_jobs=self.n_jobs, **options
        )

    def _table(self) -> np.ndarray:
        """A row per output: its weights, then its intercept."""
        table = np.hstack([w.reshape(self.n_features_in_ + self.intercept, -1) for w in self.weights_]).T
        if self._x_scaling is not None:
            table = np.column_stack([table[:, :-1], table[:, -1] - table[:, :-1] @ self._x_scaling[0]])
        return table if self.intercept else np.pad(table, ((0, 0), (0, 1)))


@dataclass(eq=False, repr=False)
class LinearClassifier(Classifier, _Linear):
    """Logistic regression or a linear support vector machine, trained by any method.

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge"}
        With more than two classes, the logistic loss is multinomial and the hinges are one against the rest.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 to the mean loss. By default l2 is 1 / rows, as scikit-learn's C = 1, unless
        there is an l1.
    method, max_passes, tol
        See `thalweg.minimize`.
    columns, missing
        As for `NADE`.
    """

    loss: str = "logistic"
    l1: float = 0.0
    l2: float | None = None
    intercept: bool = True
    method: str | Method = "auto"
    max_passes: float | None = None
    tol: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    @property
    def coef_(self) -> np.ndarray:
        return self._table()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._table()[:, -1]


@dataclass(eq=False, repr=False)
class LinearRegressor(Regressor, _Linear):
    """Least squares, (prediction - y)^2 / 2, with the settings of `LinearClassifier`. The default is a light ridge."""

    l1: float = 0.0
    l2: float | None = None
    intercept: bool = True
    method: str | Method = "auto"
    max_passes: float | None = None
    tol: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    @property
    def coef_(self) -> np.ndarray:
        return self._table()[0, :-1]

    @property
    def intercept_(self) -> float:
        return float(self._table()[0, -1])
