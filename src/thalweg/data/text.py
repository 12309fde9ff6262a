"""Text files of zeros and ones, as people and spreadsheets save them."""

import bz2
import csv
import gzip
import lzma
import statistics
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from thalweg.data.binary import MOST_COLUMNS, BitRows
from thalweg.errors import InputError
from thalweg.kernels.bits import pack_rows

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts so
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SEPARATORS = "\t;|,"
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_MISSING = ("na", "n/a", "null", "none")
_LINES_TO_JUDGE_BY = 41
_LONGEST_LINE = 32 * MOST_COLUMNS
_CELLS_AT_ONCE = 1 << 22

Line = tuple[int, str]


def _number(cell: str) -> float | None:
    # Three digits after a comma might be a thousand.
    try:
        return float(cell if cell[-4:-3] == "," else cell.replace(",", "."))
    except ValueError:
        return None


@lru_cache(maxsize=256)
def _bit(cell: str) -> str | None:
    return _WORDS.get(cell.strip().lower()) or {0.0: "0", 1.0: "1"}.get(_number(cell.strip()))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Dialect:
    separator: str  # a space stands for any run of blanks; empty, for digits with nothing between them

    @classmethod
    def of(cls, line: str) -> "_Dialect":
        for separator in _SEPARATORS:
            if separator in line.strip():
                return cls(separator)
        return cls("" if len(line.strip()) > 1 and not line.strip().strip("01") else " ")

    def cells(self, line: str) -> list[str]:
        if not self.separator:
            return [line] if line.strip().strip("0123456789") else list(line.strip())
        if '"' in line:
            text = line.strip() if self.separator == " " else line
            return next(csv.reader([text], delimiter=self.separator, skipinitialspace=True))
        return line.split() if self.separator == " " else line.split(self.separator)


def _trimmed(cells: list[str]) -> tuple[int, list[str]]:
    """How many empty cells come first, and the cells without the empty ones at either end."""
    filled = [i for i, cell in enumerate(cells) if cell.strip()] or [0]
    return filled[0], [cell.strip() for cell in cells[filled[0] : filled[-1] + 1]]


def _is_word(cell: str) -> bool:
    """Neither a value nor a mangled number."""
    if _bit(cell) is not None or _number(cell) is not None or cell.lower() in _MISSING:
        return False
    return any(map(str.isalpha, cell)) or (len(cell) > 2 and not any(map(str.isdigit, cell)))


def _is_data(cells: list[str], usual_width: int) -> bool:
    """A faulty first row must count as data, to be reported, and not pass for a title or a header."""
    if _numbers_the_columns(cells):
        return False
    has_words = any(_is_word(cell) for cell in cells)
    bits = sum(_bit(cell) is not None for cell in cells)
    return not has_words or bits > 1 or (bits == 1 and len(cells) == usual_width)


def _numbers_the_columns(cells: list[str]) -> bool:
    return len(cells) > 3 and any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _names(path: Path, number: int, cells: list[str], width: int, dialect: _Dialect) -> tuple[str, ...] | None:
    """The names in the line above the data, unless it is a title."""
    if cells[0].startswith("# ") or cells[0] == "#":  # as numpy.savetxt writes a header
        cells = [cells[0][2:], *cells[1:]] if cells[0] != "#" else cells[1:]
    if _numbers_the_columns(cells) or (len(cells) != width and (len(cells) < 2 or dialect.separator == " ")):
        return None
    if len(cells) != width:
        raise InputError(
            f"{path}, line {number}: the header has {len(cells)} names, but the next row has {width} cells"
        )
    seen: dict[str, int] = {}
    for column, cell in enumerate(cells, 1):
        name = cell[1:] if cell[:1] == "'" and cell[1:].startswith(FORMULA_STARTS) else cell
        if not name or seen.setdefault(name, column) != column:
            problem = f"repeats the name {name!r}" if name else "has no name"
            raise InputError(f"{path}, line {number}, column {column}: the header {problem} here")
    return tuple(seen)


def _lines(path: Path, file: TextIO) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"{path}, line {number}: longer than the limit of {_LONGEST_LINE:,} characters")
        if line.strip(_SEPARATORS + ' \n"\xa0\x1a'):
            yield number, line.rstrip("\n")


def _parse(path: Path, lines: Iterator[Line]) -> BitRows:
    head = list(islice(lines, _LINES_TO_JUDGE_BY))
    if not head:
        raise InputError(f"{path} is empty")
    typical = head[len(head) * 2 // 3][1]  # past any title, and before any footer
    dialect = _Dialect.of(typical)
    trimmed = [_trimmed(dialect.cells(line)) for _, line in head]
    usual_width = statistics.mode(len(cells) for _, cells in reversed(trimmed))
    first = next((i for i, (_, cells) in enumerate(trimmed) if _is_data(cells, usual_width)), None)
    if first is None and len(head) == 1:
        raise InputError(f"{path} has no rows of zeros and ones, only line {head[0][0]}")
    first = 1 if first is None else first
    while first > 1 and 1 < usual_width == len(trimmed[first - 1][1]) == len(trimmed[first - 2][1]):
        first -= 1  # of two lines that look like headers, the second is a faulty row
    # Columns that are empty throughout are a spreadsheet's margins; any other empty cell is a fault.
    margin = min(start for start, _ in trimmed[first:])
    widths = statistics.multimode(start + len(cells) - margin for start, cells in trimmed[first:])
    if (width := max(widths)) > MOST_COLUMNS:
        raise InputError(f"{path} has {width:,} columns; the limit is {MOST_COLUMNS:,}")
    rows = (_digits(path, *line, dialect, margin, width) for line in chain(head[first:], lines))
    packed = []
    while digits := "".join(islice(rows, max(1, _CELLS_AT_ONCE // width))):
        packed.append(pack_rows(np.frombuffer(digits.encode(), np.uint8).reshape(-1, width) & 1))
    names = _names(path, head[first - 1][0], trimmed[first - 1][1], width, dialect) if first else None
    return BitRows(np.concatenate(packed), width, names)


def _digits(path: Path, number: int, line: str, dialect: _Dialect, margin: int, width: int) -> str:
    if len(line) == 2 * width - 1 and line[1::2] == dialect.separator * (width - 1) and not line[::2].strip("01"):
        return line[::2]
    cells = dialect.cells(line)
    if len(cells) < margin + width or any(cell.strip() for cell in cells[:margin] + cells[margin + width :]):
        raise InputError(f"{path}, line {number}: {len(_trimmed(cells)[1])} cell(s), where the other rows have {width}")
    bits = list(map(_bit, cells[margin : margin + width]))
    if None in bits:
        column = margin + bits.index(None)
        found = repr(cells[column].strip()[:40]) if cells[column].strip() else "an empty cell"
        raise InputError(f"{path}, line {number}, column {column + 1}: {found} is not 0 or 1")
    return "".join(bits)  # type: ignore[arg-type]


def read_text(path: Path) -> BitRows:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            return _parse(path, _lines(path, file))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .npy") from error
        except (EOFError, OSError, lzma.LZMAError, zlib.error, csv.Error) as error:
            raise InputError(f"{path} cannot be read: {error}") from error
