"""What a cell means, however it is spelled."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.core.errors import InputError

if TYPE_CHECKING:
    import polars as pl

MISSING = ("?", "NA", "N/A", "#N/A", "NaN", "null", "<NA>")  # and an empty cell
YES, NO = ("1", "yes", "y", "true", "t"), ("0", "no", "n", "false", "f")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts so
NAME_OF_AN_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row|no\.?|nr\.?|#|unnamed: 0)$)|[a-z]I[dD]$")
NAME_OF_A_CODE = re.compile(r"(?i)(^|[\W_])(zip|(zip|post|postal|area)[\W_]?code)$|^(tele)?phone$")
CODE = re.compile(r"0\d+|\+\d{7,}")  # such as a postcode or a telephone number
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_SIGNS = r"[\s'$€£%]"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_DECIMAL_POINT = r"^[-+]?(\d{1,3}(,\d{3}){2,}|[\d,]*\.(\d{1,2}|\d{4,})|\d+(,\d{3})+\.\d+)$"
_DECIMAL_COMMA = r"^[-+]?([\d.]*,\d+([eE][-+]?\d+)?|\d{1,3}(\.\d{3}){2,})$"


def unescaped(text: str) -> str:
    """Without the mark that keeps a spreadsheet from running it."""
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


@lru_cache(maxsize=1 << 16, typed=True)
def spelling(cell: Any) -> str:
    """One text for all the ways to write a value, letter case aside: 1, 1.0, " 1" and "1,0" are "1"."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    text = unescaped(" ".join(unicodedata.normalize("NFC", str(cell)).split()))
    if not is_number(text) or re.match(_MAYBE_THOUSANDS, text) or re.fullmatch(r"0\d+|\d{16,}", text):
        return text  # a code such as 007 is not the number 7
    return f"{float(text.replace(',', '.')) + 0.0:.15g}"


@lru_cache(maxsize=1 << 16, typed=True)
def folded(cell: Any) -> str:
    """Without letter case, letter width, or a full stop after a word."""
    return re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", spelling(cell)).casefold())


def loosely(cell: Any) -> str:
    """Also without the leading zeros that a spreadsheet or pandas takes off a code."""
    return re.sub(r"^0+(?=\d+$)", "", folded(cell))


def folded_name(name: Any) -> str:
    return re.sub(r"[-_ .]+", " ", folded(name))


def as_numbers(cells: "pl.Series", decimal: str | None, where: str) -> np.ndarray:
    """NaN where a cell is not a number. Thousands marks, decimal commas, currency and per cent signs are read."""
    import polars as pl

    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).to_numpy()
    cells = cells.cast(pl.String)
    numbers = cells.cast(pl.Float64, strict=False)
    if numbers.null_count() > cells.null_count() or decimal == ",":
        text = cells.str.replace_all(_SIGNS, "").str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", "-${1}")
        text = text.str.replace(r"^([\d.,]+)-$", "-${1}")
        decimal = decimal or _decimal_mark(text, where)
        plain = text.str.replace_all("," if decimal == "." else ".", "", literal=True).str.replace(",", ".")
        numbers = plain.cast(pl.Float64, strict=False)
    elif decimal is None and 100 <= (numbers.head(1000).max() or 0) < 1000:  # type: ignore[operator]
        _refuse_doubtful_points(cells.head(1000), where)
    return numbers.to_numpy()


def _refuse_doubtful_points(text: "pl.Series", where: str) -> None:
    """Such as 950 beside 1.200 and 13.050, which would be put in the wrong order."""
    pointed = text.filter(text.str.contains(".", literal=True))
    if len(pointed) >= 10 and pointed.str.contains(_MAYBE_THOUSANDS.replace(",\\d", r"\.\d")).all():
        whole = text.filter(text.str.contains(r"^\d+$")).str.len_chars()
        if whole.max() == 3:
            raise _doubt(pointed[0], where)


def _doubt(cell: str, where: str) -> InputError:
    return InputError(
        f"{where} has {cell!r}, whose mark may be for thousands or decimals. "
        "Say which mark is the decimal one, with --decimal or read_table(decimal=...)."
    )


def _decimal_mark(text: "pl.Series", where: str) -> str:
    doubtful = text.str.contains(_MAYBE_THOUSANDS)
    clear = text.filter(~doubtful)
    points, commas = (clear.filter(clear.str.contains(pattern)) for pattern in (_DECIMAL_POINT, _DECIMAL_COMMA))
    if len(points) and len(commas):
        raise InputError(f"{where} mixes decimal points and decimal commas: {points[0]!r} and {commas[0]!r}")
    if doubtful.any() and not len(points) and not len(commas):
        raise _doubt(text.filter(doubtful)[0], where)
    return "," if len(commas) else "."


def written_like(numbers: list[Any], cells: "pl.Series", decimal: str | None) -> list[Any]:
    """Numbers for a column of text, with its decimal mark and its currency or per cent sign."""
    import polars as pl

    if cells.dtype != pl.String or not len(text := cells.filter(cells.str.contains(r"\d")).head(1000)):
        return numbers
    mark = decimal or _decimal_mark(text.str.replace_all(_SIGNS, ""), "a column")
    before, after = (re.search(pattern, text[0].strip()) for pattern in (r"^[$€£] ?", r" ?[$€£%]$"))
    texts = [np.format_float_positional(number, trim="-").replace(".", mark) for number in map(float, numbers)]
    return [(before[0] if before else "") + number + (after[0] if after else "") for number in texts]
