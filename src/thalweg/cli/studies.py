"""The commands that run and report on comparisons."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import thalweg
from thalweg.cli import options as o
from thalweg.cli.streams import pairs, read_data, write
from thalweg.core.errors import InputError

if TYPE_CHECKING:
    from thalweg.study import Study

log = logging.getLogger("thalweg")

_PRINTED = (
    "data",
    "model",
    "method",
    "seeds",
    "diverged",
    "failed",
    "measure",
    "loss",
    "interval",
    "passes",
    "seconds",
    "search_seconds",
)


@o.with_reading_options
def compare(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Files or data sets' names; or one TOML study file.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The study's folder.")],
    methods: Annotated[str | None, Option(metavar="A,B", help="See `thalweg methods`.")] = None,
    seeds: Annotated[int | None, Option(help="[default: 5]")] = None,
    model: Annotated[
        str | None, Option(help="nade, fvsbn, linear or mlp.  [default: nade; with --target, linear]")
    ] = None,
    hidden: Annotated[str | None, Option(metavar="N,M", help="Sizes of the hidden layer.  [default: 50]")] = None,
    target: o.Target = None,
    column: o.Columns = None,
    loss: Annotated[str | None, Option(help="Of a linear or mlp model.  [default: by the target]")] = None,
    l1: float | None = None,
    l2: float | None = None,
    search: Annotated[
        str | None, Option(help="halving, grid, random, genetic, tpe or none.  [default: halving]")
    ] = None,
    trials: Annotated[int | None, Option(help="The most points that a search tries.")] = None,
    max_passes: Annotated[float | None, Option(help="For each run.  [default: 100]")] = None,
    max_seconds: Annotated[float | None, Option(help="For each run.")] = None,
    patience: Annotated[int | None, Option(help="[default: 10]")] = None,
    early_stopping: Annotated[
        bool | None, Option(help="On the validation rows.  [default: for networks, and not for linear models]")
    ] = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    quiet: o.Quiet = False,
    *,
    reading: o.Reading,
) -> None:
    """Compare optimisation methods, and write DIR/report.html.

    Each run is kept as it ends. The same command again runs only what is missing or has changed.
    """
    from thalweg.study.inputs import labelled_data

    sizes = hidden and [int(size) if size.strip().isdigit() else size for size in hidden.split(",")]
    settings: dict[str, Any] = {"methods": methods, "seeds": seeds, "model": model, "hidden": sizes, "target": target}
    settings |= {"loss": loss, "l1": l1, "l2": l2, "search": search, "trials": trials, "patience": patience}
    settings |= {
        "early_stopping": early_stopping,
        "max_passes": max_passes,
        "max_seconds": max_seconds,
        "columns": pairs("--column", column),
        "missing": reading.pop("missing", None),
    }
    given = {name: value for name, value in settings.items() if value is not None}
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; give a folder's name")
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    sets: Any = data if len(data) > 1 else data[0]
    if reading:
        sets = {label: read_data(item, "train", **reading) for label, item in labelled_data(data).items()}
    study = thalweg.compare(sets, folder=output, n_jobs=jobs, scheduler=scheduler, verbose=not quiet, **given)
    _publish(study, output)
    if study.table()["failed"].sum():
        log.warning("Some runs failed; the report says why.")
        raise typer.Exit(1)


def report(folder: Annotated[Path, Argument(metavar="DIR", help="A folder from `thalweg compare`.")]) -> None:
    """Write a study's report.html, .csv, .md and .tex, and runs.csv, from the runs that it has so far."""
    _publish(thalweg.Study(folder), folder)


def _publish(study: "Study", folder: Path) -> None:
    import polars as pl

    from thalweg.study.reports import ENDINGS

    for ending in ENDINGS:
        study.report(folder / f"report{ending}")
    write([study.runs()], folder / "runs.csv")
    write([study.table().select(_PRINTED).with_columns(pl.col(pl.Float64).round_sig_figs(5))], None)
    log.info("%s\nWrote %s.", study.verdict, folder / "report.html")
