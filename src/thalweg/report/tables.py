"""A table of text, for a page, Markdown or LaTeX. In each, names from users' files stay text."""

import re
from dataclasses import dataclass
from typing import NamedTuple

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
    "\r": " ",
}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


def as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", " ".join(text.split()))


class Cell(NamedTuple):
    text: str
    detail: str = ""  # small print, on a page only
    is_best: bool = False


@dataclass
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        def line(cells: list[Cell]) -> str:
            return (
                "| "
                + " | ".join(f"**{as_markdown(c.text)}**" if c.is_best else as_markdown(c.text) for c in cells)
                + " |\n"
            )

        head = line([Cell(name) for name in self.header]) + "|" + "---|" * len(self.header) + "\n"
        return f"## {as_markdown(self.title)}\n\n{as_markdown(self.note)}\n\n{head}{''.join(map(line, self.rows))}"

    def latex(self) -> str:
        def plain(text: str) -> str:
            return text.translate(str.maketrans(_LATEX))

        def line(cells: list[Cell]) -> str:
            return " & ".join(rf"\textbf{{{plain(c.text)}}}" if c.is_best else plain(c.text) for c in cells) + r" \\"

        lines = [r"\begin{table}", r"\centering", rf"\caption{{{plain(self.title)}. {plain(self.note)}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}", r"\hline"]
        lines += [line([Cell(name) for name in self.header]), r"\hline", *map(line, self.rows), r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", r"\end{table}", ""])


def figure(value: float | None, digits: int = 3) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"
