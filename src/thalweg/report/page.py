"""A self-contained HTML page of tables and Plotly charts."""

import html
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs

from thalweg.report.tables import Table

_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#222222",
    "#8c6d31",
    "#7b3294",
    "#999999",
)
_DASHES = ("solid", "dash", "dot", "dashdot")


def label(text: str) -> str:
    """Plotly reads tags in its labels, and turns entities back into text."""
    return html.escape(text, quote=False)


def style(number: int) -> dict[str, str]:
    return {"color": _COLOURS[number % len(_COLOURS)], "dash": _DASHES[number // len(_COLOURS) % len(_DASHES)]}


def numbers(values: Any, digits: int = 7) -> list[float | None]:
    return [
        float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in np.asarray(values, float).tolist()
    ]


def chart(title: str, x: str, y: str, traces: list[dict[str, Any]], **layout: Any) -> dict[str, Any]:
    """The title is the page's own text, above the plot, where it can wrap."""
    for axis, name in {"xaxis": x, "yaxis": y}.items():
        layout[axis] = {"title": {"text": label(name)}, "automargin": True, "zeroline": False} | layout.get(axis, {})
    legend = {"font": {"size": 10}, "tracegroupgap": 0}
    margin = {"t": 30, "r": 10, "b": 45, "l": 55}  # the toolbar has the top to itself
    return {"title": title, "data": traces, "layout": {"margin": margin, "legend": legend} | layout}


@dataclass
class Section:
    title: str
    note: str = ""
    tables: list[Table] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)
    is_lead: bool = False  # its note is the page's answer


def render(title: str, about: str, sections: list[Section]) -> str:
    template = jinja2.Template(files(__package__).joinpath("page.html").read_text("utf-8"), autoescape=True)
    plotly = get_plotlyjs()
    shown = [section for section in sections if section.is_lead or section.tables or section.charts]
    return template.render(title=title, about=about, sections=shown, plotly=plotly)
