"""The ways in which one value is spelled."""

import re
import unicodedata
from functools import lru_cache
from typing import Any

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "<NA>")  # and an empty cell
YES = ("1", "yes", "y", "true", "t")
NO = ("0", "no", "n", "false", "f")
# A spreadsheet would run a cell that starts so, unless it is only a number or a sign.
FORMULA = r"'* *[-=+@\t\r]"
HARMLESS = r" *([-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+=@]) *"
_LONGEST_SYMBOL = 6  # characters; longer ones are names, such as "McDonald"
_ESCAPED = re.compile("'" + FORMULA)
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})([.,](0{0,2}|0{4,}))?|-?0[.,]000")  # "1.000" may be a thousand
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+[eE][-+]?|[eE][-+])\d{1,3}")  # but not "1E1", which may be a well of a plate


def escaped(text: str) -> str:
    """With a quote mark in front if a spreadsheet would run it."""
    return "'" + text if re.match(FORMULA, text) and not re.fullmatch(HARMLESS, text) else text


def unescaped(text: str) -> str:
    return text[1:] if _ESCAPED.match(text) else text


@lru_cache(maxsize=1 << 16, typed=True)
def spelling(cell: Any) -> str:
    """One text for the evident respellings of a value: 1, 1.0, " 1" and "1,0" are "1". But 3.10 is not 3.1."""
    if cell is None:
        return ""
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**53 else f"{cell:.15g}"
    text = " ".join(unicodedata.normalize("NFC", str(cell)).replace("\x1a", "").split())
    if _WHOLE.fullmatch(text) or _SCIENTIFIC.fullmatch(text):
        return spelling(float(text.replace(",", ".")))
    return text


@lru_cache(maxsize=1 << 16, typed=True)
def folded(cell: Any) -> str:
    """Without letter case, letter width, or a full stop after a word."""
    return re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", spelling(cell)).casefold())


def folded_name(name: Any) -> str:
    return re.sub(r"[-_ .]+", " ", folded(name))


def words_of(name: str) -> str:
    """A column's name as plain words: "RecipientEmail" and "recipient_email" are "recipient email"."""
    return " ".join(
        re.findall(r"[^\W\d_]+|\d+|#", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name))
    ).casefold()


def merged_spellings(cells: list[Any]) -> list[str]:
    """For each cell, the `spelling` of the first that is evidently the same value.

    Letter case is passed over in words, such as "Red" and "RED", unless the column shows that case matters in it.
    """
    texts = list(map(spelling, cells))
    groups: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        groups.setdefault(folded(text), []).append(text)
    variants = [group for group in groups.values() if len(group) > 1 and _is_a_word(group[0])]
    if any(_case_matters(text) for group in variants for text in group):
        return texts
    firsts = {text: group[0] for group in variants for text in group}
    return [firsts.get(text, text) for text in texts]


def _is_a_word(text: str) -> bool:
    """And not a short code such as "Aa", or a genotype such as "AABB"."""
    return folded(text) == "no" or (len(text) > 2 and not re.fullmatch(r"(?:(.)\1++)++", folded(text)))


def _case_matters(text: str) -> bool:
    """In a short symbol with a capital inside it, such as "mPa" or "AaBb"."""
    return len(text) <= _LONGEST_SYMBOL and text not in (text.lower(), text.upper(), text.title(), text.capitalize())
