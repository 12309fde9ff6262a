"""Weka's attribute-relation format, as CSV."""

import csv
import io
import re

from thalweg.core.errors import InputError
from thalweg.tables.streams import Text, check_unpacked

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)", re.IGNORECASE)
_VALUE = re.compile(rf"\s*({_QUOTED}|[^,]*?)\s*(?:,|$)")


def looks_like_arff(lines: list[str]) -> bool:
    first = next(
        (line.strip() for line in lines if line.strip()[:1] not in "%"), "@relation" * bool("".join(lines).strip())
    )
    return first.lower().startswith("@relation")


def _unquoted(value: str) -> str:
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if len(value) > 1 and value[0] == value[-1] in "'\"" else value


def _values(line: str) -> list[str]:
    if "'" not in line and '"' not in line:
        return [value.strip() for value in line.split(",")]
    return [_unquoted(match[1]) for match in _VALUE.finditer(line) if match.start() < len(line) or line.endswith(",")]


def arff_as_csv(text: Text) -> str:
    names, zeros, in_data, out = list[str](), list[str](), False, io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    lines = (line.strip() for chunk in text.chunks() for line in chunk.decode().split("\n")[:-1])
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("%"):
            continue
        if in_data:
            row = _sparse_row(line, zeros) if line.startswith("{") else _values(line)
            if len(row) != len(names):
                raise InputError(f"{text.source}, line {number} does not give values for the {len(names)} attributes")
            writer.writerow(row)
            check_unpacked(out.tell(), text.source)
        elif attribute := _ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            zeros.append(_values(attribute[2].strip("{} "))[0] if attribute[2].startswith("{") else "0")
        elif in_data := line.lower().startswith("@data"):
            writer.writerow(names)
    if not in_data or not names:
        raise InputError(f"{text.source} is not a whole ARFF file: it needs @attribute lines and @data")
    return out.getvalue()


def _sparse_row(line: str, zeros: list[str]) -> list[str]:
    row = list(zeros)
    for position, value in re.findall(rf"(\d+)\s+({_QUOTED}|[^,}}]*)", line):
        if int(position) >= len(row):
            return []
        row[int(position)] = _unquoted(value.strip())
    return row
