"""`read_table`: any file of rows."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import as_bit_rows, check_cells
from thalweg.tables import arff, records, sparse, workbooks
from thalweg.tables.arrays import table_of_array
from thalweg.tables.delimited import DelimitedReader
from thalweg.tables.layout import find_layout
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import BLANKS, split_rows
from thalweg.tables.series import polars
from thalweg.tables.sniffing import find_separator, looks_like_baskets
from thalweg.tables.streams import TextFile
from thalweg.tables.table import Block, Table

_CELLS_AT_ONCE = 1 << 24  # bounds the memory of a block
_PARQUET_ENDINGS = (".parquet", ".pq")
_ARRAY_NAMES = {
    "train": ("train", "X_train", "train_data", "X"),
    "valid": ("valid", "valid_data", "X"),
    "test": ("test", "X_test", "test_data", "X"),
}


def read_table(
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    skip: int | None = None,
    header: bool | int | None = None,
    footer: int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: Sequence[str] | None = None,
    split: str = "train",
    expected: Sequence[str] | None = None,
) -> Table:
    """Open a file for a model. Models take a path too; this is for when the file needs a word of explanation.

    It may be delimited text, JSON Lines, baskets, ARFF or LIBSVM, each compressed or not; a workbook; Parquet, or a
    folder of it; or .npy or .npz. The path "-" is standard input. What is left at None is worked out from the file.

    Parameters
    ----------
    format : {"table", "baskets", "libsvm", "arff", "jsonl"}, optional
        Of a text file.
    encoding : str, optional
    sheet : str, optional
        Of a workbook; by default the largest.
    separator : str, optional
        One character; a space stands for any run of blanks.
    skip : int, optional
        Lines of titles above the table.
    header : bool or int, optional
        Whether there is one, or how many rows it has.
    footer : int, optional
        Rows of totals and notes below the table, not counting blank ones.
    decimal : {".", ","}, optional
    date_order : {"dmy", "mdy"}, optional
    missing : list of str, optional
        The cells that stand for no value in this file, besides empty ones.
    split : {"train", "valid", "test"}
        Which array to take from an .npz file that has several.
    expected : list of str, optional
        Column names by which to know the header.
    """
    reading = Reading(format, encoding, sheet, separator, skip, header, footer, decimal, date_order, missing)
    return replace(_opened(Path(path), reading, split, expected), reading=reading)


def _opened(path: Path, reading: Reading, split: str, expected: Sequence[str] | None) -> Table:
    ending = path.suffix.lower()
    if not path.is_dir() and ending not in (*_PARQUET_ENDINGS, ".npy", ".npz", *workbooks.ENDINGS):
        return _text(TextFile(path, reading.encoding), reading, expected)
    path.stat()  # for the usual errors, which name the file
    with _refusing_damage(path):
        if path.is_dir() or ending in _PARQUET_ENDINGS:
            return _parquet(path)
        if ending == ".npy":
            return table_of_array(np.lib.format.open_memmap(path, mode="r"), str(path), "file")
        return _npz(path, split) if ending == ".npz" else workbooks.read_workbook(path, reading, expected)


def _format_of(head: bytes) -> str | None:
    tests = {"arff": arff.looks_like_arff, "jsonl": records.looks_like_json, "libsvm": sparse.looks_like_libsvm}
    return next((format for format, fits in tests.items() if fits(head)), None)


def _text(file: TextFile, reading: Reading, expected: Sequence[str] | None) -> Table:
    format = reading.format or _format_of(file.head())
    if format == "jsonl":
        return records.read_json(file, reading.skip or 0)
    readers = {"arff": arff.read_arff, "libsvm": sparse.read_libsvm}
    if format in readers:
        return readers[format](file)
    head = file.head(reading.skip or 0)
    separator = find_separator(head) if reading.separator is None else reading.separator
    if format == "baskets" and separator == BLANKS and any(BLANKS in name for name in expected or ()):
        separator = ","
    rows = split_rows(head, separator, first_line=1 + (reading.skip or 0))
    if not rows:
        fault = ": a quote mark is opened, and never closed" if head.count(b'"') % 2 else " is empty"
        raise InputError(file.source + fault)
    are_bits = len(rows[-1].cells) > 2 and all(cell in ("0", "1") for row in rows[1:] for cell in row.cells[:100])
    if (format == "baskets" and not are_bits) or (format is None and looks_like_baskets(rows)):
        return sparse.read_baskets(file, separator, reading)
    layout = find_layout(rows, reading, expected, file.source)
    reader = DelimitedReader(file, separator, layout, reading)
    return Table(
        reader.blocks, len(layout.kept), layout.names, file.source, decimal=layout.decimal, separator=separator
    )


@contextmanager
def _refusing_damage(path: Path) -> Iterator[None]:
    """Each library has errors of its own, and the panics of those in Rust are not even exceptions."""
    try:
        yield
    except (InputError, KeyboardInterrupt, MemoryError, GeneratorExit, SystemExit, PermissionError):
        raise
    except BaseException as error:
        raise InputError(
            f"{path} is not a whole {path.suffix.lower() or 'Parquet'} file that can be read: {error}"
        ) from error


def _parquet(path: Path) -> Table:
    from thalweg.tables.frames import block_of_polars, declared_types

    pl = polars()
    files = [path]
    if path.is_dir():
        named = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in _PARQUET_ENDINGS]
        files = [file for file in named if file.is_file() and not file.name.startswith((".", "_"))]
        if not files:
            raise InputError(f"{path} is a folder, and has no Parquet file in it")
    is_partitioned = any("=" in part for part in files[0].relative_to(path).parts[:-1])
    scan = pl.scan_parquet(files, glob=False, hive_partitioning=is_partitioned)
    empty = pl.DataFrame(schema=scan.collect_schema())
    count = scan.select(pl.len()).collect().item()
    types = declared_types(empty)
    check_cells(count, empty.width, str(path))

    def read(_: frozenset[int]) -> Iterator[Block]:
        size = max(1, _CELLS_AT_ONCE // empty.width)
        for start in range(0, count, size):
            with _refusing_damage(path):
                block = block_of_polars(scan.slice(start, size).collect(), types)
            yield block

    def typed(places: list[int]) -> list[Any]:
        with _refusing_damage(path):
            return scan.select(pl.nth(places)).collect().get_columns() if places else []

    return Table(read, empty.width, tuple(empty.columns), str(path), "file", types, typed)


def _npz(path: Path, split: str) -> Table:
    workbooks.check_archive(path)
    with np.load(path) as archive:
        if "format" in archive and "shape" in archive:
            from scipy.sparse import load_npz

            check_cells(int(archive["shape"][0]), int(archive["shape"][1]), str(path))
            matrix: Any = load_npz(path)
            if hasattr(matrix, "check_format"):  # converting trusts the indices
                matrix.check_format()
            return Table.of_bits(as_bit_rows(matrix, str(path)), str(path), "file")
        named = [name for name in _ARRAY_NAMES[split] if name in archive]
        if not named and len(archive.files) != 1:
            raise InputError(f"{path} holds {', '.join(archive.files)}; name the rows {split!r} or 'X'")
        name = (named or archive.files)[0]
        X = archive[name]
        labels = name.replace("X", "y")
        examples = (X.reshape(len(X), -1), archive[labels]) if labels != name and labels in archive else None
    return replace(table_of_array(X, str(path), "file"), examples=examples)
