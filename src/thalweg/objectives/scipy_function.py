"""A function and its derivatives as `scipy.optimize.minimize` takes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thalweg.core.box import Box
from thalweg.core.errors import InputError
from thalweg.core.protocols import CurvatureKind, Objective, Product, Rows
from thalweg.objectives.differences import STEP_POWERS, gradient_by_differences

_LEAST_SHARE_OF_THE_START = 1e-8  # of the first value; one nearer zero says nothing of the function's rounding
_SMALLEST_SIZE = 1e-12  # of a parameter; the differences of a smaller one would be lost in rounding


@dataclass
class Calls:
    nfev: int = 0
    njev: int = 0
    nhev: int = 0


@dataclass(eq=False)
class ScipyFunction(Objective):
    fun: Callable[..., Any]
    x0: np.ndarray
    args: tuple[Any, ...]
    jac: Any  # a function, True, or the name of a scheme of differences
    hess: Callable[..., Any] | None = None
    hessp: Callable[..., Any] | None = None
    absolute_step: Any = None
    relative_step: Any = None
    calls: Calls = field(default_factory=Calls)

    def __post_init__(self) -> None:
        self.n_parameters = len(self.x0)
        self.precision: Any = np.float32 if self.x0.dtype == np.float32 else np.float64  # of the function
        self._sizes = np.ones(self.n_parameters)  # below which a parameter's steps do not shrink with it

    @property
    def calls_for_a_gradient(self) -> int:
        return 1 + self.n_parameters * (1 + (self.jac == "3-point")) if isinstance(self.jac, str) else 1

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        return self.x0.astype(float)

    def _call(self, x: np.ndarray) -> Any:
        self.calls.nfev += 1
        return self.fun(x.copy(), *self.args)

    def _value(self, x: np.ndarray) -> Any:
        value = self._call(x)
        if getattr(value, "dtype", None) == np.float32:
            self.precision = np.float32
        return _scalar(value)

    def loss_and_grad(self, w: np.ndarray, rows: Rows) -> tuple[float, np.ndarray]:
        self.calls.njev += 1
        if self.jac is True:
            value, gradient = self._call(w)
        elif callable(self.jac):
            value = self._call(w)
            gradient = self.jac(w.copy(), *self.args)
        else:
            value = self._value(w)
            gradient = gradient_by_differences(self._value, w, value, self.jac, self._steps(w), self.penalty.box)
        gradient = np.array(gradient, float).ravel()
        if gradient.shape != w.shape:
            raise InputError(f"the gradient has {gradient.size} entries, and x has {w.size}")
        return float(_scalar(value)), gradient

    def _steps(self, w: np.ndarray) -> np.ndarray:
        relative = (
            float(np.finfo(self.precision).eps) ** STEP_POWERS[self.jac]
            if self.relative_step is None
            else self.relative_step
        )
        usual = relative * np.maximum(self._sizes, np.abs(w))
        return usual if self.absolute_step is None else np.where(w + self.absolute_step == w, usual, self.absolute_step)

    def refine_differences(self, w: np.ndarray, box: Box | None, first_value: float) -> None:
        """Turn to central ones, with shorter steps for parameters in small units.

        A parameter's size is how far it must move for its curvature to change the value by as much again.
        """
        self.jac = "3-point"
        value = self._value(w)
        steps = self._steps(w)
        forward = gradient_by_differences(self._value, w, value, "2-point", steps, box)
        central = gradient_by_differences(self._value, w, value, "3-point", steps, box)
        curvatures = 2 * np.abs(forward - central) / steps
        height = max(abs(value), _LEAST_SHARE_OF_THE_START * abs(first_value))
        with np.errstate(divide="ignore", invalid="ignore"):
            self._sizes = np.fmin(self._sizes, np.sqrt(height / curvatures).clip(_SMALLEST_SIZE))

    def curvature(self, w: np.ndarray, rows: Rows, kind: CurvatureKind) -> Product:
        self.calls.nhev += self.hess is not None
        matrix = self.hess and self.hess(w.copy(), *self.args)

        def product(v: np.ndarray) -> np.ndarray:
            if self.hess is not None:
                return np.array(np.dot(matrix, v) if isinstance(matrix, list | float) else matrix @ v, float).ravel()
            if self.hessp is None:
                raise NotImplementedError("no Hessian was given")
            self.calls.nhev += 1
            return np.array(self.hessp(w.copy(), v.copy(), *self.args), float).ravel()

        return product


def _scalar(value: Any) -> Any:
    if np.size(value) != 1:
        raise InputError("The user-provided objective function must return a scalar value.")
    return np.asarray(value).item()
