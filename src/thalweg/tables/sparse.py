"""Formats that list only what is there: baskets and LIBSVM."""

import io
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import words_for
from thalweg.rows import spill
from thalweg.rows.packed import BitRows, as_bit_rows, blocks, check_cells, set_ones
from thalweg.tables.arrays import block_of_numbers
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import Row, split_rows
from thalweg.tables.spelling import folded, merged_spellings
from thalweg.tables.streams import TextFile
from thalweg.tables.table import Block, Table

log = logging.getLogger("thalweg")

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?"
_LIBSVM_LINE = re.compile(rf"{_NUMBER}(\s+qid:\d+)?(\s+\d+:{_NUMBER})*", re.IGNORECASE)
_ITEM_HEADING = re.compile(r"(item|product)\W*(s\)?|\d+)|sep=.?", re.IGNORECASE)
_EMPTY_BASKET = re.compile(rb'(?m)^""(?=\r?$)')
_NOTHING = "\x01"  # stands in an empty basket, so that its row is not blank
_MOST_TITLE_LINES = 5  # a gap further down parts rows, not a title


def _items(rows: list[Row]) -> set[str]:
    return {item for row in rows for item in row.filled}


def _count_headings(rows: list[Row]) -> int:
    """Lines such as "Item 1,Item 2", and titles set off by a blank line. The words of neither are ever items."""
    gaps = [number for number, row in enumerate(rows) if row.follows_gap and number]
    count = gaps[0] if len(gaps) == 1 and gaps[0] <= _MOST_TITLE_LINES < len(rows) // 2 else 0
    if count < len(rows) and all(map(_ITEM_HEADING.fullmatch, rows[count].filled)):
        count += 1
    while count and _items(rows[:count]) & _items(rows[count:]):
        count -= 1
    return count


def read_baskets(file: TextFile, separator: str, reading: Reading) -> Table:
    """A column of bits for each item, in alphabetical order."""
    numbers: dict[str, int] = {}
    sizes = list[int]()
    items = list[int]()
    lines = list[int]()
    line = 1
    for piece in file.whole_lines():
        rows = split_rows(_EMPTY_BASKET.sub(_NOTHING.encode(), piece), separator, line)
        rows = [row for row in rows if row.line > (reading.skip or 0)]
        if line == 1:
            is_stated = reading.header is not None or reading.skip is not None
            headings = int(reading.header or 0) if is_stated else _count_headings(rows)
            if headings and not is_stated:
                log.warning(
                    "%s: the first %d line(s) are taken for headings. If not, say --skip 0.", file.source, headings
                )
            rows = rows[headings:]
        for row in rows:
            filled = row.filled if row.cells != [_NOTHING] else []
            sizes.append(len(filled))
            lines.append(row.line)
            items += [numbers.setdefault(item, len(numbers)) for item in filled]
        line += piece.count(b"\n")
    if not items:
        raise InputError(f"{file.source} has no {'items' if sizes else 'rows'}")
    spellings = merged_spellings(list(numbers))
    names = sorted(set(spellings), key=lambda name: name.zfill(20) if name.isdigit() else folded(name) + name)
    columns = {name: column for column, name in enumerate(names)}
    check_cells(len(sizes), len(names), file.source)
    bits = spill.zeros((len(sizes), words_for(len(names))), np.uint64)
    set_ones(bits, np.repeat(np.arange(len(sizes)), sizes), np.array([columns[name] for name in spellings])[items])
    return Table.of_bits(BitRows(bits, len(names), tuple(names)), file.source, "baskets", np.array(lines))


def looks_like_libsvm(head: bytes) -> bool:
    rows = [row for line in head.splitlines()[:50] if (row := line.decode().partition("#")[0].strip())]
    return any(":" in row for row in rows) and 2 * sum(bool(_LIBSVM_LINE.fullmatch(row)) for row in rows) > len(rows)


def read_libsvm(file: TextFile) -> Table:
    """Feature i is the column named i, whether or not the file uses index 0, so that all files agree."""
    from scipy import sparse

    parts = []
    line = 1
    for piece in file.whole_lines():
        parts.append(_libsvm_rows(piece.splitlines(), line, file.source))
        line += piece.count(b"\n")
    if not parts:
        raise InputError(f"{file.source} is empty")
    width = max(X.shape[1] for X, _ in parts)
    check_cells(1, width, file.source)
    X = sparse.vstack([with_width(X, width) for X, _ in parts], "csr")
    return replace(table_of_sparse(X, file.source), examples=(X, np.concatenate([y for _, y in parts])))


def _libsvm_rows(lines: list[bytes], first_line: int, source: str) -> tuple[Any, np.ndarray]:
    """The loader does not say where a fault is, so that is found by halving."""
    from sklearn.datasets import load_svmlight_file

    try:
        return load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    except (ValueError, OverflowError) as error:
        if half := len(lines) // 2:
            _libsvm_rows(lines[:half], first_line, source)
            _libsvm_rows(lines[half:], first_line + half, source)
        raise InputError(f"{source}, line {first_line} is not in LIBSVM format: {error}") from error


def with_width(X: Any, width: int) -> Any:
    X = X.tocsr(copy=True)
    X.resize(X.shape[0], width)
    return X


def table_of_sparse(X: Any, source: str) -> Table:
    used = np.flatnonzero(np.bincount(X.indices, minlength=1))

    def read(_: frozenset[int]) -> Iterator[Block]:
        check_cells(X.shape[0], len(used), source)
        if not len(used):
            raise InputError(f"{source} has no features")
        if np.isin(X.data, (0, 1)).all():
            yield from Table.of_bits(as_bit_rows(X[:, used], source), source, "").blocks()
            return
        for rows in blocks(X.shape[0], len(used)):
            yield block_of_numbers(X[rows][:, used].toarray())

    return Table(read, len(used), tuple(map(str, used)), source, "libsvm")
