"""The tables of a study: a row for each method, a column for each data set, and a table for each model."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from thalweg.report.tables import Cell, Table, figure
from thalweg.study.results import CELL, TOLERANCE, UNFINISHED, Results

Row = dict[str, Any]

_TITLES = {"test": "Test loss", "validation": "Validation loss", "objective": "Objective"}


def _pivot(results: Results, title: str, note: str, cell: Callable[[Row], Cell], lowest: str = "") -> Iterator[Table]:
    for (model,), frame in results.summary.group_by("model", maintain_order=True):
        rows = {(row["method"], row["data"]): row for row in frame.iter_rows(named=True)}
        sets, methods = (frame[name].unique(maintain_order=True).to_list() for name in ("data", "method"))
        best = dict(frame.group_by("data").agg(pl.col(lowest).min()).iter_rows()) if lowest else {}

        def filled(row: Row | None, best: dict[str, float] = best) -> Cell:
            if row is None or not row["seeds"]:
                return Cell("" if row is None else _troubles(row))
            return cell(row)._replace(
                is_best=bool(lowest) and row[lowest] is not None and row[lowest] == best[row["data"]]
            )

        body = [[Cell(method), *(filled(rows.get((method, data))) for data in sets)] for method in methods]
        yield Table(f"{title}, {model}" if model else title, note, ["Method", *sets], body)


def _troubles(row: Row) -> str:
    return ", ".join(f"{count} {kind}" for kind in UNFINISHED if (count := row[kind.replace(" ", "_")]))


def _format_for(value: float) -> str:
    return f".{max(2, 3 - math.floor(math.log10(abs(value))))}f" if 1e-4 < abs(value) < 1e9 else ".3g"


def loss_tables(results: Results) -> Iterator[Table]:
    seeds = results.runs.partition_by(CELL, as_dict=True)

    def cell(row: Row) -> Cell:
        mean = math.nan if row["loss"] is None else row["loss"]
        runs = seeds[row["data"], row["model"], row["method"]]
        form = _format_for(mean)
        text = f"{mean:{form}}" + ("" if row["interval"] is None else f" ± {row['interval']:{form}}")
        each = [s if s in UNFINISHED or v is None else f"{v:{form}}" for s, v in runs["status", "loss"].iter_rows()]
        return Cell(text + (f" ({_troubles(row)})" if _troubles(row) else ""), " ".join(each))

    measures = set(results.summary["measure"])
    kind = _TITLES[measures.pop()] if len(measures) == 1 else "Loss"
    note = "The mean over seeds with its 95% interval (Student's t); lower is better. For a density it is nats per row."
    if kind == "Loss":
        note += " It is the objective where that is minimised, and otherwise the test or else the validation loss."
    return _pivot(results, kind, note, cell, "loss")


def gap_tables(results: Results) -> Iterator[Table]:
    def cell(row: Row) -> Cell:
        return Cell(
            figure(row["gap"]), f"test rows: ± {figure(row['test_std_error'], 2)}" if row["test_std_error"] else ""
        )

    note = "Test loss less training loss. The standard error over test rows is shared by all methods alike."
    return _pivot(results, "Train-test gap", note, cell) if "test" in results.summary else iter(())


def cost_tables(results: Results) -> Iterator[Table]:
    for unit in ("seconds", "passes"):

        def cell(row: Row, unit: str = unit) -> Cell:
            return Cell(
                f"{figure(row[f'search_{unit}'])} + {figure(row[unit])}", row["settings"].strip("{}").replace('"', "")
            )

        yield from _pivot(results, f"Cost in {unit}", "The one search + the mean of a training run.", cell)


def target_tables(results: Results) -> Iterator[Table]:
    def cell(row: Row) -> Cell:
        if not row["reached_target"]:
            return Cell("never")
        share = "" if row["reached_target"] >= row["seeds"] else f" ({row['reached_target']} of {row['seeds']})"
        return Cell(figure(row["seconds_to_target"]) + share, f"{figure(row['passes_to_target'])} passes")

    shares = {name: f"{100 * (1 - share):g}%" for name, share in TOLERANCE.items()}
    note = (
        f"The target is {shares['validation']} of the way from the start to the best validation loss of any method "
        f"with that seed, or {shares['objective']} where the objective itself is tracked. The search is not included."
    )
    return _pivot(results, "Seconds to the target", note, cell, "seconds_to_target")


def trouble_tables(results: Results) -> Iterator[Table]:
    troubled = results.runs.filter(pl.col("status").is_in(["diverged", "failed"]))
    columns = [*CELL, "seed", "status", "settings", "message"]
    if len(troubled):
        rows = [[Cell("" if value is None else str(value)) for value in row] for row in troubled[columns].iter_rows()]
        yield Table(
            "Runs that diverged or failed", "They are left out of the means.", [c.title() for c in columns], rows
        )


def study_tables(results: Results) -> list[Table]:
    return [t for make in (loss_tables, target_tables, cost_tables, gap_tables, trouble_tables) for t in make(results)]
