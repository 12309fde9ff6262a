"""What makes a supervised estimator a classifier or a regressor: its targets and its predictions."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets

from thalweg.core.errors import InputError
from thalweg.estimators.supervised import SupervisedEstimator
from thalweg.rows.features import class_numbers


class Classifier(ClassifierMixin, SupervisedEstimator):
    loss: str
    class_weight: Mapping[Any, float] | str | None

    def _row_weights(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        if self.class_weight is None:
            return sample_weight
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        classes, numbers = np.unique(y, return_inverse=True)
        if self.class_weight == "balanced":
            return weights * weights.sum() / len(classes) / np.bincount(numbers, weights).clip(1e-300)[numbers]
        if not isinstance(self.class_weight, Mapping):
            raise InputError(f"class_weight must be 'balanced' or a dict, not {self.class_weight!r}")
        return weights * np.array([self.class_weight.get(label, 1.0) for label in classes.tolist()])[numbers]

    def _learn_targets(self, y: np.ndarray, sample_weight: np.ndarray | None, classes: Any) -> None:
        if self.loss not in ("logistic", "hinge", "squared_hinge"):
            raise InputError(f"loss must be 'logistic', 'hinge' or 'squared_hinge', not {self.loss!r}")
        check_classification_targets(y)
        self.classes_ = np.unique(y if classes is None else classes)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_.tolist()[0]!r}")

    def _problems(self, y: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
        if len(self.classes_) == 2:
            return [(y, {"loss": self.loss, "classes": self.classes_})]
        if self.loss == "logistic":
            return [(y, {"loss": "multinomial", "classes": self.classes_})]
        numbers = class_numbers(y, self.classes_)
        return [(numbers == k, {"loss": self.loss, "classes": [False, True]}) for k in range(len(self.classes_))]

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows, keeping the optimiser's state. The first call needs all the `classes`."""
        if not hasattr(self, "weights_") and classes is None:
            raise InputError("classes must be passed on the first call to partial_fit.")
        if hasattr(self, "weights_") and classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(f"classes={classes!r} is not the same as on the first call, {self.classes_.tolist()}")
        return self._partial_fit(X, y, sample_weight, classes)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. If X holds the targets, leave `y` out or give their column's name."""
        return super().score(X, self.targets(X) if y is None or isinstance(y, str) else y, sample_weight)

    def decision_function(self, X: Any) -> np.ndarray:
        """A score per class or, for two classes, the score of the second."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]

    @available_if(lambda self: self.loss == "logistic")
    def predict_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X).astype(np.float64)
        return expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else softmax(scores, axis=1)

    @available_if(lambda self: self.loss == "logistic")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X).astype(np.float64)
        return log_expit(np.column_stack([-scores, scores])) if scores.ndim == 1 else log_softmax(scores, axis=1)


class Regressor(RegressorMixin, SupervisedEstimator):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over these rows, keeping the optimiser's state."""
        return self._partial_fit(X, y, sample_weight, None)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R squared. If X holds the targets, leave `y` out or give their column's name."""
        return super().score(X, self.targets(X) if y is None or isinstance(y, str) else y, sample_weight)

    def _learn_targets(self, y: np.ndarray, sample_weight: np.ndarray | None, classes: Any) -> None:
        self._y_scaling = np.array([[0.0], [1.0]])

    def _problems(self, y: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
        return [((y - self._y_scaling[0]) / self._y_scaling[1], {"loss": "square"})]

    def predict(self, X: Any) -> np.ndarray:
        return self._scores(X)[:, 0] * self._y_scaling[1] + self._y_scaling[0]
