"""What classifiers and regressors share."""

import os
import warnings
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data

from thalweg.core import storage
from thalweg.core.errors import InputError
from thalweg.core.result import Result, Status
from thalweg.densities.base import require, require_floats
from thalweg.driver import minimize
from thalweg.estimators.base import Estimator, log, one_more_pass, seed_from
from thalweg.estimators.doubts import doubt_about
from thalweg.estimators.settings import encode
from thalweg.methods import Adam, Auto, Method
from thalweg.methods.auto import FEWEST_ROWS_FOR_ADAM
from thalweg.methods.catalogue import resolve
from thalweg.objectives.supervised import Supervised
from thalweg.rows.features import as_row_weights
from thalweg.schema.design import Design, marked_examples, numbers_of
from thalweg.tables.opening import as_table
from thalweg.tables.table import Table

_ARRAYS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_MOST_CELLS_TO_MERGE = 100_000  # sorting more would cost as much as the fit
_FEWEST_ROWS_FOR_A_PENALTY = 100  # 1 / rows of a shorter first batch would stifle the model
_USUAL_STREAM = 10_000.0  # rows, taken in its place
_STEP_TO_GO_ON = 0.001  # of the weights' size; Adam's usual first steps would undo a finished fit


def _merged(X: Any, y: np.ndarray, sample_weight: np.ndarray | None) -> tuple[Any, np.ndarray, np.ndarray]:
    """Distinct rows in a fixed order, with their weights. A batch method then gives the very same model however
    the rows were ordered or repeated, where rounding would otherwise send a network to another minimum."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    table = np.column_stack([X if isinstance(X, np.ndarray) else X.toarray(), np.unique(y, return_inverse=True)[1]])
    _, firsts, groups = np.unique(table, axis=0, return_index=True, return_inverse=True)
    totals = np.bincount(groups.ravel(), weights)
    return X[firsts[totals > 0]], y[firsts[totals > 0]], totals[totals > 0]


def spread_of(values: Any, sample_weight: np.ndarray | None) -> np.ndarray:
    """Each column's centre and scale. A sparse matrix must stay sparse, so it is scaled by its largest entries."""
    if not isinstance(values, np.ndarray):
        counted = values if sample_weight is None else values[sample_weight > 0]
        return np.array([np.zeros(values.shape[1]), MaxAbsScaler().fit(counted).scale_])
    scaler = StandardScaler().fit(values, sample_weight=sample_weight)
    return np.array([scaler.mean_, scaler.scale_])


def _online_adam(last: Result | None, objective: Supervised, is_first: bool) -> Adam:
    if last is not None and isinstance(last.state.method, Adam):
        return last.state.method
    return Adam() if is_first else Adam(step=_STEP_TO_GO_ON * objective.weight_scale)


def _needs_design(X: Any) -> bool:
    kinds = [str(dtype).lower() for dtype in X.dtypes] if hasattr(X, "columns") else []
    has_words = any(kind.startswith(("str", "obj", "cat", "enum", "date", "time", "dur")) for kind in kinds)
    if isinstance(X, str | os.PathLike | Table) or has_words:
        return True
    return bool(kinds) and bool(np.isnan(check_array(X, ensure_all_finite=False, accept_sparse=False)).any())


class SupervisedEstimator(Estimator, BaseEstimator):
    """
    Attributes
    ----------
    weights_ : ndarray
        A flat vector for each problem solved: one, or one per class for a hinge loss with more than two.
    design_ : Design or None
        How a table's columns became features, if they had to.
    report_ : dict
        The method, and why it stopped. It is saved with the model.
    """

    design_: Design | None
    method: str | Method
    l2: float | None
    max_passes: float | None
    tol: float | None
    random_state: Any
    columns: Mapping[Any, str] | None
    missing: Sequence[str] | None

    @abstractmethod
    def _objective(self, X: Any, y: np.ndarray, **options: Any) -> Supervised: ...

    @abstractmethod
    def _learn_targets(self, y: np.ndarray, sample_weight: np.ndarray | None, classes: Any) -> None: ...

    @abstractmethod
    def _problems(self, y: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any]]]:
        """The targets and the loss of each objective to minimise."""

    @abstractmethod
    def _scaling(self, X: Any, sample_weight: np.ndarray | None) -> np.ndarray | None:
        """Each feature's centre and scale, if features are to be changed."""

    def _row_weights(self, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
        return sample_weight

    def _checked(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        """The features, with the targets if they are given."""
        if getattr(self, "design_", None) is None:
            return validate_data(self, self._features(X), *y, reset=reset, **options, **_ARRAYS)
        return (check_X_y if y else check_array)(self._features(X), *y, **options, **_ARRAYS)

    def _inputs(self, X: Any) -> Any:
        if self._x_scaling is None:
            return X
        centres, scales = self._x_scaling
        if isinstance(X, np.ndarray) or centres.any():
            return ((X if isinstance(X, np.ndarray) else X.toarray()) - centres) / scales
        return X.multiply(1 / scales)

    def _objectives(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None) -> list[Supervised]:
        X = self._inputs(X)
        return [self._objective(X, t, sample_weight=sample_weight, **options) for t, options in self._problems(y)]

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, first: bool, merge: bool = False
    ) -> list[Supervised]:
        X, y = self._checked(X, y, reset=first, y_numeric=isinstance(self, RegressorMixin))
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
            as_row_weights(sample_weight, len(y), np.dtype(np.float64))
        sample_weight = self._row_weights(y, sample_weight)
        if first:
            if merge and isinstance(self, ClassifierMixin):
                check_classification_targets(y)
                classes = np.unique(y)  # with any whose rows all weigh nothing
            if merge and X.shape[0] < FEWEST_ROWS_FOR_ADAM and X.shape[0] * X.shape[1] <= _MOST_CELLS_TO_MERGE:
                X, y, sample_weight = _merged(X, y, sample_weight)
            self._width = X.shape[1]
            self._learn_targets(y, sample_weight, classes)
            self._x_scaling: np.ndarray | None = self._scaling(X, sample_weight)
            self._total_weight = float(len(y) if sample_weight is None else sample_weight.sum())
        return self._objectives(X, y, sample_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Minimise the loss or, given `X_val` and `y_val`, stop when theirs no longer falls.

        X may also be a file, or a data frame with text in it. Then `y` may be the name of one of its columns.
        """
        table, design = self._design_of(X, y)
        if table is not None and (y is None or isinstance(y, str)):
            return self.fit_table(table, design, X_val, sample_weight, y_val)
        self._begin(design)
        return self._fit(X, y, sample_weight, X_val, y_val)

    def _design_of(self, X: Any, y: Any) -> tuple[Table | None, Design | None]:
        if not (isinstance(y, str) or _needs_design(X) or self.columns or self.missing):
            return None, None
        table = as_table(X)
        target = y if isinstance(y, str) else None
        is_regressor = isinstance(self, RegressorMixin)
        return table, None if table.examples else Design.of(table, target, self.columns, self.missing, is_regressor)

    def fit_table(
        self, table: Table, design: Design | None, valid: Any = None, sample_weight: Any = None, y_val: Any = None
    ) -> Self:
        """`fit`, for tables that hold their targets: in the design's column, or marked as LIBSVM marks them."""
        self._begin(design)
        y_val = self.targets(valid) if valid is not None and (y_val is None or isinstance(y_val, str)) else y_val
        return self._fit(
            table, self.targets(table), table.weights if sample_weight is None else sample_weight, valid, y_val
        )

    def _begin(self, design: Design | None) -> None:
        for learned in ("weights_", "_online", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(learned, None)
        self.design_ = design
        if design is not None:
            self._set_columns(*design.inputs())

    def targets(self, X: Any) -> np.ndarray:
        """The targets that a table holds."""
        table = self._table_of(X)
        if self.design_ is None or self.design_.target is None:
            return marked_examples(table)[1]
        return self.design_.targets(table, isinstance(self, RegressorMixin))

    def _table_of(self, X: Any) -> Table:
        return as_table(X, "X", self.design_.schema.names, self.design_.schema.form) if self.design_ else as_table(X)

    def _features(self, X: Any) -> Any:
        if getattr(self, "design_", None) is not None:
            return self.design_.features(self._table_of(X))  # type: ignore[union-attr]
        if not isinstance(X, str | os.PathLike | Table):
            return X
        table = as_table(X, "X", self._names())
        if table.examples:
            return marked_examples(table, getattr(self, "n_features_in_", None))[0]
        return numbers_of(table, self._names(), self.n_features_in_)

    def _fit(self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any) -> Self:
        seed = seed_from(self.random_state)
        merge = isinstance(resolve(self.method), Auto)
        problems = self._prepare(X, y, sample_weight, None, first=True, merge=merge)
        held_out: Sequence[Supervised | None] = [None] * len(problems)
        if X_val is not None or y_val is not None:
            X_val, y_val = self._checked(X_val, y_val, reset=False)
            held_out = self._objectives(X_val, y_val, None)
        results: list[Result] = []
        for problem, valid, start in zip(problems, held_out, self._starts(problems), strict=True):
            halted = any(result.status is Status.INTERRUPTED for result in results)
            results.append(minimize(problem, max_passes=0) if halted else self._minimize(problem, start, valid, seed))
        for problem, result in zip(problems, results, strict=True):
            if result.status is Status.DIVERGED:
                raise InputError(f"Training with {result.method} diverged. {result.message}")
            if result.status is Status.INTERRUPTED:
                log.warning("Interrupted; keeping the best model so far.")
                break
            if X_val is None and (doubt := doubt_about(problem, result)):
                warnings.warn(doubt, ConvergenceWarning, 3)
                break
        return self._adopt(results)

    def _starts(self, problems: list[Supervised]) -> Sequence[np.ndarray | None]:
        return [None] * len(problems)

    def _minimize(self, objective: Supervised, start: np.ndarray | None, validation: Any, seed: int) -> Result:
        limits: dict[str, Any] = {"max_passes": self.max_passes, "tol": self.tol, "validation": validation}
        return minimize(objective, self.method, start, seed=seed, **limits)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> Self:
        first = not hasattr(self, "weights_")
        method = resolve(self.method)
        if first:
            self._begin(self._design_of(X, y)[1])
        y = self.targets(X) if isinstance(y, str) else y
        problems = self._prepare(X, y, sample_weight, classes, first)
        seed = seed_from(self.random_state)
        # The start of a stream says nothing of its length.
        if first and self._total_weight < _FEWEST_ROWS_FOR_A_PENALTY:
            self._total_weight = _USUAL_STREAM
            problems = self._prepare(X, y, sample_weight, classes, first=False)
        starts = [None] * len(problems) if first else self.weights_
        lasts = vars(self).get("_online") or [None] * len(problems)
        if isinstance(method, Auto):
            method = _online_adam(lasts[0], problems[0], first)
        self._online = [
            one_more_pass(p, method, x, last, seed) for p, x, last in zip(problems, starts, lasts, strict=True)
        ]
        return self._adopt(self._online)

    def _adopt(self, results: list[Result]) -> Self:
        self.weights_: np.ndarray = np.array([result.x for result in results])
        worst = min(results, key=lambda result: result.success)
        self.report_ = {"status": str(worst.status), "message": worst.message, "method": worst.method}
        self.n_iter_ = max(result.n_iterations for result in results)
        return self

    def _scorers(self, X: Any) -> list[Supervised]:
        stand_in = np.full(X.shape[0], self.classes_[0]) if hasattr(self, "classes_") else np.zeros(X.shape[0])
        return self._objectives(X, stand_in, None)

    def _scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scorers = self._scorers(self._checked(X, reset=False))
        return np.hstack([scorer.scores(w) for scorer, w in zip(scorers, self.weights_, strict=True)])

    def _stored(self) -> storage.Stored:
        description: dict[str, Any] = {"columns": self._width, "names": self._names(), "report": self.report_}
        description |= {"iterations": self.n_iter_, "total_weight": self._total_weight}
        if design := getattr(self, "design_", None):
            description["design"] = design.stored()
        if hasattr(self, "classes_"):
            dtype = self.classes_.dtype
            description["classes"] = {"values": encode(self.classes_.tolist()), "dtype": dtype.kind == "O" or dtype.str}
        scalings = {
            name: getattr(self, name) for name in ("_x_scaling", "_y_scaling") if getattr(self, name, None) is not None
        }
        return storage.Stored(description, {"weights": self.weights_} | {name[1:]: t for name, t in scalings.items()})

    def _restore(self, stored: storage.Stored) -> None:
        about = stored.description
        weights = stored.tensors["weights"]
        require(0 < about["columns"] <= weights.size, "the weights do not fit the columns")
        require(about["total_weight"] > 0, "the rows weigh nothing")
        self.report_ = about["report"]
        self.n_iter_ = about["iterations"]
        self._total_weight = about["total_weight"]
        self.design_ = Design.from_stored(about["design"]) if "design" in about else None
        self._width = about["columns"]
        self._set_columns(*(self.design_.inputs() if self.design_ else (self._width, about["names"])))
        if "classes" in about:
            dtype = about["classes"]["dtype"]
            self.classes_ = np.array(about["classes"]["values"], object if dtype is True else dtype)
        self._x_scaling = None
        for name, size in [("x_scaling", self._width), ("y_scaling", 1)]:
            if name in stored.tensors:
                setattr(self, f"_{name}", require_floats(stored.tensors[name], (2, size), name))
        scorers = self._scorers(np.zeros((1, self._width)))
        self.weights_ = require_floats(weights, (len(scorers), scorers[0].n_parameters), "weights")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
