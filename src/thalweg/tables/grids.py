"""Blocks in which most columns draw on one small vocabulary, so that no step need go column by column."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from thalweg.kernels.text import TABLE_BITS, code_cells, count_codes

_MOST_VALUES, _MOST_COUNTS = 4000, 20_000_000


@dataclass
class Grid:
    values: list[str | None]
    codes: np.ndarray  # (rows, columns)
    others: dict[int, Any] = field(default_factory=dict)  # the `Cells` of the columns that have many values

    @cached_property
    def counts(self) -> np.ndarray:
        """(columns, values)."""
        counts = np.zeros((self.codes.shape[1], len(self.values)), np.int32)
        count_codes(self.codes, counts)
        counts[list(self.others)] = 0
        return counts

    def column(self, number: int) -> tuple[list[str | None], np.ndarray]:
        """With only its own values."""
        is_there = self.counts[number] > 0
        codes = (np.cumsum(is_there) - 1).astype(self.codes.dtype).take(self.codes[:, number])
        return [self.values[code] for code in np.flatnonzero(is_there)], codes


class Vocabulary:
    """The values of one file's `wanted` columns. Their codes hold from chunk to chunk."""

    def __init__(self, wanted: np.ndarray, separator: str) -> None:
        self.wanted, self._separator, self._values = wanted, ord(separator), list[str | None]()
        self._keys, self._numbers = np.zeros(1 << TABLE_BITS, np.uint64), np.full(1 << TABLE_BITS, -1, np.int16)
        self._spans = np.empty((min(_MOST_VALUES, _MOST_COUNTS // len(wanted)), 2), np.int64)

    def grid(self, chunk: bytes, rows: int) -> Grid | None:
        """None if a line is of another width, or a quote mark does more than enclose a cell."""
        words = np.ndarray(len(chunk), "<u8", chunk + bytes(8), strides=(1,))
        codes, before = np.zeros((rows, len(self.wanted)), np.uint16), len(self._values)
        table = self._keys.copy(), self._numbers.copy()
        known = code_cells(words, len(chunk), self._separator, self.wanted, *table, self._spans, before, codes)
        texts = [chunk[start:stop].decode() for start, stop in self._spans[before : max(0, known)].tolist()]
        texts = [text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text for text in texts]
        if known < 0 or any('"' in text for text in texts):
            return None
        self._values, (self._keys, self._numbers) = [*self._values, *(text or None for text in texts)], table
        return Grid(self._values, codes.astype(np.uint8) if known <= 256 else codes)
