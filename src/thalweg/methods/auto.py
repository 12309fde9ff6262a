"""The default method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.methods.base import Method, State
from thalweg.methods.newton import Newton
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.stochastic import Adam
from thalweg.methods.whitening import WhitenedLBFGS, whitening_pays
from thalweg.problem import Problem
from thalweg.protocols import IsLinear, Objective

FEWEST_ROWS_FOR_ADAM = 1000


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """Picks a method from the objective's structure and size; `result.method` says which."""

    def for_objective(self, objective: Objective) -> Method:
        if objective.is_network and (objective.n_rows or 1) >= FEWEST_ROWS_FOR_ADAM:
            return Adam()
        if objective.has_kinks:
            return LBFGS(memory=40)
        if whitening_pays(objective):
            return WhitenedLBFGS()
        if isinstance(objective, IsLinear) and objective.penalty.has_l1 and objective.n_parameters <= 300:
            return Newton()
        return LBFGS()

    def start(self, problem: Problem, x: np.ndarray) -> State:
        raise TypeError("Auto only chooses: run the method that for_objective returns")

    def advance(self, problem: Problem, state: Any) -> None:
        raise TypeError("Auto only chooses: run the method that for_objective returns")
