"""Training one NADE network from a recipe."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

import thalweg
from thalweg import objectives, storage
from thalweg.data.binary import BitRows
from thalweg.densities.autoregressive import Network
from thalweg.errors import InputError
from thalweg.methods import Adam, Method
from thalweg.result import Iterate, Record, Status
from thalweg.search.orders import column_order
from thalweg.search.session import Session

_WORTHWHILE = 1e-4  # a relative gain in validation loss that is worth waiting for
_ROWS_TO_JUDGE_REFIT = 5000
_REFIT_PASSES, _REFIT_STEP = 0.3, 0.6  # of the first run's; longer starts to overfit the old rows


@dataclass(frozen=True)
class Recipe:
    hidden: int
    reach: int
    l1: float  # the penalties are on the sum of the rows' losses, so one value suits any number of rows
    direct_l1: float
    l2: float
    step: float
    order: str | tuple[int, ...]
    passes: float
    number: int = 0  # tells apart networks that differ only in their random choices


@dataclass(frozen=True)
class Trained:
    recipe: Recipe
    network: Network
    log_probs: np.ndarray  # of the validation rows
    passes: float  # to the best weights
    status: Status
    trace: list[Record]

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
    method: Method | None  # None for Adam with the recipe's step
    patience: int | None
    # The training and then the validation rows again, with other draws for their missing cells.
    redraws: tuple[BitRows, ...] = ()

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
        facts = [thalweg.__version__, self.train.columns, self.seed, self.dtype, repr(self.method), str(self.patience)]
        return storage.digest(facts, {"train": self.train.bits, "valid": self.valid.bits})

    def _method(self, step: float) -> Method:
        memory = max(2.0, 20 / self.batches)
        return self.method or Adam(step=step, batch_size=self.batch_size, beta2=0.99, weight_decay=0.01, average=memory)

    def _objective(self, recipe: Recipe, rows: BitRows, order: np.ndarray, threads: int) -> objectives.NADE:
        penalties = {name: getattr(recipe, name) / len(rows) for name in ("l1", "l2", "direct_l1")}
        coded = rows.recoded(order, self._flips[order])
        return objectives.NADE(coded, recipe.hidden, self.dtype, direct=recipe.reach, n_jobs=threads, **penalties)

    def _seed(self, recipe: Recipe) -> int:
        return int(np.random.SeedSequence([self.seed, recipe.number]).generate_state(1)[0])

    def fit(self, recipe: Recipe, threads: int) -> Trained:
        """Train until the validation loss stops improving."""
        order = column_order(recipe.order, self.train, np.random.default_rng(self._seed(recipe)))
        objective, flips = self._objective(recipe, self.train, order, threads), self._flips[order]
        redraws = self._redraws(order, slice(len(self.train)))
        w, passes, status, trace = self._run(recipe, objective, None, self.valid.recoded(order, flips), redraws)
        network = Network(objective.shape, w, order, flips)
        return Trained(recipe, network, network.log_prob(self.valid, threads), passes, status, trace)

    def refit(self, trained: Trained, threads: int) -> Network:
        """Go on from a network's best weights for a while, with the validation rows among the training rows."""
        rows = self._all_rows
        recipe = replace(
            trained.recipe, passes=math.ceil(trained.passes * _REFIT_PASSES), step=trained.recipe.step * _REFIT_STEP
        )
        objective = self._objective(recipe, rows, trained.network.order, threads)
        start, redraws = trained.network.w if recipe.passes else None, self._redraws(trained.network.order, slice(None))
        w, _, status, _ = self._run(recipe, objective, start, None, redraws)
        some = np.arange(0, len(rows), 1 + len(rows) // _ROWS_TO_JUDGE_REFIT)
        worse = status is Status.DIVERGED or objective.value(w, some) > objective.value(trained.network.w, some)
        return trained.network if worse else replace(trained.network, w=w)

    def fit_without(self, like: Trained, number: int, kept: np.ndarray, threads: int) -> Network:
        """Train afresh for as long as `like` took, on only the `kept` of all training and validation rows."""
        recipe, order = replace(like.recipe, passes=max(1.0, like.passes), number=number), like.network.order
        objective = self._objective(recipe, self._all_rows[kept], order, threads)
        return replace(like.network, w=self._run(recipe, objective, None, None, self._redraws(order, kept))[0])

    @cached_property
    def _all_rows(self) -> BitRows:
        return BitRows.joined([self.train, self.valid])

    def _redraws(self, order: np.ndarray, rows: np.ndarray | slice) -> list[np.ndarray]:
        return [other[rows].recoded(order, self._flips[order]).bits for other in self.redraws]

    def _run(
        self,
        recipe: Recipe,
        objective: objectives.NADE,
        start: np.ndarray | None,
        valid: BitRows | None,
        redraws: list[np.ndarray],
    ) -> tuple[np.ndarray, float, Status, list[Record]]:
        """One run, which a checkpoint may finish or shorten. Returns the best weights and the passes they took."""
        key, done = storage.digest([self._fingerprint, repr(recipe), valid is None], {}), 0.0
        if (stored := self.session.checkpoints.recall(key)) is not None:
            start, done = objective.checked_point(stored.tensors["w"]), stored.description["passes"]
            if stored.description["status"]:
                trace = [Record(*record) for record in stored.description["trace"]]
                return start, done, Status(stored.description["status"]), trace
        method = self._method(recipe.step).for_objective(objective)
        patience = self.patience or (method.patience if self.method else max(4, 150 // self.batches))
        lows, best_passes = [math.inf], done

        def watch(iterate: Iterate) -> bool:
            nonlocal best_passes
            if redraws and method.streams:  # or the network would learn one draw's noise
                objective.data.bits[:] = redraws[iterate.record.iteration % len(redraws)]
            loss = iterate.record.validation
            if loss is None or loss < lows[-1]:
                best_passes = done + iterate.record.passes
                self.session.checkpoints.keep(key, iterate.x, passes=best_passes, status=None)
            lows.append(lows[-1] if loss is None else min(lows[-1], loss))
            slow = len(lows) > patience + 1 and lows[-1 - patience] - lows[-1] < _WORTHWHILE * lows[-1]
            return slow and self.method is None

        label = f"{recipe.hidden} units, {recipe.order if isinstance(recipe.order, str) else 'given'} order"
        limits = {"max_passes": max(0, recipe.passes - done), "patience": patience, "seed": self._seed(recipe)}
        result = self.session.minimize(label, objective, method, start, validation=valid, watch=watch, **limits)
        status = Status.EARLY_STOPPED if result.status is Status.STOPPED else result.status
        if status is Status.DIVERGED and valid is not None and self.method and best_passes == 0:
            raise InputError(f"Training with {result.method} diverged. Give it a smaller step.")
        if status is not Status.INTERRUPTED:
            self.session.checkpoints.keep(key, result.x, passes=best_passes, status=status, trace=result.trace)
        return result.x, best_passes, status, result.trace
