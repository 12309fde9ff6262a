"""A stored study as data frames, with the statistics that the report shows."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from thalweg.core.errors import InputError

CELL = ["data", "model", "method"]
# A target is reached once only this share is left of the way from the start to the best that any method did.
TOLERANCE = {"validation": 0.05, "objective": 1e-3}
_FIGURES = ("test", "test_std_error", "validation", "train", "objective", "iterations", "passes", "seconds")
_RUN_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(CELL, pl.String),
    "seed": pl.Int64,
    "status": pl.String,
    "measure": pl.String,
    **dict.fromkeys(["loss", *_FIGURES, "passes_to_target", "seconds_to_target"], pl.Float64),
    "settings": pl.String,
    "message": pl.String,
}
_TRIAL_COLUMNS: dict[str, Any] = {
    **dict.fromkeys([*CELL, "settings", "status"], pl.String),
    **dict.fromkeys(["loss", "iterations", "passes", "seconds"], pl.Float64),
}
UNFINISHED = ("diverged", "failed", "not run")


def half_width(deviation: float | None, count: int) -> float | None:
    """Of the 95% interval of a mean, by Student's t. One standard error alone would cover about 63% at five runs."""
    return None if deviation is None or count < 2 else float(stdtrit(count - 1, 0.975)) * deviation / math.sqrt(count)


@dataclass
class Results:
    title: str
    about: str
    records: list[dict[str, Any]]  # a run each, with its curve
    pilots: list[dict[str, Any]]

    @classmethod
    def of(cls, study: dict[str, Any], job: Callable[[str | None], Any], folder: Path | None) -> "Results":
        try:
            results = cls(str(study["title"]), f"thalweg {study['version']}, {study['machine']}", [], [])
            for cell in study["cells"]:
                names = {name: str(cell[name]) for name in CELL}
                for seed, key in enumerate(cell["runs"]):
                    results.records.append((job(key) or {"status": "not run"}) | names | {"seed": seed})
                results.pilots += [
                    trial | names | {"settings": dict(trial["settings"]), "loss": trial["loss"]}
                    for trial in (job(cell["search"]) or {}).get("trials", [])
                ]
            results._mark_losses()
            results._mark_targets()
            results.summary  # noqa: B018  (so that any damage shows here)
        except (
            LookupError,
            TypeError,
            AttributeError,
            ValueError,
            ArithmeticError,
            pl.exceptions.PolarsError,
        ) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{folder} is not a study, or is damaged: {error!r}") from error
        return results

    def problems(self) -> Iterator[tuple[tuple[str, str], list[dict[str, Any]]]]:
        grouped = defaultdict(list)
        for record in self.records:
            grouped[record["data"], record["model"]].append(record)
        yield from grouped.items()

    def _mark_losses(self) -> None:
        for _, records in self.problems():
            measure = _measure([record for record in records if record["status"] not in UNFINISHED])
            for record in records:
                record.update(measure=measure, loss=record.get(measure))

    def _mark_targets(self) -> None:
        rivals = defaultdict(list)
        for record in self.records:
            if record.get("curve") and record["curve"]["loss"]:
                record["curve"] = _checked_curve(record["curve"])
                rivals[record["data"], record["model"], record["seed"], record["tracked"]].append(record)
            else:
                record.pop("curve", None)
        for (*_, tracked), records in rivals.items():
            best = np.fmin.reduce(np.concatenate([record["curve"]["loss"] for record in records]))
            start = np.fmax.reduce([record["curve"]["loss"][0] for record in records])
            target = best + TOLERANCE[tracked] * (start - best)
            for record in records:
                arrivals = np.flatnonzero(record["curve"]["loss"] <= target)
                if len(arrivals):
                    record["passes_to_target"] = record["curve"]["passes"][arrivals[0]]
                    record["seconds_to_target"] = record["curve"]["seconds"][arrivals[0]]

    @cached_property
    def runs(self) -> pl.DataFrame:
        return _frame(self.records, _RUN_COLUMNS)

    @cached_property
    def trials(self) -> pl.DataFrame:
        return _frame(self.pilots, _TRIAL_COLUMNS)

    @cached_property
    def summary(self) -> pl.DataFrame:
        """Means are over the runs that neither diverged nor failed; the others are counted beside them."""
        status = pl.col("status")
        good = ~status.is_in(UNFINISHED)
        losses = [name for name in ("test", "validation", "objective") if self.runs[name].is_not_null().any()]
        judged = pl.col("loss").filter(good)
        table = self.runs.group_by(CELL, maintain_order=True).agg(
            good.sum().alias("seeds"),
            *((status == kind).sum().alias(kind.replace(" ", "_")) for kind in UNFINISHED),
            pl.col("measure").first(),
            judged.mean().alias("loss"),
            judged.std().alias("interval"),
            *(
                pl.col(name).filter(good).mean()
                for name in _FIGURES
                if name in losses or name not in ("test", "validation")
            ),
            (pl.col("test") - pl.col("train")).filter(good).mean().alias("gap"),
            pl.col("passes_to_target").count().alias("reached_target"),
            pl.col("passes_to_target", "seconds_to_target").mean(),
            pl.col("settings").drop_nulls().first(),
        )
        widths = [half_width(*pair) for pair in zip(table["interval"], table["seeds"], strict=True)]
        searches = self.trials.group_by(CELL).agg(
            pl.len().alias("search_trials"), pl.col("iterations", "passes", "seconds").sum().name.prefix("search_")
        )
        return (
            table.with_columns(interval=pl.Series(widths, dtype=pl.Float64))
            .join(searches, on=CELL, how="left", maintain_order="left")
            .with_columns(pl.col("^search_.*$").fill_null(0))
        )


def _measure(records: list[dict[str, Any]]) -> str:
    """What one problem's runs are judged by. Methods that seek the minimum of a convex objective are judged by it."""
    if all(record.get("tracked") == "objective" for record in records):
        return "objective"
    known = (name for name in ("test", "validation") if all(record.get(name) is not None for record in records))
    return next(known, "objective")


def _checked_curve(stored: dict[str, Any]) -> dict[str, np.ndarray]:
    curve = {name: np.array(stored[name], float) for name in ("passes", "seconds", "loss")}
    if any(values.shape != (len(curve["loss"]),) for values in curve.values()):
        raise ValueError("a curve's lists differ in length")
    return curve


def _frame(records: list[dict[str, Any]], columns: dict[str, Any]) -> pl.DataFrame:
    def cell(record: dict[str, Any], name: str) -> Any:
        return json.dumps(record[name]) if isinstance(record.get(name), dict) else record.get(name)

    return pl.DataFrame({name: [cell(record, name) for record in records] for name in columns}, columns)
