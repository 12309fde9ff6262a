"""The default search: successive halving over the grid, with every run a real one that is paused and resumed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.result import Result, Status
from thalweg.methods.base import Method
from thalweg.methods.sweep import Sweep
from thalweg.tuning.halving import Rung, Standing, race
from thalweg.tuning.trials import Contest, Settings, Trial, finite_loss

# Chosen on whole grids of nine methods on seven problems. Fewer survivors began to lose winners.
_MOST_RUNGS = 8
_FEWEST_PASSES = 1.5
_FIRST_SURVIVORS = 5  # times the square root of the grid's size
_SHARE_SURVIVING = 0.65  # of each later rung
_FEWEST_SURVIVORS = 2

_EARLY_SHARE_OF_TIME = 8  # times a rung's share of the passes, since most runs stop long before their budget
_MOST_BYTES_PAUSED = 1e9  # past it, survivors start again
_VECTORS_IN_A_STATE = 10  # the weights, their copies and the method's own
_MOST_GROWTHS = 4  # a step may end 10,000 times past the grid
_GAIN_WORTH_GROWING = 3e-3  # relative
_MOST_FINALISTS = 3  # each costs whole runs
_MORE_SEEDS = 2  # with the first, they nearly halve the noise
_HARMLESS_LUCK = 4e-3  # the relative change of the winner's loss with another seed
_LUCK_ALLOWED_FOR = 3  # times that change


@dataclass(eq=False)
class _Entry:
    """One point of the grid, and what has been spent on it."""

    trial: Trial
    paused: Result | None = None


@dataclass
class Race:
    contest: Contest
    max_passes: float
    max_seconds: float | None
    entries: list[_Entry] = field(default_factory=list)
    replays: list[Trial] = field(default_factory=list)

    def run(self, points: Sequence[Settings], baseline: bool) -> tuple[Trial, list[Trial]]:
        """The winner, and every trial. The baseline runs in full, so that no winner can be worse."""
        if baseline or not self.contest.space:
            self._race([{}])
        if self.contest.space:
            self._race(points)
        self._grow()
        winner = self._settled_by_other_seeds() if self.contest.objective.is_network else self._ranked()[0]
        return winner, [entry.trial for entry in self.entries] + self.replays

    def _ranked(self) -> list[Trial]:
        return sorted((entry.trial for entry in self.entries), key=self.contest.rank)

    # Halving.

    def _rungs(self, points: int) -> list[Rung]:
        least = max(_FEWEST_PASSES, self.contest.method.passes_for_a_step(self.contest.objective))
        halved = (self.max_passes / 2**times for times in range(_MOST_RUNGS - 1, 0, -1))
        budgets = [*(budget for budget in halved if budget >= least), self.max_passes]
        survivors = _FIRST_SURVIVORS * math.sqrt(points) * _SHARE_SURVIVING ** np.arange(len(budgets))
        return [Rung(b, max(_FEWEST_SURVIVORS, math.ceil(count))) for b, count in zip(budgets, survivors, strict=True)]

    def _race(self, points: Sequence[Settings]) -> None:
        best = self._ranked()[0].loss if self.entries else math.inf
        rows = self.contest.objective.n_rows or 1
        new = [_Entry(Trial(point, math.inf, Status.MAX_PASSES, rows, 0, 0.0, 0.0)) for point in points]
        self.entries += new
        rungs = self._rungs(len(new))
        race(new, self._evaluate, rungs if any(points) else rungs[-1:], best)

    def _evaluate(self, entries: Sequence[_Entry], budget: float) -> list[Standing]:
        for dropped in set(self.entries) - set(entries):
            dropped.paused = None
        groups: dict[str, list[_Entry]] = {}
        for entry in sorted(entries, key=lambda entry: entry.trial.settings.get("hold", 0)):
            groups.setdefault(self._course(entry.trial.settings, budget), []).append(entry)
        objective = self.contest.objective
        state_bytes = _VECTORS_IN_A_STATE * objective.n_parameters * objective.dtype.itemsize
        can_pause = len(groups) * state_bytes <= _MOST_BYTES_PAUSED
        self.contest.side_by_side(lambda group, halt: self._advance(group, budget, can_pause, halt), groups.values())
        return [Standing(entry.trial.loss, not _is_paused(entry.trial.status)) for entry in entries]

    def _course(self, settings: Settings, budget: float) -> str:
        """Runs that differ only in when their step starts to fall are one run until then."""
        method = self._method(settings)
        is_held = isinstance(method, Sweep) and settings.get("hold", 0) * self.max_passes >= budget
        return repr(settings | {"hold": "held"} if is_held and not method.chooses_its_step else settings)

    def _method(self, settings: Settings) -> Method:
        return self.contest.method.with_settings(settings, self.max_passes)

    def _advance(self, group: list[_Entry], budget: float, can_pause: bool, halt: Event) -> None:
        """The group's first entry is run, and bears the cost."""
        first = group[0]
        method = self._method(group[0].trial.settings)
        paused = first.paused
        if paused is not None and paused.state.state and "hold" in first.trial.settings and not method.chooses_its_step:
            paused = _with_schedule_of(method, paused)
        iterations, passes, seconds = (paused.n_iterations, paused.passes, paused.seconds) if paused else (0, 0.0, 0.0)
        seconds_left = None
        if self.max_seconds is not None:
            share = min(1, _EARLY_SHARE_OF_TIME * budget / self.max_passes)
            seconds_left = max(0, share * self.max_seconds - seconds)
        result = self._run(method, self.contest.seed, halt, budget - passes, seconds_left, paused)
        first.trial = first.trial._replace(
            iterations=first.trial.iterations + result.n_iterations - iterations,
            passes=first.trial.passes + result.passes - passes,
            seconds=first.trial.seconds + result.seconds - seconds,
        )
        for entry in group:
            entry.trial = entry.trial._replace(loss=_loss(result), status=result.status)
            entry.paused = result if can_pause and _is_paused(result.status) else None

    def _run(
        self, method: Method, seed: int, halt: Event, passes: float, seconds: float | None, paused: Result | None = None
    ) -> Result:
        limits = {"max_passes": max(0, passes), "max_seconds": seconds, "validation": self.contest.validation}
        return self.contest.run(self.contest.objective, method, seed, halt, resume=paused, **limits)

    # Past the edges of the grid.

    def _grow(self) -> None:
        space = {name: sorted(values) for name, values in self.contest.space.items() if _can_grow(values)}
        start = self.contest.loss_at_the_start(self.contest.validation)
        for _ in range(_MOST_GROWTHS if space else 0):
            before = self._ranked()[0]
            is_lost = before.loss >= start  # no setting made headway, so the steps were all too long
            edge = before.settings | {"step": space["step"][0]} if is_lost and "step" in space else before.settings
            points = self._beyond(edge, space)
            if points:
                self._race(points)
            gain = before.loss - self._ranked()[0].loss
            if not points or not (is_lost or gain > _GAIN_WORTH_GROWING * abs(before.loss)):
                return

    def _beyond(self, settings: Settings, space: dict[str, list[Any]]) -> list[Settings]:
        """One more value for each setting that is on its edge, by the last ratio. `space` takes them in."""
        points = []
        for name, values in space.items():
            if settings.get(name) not in (values[0], values[-1]):
                continue
            edge, neighbour = (values[0], values[1]) if settings[name] == values[0] else (values[-1], values[-2])
            value = edge * edge / neighbour
            point = settings | {name: round(value) if isinstance(edge, int) else float(f"{value:.4g}")}
            if point[name] not in values and self._is_valid(point):
                points.append(point)
                space[name] = sorted([*values, point[name]])
        return points

    def _is_valid(self, settings: Settings) -> bool:
        try:
            self._method(settings).check(self.contest.objective)
        except InputError:
            return False
        return True

    # Luck.

    def _settled_by_other_seeds(self) -> Trial:
        """A network's loss depends on its start, and a step near the limit may work only by luck."""
        winner, *others = self._ranked()
        rivals: dict[float, Trial] = {}  # of runs that never differed, one is enough
        for trial in others:
            if winner.loss < trial.loss < math.inf:
                rivals.setdefault(trial.loss, trial)
        if not rivals:
            return winner
        (again,) = self._replayed([(winner, 1)])
        luck = abs(again.loss - winner.loss)
        close = [trial for trial in rivals.values() if trial.loss <= winner.loss + _LUCK_ALLOWED_FOR * luck]
        if luck <= _HARMLESS_LUCK * abs(winner.loss) or not close:
            return winner
        finalists = [winner, *close[: _MOST_FINALISTS - 1]]
        self._replayed([(trial, seed) for trial in finalists for seed in range(1, _MORE_SEEDS + 1)][1:])

        def total_loss(finalist: Trial) -> float:
            return finalist.loss + sum(trial.loss for trial in self.replays if trial.settings is finalist.settings)

        return min(finalists, key=total_loss)

    def _replayed(self, jobs: list[tuple[Trial, int]]) -> list[Trial]:
        def replay(job: tuple[Trial, int], halt: Event) -> Trial:
            trial, number = job
            seed = int(np.random.SeedSequence([self.contest.seed, number]).generate_state(1)[0])
            result = self._run(self._method(trial.settings), seed, halt, self.max_passes, self.max_seconds)
            spent = result.n_iterations, result.passes, result.seconds
            return Trial(trial.settings, _loss(result), result.status, trial.rows, *spent)

        trials = self.contest.side_by_side(replay, jobs)
        self.replays += trials
        return trials


def _is_paused(status: Status) -> bool:
    return status in (Status.MAX_PASSES, Status.MAX_SECONDS)


def _loss(result: Result) -> float:
    return finite_loss(result, result.fun if result.validation is None else result.validation)


def _with_schedule_of(method: Any, paused: Result) -> Result:
    run = paused.state
    return replace(paused, state=replace(run, method=method, state=replace(run.state, schedule=method.schedule)))


def _can_grow(values: Sequence[Any]) -> bool:
    are_positive = all(isinstance(value, int | float) and not isinstance(value, bool) and value > 0 for value in values)
    return are_positive and len(set(values)) == len(values) > 1
