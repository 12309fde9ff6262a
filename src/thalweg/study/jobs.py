"""The two kinds of work that a worker does: a search, and a run. Each returns plain data, to be stored."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from thalweg.core.protocols import Compiled, Objective
from thalweg.core.result import Iterate, Status
from thalweg.driver.minimize import minimize, validator
from thalweg.kernels.runtime.jit import without_compiling
from thalweg.kernels.runtime.threads import single_threaded_blas
from thalweg.methods.base import Method
from thalweg.methods.catalogue import resolve
from thalweg.methods.spaces import Space
from thalweg.objectives import Linear
from thalweg.stopping import ValueChange
from thalweg.study.settings import Rules
from thalweg.study.tasks import Source, Task
from thalweg.tuning.tune import tune

_WARM_UP_ROWS = 64  # a tile, so that every kernel is reached
_WARM_UP_PASSES = 3  # an iteration of any method but Newton's
_WARM_UP_SECONDS = 0.05  # for one whose iteration is a long sweep
_TEST_BLOCKS = 20  # their spread gives the error to within a sixth
_PILOT_PASSES = 20  # the thesis's
_PILOT_SHARE_OF_TIME = 0.02  # of a run's limit; a pilot does half a percent of the thesis's longest run
_ENDLESS = 10**9  # a patience that never runs out
_MOST_CURVE_POINTS = 500  # keeps a run's file small


@dataclass(frozen=True)
class Job:
    method: str | Method
    space: Space
    rules: Rules
    seed: int = 0
    settings: dict[str, Any] | None = None  # None for the search that finds them

    def __call__(self, source: Source) -> dict[str, Any]:
        """A fault in one method or objective is an outcome, so that the other jobs go on."""
        shares_process = threading.current_thread() is not threading.main_thread()  # as on Dask
        cpu = time.thread_time if shares_process and self.rules.threads == 1 else time.process_time
        base = cpu if self.rules.clock == "cpu" else time.perf_counter
        try:
            with without_compiling(base) as clock, single_threaded_blas(), np.errstate(all="ignore"):
                task = source.task(self.seed, self.rules.threads)
                method = resolve(self.method).for_objective(task.objective)
                _warm_up(task.objective, method)
                return (self._search if self.settings is None else self._run)(task, method, clock)
        except Exception as error:
            return failure(error)

    def _search(self, task: Task, method: Method, clock: Callable[[], float]) -> dict[str, Any]:
        rules = self.rules
        limits: dict[str, Any] = {"pilot_passes": min(_PILOT_PASSES, rules.max_passes)}
        if rules.search == "halving":
            limits["patience"] = _ENDLESS if rules.early_stopping is False else rules.patience
            limits["stop"] = self._stop()
            limits["pilot_seconds"] = rules.max_seconds
        elif rules.max_seconds:
            limits["pilot_seconds"] = rules.max_seconds * _PILOT_SHARE_OF_TIME
        tuned = tune(
            task.objective,
            method,
            validation=task.validation if self._generalises(task) else None,
            search=str(rules.search),
            space=self.space,
            trials=rules.trials,
            baseline=rules.baseline,
            max_passes=rules.max_passes,
            clock=clock,
            **limits,
        )
        return {"status": "done", "settings": tuned.settings, "trials": [trial._asdict() for trial in tuned.trials]}

    def _stop(self) -> list[ValueChange]:
        return [ValueChange(self.rules.min_change)] if self.rules.min_change else []

    def _generalises(self, task: Task) -> bool:
        """Whether the aim is a low held-out loss. For a linear or a penalised convex model it is the minimum itself."""
        objective = task.objective
        seeks_minimum = isinstance(objective, Linear) or (not objective.is_network and bool(objective.penalty.terms))
        return task.validation is not None and (self.rules.early_stopping or not seeks_minimum)

    def _run(self, task: Task, method: Method, clock: Callable[[], float]) -> dict[str, Any]:
        objective = task.objective
        rules = self.rules
        generalises = self._generalises(task)
        losses = []
        validate = validator(objective, task.validation)
        stops_early = generalises and rules.early_stopping is not False

        def watch(iterate: Iterate) -> None:
            record = iterate.record
            if generalises and validate:
                losses.append(record.validation if stops_early else validate(iterate.x))
            else:  # a stochastic method's own figure is only a mean over its epoch
                losses.append(objective.value(iterate.x) if record.gradient_norm is None else record.value)

        method = method.with_settings(self.settings or {}, rules.max_passes)
        result = minimize(
            objective,
            method,
            max_passes=rules.max_passes,
            max_seconds=rules.max_seconds,
            validation=task.validation if stops_early else None,
            patience=rules.patience,
            stop=self._stop(),
            callback=watch,
            seed=self.seed,
            clock=clock,
        )
        if result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        for record in result.trace[len(losses) :]:  # the budget ended within an iteration
            watch(Iterate(result.x, record))
        kept = np.unique(np.linspace(0, len(losses) - 1, min(len(losses), _MOST_CURVE_POINTS)).round().astype(int))
        return {
            "status": str(result.status),
            "message": result.message,
            "settings": self.settings,
            "ran": repr(method),
            "objective": result.fun,
            "train": result.fun - objective.penalty.value(result.x),
            "validation": result.validation if stops_early else validate and validate(result.x),
            **_tested(task, result.x),
            "iterations": result.n_iterations,
            "passes": result.passes,
            "seconds": result.seconds,
            "tracked": "validation" if generalises else "objective",
            "curve": {
                "passes": [result.trace[i].passes for i in kept],
                "seconds": [result.trace[i].seconds for i in kept],
                "loss": [losses[i] for i in kept],
            },
        }


def failure(error: BaseException) -> dict[str, Any]:
    return {"status": "failed", "message": f"{type(error).__name__}: {error}"}


def _warm_up(objective: Objective, method: Method) -> None:
    """Keeps lazy imports, and the tracing that a framework does for each shape, off the clock."""
    method.check(objective)
    objective.value(objective.initial_point(0), [0] if isinstance(objective, Compiled) else None)
    if method.passes_for_a_step(objective) > _WARM_UP_PASSES:
        return
    if isinstance(objective, Compiled) and (n_rows := objective.n_rows or 0) > _WARM_UP_ROWS:
        objective = objective.subset(np.arange(0, n_rows, n_rows // _WARM_UP_ROWS))
    seconds = _WARM_UP_SECONDS if isinstance(objective, Compiled) else None
    if (
        minimize(objective, method, max_iterations=1, max_passes=_WARM_UP_PASSES, max_seconds=seconds).status
        is Status.INTERRUPTED
    ):
        raise KeyboardInterrupt


def _tested(task: Task, x: np.ndarray) -> dict[str, float | None]:
    """The test loss, and its standard error over test rows, from interleaved blocks of them."""
    test = task.test
    if not isinstance(test, Objective) or (test.n_rows or 0) < _TEST_BLOCKS:
        judge = validator(task.objective, test)
        return {"test": judge and judge(x), "test_std_error": None}
    blocks = [np.arange(first, test.n_rows or 0, _TEST_BLOCKS) for first in range(_TEST_BLOCKS)]
    losses = [test.loss(test.checked_point(x), rows) for rows in blocks]
    mean = float(np.average(losses, weights=[len(rows) for rows in blocks]))
    return {"test": mean, "test_std_error": float(np.std(losses, ddof=1)) / math.sqrt(_TEST_BLOCKS)}
