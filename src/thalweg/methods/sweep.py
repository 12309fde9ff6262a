"""The sweep engine: rows in some order, a gradient per batch, an update rule, and averaging."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from thalweg.errors import InputError
from thalweg.kernels import rules
from thalweg.kernels.jit import pointer_to
from thalweg.kernels.sweep import Buffers, Plan, fused_sweep, sweep, update_for
from thalweg.kernels.threads import COST_BETWEEN_INTERRUPTS, new_barrier, run_team, team_size
from thalweg.kernels.views import DOTS, aligned_zeros
from thalweg.methods.base import Method, State, check_rows, check_step, rows_from
from thalweg.methods.schedules import Constant, HoldThenDecay, Schedule
from thalweg.problem import Problem
from thalweg.protocols import Compiled, Objective
from thalweg.result import Status, Stop

_COST_WORTH_A_MEMBER = 20_000  # per batch; a spinning barrier is far cheaper than waking a thread
_MOST_UPDATES_IN_A_PLAN = 1 << 16
_ORDERS = ("reshuffle", "shuffle-once", "replacement", "given")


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

    def __post_init__(self) -> None:
        check_step(self.step)
        check_rows("batch_size", self.batch_size)
        if self.order not in _ORDERS:
            raise InputError(f"order must be one of {', '.join(_ORDERS)}, not {self.order!r}")
        if self.schedule is not None and not callable(self.schedule):
            raise InputError(f"schedule must be one of thalweg.methods.schedules, not {self.schedule!r}")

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

    def default_schedule(self, batches: int) -> Schedule:
        return HoldThenDecay(max(5, 500 / batches))

    def end_epoch(self, state: SweepState, value: float) -> None:
        state.estimate = value

    # The engine.

    def rows_per_batch(self, n_rows: int) -> int:
        return rows_from(min(128, -(-n_rows // 16)) if self.batch_size is None else self.batch_size, n_rows)

    def default_iterations(self, objective: Objective) -> int:
        n_rows = objective.n_rows or 1
        return max(200, 10_000 * self.rows_per_batch(n_rows) // n_rows)

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        batch_size = self.rows_per_batch(problem.n_rows)
        batches = -(-problem.n_rows // batch_size)
        decays = self.step is None and batches > 1  # with a single batch there is no noise to quieten
        metric = self.default_metric(problem) if self.step is None else None
        w = aligned_zeros(len(x), x.dtype)
        w[:] = x
        return SweepState(
            x=x if self.averages else w,
            w=w,
            slots=aligned_zeros((self.rule.slots, len(x)), x.dtype),
            step=self.step or self.default_step(problem, x, batch_size),
            schedule=self.schedule or (self.default_schedule(batches) if decays else Constant()),
            batch_size=batch_size,
            pass_rows=problem.n_rows,
            metric=np.empty(0, x.dtype) if metric is None else metric,
        )

    def advance(self, problem: Problem, state: SweepState) -> None:
        problem.meter.require(min(state.batch_size, problem.n_rows - state.position))
        order = self.row_order(problem, state.iteration)
        if "sweep" not in problem.scratch:
            problem.scratch["sweep"] = self.runner(problem, state)
        run, most_updates = problem.scratch["sweep"]
        while state.position < len(order):
            rows = order[state.position : state.position + most_updates * state.batch_size]
            affordable = problem.meter.work_limit - problem.meter.work
            if affordable < len(rows):
                rows = rows[: max(1, int(affordable) // state.batch_size) * state.batch_size]
            plan = self._plan(state, rows)
            problem.meter.charge(len(rows), evaluations=len(plan.steps))
            state.epoch_loss += run(plan)
            state.position += len(rows)
            state.rows_done += len(rows)
            state.updates += len(plan.steps)
            state.step_total += plan.steps.sum()
            if not math.isfinite(state.epoch_loss):
                raise Stop(Status.DIVERGED)
        self.end_epoch(state, state.epoch_loss / len(order) + problem.objective.penalty.value(state.w))
        state.position, state.epoch_loss = 0, 0.0

    def row_order(self, problem: Problem, epoch: int) -> np.ndarray:
        if self.order == "given":
            return np.arange(problem.n_rows)
        if self.order == "replacement":
            return problem.rng(epoch).integers(problem.n_rows, size=problem.n_rows)
        return problem.rng(epoch if self.order == "reshuffle" else 0).permutation(problem.n_rows)

    def _plan(self, state: SweepState, rows: np.ndarray) -> Plan:
        firsts = np.arange(0, len(rows), state.batch_size)
        counts = state.updates + 1 + np.arange(len(firsts))
        steps = state.step * np.asarray(state.schedule((state.rows_done + firsts) / state.pass_rows), float)
        columns = self.constants(state, counts, steps)
        constants = np.empty((len(steps), len(columns)), state.w.dtype)
        for position, column in enumerate(columns):
            constants[:, position] = column
        return Plan(rows, state.batch_size, steps, constants, self.averaging(state, counts))

    def runner(self, problem: Problem, state: SweepState) -> tuple[Callable[[Plan], float], int]:
        """A function that carries out a plan, and how many updates it can make between interrupts."""
        objective, w, update = problem.objective, state.w, update_for(self.rule)
        batch_cost = objective.row_cost * state.batch_size if isinstance(objective, Compiled) else 0
        team = min(team_size(objective.threads, batch_cost, _COST_WORTH_A_MEMBER), -(-state.batch_size // DOTS))
        buffers = Buffers(
            w,
            gradients=aligned_zeros((team, len(w)), w.dtype),
            slots=state.slots,
            average=state.x if self.averages else w[:0],
            metric=state.metric,
            penalty=objective.penalty.table(len(w)),
        )
        if not isinstance(objective, Compiled):
            loop = sweep.py_func  # type: ignore[attr-defined]
            return lambda plan: loop(_accumulate, problem, update, buffers, plan, None, 0), 16

        contexts, example = objective.contexts(team), self._plan(state, np.zeros(1, np.int64))
        accumulate = pointer_to(objective.accumulate, contexts[0], w, example.rows, 1.0, w)
        most_updates = int(np.clip(COST_BETWEEN_INTERRUPTS // (batch_cost + 2 * len(w)), 1, _MOST_UPDATES_IN_A_PLAN))
        is_plain = self.rule is rules.plain and not (self.averages or objective.penalty.blocks or len(state.metric))
        if is_plain and state.batch_size == 1:
            return lambda plan: run_team(lambda _: fused_sweep(accumulate, contexts[0], w, plan), 1)[0], most_updates
        update = pointer_to(update, buffers, example, 0, 0)

        def run(plan: Plan) -> float:
            barrier = new_barrier()
            return sum(
                run_team(
                    lambda rank: sweep(accumulate, contexts[rank], update, buffers, plan, barrier, rank), team, barrier
                )
            )

        return run, most_updates


def _accumulate(problem: Problem, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
    """`Compiled.accumulate`, for any objective."""
    loss, gradient = problem.objective.loss_and_grad(w, rows if problem.objective.n_rows else None)
    out += scale * len(rows) * gradient
    return loss * len(rows)
