"""Filling missing cells as a step of a pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from thalweg.core.workers import thread_count
from thalweg.estimators.public import NADE
from thalweg.schema.categories import Binary
from thalweg.schema.columns import Unmodelled
from thalweg.schema.inference import infer_schema
from thalweg.tables.cells import Cells
from thalweg.tables.declared import NUMBERS
from thalweg.tables.filling import Change, with_cells
from thalweg.tables.opening import as_table


@dataclass(eq=False, repr=False)
class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that fills missing cells as `NADE.impute` does, and keeps a frame's types.

    It also fills cells that are blank by design, since the next step may not take blanks. Numbers in a column that was
    empty become 0. Only free text and people's details stay as they are.
    Its settings are those of `NADE`.

    Attributes
    ----------
    model_ : NADE
    """

    effort: str = "default"
    max_passes: float | None = None
    n_jobs: int | None = None
    random_state: Any = None
    columns: Mapping[Any, str] | None = None
    missing: Sequence[str] | None = None

    def _checked(self, X: Any, reset: bool) -> Any:
        is_frame = hasattr(X, "columns")
        if not is_frame and np.asarray(X).dtype.kind in "OUS" and any(isinstance(cell, str) for cell in np.ravel(X)):
            X = np.asarray(X, object)
            is_frame = True
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")

    def fit(self, X: Any, y: Any = None) -> Self:
        table = as_table(self._checked(X, reset=True))
        kinds = {}
        for number, column in enumerate(infer_schema(table, self.columns, self.missing).columns):
            is_tick_box = isinstance(column, Binary) and column.levels[0] is None
            is_passed_over = isinstance(column, Unmodelled) and column.reason not in ("empty", "as asked")
            if column.type.family in NUMBERS and (is_tick_box or is_passed_over):
                kinds[number] = "numeric"
        self.model_ = NADE(**self.get_params() | {"columns": kinds | dict(self.columns or {})}).fit(table)
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._checked(X, reset=False)
        model = self.model_.model_
        table = model.table(X)
        changes = model.imputation(table, thread_count(self.n_jobs), complete=True).changes
        for column, place in zip(model.schema.columns, model.schema.places(table), strict=True):
            if column.summary() == "empty" and place is not None and table.types[place].family in NUMBERS:
                rows = np.flatnonzero(table.frame([place]).to_series().is_null())
                changes[place] = Change(rows, Cells(np.zeros(len(rows), int)))
        return with_cells(X, table, changes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
