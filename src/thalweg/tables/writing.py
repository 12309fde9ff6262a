"""Writing tables. Text that a spreadsheet would run as a formula stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.spelling import FORMULA_STARTS, is_number
from thalweg.tables.table import as_text, with_numbers

if TYPE_CHECKING:
    import polars as pl

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_575, 16_384, 32_767
_EXACT_NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d{0,5}[1-9])?")  # which a sheet shows just as it was written
_HARMLESS = r"^([-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+=@])$"


def escaped(text: str) -> str:
    """With a quote mark in front if it would be run. The readers take that off again."""
    return "'" * (text.lstrip(" ").startswith(FORMULA_STARTS) and len(text) > 1 and not is_number(text)) + text


def csv_lines(rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode()


def csv_bits(bits: np.ndarray) -> bytes:
    text = np.full((len(bits), 2 * bits.shape[1]), ord(","), np.uint8)
    text[:, ::2], text[:, -1] = bits + ord("0"), ord("\n")
    return text.tobytes()


def _as_plain_types(frame: "pl.DataFrame") -> "pl.DataFrame":
    """Dates, lists and categories as text, where it can be kept from being run."""
    import polars as pl

    odd = [name for name, dtype in frame.schema.items() if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.String))]
    return frame.with_columns(as_text(frame[name]).alias(name) for name in odd)


def csv_bytes(frame: "pl.DataFrame", header: bool = True) -> bytes:
    import polars as pl

    frame, text = _as_plain_types(frame), pl.col(pl.String)
    risky = text.str.contains(r"^ *[-=+@\t\r]") & ~text.str.strip_chars(" ").str.contains(_HARMLESS)
    safe = (
        frame.with_columns(pl.when(risky).then(pl.lit("'") + text).otherwise(text).name.keep())
        if pl.String in frame.dtypes
        else frame
    )
    return csv_lines([frame.columns] * header) + safe.write_csv(include_header=False).encode()


def write_frames(frames: Iterable["pl.DataFrame"], file: BinaryIO, ending: str) -> None:
    """As Parquet or a workbook if the file's name ends so, and otherwise as CSV, a frame at a time."""
    import polars as pl

    if ending == ".parquet":
        with_numbers(pl.concat(frames, how="vertical_relaxed")).write_parquet(file)
    elif ending == ".xlsx":
        _write_workbook(_as_plain_types(pl.concat(frames, how="vertical_relaxed")), file)
    else:
        for number, frame in enumerate(frames):
            file.write(csv_bytes(frame, header=not number))


def _write_workbook(frame: "pl.DataFrame", file: BinaryIO) -> None:
    import xlsxwriter

    if len(frame) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS:
        raise InputError(f"a sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; write .csv")
    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True, "in_memory": True}
    with xlsxwriter.Workbook(whole := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(chain([frame.columns], frame.iter_rows())):
            for column, cell in enumerate(cells):
                if isinstance(cell, str) and not (row and _EXACT_NUMBER.fullmatch(cell)):
                    if sheet.write_string(row, column, cell):  # `write` would still run {=...}
                        raise InputError(f"a sheet's cell holds at most {_SHEET_CHARACTERS:,} characters; write .csv")
                elif cell is not None:
                    sheet.write(row, column, float(cell) if isinstance(cell, str) else cell)
    file.write(whole.getvalue())
