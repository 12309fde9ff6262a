"""Formats that list only what is there: baskets and LIBSVM."""

import io
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import words_for
from thalweg.rows import spill
from thalweg.rows.packed import BitRows, as_bit_rows, blocks, check_cells, set_ones
from thalweg.tables.frames import table_of_array
from thalweg.tables.sniffing import Row, split_rows
from thalweg.tables.spelling import folded, spelling
from thalweg.tables.streams import Text
from thalweg.tables.table import Block, Table

log = logging.getLogger("thalweg")

_LIBSVM_LINE = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?(\s+qid:\d+)?(\s+\d+:[-+\w.]+)*", re.IGNORECASE)
_ITEM_HEADING = re.compile(r"(item|product)\W*(s\)?|\d+)|sep=.?", re.IGNORECASE)
_EMPTY_BASKET, _NOTHING = re.compile('^""$', re.MULTILINE), "\0"  # no file holds the second


def _count_headings(rows: list[Row], source: str) -> int:
    """Lines such as "Item 1,Item 2", and titles: a few lines set off by a blank one, whose words are never items."""
    gaps = [number for number, (row, below) in enumerate(pairwise(rows), 1) if below.first_line > row.last_line + 1]
    count = gaps[0] if len(gaps) == 1 and gaps[0] <= 5 < len(rows) // 2 else 0
    if {item for row in rows[:count] for item in row.filled} & {item for row in rows[count:] for item in row.filled}:
        count = 0
    while count < len(rows) and all(map(_ITEM_HEADING.fullmatch, rows[count].filled)):
        count += 1
    if count:
        log.info("%s: the first %d line(s) are headings, and not baskets.", source, count)
    return count


def read_baskets(text: Text, separator: str) -> Table:
    """A column of bits for each item, in alphabetical order."""
    numbers: dict[str, int] = {}
    sizes, items = list[int](), list[int]()
    for chunk in text.chunks():
        rows = split_rows(_EMPTY_BASKET.sub(_NOTHING, chunk.decode()).splitlines(keepends=True), separator)
        for row in rows if sizes else rows[_count_headings(rows, text.source) :]:
            sizes.append(len(filled := row.filled if row.cells != [_NOTHING] else []))
            items += [numbers.setdefault(item, len(numbers)) for item in filled]
    if not items:
        raise InputError(f"{text.source} has no {'items' if sizes else 'rows'}")
    spellings = {folded(item): spelling(item) for item in reversed(numbers)}
    columns = {
        key: column
        for column, key in enumerate(sorted(spellings, key=lambda key: key.zfill(20) if key.isdigit() else key))
    }
    check_cells(len(sizes), len(columns), text.source)
    bits = spill.zeros((len(sizes), words_for(len(columns))), np.uint64)
    set_ones(
        bits, np.repeat(np.arange(len(sizes)), sizes), np.array([columns[folded(item)] for item in numbers])[items]
    )
    return Table.of_bits(BitRows(bits, len(columns), tuple(spellings[key] for key in columns)), text.source, "baskets")


def looks_like_libsvm(lines: list[str]) -> bool:
    rows = [row for line in lines[:50] if (row := line.partition("#")[0].strip())]
    return any(":" in row for row in rows) and 2 * sum(bool(_LIBSVM_LINE.fullmatch(row)) for row in rows) > len(rows)


def read_libsvm(text: Text) -> Table:
    """Feature i is the column named i, whether or not the file uses index 0, so that all files agree."""
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    parts = []
    for chunk in text.chunks():
        try:
            parts.append(load_svmlight_file(io.BytesIO(chunk), zero_based=True))
        except (ValueError, OverflowError) as error:
            lines = enumerate((line.partition("#")[0].strip() for line in chunk.decode().split("\n")), text.line)
            where = next((f", line {n}" for n, line in lines if line and not _LIBSVM_LINE.fullmatch(line)), "")
            raise InputError(f"{text.source}{where} is not in LIBSVM format: {error}") from error
        text.line += chunk.count(b"\n")
    width = max(X.shape[1] for X, _ in parts)
    check_cells(1, width, text.source)
    X = sparse.vstack([with_width(X, width) for X, _ in parts], "csr")
    return replace(table_of_sparse(X, text.source), examples=(X, np.concatenate([y for _, y in parts])))


def with_width(X: Any, width: int) -> Any:
    X = X.tocsr(copy=True)
    X.resize(X.shape[0], width)
    return X


def table_of_sparse(X: Any, source: str) -> Table:
    used = np.flatnonzero(np.bincount(X.indices, minlength=1))

    def read() -> Iterator[Block]:
        check_cells(X.shape[0], len(used), source)
        if not len(used):
            raise InputError(f"{source} has no features")
        if np.isin(X.data, (0, 1)).all():
            yield from Table.of_bits(as_bit_rows(X[:, used], source), source, "").blocks()
            return
        for rows in blocks(X.shape[0], len(used)):
            yield from table_of_array(X[rows][:, used].toarray(), source, "").blocks()

    return Table(read, len(used), tuple(map(str, used)), source, "libsvm")
