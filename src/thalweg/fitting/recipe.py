"""How a NADE starts and steps, unless the user names a method.

Each constant was chosen on the validation rows of eight tables. Together they take a quarter to a half of the passes
that plain Adam needs from the objective's own start.
"""

from dataclasses import dataclass

import numpy as np

from thalweg import objectives
from thalweg.core.problem import Problem
from thalweg.kernels.nade.layout import Shape
from thalweg.methods import Adam
from thalweg.methods.sweep import SweepState

_INPUT_SPREAD = 4  # times the objective's own, so that units differ from the first step
_HIDDEN_BIAS = -1.0  # units that are mostly off do not all push a logit the same way
_UNITS_AT_FULL_STEP = 64  # more units add up more steps in each logit, so the weights into it take smaller ones
_FEWEST_UPDATES_AVERAGED = 20  # on a table whose pass has fewer


@dataclass(frozen=True, kw_only=True)
class _NadeAdam(Adam):
    shape: Shape

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        state = super().start(problem, x)
        if self.shape.hidden > _UNITS_AT_FULL_STEP:
            state.metric = np.ones_like(x)
            parts = self.shape.split(state.metric)
            parts["V"][:] = parts["U"][:] = (_UNITS_AT_FULL_STEP / self.shape.hidden) ** 0.5
        return state


def default_method(objective: objectives.NADE, step: float, batch_size: int) -> Adam:
    """The short memory of the mean gradient keeps a large step stable; the average of the weights removes the noise."""
    passes_averaged = max(1.0, _FEWEST_UPDATES_AVERAGED * batch_size / objective.n_rows)
    return _NadeAdam(
        shape=objective.shape,
        step=step,
        batch_size=batch_size,
        beta1=0.7,
        beta2=0.99,
        weight_decay=0.01,
        average=passes_averaged,
    )


def default_start(objective: objectives.NADE, seed: int) -> np.ndarray:
    w = objective.initial_point(seed)
    parts = objective.shape.split(w)
    parts["W"] *= _INPUT_SPREAD
    parts["c"][:] = _HIDDEN_BIAS
    parts["b"] += parts["V"].sum(axis=1) * (
        0.5 - 1 / (1 + np.exp(-_HIDDEN_BIAS))
    )  # still the model of independent columns
    return w
