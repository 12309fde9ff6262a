"""The cheapest way to carry out a sweep's plan on a given objective."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.problem import Problem
from thalweg.core.protocols import Compiled, IsLinear, Objective
from thalweg.kernels import lazy, rules
from thalweg.kernels.algebra import add_scaled
from thalweg.kernels.runtime.jit import pointer_to
from thalweg.kernels.runtime.threads import COST_BETWEEN_INTERRUPTS, new_barrier, run_team, team_size
from thalweg.kernels.runtime.views import DOTS, aligned_zeros
from thalweg.kernels.sweep import Buffers, Plan, fused_sweep, shrunk, sweep, update_for

_COST_WORTH_A_MEMBER = 20_000  # per batch; a spinning barrier is far cheaper than waking a thread
_MOST_UPDATES, _UPDATES_ON_A_DEVICE = 1 << 16, 500
_LAZY_KINDS = {rules.plain: lazy.PLAIN, rules.anchored: lazy.SVRG, rules.sag: lazy.SAG, rules.saga: lazy.SAGA}


class Runner(NamedTuple):
    run: Callable[[Plan], float]  # returns the sum of the rows' losses
    most_updates: int  # in one plan, so that Ctrl-C and the clock are heard


def runs_lazily(objective: Objective, rule: rules.Rule, batch_size: int, has_metric: bool) -> bool:
    is_plain = not has_metric and objective.penalty.box is None
    return isinstance(objective, IsLinear) and rule in _LAZY_KINDS and batch_size == 1 and is_plain


def runner_for(
    problem: Problem,
    rule: rules.Rule,
    buffers: Buffers,
    example: Plan,
    racers: int = 1,
    table: np.ndarray | None = None,
    rates: np.ndarray | None = None,
) -> Runner:
    """`racers` threads take turns at the steps of a one-row plan, without waiting for each other.

    `rates` are for a linear model: how often each row comes up in an epoch, on average.
    """
    objective = problem.objective
    if rates is not None and isinstance(objective, IsLinear):
        objective = objective.reweighted(1 / rates)
    if objective.accelerator:
        return _accelerated(objective, rule, buffers)
    if isinstance(objective, IsLinear) and runs_lazily(objective, rule, example.batch_size, len(buffers.metric) > 0):
        return _lazy(objective, _LAZY_KINDS[rule], buffers, racers, table, rates)
    if not isinstance(objective, Compiled):
        return _interpreted(problem, rule, buffers)
    w, batch_cost = buffers.w, objective.row_cost * example.batch_size
    team = min(team_size(objective.threads, batch_cost, _COST_WORTH_A_MEMBER), -(-example.batch_size // DOTS))
    contexts = objective.contexts(max(team, racers))
    accumulate = pointer_to(objective.accumulate, contexts[0], w, example.rows, 1.0, w)
    has_extras = len(buffers.average) or len(buffers.metric) or len(buffers.bounds) or buffers.penalty[:, 2:].any()
    fused = rule is rules.plain and example.batch_size == 1 and not has_extras
    own = [] if fused else [buffers._replace(gradients=aligned_zeros((team, len(w)), w.dtype)) for _ in range(racers)]
    update = None if fused else pointer_to(update_for(rule), own[0], example, 0, 0)

    def run(plan: Plan) -> float:
        barrier = new_barrier()

        def member(rank: int) -> float:
            part, racer, place = (plan.turns(rank, racers), rank, 0) if racers > 1 else (plan, 0, rank)
            if update is None:
                return fused_sweep(accumulate, contexts[rank], w, part)
            return sweep(accumulate, contexts[rank], update, own[racer], part, barrier, place)

        with objective.running():
            return sum(run_team(member, max(team, racers), barrier))

    return Runner(run, _updates_within(batch_cost + 2 * len(w)))


def _updates_within(cost: float) -> int:
    return int(np.clip(COST_BETWEEN_INTERRUPTS // cost, 1, _MOST_UPDATES))


def _interpreted(problem: Problem, rule: rules.Rule, buffers: Buffers) -> Runner:
    objective, loop = problem.objective, sweep.py_func  # type: ignore[attr-defined]
    buffers = buffers._replace(gradients=aligned_zeros((1, len(buffers.w)), buffers.w.dtype))

    compares_gradients = rule in (rules.anchored, rules.sag, rules.saga)  # and so needs one fixed function
    evaluate = objective.loss_and_grad if compares_gradients else objective.training_loss_and_grad

    def accumulate(_: None, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
        loss, gradient = evaluate(w, rows if objective.n_rows else None)
        add_scaled(out, scale * len(rows), objective.checked_point(gradient), out)
        return loss * len(rows)

    return Runner(lambda plan: loop(accumulate, None, update_for(rule), buffers, plan, None, 0), 16)


def _accelerated(objective: Objective, rule: rules.Rule, host: Buffers) -> Runner:
    """The same loop and rule on tensors. The state goes to the device and back once for a whole plan."""
    loop = sweep.py_func  # type: ignore[attr-defined]
    device: Any = objective.accelerator
    l1, l2 = (device.tensor(part.astype(host.w.dtype)) for part in objective.penalty.strengths(len(host.w)))

    def update(buffers: Any, plan: Plan, k: int, rank: int) -> None:
        w, second = buffers.w, plan.second_slots[k] if len(plan.second_slots) else 1
        slots = [buffers.slots[row] if rule.slots > number else w for number, row in enumerate((0, second))]
        step = float(plan.steps[k]) * (buffers.metric if len(buffers.metric) else 1)
        change, gain, *news = rule.apply(w, buffers.gradients[0] + l2 * w, *slots, step, plan.constants[k].tolist())
        for slot, new in list(zip(slots, news, strict=True))[: rule.slots]:
            slot.copy_(new)
        w.copy_(shrunk(w + change, l1 * gain) if objective.penalty.has_l1 else w + change)
        if len(buffers.bounds):
            w.clamp_(*buffers.bounds.view(2, -1))
        buffers.gradients.zero_()
        if len(buffers.average):
            buffers.average.lerp_(w, float(plan.averaging[k]))

    def run(plan: Plan) -> float:
        there: Any = Buffers(*map(device.tensor, host._replace(gradients=np.zeros_like(host.w)[None])))
        accumulate = objective.accelerator.accumulate  # type: ignore[union-attr]
        loss = float(loop(accumulate, None, update, there, plan._replace(rows=device.tensor(plan.rows)), None, 0))
        for name in ("w", "slots", "average"):
            getattr(host, name)[...] = getattr(there, name).cpu().numpy()
        return loss

    return Runner(run, _UPDATES_ON_A_DEVICE)


def _lazy(
    objective: IsLinear, kind: int, buffers: Buffers, racers: int, table: np.ndarray | None, rates: np.ndarray | None
) -> Runner:
    w, (_, _, l1, l2) = buffers.w, buffers.penalty[0]
    # Shrinking every weight at every step would cost the whole width. Plain SGD can put it off; the methods
    # that converge exactly cannot.
    period = max(1, round(objective.features / max(1, objective.entries_per_row))) if kind == lazy.PLAIN else 1
    drift = w[:0] if kind == lazy.PLAIN else buffers.slots[0]
    table = np.empty((0, 0), w.dtype) if table is None else table
    arrays = lazy.Lazy(
        kind,
        w,
        drift,
        buffers.anchor,
        table,
        buffers.average,
        w[:0] if rates is None else rates,
        float(l1),
        float(l2),
        period,
    )
    models = objective.contexts(racers)

    def run(plan: Plan) -> float:
        barrier = new_barrier()
        return sum(
            run_team(lambda rank: lazy.lazy_sweep(models[rank], arrays, plan, racers, barrier, rank), racers, barrier)
        )

    return Runner(run, _updates_within(2 * objective.row_cost + (len(w) / period if l1 else 0)))
