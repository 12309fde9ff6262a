"""Fitting Boltzmann machines by persistent contrastive divergence, and stacking them."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from thalweg.core.penalty import Penalty, Term
from thalweg.core.protocols import Rows
from thalweg.core.result import Iterate, Result, Status
from thalweg.densities.boltzmann import BeliefNetwork, Boltzmann
from thalweg.densities.boltzmann.annealing import annealed_log_partition
from thalweg.densities.boltzmann.machine import Machine, drawn_from, log_states, new_chains, normalised
from thalweg.densities.boltzmann.summing import can_sum, with_hidden_means
from thalweg.fitting.session import Session
from thalweg.kernels.bits import pack_rows
from thalweg.kernels.boltzmann import chains
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.methods import Adam
from thalweg.methods.schedules import Cosine
from thalweg.objectives.compiled import KernelObjective
from thalweg.rows.packed import BitRows, Variables, blocks

# Chosen on the validation rows of eight tables.
_BATCH_SIZE = 128
_STEP = 0.06  # up to `_USUAL_WEIGHTS`; a larger machine's chains need a smaller one to keep up
_USUAL_WEIGHTS = 30_000
_L2 = 0.5  # on the sum of the rows' losses
_START_SPREAD = 1.0  # of a visible logit
_SPARE_SPREAD = 1e-4  # of the weights of units that are to have no effect yet
_HIDDEN_CENTRING = 0.5  # of even chances, since trained units are mostly off
_GIBBS_STEPS = 5
_UPDATES = 4000  # or `_PASSES`, if that is more
_PASSES = 50
_MOST_PASSES = 400
_MOST_ROWS_VISITED = 1e7  # minutes of work
_LOOKS = 8  # at the validation loss; each needs the partition function
_PATIENCE = 2
_CELLS_FOR_MEANS = 4_000_000  # of the hidden units; more rows would hardly change them
_STEPS_TO_LOOK = 300  # of annealing: an error of about a nat on images
_STEPS_TO_REPORT = 10_000  # about a twentieth of that
_STEPS_AFTER_A_HALT = 1000

# Small, wide tables did best on validation at 8 to 60 times the usual penalty. Two growths span that.
_L2_GROWTH = 8
_MOST_GROWTHS = 2


class MachineSettings(NamedTuple):
    hidden: Variables
    are_trees: bool
    gibbs_steps: int | None
    max_passes: float | None
    start: Machine | None = None
    l2: float = _L2


class ContrastiveDivergence(KernelObjective):
    """Its gradient is that of the negative log-likelihood, as the chains estimate it. Its value is not known."""

    dtype = np.dtype(np.float32)

    def __init__(self, rows: BitRows, settings: MachineSettings, copies: int, seed: int, threads: int) -> None:
        """An epoch goes through so many `copies` of the rows."""
        self.rows = rows
        self.visible = rows.variables()
        self.hidden = settings.hidden
        self.are_trees = settings.are_trees
        self.gibbs_steps = settings.gibbs_steps or _GIBBS_STEPS
        self.n_weights = self.visible.bits * self.hidden.bits
        self.n_parameters = self.n_weights + self.visible.bits + self.hidden.bits
        self.n_rows = copies * len(rows)
        self.threads = threads
        self.row_cost = (1 + self.gibbs_steps) * (300 + self.n_parameters / 20)
        self.penalty = Penalty.of(Term(0, self.n_weights, l2=settings.l2 / len(rows)))
        self._start = settings.start
        self._rng = np.random.default_rng([seed, 8])
        self._visible_centres = rows.ones() / len(rows)
        self._hidden_centres = _HIDDEN_CENTRING * self._even_chances()

    def _even_chances(self) -> np.ndarray:
        """Of each hidden unit, if every state is as likely. A tree's node j is in as many paths as j's lowest bit."""
        layer = self.hidden
        numbers = 1 + np.arange(layer.bits) - layer.starts[layer.owners]
        paths = numbers & -numbers if self.are_trees else 1
        return paths / (layer.widths[layer.owners] + 1)

    def kernel_for(self, batch_size: int) -> Callable[..., float]:
        return chains.accumulate

    def new_context(self) -> chains.Training:
        own = new_chains(self.visible, self.hidden, self._rng, self.are_trees)
        own.visible_centres[:] = self._visible_centres
        own.hidden_centres[: self.hidden.bits] = self._hidden_centres
        return chains.Training(own, self.rows.bits, np.zeros(chains.CHAINS, np.int64), self.gibbs_steps)

    def running(self) -> AbstractContextManager[None]:
        return single_threaded_blas()

    def loss(self, w: np.ndarray, rows: Rows) -> float:
        return 0.0

    def independent_logits(self) -> np.ndarray:
        ones = self.rows.ones()
        return np.log((ones + 1) / (len(self.rows) - self.visible.spread(self.visible.totals(ones)) + 1))

    def initial_point(self, seed: int | None = 0) -> np.ndarray:
        if self._start is not None:
            W = self._start.W.T
            b = self._start.b + W @ self._hidden_centres
            c = self._start.c + self._visible_centres @ W
            return np.concatenate([W.ravel(), b, c]).astype(self.dtype)
        weights = np.random.default_rng(seed).normal(0, _START_SPREAD / math.sqrt(len(self.hidden)), self.n_weights)
        return np.concatenate([weights, self.independent_logits(), np.zeros(self.hidden.bits)]).astype(self.dtype)

    def machine(self, w: np.ndarray) -> Machine:
        """The centres go into the biases, and a tree's paths become the states of an ordinary group."""
        W, b, c = np.split(w.astype(np.float64), [self.n_weights, self.n_weights + self.visible.bits])
        W = W.reshape(self.visible.bits, -1)
        b -= W @ self._hidden_centres
        c -= self._visible_centres @ W
        by_unit = np.column_stack([W.T, c])
        if self.are_trees:
            trees = by_unit.reshape(len(self.hidden), -1, by_unit.shape[1])
            for state in range(1, trees.shape[1] + 1):
                if earlier_turns := state & (state - 1):
                    trees[:, state - 1] += trees[:, earlier_turns - 1]
            by_unit = trees.reshape(by_unit.shape)
        return Machine(by_unit[:, :-1].copy(), b, by_unit[:, -1].copy(), self.visible, self.hidden)


@dataclass(frozen=True)
class _Fitted:
    machine: Machine
    base: np.ndarray
    rows: BitRows  # a sample of those that it was trained on
    result: Result

    @property
    def held_out_loss(self) -> float:
        return np.inf if self.result.validation is None else self.result.validation


def _density(machine: Machine, base: np.ndarray, rows: BitRows, steps: int, seed: int, threads: int) -> Boltzmann:
    if not can_sum(machine.visible, machine.hidden):
        return Boltzmann(machine, base, annealed_log_partition(machine, base, steps, seed, threads))
    if log_states(machine.hidden) > log_states(machine.visible):
        return Boltzmann(machine)
    means = normalised(machine.hidden_logits(rows.dense()), machine.hidden)[0].mean(axis=0)
    balanced, log_partition = with_hidden_means(machine, means, threads)
    return Boltzmann(balanced, summed=[log_partition])


def _final_density(fitted: _Fitted, session: Session, seed: int) -> Boltzmann:
    """With fresh chains, since the look that was chosen may have been a lucky one."""

    def density(steps: int) -> Boltzmann:
        balanced = _density(fitted.machine, fitted.base, fitted.rows, steps, seed + 1, session.threads)
        return replace(balanced, summed=[])  # summed anew, as by a saved copy, so that the two round alike

    if not session.halt.is_set():
        with session.hearing_ctrl_c():
            return density(_STEPS_TO_REPORT)
    return density(_STEPS_AFTER_A_HALT)


def _usual_passes(n_rows: int) -> float:
    passes = np.clip(_UPDATES * _BATCH_SIZE / n_rows, _PASSES, _MOST_PASSES)
    return float(min(passes, max(1, _MOST_ROWS_VISITED / n_rows)))


def _fit_machine(
    train: BitRows,
    valid: BitRows,
    settings: MachineSettings,
    session: Session,
    seed: int,
    renew: Callable[[], None] = lambda: None,
) -> _Fitted:
    """`renew` is called between epochs, to draw the training rows again."""
    passes = settings.max_passes or _usual_passes(len(train))
    copies = max(1, round(passes / _LOOKS))
    objective = ContrastiveDivergence(train, settings, copies, seed, session.threads)
    base = objective.independent_logits()
    epochs = passes / copies
    some_rows = train[:: 1 + len(train) * (train.n_bits + settings.hidden.bits) // _CELLS_FOR_MEANS]

    def held_out_loss(w: np.ndarray) -> float:
        density = _density(objective.machine(w), base, some_rows, _STEPS_TO_LOOK, seed, session.threads)
        return -float(density.log_prob(valid, session.threads).mean())

    def watch(iterate: Iterate) -> bool:
        renew()
        return False

    step = _STEP * min(1, _USUAL_WEIGHTS / objective.n_weights) ** 0.5
    method = Adam(step=step, batch_size=_BATCH_SIZE, beta1=0.7, beta2=0.99, average=0.3, schedule=Cosine(epochs, 0.01))
    result = session.minimize(
        f"{settings.hidden.bits} units",
        objective,
        method,
        validation=held_out_loss,
        watch=watch,
        max_passes=epochs,
        patience=_PATIENCE,
        seed=seed,
    )
    trace = [record._replace(passes=record.passes * copies) for record in result.trace]
    return _Fitted(objective.machine(result.x), base, some_rows, replace(result, trace=trace))


def fit_rbm(
    train: BitRows, valid: BitRows, settings: MachineSettings, session: Session, seed: int
) -> tuple[Boltzmann, Result]:
    """A fit whose validation loss turns upwards is made again with a stronger penalty, for as long as that helps."""
    fitted = _fit_machine(train, valid, settings, session, seed)
    for _ in range(_MOST_GROWTHS):
        if fitted.result.status not in (Status.EARLY_STOPPED, Status.STALLED):
            break
        settings = settings._replace(l2=_L2_GROWTH * settings.l2)
        stronger = _fit_machine(train, valid, settings, session, seed)
        is_better = stronger.held_out_loss < fitted.held_out_loss
        if not is_better:
            break
        fitted = stronger
    return _final_density(fitted, session, seed), fitted.result


def _hidden_rows(layers: Sequence[Machine], rows: BitRows, rng: np.random.Generator) -> BitRows:
    """A draw of the highest layer for each row."""
    parts = []
    for block in blocks(len(rows), max(sum(layer.W.shape) for layer in layers)):
        units = rows[block].dense()
        for layer in layers:
            units = drawn_from(layer.hidden_logits(units), layer.hidden, rng)
        parts.append(pack_rows(units))
    return BitRows(np.concatenate(parts), layers[-1].hidden.bits, None, layers[-1].hidden.linked)


def _mirroring(below: Machine, settings: MachineSettings, rng: np.random.Generator) -> MachineSettings:
    """If it has room, a machine starts as the one below it, turned over. The stack's bound then starts at that one's
    likelihood (Hinton, Osindero and Teh 2006), where from a random start a small table would never get back to it."""
    spare = settings.hidden.bits - below.visible.bits
    if spare < 0:
        return settings
    hidden = Variables(np.append(below.visible.widths, np.ones(spare, np.int64)))
    spare_weights = rng.normal(0, _SPARE_SPREAD, (spare, below.hidden.bits))
    start = Machine(
        np.vstack([below.W.T, spare_weights]), below.c, np.append(below.b, np.zeros(spare)), below.hidden, hidden
    )
    return settings._replace(hidden=hidden, start=start)


def fit_dbn(
    train: BitRows, valid: BitRows, stack: Sequence[MachineSettings], session: Session, seed: int
) -> tuple[BeliefNetwork, Result]:
    """Greedily: each machine learns the hidden rows of the one below it."""
    rng = np.random.default_rng([seed, 9])
    layers = list[Machine]()
    fitted = _fit_machine(train, valid, stack[0], session, seed)
    for settings in stack[1:]:
        layers.append(fitted.machine)
        settings = _mirroring(fitted.machine, settings, rng)
        hidden_train = _hidden_rows(layers, train, rng)

        def renew(rows: BitRows = hidden_train) -> None:
            rows.bits[:] = _hidden_rows(layers, train, rng).bits

        fitted = _fit_machine(
            hidden_train, _hidden_rows(layers, valid, rng), settings, session, seed + len(layers), renew
        )
    return BeliefNetwork(tuple(layers), _final_density(fitted, session, seed)), fitted.result
