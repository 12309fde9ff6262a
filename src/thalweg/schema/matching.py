"""Finding columns by their names."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from thalweg.core.errors import InputError
from thalweg.tables.spelling import folded_name

_NAME_OF_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_]|^(index|row|rownames|no\.?|nr\.?|#|unnamed: 0)$)|[a-z]I[dD]$"
)
_MOST_NAMES_TO_SUGGEST_FROM = 10_000


def is_named_like_an_id(name: str) -> bool:
    return _NAME_OF_AN_ID.search(name) is not None


def position_in(labels: Sequence[str], name: Any) -> int:
    """A column by its name, in any letter case if that is clear, or by its position from 0."""
    if name in labels:
        return labels.index(name)
    alike = [number for number, label in enumerate(labels) if folded_name(label) == folded_name(name)]
    if len(alike) == 1:
        return alike[0]
    if str(name).isdecimal() and int(name) < len(labels):
        return int(name)
    close = difflib.get_close_matches(str(name), labels[:_MOST_NAMES_TO_SUGGEST_FROM], 1)
    raise InputError(f"there is no column {name!r}" + (f". Did you mean {close[0]!r}?" if close else ""))


def places_by_name(wanted: Sequence[str], names: Sequence[str]) -> list[int | None]:
    """Where each wanted name is. Another letter case or spacing will do, if it is clear."""
    exact = {name: place for place, name in enumerate(names)}
    spare = [(folded_name(name), exact[name]) for name in exact.keys() - set(wanted)]
    times = Counter(key for key, _ in spare)
    loose = {key: place for key, place in spare if times[key] == 1}
    return [exact[name] if name in exact else loose.pop(folded_name(name), None) for name in wanted]
