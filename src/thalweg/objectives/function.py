"""An objective from a plain Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError, check_count
from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import Objective, Rows


class Function(Objective):
    def __init__(self, fun: Callable[..., Any], x0: ArrayLike, n_rows: int | None, l1: float, l2: float) -> None:
        start = np.asarray(x0)
        if start.ndim > 1 or not start.size or start.dtype.kind not in "fiub":
            raise InputError(f"x0 must be a flat vector of numbers, not {start.dtype} of shape {start.shape}")
        if n_rows is not None:
            check_count("n_rows", n_rows)
        self.dtype = np.dtype(np.float32 if start.dtype == np.float32 else np.float64)
        self._fun, self._x0 = fun, np.array(start, self.dtype, ndmin=1)
        self.n_parameters = start.size
        self.n_rows = n_rows
        self.penalty = Penalty.of(Term(0, start.size, l1, l2))

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self._x0.copy()

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        # Copies both ways: the function may keep or change its arguments, and reuse its gradient's buffer.
        if self.n_rows is None:
            returned = self._fun(w.copy())
        else:
            returned = self._fun(w.copy(), np.arange(self.n_rows) if rows is None else rows.copy())
        if not isinstance(returned, tuple | list) or len(returned) != 2 or np.size(returned[0]) != 1:
            raise InputError("the function must return a pair: (value, gradient)")
        gradient = np.array(returned[1], self.dtype, ndmin=1)
        if gradient.shape != w.shape:
            raise InputError(f"the function returned a gradient of shape {gradient.shape}, not {w.shape}")
        return float(np.asarray(returned[0]).item()), gradient


def from_function(
    fun: Callable[..., Any], x0: ArrayLike, n_rows: int | None = None, *, l1: float = 0.0, l2: float = 0.0
) -> Objective:
    """Make an objective of a function.

    Parameters
    ----------
    fun : callable
        `fun(w) -> (value, gradient)` or, if `n_rows` is given, `fun(w, rows)` for the mean over an array of rows.
    x0 : array
        The start. If it is float32, so is the whole run.
    l1, l2 : float
        Add l1 |w|_1 + l2 / 2 |w|^2.
    """
    return Function(fun, x0, n_rows, l1, l2)


def as_objective(objective: Any, x0: ArrayLike | None) -> Objective:
    if isinstance(objective, Objective):
        return objective
    if not callable(objective) or x0 is None:
        raise InputError("give one of thalweg.objectives, or a function together with a starting point")
    return from_function(objective, x0)
