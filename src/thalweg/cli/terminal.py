"""Results as tables that a person can read."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS = 200  # more belong in a file
_LONGEST_CELL = 60  # so that one text does not push the others off the screen
_GAP = 3  # between columns
_NUMBER = re.compile(r"-?[\d.,]+(e[-+]\d+)?|")


def _text(cell: Any) -> str:
    """A user's text must not move the cursor."""
    if isinstance(cell, float):
        return f"{cell:.10g}"
    return "" if cell is None else re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(cell))


def show_rows(header: Sequence[str], rows: Sequence[Sequence[Any]], more: int = 0) -> None:
    """Columns that do not fit side by side go on in further tables, each led by the first column."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    columns = [list(map(_text, column)) for column in zip(header, *rows, strict=True)]
    groups = [[0]]
    room = console.width
    widths = [min(_LONGEST_CELL, max(map(len, column))) + _GAP for column in columns]
    for place in range(1, len(columns)):
        if len(groups[-1]) > 1 and sum(widths[own] for own in [*groups[-1], place]) > room:
            groups.append([0])
        groups[-1].append(place)
    for group in groups:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        for place in group:
            name, *cells = columns[place]
            table.add_column(Text(name), justify="right" if all(map(_NUMBER.fullmatch, cells)) else "left")
        for row in list(zip(*(columns[place] for place in group), strict=True))[1:]:
            table.add_row(*map(Text, row))
        console.print(table, *([""] if group is not groups[-1] else []))
    if more:
        console.print(f"... and {more:,} more rows. -o FILE, or a pipe, takes them all.", highlight=False)


def show_frames(frames: Iterable["pl.DataFrame"]) -> None:
    header: list[str] = []
    rows: list[Any] = []
    total = 0
    for frame in frames:
        header = frame.columns
        rows += frame.head(_MOST_ROWS - len(rows)).rows()
        total += len(frame)
    show_rows(header, rows, total - len(rows))
