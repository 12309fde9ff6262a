"""Several starts, of which the best is kept."""

import math
from typing import Any

import numpy as np

from thalweg.core.errors import InputError, check_count
from thalweg.core.protocols import Objective
from thalweg.core.result import Result, Status
from thalweg.driver import minimize
from thalweg.methods import Method


def multistart(
    objective: Objective, method: str | Method = "auto", starts: Any = 5, *, seed: int = 0, **options: Any
) -> Result:
    """Run `minimize` from several points, and return the run with the lowest validation loss (or, without
    `validation`, the lowest value).

    `starts` is a list of points, or a number of the objective's own random starts. Budgets apply to each run.
    """
    if not hasattr(starts, "__len__"):
        check_count("starts", starts)
        starts = _random_starts(objective, starts, seed)
    if not len(starts):
        raise InputError("starts must hold at least one point")
    results = []
    for number, x0 in enumerate(starts):
        results.append(minimize(objective, method, x0, seed=seed + number, **options))
        if results[-1].status is Status.INTERRUPTED:
            break
    best = min(results, key=_loss)
    if isinstance(objective, Objective):
        objective.adopt(best.x)
    return best


def _random_starts(objective: Objective, count: int, seed: int) -> list[np.ndarray]:
    """An objective that always starts at the same point has its later starts scattered around that."""
    points = [objective.initial_point(seed + number) for number in range(count)]
    rng = np.random.default_rng(seed)
    spread = objective.weight_scale
    return points[:1] + [x + rng.normal(0, spread, len(x)) * np.array_equal(x, points[0]) for x in points[1:]]


def _loss(result: Result) -> float:
    loss = result.fun if result.validation is None else result.validation
    return math.inf if math.isnan(loss) else loss
