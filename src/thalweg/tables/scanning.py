"""The one parser of delimited text."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thalweg.kernels import text as kernels
from thalweg.tables.spelling import unescaped

# As separators: any run of blanks; digits with nothing between them.
BLANKS = " "
NOTHING = ""
_QUOTED = re.compile(r' *"([^"]*(?:""[^"]*)*)" *')
_UNEVEN_BLANKS = (b"  ", b"\t", b" \n", b"\n ", b" \r")


class Row(NamedTuple):
    line: int
    cells: list[str]  # without the blanks around them
    follows_gap: bool = False  # whether a blank row stands above it

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def regular(text: bytes, separator: str) -> bytes:
    """With exactly one character between cells."""
    if separator == NOTHING:
        return re.sub(rb"(?m)^[01]+(?=\s*$)", lambda digits: ",".join(digits[0].decode()).encode(), text)
    if separator == BLANKS and (text.startswith(b" ") or any(odd in text for odd in _UNEVEN_BLANKS)):
        return b"".join(b" ".join(line.split()) + b"\n" for line in text.splitlines())
    return text


def texts_of(joined: bytes) -> list[str | None]:
    """Of cells from `Scan.joined`."""
    texts = joined.replace(b"\r\0", b"\0").decode().split("\0")[:-1]
    if b'"' in joined or b"'" in joined:
        texts = [_unquoted(text) for text in texts]
    return [text or None for text in texts]


def _unquoted(text: str) -> str:
    if '"' in text and (found := _QUOTED.fullmatch(text)):
        text = found[1].replace('""', '"')
    return unescaped(text)


class Scan:
    """The whole rows at the start of some `regular` text."""

    def __init__(self, text: bytes, separator: str, first_line: int = 1) -> None:
        self._padded = text + bytes(8)  # so that a word can be loaded from any position
        self.text = np.frombuffer(self._padded, np.uint8, len(text))
        self.words = np.ndarray(len(text), "<u8", self._padded, strides=(1,))
        self.ends, firsts, lines = (np.empty(len(text) + 2, np.int32) for _ in range(3))
        self.count = kernels.find_cells(self.text, ord(separator or ","), self.ends, firsts, lines)
        self.firsts = firsts[: self.count + 1].copy()
        self.lines = first_line + lines[: self.count + 1].astype(np.int64)

    def start_of(self, row: int) -> int:
        return int(self.ends[self.firsts[row] - 1]) + 1

    def text_of(self, row: int) -> bytes:
        """With its line's end."""
        return self._padded[self.start_of(row) : self.start_of(row + 1)]

    def rows_equal_to(self, text: bytes) -> list[int]:
        """One word of each row rules out nearly all of them."""
        starts = self.ends[self.firsts[:-1] - 1] + 1
        mask = np.uint64((1 << 8 * len(text[:8])) - 1)
        alike = np.flatnonzero(self.words[starts] & mask == np.uint64(int.from_bytes(text[:8], "little")))
        return [row for row in alike.tolist() if self.text_of(row) == text]

    @cached_property
    def filled_spans(self) -> np.ndarray:
        spans = np.empty((self.count, 2), np.int32)
        kernels.find_filled(self.text, self.ends, self.firsts, spans)
        return spans

    @cached_property
    def is_blank(self) -> np.ndarray:
        return self.filled_spans[:, 0] == self.filled_spans[:, 1]

    def joined(self, cells: np.ndarray) -> bytes:
        cells = cells.astype(np.int64)
        out = np.empty(int((self.ends[cells] - self.ends[cells - 1]).sum()), np.uint8)
        kernels.copy_cells(self.text, self.ends, cells, out)
        return out.tobytes()

    def rows(self, start: int = 0) -> list[Row]:
        """Those from `start` on that are not blank."""
        firsts = (self.firsts - self.firsts[start]).tolist()
        texts = texts_of(self.joined(np.arange(self.firsts[start], self.firsts[-1])))
        cells = [text.strip().strip("\x1a") if text else "" for text in texts]
        is_blank = self.is_blank.tolist()
        lines = self.lines.tolist()
        return [
            Row(lines[row], cells[firsts[row] : firsts[row + 1]], row > 0 and is_blank[row - 1])
            for row in range(start, self.count)
            if not is_blank[row]
        ]


def split_rows(text: bytes, separator: str, first_line: int = 1) -> list[Row]:
    return Scan(regular(text, separator), separator, first_line).rows()
