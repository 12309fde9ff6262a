"""Rows of bits packed in 64-bit words: column d is bit d % 64 of word d // 64."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from thalweg.kernels.runtime.jit import inline, kernel, routine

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


def transposed(bits: np.ndarray, columns: int) -> np.ndarray:
    """Packed rows as packed columns, or the other way."""
    out = np.empty((columns, words_for(len(bits))), np.uint64)
    _transpose_all(np.require(bits, requirements=["C", "W"]), np.empty(64, np.uint64), out)
    return out


@kernel
def _transpose_all(bits: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for group in range(out.shape[1]):
        for word in range(bits.shape[1]):
            for r in range(64):
                block[r] = bits[64 * group + r, word] if 64 * group + r < len(bits) else np.uint64(0)
            _transpose(block)
            for d in range(min(64, len(out) - 64 * word)):
                out[64 * word + d, group] = block[d]


@kernel
def pack_digits(lines: np.ndarray, separator: int, out: np.ndarray) -> bool:
    """Pack lines of text such as "0,1,1", or "011" if `separator` is 0. False if any is not of that form."""
    stride = 2 if separator else 1
    count = lines.shape[1] // 2 if separator else lines.shape[1] - 1
    for r in range(len(lines)):
        line, wrong = lines[r], lines[r, -1] ^ ord("\n")
        for word in range(out.shape[1]):
            packed = np.uint64(0)
            for d in range(64 * word, min(count, 64 * word + 64)):
                digit = line[np.uint64(stride * d)] ^ ord("0")
                packed |= np.uint64(digit) << np.uint64(d & 63)
                wrong |= digit >> 1
            out[r, word] = packed
        for d in range(count - 1 if separator else 0):
            wrong |= line[np.uint64(2 * d + 1)] ^ separator
        if wrong:
            return False
    return True


@inline
def mixed(z: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def hash_rows(bits: np.ndarray, missing: np.ndarray, out: np.ndarray) -> None:
    """Model files rely on these numbers, to say which network did not see a row. `missing` may have no rows."""
    for r in range(len(bits)):
        state = ONE
        for word in range(bits.shape[1]):
            state = mixed(mixed(state + bits[r, word]) + (missing[r, word] if len(missing) else np.uint64(0)))
        out[r] = state


@kernel
def set_levels(bits: np.ndarray, rows: np.ndarray, starts: np.ndarray, widths: np.ndarray, levels: np.ndarray) -> None:
    """In each of `rows`, give the variable that lies at its start and width a level."""
    for i in range(len(rows)):
        for d in range(starts[i], starts[i] + widths[i]):
            bit = ONE << np.uint64(d & 63)
            word = bits[rows[i], d >> 6]
            bits[rows[i], d >> 6] = word | bit if d - starts[i] + 1 == levels[i] else word & ~bit


@kernel
def tally_levels(
    bits: np.ndarray,
    weights: np.ndarray,
    firsts: np.ndarray,
    lasts: np.ndarray,
    starts: np.ndarray,
    widths: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each variable in turn, add the weights of the rows from its first to its last to the level that they hold."""
    slot = 0
    for i in range(len(starts)):
        for r in range(firsts[i], lasts[i]):
            level = np.int64(0)
            for d in range(widths[i]):
                level += (d + 1) * np.int64(bits_from(bits[r], starts[i] + d) & ONE)
            out[slot + level] += weights[r]
        slot += widths[i] + 1
