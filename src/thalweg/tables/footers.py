"""Telling notes and totals from data among the last rows of a file."""

import logging
import math
import re

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.headers import FEWEST_ROWS_TO_JUDGE, is_a_rule
from thalweg.tables.layout import Layout
from thalweg.tables.likeness import likeness
from thalweg.tables.numbers import as_numbers, is_mark, is_number, marks_in_use
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import Row

log = logging.getLogger("thalweg")

MOST_FOOTER_ROWS = 50  # statistics offices write a few dozen notes
_TOTALS = re.compile(
    r"(grand |sub)?(totals?|totaal|totale|totalt)|sum|summe|suma|(ins)?gesamt|average|mean", re.IGNORECASE
)
_WORDS_IN_A_SENTENCE = 6  # few labels are as long
_MOST_GAPS = 10  # with more, blank lines are a habit of the file and do not part its tables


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
    if len(after_gaps) > _MOST_GAPS:
        return
    for row in after_gaps.values():
        above = [other for other in layout.sample if other.line < row.line]
        is_a_copy = any(row.cells == other.cells for other in layout.header)
        if is_a_copy or len(above) < FEWEST_ROWS_TO_JUDGE or len(row.filled) < len(layout.kept):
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
        return is_a_rule(row)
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
