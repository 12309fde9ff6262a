"""`tune`: choosing a method's settings."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.core.protocols import Compiled, Objective
from thalweg.driver.minimize import validation_objective
from thalweg.methods.base import Choice, Method
from thalweg.methods.catalogue import name_of, resolve
from thalweg.methods.spaces import Space
from thalweg.objectives.function import as_objective
from thalweg.stopping import Rule
from thalweg.tuning.pilots import Pilots
from thalweg.tuning.races import Race
from thalweg.tuning.strategies import check_search, grid_points
from thalweg.tuning.trials import Contest, Settings, Trial

log = logging.getLogger("thalweg")

_PILOT_PATIENCE = 2  # the thesis's


@dataclass(frozen=True, kw_only=True)
class Tuned(Choice):
    """The outcome of `tune`. It can be passed to `minimize` as the method.

    Attributes
    ----------
    method : Method
        With the best settings.
    settings : dict
    loss : float
        Of their trial.
    trials : list of Trial
        Every trial, in the order in which it was proposed.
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
    if "schedule" in given:
        given.add("hold")
    return {name: values for name, values in chosen.space().items() if name not in given}


def tune(
    objective: Objective | Callable[..., Any],
    method: str | Method,
    x0: ArrayLike | None = None,
    *,
    validation: Any = None,
    search: str = "halving",
    space: Space | None = None,
    trials: int | None = None,
    baseline: bool = True,
    max_passes: float = 400,
    patience: int | None = None,
    stop: Sequence[Rule] = (),
    pilot_rows: float = 0.1,
    pilot_passes: float = 20,
    pilot_seconds: float | None = None,
    seed: int = 0,
    clock: Callable[[], float] = time.perf_counter,
) -> Tuned:
    """Choose a method's settings by trial runs, all from the same start.

    Parameters
    ----------
    objective : Objective or callable
        As for `minimize`, and so are `x0`, `stop`, `seed` and `clock`.
    method : str or Method
        A name has all its settings searched; an object keeps those that it was given.
    validation : optional
        The lowest validation loss wins or, without `validation`, the lowest value on all rows.
    search : {"halving", "grid", "random", "genetic", "tpe"}
        "halving" starts the real run for every point of the grid, and carries ever fewer on. If the winner is on
        an edge, the grid grows that way. The others run short pilots on a sample of the rows, as the thesis does.
    space : dict, optional
        A list of values for each setting; a tie goes to the earlier one. By default `method.space()`.
    trials : int, optional
        The most points of the grid to try. By default all, or 25 generations, or 25 for "random" and "tpe".
    baseline : bool
        Also try the method as it is, so that a space that misses the good values does no harm.
    max_passes : float
        The budget of the real run. The setting `hold` is a share of it.
    patience : int, optional
        By default the method's own, or 2 for a pilot.
    pilot_rows : float
        A pilot's share of the rows, at least 40 of them. Halving always uses all rows.
    pilot_passes : float
        A pilot's budget. Halving has `max_passes`.
    pilot_seconds : float, optional
        A limit for each trial, in any search.

    Returns
    -------
    Tuned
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
    if patience is None and search != "halving":
        patience = _PILOT_PATIENCE
    workers = objective.threads if isinstance(objective, Compiled) else 1
    own = objective.detached(objective.threads // workers)
    held_out = validation_objective(own, validation)
    contest = Contest(
        objective=own,
        validation=held_out.detached(own.threads) if isinstance(held_out, Objective) else held_out,
        method=chosen,
        space=space,
        x0=None if x0 is None else own.checked_point(x0),
        seed=seed,
        workers=workers,
        options={"patience": patience, "stop": stop, "clock": clock},
    )
    rng = np.random.default_rng([seed, 3])
    if search == "halving":
        points = grid_points(space, trials, rng)
        best, done = Race(contest, max_passes, pilot_seconds).run(points, baseline)
    else:
        best, done = Pilots(contest, pilot_passes, pilot_seconds, rng).run(search, trials, pilot_rows, baseline)
    if best.loss == math.inf:
        log.warning("Every trial of %s diverged, so its settings are left as they were.", name_of(chosen))
    settings = best.settings if best.loss < math.inf else {}
    return Tuned(method=chosen.with_settings(settings, max_passes), settings=settings, loss=best.loss, trials=done)


def _checked(space: Space, method: Method) -> Space:
    for name, values in space.items():
        if isinstance(values, str) or not np.iterable(values) or not len(values):
            raise InputError(f"space[{name!r}] must be a list of values, not {values!r}")
        for value in values:
            method.with_settings({name: value}, 1)
    return {name: values.tolist() if isinstance(values, np.ndarray) else list(values) for name, values in space.items()}
