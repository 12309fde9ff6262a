"""Reading the rows of delimited text, a piece at a time."""

import logging
import re
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property, partial

import numpy as np

from thalweg.core.errors import InputError
from thalweg.core.workers import thread_count
from thalweg.kernels import text as kernels
from thalweg.kernels.bits import pack_digits, words_for
from thalweg.rows.packed import BitRows
from thalweg.tables.cells import Cells
from thalweg.tables.footers import MOST_FOOTER_ROWS, count_footer
from thalweg.tables.layout import Layout, warn_of_copies
from thalweg.tables.numbers import MARKS_AMONG_NUMBERS, are_versions
from thalweg.tables.reading import Reading
from thalweg.tables.scanning import NOTHING, Scan, regular, texts_of
from thalweg.tables.streams import TextFile
from thalweg.tables.table import FEW_NUMBERS, Block, Grid, Matrix

log = logging.getLogger("thalweg")

_MOST_THREADS = 4  # more would only wait for the one that finds the cells
_FEWEST_ROWS = 200  # in a block, so that a wide table's work for each column is not done too often
_LARGEST_PIECE = 64_000_000  # bytes, however wide the table
_MOST_CODED_VALUES = 60  # among the first rows
_CELLS_OF_A_FOOTER = 3000  # bounds the work on the last rows of a wide table
_SHARE_DISTINCT = 0.8  # of the first rows; a column with more different values has no list of them
_LINES_OF_A_SHORT_FILE = 100  # its first rows are then all of them
_MOST_COUNTS = 20_000_000  # of values by column, in one grid
_MARK_KEYS = np.array([int.from_bytes(mark.encode(), "little") for mark in MARKS_AMONG_NUMBERS], np.uint64)
_STARTS_LIKE_A_NUMBER = re.compile(r"-?\d|$")


class DelimitedReader:
    def __init__(self, file: TextFile, separator: str, layout: Layout, reading: Reading) -> None:
        self._file = file
        self._separator = separator
        self._layout = layout
        self._reading = reading
        self._has_points = (reading.decimal or layout.decimal) == "."
        self._footer: int | None = None
        self._has_warned = self._has_found_copies = False
        width = len(layout.kept)
        self._is_numeric = np.zeros(width, bool)
        self._is_coded = np.zeros(width, bool)
        columns = list(zip(*(row.cells for row in layout.sample), strict=True))[layout.kept.start : layout.kept.stop]
        for place, cells in enumerate(columns):
            values = set(cells)
            distinct = len(values)
            has_many = distinct > min(FEW_NUMBERS + 1, _SHARE_DISTINCT * len(cells)) and not are_versions(values)
            self._is_numeric[place] = has_many and any(map(_STARTS_LIKE_A_NUMBER.match, cells[:3]))
            self._is_coded[place] = distinct <= min(_MOST_CODED_VALUES, _SHARE_DISTINCT * len(cells))

    def blocks(self, verbatim: frozenset[int]) -> Iterator[Block]:
        """One thread finds the cells, while others read those of the pieces before."""
        is_numeric = self._is_numeric.copy()
        is_numeric[list(verbatim)] = False
        threads = min(_MOST_THREADS, thread_count(None))
        waiting: deque[Future[Block]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for job in self._jobs(is_numeric):
                waiting.append(pool.submit(job))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def _pieces(self) -> Iterator[tuple[bytes, bool]]:
        """Each with whether it is the last."""
        sample = self._layout.sample
        row_size = sum(map(len, sample[0].cells)) + self._layout.width if sample else 0
        enough = min(_FEWEST_ROWS * row_size, _LARGEST_PIECE)
        parts: list[bytes] = []
        for piece in self._file.whole_lines():
            if sum(map(len, parts)) > enough:
                yield b"".join(parts), False
                parts = []
            parts.append(piece)
        yield b"".join(parts), True

    def _jobs(self, is_numeric: np.ndarray) -> Iterator[Callable[[], Block]]:
        line = 1
        unfinished = b""
        for piece, is_last in self._pieces():
            text = unfinished + piece
            first = max(line, self._layout.first_line)
            if not self._reading.footer and (bits := self._bits(text.split(b"\n", first - line)[-1])) is not None:
                line = first + len(bits)
                yield partial(Block, len(bits), bits, lines=range(first, line))
                continue
            text = regular(text, self._separator)
            scan = Scan(text, self._separator, line)
            line = int(scan.lines[-1])
            unfinished = text[scan.start_of(scan.count) :]
            if is_last and unfinished:
                raise InputError(f"{self._file.source}, line {line}: a quote mark is opened, and never closed")
            self._file.check_line(len(unfinished))
            yield partial(self._block, scan, self._rows_of_data(scan, is_last), is_numeric)

    def _bits(self, text: bytes) -> BitRows | None:
        """The rows, if they are nothing but single digits 0 and 1. That is four times as fast as finding cells."""
        width = self._layout.width
        if text[:1] not in (b"0", b"1") or len(self._layout.kept) != width:
            return None
        text = text.replace(b"\r\n", b"\n") if text.endswith(b"\r\n") else text
        length = width + 1 if self._separator == NOTHING else 2 * width
        if len(text) % length:
            return None
        characters = np.frombuffer(text, np.uint8).reshape(-1, length)
        rows = BitRows(np.zeros((len(characters), words_for(width)), np.uint64), width)
        return rows if pack_digits(characters, ord(self._separator or "\0"), rows.bits) else None

    def _rows_of_data(self, scan: Scan, is_last: bool) -> np.ndarray:
        layout = self._layout
        lines = scan.lines[:-1]
        is_data = lines >= layout.first_line
        is_data[self._copies_of_header(scan)] = False
        if is_last and (footer := self._count_footer(scan)):
            is_data[np.flatnonzero(~scan.is_blank)[-footer] :] = False
        keeps_empty_rows = self._blank_lines_are_cells() if len(layout.kept) == 1 else layout.has_only_ticks
        if keeps_empty_rows:
            is_data &= ~scan.is_blank | (np.diff(scan.firsts) >= layout.kept.stop)
        else:
            self._warn_of_empty_rows(scan, is_data)
            is_data &= ~scan.is_blank
        counts = np.diff(scan.firsts)
        starts, stops = scan.filled_spans.T
        spills = ~scan.is_blank & ((starts < layout.kept.start) | (stops > layout.kept.stop))
        if len(faulty := np.flatnonzero(is_data & (spills | (counts < layout.kept.stop)))):
            raise InputError(
                f"{self._file.source}, line {lines[faulty[0]]}: {counts[faulty[0]]} cell(s), where the other rows "
                f"have {len(layout.kept)}. If the lines are lists of items, say --format baskets; "
                "if they are titles or notes, say --skip or --footer."
            )
        return np.flatnonzero(is_data)

    @cached_property
    def _header_texts(self) -> set[bytes]:
        skip = self._reading.skip or 0
        lines = [row.line for row in self._layout.header]
        if not lines:
            return set()
        head = Scan(regular(self._file.head(skip), self._separator), self._separator, 1 + skip)
        return {head.text_of(row) for row in np.flatnonzero(np.isin(head.lines[:-1], lines)).tolist()}

    def _copies_of_header(self, scan: Scan) -> list[int]:
        found = [row for text in self._header_texts for row in scan.rows_equal_to(text)]
        copies = sorted(row for row in found if scan.lines[row] >= self._layout.first_line)
        if copies and not self._has_found_copies:
            self._has_found_copies = True
            warn_of_copies(self._file.source, scan.lines[copies[0]])
        return copies

    def _count_footer(self, scan: Scan) -> int:
        if self._footer is None:
            wanted = self._reading.footer or min(MOST_FOOTER_ROWS, 2 + _CELLS_OF_A_FOOTER // self._layout.width)
            filled = np.flatnonzero(~scan.is_blank)[-wanted:]
            last = scan.rows(int(filled[0])) if len(filled) else []
            self._footer = count_footer(last, self._layout, self._reading, self._file.source)
        return self._footer

    def _blank_lines_are_cells(self) -> bool:
        """In a table of one column they are, unless every row has one above it or the first rows have none."""
        gaps = [row.follows_gap for row in self._layout.sample]
        is_short = self._file.head().count(b"\n") < _LINES_OF_A_SHORT_FILE
        return not all(gaps) and (any(gaps) or not is_short)

    def _warn_of_empty_rows(self, scan: Scan, is_data: np.ndarray) -> None:
        has_cells = is_data & scan.is_blank & (np.diff(scan.firsts) > 1)
        last_filled = np.flatnonzero(is_data & ~scan.is_blank).max(initial=0)
        if not self._has_warned and has_cells[:last_filled].any():
            self._has_warned = True
            line = scan.lines[np.argmax(has_cells)]
            log.warning(
                "%s, line %d: rows like this one, with no cell filled in, are left out.", self._file.source, line
            )

    def _block(self, scan: Scan, rows: np.ndarray, is_numeric: np.ndarray) -> Block:
        if not len(rows):
            return Block(0)
        firsts = scan.firsts[rows].astype(np.int64) + self._layout.kept.start
        numbers = self._numbers(scan, firsts, np.flatnonzero(is_numeric))
        is_left = np.ones(len(is_numeric), bool)
        is_left[numbers.places if numbers else []] = False
        grid = self._grid(scan, firsts, np.flatnonzero(is_left & self._is_coded))
        is_left[grid.places if grid else []] = False
        texts = {place: scan.joined(firsts + place) for place in np.flatnonzero(is_left).tolist()}
        others = {place: partial(_cells_of, joined) for place, joined in texts.items()}
        lines = scan.lines[rows]
        is_unbroken = lines[-1] - lines[0] == len(lines) - 1
        own_lines = range(lines[0], lines[-1] + 1) if is_unbroken else lines
        return Block(len(rows), None, grid, numbers, others, sum(map(len, texts.values())), own_lines)

    def _numbers(self, scan: Scan, firsts: np.ndarray, places: np.ndarray) -> Matrix | None:
        if not len(places):
            return None
        numbers = np.empty((len(firsts), len(places)))
        is_plain = np.ones(len(places), bool)
        arguments = scan.text, scan.words, scan.ends, firsts, places, _MARK_KEYS, self._has_points
        kernels.parse_numbers(*arguments, is_plain, numbers)
        if is_plain.all():
            return Matrix(places, numbers)
        return Matrix(places[is_plain], np.ascontiguousarray(numbers[:, is_plain])) if is_plain.any() else None

    def _grid(self, scan: Scan, firsts: np.ndarray, places: np.ndarray) -> Grid | None:
        if not len(places):
            return None
        keys = np.zeros(1 << kernels.TABLE_BITS, np.uint64)
        table = np.full(1 << kernels.TABLE_BITS, -1, np.int16)
        examples = np.empty(kernels.MOST_VALUES, np.int64)
        brought = np.zeros(len(places), np.int64)
        codes = np.empty((len(firsts), len(places)), np.uint16)
        known = kernels.code_cells(scan.words, scan.ends, firsts, places, keys, table, examples, brought, codes)
        if known * len(places) > _MOST_COUNTS:
            return None
        if brought.min() < 0:
            places = places[brought >= 0]
            codes = np.ascontiguousarray(codes[:, brought >= 0])
        grid = Grid(places, codes.astype(np.uint8) if known <= 256 else codes, texts_of(scan.joined(examples[:known])))
        _ = grid.counts  # here, while the codes are in this core's cache
        return grid


def _cells_of(joined: bytes) -> Cells:
    return Cells(texts_of(joined))
