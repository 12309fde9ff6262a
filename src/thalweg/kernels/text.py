"""Text whose cells repeat, as codes into one vocabulary; and codes as packed rows."""

import numpy as np

from thalweg.kernels.bits import ONE, mixed, pop_lowest
from thalweg.kernels.runtime.jit import inline, kernel

_EACH_BYTE, _TOP_BITS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
TABLE_BITS = 14
UNASKED = -3  # in place of a level


@inline
def _marks(word: np.uint64, byte: int) -> np.uint64:
    """Its lowest set bit is in the first byte of `word` that equals `byte`."""
    differences = word ^ (_EACH_BYTE * np.uint64(byte))
    return (differences - _EACH_BYTE) & ~differences & _TOP_BITS


@inline
def _ends(word: np.uint64, separator: int) -> np.uint64:
    return _marks(word, separator) | _marks(word, 10)  # a line feed


@kernel
def code_cells(
    words: np.ndarray, size: int, separator: int, wanted: np.ndarray, keys: np.ndarray, numbers: np.ndarray,
    spans: np.ndarray, known: int, codes: np.ndarray,
) -> int:  # fmt: skip
    """Fill `codes` for the `wanted` columns, and return how many values are now known.

    words[i] is the eight bytes from position i on. `keys` and `numbers` are a hash table of the values, and a new one's
    place in the text goes to `spans`. Returns -1 if a line is not of the full width, or if there are too many values.
    """
    at, width = np.uint64(0), codes.shape[1]
    for r in range(len(codes)):
        for c in range(width):
            if at >= size:
                return -1
            start, key = at, np.uint64(0)
            ends = _ends(words[at], separator)
            while not ends:
                key, at = mixed(key ^ words[at]) | ONE << np.uint64(63), at + np.uint64(8)
                ends = _ends(words[at], separator)
            word, bits = words[at], np.uint64(pop_lowest(ends)[0] - 7)
            key ^= word & ((ONE << bits) - ONE)  # up to seven bytes are their own key
            at += (bits >> np.uint64(3)) + ONE
            if ((word >> bits) & np.uint64(255) == ord("\n")) != (c == width - 1):
                return -1
            if wanted[c]:
                slot = key * _SPREAD >> np.uint64(64 - TABLE_BITS)
                while keys[slot] != key and numbers[slot] >= 0:
                    slot = (slot + ONE) & np.uint64((1 << TABLE_BITS) - 1)
                if numbers[slot] < 0:
                    if known == len(spans):
                        return -1
                    keys[slot], numbers[slot], spans[known, 0], spans[known, 1] = key, known, start, at - ONE
                    known += 1
                codes[r, c] = numbers[slot]
    return known


@kernel
def count_codes(codes: np.ndarray, counts: np.ndarray) -> None:
    for r in range(len(codes)):
        for c in range(codes.shape[1]):
            counts[c, codes[r, c]] += 1


@kernel
def pack_codes(
    codes: np.ndarray, places: np.ndarray, levels: np.ndarray, starts: np.ndarray, widths: np.ndarray, bits: np.ndarray
) -> None:
    """Give variable i the level levels[i, code] of the code in column places[i]. With `widths`, mark those below 0."""
    for r in range(len(codes)):
        for i in range(len(places)):
            level = levels[i, codes[r, np.uint64(places[i])]]
            for step in range(widths[i] if len(widths) else 1):
                d = np.uint64(starts[i] + (step if len(widths) else max(0, level - 1)))
                is_set = level < 0 if len(widths) else level > 0
                bits[r, d >> np.uint64(6)] |= np.uint64(is_set) << (d & np.uint64(63))
