"""JSON Lines, and a JSON list of records."""

import json
import re
from collections.abc import Iterator
from typing import Any

from thalweg.core.errors import InputError
from thalweg.tables.arrays import table_of_objects
from thalweg.tables.streams import TextFile
from thalweg.tables.table import Table

_STARTS_OF_COMMENTS = ("#", "//", "```")


def looks_like_json(head: bytes) -> bool:
    """By its start, or by most of its lines, since a title or a comment may stand above them."""
    if re.match(rb'\s*(\[\s*)?\{\s*("|\})|\s*\[[^\n]*,[^\n]*\]\s*(\n\[|$)', head):
        return True
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    records = [line.startswith(b'{"') and line.endswith(b"}") for line in lines]
    return 2 * sum(records) > len(lines)


def _parsed(text: str, line: int, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {line + error.lineno - 1} is not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}, line {line} is not JSON that can be read: {error}") from error


def _lines(file: TextFile, skip: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if number > skip and line.strip() and not line.lstrip().startswith(_STARTS_OF_COMMENTS):
            yield number, _parsed(line, number, file.source)


def read_json(file: TextFile, skip: int) -> Table:
    """A key that a record lacks is an empty cell."""
    is_one_list = re.match(rb"\s*\[\s*\{", file.head()) is not None
    records = enumerate(_parsed("\n".join(file.lines()), 1, file.source), 1) if is_one_list else _lines(file, skip)
    columns: dict[str, list[Any]] = {}
    lines: list[int] = []
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(f"{file.source}, {'item' if is_one_list else 'line'} {number} is not a JSON object")
        for name in record:
            if name not in columns:
                columns[name] = [None] * len(lines)
        for name, column in columns.items():
            column.append(record.get(name))
        lines.append(number)
    if not columns:
        raise InputError(f"{file.source} is empty")
    return table_of_objects(list(columns.values()), list(columns), file.source, lines=None if is_one_list else lines)
