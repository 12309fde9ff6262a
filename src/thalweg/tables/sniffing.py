"""Working out from a text file's first lines what separates its cells, and whether its rows are lists."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from thalweg.tables.numbers import is_number
from thalweg.tables.scanning import BLANKS, NOTHING, Row, Scan
from thalweg.tables.spelling import folded

SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas are also written inside cells
_LINES = 60  # enough to judge by
_WORDS = 50  # of each line, likewise
_NUMBER = re.compile(r"[-+\d.]+(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_LEAST_AGREEMENT = 0.3  # of the lines; lists of one item have no separator
_MOST_WORDS_IN_A_PHRASE = 3  # names of places and the like seldom have more
_SHARE_OF_EQUAL_WIDTH = 0.8  # of the rows of a table of words; the others may be titles and notes
# Baskets vary in length, seldom list an item twice, and have items that come first in one and second in another.
_MOST_BASKETS_OF_ONE_LENGTH = 0.7
_MOST_BASKETS_WITH_REPEATS = 0.1
_FEWEST_ITEMS_IN_BOTH_PLACES = 0.25
_PAIRS_OF_BITS = 4  # "0,1" and its like may be two columns


def commonest(counts: Sequence[int]) -> tuple[int, float]:
    """The commonest count, a tie going to the later rows, and its share."""
    count, times = Counter(reversed(counts)).most_common(1)[0]
    return count, times / len(counts)


def find_separator(head: bytes) -> str:
    lines = [line.decode().strip() for line in head.splitlines()]
    if stated := re.fullmatch(r'"?sep=(.)"?', head.splitlines()[0].decode() if lines else ""):  # as Excel takes it
        return stated[1] if stated[1].isascii() and stated[1] != '"' else ","
    lines = [line for line in lines if line.strip(SEPARATORS + ' "')] or [""]
    body = lines[len(lines) // 3 :][-_LINES:]  # the first third may be titles
    separator = _separator_of_numbers(lines, body)
    if separator is not None:
        return separator

    def agreement(separator: str) -> float:
        """Above 1 if most rows get one number of cells; otherwise the share of lines that have the separator."""
        scan = Scan(head, separator)
        widths = np.diff(scan.firsts)[~scan.is_blank].tolist()
        width, share = commonest(widths[len(widths) // 3 :] or [0])
        return 1 + share if width > 1 and share > 0.5 else sum(separator in line for line in body) / len(body)

    agreements = {mark: agreement(mark) for mark in SEPARATORS if any(mark in line for line in body)}
    best = max(agreements, key=agreements.__getitem__, default=",")
    if agreements.get(best, 0) >= _LEAST_AGREEMENT:
        return best
    return BLANKS if _are_columns([line.split() for line in body]) else best


def _separator_of_numbers(lines: list[str], body: list[str]) -> str | None:
    """For a file of nothing but numbers, in the cases that counting separators would get wrong."""
    if not all(_NUMBER.fullmatch(word) for line in body for word in line.split(None, _WORDS)[:_WORDS]):
        return None
    if any(" " in line and "\t" not in line for line in body):
        return BLANKS
    are_equally_long = len(set(map(len, body))) == 1
    if are_equally_long and len(body[0]) > 1 and not "".join(body).strip("01"):
        return NOTHING
    has_one_name = len(lines) > 1 and "," not in lines[0] and not _NUMBER.fullmatch(lines[0])
    has_other_marks = any("\t" in line or "." in line for line in body)
    if has_one_name and _NUMBER.fullmatch(lines[1]) and len(set(body)) > _PAIRS_OF_BITS and not has_other_marks:
        return ";"  # under one name, "1,5" is a number and not two
    return None


def _are_columns(rows: list[list[str]]) -> bool:
    """Whether words make a table, and not one column of phrases such as "Las Vegas"."""
    width, share = commonest([len(words) for words in rows])
    whole = [words for words in rows if len(words) == width]
    if width < 2 or share < _SHARE_OF_EQUAL_WIDTH:
        return False
    has_numbers = any(all(is_number(words[column]) for words in whole[1:]) for column in range(min(width, _WORDS)))
    return width > _MOST_WORDS_IN_A_PHRASE or has_numbers


def looks_like_baskets(rows: Sequence[Row]) -> bool:
    """Lists of many lengths, none with a gap or a repeat, whose items turn up in any position."""
    lists = [row.filled for row in rows]
    has_gaps = any(row.cells[: len(items)] != items for row, items in zip(rows, lists, strict=True))
    if has_gaps or commonest([len(items) for items in lists])[1] > _MOST_BASKETS_OF_ONE_LENGTH:
        return False
    firsts = {folded(items[0]) for items in lists}
    seconds = [folded(items[1]) for items in lists if len(items) > 1]
    repeats = sum(len(set(items)) < len(items) for items in lists)
    if not seconds or repeats > _MOST_BASKETS_WITH_REPEATS * len(lists):
        return False
    return sum(item in firsts for item in seconds) >= _FEWEST_ITEMS_IN_BOTH_PLACES * len(seconds)
