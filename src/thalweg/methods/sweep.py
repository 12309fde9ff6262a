"""The sweep engine: rows in some order, a gradient per batch, an update rule, and averaging."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from thalweg.core.errors import InputError, check_range
from thalweg.core.problem import Problem
from thalweg.core.protocols import IsLinear, Objective
from thalweg.core.result import Status, Stop
from thalweg.kernels import rules
from thalweg.kernels.runtime.views import aligned_zeros
from thalweg.kernels.sweep import Buffers, Plan
from thalweg.methods.base import Method, State, batch_rows, check_rows, check_step
from thalweg.methods.runners import Runner, runner_for
from thalweg.methods.schedules import Constant, HoldThenDecay, Schedule
from thalweg.methods.spaces import BATCH_SHARES, HOLDS, STEPS, Space
from thalweg.methods.step_search import Fallback, StepSearch

_DECAYED = 0.5  # of the first step; enough to show whether the noise was what held a run back
_SOON = 8  # times the passes so far; it bounds what waiting for the decay can cost
_ORDERS = ("reshuffle", "shuffle-once", "replacement", "given")
_ROWS_IN_A_WINDOW = 1 << 20  # its packed rows stay in memory while it is gone through
_ROWS_IN_A_RUN = 1 << 9  # a page or more of a mapped file
_UNEVEN = 8  # the steepest row over the mean
_MOST_RETREATS = 10  # together they leave a millionth of the step
_STEP_AFTER_A_RETREAT = 0.25  # undoes an epoch's largest growth
_ROOM_AT_THE_START = 2  # times its value; from a good start, noise alone may add that much


def shuffled(n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Past two million rows: runs of rows at random, mixed within windows, so that a mapped file is read in pages."""
    if n_rows <= 2 * _ROWS_IN_A_WINDOW:
        return rng.permutation(n_rows)
    starts = _ROWS_IN_A_RUN * rng.permutation(-(-n_rows // _ROWS_IN_A_RUN))
    order = np.empty(n_rows, np.int64)
    done = 0
    for window in np.array_split(starts, n_rows // _ROWS_IN_A_WINDOW):
        rows = (window[:, None] + np.arange(_ROWS_IN_A_RUN)).ravel()
        rows = rng.permutation(rows[rows < n_rows])
        order[done : done + len(rows)] = rows
        done = done + len(rows)
    return order


@dataclass(kw_only=True)
class SweepState(State):
    w: np.ndarray  # the iterate; `x` is the same array, or the average
    slots: np.ndarray
    step: float
    safe_step: float  # the one that it started from
    schedule: Schedule
    batch_size: int
    pass_rows: int  # the rows of a pass as the schedule counts it, even if later data is of another size
    metric: np.ndarray
    updates: int = 0
    rows_done: int = 0
    step_total: float = 0.0
    position: int = 0  # in the present epoch
    epoch_loss: float = 0.0
    rates: np.ndarray | None = None  # how often each row comes up in an epoch, if not once
    search: StepSearch | None = None  # while the step is being found
    fallback: Fallback | None = None  # for a default step
    last_value: float = math.inf  # on all rows, for a method that evaluates that
    is_adapted: bool = False  # to the present epoch, which the budget may yet cut short

    @property
    def is_about_to_decay(self) -> bool:
        passes = self.rows_done / self.pass_rows
        now, soon = self.schedule(np.array([passes, _SOON * passes]))
        return bool(soon <= _DECAYED < now)

    def drawn(self, rng: np.random.Generator) -> np.ndarray:
        """An epoch's worth of rows, each as near to its rate as can be."""
        assert self.rates is not None
        ends = np.cumsum(self.rates, dtype=float)
        return np.searchsorted(ends[:-1], (np.arange(len(ends)) + rng.random()) * (ends[-1] / len(ends)))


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
            check_range("hold", fields["hold"], 0, ends="[)")
            fields["schedule"] = HoldThenDecay(max(1.0, fields.pop("hold") * budget))
        return super().with_settings(fields, budget)

    @property
    def chooses_its_step(self) -> bool:
        return self.step is None

    # The parts that a recipe may replace.

    def searches_its_step(self, objective: Objective) -> bool:
        """A network's first epochs say little of the step that its later ones can stand."""
        return not objective.is_network

    def draws_unevenly(self, objective: Objective) -> bool:
        return self.step is None and self.order == "reshuffle"

    @property
    def rule(self) -> rules.Rule:
        return rules.plain

    @property
    def gradients_per_row(self) -> int:
        """At most."""
        return 1

    def work(self, plan: Plan) -> tuple[int, int]:
        """The gradients of rows that a plan takes, and of batches."""
        return len(plan.rows) * self.gradients_per_row, len(plan.steps) * self.gradients_per_row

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

    def racers(self, objective: Objective) -> int:
        return 1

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
        is_noisy = self.step is None and batches > 1  # with a single batch there is no noise to quieten
        searches = is_noisy and self.schedule is None and self.searches_its_step(problem.objective)
        hold = max(5, 500 / batches) * (5 if problem.objective.is_network else 1)
        metric = self.default_metric(problem) if self.step is None else None
        rates, evened = self._evened(problem)
        step = self.step or self.default_step(evened, x, batch_size)
        w = aligned_zeros(len(x), x.dtype)
        w[:] = x
        return SweepState(
            x=x if self.averages else w,
            w=w,
            slots=aligned_zeros((self.rule.slots, len(x)), x.dtype),
            step=step,
            safe_step=step,
            schedule=self.schedule or (self.default_schedule(hold) if is_noisy and not searches else Constant()),
            batch_size=batch_size,
            pass_rows=problem.n_rows,
            metric=np.empty(0, x.dtype) if metric is None else metric,
            rates=rates,
            search=StepSearch.start(problem, x) if searches else None,
            fallback=Fallback(x.copy(), x.copy()) if is_noisy else None,
        )

    def _evened(self, problem: Problem) -> tuple[np.ndarray | None, Problem]:
        """Steep rows are drawn more often and weigh less, so they do not set the step (Xiao and Zhang 2014)."""
        objective = problem.objective
        if not (isinstance(objective, IsLinear) and self.draws_unevenly(objective)):
            return None, problem
        curvatures = objective.row_curvatures() + objective.penalty.largest_l2
        if curvatures.max() <= _UNEVEN * curvatures.mean():
            return None, problem
        rates = ((1 + curvatures / curvatures.mean()) / 2).astype(objective.dtype)
        return rates, replace(problem, objective=objective.reweighted(1 / rates))

    def carry_over(self, problem: Problem, state: SweepState) -> None:
        state.position = 0
        state.epoch_loss = 0.0
        state.fallback = state.fallback and Fallback(state.w.copy(), state.w.copy())
        problem.objective.use_metric(state.metric if len(state.metric) else None)
        state.rates, evened = self._evened(problem)
        if state.search is not None:
            state.search = StepSearch.start(problem, state.w, state.search.epochs)
        if self.step is None and problem.objective.smoothness(state.batch_size):  # these rows may be steeper
            safe = self.default_step(evened, state.w, state.batch_size)
            state.step, state.safe_step = state.step * min(1, safe / state.safe_step), min(safe, state.safe_step)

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
            problem.meter.charge(*self.work(plan))
            state.epoch_loss += run(plan)
            state.position += len(rows)
            state.rows_done += len(rows)
            state.updates += len(plan.steps)
            state.step_total += plan.steps.sum()
            if not math.isfinite(state.epoch_loss):
                state.position = len(order)
        value = state.epoch_loss / len(order) + problem.objective.penalty.value(state.w)
        if state.fallback is None and not math.isfinite(value):
            raise Stop(Status.DIVERGED)
        self._adapt(problem, state, value)
        self.end_epoch(problem, state, value if math.isfinite(value) else state.estimate or 0.0)
        state.position = 0
        state.epoch_loss = 0.0
        state.is_adapted = False

    def _adapt(self, problem: Problem, state: SweepState, value: float) -> None:
        search = state.search
        fallback = state.fallback
        if fallback is None or state.is_adapted:
            return
        end = search and problem.restricted_to(search.rows).evaluate(state.w.copy())
        if search and not search.epochs:
            fallback.ceiling = search.last.value + _ROOM_AT_THE_START * abs(search.last.value)
        if not fallback.goes_well(value) or (end and not fallback.goes_well(end.value)):
            self._retreat(state, fallback)
        else:
            fallback.move_on(state.w, value)
            if search and end:
                factor, is_over = search.factor(end)
                state.step = max(state.safe_step, state.step * factor)
                state.search = None if is_over else search
        if search and not state.search:
            state.schedule = self.default_schedule(state.rows_done / state.pass_rows)
        state.is_adapted = True

    def _retreat(self, state: SweepState, fallback: Fallback) -> None:
        if fallback.retreats == _MOST_RETREATS:
            raise Stop(Status.DIVERGED)
        fallback.retreats += 1
        state.w[:] = state.x[:] = fallback.next_w[:] = fallback.w
        for memory in (state.slots, getattr(state, "table", None)):
            if memory is not None:
                memory[...] = 0
        state.step *= _STEP_AFTER_A_RETREAT
        state.safe_step = min(state.safe_step, state.step)
        state.search = None

    def row_order(self, problem: Problem, state: SweepState) -> np.ndarray:
        epoch = state.iteration
        if self.order == "given":
            return np.arange(problem.n_rows)
        if self.order == "replacement":
            return problem.rng(epoch).integers(problem.n_rows, size=problem.n_rows)
        order = shuffled(problem.n_rows, problem.rng(epoch if self.order == "reshuffle" else 0))
        return order if state.rates is None else state.drawn(problem.rng(epoch, 3))[order]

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
        example = self.plan(state, np.zeros(1, np.int64))
        table = getattr(state, "table", None)
        buffers = self.buffers(problem, state)
        racers = self.racers(problem.objective)
        return runner_for(problem, self.rule, buffers, example, racers, table, state.rates)

    def buffers(self, problem: Problem, state: SweepState) -> Buffers:
        w = state.w
        nothing = state.w[:0]
        penalty = problem.objective.penalty
        average = state.x if self.averages else nothing
        return Buffers(
            w, w[None], state.slots, average, nothing, state.metric, penalty.table(len(w)), penalty.bounds(w)
        )
