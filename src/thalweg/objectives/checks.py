"""Check an objective's derivatives against finite differences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.protocols import HasCurvature, Objective
from thalweg.objectives.function import as_objective

_SCHEMES = {"forward": (1, 0), "backward": (0, -1), "central": (1, -1)}


@dataclass(frozen=True)
class GradientCheck:
    """Errors relative to the norms of the vectors compared. It is true if they are within `tolerance`."""

    error: float
    curvature_error: float | None  # of a Hessian-vector product, if the objective has them
    tolerance: float
    worst_coordinate: int | None  # known if every coordinate was checked

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance and (self.curvature_error or 0.0) <= self.tolerance

    def __bool__(self) -> bool:
        return self.passed


def check_gradient(
    objective: Objective | Callable[..., Any],
    x: ArrayLike | None = None,
    *,
    scheme: Literal["forward", "backward", "central"] = "central",
    step: float | None = None,
    rows: ArrayLike | None = None,
    directions: int = 200,
    seed: int = 0,
) -> GradientCheck:
    """Compare the gradient with differences of values, and a Hessian product with differences of gradients.

    Parameters
    ----------
    objective : Objective or callable
        Use float64 for a sharp check: in float32, rounding hides errors below about 1%.
    x : array, optional
        Where to check. By default near the start, and not on it, where symmetry can hide mistakes.
    step : float, optional
        By default it balances rounding against truncation, for this scheme and precision.
    directions : int
        With more parameters than this, so many random directions are checked instead of every coordinate.
    """
    objective = as_objective(objective, x)
    rng = np.random.default_rng(seed)
    if scheme not in _SCHEMES:
        raise InputError(f"scheme must be one of {', '.join(_SCHEMES)}, not {scheme!r}")
    check_count("directions", directions)
    n = objective.n_parameters
    chosen = objective.checked_rows(rows)
    ahead, behind = _SCHEMES[scheme]
    metric = objective.metric()
    epsilon = float(np.finfo(objective.dtype).eps)
    scales = np.ones(n) if metric is None else np.sqrt(metric)
    w = objective.checked_point(objective.initial_point(seed) + rng.normal(0, 0.05, n) * scales if x is None else x)
    best_step = epsilon ** (1 / 3 if scheme == "central" else 1 / 2)  # balances rounding and truncation
    h = best_step if step is None else step
    check_range("step", h, 0)

    def rate(function: Callable[[np.ndarray], Any], direction: np.ndarray) -> Any:
        ends = [function(objective.checked_point(w + side * h * direction)) for side in (ahead, behind)]
        return (ends[0] - ends[1]) / ((ahead - behind) * h)

    def direction(i: int) -> np.ndarray:
        return scales * (np.arange(n) == i if n <= directions else rng.normal(0, n**-0.25 / 4, n))

    gradient = objective.loss_and_grad(w, chosen)[1]
    pairs = []
    for v in map(direction, range(min(n, directions))):
        pairs.append((gradient @ v, rate(lambda point: objective.loss(point, chosen), v)))
    claimed, measured = np.transpose(pairs)
    curvature_error = None
    if isinstance(objective, HasCurvature):
        v = objective.checked_point(scales * rng.normal(0, n**-0.25, n))
        differences = rate(lambda point: objective.loss_and_grad(point, chosen)[1], v)
        curvature_error = _relative(scales * objective.curvature(w, chosen, "hessian")(v), scales * differences)
    return GradientCheck(
        error=_relative(claimed, measured),
        curvature_error=curvature_error,
        tolerance=min(0.05, epsilon ** (1 / 3 if scheme == "central" else 1 / 4) * 4),
        worst_coordinate=int(np.argmax(np.abs(claimed - measured))) if n <= directions else None,
    )


def _relative(a: np.ndarray, b: np.ndarray) -> float:
    # By norm: entry by entry, a gradient that is rightly zero would give 0 / 0.
    return float(np.linalg.norm(a - b) / (max(np.linalg.norm(a), np.linalg.norm(b)) or 1.0))
