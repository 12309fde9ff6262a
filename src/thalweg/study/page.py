"""The page of a study."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from thalweg.report.page import Section, chart, label, numbers, render, style
from thalweg.study import result_tables as tables
from thalweg.study.results import UNFINISHED, Results
from thalweg.study.verdicts import answer, problem_name, verdict_tables

Chart = dict[str, Any]
Styles = dict[str, dict[str, str]]
_POINTS_PER_CURVE = 60  # on a log scale; a page may have thousands of curves


def _curves(results: Results, styles: Styles) -> Iterator[Chart]:
    for problem, records in results.problems():
        for tracked in ("validation", "objective"):
            if not (drawn := [record for record in records if "curve" in record and record["tracked"] == tracked]):
                continue
            best = min(np.fmin.reduce(record["curve"]["loss"]) for record in drawn)
            room = max(drawn[0]["curve"]["loss"][0] - best, 1e-12)
            # Near a minimum only a log scale tells the methods apart.
            floor, y = (0.0, "validation loss") if tracked == "validation" else (best, "objective above the best")
            axis = (
                {"type": "log", "exponentformat": "e"} if floor else {"range": [best - 0.03 * room, best + 1.05 * room]}
            )
            for unit in ("passes", "seconds"):
                traces = [_curve(record, unit, floor, styles) for record in drawn]
                yield chart(problem_name(*problem), unit, y, traces, xaxis={"type": "log"}, yaxis=axis)


def _curve(record: dict[str, Any], unit: str, floor: float, styles: Styles) -> dict[str, Any]:
    curve = record["curve"]
    method = record["method"]
    first = record["seed"] == 0
    kept = np.unique(np.geomspace(1, len(curve["loss"]), _POINTS_PER_CURVE).round().astype(int) - 1)
    trace: dict[str, Any] = {
        "x": numbers(curve[unit][kept], 4),
        "y": numbers(curve["loss"][kept] - floor, 6),
        "mode": "lines",
    }
    if record["status"] == "diverged":
        trace |= {"mode": "lines+markers", "marker": {"symbol": "x", "size": 7}}
    names = {"name": label(method), "legendgroup": method, "showlegend": first}
    return trace | names | {"line": styles[method] | {"width": 2 if first else 1}, "opacity": 1 if first else 0.35}


def _seeds(results: Results, styles: Styles) -> Iterator[Chart]:
    for problem, records in results.problems():
        losses = defaultdict(list)
        for record in records:
            if record["status"] not in UNFINISHED and record.get("test") is not None:
                losses[record["method"]].append(record["test"])
        traces = [
            {"x": numbers(values), "y": [label(method)] * len(values), "mode": "markers", "name": label(method)}
            | {"marker": {"color": styles[method]["color"], "size": 8, "opacity": 0.7}}
            for method, values in sorted(losses.items(), key=lambda item: -np.mean(item[1]))
        ]
        if traces:
            yield chart(
                problem_name(*problem),
                "test loss of each seed",
                "",
                traces,
                showlegend=False,
                yaxis={"type": "category", "dtick": 1},
            )


def _profiles(results: Results, styles: Styles) -> Iterator[Chart]:
    """Dolan and Moré (2002), with each problem and seed as a case."""
    for unit in ("seconds", "passes"):
        cases: dict[Any, dict[str, float]] = defaultdict(dict)
        for record in results.records:
            if record["status"] != "not run":
                cost = max(record.get(f"{unit}_to_target", np.inf), 1e-9)
                cases[record["data"], record["model"], record["seed"]][record["method"]] = cost
        ratios = defaultdict(list)
        for costs in cases.values():
            for method, cost in costs.items():
                ratios[method].append(cost / min(costs.values()) if cost < np.inf else np.inf)
        end = 1.5 * max((ratio for own in ratios.values() for ratio in own if ratio < np.inf), default=1.0)
        traces = []
        for method, own in ratios.items():
            steps = np.unique([1.0, end, *(ratio for ratio in own if ratio < np.inf)])
            shares = np.searchsorted(np.sort(own), steps, "right") / len(own)
            line = styles[method] | {"shape": "hv"}
            traces.append(
                {"x": numbers(steps, 4), "y": numbers(shares, 3), "mode": "lines", "name": label(method), "line": line}
            )
        x = f"times the {unit} of the fastest"
        y = "share of its runs at the target"
        yield chart(
            f"Performance profile by {unit}", x, y, traces, xaxis={"type": "log"}, yaxis={"range": [-0.02, 1.02]}
        )


def _sensitivities(results: Results) -> Iterator[Chart]:
    lowest: dict[Any, dict[str, dict[Any, float]]] = defaultdict(lambda: defaultdict(dict))
    for pilot in results.pilots:
        for setting, value in pilot["settings"].items():
            known = lowest[pilot["method"], setting][problem_name(pilot["data"], pilot["model"])]
            value = value if isinstance(value, int | float) else label(str(value))
            known[value] = min(known.get(value, np.inf), np.inf if pilot["loss"] is None else pilot["loss"])
    colours = {problem_name(*problem): style(number) for number, (problem, _) in enumerate(results.problems())}
    for (method, setting), problems in lowest.items():
        traces = []
        every = [value for known in problems.values() for value in known]
        numeric = not any(isinstance(value, str) for value in every)
        for problem, known in problems.items():
            values = sorted(known) if numeric else list(known)
            best = min(known.values())
            excess = [100 * (known[value] - best) / (abs(best) or 1) if best < np.inf else np.inf for value in values]
            traces.append(
                {
                    "x": values,
                    "y": numbers(excess, 3),
                    "name": label(problem),
                    "mode": "lines+markers",
                    "line": colours[problem],
                }
            )
        wide = numeric and 0 < 20 * min(every) < max(every)
        yield chart(
            method, setting, "% above the best trial", traces, xaxis={"type": "log" if wide else "-"}, showlegend=True
        )


def study_page(results: Results) -> str:
    styles = {method: style(n) for n, method in enumerate(results.summary["method"].unique(maintain_order=True))}
    curves = (
        "The first seed is bold, and a run that diverged has crosses. Click a name to hide it, twice to isolate it."
    )
    sensitivity = (
        "The best trial at each value of a setting. A missing point means that they all diverged. "
        "Halving stops poor trials early, so they look worse here than they would have ended."
    )
    sections = [
        Section("Answer", answer(results), verdict_tables(results), is_lead=True),
        Section(
            "Losses",
            "Each seed's figure is under the mean.",
            list(tables.loss_tables(results)),
            list(_seeds(results, styles)),
        ),
        Section("Learning curves", curves, charts=list(_curves(results, styles))),
        Section("Time to target", "", list(tables.target_tables(results)), list(_profiles(results, styles))),
        Section("Cost", "The chosen settings are under each figure.", list(tables.cost_tables(results))),
        Section("Overfitting", tables=list(tables.gap_tables(results))),
        Section("Sensitivity", sensitivity, charts=list(_sensitivities(results))),
        Section("Diverged and failed", tables=list(tables.trouble_tables(results))),
    ]
    return render(results.title, results.about, sections)
