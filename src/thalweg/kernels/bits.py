"""Rows of bits packed in 64-bit words: column d is bit d % 64 of word d // 64."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from thalweg.kernels.jit import inline, kernel, routine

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
def first_bits(count: int) -> np.uint64:
    """A word whose lowest 1 to 64 bits are set."""
    return ~np.uint64(0) >> np.uint64(64 - count)


@inline
def bits_from(words: np.ndarray, position: int) -> np.uint64:
    """The bits of a packed row from `position` to the end of their word."""
    return words[position >> 6] >> np.uint64(position & 63)


@routine
def _transpose(block: np.ndarray) -> None:
    """Transpose 64 x 64 bits in place, by swapping ever smaller squares."""
    half, low = 32, np.uint64(0xFFFFFFFF)
    while half:
        shift = np.uint64(half)
        for pair in range(32):
            k = np.uint64(pair + (pair & -half))
            swap = ((block[k] >> shift) ^ block[k + shift]) & low
            block[k] ^= swap << shift
            block[k + shift] ^= swap
        half >>= 1
        low ^= low << np.uint64(half)


@routine
def gather_columns(bits: np.ndarray, rows: np.ndarray, masks: np.ndarray) -> None:
    """For up to 64 rows, set bit r of masks[d] to column d of rows[r]."""
    for word in range(bits.shape[1]):
        for r in range(64):
            masks[64 * word + r] = bits[rows[r], word] if r < len(rows) else np.uint64(0)
        _transpose(masks[64 * word :])


@kernel
def reorder_columns(bits: np.ndarray, order: np.ndarray, scratch: np.ndarray, out: np.ndarray) -> None:
    """Column i of `out` becomes column order[i] of `bits`. `scratch` holds two words per bit of a row."""
    before, after = scratch[0], scratch[1]
    for first in range(0, len(bits), 64):
        count = min(64, len(bits) - first)
        for word in range(bits.shape[1]):
            for r in range(count):
                before[64 * word + r] = bits[first + r, word]
            _transpose(before[64 * word :])
        for d in range(len(after)):
            after[d] = before[order[d]] if d < len(order) else np.uint64(0)
        for word in range(bits.shape[1]):
            _transpose(after[64 * word :])
            for r in range(count):
                out[first + r, word] = after[64 * word + r]
