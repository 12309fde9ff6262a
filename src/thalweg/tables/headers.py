"""Telling titles, a header and data apart among the first rows of a file, by how like the rows below each is."""

import logging
import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.likeness import has_values, likeness
from thalweg.tables.numbers import is_mark, is_number
from thalweg.tables.scanning import Row
from thalweg.tables.sniffing import commonest
from thalweg.tables.spelling import folded_name

log = logging.getLogger("thalweg")

# A row's strangeness is the share of its cells that are unlike their columns. Between these two the user is asked.
_CLEARLY_DATA = 0.4
_CLEARLY_STRANGE = 0.6
_STRANGE_ENOUGH_FOR_A_TITLE = 0.5  # less is needed, since the row is already known to be short
FEWEST_ROWS_TO_JUDGE = 8  # with fewer, most cells are new to their columns by chance
_MOST_HEADER_ROWS = 4  # more are a block of settings, as instruments write, and the names stand last
_RULE = re.compile(r"[-=_`:][-=_`][-=_`+: ]+")  # a line drawn under a header, or above notes
_MOST_COPIES = 0.1  # of the rows; one that comes again more often is a usual row, and not the header of each part
_LEAST_SHARE_OF_WIDE_ROWS = 1 / 3  # titles and notes may outnumber a short table's rows
_FULL_ROW_QUANTILE = 0.75  # of the rows' filled cells, so that rows with blanks do not lower it
_MOST_SHARE_IN_A_TITLE = 1 / 4  # of the columns; or two cells, a label and its value
_MOST_USUAL_IN_A_HEADER = 1 / 4  # of a further row's cells
_FEWEST_NUMBERED_NAMES = 4  # 1, 2, 3 may well be data
_NEW_WORDS_OF_A_HEADER = 4  # fewer may be rare values; half as many do if they repeat, as units do


class TopRows:
    """The first rows of a file."""

    def __init__(self, rows: list[Row], expected: Sequence[str] | None, source: str) -> None:
        self.rows = rows
        self._source = source
        self._expected = set(map(folded_name, expected or ()))
        wide = [row for row in rows if len(row.cells) > 1]
        voters = wide if len(wide) > _LEAST_SHARE_OF_WIDE_ROWS * len(rows) else rows
        self.width = commonest([len(row.cells) for row in voters])[0]
        fills = [len(row.cells) - row.cells.count("") for row in self.below(-1)]
        self._usual_fill = int(np.quantile(fills, _FULL_ROW_QUANTILE))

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
        is_sparse = filled < self._usual_fill and filled <= max(2, _MOST_SHARE_IN_A_TITLE * self.width)
        heads_an_index = not row.cells[0] and filled == self.width - 1
        fits_the_table = len(row.cells) == self.width and (not is_sparse or heads_an_index)
        if not below or fits_the_table:
            return False
        if self._names_expected(row) or _is_partly_ticked(row, below):
            return False
        is_set_off = self.rows[number + 1].follows_gap and not below[-1].follows_gap
        if is_set_off:
            return True
        strangeness = likeness(row, below).strangeness
        return strangeness is None or strangeness >= _STRANGE_ENOUGH_FOR_A_TITLE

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
        if may_pass_over:
            first = self._row_of_names(first, stop)
        if stop - first > 1:
            lines = f"lines {self.rows[first].line} to {self.rows[stop - 1].line}"
            log.warning(
                "%s: %s are taken for the header. If it has fewer rows, say --header-rows.", self._source, lines
            )
        return first, stop - first

    def _row_of_names(self, first: int, stop: int) -> int:
        """Of several rows that are no data, those above the names are titles after all."""
        for number in range(first + 1, stop):
            row = self.rows[number]
            has_the_names = self._names_expected(row) and not self._names_expected(self.rows[first])
            is_last_of_many = number == stop - 1 and stop - first > _MOST_HEADER_ROWS
            starts_afresh = row.follows_gap and len(row.filled) >= len(self.rows[first].filled)
            if has_the_names or is_last_of_many or starts_afresh:
                first = number
        return first

    def _reads_as_a_title(self, number: int) -> bool:
        """A title of as many words as a table of blanks has columns is set off from it."""
        return self.rows[number + 1].follows_gap and not self.rows[-1].follows_gap

    def _is_header(self, number: int) -> bool:
        row = self.rows[number]
        below = self._data_below(number)
        cells = row.filled
        is_numbered = any(cells == [str(start + i) for i in range(len(cells))] for start in (0, 1))
        if self._names_expected(row) or (is_numbered and len(cells) >= _FEWEST_NUMBERED_NAMES):
            return True
        if len(row.cells) != self.width:
            return False
        is_distinct = len(set(cells)) == len(cells)
        strangeness = likeness(row, below).strangeness
        if strangeness is None:
            are_names = is_distinct and not any(is_number(cell) or is_mark(cell) for cell in cells)
            return are_names and not _is_partly_ticked(row, self.below(number))
        if _CLEARLY_DATA < strangeness < _CLEARLY_STRANGE and is_distinct and len(below) >= FEWEST_ROWS_TO_JUDGE:
            raise InputError(
                f"{self._source}, line {row.line} may be a header or a row. "
                "Say which, with --header or --no-header, or read_table(header=...)."
            )
        return strangeness >= _CLEARLY_STRANGE

    def _is_further_header(self, number: int) -> bool:
        """Such as a row of questions or of units. A row of rare values must not pass for one."""
        row = self.rows[number]
        below = self._data_below(number)
        if self.width > 1 and is_a_rule(row):
            return True
        if len(row.cells) != self.width or self.width == 1:
            return False
        found = likeness(row, below)
        if not found.votes or found.usual > _MOST_USUAL_IN_A_HEADER * found.votes:
            return False
        if found.usual and any(map(is_number, row.filled)):  # a reading, though most of it is out of range
            return False
        has_digits = any(re.search(r"\d", cell) for cell in row.filled)
        if found.foreign:
            return found.votes > 1 or not has_digits
        if found.usual or any(map(is_number, row.filled)):
            return False
        has_repeats = len(set(row.filled)) < len(row.filled)
        return found.new >= (_NEW_WORDS_OF_A_HEADER / 2 if has_repeats else _NEW_WORDS_OF_A_HEADER)


def _is_partly_ticked(row: Row, below: list[Row]) -> bool:
    """A header may be the labels of tick boxes, but it would have them all."""
    if "" not in row.cells or not below or len(row.cells) != len(below[0].cells):
        return False
    return all({other.cells[place] for other in below} == {"", cell} for place, cell in enumerate(row.cells) if cell)


def is_a_rule(row: Row) -> bool:
    return all(map(_RULE.fullmatch, row.filled))


def column_names(header: list[Row], width: int, sample: list[Row], source: str) -> list[str]:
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
    if len(header) == 1 or len(header[1].cells) != width or is_a_rule(header[1]):
        return top
    names = []
    spanning = ""
    for place, (name, detail) in enumerate(zip(top, header[1].cells, strict=True)):
        spanning = name or spanning
        is_shared = not name or top[place + 1 : place + 2] == [""] or top.count(name) > 1
        names.append(" - ".join(filter(None, [spanning, detail])) if detail and is_shared else name)
    return names
