"""Choosing NADE's hyperparameters.

Small pilot networks race to find the step and the penalties, and then show which column orders and what size pay.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice
from typing import Any

import numpy as np

from thalweg.core.result import Status
from thalweg.fitting.efforts import EFFORTS, FixedSettings
from thalweg.fitting.networks import Hyperparameters, Trained, Trainer
from thalweg.fitting.orders import KINDS, MOST_COLUMNS_TO_LEARN, VARIATIONS
from thalweg.fitting.shares import by_heart, clearly_helps, mixed, shares_of
from thalweg.tuning.halving import Rung, Standing, race

Move = tuple[str, int]  # an axis, and +1 or -1

FIRST_GUESS: dict[str, Any] = {"step": 0.025, "l1": 0.2, "direct_l1": 4.0}
_STRIDES = {"step": 2.5, "l1": 5.0, "direct_l1": 2.5}  # each changes the validation loss by more than its noise
_LARGEST_STEP = 0.1  # a pilot can stand more, and a full network cannot
_CLEAR_GAIN = 3e-4  # relative; less is taken for noise

PILOT_HIDDEN = 64  # one vector of units; fewer cost no less
_LARGER_PILOT_HIDDEN = 256  # enough more to show whether size pays
_GAIN_WORTH_MORE_UNITS = 4e-3  # by the larger pilot
_PILOT_CELLS = 3e7  # that a pilot visits: about a tenth of a second
_FEWEST_PILOT_PASSES = 2  # one pass favours the largest step
_MOST_PILOT_ROWS = 1e6  # of a very long table, a part teaches as much as the whole
_FIRST_RUNG = 1 / 4  # of a pilot's passes, at most

_MOST_ROWS_VISITED = 2e7  # by one network, unless that is under `_FEWEST_PASSES`
_FEWEST_PASSES = 2  # so that even the longest table has a second look
_PASSES_ALWAYS_ALLOWED = 8  # below that many rows visited, whatever the effort
_PASSES_EVER_NEEDED = 300  # or on a tiny table:
_UPDATES_EVER_NEEDED = 3000  # for which the passes are too few
_PASSES_FOR_OTHER_METHODS = 400  # batch methods need many more than Adam
_USUAL_PASSES = 10  # of a full network, for a guess at its cost
_FEWEST_NETWORKS = 4  # mixing up to four orders gains much, and more gain little
_USEFUL_SHARE = 0.25  # of the best order's, in a mixture of pilots


class Search:
    def __init__(self, trainer: Trainer, fixed: FixedSettings) -> None:
        self.trainer = trainer
        self.fixed = fixed
        self.effort = EFFORTS[fixed.effort]
        self.done: dict[Hyperparameters, Trained] = {}
        self._budgets: dict[Hyperparameters, float] = {}  # the passes that each has been given
        self._rows = len(trainer.train)
        units_the_rows_can_fill = 2 ** int(math.log2(self._rows))
        self._largest = max(PILOT_HIDDEN, min(self.effort.most_hidden, units_the_rows_can_fill))

    def train_full_networks(self) -> list[Trained]:
        plans = self._searched_plans() if self.effort.rounds else self._quick_plans()
        is_size_open = not (self.fixed.networks or self.fixed.hidden)
        if is_size_open and self.effort.replicas > 1 and plans[0].hidden > 0:
            return self._train_with_replicas(plans)
        return self._train("Training", plans)

    def candidates(self) -> list[Trained]:
        """Every network that may join the mixture, with replicas averaged."""
        groups = defaultdict[Hyperparameters, list[Trained]](list)
        for settings, trained in self.done.items():
            groups[replace(settings, replica=0)].append(trained)
        every = [group[0] if len(group) == 1 else self.trainer.averaged(group) for group in groups.values()]
        of_the_size_asked = [trained for trained in every if self.fixed.hidden in (None, trained.settings.hidden)]
        return of_the_size_asked or every  # there is none after an early halt

    def best_pilot(self) -> Trained:
        pilots = [trained for trained in self.done.values() if trained.settings.hidden <= PILOT_HIDDEN]
        return min(pilots or self.done.values(), key=lambda trained: trained.loss)

    def memoriser(self, others: list[Trained], hashes: np.ndarray) -> list[Trained]:
        """A large network trained far past its best, if validation rows repeat training rows more than foreseen."""
        foreseen = mixed([trained.log_probs for trained in others])
        if not clearly_helps(by_heart(hashes[: self._rows], hashes[self._rows :]), foreseen):
            return []
        settings = replace(self._first_guess(), l1=0, direct_l1=0, memorises=True)
        trained = self._train("Learning the rows that repeat", [settings])
        return [network for network in trained if clearly_helps(network.log_probs, foreseen)]

    # Budgets.

    def _full_passes(self) -> float:
        if self.fixed.max_passes:
            return float(self.fixed.max_passes)
        allowed = np.clip(_MOST_ROWS_VISITED / self._rows, _FEWEST_PASSES, _PASSES_ALWAYS_ALLOWED)
        ever_needed = max(_PASSES_EVER_NEEDED, _UPDATES_EVER_NEEDED / self.trainer.batches)
        passes = max(allowed, min(self.effort.most_rows / self._rows, ever_needed))
        return float(max(passes, _PASSES_FOR_OTHER_METHODS) if self.trainer.method else passes)

    def _pilot_passes(self) -> float:
        if self.trainer.method:
            return self._full_passes()
        by_cells = max(_FEWEST_PILOT_PASSES, _PILOT_CELLS / (self._rows * self.trainer.train.n_bits))
        return min(self._full_passes(), by_cells, _MOST_PILOT_ROWS / self._rows)

    def _affordable_networks(self, full: Hyperparameters, pilot: Trained) -> int:
        passes = min(full.passes, max(_USUAL_PASSES, pilot.passes))
        cycles_per_cell = 40 + full.hidden / 2
        cost = passes * self._rows * self.trainer.train.n_bits * cycles_per_cell
        pairs = self.effort.most_cost // cost // 2  # an even number keeps the cores busy
        return int(np.clip(2 * pairs, _FEWEST_NETWORKS, self.effort.networks))

    # Plans for the full networks.

    def _first_guess(self) -> Hyperparameters:
        fixed = self.fixed
        guess = Hyperparameters(
            hidden=self._largest if fixed.hidden is None else fixed.hidden,
            direct=fixed.direct,
            l2=fixed.l2 * self._rows,
            order=fixed.order or "file",
            passes=self._full_passes(),
            **FIRST_GUESS,
        )
        if fixed.l1 is None:
            return guess
        return replace(guess, l1=fixed.l1 * self._rows, direct_l1=fixed.l1 * self._rows)

    def _quick_plans(self) -> list[Hyperparameters]:
        first = self._first_guess()
        other_order = self.fixed.order or "random"
        return [first, *(replace(first, number=i, order=other_order) for i in range(1, self.fixed.networks or 1))]

    def _searched_plans(self) -> list[Hyperparameters]:
        pilot = self._climb(replace(self._first_guess(), hidden=self._pilot_hidden(), passes=self._pilot_passes()))
        orders = self._in_each_order(pilot)
        larger = replace(pilot, hidden=min(_LARGER_PILOT_HIDDEN, self._largest))
        sizes = [larger, replace(pilot, hidden=0)] if self.fixed.hidden is None else []
        self._train("Trying sizes and column orders", sizes + orders)
        full = replace(pilot, hidden=self._full_hidden(pilot, larger), passes=self._full_passes())
        count = self.fixed.networks or self._affordable_networks(full, self.done[pilot])
        ranked = self._ranked_orders([settings for settings in orders if settings in self.done] or [pilot])
        return [replace(full, order=order, number=len(KINDS) + i) for i, order in enumerate(islice(ranked, count))]

    def _pilot_hidden(self) -> int:
        if self.fixed.hidden is None:
            return PILOT_HIDDEN
        if self.fixed.timed:  # if time runs out a pilot becomes the model, so it must be of the size asked for
            return self.fixed.hidden
        return min(self.fixed.hidden, PILOT_HIDDEN)

    def _full_hidden(self, pilot: Hyperparameters, larger: Hyperparameters) -> int:
        if self.fixed.hidden is not None:
            return self.fixed.hidden
        gain = self._gain(pilot, larger)
        if gain > _GAIN_WORTH_MORE_UNITS:
            return self._largest
        return larger.hidden if gain > -_CLEAR_GAIN else pilot.hidden

    def _in_each_order(self, pilot: Hyperparameters) -> list[Hyperparameters]:
        if self.fixed.order:
            return [pilot]
        can_learn = self.trainer.train.n_bits <= MOST_COLUMNS_TO_LEARN
        kinds = [kind for kind in KINDS if can_learn or kind != "learned"]
        return [replace(pilot, order=kind, number=i) for i, kind in enumerate(kinds)]

    def _ranked_orders(self, pilots: list[Hyperparameters]) -> Iterator[Any]:
        """The kinds of order that help in a mixture, best first, and then those that can vary without end."""
        shares = shares_of([self.done[settings] for settings in pilots])
        useful = [pilots[i].order for i in np.argsort(-shares) if shares[i] > _USEFUL_SHARE * shares.max()]
        varied = useful if self.fixed.order else [VARIATIONS.get(str(order), order) for order in useful]
        return chain(useful, cycle(varied))

    # The step and the penalties.

    def _climb(self, centre: Hyperparameters) -> Hyperparameters:
        """Race a stride each way along every axis; then go on along those that paid, singly and together."""
        moves = [(axis, sign) for axis in self._free_axes(centre) for sign in (1, -1)]
        best = centre
        for _ in range(self.effort.rounds):
            trials = {move: _moved(centre, [move]) for move in moves}
            trials = {move: trial for move, trial in trials.items() if trial.step <= _LARGEST_STEP}
            self._race(centre, list(trials.values()))
            best = min([best, centre, *trials.values()], key=self._loss)
            moves = self._moves_that_paid(centre, trials)
            if not moves:
                break
            centre = _moved(centre, moves)
        return best

    def _free_axes(self, pilot: Hyperparameters) -> list[str]:
        is_free = {
            "step": self.trainer.method is None,
            "l1": self.fixed.l1 is None and pilot.hidden > 0,
            "direct_l1": self.fixed.l1 is None and pilot.direct > 0,
        }
        return [axis for axis in _STRIDES if is_free[axis]]

    def _moves_that_paid(self, centre: Hyperparameters, trials: dict[Move, Hyperparameters]) -> list[Move]:
        best_first = sorted(trials, key=lambda move: self._loss(trials[move]))
        signs: dict[str, int] = {}
        for axis, sign in best_first:
            if self._gain(centre, trials[axis, sign]) > _CLEAR_GAIN:
                signs.setdefault(axis, sign)
        return list(signs.items())

    def _race(self, centre: Hyperparameters, moves: list[Hyperparameters]) -> None:
        passes = centre.passes
        first_rung = math.ceil(min(_FIRST_RUNG * passes, 2 * self.trainer.patience_in_passes))

        def evaluate(contenders: Sequence[Hyperparameters], budget: float) -> list[Standing]:
            self._train("Choosing the step and penalties", [centre, *contenders], budget)  # all are measured by it
            return [self._standing(settings) for settings in contenders]

        survivors = max(1, len(moves) // 2)
        race(moves, evaluate, [Rung(min(first_rung, passes), survivors), Rung(passes, 1)])

    def _standing(self, settings: Hyperparameters) -> Standing:
        is_paused = settings in self.done and self.done[settings].status is Status.MAX_PASSES
        return Standing(self._loss(settings), is_over=not is_paused)

    def _loss(self, settings: Hyperparameters) -> float:
        return self.done[settings].loss if settings in self.done else math.inf

    def _gain(self, old: Hyperparameters, new: Hyperparameters) -> float:
        if old not in self.done or self._loss(old) <= 0:
            return 0.0
        return 1 - self._loss(new) / self._loss(old)

    # Training.

    def _train(self, stage: str, plans: list[Hyperparameters], until: float = math.inf) -> list[Trained]:
        """Even after a halt, the very first network is begun: there must be a model."""
        session = self.trainer.session
        jobs = [settings for settings in dict.fromkeys(plans) if self._is_short_of(settings, until)]
        if jobs and not (self.done and session.halt.is_set()):

            def fit(settings: Hyperparameters, threads: int) -> Trained:
                return self.trainer.fit(settings, threads, until, self.done.get(settings))

            for trained in session.each(stage, jobs, fit):
                self.done[trained.settings] = trained
                self._budgets[trained.settings] = until
        return [self.done[settings] for settings in plans if settings in self.done]

    def _is_short_of(self, settings: Hyperparameters, until: float) -> bool:
        if settings not in self.done:
            return True
        is_paused = self.done[settings].status is Status.MAX_PASSES
        return is_paused and self._budgets[settings] < min(until, settings.passes)

    def _train_with_replicas(self, plans: list[Hyperparameters]) -> list[Trained]:
        """Start with a few orders. If a replica gains more than doubling them did, spend the rest on replicas."""
        firsts = self._train("Training", plans[: max(_FEWEST_NETWORKS, len(plans) // self.effort.replicas)])
        numbers = range(1, self.effort.replicas)
        replicas = [replace(first.settings, replica=number) for number in numbers for first in firsts]
        replicas = replicas[: len(plans) - len(firsts)]
        tried = self._train("Training", replicas[:2])
        if tried:
            pairs = zip(firsts, tried, strict=False)
            gain_by_replica = np.mean([first.loss - self.trainer.averaged([first, own]).loss for first, own in pairs])
            log_probs = [first.log_probs for first in firsts]
            gain_by_orders = mixed(log_probs).mean() - mixed(log_probs[::2]).mean()
            other_orders = plans[len(firsts) : -len(tried)]
            self._train("Training", replicas if gain_by_replica > gain_by_orders else other_orders)
        return firsts


def _moved(settings: Hyperparameters, moves: list[Move]) -> Hyperparameters:
    changes: dict[str, Any] = {}
    for axis, sign in moves:
        value = getattr(settings, axis) * _STRIDES[axis] ** sign
        changes[axis] = float(f"{value:.6g}")  # so that two ways to one point meet
    return replace(settings, **changes)
