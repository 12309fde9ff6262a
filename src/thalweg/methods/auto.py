"""The default method."""

from dataclasses import dataclass

from thalweg.core.protocols import IsLinear, Objective
from thalweg.methods.base import Choice, Method
from thalweg.methods.newton import Newton
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.stochastic import Adam
from thalweg.methods.whitening import WhitenedLBFGS, whitening_pays

FEWEST_ROWS_FOR_ADAM = 1000


@dataclass(frozen=True, kw_only=True)
class Auto(Choice):
    """Picks a method from the objective's structure and size; `result.method` says which."""

    def for_objective(self, objective: Objective) -> Method:
        if objective.is_network and (objective.n_rows or 1) >= FEWEST_ROWS_FOR_ADAM:
            return Adam()
        if objective.has_kinks:
            return LBFGS(memory=40)
        if whitening_pays(objective):
            return WhitenedLBFGS()
        if isinstance(objective, IsLinear) and not objective.penalty.is_smooth and objective.n_parameters <= 300:
            return Newton()
        return LBFGS()
