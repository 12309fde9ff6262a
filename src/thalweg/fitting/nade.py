"""Choosing NADE's settings from the training and validation rows alone.

Small pilot networks find the step and the penalties, and then show which column orders and what size pay. Full
networks follow, and the model is the mixture of them all that suits the validation rows best.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice
from typing import Any, NamedTuple

import numpy as np

from thalweg.densities.autoregressive import Autoregressive, Network
from thalweg.fitting.folds import train_fold_networks
from thalweg.fitting.networks import Hyperparameters, Trained, Trainer
from thalweg.fitting.orders import KINDS, MOST_COLUMNS_TO_LEARN, VARIATIONS
from thalweg.fitting.shares import by_heart, clearly_helps, mixed, pruned, shares_of


class Effort(NamedTuple):
    rounds: int  # of the climb over step and penalties
    networks: int
    most_hidden: int
    most_rows: float  # that one network visits
    most_cost: float  # of the full networks together, in rough processor cycles
    replicas: int = 1  # networks in one column order that may be averaged
    memorises: bool = False  # whether a network may learn rows by heart, where new rows repeat old ones


EFFORTS = {
    "quick": Effort(rounds=0, networks=1, most_hidden=256, most_rows=2e6, most_cost=0),
    "default": Effort(rounds=3, networks=8, most_hidden=512, most_rows=1.2e6, most_cost=2e11),
    "thorough": Effort(
        rounds=5, networks=24, most_hidden=1024, most_rows=2e6, most_cost=6e12, replicas=3, memorises=True
    ),
}
FIRST_GUESS: dict[str, Any] = {"step": 0.02, "l1": 0.2, "direct_l1": 4.0}
_STRIDES = {"step": 3.0, "l1": 5.0, "direct_l1": 2.5}
_LARGEST_STEP = 0.2
PILOT_HIDDEN = 64
_PILOT_CELLS = 6e7  # that a pilot visits, unless that is under four passes
_MOST_PILOT_ROWS, _MOST_ROWS_VISITED = 2e6, 2e7  # of a very long table, a part teaches as much as the whole
_MOST_DIRECT_WEIGHTS = 2_000_000  # a wider table gets them from nearby columns only
_CLEAR_GAIN = 3e-4  # relative; less is taken for noise
_GAIN_WORTH_MORE_UNITS = 4e-3


@dataclass(frozen=True)
class FixedSettings:
    """What the user fixed. None leaves the choice to the search."""

    effort: str
    hidden: int | None
    direct: int
    l1: float | None
    l2: float
    order: str | tuple[int, ...] | None
    networks: int | None
    max_passes: float | None
    refit: bool
    timed: bool


class Fitted(NamedTuple):
    density: Autoregressive
    before_refit: Autoregressive
    best: Trained  # the network with the largest share
    chosen: dict[str, Any]


def default_direct(columns: int) -> int:
    return min(columns - 1, _MOST_DIRECT_WEIGHTS // columns)


def fit_nade(trainer: Trainer, fixed: FixedSettings, hashes: np.ndarray) -> Fitted:
    """`hashes` are of the training and then the validation rows, as they came."""
    search = _Search(trainer, fixed)
    plans = search.plan()
    is_open = not (fixed.networks or fixed.hidden) and search.effort.replicas > 1 and plans[0].hidden > 0
    networks = search.train_with_replicas(plans) if is_open else search.train("Training", plans)
    # Pilots may join the mixture only if the user left its make-up open.
    candidates = networks if networks and (fixed.networks or fixed.effort == "quick") else search.allowed()
    if not fixed.networks:
        candidates = pruned(candidates, search.effort.networks)
    best = candidates[int(shares_of(candidates).argmax())]
    if search.effort.memorises and not fixed.networks and fixed.l1 is None and trainer.method is None:
        candidates += search.memoriser(candidates, hashes)
    shares = shares_of(candidates)
    density = before = Autoregressive(tuple(trained.network for trained in candidates), shares, trainer.train.linked)
    refitted = fixed.refit and not trainer.session.halt.is_set()
    if refitted:
        density = replace(before, networks=_refitted(trainer, candidates))
    if search.effort.rounds and not trainer.session.halt.is_set():
        pilots = [t for t in search.done.values() if t.settings.hidden <= PILOT_HIDDEN] or candidates
        with trainer.session.hearing_ctrl_c():
            density = replace(
                density, fold_networks=train_fold_networks(trainer, min(pilots, key=lambda t: t.loss), before, hashes)
            )
    chosen = {
        "networks": [_describe(t, share, len(trainer.train)) for t, share in zip(candidates, shares, strict=True)],
        "runs": len(search.done),
        "validation_log_prob": float(mixed([trained.log_probs for trained in candidates]).mean()),
        "trained_on_validation_rows": refitted,
    }
    return Fitted(density, before, best, chosen)


def _refitted(trainer: Trainer, candidates: list[Trained]) -> tuple[Network, ...]:
    groups = [trained.replicas or (trained,) for trained in candidates]
    singles = [trained for group in groups for trained in group]
    finished = trainer.session.each("Adding the validation rows", singles, trainer.refit)
    networks = chain(finished, (trained.network for trained in singles[len(finished) :]))
    return tuple(Network.averaging(list(islice(networks, len(group)))) for group in groups)


def _describe(trained: Trained, share: float, n_rows: int) -> dict[str, Any]:
    settings = trained.settings
    return {
        "share": float(share),
        "hidden": settings.hidden,
        "direct": trained.network.shape.direct,
        "order": settings.order if isinstance(settings.order, str) else "given",
        "l1": settings.l1 / n_rows,
        "direct_l1": settings.direct_l1 / n_rows,
        "step": settings.step,
        "passes": trained.passes,
        "memorises": settings.memorises,
        "validation_log_prob": -trained.loss,
    }


class _Search:
    def __init__(self, trainer: Trainer, fixed: FixedSettings) -> None:
        self.trainer, self.fixed, self.effort = trainer, fixed, EFFORTS[fixed.effort]
        self.done: dict[Hyperparameters, Trained] = {}
        n, D = len(trainer.train), trainer.train.n_bits
        # Batch methods need many more passes than Adam, and few rows make for few updates.
        passes = max(
            np.clip(_MOST_ROWS_VISITED / n, 2, 20), min(self.effort.most_rows / n, max(300, 3000 / trainer.batches))
        )
        passes = fixed.max_passes or (passes if trainer.method is None else max(passes, 400))
        order = fixed.order or "file"
        self.full = Hyperparameters(0, fixed.direct, l2=fixed.l2 * n, order=order, passes=float(passes), **FIRST_GUESS)
        if fixed.l1 is not None:
            self.full = replace(self.full, l1=fixed.l1 * n, direct_l1=fixed.l1 * n)
        self.pilot_passes = (
            passes if trainer.method else min(passes, max(4, _PILOT_CELLS / (n * D)), _MOST_PILOT_ROWS / n)
        )
        self.largest = max(PILOT_HIDDEN, min(self.effort.most_hidden, 2 ** int(np.log2(n))))

    def train(self, stage: str, plans: list[Hyperparameters]) -> list[Trained]:
        new = [settings for settings in dict.fromkeys(plans) if settings not in self.done]
        if new and not (self.done and self.trainer.session.halt.is_set()):
            self.done |= {t.settings: t for t in self.trainer.session.each(stage, new, self.trainer.fit)}
        return [self.done[settings] for settings in plans if settings in self.done]

    def train_with_replicas(self, plans: list[Hyperparameters]) -> list[Trained]:
        """Start with a few orders. If a replica gains more than doubling them did, spend the rest on replicas."""
        firsts = self.train("Training", plans[: max(4, len(plans) // self.effort.replicas)])
        replicas = [
            replace(first.settings, replica=replica) for replica in range(1, self.effort.replicas) for first in firsts
        ]
        replicas, others = replicas[: len(plans) - len(firsts)], plans[len(firsts) : -2]
        if tried := self.train("Training", replicas[:2]):
            pairs = zip(firsts, tried, strict=False)
            by_replica = np.mean(
                [first.loss - self.trainer.averaged([first, replica]).loss for first, replica in pairs]
            )
            whole, half = (mixed([first.log_probs for first in firsts[::step]]).mean() for step in (1, 2))
            self.train("Training", replicas if by_replica > whole - half else others)
        return firsts

    def allowed(self) -> list[Trained]:
        groups = defaultdict[Hyperparameters, list[Trained]](list)
        for settings, trained in self.done.items():
            groups[replace(settings, replica=0)].append(trained)
        every = [group[0] if len(group) == 1 else self.trainer.averaged(group) for group in groups.values()]
        fitting = [trained for trained in every if self.fixed.hidden in (None, trained.settings.hidden)]
        return fitting or every  # halted before any network of the size asked for

    def loss(self, settings: Hyperparameters) -> float:
        return self.done[settings].loss if settings in self.done else np.inf

    def gain(self, old: Hyperparameters, new: Hyperparameters) -> float:
        return (self.loss(old) - self.loss(new)) / max(self.loss(old), 1e-9) if old in self.done else 0.0

    def plan(self) -> list[Hyperparameters]:
        """Recipes for the full networks."""
        fixed, hidden = self.fixed, self.fixed.hidden
        if not self.effort.rounds:
            single = replace(self.full, hidden=self.largest if hidden is None else hidden)
            others = fixed.order or "random"
            return [replace(single, number=i, order=others if i else single.order) for i in range(fixed.networks or 1)]
        # If time may run out, any pilot may become the model, so it must be of the size asked for.
        pilot_hidden = PILOT_HIDDEN if hidden is None else hidden if fixed.timed else min(hidden, PILOT_HIDDEN)
        pilot = self.climb(replace(self.full, hidden=pilot_hidden, passes=self.pilot_passes))
        kinds = [k for k in KINDS if k != "learned" or self.trainer.train.n_bits <= MOST_COLUMNS_TO_LEARN]
        orders = [pilot] if fixed.order else [replace(pilot, order=kind, number=i) for i, kind in enumerate(kinds)]
        larger = replace(pilot, hidden=min(256, self.largest))
        sizes = [larger, replace(pilot, hidden=0)] if hidden is None else []
        self.train("Trying sizes and column orders", sizes + orders)
        if hidden is None:
            gain = self.gain(pilot, larger)
            hidden = (
                self.largest
                if gain > _GAIN_WORTH_MORE_UNITS
                else larger.hidden
                if gain > -_CLEAR_GAIN
                else pilot.hidden
            )
        full = replace(pilot, hidden=hidden, passes=self.full.passes)
        ranked = self.rank_orders([settings for settings in orders if settings in self.done] or [pilot])
        count = fixed.networks or self.affordable(full, self.done[pilot].passes)
        return [replace(full, order=order, number=len(KINDS) + i) for i, order in enumerate(islice(ranked, count))]

    def memoriser(self, others: list[Trained], hashes: np.ndarray) -> list[Trained]:
        """A large network trained far past its best, if validation rows repeat training rows more than foreseen."""
        foreseen = mixed([trained.log_probs for trained in others])
        if not clearly_helps(by_heart(*np.split(hashes, [len(self.trainer.train)])), foreseen):
            return []
        settings = replace(self.full, hidden=self.largest if self.fixed.hidden is None else self.fixed.hidden)
        trained = self.train("Learning the rows that repeat", [replace(settings, l1=0, direct_l1=0, memorises=True)])
        return [network for network in trained if clearly_helps(network.log_probs, foreseen)]

    def affordable(self, settings: Hyperparameters, pilot_passes: float) -> int:
        train = self.trainer.train
        passes = min(settings.passes, max(20, pilot_passes))
        cost = passes * len(train) * train.n_bits * (40 + settings.hidden / 2)
        return int(np.clip(self.effort.most_cost // cost // 2 * 2, 4, self.effort.networks))

    def rank_orders(self, pilots: list[Hyperparameters]) -> Iterator[Any]:
        """The kinds of order that help in a mixture, best first, and then those that can vary without end."""
        shares = shares_of([self.done[settings] for settings in pilots])
        useful = [pilots[i].order for i in np.argsort(-shares) if shares[i] > 0.25 * shares.max()]
        varied = [order if self.fixed.order else VARIATIONS.get(str(order), order) for order in useful]
        return chain(useful, cycle(varied))

    def climb(self, best: Hyperparameters) -> Hyperparameters:
        """Try a stride each way along every axis; then go on along those that paid, singly and together."""
        free = {"step": self.trainer.method is None, "l1": best.hidden > 0, "direct_l1": best.direct > 0}
        axes = [axis for axis in _STRIDES if free[axis] and (axis == "step" or self.fixed.l1 is None)]
        moves = [(axis, sign) for axis in axes for sign in (1, -1)]
        together = best
        for _ in range(self.effort.rounds):
            trials = {move: trial for move in moves if (trial := _moved(together, [move])).step <= _LARGEST_STEP}
            self.train("Choosing the step and penalties", [together, *trials.values()])
            moves = [move for move, trial in trials.items() if self.gain(together, trial) > _CLEAR_GAIN]
            moves = [m for m in moves if self.loss(trials[m]) <= self.loss(trials.get((m[0], -m[1]), trials[m]))]
            best = min([best, together, *(trials[move] for move in moves)], key=self.loss)
            if not moves:
                break
            together = _moved(together, moves)
        return best


def _moved(settings: Hyperparameters, moves: list[tuple[str, int]]) -> Hyperparameters:
    changes: dict[str, Any] = {
        axis: float(f"{getattr(settings, axis) * _STRIDES[axis] ** sign:.6g}") for axis, sign in moves
    }
    return replace(settings, **changes)
