"""Linear classification and regression."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg import objectives
from thalweg.core.errors import InputError
from thalweg.core.result import Result
from thalweg.estimators.supervised import SupervisedEstimator, spread_of
from thalweg.estimators.tasks import Classifier, Regressor
from thalweg.methods import Method
from thalweg.objectives.losses import LOSSES
from thalweg.objectives.supervised import Supervised
from thalweg.rows.features import far_centres
from thalweg.schema.design import Design
from thalweg.tables.table import default_names

_TINY = 0.01  # a sparse feature with no larger entry is in small units, and not merely a light word
_FEWEST_ROWS_TO_SCALE = 10  # fewer say little of a feature's spread
_HUBERS_CONSTANT = 1.345 * 1.4826  # median absolute errors; keeps 95% of the efficiency of least squares
_ROUNDS_FOR_DELTA = 3  # each refit narrows the errors less than the one before


def _natural_scaling(X: Any, sample_weight: np.ndarray | None) -> np.ndarray:
    """In standard deviations; or in its range for a feature that is mostly one value, such as an indicator."""
    centres, scales = spread_of(X, sample_weight)
    if not isinstance(X, np.ndarray):
        return np.array([centres, np.where(scales < _TINY, scales, 1)])
    least = X.min(axis=0)
    greatest = X.max(axis=0)
    at_least, at_greatest = (np.average(end == X, 0, sample_weight) for end in (least, greatest))
    is_lumped = (np.maximum(at_least, at_greatest) >= 0.5) & (least < greatest)
    return np.array([centres, np.where(is_lumped, greatest - least, scales)])


def _robust_delta(errors: np.ndarray) -> float:
    return _HUBERS_CONSTANT * float(np.median(np.abs(errors)) or np.abs(errors).mean() or 1)


class _Linear(SupervisedEstimator):
    """
    Attributes
    ----------
    coef_, intercept_
        In the units of the features as they were given.
    coef_names_ : list of str
        The feature of each coefficient. A table's category has one for each value.
    """

    l1: float
    intercept: bool
    warm_start: bool
    n_jobs: int | None

    def _design_scaling(self) -> np.ndarray:
        if self.design_ is None:
            return np.array([np.zeros(self._width), np.ones(self._width)])
        return np.array([feature[1:] for feature in self.design_.described_features()]).T

    def _scaling(self, X: Any, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """The default penalty applies in natural units, and one that is given in the user's own."""
        means, scales = self._design_scaling()
        rows = X.shape[0] if sample_weight is None else sample_weight.sum()
        if self.l2 is None and not self.l1 and rows >= _FEWEST_ROWS_TO_SCALE:
            scaling = _natural_scaling(X, sample_weight)
        else:  # centred if that helps, since the intercept makes up for it
            centres = far_centres(X) if isinstance(X, np.ndarray) and len(X) >= _FEWEST_ROWS_TO_SCALE else None
            scaling = np.array([0 * means if centres is None else centres, 1 / scales])
        if not self.intercept:
            scaling[0] = -means / scales
        return scaling.astype(X.dtype) if scaling[0].any() or (scaling[1] != 1).any() else None

    def _whole_scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """From the user's features to those that the weights apply to."""
        means, scales = self._design_scaling()
        centres, factors = (0, 1) if self._x_scaling is None else self._x_scaling
        return means + scales * centres, scales * factors

    def _objective(self, X: Any, y: np.ndarray, **options: Any) -> objectives.Linear:
        usual_l2 = 0.0 if self.l1 else 1 / self._total_weight
        l2 = usual_l2 if self.l2 is None else self.l2
        dtype = self.weights_.dtype if hasattr(self, "weights_") else None
        return objectives.Linear(
            X, y, l1=self.l1, l2=l2, intercept=self.intercept, dtype=dtype, n_jobs=self.n_jobs, **options
        )

    def _table(self) -> np.ndarray:
        """A row per output: its weights, then its intercept."""
        table = np.hstack([w.reshape(self._width + self.intercept, -1) for w in self.weights_]).T
        centres, scales = self._whole_scaling()
        weights = table[:, : self._width] / scales
        intercepts = table[:, self._width :].sum(axis=1) - weights @ centres
        return np.column_stack([weights, intercepts]).astype(np.result_type(table, float if centres.any() else table))

    @property
    def coef_names_(self) -> list[str]:
        if self.design_ is None:
            return list(self._names() or default_names(self._width))
        return [name for name, _, _ in self.design_.described_features()]

    def _begin(self, design: Design | None) -> None:
        self._last_table = self._table() if self.warm_start and hasattr(self, "weights_") else None
        super()._begin(design)

    def _starts(self, problems: list[Supervised]) -> Sequence[np.ndarray | None]:
        last = self._last_table
        centres, scales = self._whole_scaling()
        if last is None or last.shape != (len(problems) * problems[0].outputs, self._width + 1):
            return super()._starts(problems)
        table = np.column_stack([last[:, :-1] * scales, last[:, -1] + last[:, :-1] @ centres])
        return [own.T.ravel() for own in np.split(table[:, : self._width + self.intercept], len(problems))]


@dataclass(eq=False, repr=False)
class LinearClassifier(Classifier, _Linear):
    """Logistic regression or a linear support vector machine, trained by any method.

    Parameters
    ----------
    loss : {"logistic", "hinge", "squared_hinge"}
        With more than two classes, the logistic loss is multinomial and the hinges are one against the rest.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2 to the mean loss. With neither, l2 is 1 / rows, as scikit-learn's C = 1, on
        standardised features (if they are dense), so that their units do not matter.
    method, max_passes, tol
        See `thalweg.minimize`.
    columns, missing
        As for `NADE`.
    class_weight : dict or "balanced", optional
    warm_start : bool
        Start from the last fit's coefficients.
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
    class_weight: Mapping[Any, float] | str | None = None
    warm_start: bool = False

    @property
    def coef_(self) -> np.ndarray:
        return self._table()[:, :-1]

    @property
    def intercept_(self) -> np.ndarray:
        return self._table()[:, -1]


@dataclass(eq=False, repr=False)
class LinearRegressor(Regressor, _Linear):
    """Regression with the settings of `LinearClassifier`. The default is a light ridge.

    Parameters
    ----------
    loss : {"square", "huber", "poisson"}
        (prediction - y)^2 / 2; the same up to an error of `delta`, and straight beyond; or, for counts, minus the
        log-likelihood of a Poisson distribution whose mean is exp(X w + intercept).
    delta : float, optional
        By default 1.345 robust standard deviations of the errors.
    """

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
    loss: str = "square"
    delta: float | None = None
    warm_start: bool = False

    def _problems(self, y: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
        if self.loss not in LOSSES or not LOSSES[self.loss].is_regression:
            raise InputError(f"loss must be 'square', 'huber' or 'poisson', not {self.loss!r}")
        delta = self.delta or (_robust_delta(y - np.median(y)) if self.loss == "huber" else 1.0)
        return [(y, {"loss": self.loss, "delta": delta})]

    def _minimize(self, objective: Supervised, start: np.ndarray | None, validation: Any, seed: int) -> Result:
        result = super()._minimize(objective, start, validation, seed)
        if self.loss != "huber" or self.delta is not None:
            return result
        for _ in range(_ROUNDS_FOR_DELTA):
            errors = objective.targets - objective.scores(result.x)[:, 0]
            objective = copy.copy(objective)
            objective.delta = _robust_delta(errors)
            result = super()._minimize(objective, result.x, validation, seed)
        return result

    def predict(self, X: Any) -> np.ndarray:
        scores = super().predict(X)
        return np.exp(scores) if self.loss == "poisson" else scores

    @property
    def coef_(self) -> np.ndarray:
        return self._table()[0, :-1]

    @property
    def intercept_(self) -> float:
        return float(self._table()[0, -1])
