"""`tune`: choosing a method's settings by short pilot runs."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.protocols import Compiled, Objective
from thalweg.core.result import Status
from thalweg.driver.minimize import minimize, validation_objective, validator
from thalweg.methods.base import Choice, Method
from thalweg.methods.catalogue import resolve
from thalweg.methods.spaces import Space
from thalweg.objectives.function import as_objective
from thalweg.tuning.strategies import STRATEGIES, Settings, check_search

_FEWEST_PILOT_ROWS, _FEWEST_VALIDATION_ROWS = 40, 500
_ENOUGH_PILOT_ROWS, _HEADWAY = 2000, 0.01


class Trial(NamedTuple):
    """One pilot. Empty `settings` are the method as it was given; `loss` is infinite if it diverged."""

    settings: Settings
    loss: float
    status: Status
    rows: int
    iterations: int
    passes: float  # in passes over all rows, not over the pilot's
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Tuned(Choice):
    """The outcome of `tune`. It can be passed to `minimize` as the method.

    Attributes
    ----------
    method : Method
        With the best settings.
    settings : dict
    loss : float
        Of their pilot.
    trials : list of Trial
        Every pilot, in the order in which it was proposed.
    """

    method: Method
    settings: Settings
    loss: float
    trials: list[Trial] = field(repr=False)

    @property
    def passes(self) -> float:
        return sum(trial.passes for trial in self.trials)

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def for_objective(self, objective: Objective) -> Method:
        return self.method


def open_space(method: str | Method, chosen: Method) -> Space:
    """A name leaves every setting open; an object keeps those that it was given."""
    if isinstance(method, str | Choice):
        return chosen.space()
    given = {item.name for item in fields(chosen) if getattr(chosen, item.name) != item.default}
    return {
        name: values for name, values in chosen.space().items() if {"hold": "schedule"}.get(name, name) not in given
    }


def tune(
    objective: Objective | Callable[..., Any],
    method: str | Method,
    x0: ArrayLike | None = None,
    *,
    validation: Any = None,
    search: str = "grid",
    space: Space | None = None,
    trials: int | None = None,
    baseline: bool = True,
    pilot_rows: float = 0.1,
    pilot_passes: float = 20,
    pilot_seconds: float | None = None,
    patience: int = 2,
    max_passes: float = 400,
    seed: int = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> Tuned:
    """Choose a method's settings by short runs on a sample of the rows, all from the same start.

    Parameters
    ----------
    objective, method, x0, validation, seed, clock
        As for `minimize`. The lowest validation loss wins or, without `validation`, the lowest value on all rows.
    search : {"grid", "random", "genetic", "tpe"}
    space : dict, optional
        A list of values for each setting; a tie goes to the earlier one. By default `method.space()`.
    trials : int, optional
        The most points to try on one sample. By default the whole grid, 25 generations, or 25 for "random" and "tpe".
    baseline : bool
        Also try the method as it is, and end with a pilot on all rows for it and for the winner. A space that
        misses the good values, or a winner that suits only the sample, then does no harm.
    pilot_rows, pilot_passes, pilot_seconds, patience
        A pilot's share of the rows (at least 40 of them), its budgets, and its patience. If pilots of under 2,000
        rows gain less than 1% on the start, the search is made again with ten times the rows.
    max_passes : float
        The budget of the real run. A schedule is searched as a share of the budget, and scaled up to this.
    """
    objective = as_objective(objective, x0)
    check_search(search)
    check_count("seed", seed, 0)
    check_range("pilot_rows", pilot_rows, 0, 1, ends="(]")
    check_range("pilot_passes", pilot_passes, 0)
    check_range("max_passes", max_passes, 0)
    if trials is not None:
        check_count("trials", trials)
    chosen = resolve(method).for_objective(objective)
    chosen.check(objective)
    space = open_space(method, chosen) if space is None else _checked(space, chosen)
    rng, start = np.random.default_rng([seed, 3]), objective.initial_point(seed) if x0 is None else x0
    # Pilots side by side, a thread each, give the same results however many threads there are.
    workers = objective.threads if isinstance(objective, Compiled) else 1
    whole, n_rows = objective.detached(objective.threads // workers), objective.n_rows or 1
    limits = {
        "max_passes": pilot_passes,
        "max_seconds": pilot_seconds,
        "patience": patience,
        "seed": seed,
        "clock": clock,
    }
    heats: list[_Heat] = []

    def new_heat(rows: int) -> _Heat:
        pilot = _sample(whole, rows, rng)
        if isinstance(held_out := validation_objective(whole, validation), Objective):
            held_out = _sample(held_out.detached(whole.threads), max(_FEWEST_VALIDATION_ROWS, rows), rng)
        heats.append(_Heat(whole, pilot, held_out, chosen, space, whole.checked_point(start), limits, rng, workers))
        return heats[-1]

    rows = max(_FEWEST_PILOT_ROWS, round(pilot_rows * n_rows))
    while True:
        heat = new_heat(rows)
        heat.evaluate([{}] * (baseline or not space))
        if space:
            STRATEGIES[search](space, heat.evaluate, trials, rng)
        # On very few rows no setting may get past the start, and the choice would be noise.
        if not space or rows >= min(n_rows, _ENOUGH_PILOT_ROWS) or heat.made_headway():
            break
        rows *= 10
    if baseline and heat.best().settings and rows < n_rows:
        finalists, heat = [{}, heat.best().settings], new_heat(n_rows)
        heat.evaluate(finalists)
    settings = best.settings if (best := heat.best()).loss < math.inf else {}
    done = [trial for heat in heats for trial in heat.done.values()]
    return Tuned(method=chosen.with_settings(settings, max_passes), settings=settings, loss=best.loss, trials=done)


@dataclass
class _Heat:
    """Pilots on one sample of the rows."""

    whole: Objective
    pilot: Objective
    held_out: Any
    method: Method
    space: Space
    start: np.ndarray
    limits: dict[str, Any]
    rng: np.random.Generator
    workers: int
    done: dict[str, Trial] = field(default_factory=dict)
    luck: dict[str, float] = field(default_factory=dict)  # settles the last ties

    def _run(self, settings: Settings, halt: Event) -> Trial:
        method = self.method.with_settings(settings, self.limits["max_passes"])
        result = minimize(self.pilot, method, self.start, validation=self.held_out, interrupt=halt, **self.limits)
        if result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        loss = math.inf if result.status is Status.DIVERGED else result.validation
        loss = self.whole.value(result.x) if loss is None else loss
        rows = self.pilot.n_rows or 1
        work = result.n_iterations, result.passes * rows / (self.whole.n_rows or 1), result.seconds
        return Trial(settings, loss if loss < math.inf else math.inf, result.status, rows, *work)

    def _rank(self, trial: Trial) -> tuple[float, ...]:
        places = [_place(self.space[name], value) for name, value in trial.settings.items()]
        return (trial.loss, len(places), *places, self.luck[repr(trial.settings)])

    def evaluate(self, points: Sequence[Settings]) -> list[tuple[float, ...]]:
        new, halt = {repr(point): point for point in points if repr(point) not in self.done}, Event()
        self.luck.update(zip(new, self.rng.random(len(new)), strict=True))
        with ThreadPoolExecutor(self.workers) as pool:
            try:
                outcomes = (pool.map if self.workers > 1 else map)(partial(self._run, halt=halt), new.values())
                self.done.update(zip(new, outcomes, strict=True))
            finally:
                halt.set()
        return [self._rank(self.done[repr(point)]) for point in points]

    def best(self) -> Trial:
        return min(self.done.values(), key=self._rank)

    def made_headway(self) -> bool:
        first = (validator(self.whole, self.held_out) or self.whole.value)(self.start)
        return self.best().loss < first - _HEADWAY * abs(first)


def _place(values: Sequence[Any], value: Any) -> int:
    return values.index(value) if value in values else len(values)


def _checked(space: Space, method: Method) -> Space:
    for name, values in space.items():
        if isinstance(values, str) or not np.iterable(values) or not len(values):
            raise InputError(f"space[{name!r}] must be a list of values, not {values!r}")
        for value in values:
            method.with_settings({name: value}, 1)
    return {name: values.tolist() if isinstance(values, np.ndarray) else list(values) for name, values in space.items()}


def _sample(objective: Objective, size: int, rng: np.random.Generator) -> Objective:
    if objective.n_rows is None or size >= objective.n_rows:
        return objective
    return objective.subset(np.sort(rng.choice(objective.n_rows, size, replace=False)))
