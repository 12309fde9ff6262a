"""Seconds of training until the test likelihood of the 2011 NADE is reached, and for a whole default fit.

Scoring the test rows is off every clock. A peer is stopped once it has settled both questions, so ">" is a lower
bound; "never" means that its early stop came first.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import peers
import torch
from common import REAL_SETS, geometric_mean, header, number, row, timed
from paper import PUBLISHED

import thalweg as tw
from thalweg.fitting.session import Session

_PATIENCE = 5
_ENOUGH = 12  # times our time to the target


def batch_size(train):
    return 32 if len(train) < 3000 else 128


def jax_nade(train):
    """Plain NADE-500 with Adam and averaged weights. Yields a scorer after every part of an epoch."""
    objective, rng, size = tw.objectives.NADE(train, 500), np.random.default_rng(0), batch_size(train)
    weights = tuple(jnp.array(objective.split(objective.initial_point(0))[name]) for name in "WVbc")

    @jax.jit(donate_argnums=0)
    def step(state, x, t):
        gradients = peers.jax_loss_and_grad(state[0], x.T.astype(jnp.float32))[1]

        def adam(w, mean, square, average, g):
            mean, square = 0.9 * mean + 0.1 * g / size, 0.99 * square + 0.01 * (g / size) ** 2
            w = w - 0.005 * (mean / (1 - 0.9**t) / (jnp.sqrt(square / (1 - 0.99**t)) + 1e-8) + 0.01 * w)
            return w, mean, square, average + jnp.maximum(size / len(train) / 2, 5 / (t + 4)) * (w - average)

        return tuple(zip(*map(adam, *state, gradients), strict=True))

    def fresh():
        return tuple(tuple(w * keep for w in weights) for keep in (1, 0, 0, 1))

    step(fresh(), train[:size], 1.0)
    state, t = fresh(), 0.0
    yield None
    while True:
        for rows in rng.permutation(len(train))[: len(train) // size * size].reshape(-1, size):
            state = step(state, train[rows], t := t + 1)
        w = np.concatenate([np.ravel(part) for part in state[3]])
        yield lambda X, w=w: objective.on(X).value(w)  # our kernel, which spares the peer the cost of validating


def torch_made(train):
    """MADE (Germain et al. 2015) with 500 ReLU units, direct weights, AdamW and averaged weights."""
    torch.manual_seed(0)
    X, D, size = torch.tensor(train, dtype=torch.float32), train.shape[1], batch_size(train)
    degrees, columns = torch.arange(500) * (D - 1) // 500, torch.arange(D)
    masks = [
        (columns[:, None] <= degrees).float(),
        (degrees[:, None] < columns).float(),
        (columns[:, None] < columns).float(),
    ]
    start = [
        torch.randn(D, 500) / D**0.5,
        torch.randn(500, D) / 500,
        torch.zeros(D, D),
        torch.zeros(500),
        torch.logit(X.mean(0), 1 / len(X)),
    ]
    weights, average = [w.clone().requires_grad_() for w in start], start
    optimiser, t = torch.optim.AdamW(weights, 0.003, (0.9, 0.99), weight_decay=0.1, fused=True), 0

    def loss(parameters, x):
        (W, V, U), (c, b) = map(torch.mul, parameters[:3], masks), parameters[3:]
        logits = torch.addmm(torch.addmm(b, x, U), torch.addmm(c, x, W).relu(), V)
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, x, reduction="sum") / len(x)

    loss(weights, X[:size]).backward()
    yield None
    while True:
        for rows in torch.randperm(len(X)).split(size):
            optimiser.zero_grad()
            loss(weights, X[rows]).backward()
            optimiser.step()
            with torch.no_grad():
                torch._foreach_lerp_(average, weights, max(size / len(X) / 2, 5 / ((t := t + 1) + 4)))
        yield lambda rows: loss(average, torch.tensor(rows, dtype=torch.float32)).item()


def race_peer(epochs, valid, test, target, target_limit, fit_limit):
    """Seconds to the target, seconds in all, and whether it was its own early stop that ended it."""
    next(epochs)
    clock, reached, losses = 0.0, np.inf, []
    while clock < fit_limit or (clock < target_limit and reached == np.inf):
        seconds, score = timed(lambda: next(epochs))
        clock, losses = clock + seconds, [*losses, score(valid)]
        if reached == np.inf and losses[-1] == min(losses) and score(test) <= target:
            reached = clock
        if len(losses) - 1 - np.argmin(losses) >= _PATIENCE:
            return reached, clock, True
    return reached, clock, False


def our_time_to(target, train, valid, test):
    """The wall clock of a quick fit, set-up and validation included, until its best weights reach the target."""
    run, paused, reached = Session.minimize, 0.0, np.inf
    coded = test ^ (2 * train.sum(axis=0) > len(train))

    def watched(session, label, objective, *arguments, watch, **options):
        def also_test(iterate):
            nonlocal paused, reached
            now = time.perf_counter()
            if objective.on(coded).value(iterate.x) - objective.penalty.value(iterate.x.copy()) <= target:
                reached = min(reached, now - start - paused)
            paused += time.perf_counter() - now
            return watch(iterate) or reached < np.inf

        return run(session, label, objective, *arguments, watch=also_test, **options)

    Session.minimize = watched
    try:
        start = time.perf_counter()
        tw.NADE(effort="quick", refit=False, random_state=0).fit(train, X_val=valid)
    finally:
        Session.minimize = run
    return reached


def run(sets=REAL_SETS):
    tw.NADE(max_passes=1).fit(np.eye(30))
    header("Data", "To the target: thalweg", "JAX NADE", "PyTorch MADE", "Ratio", "Whole fit: thalweg", "JAX NADE")
    ratios = []
    for name in sets:
        (train, valid, test), target = tw.datasets.load(name), PUBLISHED[name][0]
        ours = our_time_to(target, train, valid, test)
        whole = timed(lambda: tw.NADE(random_state=0).fit(train, X_val=valid))[0]
        made = race_peer(torch_made(train), valid, test, target, _ENOUGH * ours, 0)
        nade = race_peer(jax_nade(train), valid, test, target, min(made[0], _ENOUGH * ours), whole)
        shown = [
            number(at) if at < np.inf else "never" if stopped else f"> {number(clock)}"
            for at, clock, stopped in (nade, made)
        ]
        ratios.append(min(nade[0], made[0], _ENOUGH * ours) / ours)
        row(
            name,
            ours,
            *shown,
            "> " * (ratios[-1] >= _ENOUGH - 1e-9) + number(ratios[-1]),
            whole,
            "> " * (not nade[2]) + number(nade[1]),
        )
    row("geometric mean", "", "", "", geometric_mean(ratios), "", "")
