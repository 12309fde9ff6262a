"""`compare`, and the study that it returns."""

import os
import platform
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from thalweg.core.errors import InputError
from thalweg.core.progress import Bars
from thalweg.core.version import VERSION
from thalweg.core.workers import thread_count
from thalweg.study.plan import plan
from thalweg.study.running import run_missing
from thalweg.study.settings import Part, read_study_file
from thalweg.study.store import Store

if TYPE_CHECKING:
    import polars as pl

    from thalweg.study.results import Results


class Study:
    """The stored outcome of a comparison. `Study(folder)` opens one, finished or not."""

    def __init__(self, folder: str | os.PathLike[str] | Store) -> None:
        self._store = folder if isinstance(folder, Store) else Store(folder)
        if self._store.read("study") is None:
            raise InputError(f"{self._store.folder} holds no study: it has no study.json")

    @cached_property
    def _results(self) -> "Results":
        from thalweg.study.results import Results

        return Results.of(self._store.read("study") or {}, self._store.job, self._store.folder)

    @property
    def verdict(self) -> str:
        """Which method is best, which is fastest, and which differences are within noise."""
        from thalweg.study.verdicts import answer

        return answer(self._results)

    def table(self) -> "pl.DataFrame":
        """A row for each method on each problem: means over seeds, 95% intervals, and what it all cost."""
        return self._results.summary

    def runs(self) -> "pl.DataFrame":
        """A row for each run."""
        return self._results.runs

    def trials(self) -> "pl.DataFrame":
        """A row for each trial of each search."""
        return self._results.trials

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the report as one HTML page or, by the file's ending, its tables as .csv, .md or .tex."""
        from thalweg.study.reports import write_report

        write_report(self._results, Path(path))


def compare(
    data: Any,
    methods: Any = None,
    *,
    folder: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    scheduler: Any = None,
    verbose: bool = False,
    **settings: Any,
) -> Study:
    """Run every method on every data set, at every size, with every seed.

    Within a seed the methods share the start, the column order and the order of the rows. Each method is tuned
    once per problem, without the test rows. Warm-up, compiling and monitoring are off the clock.

    Parameters
    ----------
    data
        A TOML study file; or one, a list, or a dict by label of: a data set's name, a file, a table, `(X, y)`,
        `(train, validation, test)`, an objective, a `Task`, or a function from a seed to one of the last two.
        What is not split yet is split 70/15/15.
    methods
        A list, or a dict by label, of names, objects, or dicts such as `{"name": "sgd", "step": 0.1}`.
    folder : path, optional
        Keep each run here as it ends. The same call again runs only what is missing or has changed.
    n_jobs : int, optional
        Worker processes; by default one for each core.
    scheduler : optional
        The address of a Dask scheduler, or a client, to run on instead.
    verbose : bool
        Show progress on standard error.
    seeds : int, default 5
    model : {"nade", "fvsbn", "linear", "mlp"}
        By default NADE or, for `(X, y)` and with `target`, a linear model.
    hidden : int or list, default 50
        The sizes of a model that has a hidden layer.
    target : str, optional
        The column to predict.
    columns, missing
        As for `NADE`.
    loss, l1, l2
        As for the objectives. A supervised model's `l2` is one over its training rows by default.
    shuffle_columns : bool, default True
        Give a density model another column order for each seed.
    search : {"halving", "grid", "random", "genetic", "tpe", None}, default "halving"
    trials, baseline
        As for `tune`.
    max_passes : float, default 100
    max_seconds : float, optional
    early_stopping : bool, optional
        Stop after `patience` (10) iterations without a better validation loss. By default yes, except on a linear
        model or another penalised convex objective, where methods are tuned for and judged by the objective.
    min_change : float, optional
        Stop when the objective changes by less than this share of itself.
    threads : int, default 1
        For each run.
    clock : {"wall", "cpu"}
        "cpu" counts the worker's processor time, which other load on the machine hardly changes.
    """
    settings |= {} if methods is None else {"methods": methods}
    if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml":
        title, parts = read_study_file(Path(data), settings)
    else:
        title = "A comparison of methods"
        parts = [Part.of(settings | {"data": data})]
    processes = thread_count(n_jobs)
    cells = plan(parts)
    store = Store(folder)
    store.read("study")  # refuses a file of that name that is not ours, before it is replaced
    machine = f"{platform.machine()} {platform.system()}, Python {platform.python_version()}"
    about = {"title": title, "version": VERSION, "machine": machine}
    store.write("study", about | {"cells": [cell.entry() for cell in cells]})
    with Bars().shown(verbose) as bars:
        run_missing(cells, store, processes, scheduler, bars)
    return Study(store)
