"""The search of Nikolaou (2012, section 4.3): short pilot runs on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np

from thalweg.core.protocols import Objective
from thalweg.tuning.strategies import STRATEGIES
from thalweg.tuning.trials import Contest, Settings, Trial, finite_loss

_FEWEST_PILOT_ROWS = 40  # two rows for the smallest batch of the grids
_FEWEST_VALIDATION_ROWS = 500  # fewer would rank pilots by noise
_ENOUGH_PILOT_ROWS = 2000  # with so many, pilots that learn nothing are not short of rows
_HEADWAY = 0.01  # relative to the loss at the start


@dataclass
class Pilots:
    contest: Contest
    passes: float
    seconds: float | None
    rng: np.random.Generator
    heats: list["_Heat"] = field(default_factory=list)

    def run(self, search: str, trials: int | None, share_of_rows: float, baseline: bool) -> tuple[Trial, list[Trial]]:
        """The winner, and every trial."""
        space = self.contest.space
        all_rows = self.contest.objective.n_rows or 1
        rows = max(_FEWEST_PILOT_ROWS, round(share_of_rows * all_rows))
        while True:
            heat = self._new_heat(rows)
            if baseline or not space:
                heat.evaluate([{}])
            if space:
                STRATEGIES[search](space, heat.evaluate, trials, self.rng)
            # On very few rows no setting may get past the start, and the choice would be noise.
            if not space or rows >= min(all_rows, _ENOUGH_PILOT_ROWS) or heat.made_headway():
                break
            rows *= 10
        if baseline and heat.best().settings and rows < all_rows:
            finalists = [{}, heat.best().settings]
            heat = self._new_heat(all_rows)
            heat.evaluate(finalists)
        return heat.best(), [trial for heat in self.heats for trial in heat.done.values()]

    def _new_heat(self, rows: int) -> "_Heat":
        sample = self._sample(self.contest.objective, rows)
        held_out = self.contest.validation
        if isinstance(held_out, Objective):
            held_out = self._sample(held_out, max(_FEWEST_VALIDATION_ROWS, rows))
        self.heats.append(_Heat(self, sample, held_out))
        return self.heats[-1]

    def _sample(self, objective: Objective, size: int) -> Objective:
        if objective.n_rows is None or size >= objective.n_rows:
            return objective
        return objective.subset(np.sort(self.rng.choice(objective.n_rows, size, replace=False)))


@dataclass
class _Heat:
    """Pilots on one sample of the rows."""

    pilots: Pilots
    sample: Objective
    held_out: Any
    done: dict[str, Trial] = field(default_factory=dict)
    luck: dict[str, float] = field(default_factory=dict)  # settles the last ties

    def _run(self, settings: Settings, halt: Event) -> Trial:
        contest = self.pilots.contest
        method = contest.method.with_settings(settings, self.pilots.passes)
        limits = {"max_passes": self.pilots.passes, "max_seconds": self.pilots.seconds, "validation": self.held_out}
        result = contest.run(self.sample, method, contest.seed, halt, **limits)
        with np.errstate(all="ignore"):
            loss = contest.objective.value(result.x) if result.validation is None else result.validation
        rows = self.sample.n_rows or 1
        passes = result.passes * rows / (contest.objective.n_rows or 1)
        return Trial(
            settings, finite_loss(result, loss), result.status, rows, result.n_iterations, passes, result.seconds
        )

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        return (*self.pilots.contest.rank(trial), self.luck[repr(trial.settings)])

    def evaluate(self, points: Sequence[Settings]) -> list[tuple[float, ...]]:
        new = {repr(point): point for point in points if repr(point) not in self.done}
        self.luck.update(zip(new, self.pilots.rng.random(len(new)), strict=True))
        self.done.update(zip(new, self.pilots.contest.side_by_side(self._run, new.values()), strict=True))
        return [self._rank(self.done[repr(point)]) for point in points]

    def best(self) -> Trial:
        return min(self.done.values(), key=self._rank)

    def made_headway(self) -> bool:
        first = self.pilots.contest.loss_at_the_start(self.held_out)
        return self.best().loss < first - _HEADWAY * abs(first)
