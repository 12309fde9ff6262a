"""Where a table lies in a text file or a sheet: under which titles and header rows, and above which notes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from thalweg.core.errors import InputError
from thalweg.tables.headers import FEWEST_ROWS_TO_JUDGE, TopRows, column_names
from thalweg.tables.likeness import MOST_COLUMNS
from thalweg.tables.numbers import is_number, marks_in_use
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import Row

log = logging.getLogger("thalweg")

_CELLS_TO_FIND_THE_MARK = 600  # each is parsed twice, and a file that has not shown its mark by then seldom does


@dataclass(frozen=True)
class Layout:
    first_line: int  # below the header
    width: int  # with the margins
    kept: range
    names: tuple[str, ...] | None
    sample: list[Row]  # the first rows of data
    decimal: str | None  # the one mark that they show to be in use
    header: list[Row]  # if a row that repeats it cannot be data, as in files that were joined end to end

    @property
    def has_only_ticks(self) -> bool:
        """An empty row is then someone who ticked no box."""
        columns = ({row.cells[place] for row in self.sample} for place in self.kept)
        return len(self.sample) >= FEWEST_ROWS_TO_JUDGE and all(len(cells) == 2 and "" in cells for cells in columns)


def find_layout(rows: list[Row], reading: Reading, expected: Sequence[str] | None, source: str) -> Layout:
    """`expected` are column names by which to know the header."""
    rows = [row for row in rows if row.line > (reading.skip or 0)]
    if not rows:
        raise InputError(f"{source} is empty" + (f" below line {reading.skip}" if reading.skip else ""))
    top = TopRows(rows, expected, source)
    first = 0 if reading.skip is not None else top.count_titles()
    if reading.header is None:
        first, count = top.find_header(first, may_pass_over=reading.skip is None)
    else:
        count = int(reading.header)
    header = rows[first : first + count]
    sample = top.below(first + count - 1)
    names = column_names(header, top.width, sample, source) if header else None
    sample, repeatable = _without_copies(header, sample)
    kept = _without_margins(top.width, names, sample)
    if names is not None:
        names = _labels(names[kept.start : kept.stop])
    first_line = header[-1].line + 1 if header else rows[first].line
    labels = tuple(names) if names else None
    return Layout(first_line, top.width, kept, labels, sample, _decimal_in(sample), repeatable if labels else [])


def _without_margins(width: int, names: list[str] | None, sample: list[Row]) -> range:
    """Columns with no name and no cell, at either side, are a spreadsheet's margins."""
    if names is None and len(sample) <= 2:  # too few rows to show that a column is empty
        return range(width)
    used = [place for place in range(width) if (names and names[place]) or any(row.cells[place] for row in sample)]
    return range(used[0], used[-1] + 1) if used else range(width)


def _labels(names: list[str]) -> list[str] | None:
    """None for a header that only numbers the columns, as pandas writes for an array."""
    if names == [str(number) for number in range(len(names))]:
        return None
    return [name or f"x{number}" for number, name in enumerate(names)]


def _without_copies(header: list[Row], sample: list[Row]) -> tuple[list[Row], list[Row]]:
    """The sample without copies of the header, and the header; or else all of it and none, if they may be rows."""
    copies = [row.cells for row in header]
    rest = [row for row in sample if row.cells not in copies]
    if not header or len(header[0].filled) < 2 or not rest or len(header[0].cells) != len(rest[0].cells):
        return sample, []
    names = enumerate(header[0].cells[:MOST_COLUMNS])
    words = ((place, name) for place, name in names if name and not is_number(name))
    has_own_word = any(all(row.cells[place] != name for row in rest) for place, name in words)
    return (rest, header) if has_own_word else (sample, [])


def warn_of_copies(source: str, line: int) -> None:
    log.warning("%s, line %d: rows like this one, which repeat the header, are left out.", source, line)


def _decimal_in(sample: list[Row]) -> str | None:
    marked = (cell for row in sample for cell in row.cells if "." in cell or "," in cell)
    shown = marks_in_use(islice(marked, _CELLS_TO_FIND_THE_MARK))
    return next(iter(shown)) if len(shown) == 1 else None
