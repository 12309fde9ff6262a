"""Reasons not to trust a linear model's fit."""

import math

from thalweg.core.result import Result
from thalweg.driver import minimize
from thalweg.objectives.supervised import Supervised

_PASSES_FOR_A_SECOND_OPINION = 8  # cheap beside the fit, and enough to improve on a poor one
_FAR = 0.02  # of the way from the start to the best value known


def doubt_about(objective: Supervised, result: Result) -> str | None:
    if objective.is_network:
        return None
    is_free_to_grow = objective.loss_name in ("logistic", "multinomial") and not objective.penalty.terms
    if is_free_to_grow and result.fun * objective.n_rows < math.log(2):  # which one wrong row would cost
        return (
            "The classes are separable, so without a penalty there is no optimum, and the weights only grow. Give l2."
        )
    if result.success:
        return None
    better = minimize(objective, "lbfgs", result.x, max_passes=_PASSES_FOR_A_SECOND_OPINION).fun
    if result.fun - better > _FAR * (objective.value(objective.initial_point()) - better):
        reach = f"ended at {result.fun:.4g}, far from the optimum, which is {better:.4g} or less"
        return f"{result.method} {reach}. {result.message}"
    return None
