"""From codes and numbers to levels, and from levels to packed rows. Every matrix has a row for each row of a table."""

import numpy as np

from thalweg.kernels.runtime.jit import kernel

ABSENT, UNSEEN = -1, -2  # in place of a level
EDGE_SLOTS = 32  # a power of two, for a search without branches


@kernel
def count_codes(codes: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(codes)):
        for i in range(codes.shape[1]):
            counts[i, codes[row, i]] += 1


@kernel
def look_up(codes: np.ndarray, sources: np.ndarray, table: np.ndarray, targets: np.ndarray, levels: np.ndarray) -> None:
    """Column targets[i] of `levels` becomes table[i] at the codes in column sources[i]."""
    for row in range(len(codes)):
        for i in range(len(sources)):
            levels[row, np.uint64(targets[i])] = table[i, codes[row, np.uint64(sources[i])]]


@kernel
def find_intervals(numbers: np.ndarray, edges: np.ndarray, codes: np.ndarray) -> None:
    """How many of its column's edges lie below each number, or `EDGE_SLOTS` for NaN. Spare edges are infinite."""
    for row in range(len(numbers)):
        for i in range(numbers.shape[1]):
            number, below = numbers[row, i], np.uint64(0)
            for stride in (16, 8, 4, 2, 1):
                below += np.uint64(stride) * np.uint64(edges[i, below + np.uint64(stride - 1)] < number)
            codes[row, i] = below + np.uint64(EDGE_SLOTS) * np.uint64(np.isnan(number))


@kernel
def pack_levels(levels: np.ndarray, starts: np.ndarray, widths: np.ndarray, bits: np.ndarray, holes: np.ndarray) -> int:
    """Set each level's bit or, if it is negative, its variable's bits in `holes`. Returns the lowest level, or 0."""
    lowest = 0
    for row in range(len(levels)):
        word, ones, gaps = np.uint64(0), np.uint64(0), np.uint64(0)
        for i in range(len(starts)):
            level = levels[row, i]
            lowest = min(lowest, level)
            bit = np.uint64(starts[i] + max(0, level - 1))
            if bit >> np.uint64(6) != word:  # the bits of one word gather in registers
                bits[row, word] |= ones
                holes[row, word] |= gaps
                word, ones, gaps = bit >> np.uint64(6), np.uint64(0), np.uint64(0)
            ones |= np.uint64(level > 0) << (bit & np.uint64(63))
            gaps |= np.uint64(level < 0) << (bit & np.uint64(63))
            if widths[i] > 1 and level < 0:
                for later in range(starts[i] + 1, starts[i] + widths[i]):
                    holes[row, later >> 6] |= np.uint64(1) << np.uint64(later & 63)
        bits[row, word] |= ones
        holes[row, word] |= gaps
    return lowest


@kernel
def add_extremes(numbers: np.ndarray, least: np.ndarray, greatest: np.ndarray, missing: np.ndarray) -> None:
    for row in range(len(numbers)):
        for i in range(numbers.shape[1]):
            number = numbers[row, i]
            least[i] = number if number < least[i] else least[i]
            greatest[i] = number if number > greatest[i] else greatest[i]
            missing[i] += number != number
