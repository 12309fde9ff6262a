"""Rows of bits packed in 64-bit words: column d is bit d % 64 of word d // 64."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from thalweg.kernels.jit import inline, routine

ONE = np.uint64(1)
_ROWS_AT_ONCE = 8192  # bounds the temporary copy


def words_for(columns: int) -> int:
    return -(-columns // 64)


def pack_rows(rows: np.ndarray) -> np.ndarray:
    """Pack a matrix of zeros and ones."""
    packed = np.zeros((len(rows), 8 * words_for(rows.shape[1])), np.uint8)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        block = np.packbits(rows[start : start + _ROWS_AT_ONCE], axis=1, bitorder="little")
        packed[start : start + len(block), : block.shape[1]] = block
    return packed.view(np.uint64)


def unpack_rows(packed: np.ndarray, columns: int) -> np.ndarray:
    return np.unpackbits(packed.view(np.uint8), axis=1, count=columns, bitorder="little")


@inline
def pop_lowest(word: np.uint64) -> tuple[int, np.uint64]:
    """The position of the lowest set bit, and the word without it."""
    return np.int64(trailing_zeros(word)), word & (word - ONE)  # type: ignore[return-value]


@inline
def bits_from(words: np.ndarray, position: int) -> np.uint64:
    """The bits of a packed row from `position` to the end of their word."""
    return words[position >> 6] >> np.uint64(position & 63)


@routine
def gather_columns(bits: np.ndarray, rows: np.ndarray, masks: np.ndarray) -> None:
    """For up to 64 rows, set bit r of masks[d] to column d of rows[r]: a transposition, 64 columns at a time."""
    for word in range(bits.shape[1]):
        block = masks[64 * word : 64 * word + 64]
        for r in range(64):
            block[r] = bits[rows[r], word] if r < len(rows) else np.uint64(0)
        half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
        while half:
            for pair in range(32):
                k = np.uint64(pair) + (np.uint64(pair) & ~(half - ONE))
                swap = ((block[k] >> half) ^ block[k + half]) & low
                block[k] ^= swap << half
                block[k + half] ^= swap
            half >>= ONE
            low ^= low << half
