"""The page that checks synthetic rows."""

from typing import Any

import numpy as np

from thalweg.report.page import Section, chart, label, numbers, render, style
from thalweg.report.tables import Cell, Table, figure

_MOST_POINTS = 3000  # more make a browser slow
_MOST_COLUMNS = 60  # each has a chart, and the worst come first
_MEASURES = (
    "Error in frequencies (root mean square)",
    "Error in pairwise correlations (root mean square)",
    "Mean distance to the nearest training row",
    "Distance within which the nearest 5% lie",
    "Share that equal a training row",
    "Share of cells that are blank",
    "AUC at which boosted trees tell them from held-out rows",
)


def _against_held_out(
    what: str, figures: dict[str, np.ndarray], names: list[str] | None = None
) -> list[dict[str, Any]]:
    real = figures["held-out"]
    charts = []
    shown = np.arange(0, len(real), 1 + len(real) // _MOST_POINTS)
    for number, kind in enumerate(("synthetic", "training") if len(real) else ()):
        marker = {"size": 5, "opacity": 0.5, "color": style(number)["color"]}
        points = {
            "x": numbers(real[shown], 4),
            "y": numbers(figures[kind][shown], 4),
            "mode": "markers",
            "marker": marker,
        }
        points |= {"name": kind} | ({"text": [label(names[i]) for i in shown]} if names else {})
        ends = numbers([real.min(), real.max()])
        diagonal = {"x": ends, "y": ends, "mode": "lines", "line": {"color": "#777", "width": 1}, "hoverinfo": "skip"}
        charts.append(
            chart(f"{what}: {kind} rows", "held-out rows", f"{kind} rows", [diagonal, points], showlegend=False)
        )
    return charts


def _columns(check: Any) -> Section:
    def badness(name: str) -> tuple[float, float]:
        return -check.give_aways.get(name, 0), -check.columns[name].difference

    rows, charts = [], []
    for name in sorted(check.columns, key=badness)[:_MOST_COLUMNS]:
        column = check.columns[name]
        lost = check.give_aways.get(name)
        shares = [column.difference, *column.blanks.values()]
        rows.append([Cell(name), Cell(figure(lost, 2)), *(Cell(f"{share:.1%}") for share in shares)])
        bars = [
            {"x": list(map(label, column.values)), "y": numbers(own, 4), "type": "bar", "name": kind}
            | {"marker": {"color": style(number)["color"]}}
            for number, (kind, own) in enumerate(column.shares.items())
        ]
        charts.append(chart(name, "", "share of rows", bars, xaxis={"type": "category"}))
    note = (
        "The worst come first. The trees lose so much AUC when a column is shuffled. The difference is the share of "
        "its synthetic cells that would have to change to match the held-out ones; some of it is chance."
    )
    header = ["Column", "AUC lost", "Difference", "Blank, synthetic", "Blank, held-out"]
    return Section("Columns", tables=[Table("What gives the rows away", note, header, rows)], charts=charts)


def synthetic_page(check: Any) -> str:
    figures = [
        [Cell(name), *(Cell(figure(v)) for v in pair)]
        for name, pair in zip(_MEASURES, check.summary().values(), strict=True)
    ]
    note = (
        "Errors are against the held-out rows, and the training rows show how small they can be. "
        "Distances are in cells, beside those of the held-out rows."
    )
    bars = [
        {
            "x": numbers(own),
            "type": "histogram",
            "histnorm": "probability",
            "name": kind,
            "opacity": 0.6,
            "bingroup": "all",
        }
        | {"marker": {"color": style(number)["color"]}}
        for number, (kind, own) in enumerate(check.distances.items())
    ]
    copying = (
        "Synthetic rows that lie nearer to the training rows than held-out rows do are a sign of copying. "
        "The opposite does not show that they are private: this page makes no claim of privacy."
    )
    sections = [
        Section(
            "Verdict",
            check.verdict,
            tables=[Table("Synthetic rows beside real ones", note, ["Measure", "Synthetic", "Real"], figures)],
            is_lead=True,
        ),
        _columns(check),
        Section(
            "Frequencies",
            "A point for each value. On the line is a match.",
            charts=_against_held_out("Frequencies", check.frequencies, check.values),
        ),
        Section(
            "Correlations",
            f"A point for each of up to {_MOST_POINTS:,} pairs of values.",
            charts=_against_held_out("Correlations", check.correlations),
        ),
        Section(
            "Copying",
            copying,
            charts=[
                chart(
                    "Distance to the nearest training row",
                    "cells that differ",
                    "share of rows",
                    bars,
                    barmode="overlay",
                )
            ],
        ),
    ]
    return render(
        "A check of synthetic rows", ", ".join(f"{n:,} {kind} rows" for kind, n in check.rows.items()), sections
    )
