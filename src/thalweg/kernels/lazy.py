"""One-row steps on a linear model, each costing the row's non-zeros.

Every step also shrinks all weights (L2), may add a dense drift (SVRG, SAG, SAGA) and may enter an average. Those
are carried by scalars, and folded into the arrays now and then:

    weights = a u + b drift        average = p z + q u
"""

from typing import NamedTuple

import numpy as np

from thalweg.kernels.linear import BLOCK, Model, add_weights, differentiate, fetch_row, row_derivative, row_scores
from thalweg.kernels.runtime.jit import kernel, routine
from thalweg.kernels.runtime.threads import meet, share
from thalweg.kernels.runtime.views import span, width
from thalweg.kernels.sweep import Plan, shrunk

PLAIN, SVRG, SAG, SAGA = range(4)
_SMALLEST_SCALE = 1e-2  # below it, the folded form would lose digits
_LOOK_AHEAD = 4  # rows; a shuffled row is a cache miss


class Lazy(NamedTuple):
    kind: int
    w: np.ndarray  # u, then the intercepts, which are always up to date
    drift: np.ndarray  # the mean gradient: at the anchor, or of the table
    anchor: np.ndarray
    table: np.ndarray  # (rows, outputs): each row's last derivatives
    average: np.ndarray  # z, then the intercepts' average
    rates: np.ndarray  # how often each row is drawn, if not equally; the model's weights are divided by it
    l1: float
    l2: float
    l1_period: int  # steps between applications of the L1 shrinkage


@routine
def _fold(
    lazy: Lazy, start: int, stop: int, a: float, b: float, p: float, q: float, shrinkage: float, weight: float
) -> None:
    """`weight` is that of the last iterate in the average, which it entered before it was shrunk."""
    u, z = span(lazy.w, start, stop - start), span(lazy.average, start, stop - start)
    for i in range(len(u)):
        x = a * u[i] + b * span(lazy.drift, start, stop - start)[i] if lazy.kind != PLAIN else a * u[i]
        iterate = shrunk(x, shrinkage)
        if len(lazy.average):
            z[i] = p * z[i] + q * u[i] + weight * (iterate - x)
        u[i] = iterate


@kernel
def lazy_sweep(model: Model, lazy: Lazy, plan: Plan, team: int, barrier: np.ndarray, rank: int) -> float:
    """With a team, its members take turns at the steps and write to the weights without locks."""
    K, n, size = model.outputs, len(model.targets), model.features * model.outputs
    w, kind, errors, others = lazy.w, lazy.kind, model.scores, model.spare[BLOCK:]
    pending, inverse_n = 0, 1 / n
    start, stop = share(size, rank, team, width(w))
    a, b, p, q, shrinkage, loss, since_fold, turn = 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0, 0
    for t in range(len(plan.steps)):
        step, row = plan.steps[t], plan.rows[t]
        mine, turn = turn == rank, turn + 1 if turn + 1 < team else 0
        if mine:
            fetch_row(model, plan.rows, t + _LOOK_AHEAD * team, _LOOK_AHEAD * team)
            if kind == SVRG:
                row_scores(model, row, lazy.anchor, 1.0, lazy.anchor, 0.0)
                row_derivative(model, plan.rows[t : t + 1])
                for k in range(K):
                    others[k] = errors[k]
            row_scores(model, row, w, a, lazy.drift, b)
            if K == 1:
                model.spare[pending], model.spare_rows[pending] = errors[0], row
                pending += 1
            loss += row_derivative(model, plan.rows[t : t + 1])
            for k in range(K if kind != PLAIN else 0):
                old = others[k] if kind == SVRG else lazy.table[row, k]
                if kind != SVRG:
                    lazy.table[row, k] = errors[k]
                errors[k] -= old
        one_row = (lazy.rates[row] if len(lazy.rates) else 1.0) * inverse_n
        along_drift = step * plan.constants[t, 0] if kind == SAG else step
        along_row = along_drift * one_row if kind == SAG else step
        keep = max(1e-6, 1 - step * lazy.l2)
        a, b = keep * a, keep * b - (along_drift if kind != PLAIN else 0.0)
        weight = plan.averaging[t] if len(lazy.average) else 0.0
        if mine:
            into_table = one_row if kind >= SAG else 0.0
            change = -(along_row + b * into_table) / a  # u also makes up for the change in the drift
            add_weights(model, row, errors, 0, change, w, False)
            if kind >= SAG:
                add_weights(model, row, errors, 0, into_table, lazy.drift, False)
            if 0 < weight < 1 and q:
                add_weights(model, row, errors, 0, -change * q / p, lazy.average, False)
            for k in range(K if model.intercept else 0):
                w[size + k] -= along_row * errors[k] + (along_drift * lazy.drift[size + k] if kind != PLAIN else 0.0)
                if kind >= SAG:
                    lazy.drift[size + k] += into_table * errors[k]
                if weight:
                    lazy.average[size + k] += weight * (w[size + k] - lazy.average[size + k])
        p, q = (1 - weight) * p, (1 - weight) * q + weight * a
        shrinkage, since_fold = shrinkage + step * lazy.l1, since_fold + 1
        last = t + 1 == len(plan.steps)
        if pending == BLOCK or (last and pending):
            for r in range(pending):
                model.scores[r] = model.spare[r]
            loss, pending = loss + differentiate(model, model.spare_rows[:pending]), 0
        fading = not last and len(lazy.average) > 0 and p < _SMALLEST_SCALE and plan.averaging[t + 1] < 1
        if last or fading or a < _SMALLEST_SCALE or (shrinkage > 0 and since_fold >= lazy.l1_period):
            if not meet(barrier, team):
                break
            _fold(lazy, start, stop, a, b, p, q, shrinkage, weight)
            if not meet(barrier, team):
                break
            a, b, p, q, shrinkage, since_fold = 1.0, 0.0, 1.0, 0.0, 0.0, 0
    return loss
