"""The default method."""

from dataclasses import dataclass

from thalweg.core.protocols import Objective
from thalweg.methods.base import Choice, Method
from thalweg.methods.dual import DualCoordinateDescent
from thalweg.methods.proximal_newton import ProximalNewton
from thalweg.methods.quasi_newton import LBFGS
from thalweg.methods.stochastic import Adam
from thalweg.methods.whitening import WhitenedLBFGS, matrix_pays

FEWEST_ROWS_FOR_ADAM = 1000  # with fewer, a pass is too few updates to beat L-BFGS


@dataclass(frozen=True, kw_only=True)
class Auto(Choice):
    """Picks a method from the objective's structure and size; `result.method` says which."""

    def for_objective(self, objective: Objective) -> Method:
        if objective.needs_training_mode or (objective.is_network and (objective.n_rows or 1) >= FEWEST_ROWS_FOR_ADAM):
            return Adam()
        if objective.has_kinks:
            return DualCoordinateDescent() if DualCoordinateDescent.suits(objective) else LBFGS(memory=40)
        if not objective.penalty.is_smooth:
            return ProximalNewton() if ProximalNewton.suits(objective) else LBFGS()
        return WhitenedLBFGS() if matrix_pays(objective) else LBFGS()
