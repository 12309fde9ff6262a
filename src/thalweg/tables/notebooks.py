"""Small tables for a notebook's display, in which users' text stays text."""

from collections.abc import Iterable
from html import escape
from typing import Any


def html_table(caption: str, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(str(c))}</{tag}>' for c in cells) + "</tr>"

    # The class keeps Jupyter from reading dollar signs as mathematics.
    opening = f'<div class="tex2jax_ignore"><p>{escape(caption)}</p><table>'
    return opening + line("th", header) + "".join(line("td", row) for row in rows) + "</table></div>"
