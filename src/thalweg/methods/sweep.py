"""The sweep engine: rows in some order, a gradient per batch, an update rule, and averaging."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.problem import Problem
from thalweg.core.protocols import Objective
from thalweg.core.result import Status, Stop
from thalweg.kernels import rules
from thalweg.kernels.runtime.views import aligned_zeros
from thalweg.kernels.sweep import Buffers, Plan
from thalweg.methods.base import Method, State, batch_rows, check_rows, check_step
from thalweg.methods.runners import Runner, runner_for
from thalweg.methods.schedules import Constant, HoldThenDecay, Schedule
from thalweg.methods.spaces import BATCH_SHARES, HOLDS, STEPS, Space

_ORDERS = ("reshuffle", "shuffle-once", "replacement", "given")
_ROWS_IN_A_WINDOW, _ROWS_IN_A_RUN = 1 << 20, 1 << 9


def shuffled(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Past two million rows: runs of rows at random, mixed within windows, so that a mapped file is read in pages."""
    if n_rows <= 2 * _ROWS_IN_A_WINDOW:
        return rng.permutation(n_rows)
    starts, order, done = _ROWS_IN_A_RUN * rng.permutation(-(-n_rows // _ROWS_IN_A_RUN)), np.empty(n_rows, np.int64), 0
    for window in np.array_split(starts, n_rows // _ROWS_IN_A_WINDOW):
        rows = (window[:, None] + np.arange(_ROWS_IN_A_RUN)).ravel()
        rows = rng.permutation(rows[rows < n_rows])
        order[done : done + len(rows)], done = rows, done + len(rows)
    return order


@dataclass(kw_only=True)
class SweepState(State):
    w: np.ndarray  # the iterate; `x` is the same array, or the average
    slots: np.ndarray
    step: float
    schedule: Schedule
    batch_size: int
    pass_rows: int  # the rows of a pass as the schedule counts it, even if later data is of another size
    metric: np.ndarray
    updates: int = 0
    rows_done: int = 0
    step_total: float = 0.0
    position: int = 0  # in the present epoch
    epoch_loss: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Sweep(Method):
    """Settings that all stochastic methods share.

    Parameters
    ----------
    step : float, optional
        By default it is set from the objective's curvature, and decays.
    schedule : callable, optional
        See `thalweg.methods.schedules`. A step that you give is constant by default.
    batch_size : int or float, optional
        A number of rows, or a share of them. None means 128, or fewer if that leaves under 16 batches.
    order : {"reshuffle", "shuffle-once", "replacement", "given"}
        How each epoch visits the rows.
    """

    step: float | None = None
    schedule: Schedule | None = None
    batch_size: int | float | None = 1
    order: Literal["reshuffle", "shuffle-once", "replacement", "given"] = "reshuffle"

    patience: ClassVar[int] = 10
    streams: ClassVar[bool] = True
    gradients_per_row: ClassVar[int] = 1

    def space(self) -> Space:
        space = {"step": STEPS, "hold": HOLDS}
        return space if self.batch_size == 1 else space | {"batch_size": BATCH_SHARES}

    def __post_init__(self) -> None:
        check_step(self.step)
        check_rows("batch_size", self.batch_size)
        if self.order not in _ORDERS:
            raise InputError(f"order must be one of {', '.join(_ORDERS)}, not {self.order!r}")
        if self.schedule is not None and not callable(self.schedule):
            raise InputError(f"schedule must be one of thalweg.methods.schedules, not {self.schedule!r}")

    def with_settings(self, settings: Mapping[str, Any], budget: float) -> Method:
        """Besides its fields it takes `hold`, the share of the budget before the step decays; at least a pass."""
        fields = dict(settings)
        if "hold" in fields:
            fields["schedule"] = HoldThenDecay(max(1.0, fields.pop("hold") * budget))
        return super().with_settings(fields, budget)

    # The parts that a recipe may replace.

    @property
    def rule(self) -> rules.Rule:
        return rules.plain

    @property
    def averages(self) -> bool:
        return False

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        """The rule's constants, each a number or an array over the updates numbered `counts` (from 1)."""
        return []

    def averaging(self, state: SweepState, counts: np.ndarray) -> np.ndarray:
        return np.empty(0)

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        return 1 / problem.smoothness(x, batch_size)

    def default_metric(self, problem: Problem) -> np.ndarray | None:
        return problem.metric()

    def default_schedule(self, hold: float) -> Schedule:
        """`hold` is the passes that it should take to get near the minimum."""
        return HoldThenDecay(hold)

    def end_epoch(self, problem: Problem, state: SweepState, value: float) -> None:
        state.estimate = value

    # The engine.

    def rows_per_batch(self, objective: Objective) -> int:
        return batch_rows(self.batch_size or objective.usual_batch, objective.n_rows or 1)

    def default_iterations(self, objective: Objective) -> int:
        n_rows = objective.n_rows or 1
        return max(200, 10_000 * self.rows_per_batch(objective) // n_rows)

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        batch_size = self.rows_per_batch(problem.objective)
        batches = -(-problem.n_rows // batch_size)
        decays = self.step is None and batches > 1  # with a single batch there is no noise to quieten
        hold = max(5, 500 / batches) * (5 if problem.objective.is_network else 1)
        metric = self.default_metric(problem) if self.step is None else None
        w = aligned_zeros(len(x), x.dtype)
        w[:] = x
        return SweepState(
            x=x if self.averages else w,
            w=w,
            slots=aligned_zeros((self.rule.slots, len(x)), x.dtype),
            step=self.step or self.default_step(problem, x, batch_size),
            schedule=self.schedule or (self.default_schedule(hold) if decays else Constant()),
            batch_size=batch_size,
            pass_rows=problem.n_rows,
            metric=np.empty(0, x.dtype) if metric is None else metric,
        )

    def carry_over(self, problem: Problem, state: SweepState) -> None:
        state.position, state.epoch_loss = 0, 0.0
        problem.objective.use_metric(state.metric if len(state.metric) else None)
        if self.step is None and problem.objective.smoothness(state.batch_size):  # these rows may be steeper
            state.step = min(state.step, self.default_step(problem, state.w, state.batch_size))

    def advance(self, problem: Problem, state: SweepState) -> None:
        problem.meter.require(min(state.batch_size, problem.n_rows - state.position) * self.gradients_per_row)
        order = self.row_order(problem, state)
        if "sweep" not in problem.scratch:
            problem.scratch["sweep"] = self.runner(problem, state)
        run, most_updates = problem.scratch["sweep"]
        while state.position < len(order):
            rows = order[state.position : state.position + most_updates * state.batch_size]
            affordable = (problem.meter.work_limit - problem.meter.work) / self.gradients_per_row
            if affordable < len(rows):
                rows = rows[: max(1, int(affordable) // state.batch_size) * state.batch_size]
            plan = self.plan(state, rows)
            problem.meter.charge(len(rows) * self.gradients_per_row, len(plan.steps) * self.gradients_per_row)
            state.epoch_loss += run(plan)
            state.position += len(rows)
            state.rows_done += len(rows)
            state.updates += len(plan.steps)
            state.step_total += plan.steps.sum()
            if not math.isfinite(state.epoch_loss):
                raise Stop(Status.DIVERGED)
        self.end_epoch(problem, state, state.epoch_loss / len(order) + problem.objective.penalty.value(state.w))
        state.position, state.epoch_loss = 0, 0.0

    def row_order(self, problem: Problem, state: SweepState) -> np.ndarray:
        epoch = state.iteration
        if self.order == "given":
            return np.arange(problem.n_rows)
        if self.order == "replacement":
            return problem.rng(epoch).integers(problem.n_rows, size=problem.n_rows)
        return shuffled(problem.n_rows, problem.rng(epoch if self.order == "reshuffle" else 0))

    def plan(self, state: SweepState, rows: np.ndarray) -> Plan:
        firsts = np.arange(0, len(rows), state.batch_size)
        counts = state.updates + 1 + np.arange(len(firsts))
        steps = state.step * np.asarray(state.schedule((state.rows_done + firsts) / state.pass_rows), float)
        columns = self.constants(state, counts, steps)
        constants = np.empty((len(steps), len(columns)), state.w.dtype)
        for position, column in enumerate(columns):
            constants[:, position] = column
        return Plan(rows, state.batch_size, steps, constants, self.averaging(state, counts), counts[:0])

    def runner(self, problem: Problem, state: SweepState) -> Runner:
        return runner_for(problem, self.rule, self.buffers(problem, state), self.plan(state, np.zeros(1, np.int64)))

    def buffers(self, problem: Problem, state: SweepState) -> Buffers:
        w, nothing = state.w, state.w[:0]
        penalty, average = problem.objective.penalty, state.x if self.averages else nothing
        return Buffers(
            w, w[None], state.slots, average, nothing, state.metric, penalty.table(len(w)), penalty.bounds(w)
        )
