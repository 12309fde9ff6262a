"""Reading the rows of delimited text, a chunk at a time."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

import numpy as np

from thalweg.data.binary import BitRows
from thalweg.data.layout import BLANKS, NOTHING, Layout, split_rows
from thalweg.data.streams import Text
from thalweg.data.table import Block, block_of_frame
from thalweg.errors import InputError
from thalweg.kernels.bits import pack_digits, words_for

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger("thalweg")

_TOTALS = re.compile(r'[\t ,;|"]*((grand )?totals?:?|sum:?)"? *[\t,;|]', re.IGNORECASE)
_SMALL_NUMBER = re.compile(r"\d|[1-9]\d|")


def read_blocks(opened: Callable[[], AbstractContextManager[Text]], layout: Layout) -> Iterator[Block]:
    known: dict[str, tuple[str, ...]] = {}
    with opened() as text:
        text.lines(layout.skipped_lines)
        for chunk in text.chunks():
            chunk = _without_totals(chunk, layout, text.source) if text.is_done else chunk
            if (bits := _bits(chunk, layout)) is not None:
                yield Block(len(bits), bits)
                text.line += len(bits)
                continue
            frame = _parsed(chunk, layout)
            yield block_of_frame(_parsed_slowly(chunk, layout, text) if frame is None else frame, known)
            text.line += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))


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


def _parsed(chunk: bytes, layout: Layout) -> "pl.DataFrame | None":
    """By Polars. None if any line is out of the ordinary: it would fill up a short one without a word."""
    import polars as pl

    edges = re.escape(layout.separator.encode()) + rb'\n"'
    stray_quote = b'"' in chunk and (chunk.count(b'"') % 2 or re.search(rb'"(?<=[^%b]")[^%b]' % (edges, edges), chunk))
    if layout.separator == NOTHING or stray_quote:
        return None
    if layout.separator == BLANKS and any(odd in b"\n" + chunk for odd in (b"  ", b"\t", b" \n", b"\n ")):
        chunk = b"".join(b" ".join(line.split()) + b"\n" for line in chunk.split(b"\n")[:-1])
    columns = zip(*(row.cells for row in layout.sample[:30] if len(row.cells) == layout.width), strict=True)
    small = [all(map(_SMALL_NUMBER.fullmatch, set(cells))) for cells in columns] or [False] * layout.width
    for guesses in (small, [False] * layout.width)[not any(small) :]:
        schema = {f"c{number}": pl.UInt8 if guess else pl.String for number, guess in enumerate(guesses)}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(
                chunk, has_header=False, separator=layout.separator, schema=schema, raise_if_empty=False
            )
            return _regular(frame, chunk, layout)
    return None


def _regular(frame: "pl.DataFrame", chunk: bytes, layout: Layout) -> "pl.DataFrame | None":
    import polars as pl

    last = frame.to_series(-1)
    if last.has_nulls() or (last.dtype == pl.String and last.str.strip_chars().is_in(["", "\x1a"]).any()):
        unquoted = re.sub(rb'"[^"]*"', b"q", chunk) if b'"' in chunk else chunk
        mark = layout.separator.encode()
        lines = [line for line in unquoted.split(b"\n") if line.count(mark) != layout.width - 1]
        if any(line.strip(mark + b" \x1a") for line in lines):
            return None
        filled = pl.any_horizontal(
            pl.col(pl.UInt8).is_not_null(), pl.col(pl.String).str.strip_chars(" \t\xa0\x1a").str.len_bytes() > 0
        )
        frame = frame.filter(filled)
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
