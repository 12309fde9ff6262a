"""Working out from its first lines how a text file is laid out: separator, titles, header, margins."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thalweg.core.errors import InputError
from thalweg.tables.spelling import MISSING, NO, YES, folded, folded_name, is_number, unescaped

SEPARATORS = "\t;|,"
BLANKS, NOTHING = " ", ""  # any run of blanks; digits with nothing between them
_NO_VALUE = {"", *map(str.casefold, MISSING)}
_AMOUNT = re.compile(r"[-+($€£ ]*\d[\d.,' ]*[)%€ ]*")
_MOST_COLUMNS_TO_JUDGE_BY, _NUMBERS_TO_JUDGE_BY = 200, 16


class Row(NamedTuple):
    first_line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Layout:
    separator: str
    skipped_lines: int  # titles and the header
    width: int  # with the margins
    kept: range
    names: tuple[str, ...] | None
    sample: list[Row]


def split_rows(lines: Sequence[str], separator: str, first_line: int = 1) -> list[Row]:
    """The rows that are not blank."""
    if separator == NOTHING:
        lines = [line.strip() if line.strip().strip("01") else ",".join(line.strip()) for line in lines]
    elif separator == BLANKS:
        lines = [" ".join(line.split()) + "\n" for line in lines]
    reader, rows, done = csv.reader(lines, delimiter=separator or ",", skipinitialspace=separator != "\t"), [], 0
    for cells in reader:
        cells = [cell.strip().strip("\x1a") for cell in cells]
        rows += [Row(first_line + done, first_line + reader.line_num - 1, cells)] * any(cells)
        done = reader.line_num
    return rows


def _usual(counts: Sequence[int]) -> tuple[int, float]:
    """The commonest count, a tie going to the later rows, and its share."""
    count, times = Counter(reversed(counts)).most_common(1)[0]
    return count, times / len(counts)


def find_separator(lines: Sequence[str]) -> str:
    filled = [line.strip() for line in lines if line.strip(SEPARATORS + ' \n"')] or [""]
    body = filled[len(filled) // 3 :]
    if all(re.fullmatch(r"[-+\d.]+(,\d+)?(e[-+]?\d+)?", word, re.I) for line in body for word in line.split()[:50]):
        if any(" " in line and "\t" not in line for line in body):
            return BLANKS
        if len({len(line) for line in body}) == 1 and len(body[0]) > 1 and not "".join(body).strip("01"):
            return NOTHING

    def agreement(separator: str) -> float:
        width, share = _usual([len(row.cells) for row in split_rows(lines[:60], separator)] or [0])
        return share + 1 if width > 1 and share > 0.5 else sum(separator in line for line in body) / len(body)

    present = [separator for separator in SEPARATORS if any(separator in line for line in body)]
    if present and agreement(best := max(present, key=agreement)) >= 0.3:
        return best
    width, share = _usual([len(line.split()) for line in body])
    return BLANKS if width > 1 and share >= 0.8 else present[0] if present else ","


def looks_like_baskets(rows: Sequence[Row]) -> bool:
    """Lists of many lengths, none with a gap or a repeat, whose items turn up in any position."""
    lists = [row.filled for row in rows]
    if _usual([len(items) for items in lists])[1] > 0.7 or any(r.cells[: len(r.filled)] != r.filled for r in rows):
        return False
    firsts, laters = {folded(items[0]) for items in lists}, [folded(item) for items in lists for item in items[1:2]]
    repeats = sum(len(set(items)) < len(items) for items in lists)
    return repeats <= 0.1 * len(lists) and sum(item in firsts for item in laters) >= 0.25 * len(laters) > 0


def _is_value(key: str) -> bool:
    return key in YES or key in NO or is_number(key) or _AMOUNT.fullmatch(key) is not None


def _strangeness(row: Row, others: Sequence[Row]) -> float | None:
    """The share of its cells that are out of place, among the columns where that can be told."""
    votes = []
    for column, cell in enumerate(row.cells[:_MOST_COLUMNS_TO_JUDGE_BY]):
        cells = [other.cells[column] for other in others if column < len(other.cells)]
        firsts = cells[:_NUMBERS_TO_JUDGE_BY]
        is_plain = len(set(firsts)) > 0.9 * _NUMBERS_TO_JUDGE_BY and "." in firsts[0] and all(map(is_number, firsts))
        seen = Counter(map(folded, firsts if is_plain else cells))
        seen, key = Counter({value: n for value, n in seen.items() if value not in _NO_VALUE}), folded(cell)
        if not cell or not seen:
            continue
        is_closed = sum(n == 1 for n in seen.values()) <= 0.1 * seen.total() and seen.total() >= 8
        if key in seen or key in _NO_VALUE:
            votes.append(False)
        elif sum(n for value, n in seen.items() if _is_value(value)) >= 0.8 * seen.total():
            votes.append(is_closed or not _is_value(key))
        elif is_closed:
            votes.append(True)
    return sum(votes) / len(votes) if votes else None


def _is_header(row: Row, others: Sequence[Row], expected: Sequence[str] | None, where: str) -> bool:
    known, cells = set(map(folded_name, expected or ())), row.filled
    if len(cells) > 3 and any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1)):
        return True  # as pandas numbers its columns
    if 2 * len(known & set(map(folded_name, cells))) > min(len(known), len(cells)) and not all(map(_is_value, cells)):
        return True
    if (strange := _strangeness(row, others)) is None:
        return len(set(cells)) == len(cells) and not any(is_number(c) or folded(c) in _NO_VALUE for c in cells)
    if 0.4 < strange < 0.6 and len(set(cells)) == len(cells) and len(others) >= 8:
        raise InputError(
            f"{where}, line {row.first_line} may be a header or a row. "
            "Say which, with --header or --no-header, or read_table(header=...)."
        )
    return strange >= 0.6 and 2 * len(set(cells)) >= len(cells)


def find_layout(
    rows: list[Row], separator: str, header: bool | None, expected: Sequence[str] | None, where: str
) -> Layout:
    width = _usual([len(row.cells) for row in rows])[0]
    whole = [row for row in rows if len(row.cells) == width]
    usual_fill = _usual([len(row.filled) for row in whole])[0]

    def is_title(number: int) -> bool:
        """A faulty first row must count as data, to be reported, and not be passed over."""
        row = rows[number]
        is_short = len(row.cells) != width or (
            len(row.filled) <= 2 and len(row.filled) < min(usual_fill, 2 + usual_fill // 4)
        )
        others = [other for other in whole if other.first_line > row.first_line]
        if not (is_short and others):
            return False
        return (strange := _strangeness(row, others)) is None or strange >= 0.5

    first = next(number for number in range(len(rows)) if not is_title(number))
    top, above = rows[first], rows[first - 1] if first else None
    if above is not None and above.cells[0] == "#" and len(above.cells) == width + 1:  # as numpy.savetxt writes it
        top, first, header = above._replace(cells=above.cells[1:]), first - 1, header is not False
    others = [row for row in whole if row.first_line > top.first_line]
    header = len(top.cells) == width and _is_header(top, others, expected, where) if header is None else header
    if not header and above is not None and len(above.filled) >= max(2, width - 1) and separator != BLANKS:
        top, header = above, True
    if header and len(top.cells) != width:
        raise InputError(
            f"{where}, line {top.first_line}: the header has {len(top.cells)} names, but the rows have {width} cells"
        )
    # Columns with no name and no cell, at either side, are a spreadsheet's margins.
    used = [c for c in range(width) if any(row.cells[c] for row in [top, *others] if len(row.cells) == width)]
    kept = range(used[0], used[-1] + 1) if used and (header or len(others) > 1) else range(width)
    names = _names(top, kept) if header else None
    return Layout(
        separator, top.last_line if header else top.first_line - 1, width, kept, names, rows[first + header :]
    )


def _names(header: Row, kept: range) -> tuple[str, ...] | None:
    cells = [unescaped(" ".join(header.cells[column].split())) for column in kept]
    cells[0] = cells[0].removeprefix("# ")
    if cells == [str(number) for number in range(len(cells))]:
        return None
    return tuple(cell or f"x{number}" for number, cell in enumerate(cells))
