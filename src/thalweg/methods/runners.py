"""The cheapest way to carry out a sweep's plan on a given objective."""

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.problem import Problem
from thalweg.core.protocols import Accelerator, Compiled, HasParts, IsLinear, Objective, Part
from thalweg.kernels import lazy, rules
from thalweg.kernels.algebra import add_scaled
from thalweg.kernels.runtime.jit import pointer_to, uncompiled
from thalweg.kernels.runtime.threads import COST_BETWEEN_INTERRUPTS, new_barrier, run_team, team_size
from thalweg.kernels.runtime.views import DOTS, aligned_zeros
from thalweg.kernels.sweep import Buffers, Plan, fused_sweep, sweep, update_for

_COST_WORTH_A_MEMBER = 20_000  # per batch; a spinning barrier is far cheaper than waking a thread
_COST_WORTH_A_PART = 5_000  # less again, since parts meet once and exchange no weights
# In one plan. Each takes about a tenth of a second, so that Ctrl-C and the clock are heard.
_MOST_UPDATES = 1 << 16
_UPDATES_ON_A_DEVICE = 500
INTERPRETED_UPDATES = 16
_WRITTEN = ("w", "slots", "average")  # the buffers that a sweep changes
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
        return _accelerated(objective.accelerator, rule, buffers)
    if isinstance(objective, IsLinear) and runs_lazily(objective, rule, example.batch_size, len(buffers.metric) > 0):
        return _lazy(objective, _LAZY_KINDS[rule], buffers, racers, table, rates)
    if not isinstance(objective, Compiled):
        return _interpreted(problem, rule, buffers)
    batch_cost = objective.row_cost * example.batch_size
    most_updates = updates_within(batch_cost + 2 * len(buffers.w))
    has_table = len(buffers.slots) > rule.slots
    team = min(team_size(objective.threads, batch_cost, _COST_WORTH_A_MEMBER), -(-example.batch_size // DOTS))
    if isinstance(objective, HasParts) and racers == 1 and not has_table:
        barrier = new_barrier()
        parts = objective.parts(team_size(objective.threads, batch_cost, _COST_WORTH_A_PART), barrier)
        if example.batch_size < DOTS or len(parts) >= max(2, team):
            return Runner(_by_parts(objective, rule, buffers, example, parts, barrier), most_updates)
    return Runner(_by_rows(objective, rule, buffers, example, team, racers), most_updates)


def updates_within(cost: float) -> int:
    return int(np.clip(COST_BETWEEN_INTERRUPTS // cost, 1, _MOST_UPDATES))


def _member(
    objective: Compiled, context: Any, rule: rules.Rule, buffers: Buffers, example: Plan
) -> Callable[..., float]:
    """One thread's loop, as a function of the plan, the barrier and its place in the team."""
    w = buffers.w
    accumulate = pointer_to(objective.kernel_for(example.batch_size), context, w, example.rows, 1.0, w)
    has_extras = len(buffers.average) or len(buffers.metric) or len(buffers.bounds) or buffers.penalty[:, 2:].any()
    if rule is rules.plain and example.batch_size == 1 and not has_extras:
        return lambda plan, barrier, place: fused_sweep(accumulate, context, w, plan)
    update = pointer_to(update_for(rule), buffers, example, 0, 0)
    return lambda plan, barrier, place: sweep(accumulate, context, update, buffers, plan, barrier, place)


def with_gradients(buffers: Buffers, team: int) -> Buffers:
    return buffers._replace(gradients=aligned_zeros((team, len(buffers.w)), buffers.w.dtype))


def _by_rows(
    objective: Compiled, rule: rules.Rule, buffers: Buffers, example: Plan, team: int, racers: int
) -> Callable[[Plan], float]:
    """A team shares out the rows of each batch; racers share out the steps."""
    contexts = objective.contexts(max(team, racers))
    own_buffers = [with_gradients(buffers, team) for _ in range(racers)]
    members = [
        _member(objective, contexts[rank], rule, own_buffers[rank % racers], example)
        for rank in range(max(team, racers))
    ]

    def run(plan: Plan) -> float:
        barrier = new_barrier()

        def member(rank: int) -> float:
            if racers > 1:
                return members[rank](plan.turns(rank, racers), barrier, 0)
            return members[rank](plan, barrier, rank)

        with objective.running():
            return sum(run_team(member, len(members), barrier))

    return run


def _by_parts(
    objective: Compiled, rule: rules.Rule, whole: Buffers, example: Plan, parts: list[Part], barrier: np.ndarray
) -> Callable[[Plan], float]:
    """Each thread trains its own part of the weights, which is copied out and back once for a whole plan."""
    own_buffers = [_buffers_of(part, whole) for part in parts]
    members = []
    written = []
    read = []
    for part, own in zip(parts, own_buffers, strict=True):
        members.append(_member(objective, part.context, rule, own, example))
        written.append(_pairs(part, whole, own, _WRITTEN))
        read.append(_pairs(part, whole, own, (*_WRITTEN, "anchor", "metric", "bounds")))

    def run(plan: Plan) -> float:
        def member(rank: int) -> float:
            for there, here in read[rank]:
                here[...] = there
            return members[rank](plan, barrier, 0)

        barrier.fill(0)
        losses = run_team(member, len(parts), barrier)
        for there, here in chain(*written):  # only now, so that Ctrl-C leaves no part ahead of another
            there[...] = here
        return losses[0]

    return run


def _buffers_of(part: Part, whole: Buffers) -> Buffers:
    def like(array: np.ndarray) -> np.ndarray:
        vectors = array.shape[-1] // len(whole.w)
        return aligned_zeros((*array.shape[:-1], vectors * part.size), array.dtype)

    return Buffers(*map(like, whole))._replace(penalty=part.penalty)


def _pairs(part: Part, whole: Buffers, own: Buffers, names: tuple[str, ...]) -> list[Any]:
    pairs = []
    for name in names:
        vectors = getattr(whole, name).reshape(-1, len(whole.w))
        own_vectors = getattr(own, name).reshape(-1, part.size)
        for vector, own_vector in zip(vectors, own_vectors, strict=True):
            pairs += part.pairs(vector, own_vector)
    return pairs


def interpreted_accumulate(objective: Objective, compares_gradients: bool) -> Callable[..., float]:
    """The kernel of `Compiled`, for any objective. A method that compares gradients needs one fixed function."""
    evaluate = objective.loss_and_grad if compares_gradients else objective.training_loss_and_grad

    def accumulate(_: None, w: np.ndarray, rows: np.ndarray, scale: float, out: np.ndarray) -> float:
        loss, gradient = evaluate(w, rows if objective.n_rows else None)
        add_scaled(out, scale * len(rows), objective.checked_point(gradient), out)
        return loss * len(rows)

    return accumulate


def _interpreted(problem: Problem, rule: rules.Rule, buffers: Buffers) -> Runner:
    accumulate = interpreted_accumulate(problem.objective, rule in (rules.anchored, rules.sag, rules.saga))
    loop = uncompiled(sweep)
    update = update_for(rule)
    own = with_gradients(buffers, 1)
    return Runner(lambda plan: loop(accumulate, None, update, own, plan, None, 0), INTERPRETED_UPDATES)


def _accelerated(device: Accelerator, rule: rules.Rule, host: Buffers) -> Runner:
    """The same loop and rule on tensors. What the host holds goes to the device and back once for a whole plan."""
    loop = uncompiled(sweep)
    update = device.update_for(rule)
    gradients = device.zeros(1, len(host.w))

    def run(plan: Plan) -> float:
        there = Buffers(*map(device.tensor, host._replace(gradients=gradients)))
        loop(device.accumulate, None, update, there, plan._replace(rows=device.tensor(plan.rows)), None, 0)
        for name in _WRITTEN:
            array = getattr(host, name)
            tensor = getattr(there, name)
            if array is not tensor:
                array[...] = tensor.cpu().numpy()
        return device.take_loss()

    return Runner(run, _UPDATES_ON_A_DEVICE)


def _lazy(
    objective: IsLinear, kind: int, buffers: Buffers, racers: int, table: np.ndarray | None, rates: np.ndarray | None
) -> Runner:
    w = buffers.w
    _, _, l1, l2 = buffers.penalty[0]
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

    return Runner(run, updates_within(2 * objective.row_cost + (len(w) / period if l1 else 0)))
