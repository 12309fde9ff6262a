"""Delimited text: where its cells lie, and what they hold.

A cell is known by its number. It runs from just after ends[cell - 1] up to ends[cell], where its separator or line
end stands. Entry 0 of `ends` is a stand-in, so that the first cell needs no special case.
"""

import numpy as np

from thalweg.kernels.bits import ONE, first_bits, mixed
from thalweg.kernels.runtime.jit import inline, kernel

TABLE_BITS = 14  # of the hash table of values, which is then at most a quarter full
MOST_VALUES = 4000
_MOST_VALUES_OF_A_COLUMN = 250  # a column that brings more would crowd out the others
_MOST_WHOLE_DIGITS = 15  # a longer whole number may not fit a float, and is likely a code
_MOST_MANTISSA_DIGITS = 18  # that fit a 64-bit integer
_LARGEST_POWER = 300
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_LARGEST_POWER + 1)])
_FEED, _RETURN, _SPACE, _TAB, _QUOTE, _END_OF_FILE = b'\n\r \t"\x1a'
_ZERO, _POINT, _MINUS, _PLUS, _SMALL_E, _CAPITAL_E = b"0.-+eE"


@inline
def _opens_cell(text: np.ndarray, at: int, previous_end: int) -> bool:
    at -= 1
    while at > previous_end and text[at] == _SPACE:
        at -= 1
    return at == previous_end


@inline
def _closing_quote(text: np.ndarray, at: int, separator: int) -> int:
    """Where the quote that opens at `at` is closed; `at` if it is only a character; -1 if the text ends first."""
    close = at + 1
    while close + 1 < len(text) and not (text[close] == _QUOTE and text[close + 1] != _QUOTE):
        close += 2 if text[close] == _QUOTE else 1
    if close + 1 >= len(text):
        return -1
    after = close + 1
    while after + 1 < len(text) and text[after] == _SPACE and separator != _SPACE:
        after += 1
    ends_cell = text[after] == separator or text[after] == _FEED or text[after] == _RETURN
    return close if ends_cell else at


@kernel
def find_cells(text: np.ndarray, separator: int, ends: np.ndarray, firsts: np.ndarray, lines: np.ndarray) -> int:
    """Return how many whole rows there are. Row r starts at the cell firsts[r], after lines[r] lines of the text."""
    ends[0], firsts[0], lines[0] = -1, 1, 0
    cell, rows, line, at = 1, 0, 0, 0
    while at < len(text):
        byte = text[np.uint64(at)]
        ends[np.uint64(cell)] = at
        cell += byte == separator  # without a branch, which cells of uneven length would defeat
        if byte <= _QUOTE:
            if byte == _QUOTE and _opens_cell(text, at, ends[cell - 1]):
                close = _closing_quote(text, at, separator)
                if close < 0:
                    break
                for inside in range(at, close):
                    line += text[inside] == _FEED
                at = close
            elif byte == _FEED or (byte == _RETURN and at + 1 < len(text) and text[at + 1] != _FEED):
                cell += 1
                rows += 1
                line += 1
                firsts[rows], lines[rows] = cell, line
        at += 1
    return rows


@inline
def _is_padding(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _QUOTE) | (byte == _RETURN) | (byte == _TAB) | (byte == _END_OF_FILE)


@inline
def _trimmed(text: np.ndarray, ends: np.ndarray, cell: int) -> tuple[int, int]:
    start, stop = np.int64(ends[np.uint64(cell - 1)] + 1), np.int64(ends[np.uint64(cell)])
    while start < stop and text[np.uint64(start)] <= _QUOTE and _is_padding(text[start]):
        start += 1
    while start < stop and text[np.uint64(stop - 1)] <= _QUOTE and _is_padding(text[stop - 1]):
        stop -= 1
    return start, stop  # type: ignore[return-value]


@inline
def _is_empty(text: np.ndarray, ends: np.ndarray, cell: int) -> bool:
    start, stop = _trimmed(text, ends, cell)
    return start == stop


@kernel
def find_filled(text: np.ndarray, ends: np.ndarray, firsts: np.ndarray, spans: np.ndarray) -> None:
    """For each row, the column of its first filled cell, and the one after its last. They are equal in a blank row."""
    for row in range(len(spans)):
        start, stop = firsts[row], firsts[row + 1]
        while start < stop and _is_empty(text, ends, start):
            start += 1
        while start < stop and _is_empty(text, ends, stop - 1):
            stop -= 1
        spans[row, 0], spans[row, 1] = start - firsts[row], stop - firsts[row]


@kernel
def copy_cells(text: np.ndarray, ends: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    """The cells as they are written, each followed by a zero byte."""
    size = 0
    for cell in cells:
        for at in range(ends[cell - 1] + 1, ends[cell]):
            out[size] = text[at]
            size += 1
        out[size] = 0
        size += 1


@inline
def _key(words: np.ndarray, start: int, stop: int) -> np.uint64:
    """Up to seven bytes are their own key, and longer text is hashed. words[i] is the eight bytes from position i."""
    key = np.uint64(0)
    while stop - start >= 8:
        key = mixed(key ^ words[np.uint64(start)]) | ONE << np.uint64(63)
        start += 8
    return key ^ (words[np.uint64(start)] & (first_bits(8 * (stop - start) + 1) >> ONE))


@kernel
def code_cells(
    words: np.ndarray, ends: np.ndarray, firsts: np.ndarray, columns: np.ndarray, keys: np.ndarray, table: np.ndarray,
    examples: np.ndarray, brought: np.ndarray, codes: np.ndarray,
) -> int:  # fmt: skip
    """Give each distinct text in `columns` a code, and return how many there are.

    `keys` and `table` are the hash table, and examples[code] is a cell that has the text. `brought` counts the codes
    that each column began; it ends negative for a column that has too many, and whose codes are then of no use.
    """
    known = 0
    for row in range(len(firsts)):
        for i in range(len(columns)):
            cell = np.uint64(firsts[row] + columns[i])
            key = _key(words, ends[cell - ONE] + 1, ends[cell])
            slot = key * _SPREAD >> np.uint64(64 - TABLE_BITS)
            while keys[slot] != key and table[slot] >= 0:
                slot = (slot + ONE) & np.uint64((1 << TABLE_BITS) - 1)
            if table[slot] < 0:
                if known == MOST_VALUES or not 0 <= brought[i] < _MOST_VALUES_OF_A_COLUMN:
                    brought[i], codes[row, i] = -1, 0
                    continue
                keys[slot], table[slot], examples[known] = key, known, cell
                known += 1
                brought[i] += 1
            codes[row, i] = table[slot]
    return known


@inline
def _is_digit(byte: int) -> bool:
    return np.uint8(byte - _ZERO) < 10  # type: ignore[return-value]


@inline
def _exponent(text: np.ndarray, at: int, stop: int) -> int:
    """Of text such as "e-05"; past `_LARGEST_POWER` if it is anything else."""
    wrong = 10 * _LARGEST_POWER
    if (text[at] != _SMALL_E and text[at] != _CAPITAL_E) or not 2 < stop - at < 6:
        return wrong
    if text[at + 1] != _MINUS and text[at + 1] != _PLUS:  # "1E1" may be a well of a plate
        return wrong
    power = 0
    for position in range(at + 2, stop):
        if not _is_digit(text[position]):
            return wrong
        power = 10 * power + text[position] - _ZERO
    return -power if text[at + 1] == _MINUS else power


@inline
def _plain_number(text: np.ndarray, at: int, stop: int, has_points: bool) -> float:
    """NaN unless the text can only be this number. A long fraction may be off in its last bit."""
    is_negative = text[np.uint64(at)] == _MINUS
    at += is_negative
    first, mantissa, power = at, 0, 0
    while _is_digit(text[np.uint64(at)]):
        mantissa = 10 * mantissa + text[np.uint64(at)] - _ZERO
        at += 1
    digits = at - first
    if not 0 < digits <= _MOST_WHOLE_DIGITS or (digits > 1 and text[first] == _ZERO):
        return np.nan
    if has_points and text[np.uint64(at)] == _POINT:
        at += 1
        while _is_digit(text[np.uint64(at)]):
            if mantissa < 10 ** (_MOST_MANTISSA_DIGITS - 1):
                mantissa = 10 * mantissa + text[np.uint64(at)] - _ZERO
                power -= 1
            at += 1
    if at < stop:
        power += _exponent(text, at, stop)
    if abs(power) > _LARGEST_POWER or at > stop:
        return np.nan
    size = mantissa / _POWERS_OF_TEN[-power] if power <= 0 else mantissa * _POWERS_OF_TEN[power]
    return size * (1 - 2 * is_negative)


@kernel
def parse_numbers(
    text: np.ndarray, words: np.ndarray, ends: np.ndarray, firsts: np.ndarray, columns: np.ndarray, marks: np.ndarray,
    has_points: bool, is_plain: np.ndarray, numbers: np.ndarray,
) -> None:  # fmt: skip
    """A cell whose key is among `marks` is NaN. Any other that is not a plain number clears its column's `is_plain`."""
    for row in range(len(firsts)):
        for i in range(len(columns)):
            start, stop = _trimmed(text, ends, firsts[row] + columns[i])
            numbers[row, i] = number = _plain_number(text, start, stop, has_points)
            if np.isnan(number):
                key, is_mark = _key(words, start, stop), False
                for mark in marks:
                    is_mark |= mark == key
                is_plain[i] &= is_mark
