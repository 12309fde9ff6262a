"""Training one NADE network with given hyperparameters."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thalweg import objectives
from thalweg.core import storage
from thalweg.core.result import Record, Result, Status
from thalweg.core.version import VERSION
from thalweg.densities.autoregressive import Network
from thalweg.fitting.orders import column_order
from thalweg.fitting.recipe import default_method, default_start
from thalweg.fitting.runs import Run, resumably
from thalweg.fitting.session import Session
from thalweg.methods import Method
from thalweg.rows.packed import BitRows

_WORTHWHILE = 3e-4  # a relative gain in validation loss that is worth waiting for
_PASSES_OF_PATIENCE = 2  # or on a small table, where a pass is few updates:
_UPDATES_OF_PATIENCE = 120  # fewer gain less than the loss's noise
_ROWS_TO_JUDGE_REFIT = 5000  # enough to show that it did harm
_ROWS_WORTH_ROUNDING_TO = 1_000_000  # a refit is of whole passes, or whole stretches of so many rows
_REFIT_PASSES = 0.3  # of the first run's; longer starts to overfit the old rows
_REFIT_STEP = 0.6  # likewise


@dataclass(frozen=True)
class Hyperparameters:
    hidden: int
    direct: int
    l1: float  # the penalties are on the sum of the rows' losses, so one value suits any number of rows
    direct_l1: float
    l2: float
    step: float
    order: str | tuple[int, ...]
    passes: float
    number: int = 0  # tells apart networks that differ only in their random choices
    replica: int = 0  # and those that have the same order of columns too
    memorises: bool = False  # runs all its passes, whatever the validation loss does


@dataclass(frozen=True)
class Trained:
    settings: Hyperparameters
    network: Network
    log_probs: np.ndarray  # of the validation rows
    passes: float  # to the best weights
    status: Status
    trace: list[Record]
    replicas: tuple["Trained", ...] = ()  # if it is the average of several
    paused: Result | None = None

    @property
    def loss(self) -> float:
        return -float(self.log_probs.mean())


@dataclass
class Trainer:
    train: BitRows
    valid: BitRows
    session: Session
    seed: int
    dtype: str
    method: Method | None  # None for Adam with the hyperparameters' step
    patience: int | None
    # The training and then the validation rows again, with other draws for their missing cells.
    redraws: tuple[BitRows, ...] = ()
    device: str = "cpu"

    @cached_property
    def batch_size(self) -> int:
        """Larger batches are cheaper by the row, and a pass should still be some fifty updates."""
        if len(self.train) < 3000:
            return 32
        return 64 if len(self.train) < 10_000 else 128

    @cached_property
    def patience_in_passes(self) -> int:
        if self.method:
            return self.patience or self.method.patience
        return self.patience or max(_PASSES_OF_PATIENCE, math.ceil(_UPDATES_OF_PATIENCE / self.batches))

    @cached_property
    def batches(self) -> int:
        return math.ceil(len(self.train) / self.batch_size)

    @cached_property
    def _flips(self) -> np.ndarray:
        return self.train.flips()

    @cached_property
    def _fingerprint(self) -> str:
        facts = [VERSION, self.train.n_bits, self.seed, self.dtype, repr(self.method), str(self.patience)]
        return storage.digest(facts, {"train": self.train.bits, "valid": self.valid.bits})

    def _objective(self, settings: Hyperparameters, rows: BitRows, order: np.ndarray, threads: int) -> objectives.NADE:
        penalties = {name: getattr(settings, name) / len(rows) for name in ("l1", "l2", "direct_l1")}
        coded = rows.recoded(order, self._flips[order])
        return objectives.NADE(
            coded, settings.hidden, self.dtype, direct=settings.direct, n_jobs=threads, device=self.device, **penalties
        )

    def _seed(self, settings: Hyperparameters) -> int:
        return int(np.random.SeedSequence([self.seed, settings.number, settings.replica]).generate_state(1)[0])

    def fit(
        self, settings: Hyperparameters, threads: int, until: float = math.inf, earlier: Trained | None = None
    ) -> Trained:
        """Train until the validation loss stops improving, or pause after so many passes. `earlier` was paused."""
        order_rng = np.random.default_rng(self._seed(replace(settings, replica=0)))
        order = column_order(settings.order, self.train, order_rng)
        objective = self._objective(settings, self.train, order, threads)
        flips = self._flips[order]
        valid = None if settings.memorises else self.valid.recoded(order, flips)
        leg = replace(settings, passes=min(until, settings.passes))
        run = self._run(leg, objective, valid, self._redraws(order, slice(len(self.train))))
        run.may_go_on = until < settings.passes
        if earlier is not None and earlier.paused is not None:
            run.resume = earlier.paused
        elif earlier is not None:  # a checkpoint keeps only the weights
            run.start = earlier.network.w
            run.passes_before = earlier.passes
        outcome = resumably(run, self.session)
        network = Network(objective.shape, outcome.w, order, flips)
        log_probs = network.to_device(self.device).log_prob(self.valid, threads)
        return Trained(settings, network, log_probs, outcome.passes, outcome.status, outcome.trace, (), outcome.paused)

    def averaged(self, replicas: list[Trained]) -> Trained:
        network = Network.averaging([replica.network for replica in replicas])
        log_probs = network.to_device(self.device).log_prob(self.valid, self.session.threads)
        settings = replace(replicas[0].settings, hidden=network.shape.hidden)
        return replace(replicas[0], settings=settings, network=network, log_probs=log_probs, replicas=tuple(replicas))

    def refit(self, trained: Trained, threads: int) -> Network:
        """Go on from a network's best weights for a while, with the validation rows among the training rows."""
        rows = self._all_rows
        per_pass = 1 + len(rows) // _ROWS_WORTH_ROUNDING_TO
        settings = replace(
            trained.settings,
            passes=math.ceil(trained.passes * _REFIT_PASSES * per_pass) / per_pass,
            step=trained.settings.step * _REFIT_STEP,
        )
        objective = self._objective(settings, rows, trained.network.order, threads)
        run = self._run(settings, objective, None, self._redraws(trained.network.order, slice(None)))
        if settings.passes:
            run.start = trained.network.w
        outcome = resumably(run, self.session)
        some = np.arange(0, len(rows), 1 + len(rows) // _ROWS_TO_JUDGE_REFIT)
        if outcome.status is Status.DIVERGED or objective.value(outcome.w, some) > objective.value(
            trained.network.w, some
        ):
            return trained.network
        return replace(trained.network, w=outcome.w)

    def fit_without(self, like: Trained, number: int, kept: np.ndarray, threads: int) -> Network:
        """Train afresh for as long as `like` took, on only the `kept` of all training and validation rows."""
        settings = replace(like.settings, passes=like.passes or 1.0, number=number)
        order = like.network.order
        objective = self._objective(settings, self._all_rows[kept], order, threads)
        run = self._run(settings, objective, None, self._redraws(order, kept))
        return replace(like.network, w=resumably(run, self.session).w)

    @cached_property
    def _all_rows(self) -> BitRows:
        return BitRows.joined([self.train, self.valid])

    def _redraws(self, order: np.ndarray, rows: np.ndarray | slice) -> list[np.ndarray]:
        return [other[rows].recoded(order, self._flips[order]).bits for other in self.redraws]

    def _run(
        self, settings: Hyperparameters, objective: objectives.NADE, valid: BitRows | None, redraws: list[np.ndarray]
    ) -> Run:
        seed = self._seed(settings)
        order_name = settings.order if isinstance(settings.order, str) else "given"
        method = self.method or default_method(objective, settings.step, self.batch_size)
        return Run(
            label=f"{settings.hidden} units, {order_name} order",
            key=storage.digest([self._fingerprint, repr(settings), valid is None], {}),
            objective=objective,
            method=method.for_objective(objective),
            validation=valid,
            passes=settings.passes,
            patience=self.patience_in_passes,
            seed=seed,
            least_gain=None if self.method else _WORTHWHILE,
            start=None if self.method else default_start(objective, seed),
            between_epochs=(lambda own, epoch: own.replace_bits(redraws[epoch % len(redraws)])) if redraws else None,
        )
