"""Weka's attribute-relation format, with the types that its attributes declare."""

import re
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from thalweg.core.errors import InputError
from thalweg.tables.arrays import table_of_objects
from thalweg.tables.cells import declared_by
from thalweg.tables.declared import Declared
from thalweg.tables.numbers import is_mark
from thalweg.tables.streams import TextFile
from thalweg.tables.table import Table

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^\s,{{}}%]+")  # commas and blanks both separate
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
    "'": "",
}


class _Attribute(NamedTuple):
    name: str
    kind: str  # "nominal", "numeric", "date" or "string"
    values: tuple[str, ...]  # a nominal attribute's, or a date's pattern


def looks_like_arff(head: bytes) -> bool:
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    uncommented = [line for line in lines if not line.startswith(b"%")]
    return uncommented[0].lower().startswith(b"@relation") if uncommented else bool(lines)


def _tokens(line: str) -> list[str]:
    tokens = _TOKEN.findall(line)
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _attribute(name: str, definition: str, where: str) -> _Attribute:
    kind, *rest = _tokens(definition) or [""]
    if kind == "{":
        return _Attribute(name, "nominal", tuple(dict.fromkeys(_unquoted(token) for token in rest if token != "}")))
    if kind.lower() in ("numeric", "real", "integer", "string"):
        return _Attribute(name, "string" if kind.lower() == "string" else "numeric", ())
    if kind.lower() == "date":
        java = " ".join(map(_unquoted, rest)) or "yyyy-MM-dd'T'HH:mm:ss"
        return _Attribute(name, "date", (re.sub("|".join(_JAVA_FIELDS), lambda field: _JAVA_FIELDS[field[0]], java),))
    raise InputError(f"{where}: the attribute {name!r} has the type {kind!r}, which is not one of a flat table")


def _row(tokens: list[str], zeros: list[str]) -> tuple[list[str], float]:
    """Its cells and its weight. Raises ValueError or IndexError if it is malformed."""
    weight = 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens, weight = tokens[:-3], float(tokens[-2])
    if tokens[0] != "{":
        return tokens, weight
    row = list(zeros)
    for position, value in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        row[int(position)] = value
    return row, weight


def _value(token: str, attribute: _Attribute) -> Any:
    if token == "?":  # in quotes it is a value
        return None
    text = _unquoted(token)
    if attribute.kind == "numeric":
        if is_mark(text):
            return None
        return int(text) if text.lstrip("-").isdigit() else float(text)
    if attribute.kind == "date":
        moment = datetime.strptime(text, attribute.values[0])
        return moment if "%H" in attribute.values[0] else moment.date()
    return text


def _column(tokens: tuple[str, ...], attribute: _Attribute, lines: list[int], source: str) -> list[Any]:
    values = {}
    for token in dict.fromkeys(tokens):
        try:
            values[token] = _value(token, attribute)
        except (ValueError, re.error) as error:
            where = f"{source}, line {lines[tokens.index(token)]}"
            raise InputError(f"{where}: {token} is not a value of the {attribute.kind} {attribute.name!r}") from error
    return [values[token] for token in tokens]


def _declared(attribute: _Attribute, column: list[Any]) -> Declared:
    if attribute.kind != "nominal":
        return declared_by(column)
    categories = dict.fromkeys([*attribute.values, *(cell for cell in column if cell is not None)])
    return Declared("string", is_category=True, categories=tuple(categories))


def read_arff(file: TextFile) -> Table:
    numbered = enumerate(file.lines(), 1)
    attributes: list[_Attribute] = []
    for number, line in numbered:
        if found := _ATTRIBUTE.match(line.strip()):
            attributes.append(_attribute(_unquoted(found[1]), found[2], f"{file.source}, line {number}"))
        elif line.strip().lower().startswith("@data"):
            break
    zeros = [f"'{a.values[0]}'" if a.kind == "nominal" and a.values else "0" for a in attributes]
    rows = []
    weights = []
    lines = []
    for number, line in numbered:
        if tokens := _tokens(line):
            try:
                row, weight = _row(tokens, zeros)
            except (ValueError, IndexError):
                row = []
                weight = 1.0
            if len(row) != len(attributes) or not 0 <= weight < np.inf:
                raise InputError(
                    f"{file.source}, line {number} does not give values for the {len(attributes)} attributes"
                )
            rows.append(row)
            weights.append(weight)
            lines.append(number)
    if not rows:
        raise InputError(f"{file.source} is not a whole ARFF file: it needs @attribute lines, @data and rows")
    by_attribute = zip(zip(*rows, strict=True), attributes, strict=True)
    columns = [_column(tokens, attribute, lines, file.source) for tokens, attribute in by_attribute]
    types = list(map(_declared, attributes, columns))
    table = table_of_objects(columns, [attribute.name for attribute in attributes], file.source, "file", lines, types)
    return replace(table, weights=np.array(weights) if len(set(weights)) > 1 else None)
