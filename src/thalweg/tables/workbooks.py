"""A sheet of a workbook, with the type of each cell."""

import logging
import re
import zipfile
from dataclasses import replace
from datetime import date, datetime
from functools import partial, reduce
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

from thalweg.core.errors import InputError
from thalweg.tables.arrays import table_of_objects
from thalweg.tables.footers import count_footer
from thalweg.tables.layout import find_layout, warn_of_copies
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import Row
from thalweg.tables.streams import PIECE, check_unpacked
from thalweg.tables.table import Table

log = logging.getLogger("thalweg")

ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MOST_SHEET_CELLS = 100_000_000  # the reader holds them all, in gigabytes
_ROWS_TO_JUDGE_BY = 300  # at either end; about as many as of a text file
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?r="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')


def check_archive(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), path)
            for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
                with archive.open(name) as sheet:
                    _check_extent(sheet, path)


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _check_extent(sheet: IO[bytes], path: Path) -> None:
    """A sheet is read as a full grid, out to its furthest filled cell. The size that it states counts formats too."""
    text = sheet.read(PIECE)
    stated = re.search(rb'<dimension ref="[A-Z\d]+:([A-Z]+)(\d+)"', text)
    if not stated or _column_number(stated[1]) * int(stated[2]) <= _MOST_SHEET_CELLS:
        return
    width = height = 0
    while text:
        for letters, row in _FILLED_CELL.findall(text):
            width = max(width, _column_number(letters))
            height = max(height, int(row))
        more = sheet.read(PIECE)
        text = more and text[-200:] + more  # a tag may lie across the cut
    if width * height > _MOST_SHEET_CELLS:
        extent = f"row {height:,} and column {width:,}"
        raise InputError(f"{path} reaches to {extent}; the limit for a sheet is {_MOST_SHEET_CELLS:,} cells")


def _chosen_sheet(path: Path, wanted: str | None) -> Any:
    import python_calamine as calamine

    book = calamine.CalamineWorkbook.from_path(path)
    sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
    if wanted is not None:
        names = {name.casefold(): name for name in book.sheet_names}
        if str(wanted).casefold() not in names:
            raise InputError(f"{path} has no sheet {wanted!r}; it has {', '.join(map(repr, book.sheet_names))}")
        return sheet_named(names[str(wanted).casefold()])
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(sheet_named, visible) if sheet.height]
    if not filled:
        raise InputError(f"{path} is empty")
    largest = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if len(filled) > 1:
        log.warning(
            "%s has %d sheets; reading the largest, %r. --sheet picks another.", path, len(filled), largest.name
        )
    return largest


def _value(cell: Any) -> Any:
    """A sheet has only floats, and an empty text for an empty cell."""
    if type(cell) is float and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def read_workbook(path: Path, reading: Reading, expected: Any) -> Table:
    check_archive(path)
    sheet = _chosen_sheet(path, reading.sheet)
    first_line = 1 + (sheet.start or (0, 0))[0]
    rows = {line: list(map(_value, row)) for line, row in enumerate(sheet.to_python(), first_line)}
    filled = [line for line, row in rows.items() if any(str(cell).strip() for cell in row if cell is not None)]

    def as_text(lines: list[int]) -> list[Row]:
        texts = [["" if cell is None else str(cell).strip() for cell in rows[line]] for line in lines]
        gaps = [False, *(after > before + 1 for before, after in pairwise(lines))]
        return list(map(Row, lines, texts, gaps))

    top = [line for line in filled if line > (reading.skip or 0)][:_ROWS_TO_JUDGE_BY]
    layout = find_layout(as_text(top), reading, expected, str(path))
    lines = [line for line in filled if line >= layout.first_line]
    last = as_text(lines[-(reading.footer or _ROWS_TO_JUDGE_BY) :])
    lines = lines[: len(lines) - count_footer(last, layout, reading, str(path))]
    header = [rows[row.line] for row in layout.header]
    if copies := {line for line in lines if rows[line] in header}:
        warn_of_copies(str(path), min(copies))
        lines = [line for line in lines if line not in copies]
    if (len(layout.kept) == 1 or layout.has_only_ticks) and lines:  # an empty row is then a row
        lines = [line for line in range(layout.first_line, lines[-1] + 1) if line not in copies]
    _check_margins(path, {line: rows[line] for line in lines}, layout.kept)
    columns = [_with_one_kind_of_date([rows[line][place] for line in lines]) for place in layout.kept]
    return replace(table_of_objects(columns, layout.names, str(path), lines=lines), decimal=layout.decimal or ".")


def _check_margins(path: Path, rows: dict[int, list[Any]], kept: range) -> None:
    for line, row in rows.items():
        if any(cell is not None for cell in row[: kept.start] + row[kept.stop :]):
            raise InputError(f"{path}, line {line} has a cell outside the table's columns")


def _with_one_kind_of_date(column: list[Any]) -> list[Any]:
    """Midnight is read as a date alone."""
    if not any(type(cell) is datetime for cell in column):
        return column
    return [datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell for cell in column]
