"""SGD with a gain for each coordinate, learned from secants."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.core.errors import check_count, check_range
from thalweg.core.problem import Problem
from thalweg.core.protocols import Compiled, Objective
from thalweg.kernels.runtime.jit import pointer_to, uncompiled
from thalweg.kernels.runtime.threads import run_team
from thalweg.kernels.secants import RENEWS, Secants, secant_sweep
from thalweg.kernels.sweep import Plan, update_for
from thalweg.methods.base import require_rows
from thalweg.methods.runners import INTERPRETED_UPDATES, Runner, interpreted_accumulate, updates_within, with_gradients
from thalweg.methods.schedules import Constant, Schedule
from thalweg.methods.spaces import STEPS, Space
from thalweg.methods.sweep import Sweep, SweepState

_PASSES_TO_HALVE = 2000  # at the floor; at the ceiling it is 20


@dataclass(kw_only=True)
class _SecantState(SweepState):
    before: np.ndarray
    floors: np.ndarray


@dataclass(frozen=True, kw_only=True)
class SGDQN(Sweep):
    """Corrected SGD-QN (Bordes et al. 2009, 2010): w -= B g, with a falling gain B for each coordinate.

    Every `skip` steps, B /= 1 + skip B r, where r is the change in one batch's gradient over the change in the
    weight, kept from `floor` to 100 `floor`. By default the floor is what would halve the gains in 2,000
    passes, so that they fall no faster than 20 / passes.
    """

    batch_size: int | float | None = 16
    skip: int = 8
    floor: float | None = None

    streams: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("skip", self.skip)
        if self.floor is not None:
            check_range("floor", self.floor, 0)

    def space(self) -> Space:
        return {"step": STEPS}

    def check(self, objective: Objective) -> None:
        require_rows(self, objective, "lbfgs")

    @property
    def gradients_per_row(self) -> int:
        return 2

    def work(self, plan: Plan) -> tuple[int, int]:
        """A batch that renews the gains is gone through twice."""
        renewals = np.flatnonzero(plan.constants[:, RENEWS])
        sizes = np.minimum(plan.batch_size, len(plan.rows) - renewals * plan.batch_size)
        return len(plan.rows) + int(sizes.sum()), len(plan.steps) + len(renewals)

    def searches_its_step(self, objective: Objective) -> bool:
        return super().searches_its_step(objective) and self.floor is None

    def draws_unevenly(self, objective: Objective) -> bool:
        return False

    def default_schedule(self, hold: float) -> Schedule:
        return Constant()  # the gains do the falling

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        state = _SecantState(**vars(super().start(problem, x)), before=x.copy(), floors=np.empty_like(x))
        state.metric = problem.precondition(np.ones_like(x))  # the gains over the step
        if self.floor is None:
            state.floors[:] = state.batch_size / problem.n_rows / _PASSES_TO_HALVE / state.metric
        else:
            state.floors[:] = self.floor * state.step
        return state

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        remembers = (counts + 1) % self.skip == 0
        renews = counts % self.skip == 0
        return [remembers, renews]

    def runner(self, problem: Problem, state: Any) -> Runner:
        objective = problem.objective
        w = state.w
        buffers = with_gradients(self.buffers(problem, state), 1)
        secants = Secants(self.skip, state.before, np.zeros_like(w), state.floors)
        update = update_for(self.rule)
        if not isinstance(objective, Compiled) or objective.accelerator:
            loop = uncompiled(secant_sweep)
            interpreted = interpreted_accumulate(objective, compares_gradients=True)
            return Runner(lambda plan: loop(interpreted, None, update, buffers, plan, secants), INTERPRETED_UPDATES)
        example = self.plan(state, np.zeros(1, np.int64))
        context = objective.contexts(1)[0]
        accumulate = pointer_to(objective.kernel_for(state.batch_size), context, w, example.rows, 1.0, w)
        update = pointer_to(update, buffers, example, 0, 0)

        def run(plan: Plan) -> float:
            with objective.running():
                return run_team(lambda _: secant_sweep(accumulate, context, update, buffers, plan, secants), 1)[0]

        return Runner(run, updates_within(objective.row_cost * state.batch_size + 2 * len(w)))
