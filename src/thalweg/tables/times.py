"""Dates, times of day and durations as people write them.

A pattern is one of `datetime.strptime`'s, or one of the two for spans of time.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.cells import in_utc, since_midnight

SHORT_SPAN = "H:MM"
SPAN = "H:MM:SS"
COMPACT = "%Y%m%d"
_SPAN = re.compile(r"(?:(-?\d{1,6}) days?,? \+?)?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_MIGHT_BE_A_TIME = re.compile(r"\d[-/.:]\d|\d.*[A-Za-z]{3}|[A-Za-z]{3}.*\d")
_DAY_FIRST = tuple(f"%d{gap}%m{gap}{year}" for gap in "/.-" for year in ("%Y", "%y"))
_MONTH_FIRST = tuple(f"%m{gap}%d{gap}{year}" for gap in "/-" for year in ("%Y", "%y"))
_NAMED = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y")
_WITH_WEEKDAYS = ("%A, %B %d, %Y", "%A, %d %B %Y", "%A %d %B %Y", "%a, %d %b %Y", "%a %d %b %Y")
_WITH_THE_YEAR_LAST = "%a %b %d %H:%M:%S %Y"
# A name such as EST has several meanings, so it is kept as it is written, and the time is that on the local clock.
_NAMED_ZONE = re.compile(r" ([A-Z]{2,3}T|UTC|(GMT|UTC)[-+]\d\d?(:?\d\d)?)$")
_MONTHS = ("%Y %b", "%Y-%m", "%b-%Y", "%b %Y", "%B %Y", "%m/%Y", "%YM%m")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", *_DAY_FIRST, *_MONTH_FIRST, *_NAMED, *_WITH_WEEKDAYS)
_LONGEST = 48  # characters
_EXAMPLES = 20  # cells from which the patterns to try are taken
_LEAST_SHARE = 0.8  # of a column's values; the others are then reported, and do not make it text


def _strictly(text: str, pattern: str) -> datetime | timedelta | None:
    if pattern in (SHORT_SPAN, SPAN):
        found = _SPAN.fullmatch(text)
        if found is None:
            return None
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    with suppress(ValueError, OverflowError):
        if _is_iso(pattern) and _ISO.match(text):  # many times faster
            return in_utc(datetime.fromisoformat(text.replace(" UTC", "Z")))
        if pattern != COMPACT or len(text) == len("20240131"):
            moment = in_utc(datetime.strptime(text, pattern))
            return since_midnight(moment.time()) if is_span(pattern) else moment
    return None


@lru_cache(maxsize=1 << 8)
def _is_iso(pattern: str) -> bool:
    return pattern.startswith("%Y-%m-%d") and "%p" not in pattern and not _NAMED_ZONE.search(pattern)


def is_span(pattern: str) -> bool:
    return "%y" not in pattern.lower()


@lru_cache(maxsize=1 << 12)
def patterns_of(text: str) -> tuple[str, ...]:
    """All that fit."""
    if len(text) > _LONGEST or not _MIGHT_BE_A_TIME.search(text):
        return ()
    if found := _SPAN.fullmatch(text):
        return (SPAN if found[4] else SHORT_SPAN,)
    if ":" not in text:
        return tuple(pattern for pattern in _DAYS + _MONTHS if _strictly(text, pattern) is not None)
    if _ISO.match(text) and _strictly(text, "%Y-%m-%d") is not None:
        zone = "%z" if re.search(r"(Z|UTC|[-+][\d:]+)$", text[len("2024-01-31 1") :]) else ""
        return (f"%Y-%m-%d{text[10]}{_clock_of(text)}{zone}",)
    if named := _NAMED_ZONE.search(text):
        return tuple(pattern + named[0] for pattern in patterns_of(text[: named.start()]) if not is_span(pattern))
    day = re.split(r",? +\d+:", text)[0]
    days = [pattern for pattern in _DAYS if _strictly(day, pattern) is not None]
    candidates = [*map("".join, product(days, (" ", ", "), _CLOCKS)), *_CLOCKS[3:], _WITH_THE_YEAR_LAST]
    return tuple(pattern for pattern in candidates if _strictly(text, pattern) is not None)


def _clock_of(text: str) -> str:
    if "." in text:
        return "%H:%M:%S.%f"
    return "%H:%M:%S" if re.search(r"\d\d:\d\d:\d\d", text) else "%H:%M"


def _order_of(pattern: str) -> str | None:
    if pattern.startswith(_DAY_FIRST):
        return "dmy"
    return "mdy" if pattern.startswith(_MONTH_FIRST) else None


def read_time(text: str, pattern: str, order: str | None = None) -> datetime | timedelta | None:
    """By the pattern or else by another of its sort, unless that would leave the day and the month in doubt."""
    text = text.strip()
    if (found := _strictly(text, pattern)) is not None:
        return found
    order = order or _order_of(pattern)
    others = [other for other in patterns_of(text) if is_span(other) == is_span(pattern)]
    times = {_strictly(text, other) for other in others if not order or _order_of(other) in (None, order)}
    return times.pop() if len(times) == 1 else None


def find_pattern(texts: Sequence[str], order: str | None, where: str) -> str | None:
    """The pattern of most of some distinct cells, if they are times."""
    examples = [text.strip() for text in texts[:: max(1, len(texts) // _EXAMPLES)]]
    fitting = [patterns_of(text) for text in examples]
    if not texts or sum(map(bool, fitting)) < _LEAST_SHARE * len(examples):
        return None
    candidates = [
        p for p in dict.fromkeys(p for own in fitting for p in own) if not order or _order_of(p) in (None, order)
    ]
    if not candidates:
        raise InputError(f"{where} has {examples[0]!r}, which is not a date in the order {order}")
    best = max(candidates, key=lambda pattern: sum(pattern in own for own in fitting))
    if order or not _order_of(best) or best.startswith("%d."):  # no country writes the month first with dots
        return best
    return _settled(best, texts, where)


def _settled(pattern: str, texts: Sequence[str], where: str) -> str:
    """With the day and the month in the order that the cells show."""
    day_first, month_first = (f"%{a}{pattern[2]}%{b}{pattern[5:]}" for a, b in ("dm", "md"))
    fields = [found.groups() for text in texts if (found := re.match(r"\s*(\d\d?)\D(\d\d?)\D", text))]
    firsts, seconds = (max(map(int, column)) for column in zip(*fields, strict=True))
    # Only a day passes 12; and a field that is always 1 is the first day of each month.
    first_is_day = firsts > 12 or (firsts == 1 and 1 < seconds <= 12)
    second_is_day = seconds > 12 or (seconds == 1 and 1 < firsts <= 12)
    if first_is_day == second_is_day:
        doubt = "mixes dates that have the day first with some that have the month first"
        doubt = doubt if first_is_day else f"has dates such as {texts[0]!r}, where the day or the month may be first"
        raise InputError(f"{where} {doubt}. Say which, with --date-order dmy or mdy, or read_table(date_order=...).")
    return day_first if first_is_day else month_first


def as_times(texts: Sequence[Any], pattern: str, order: str | None = None) -> np.ndarray:
    """NaT where a cell is not a time of the pattern's sort."""
    times = [read_time(text, pattern, order) if text else None for text in texts]
    return np.array(times, "m8[us]" if is_span(pattern) else "M8[us]")


def written_times(times: np.ndarray, pattern: str) -> list[str]:
    objects = times.astype(f"{times.dtype.kind}8[us]").tolist()
    if pattern in (SHORT_SPAN, SPAN):
        return [_written_span(span, pattern) for span in objects]
    return [
        (datetime.min + time if is_span(pattern) else time).strftime(pattern.replace("%z", "Z")) for time in objects
    ]


def _written_span(span: timedelta, pattern: str) -> str:
    if span.days < 0:
        return str(span)
    hours, rest = divmod(span, timedelta(hours=1))
    minutes_and_seconds = str(rest).removeprefix("0:")
    return f"{hours:02}:{minutes_and_seconds.removesuffix(':00') if pattern == SHORT_SPAN else minutes_and_seconds}"
