"""Checked feature matrices and targets for supervised objectives."""

from typing import Any

import numpy as np

from thalweg.core.errors import InputError

_ROWS_TO_FIND_CENTRES = 1000  # good to a thirtieth of a standard deviation


def as_features(X: Any, dtype: np.dtype | None) -> Any:
    """A C-contiguous array or a canonical CSR matrix, sharing memory with X where it can."""
    sparse = hasattr(X, "tocsr")
    try:
        X = X.tocsr() if sparse else np.asarray(X)
        dtype = dtype or np.dtype(np.float32 if X.dtype == np.float32 else np.float64)
        if X.dtype.kind == "c":
            raise ValueError("complex numbers are not supported")
        X = X.astype(dtype, copy=False) if sparse else np.require(X, dtype, ["C", "A", "E"])
    except (ValueError, TypeError) as error:
        raise InputError(f"X must be a table of numbers: {error}") from error
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must be a table with at least one row and one column, not of shape {X.shape}")
    if sparse and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    with np.errstate(all="ignore"):
        suspect = not np.isfinite((X.data if sparse else X).sum())  # one pass, and no temporary array
    if suspect:
        _refuse_any_that_is_not_finite(X, sparse)
    return X


def _refuse_any_that_is_not_finite(X: Any, sparse: bool) -> None:
    if sparse:
        cells = X.tocoo()
        places = np.column_stack([cells.row, cells.col])[~np.isfinite(cells.data)]
    else:
        places = np.argwhere(~np.isfinite(X))
    if len(places):
        row, column = places[0]
        raise InputError(f"X has {X[row, column]} at row {row}, column {column} (counting from 0)")


def as_column(name: str, values: Any, n_rows: int) -> np.ndarray:
    column = np.asarray(values)
    if column.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(f"{name} must have one value for each of the {n_rows} rows, not shape {column.shape}")
    if column.dtype.kind == "f" and not np.isfinite(column).all():
        row = np.flatnonzero(~np.isfinite(column))[0]
        raise InputError(f"{name} has {column.flat[row]} at row {row} (counting from 0)")
    return column.ravel()


def as_row_weights(sample_weight: Any, n_rows: int, dtype: np.dtype) -> np.ndarray:
    """Weights with mean 1, so that a mean over rows is the weighted mean; empty if none are given."""
    if sample_weight is None:
        return np.empty(0, dtype)
    weights = as_column("sample_weight", np.asarray(sample_weight, np.float64), n_rows)
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must not be negative, and needs at least one non-zero weight")
    return (weights / weights.mean()).astype(dtype)


def class_numbers(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    if len(classes) == 2:
        numbers = (y == classes[1]).astype(np.intp)
    else:
        numbers = np.searchsorted(classes, y).clip(max=len(classes) - 1)
    strange = np.flatnonzero(classes[numbers] != y)
    if len(strange):
        row = strange[0]
        raise InputError(f"y has {y.tolist()[row]!r} at row {row}, which is not among the classes {classes.tolist()}")
    return numbers


def far_centres(X: np.ndarray) -> np.ndarray | None:
    """Roughly each feature's mean, if any is over a standard deviation from zero."""
    some = X[:: 1 + len(X) // _ROWS_TO_FIND_CENTRES]
    centres = some.mean(axis=0, dtype=float)
    return centres if (np.abs(centres) > some.std(axis=0, dtype=float)).any() else None
