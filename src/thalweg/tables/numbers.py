"""Numbers as people write them: with decimal commas, thousands marks, and currency or per cent signs."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.spelling import MISSING

# No number is spelled like these, so among numbers they are missing whatever else is. The dots and the colon are
# how statistical programs and offices write it.
MARKS_AMONG_NUMBERS = ("", *MISSING, ".", "..", "...", "…", ":", "#DIV/0!", "#VALUE!", "#NUM!", "#NULL!", "#REF!")
_FOLDED_MARKS = frozenset(mark.casefold() for mark in MARKS_AMONG_NUMBERS)
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|CHF|EUR|USD|GBP|kr\.?|zł)"
_NUMBER = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+\u2212])?(?P<before>{_CURRENCY}\s?)?(?P<late_sign>[-\u2212])?"
    r"(?P<digits>[\d.,](?:[\d.,'\u2019\s]*[\d.,])?)(?P<exponent>[eE][-+]?\d{1,3})?"
    rf"(?P<after>\s?(?:%|{_CURRENCY}))?(?P<last_sign>-)?(?(bracket)\))"
)
_BOUND = re.compile(r"(?:[<>]=?|[≤≥])\s?(.+)|(.+)\+")
_WIDE_SIGNS = str.maketrans("\uff0e\uff0c\uff0d\uff05", ".,-%")  # as East Asian keyboards type them
_EXAMPLES = 1000  # cells from which to learn how a column is written


def _digits_with(decimal: str, thousands: str) -> re.Pattern[str]:
    gap = rf"[{thousands}'\u2019\s]"
    grouped = rf"[1-9]\d{{0,2}}(?:{gap}\d{{3}})+|[1-9]\d?(?:{gap}\d\d)+{gap}\d{{3}}"  # the second is Indian
    return re.compile(rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+")


_DIGITS = {".": _digits_with(".", ","), ",": _digits_with(",", ".")}


def is_mark(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().casefold() in _FOLDED_MARKS)


def readings(text: str) -> dict[str, float]:
    """The number that the text is with each decimal mark that fits it."""
    if not (found := _NUMBER.fullmatch((text if text.isascii() else text.translate(_WIDE_SIGNS)).strip())):
        return {}
    is_negative = found["bracket"] or found["late_sign"] or found["last_sign"] or found["sign"] in ("-", "\u2212")
    numbers = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(found["digits"]):
            plain = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(",", ".")
            size = float(plain + (found["exponent"] or ""))
            numbers[mark] = -size if is_negative else size
    return numbers


def is_number(cell: Any) -> bool:
    return bool(readings(cell)) if isinstance(cell, str) else type(cell) in (int, float)


def is_bound(text: str) -> bool:
    """Such as "<5" or "90+"."""
    found = _BOUND.fullmatch(text.strip())
    return found is not None and is_number(found[1] or found[2])


def are_versions(texts: Collection[str]) -> bool:
    """Or the numbers of sections: 3.1, 3.9 and 3.10 are all there, and nothing like 3.05."""
    stems = [text.removesuffix("10") for text in texts if text.endswith(".10")]
    counts_on = any(stem + "1" in texts and stem + "9" in texts and stem + "11" in texts for stem in stems)
    return counts_on and not any(re.search(r"\.0\d", text) for text in texts)


def marks_in_use(cells: Iterable[Any]) -> dict[str, str]:
    """The decimal marks that some cell can only be read with, each with such a cell."""
    shown: dict[str, str] = {}
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            marks = list(readings(cell))
            if len(marks) == 1:
                shown.setdefault(marks[0], cell)
    return shown


def is_doubtful(cell: Any) -> bool:
    """Such as "1.200", which is a different number with each decimal mark."""
    return isinstance(cell, str) and len(set(readings(cell).values())) > 1


def decimal_mark(cells: Sequence[Any], where: str) -> str | None:
    """The mark that a column's own cells show, if they do."""
    shown = marks_in_use(cells)
    if len(shown) > 1:
        raise InputError(
            f"{where} mixes decimal points and decimal commas: {shown['.']!r} and {shown[',']!r}. "
            "Correct them, or say which is meant with --decimal."
        )
    return next(iter(shown), None)


def as_numbers(cells: Sequence[Any], decimal: str) -> np.ndarray:
    """NaN where a cell is not a number."""

    def number(cell: Any) -> float:
        if not isinstance(cell, str):
            return math.nan if cell is None else float(cell)
        if decimal == "." and cell.isascii() and cell.removeprefix("-").replace(".", "", 1).isdigit():
            return float(cell)
        return readings(cell).get(decimal, math.nan)

    return np.array([number(cell) for cell in cells], float)


def written_like(numbers: Iterable[float], examples: Sequence[Any], decimal: str) -> list[str]:
    """As text with the signs, thousands marks and fixed decimals that most of a column's cells have."""
    matches = [_NUMBER.fullmatch(cell.strip()) for cell in examples[:_EXAMPLES] if isinstance(cell, str)]
    found = [match for match in matches if match and _DIGITS[decimal].fullmatch(match["digits"])]
    signs = Counter((match["before"] or "", match["after"] or "") for match in found)
    before, after = signs.most_common(1)[0][0] if signs else ("", "")
    parts = [match["digits"].partition(decimal) for match in found if not match["exponent"]]
    gaps = [gap for whole, _, _ in parts for gap in re.findall(r"\D", whole)]
    lengths = {len(fraction) for _, _, fraction in parts}
    least_decimals = min(lengths, default=0)

    def written(number: float) -> str:
        whole, _, fraction = np.format_float_positional(abs(number), trim="-").partition(".")
        whole = f"{int(whole):,}".replace(",", gaps[0] if gaps else "")
        fraction = fraction.ljust(least_decimals, "0")
        return f"{'-' if number < 0 else ''}{before}{whole}{decimal if fraction else ''}{fraction}{after}"

    return [written(number) for number in numbers]
