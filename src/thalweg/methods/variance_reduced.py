"""Stochastic methods that cancel their own noise, and so converge linearly with a constant step."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from thalweg.core.errors import check_count
from thalweg.core.problem import Problem
from thalweg.core.protocols import IsLinear, Objective
from thalweg.kernels import rules
from thalweg.kernels.runtime.views import aligned_zeros
from thalweg.kernels.sweep import Buffers, Plan
from thalweg.methods.base import batch_rows, check_memory, require_rows
from thalweg.methods.runners import runs_lazily
from thalweg.methods.schedules import Constant, Schedule
from thalweg.methods.spaces import STEPS, Space
from thalweg.methods.sweep import Sweep, SweepState

_EPOCHS_PER_TEST = 5  # the table's mean is stale, so a test of convergence needs a gradient of its own


@dataclass(frozen=True, kw_only=True)
class _VarianceReduced(Sweep):
    batch_size: int | float | None = None

    streams: ClassVar[bool] = False

    def space(self) -> Space:
        return {"step": STEPS}

    def check(self, objective: Objective) -> None:
        require_rows(self, objective, "lbfgs")

    def rows_per_batch(self, objective: Objective) -> int:
        if self.batch_size is None and isinstance(objective, IsLinear):
            return 1
        n_rows = objective.n_rows or 1
        return min(32, batch_rows(None, n_rows)) if self.batch_size is None else batch_rows(self.batch_size, n_rows)

    def default_iterations(self, objective: Objective) -> int:
        return 1000

    def default_schedule(self, hold: float) -> Schedule:
        return Constant()

    def default_step(self, problem: Problem, x: np.ndarray, batch_size: int) -> float:
        return super().default_step(problem, x, batch_size) / 2

    def is_lazy(self, objective: Objective) -> bool:
        has_metric = self.step is None and objective.metric() is not None
        return runs_lazily(objective, self.rule, self.rows_per_batch(objective), has_metric)

    def advance(self, problem: Problem, state: SweepState) -> None:
        state.point = None
        super().advance(problem, state)
        if state.point is not None:
            if state.search is None and state.point.value > state.last_value:  # a constant step must stay stable
                state.step = max(state.safe_step, state.step / 2)
            state.last_value = state.point.value


@dataclass(kw_only=True)
class _AnchoredState(SweepState):
    anchor: np.ndarray


@dataclass(frozen=True, kw_only=True)
class SVRG(_VarianceReduced):
    """w -= step (g_i(w) - g_i(u) + g(u)), where the anchor u is renewed after each epoch (Johnson and Zhang 2013).

    An iteration costs three passes. By default a batch is one row of a linear model, or up to 32 of any other.
    """

    @property
    def gradients_per_row(self) -> int:
        return 2

    @property
    def rule(self) -> rules.Rule:
        return rules.anchored

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        state = _AnchoredState(**vars(super().start(problem, x)), anchor=x.copy())
        self.end_epoch(problem, state, 0.0)
        return state

    def buffers(self, problem: Problem, state: Any) -> Buffers:
        return super().buffers(problem, state)._replace(anchor=state.anchor)

    def end_epoch(self, problem: Problem, state: Any, value: float) -> None:
        state.point = point = problem.evaluate(state.w.copy())
        state.anchor[:] = point.x
        state.estimate = point.value
        state.slots[0] = point.gradient
        problem.objective.penalty.add_l2(-point.x, state.slots[0])  # each step adds that of its own point


@dataclass(kw_only=True)
class _TableState(SweepState):
    grouping: np.ndarray  # the rows, batch after batch
    batch_of: np.ndarray  # each row's batch
    table: np.ndarray | None  # of a linear model; other tables are the slots after the first


@dataclass(frozen=True, kw_only=True)
class SAGA(_VarianceReduced):
    """w -= step (g_i - stored_i + mean of the stored gradients); then store g_i (Defazio et al. 2014).

    A linear model stores a number per row. Any other stores a gradient per fixed batch, of up to 32 rows by
    default, and is refused if that takes more than `max_bytes`.
    """

    max_bytes: int = 2 * 10**9

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_bytes", self.max_bytes)

    @property
    def rule(self) -> rules.Rule:
        return rules.saga

    def check(self, objective: Objective) -> None:
        super().check(objective)
        if not self.is_lazy(objective):
            batches = -(-(objective.n_rows or 1) // self.rows_per_batch(objective))
            size = batches * objective.n_parameters * objective.dtype.itemsize
            what = f"A table of {batches:,} gradients of {objective.n_parameters:,} parameters"
            check_memory(what, size, self.max_bytes, "Use 'svrg', which needs none, or a larger batch_size.")

    def draws_unevenly(self, objective: Objective) -> bool:
        return super().draws_unevenly(objective) and self.is_lazy(objective)

    def start(self, problem: Problem, x: np.ndarray) -> SweepState:
        objective = problem.objective
        n = problem.n_rows
        common = super().start(problem, x)
        grouping = problem.rng().permutation(n)
        table = None
        if isinstance(objective, IsLinear) and self.is_lazy(objective):
            table = np.zeros((n, objective.outputs), x.dtype)
        else:
            shape = (1 + -(-n // common.batch_size), len(x))
            device = objective.accelerator  # the table is far too large to go back and forth
            common.slots = device.zeros(*shape) if device else aligned_zeros(shape, x.dtype)
        batch_of = np.empty(n, np.int64)
        batch_of[grouping] = np.arange(n) // common.batch_size
        return _TableState(**vars(common), grouping=grouping, batch_of=batch_of, table=table)

    def row_order(self, problem: Problem, state: Any) -> np.ndarray:
        """Whole batches drawn with replacement, which SAG needs to be stable; a short one comes once, last."""
        size = state.batch_size
        full = problem.n_rows // state.batch_size
        rng = problem.rng(state.iteration + 1)
        rows = state.grouping if state.rates is None else state.drawn(rng)
        drawn = rows[: full * size].reshape(full, size)[rng.integers(full, size=full)]
        return np.concatenate([drawn.ravel(), state.grouping[full * size :]])

    def plan(self, state: Any, rows: np.ndarray) -> Plan:
        plan = super().plan(state, rows)
        batches = -(-state.pass_rows // state.batch_size)
        if short := len(rows) % state.batch_size:
            plan.constants[-1, 1] = short * batches / state.pass_rows
        return plan._replace(second_slots=1 + state.batch_of[rows[:: state.batch_size]])

    def constants(self, state: SweepState, counts: np.ndarray, steps: np.ndarray) -> list[Any]:
        batches = -(-state.pass_rows // state.batch_size)
        filled = 1 - (1 - 1 / batches) ** counts  # the share of the table that is expected to be filled by now
        return [1 / filled, state.batch_size * batches / state.pass_rows, 1 / batches]

    def end_epoch(self, problem: Problem, state: SweepState, value: float) -> None:
        if (state.iteration + 1) % _EPOCHS_PER_TEST == 0:
            state.point = problem.evaluate(state.w.copy())
        state.estimate = value


@dataclass(frozen=True, kw_only=True)
class SAG(SAGA):
    """Store g_i; then w -= step * the mean of the stored gradients (Le Roux et al. 2012). Memory as for `SAGA`."""

    @property
    def rule(self) -> rules.Rule:
        return rules.sag
