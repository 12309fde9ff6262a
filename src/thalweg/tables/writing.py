"""Writing tables. Text that a spreadsheet would run as a formula stays text."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.cells import declared_by
from thalweg.tables.series import as_text, polars
from thalweg.tables.spelling import FORMULA, HARMLESS, escaped

if TYPE_CHECKING:
    import polars as pl

TYPED_ENDINGS = (".parquet", ".xlsx", ".jsonl", ".ndjson")
# Excel's limits.
_SHEET_ROWS = 1_048_575
_SHEET_COLUMNS = 16_384
_SHEET_CHARACTERS = 32_767
_SHEET_DIGITS = 15  # a spreadsheet rounds a longer whole number when it opens the file
_FIRST_SHEET_DAY = date(1900, 3, 1)  # its calendar is wrong before that
_SHEET_FORMATS = {datetime: "yyyy-mm-dd hh:mm:ss", date: "yyyy-mm-dd", time: "hh:mm:ss", timedelta: "[h]:mm:ss"}


def csv_lines(rows: Iterable[Sequence[str]], separator: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(map(escaped, row) for row in rows)
    return text.getvalue().encode()


def csv_bits(bits: np.ndarray) -> bytes:
    text = np.full((len(bits), 2 * bits.shape[1]), ord(","), np.uint8)
    text[:, ::2], text[:, -1] = bits + ord("0"), ord("\n")
    return text.tobytes()


def csv_bytes(frame: "pl.DataFrame", header: bool = True, separator: str = ",") -> bytes:
    pl = polars()
    odd = [column for column in frame.get_columns() if not (column.dtype.is_numeric() or column.dtype == pl.Boolean)]
    text = pl.col(pl.String)
    is_risky = text.str.contains(f"^{FORMULA}") & ~text.str.contains(f"^{HARMLESS}$")
    if odd:
        frame = frame.with_columns(map(as_text, odd))
        frame = frame.with_columns(pl.when(is_risky).then(pl.lit("'") + text).otherwise(text).name.keep())
    blank = '""' if frame.width == 1 else ""  # an empty line would be passed over
    rows = frame.write_csv(include_header=False, separator=separator, null_value=blank).encode()
    return csv_lines([frame.columns], separator) + rows if header else rows


def write_frames(frames: Iterable["pl.DataFrame"], file: BinaryIO, ending: str) -> None:
    """In the format of this ending, or else as CSV. Text is written a frame at a time."""
    if ending == ".parquet":
        whole = [frame.with_columns(_with_one_type(column) for column in frame.get_columns()) for frame in frames]
        polars().concat(whole, how="vertical_relaxed").write_parquet(file)
    elif ending == ".xlsx":
        _write_workbook(list(frames), file)
    elif ending in (".jsonl", ".ndjson"):
        for frame in frames:
            for row in zip(*map(_json_values, frame.get_columns()), strict=True):
                record = dict(zip(frame.columns, row, strict=True))
                file.write(
                    json.dumps(record, ensure_ascii=False, default=str).encode(errors="backslashreplace") + b"\n"
                )
    else:
        for number, frame in enumerate(frames):
            file.write(csv_bytes(frame, header=not number, separator="\t" if ending == ".tsv" else ","))


def _with_one_type(column: "pl.Series") -> "pl.Series":
    """Parquet has no column of mixed types; text can show each of their values."""
    pl = polars()
    if column.dtype != pl.Object:
        return column
    objects = column.to_list()
    if declared_by(objects).family == "nested":
        try:
            return pl.Series(column.name, objects)
        except (TypeError, pl.exceptions.PolarsError):
            pass
    return as_text(column)


def _json_values(column: "pl.Series") -> list[Any]:
    pl = polars()
    if column.dtype.is_temporal():
        return as_text(column).to_list()
    if column.dtype == pl.Float32:
        column = column.cast(pl.String).cast(pl.Float64)  # so that 0.1 does not become 0.10000000149
    return [_exact_float(cell) if isinstance(cell, float | Decimal) else cell for cell in column.to_list()]


def _exact_float(number: float | Decimal) -> float | str | None:
    """As text, if no finite float is that number."""
    if isinstance(number, float) and math.isnan(number):
        return None
    is_exact = math.isfinite(number) and (isinstance(number, float) or Decimal(repr(float(number))) == number)
    return float(number) if is_exact else str(number)


class _EveryDigit(float):
    """XlsxWriter formats a number to 16 digits, and a float needs 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _sheet_values(column: "pl.Series") -> list[Any]:
    pl = polars()
    is_finer_than_python = column.dtype == pl.Datetime("ns") and (column.dt.nanosecond() % 1000).any()
    if is_finer_than_python:
        return as_text(column).to_list()
    cells = column.to_list() if column.dtype.is_temporal() else _json_values(column)
    fitting = list(map(_fits_a_sheet, cells))
    if column.dtype != pl.Object and not all(fitting):  # a column is then text throughout
        return as_text(column).to_list()
    return [cell if fits else str(cell) for cell, fits in zip(cells, fitting, strict=True)]


def _fits_a_sheet(cell: Any) -> bool:
    """Its times have no zone, and are good to a thousandth of a second."""
    if isinstance(cell, int):
        return abs(cell) < 10**_SHEET_DIGITS
    if isinstance(cell, timedelta):
        return cell.days >= 0 and not cell.microseconds % 1000
    if isinstance(cell, datetime | time) and (cell.tzinfo is not None or cell.microsecond % 1000):
        return False
    if isinstance(cell, date):
        return cell.toordinal() >= _FIRST_SHEET_DAY.toordinal()
    return cell is None or isinstance(cell, str | float | time)


def _write_workbook(frames: list["pl.DataFrame"], file: BinaryIO) -> None:
    import xlsxwriter

    if sum(map(len, frames)) > _SHEET_ROWS or frames[0].width > _SHEET_COLUMNS:
        raise InputError(f"a sheet holds at most {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns; write .csv")
    rows = chain.from_iterable(zip(*map(_sheet_values, frame.get_columns()), strict=True) for frame in frames)
    with xlsxwriter.Workbook(whole := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": text}) for kind, text in _SHEET_FORMATS.items()}
        for row, cells in enumerate(chain([frames[0].columns], rows)):
            for column, cell in enumerate(cells):
                if isinstance(cell, str):
                    if sheet.write_string(row, column, cell):
                        raise InputError(f"a sheet's cell holds at most {_SHEET_CHARACTERS:,} characters; write .csv")
                elif isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, int | float):
                    sheet.write_number(row, column, cell if isinstance(cell, int) else _EveryDigit(cell))
                elif cell is not None:
                    sheet.write_datetime(row, column, cell, formats[type(cell)])
    file.write(whole.getvalue())
