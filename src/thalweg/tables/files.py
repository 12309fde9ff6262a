"""`read_table`: any file of rows."""

import logging
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import as_bit_rows, check_cells
from thalweg.tables import arff, sparse
from thalweg.tables.delimited import read_blocks
from thalweg.tables.frames import table_of_array
from thalweg.tables.sniffing import BLANKS, find_layout, find_separator, looks_like_baskets, split_rows
from thalweg.tables.streams import Text, check_unpacked, open_string, open_text
from thalweg.tables.table import Block, Table, block_of_frame

log = logging.getLogger("thalweg")

FORMATS = ("table", "baskets", "libsvm", "arff")
_LINES_TO_JUDGE_BY, _CHARACTERS_TO_JUDGE_BY = 300, 300_000
_CELLS_AT_ONCE, _MOST_SHEET_CELLS = 1 << 25, 100_000_000
_ARRAY_NAMES = {
    "train": ("train", "X_train", "train_data", "X"),
    "valid": ("valid", "valid_data"),
    "test": ("test", "X_test", "test_data"),
}


def read_table(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    split: str = "train",
    expected: Sequence[str] | None = None,
) -> Table:
    """Open a file for a model. Models take a path too; this is for when the file needs a word of explanation.

    It may be delimited text, baskets, ARFF or LIBSVM, each compressed or not; or .parquet, .xlsx, .npy or .npz.

    Parameters
    ----------
    format : {"table", "baskets", "libsvm", "arff"}, optional
        Of a text file. This and the next three are worked out from the file by default.
    header : bool, optional
    separator : str, optional
        One character; a space stands for any run of blanks.
    decimal : {".", ","}, optional
    split : {"train", "valid", "test"}
        Which array to take from an .npz file that has several.
    expected : list of str, optional
        Column names by which to know the header.
    """
    path, separator = Path(path), {"\\t": "\t", "tab": "\t"}.get(separator or "", separator)
    if format not in (None, *FORMATS):
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    if decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise InputError(f"separator must be one plain character, not {separator!r}")
    ending, opened = path.suffix.lower(), partial(open_text, path)
    path.open("rb").close()  # for the usual errors, which name the file
    if ending in (".parquet", ".pq", ".npy", ".npz"):
        with _refusing_damage(path):
            table = _npy(path) if ending == ".npy" else _npz(path, split) if ending == ".npz" else _parquet(path)
        return replace(table, decimal=decimal)
    if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
        with _refusing_damage(path):
            opened, separator = partial(open_string, _sheet_as_csv(path), str(path)), ","
    return replace(_text(opened, format, header, separator, expected), decimal=decimal)


def _text(
    opened: Callable[[], AbstractContextManager[Text]],
    format: str | None,
    header: bool | None,
    separator: str | None,
    expected: Sequence[str] | None,
) -> Table:
    with opened() as text:
        lines, source = text.lines(_LINES_TO_JUDGE_BY, _CHARACTERS_TO_JUDGE_BY), text.source
    with opened() as text:
        if format == "arff" or (format is None and arff.looks_like_arff(lines)):
            return _text(partial(open_string, arff.arff_as_csv(text), source), "table", True, ",", None)
        if format == "libsvm" or (format is None and sparse.looks_like_libsvm(lines)):
            return sparse.read_libsvm(text)
        separator = find_separator(lines) if separator is None else separator
        if format == "baskets" and separator == BLANKS and any(BLANKS in name for name in expected or ()):
            separator = ","
        if not (rows := split_rows(lines, separator)):
            raise InputError(f"{source} is empty")
        is_bits = all(cell in ("0", "1") for row in rows[1:] for cell in row.cells[:100]) and len(rows[-1].cells) > 2
        if (format == "baskets" and not is_bits) or (format is None and looks_like_baskets(rows)):
            return sparse.read_baskets(text, separator)
        layout = find_layout(rows, separator, header, expected, source)
    return Table(partial(read_blocks, opened, layout), len(layout.kept), layout.names, source)


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    """Each library has errors of its own, and Polars's panics are not even exceptions."""
    try:
        yield
    except (InputError, KeyboardInterrupt, MemoryError, GeneratorExit, SystemExit):
        raise
    except BaseException as error:
        raise InputError(f"{path} is not a whole {path.suffix.lower()} file that can be read: {error}") from error


def _check_archive(path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(member.file_size for member in archive.infolist()), path)
            for name in filter(re.compile(r"xl/worksheets/[^/]+").fullmatch, archive.namelist()):
                # A sheet is read as a full grid, out to its furthest stray cell.
                corner = re.search(rb'<dimension ref="[A-Z\d]+:([A-Z]+)(\d+)"', archive.open(name).read(4096))
                width = corner and reduce(lambda number, letter: 26 * number + letter - 64, corner[1], 0)
                if corner and (width or 0) * int(corner[2]) > _MOST_SHEET_CELLS:
                    cell = (corner[1] + corner[2]).decode()
                    raise InputError(f"{path} reaches to {cell}; the limit for a sheet is {_MOST_SHEET_CELLS:,} cells")


def _sheet_as_csv(path: Path) -> str:
    import fastexcel
    import polars as pl

    _check_archive(path)
    book = fastexcel.read_excel(path)
    sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in book.sheet_names)
    filled = [sheet for sheet in sheets if sheet.height and sheet.visible == "visible"]
    if not filled:
        raise InputError(f"{path} is empty")
    largest = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if len(filled) > 1:
        log.info("%s has %d sheets; reading the largest, %r.", path, len(filled), largest.name)
    return pl.DataFrame(largest).write_csv(include_header=False)


def _parquet(path: Path) -> Table:
    import polars as pl

    scan = pl.scan_parquet(path, glob=False)
    names, count = tuple(scan.collect_schema().names()), scan.select(pl.len()).collect().item()

    check_cells(count, len(names), str(path))

    def read() -> Iterator[Block]:
        known: dict[str, tuple[str, ...]] = {}
        for start in range(0, count, size := max(1, _CELLS_AT_ONCE // len(names))):
            with _refusing_damage(path):
                frame = scan.slice(start, size).collect()
            yield block_of_frame(frame, known)

    return Table(read, len(names), names, str(path), whole=scan.collect)


def _npy(path: Path) -> Table:
    return table_of_array(np.lib.format.open_memmap(path, mode="r"), str(path), "file")


def _npz(path: Path, split: str) -> Table:
    _check_archive(path)
    with np.load(path) as archive:
        if "format" in archive and "shape" in archive:
            from scipy.sparse import load_npz

            check_cells(int(archive["shape"][0]), int(archive["shape"][1]), str(path))
            matrix: Any = load_npz(path)
            if hasattr(matrix, "check_format"):  # converting trusts the indices
                matrix.check_format()
            return Table.of_bits(as_bit_rows(matrix, str(path)), str(path), "file")
        wanted = [name for name in _ARRAY_NAMES[split] + ("X",) if name in archive] or archive.files
        if not set(wanted) <= set(_ARRAY_NAMES[split] + ("X",)) and len(wanted) != 1:
            raise InputError(f"{path} holds {', '.join(archive.files)}; name the rows {split!r} or 'X'")
        X, labels = archive[wanted[0]], wanted[0].replace("X", "y")
        examples = (X.reshape(len(X), -1), archive[labels]) if labels != wanted[0] and labels in archive else None
    return replace(table_of_array(X, str(path), "file"), examples=examples)
