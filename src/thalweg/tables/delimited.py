"""Reading the rows of delimited text, a chunk at a time."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from thalweg.core.errors import InputError
from thalweg.kernels.bits import pack_digits, words_for
from thalweg.rows.packed import BitRows
from thalweg.tables.grids import Grid, Vocabulary
from thalweg.tables.sniffing import BLANKS, NOTHING, Layout, split_rows
from thalweg.tables.streams import Text
from thalweg.tables.table import Block, Cells, block_of_frame

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("thalweg")

_EMPTY_ROW = re.compile(rb"\n[\t,;|]+\n")
_TOTALS = re.compile(r'[\t ,;|"]*((grand )?totals?:?|sum:?)"? *[\t,;|]', re.IGNORECASE)


def read_blocks(opened: Callable[[], AbstractContextManager[Text]], layout: Layout) -> Iterator[Block]:
    known: dict[str, tuple[str, ...]] = {}
    vocabulary = _vocabulary(layout)
    with opened() as text:
        text.lines(layout.skipped_lines)
        for chunk in text.chunks():
            chunk = _without_totals(chunk, layout, text.source) if text.is_done else chunk
            if (bits := _bits(chunk, layout)) is not None:
                yield Block(len(bits), bits)
                text.line += len(bits)
                continue
            lines = int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            if vocabulary and (grid := _grid(chunk, lines, layout, vocabulary)):
                yield Block(lines, grid)
            else:
                frame = _parsed(chunk, layout)
                yield block_of_frame(_parsed_slowly(chunk, layout, text) if frame is None else frame, known)
                if empty := _EMPTY_ROW.search(b"\n" + chunk.rstrip(b"\n\t ,;|")):
                    line = text.line + chunk.count(b"\n", 0, empty.start())
                    log.warning(
                        "%s, line %d: rows like this one, with no cell filled in, are left out.", text.source, line
                    )
            text.line += lines


def _vocabulary(layout: Layout) -> Vocabulary | None:
    """For the columns whose first cells repeat, if most do."""
    columns = list(zip(*(row.cells for row in layout.sample if len(row.cells) == layout.width), strict=True))
    wanted = np.array([len(set(cells)) <= min(60, 0.8 * len(cells)) for cells in columns], bool)
    if layout.separator == NOTHING or len(layout.kept) < layout.width or 2 * wanted.sum() <= layout.width:
        return None
    return Vocabulary(wanted, layout.separator)


def _grid(chunk: bytes, lines: int, layout: Layout, vocabulary: Vocabulary) -> Grid | None:
    if (grid := vocabulary.grid(chunk, lines)) is None:
        return None
    is_blank, rows = np.array([not (value or "").strip().strip("\x1a") for value in grid.values]), np.arange(lines)
    for column in np.flatnonzero(vocabulary.wanted):
        if not len(rows := rows[is_blank[grid.codes[rows, column]]]):
            break
    if len(rows) or (layout.separator == BLANKS and (is_blank.any() or b"\t" in chunk)):
        return None  # some rows may be empty, or the blanks uneven
    if others := np.flatnonzero(~vocabulary.wanted).tolist():
        if (frame := _parsed(chunk, layout, others)) is None or len(frame) != lines:
            return None
        grid.others = dict(zip(others, (Cells(series) for series in frame.get_columns()), strict=True))
    return grid


def _without_totals(chunk: bytes, layout: Layout, source: str) -> bytes:
    """A spreadsheet's last row of sums is not one of the table's rows."""
    start = chunk.rfind(b"\n", 0, len(chunk) - len(tail := chunk[-4096:]) + len(tail.rstrip(b"\n\t ,;|\x1a"))) + 1
    found = _TOTALS.match(chunk[start : start + 100].decode(errors="ignore"))
    if found and start and not any(found[1] in row.cells for row in layout.sample[:-1]):
        log.warning("%s ends with a row that starts %r, which is left out.", source, found[1])
        return chunk[:start]
    return chunk


def _bits(chunk: bytes, layout: Layout) -> BitRows | None:
    """The rows, if they are nothing but single digits 0 and 1, which need no parser."""
    length = 2 * layout.width if layout.separator else layout.width + 1
    if len(chunk) % length or len(layout.kept) != layout.width or chunk[:1] not in b"01":
        return None
    characters = np.frombuffer(chunk, np.uint8).reshape(-1, length)
    rows = BitRows(np.zeros((len(characters), words_for(layout.width)), np.uint64), layout.width)
    return rows if pack_digits(characters, ord(layout.separator or "\0"), rows.bits) else None


def _parsed(chunk: bytes, layout: Layout, only: list[int] | None = None) -> "pl.DataFrame | None":
    """By Polars. None if any line is out of the ordinary: it would fill up a short one without a word."""
    import polars as pl

    edges = re.escape(layout.separator.encode()) + rb'\n"'
    stray_quote = b'"' in chunk and (chunk.count(b'"') % 2 or re.search(rb'"(?<=[^%b]")[^%b]' % (edges, edges), chunk))
    if layout.separator == NOTHING or stray_quote:
        return None
    if layout.separator == BLANKS and any(odd in b"\n" + chunk for odd in (b"  ", b"\t", b" \n", b"\n ")):
        chunk = b"".join(b" ".join(line.split()) + b"\n" for line in chunk.split(b"\n")[:-1])
    schema = {f"c{number}": pl.String for number in range(layout.width)}
    try:
        frame = pl.read_csv(chunk, has_header=False, separator=layout.separator, schema=schema, columns=only)
    except pl.exceptions.PolarsError:
        return None
    return frame if only else _regular(frame, chunk, layout)


def _regular(frame: "pl.DataFrame", chunk: bytes, layout: Layout) -> "pl.DataFrame | None":
    import polars as pl

    last = frame.to_series(-1)
    if last.has_nulls() or last.str.strip_chars().is_in(["", "\x1a"]).any():
        unquoted, mark = re.sub(rb'"[^"]*"', b"q", chunk) if b'"' in chunk else chunk, layout.separator.encode()
        if unquoted.count(mark) != len(frame) * (layout.width - 1):
            odd = (line for line in unquoted.split(b"\n") if line.count(mark) != layout.width - 1)
            if any(line.strip(mark + b" \x1a") for line in odd):
                return None
        frame = frame.filter(pl.any_horizontal(pl.all().str.strip_chars(" \t\xa0\x1a").str.len_bytes() > 0))
    margins = [frame.to_series(column) for column in range(layout.width) if column not in layout.kept]
    if any(margin.null_count() < len(margin) for margin in margins):
        return None
    return frame[:, layout.kept.start : layout.kept.stop] if margins else frame


def _parsed_slowly(chunk: bytes, layout: Layout, text: Text) -> "pl.DataFrame":
    import polars as pl

    kept, rows = layout.kept, []
    lines = [*chunk.decode().replace("\n", "\n\0").split("\0")[:-1], "\n"]
    for line, last, cells in split_rows(lines, layout.separator, text.line):
        if last == text.line + len(lines) - 1:  # only an open quote takes in the blank line added above
            raise InputError(f"{text.source}, line {line}: a quote mark is opened, and never closed")
        if len(cells) < kept.stop or any(cells[: kept.start]) or any(cells[kept.stop :]):
            raise InputError(
                f"{text.source}, line {line}: {len(cells)} cell(s), where the other rows have {len(kept)}. "
                "If the lines are lists of items, say --format baskets."
            )
        rows.append([cell or None for cell in cells[kept.start : kept.stop]])
    return pl.DataFrame(rows, {f"c{number}": pl.String for number in kept}, orient="row")
