"""Where a table lies in a text file or a sheet: under which titles and header rows, and above which notes."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.likeness import MOST_COLUMNS, has_values, likeness
from thalweg.tables.numbers import as_numbers, is_mark, is_number, marks_in_use
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import Row
from thalweg.tables.sniffing import commonest
from thalweg.tables.spelling import folded_name

log = logging.getLogger("thalweg")

MOST_FOOTER_ROWS = 50
# Shares of a row's cells; between them the user is asked.
_CLEARLY_DATA = 0.4
_CLEARLY_STRANGE = 0.6
_FEWEST_ROWS_TO_ASK = 8
_MOST_HEADER_ROWS = 4  # more are a block of settings, as instruments write, and the names stand last
_TOTALS = re.compile(
    r"(grand |sub)?(totals?|totaal|totale|totalt)|sum|summe|suma|(ins)?gesamt|average|mean", re.IGNORECASE
)
_CELLS_TO_FIND_THE_MARK = 600
_RULE = re.compile(r"[-=_`:][-=_`][-=_`+: ]+")  # a line drawn under a header, or above notes
_MOST_COPIES = 0.1  # of the rows; one that comes again more often is a usual row, and not the header of each part
_WORDS_IN_A_SENTENCE = 6
_MOST_GAPS = 10  # with more, blank lines are a habit of the file and do not part its tables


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
        return len(self.sample) >= _FEWEST_ROWS_TO_ASK and all(len(cells) == 2 and "" in cells for cells in columns)


def find_layout(rows: list[Row], reading: Reading, expected: Sequence[str] | None, source: str) -> Layout:
    """`expected` are column names by which to know the header."""
    rows = [row for row in rows if row.line > (reading.skip or 0)]
    if not rows:
        raise InputError(f"{source} is empty" + (f" below line {reading.skip}" if reading.skip else ""))
    top = _Top(rows, expected, source)
    first = 0 if reading.skip is not None else top.count_titles()
    if reading.header is None:
        first, count = top.find_header(first, may_pass_over=reading.skip is None)
    else:
        count = int(reading.header)
    header = rows[first : first + count]
    sample = top.below(first + count - 1)
    names = _names(header, top.width, sample, source) if header else None
    sample, repeatable = _without_copies(header, sample)
    used = [place for place in range(top.width) if (names and names[place]) or any(row.cells[place] for row in sample)]
    # Columns with no name and no cell, at either side, are a spreadsheet's margins.
    kept = range(used[0], used[-1] + 1) if used and (header or len(sample) > 2) else range(top.width)
    if names is not None:
        names = names[kept.start : kept.stop]
        is_numbered = names == [str(number) for number in range(len(names))]
        names = None if is_numbered else [name or f"x{number}" for number, name in enumerate(names)]
    first_line = header[-1].line + 1 if header else rows[first].line
    labels = tuple(names) if names else None
    return Layout(first_line, top.width, kept, labels, sample, _decimal_in(sample), repeatable if labels else [])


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


class _Top:
    """The first rows of a file."""

    def __init__(self, rows: list[Row], expected: Sequence[str] | None, source: str) -> None:
        self.rows = rows
        self._source = source
        self._expected = set(map(folded_name, expected or ()))
        wide = [row for row in rows if len(row.cells) > 1]  # titles and notes may outnumber a short table's rows
        self.width = commonest([len(row.cells) for row in (wide if 3 * len(wide) > len(rows) else rows)])[0]
        self._usual_fill = int(np.quantile([len(row.cells) - row.cells.count("") for row in self.below(-1)], 0.75))

    def below(self, number: int) -> list[Row]:
        return [row for row in self.rows[number + 1 :] if len(row.cells) == self.width]

    def _data_below(self, number: int) -> list[Row]:
        """Without more rows of the header, copies of it and later tables, which would make it look usual."""
        below = self.below(number)
        others = [row for row in below if row.cells != self.rows[number].cells]
        if len(below) - len(others) <= _MOST_COPIES * len(below) and len(self.rows[number].filled) > 1:
            below = others
        start = next((count for count, row in enumerate(below[:_MOST_HEADER_ROWS]) if has_values(row)), None)
        if start is None:
            return below
        return list(takewhile(lambda row: not row.follows_gap or has_values(row), below[start:]))

    def count_titles(self) -> int:
        return next(number for number in range(len(self.rows)) if not self._is_title(number))

    def _is_title(self, number: int) -> bool:
        """A faulty first row must count as data, to be reported, and not be passed over."""
        row = self.rows[number]
        below = self.below(number)
        filled = len(row.filled)
        is_sparse = filled < self._usual_fill and filled <= max(2, self.width // 4)
        heads_an_index = not row.cells[0] and filled == self.width - 1
        if not below or (len(row.cells) == self.width and (not is_sparse or heads_an_index)):
            return False
        if self._names_expected(row) or _is_partly_ticked(row, below):
            return False
        if self.rows[number + 1].follows_gap and not below[-1].follows_gap:
            return True
        strangeness = likeness(row, below).strangeness
        return strangeness is None or strangeness >= 0.5

    def _names_expected(self, row: Row) -> bool:
        if not self._expected:
            return False
        shared = self._expected & set(map(folded_name, row.filled))
        return 2 * len(shared) > len(self._expected) and not all(map(is_number, row.filled))

    def find_header(self, first: int, may_pass_over: bool) -> tuple[int, int]:
        """Its first row, and how many it has."""
        if not self._is_header(first):
            # A header that lacks a name or has a stray cell was taken for a title.
            above = self.rows[first - 1].filled if first else []
            is_header = len(above) >= max(2, self.width - 1) and not self._reads_as_a_title(first - 1)
            return (first - 1, 1) if is_header else (first, 0)
        stop = first + 1
        while stop + 1 < len(self.rows) and self._is_further_header(stop):
            stop += 1
        for number in range(first + 1, stop if may_pass_over else 0):
            row = self.rows[number]
            is_last_of_many = number == stop - 1 and stop - first > _MOST_HEADER_ROWS
            is_fuller = len(row.filled) >= len(self.rows[first].filled)
            if (
                self._names_expected(row) > self._names_expected(self.rows[first])
                or is_last_of_many
                or (row.follows_gap and is_fuller)
            ):
                first = number
        if stop - first > 1:
            lines = f"lines {self.rows[first].line} to {self.rows[stop - 1].line}"
            log.warning(
                "%s: %s are taken for the header. If it has fewer rows, say --header-rows.", self._source, lines
            )
        return first, stop - first

    def _reads_as_a_title(self, number: int) -> bool:
        """A title of as many words as a table of blanks has columns is set off from it."""
        return self.rows[number + 1].follows_gap and not self.rows[-1].follows_gap

    def _is_header(self, number: int) -> bool:
        row = self.rows[number]
        below = self._data_below(number)
        cells = row.filled
        is_numbered = any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))
        if self._names_expected(row) or (is_numbered and len(cells) > 3):
            return True
        if len(row.cells) != self.width:
            return False
        is_distinct = len(set(cells)) == len(cells)
        strangeness = likeness(row, below).strangeness
        if strangeness is None:
            are_names = is_distinct and not any(is_number(cell) or is_mark(cell) for cell in cells)
            return are_names and not _is_partly_ticked(row, self.below(number))
        if _CLEARLY_DATA < strangeness < _CLEARLY_STRANGE and is_distinct and len(below) >= _FEWEST_ROWS_TO_ASK:
            raise InputError(
                f"{self._source}, line {row.line} may be a header or a row. "
                "Say which, with --header or --no-header, or read_table(header=...)."
            )
        return strangeness >= _CLEARLY_STRANGE

    def _is_further_header(self, number: int) -> bool:
        """Such as a row of questions or of units. A row of rare values must not pass for one."""
        row = self.rows[number]
        below = self._data_below(number)
        if self.width > 1 and _is_a_rule(row):
            return True
        if len(row.cells) != self.width or self.width == 1:
            return False
        found = likeness(row, below)
        if not found.votes or 4 * found.usual > found.votes:
            return False
        if found.usual and any(map(is_number, row.filled)):  # a reading, though most of it is out of range
            return False
        has_digits = any(re.search(r"\d", cell) for cell in row.filled)
        if found.foreign:
            return found.votes > 1 or not has_digits
        has_repeats = len(set(row.filled)) < len(row.filled)
        return not found.usual and not any(map(is_number, row.filled)) and found.new >= (2 if has_repeats else 4)


def _is_partly_ticked(row: Row, below: list[Row]) -> bool:
    """A header may be the labels of tick boxes, but it would have them all."""
    if "" not in row.cells or not below or len(row.cells) != len(below[0].cells):
        return False
    return all({other.cells[place] for other in below} == {"", cell} for place, cell in enumerate(row.cells) if cell)


def _is_a_rule(row: Row) -> bool:
    return all(map(_RULE.fullmatch, row.filled))


def _names(header: list[Row], width: int, sample: list[Row], source: str) -> list[str]:
    """From the top row. Where a name spans columns, or comes again, the row below tells them apart."""
    top = list(header[0].cells)
    if top[0] == "#" and len(top) == width + 1:  # as numpy.savetxt writes it
        top = top[1:]
    top[0] = top[0].removeprefix("# ")
    while len(top) > width and not top[-1]:
        top.pop()
    if len(top) == width - 1 and not any(row.cells[-1] for row in sample):
        top.append("")
    elif len(top) == width - 1 and len({row.cells[0] for row in sample}) == len(sample) > 2:  # R's names of rows
        top.insert(0, "")
    if len(top) != width:
        counts = f"the header has {len(top)} names, but the rows have {width} cells"
        raise InputError(f"{source}, line {header[0].line}: {counts}. If the table starts further down, say --skip.")
    if len(header) == 1 or len(header[1].cells) != width or _is_a_rule(header[1]):
        return top
    names = []
    spanning = ""
    for place, (name, detail) in enumerate(zip(top, header[1].cells, strict=True)):
        spanning = name or spanning
        is_shared = not name or top[place + 1 : place + 2] == [""] or top.count(name) > 1
        names.append(" - ".join(filter(None, [spanning, detail])) if detail and is_shared else name)
    return names


def count_footer(last: list[Row], layout: Layout, reading: Reading, source: str) -> int:
    """How many of a file's last rows are notes or totals."""
    if reading.footer is not None:
        return min(reading.footer, len(last))
    last = [row for row in last[-MOST_FOOTER_ROWS:] if row.line >= layout.first_line]
    start = len(last)
    for number in reversed(range(len(last))):
        row = last[number]
        above = [other for other in layout.sample if other.line < row.line]
        if len(above) < 2 or len(layout.kept) < 2:
            break
        if _is_totals(row, above):
            start = number
        elif not _might_be_a_note(row, above, layout):
            break
        elif (row.follows_gap and not above[1].follows_gap) or _is_evidently_a_note(row, above):
            start = number
    _check_for_one_table(last, start, layout, source)
    if start < len(last):
        what = f"the rows from line {last[start].line} on are taken for totals or notes"
        log.warning("%s: %s, and left out. If they are data, say --footer 0.", source, what)
    return len(last) - start


def _check_for_one_table(last: list[Row], footer_start: int, layout: Layout, source: str) -> None:
    """A second table of the same width shows by its own header, under a blank line."""
    stop = last[footer_start].line if footer_start < len(last) else math.inf
    after_gaps = {row.line: row for row in layout.sample + last if row.follows_gap and row.line < stop}
    for row in after_gaps.values() if len(after_gaps) <= _MOST_GAPS else ():
        above = [other for other in layout.sample if other.line < row.line]
        is_a_copy = any(row.cells == other.cells for other in layout.header)
        if is_a_copy or len(above) < _FEWEST_ROWS_TO_ASK or len(row.filled) < len(layout.kept):
            continue
        below = [other for other in layout.sample + last if other.line > row.line]
        found = likeness(row, above)
        if found.votes > 1 and not found.usual and below and not likeness(row, below).usual:
            raise InputError(
                f"{source}, line {row.line} looks like the header of a second table. "
                "Pick one with --skip or --footer; if it is a row, say --footer 0."
            )


def _might_be_a_note(row: Row, above: list[Row], layout: Layout) -> bool:
    is_sparse = len(row.filled) <= 2 and len(row.filled) < len(layout.kept)
    if is_sparse and len(row.cells) < len(layout.kept):  # too short for a row, whatever it holds
        return True
    return is_sparse and not is_number(row.filled[-1]) and not likeness(row, above[::-1]).usual


def _is_evidently_a_note(row: Row, above: list[Row]) -> bool:
    """A rule; or a phrase on a short line, in a column of numbers or codes, or far longer than any in its column."""
    text = row.filled[0]
    if len(row.filled) > 1 or " " not in text:
        return _is_a_rule(row)
    if len(row.cells) == 1 or likeness(row, above).foreign:
        return True
    place = row.cells.index(text)
    longest = max((len(other.cells[place]) for other in above if place < len(other.cells)), default=0)
    return len(text.split()) >= _WORDS_IN_A_SENTENCE and len(text) > 2 * longest


def _is_totals(row: Row, above: list[Row]) -> bool:
    """A firm may be called Total. So the row must also hold a sum, or leave the columns of words empty."""
    label = row.filled[0]
    if len(row.cells) != len(above[0].cells) or not _TOTALS.fullmatch(label.rstrip(":")):
        return False
    labelled = row.cells.index(label)
    if any(other.cells[labelled] == label for other in above):
        return False
    has_sum = is_out_of_place = False
    for place, cell in enumerate(row.cells):
        column = [other.cells[place] for other in above if not is_mark(other.cells[place])]
        are_numbers = 2 * sum(map(is_number, column)) > len(column)
        if place == labelled:
            is_out_of_place |= are_numbers  # no row of data has a word there
        elif column and not are_numbers:
            if not is_mark(cell) and not is_number(cell):
                return False
            is_out_of_place = True
        elif cell and column:
            decimal = next(iter(marks_in_use([*column, cell])), ".")
            numbers = as_numbers([cell, *column], decimal)
            has_sum |= abs(numbers[0]) >= 0.99 * abs(np.nansum(numbers[1:])) > 0  # they may be only the first rows
    return has_sum or is_out_of_place
