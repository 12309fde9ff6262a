"""Training one NADE network from a settings."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thalweg import objectives
from thalweg.core import storage
from thalweg.core.result import Record, Status
from thalweg.core.version import VERSION
from thalweg.densities.autoregressive import Network
from thalweg.fitting.orders import column_order
from thalweg.fitting.runs import Outcome, Run, resumably
from thalweg.fitting.session import Session
from thalweg.methods import Adam, Method
from thalweg.rows.packed import BitRows

_ROWS_TO_JUDGE_REFIT = 5000
_ROWS_WORTH_ROUNDING_TO = 1_000_000  # a refit is of whole passes, or whole stretches of so many rows
_REFIT_PASSES, _REFIT_STEP = 0.3, 0.6  # of the first run's; longer starts to overfit the old rows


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
    method: Method | None  # None for Adam with the settings's step
    patience: int | None
    # The training and then the validation rows again, with other draws for their missing cells.
    redraws: tuple[BitRows, ...] = ()
    device: str = "cpu"

    @cached_property
    def batch_size(self) -> int:
        return 32 if len(self.train) < 3000 else 64 if len(self.train) < 10_000 else 128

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

    def _method(self, step: float) -> Method:
        memory = max(2.0, 20 / self.batches)
        return self.method or Adam(step=step, batch_size=self.batch_size, beta2=0.99, weight_decay=0.01, average=memory)

    def _objective(self, settings: Hyperparameters, rows: BitRows, order: np.ndarray, threads: int) -> objectives.NADE:
        penalties = {name: getattr(settings, name) / len(rows) for name in ("l1", "l2", "direct_l1")}
        coded = rows.recoded(order, self._flips[order])
        return objectives.NADE(
            coded, settings.hidden, self.dtype, direct=settings.direct, n_jobs=threads, device=self.device, **penalties
        )

    def _seed(self, settings: Hyperparameters) -> int:
        return int(np.random.SeedSequence([self.seed, settings.number, settings.replica]).generate_state(1)[0])

    def fit(self, settings: Hyperparameters, threads: int) -> Trained:
        """Train until the validation loss stops improving."""
        order = column_order(
            settings.order, self.train, np.random.default_rng(self._seed(replace(settings, replica=0)))
        )
        objective, flips = self._objective(settings, self.train, order, threads), self._flips[order]
        redraws = self._redraws(order, slice(len(self.train)))
        valid = None if settings.memorises else self.valid.recoded(order, flips)
        w, passes, status, trace = self._run(settings, objective, None, valid, redraws)
        network = Network(objective.shape, w, order, flips)
        return Trained(
            settings, network, network.to_device(self.device).log_prob(self.valid, threads), passes, status, trace
        )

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
        start, redraws = (
            trained.network.w if settings.passes else None,
            self._redraws(trained.network.order, slice(None)),
        )
        w, _, status, _ = self._run(settings, objective, start, None, redraws)
        some = np.arange(0, len(rows), 1 + len(rows) // _ROWS_TO_JUDGE_REFIT)
        worse = status is Status.DIVERGED or objective.value(w, some) > objective.value(trained.network.w, some)
        return trained.network if worse else replace(trained.network, w=w)

    def fit_without(self, like: Trained, number: int, kept: np.ndarray, threads: int) -> Network:
        """Train afresh for as long as `like` took, on only the `kept` of all training and validation rows."""
        settings, order = replace(like.settings, passes=like.passes or 1.0, number=number), like.network.order
        objective = self._objective(settings, self._all_rows[kept], order, threads)
        return replace(like.network, w=self._run(settings, objective, None, None, self._redraws(order, kept))[0])

    @cached_property
    def _all_rows(self) -> BitRows:
        return BitRows.joined([self.train, self.valid])

    def _redraws(self, order: np.ndarray, rows: np.ndarray | slice) -> list[np.ndarray]:
        return [other[rows].recoded(order, self._flips[order]).bits for other in self.redraws]

    def _run(
        self,
        settings: Hyperparameters,
        objective: objectives.NADE,
        start: np.ndarray | None,
        valid: BitRows | None,
        redraws: list[np.ndarray],
    ) -> Outcome:
        method = self._method(settings.step).for_objective(objective)
        run = Run(
            label=f"{settings.hidden} units, {settings.order if isinstance(settings.order, str) else 'given'} order",
            key=storage.digest([self._fingerprint, repr(settings), valid is None], {}),
            objective=objective,
            method=method,
            validation=valid,
            passes=settings.passes,
            patience=self.patience or (method.patience if self.method else max(4, 150 // self.batches)),
            seed=self._seed(settings),
            stops_when_slow=not self.method,
            start=start,
            between_epochs=(lambda own, epoch: own.replace_bits(redraws[epoch % len(redraws)])) if redraws else None,
        )
        return resumably(run, self.session)
