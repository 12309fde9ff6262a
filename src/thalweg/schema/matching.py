"""Finding columns by their names."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.rows.packed import BitRows
from thalweg.tables.spelling import folded_name

_NAME_OF_AN_ID = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key)$|^id[\W_]|^(index|row|rownames|no\.?|nr\.?|#|unnamed: 0)$)|[a-z]I[dD]$"
)
_MOST_NAMES_TO_SUGGEST_FROM = 10_000  # comparing spellings is slow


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


def with_columns_of(model: BitRows, rows: BitRows, source: str) -> BitRows:
    """The rows with the columns of `model`: by name if both have names, and otherwise by position."""
    if model.names and rows.names and model.names != rows.names:
        places = places_by_name(model.names, rows.names)
        if None in places:
            raise InputError(f"{source} lacks the model's column {model.names[places.index(None)]!r}")
        if extra := sorted(set(range(rows.n_bits)) - set(places)):
            raise InputError(f"{source} has a column {rows.names[extra[0]]!r}, which the model does not know")
        return rows.recoded(np.array(places))
    if rows.n_bits != model.n_bits:
        raise InputError(f"{source} has {rows.n_bits} columns, but the model has {model.n_bits}")
    return rows
