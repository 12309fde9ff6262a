"""One column's cells, in the form in which they are cheapest to examine."""

import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from thalweg.tables.declared import Declared

_SMALL = 250  # whole numbers below this are their own codes
_FAMILIES = {
    bool: "boolean",
    int: "integer",
    float: "float",
    Decimal: "decimal",
    str: "string",
    datetime: "datetime",
    date: "date",
    time: "time",
    timedelta: "duration",
}


class Cells(NamedTuple):
    """A value for each row or, with `codes`, a list of values and each row's place in it.

    A list holds text, numbers, booleans and None. An array holds numbers, moments in UTC or spans of time; a time of
    day is the span since midnight.
    """

    values: Any
    codes: np.ndarray | None = None

    @property
    def rows(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    @property
    def is_temporal(self) -> bool:
        return isinstance(self.values, np.ndarray) and self.values.dtype.kind in "Mm"

    def taken(self, rows: np.ndarray | slice) -> "Cells":
        if self.codes is not None:
            return Cells(self.values, self.codes[rows])
        if isinstance(self.values, list) and not isinstance(rows, slice):
            return Cells([self.values[row] for row in rows.tolist()])
        return Cells(self.values[rows])

    def coded(self) -> tuple[list[Any], np.ndarray]:
        """The values as a list, with times as the text by which a model file knows them."""
        if self.codes is not None:
            return self.values, self.codes
        if isinstance(self.values, list):
            places: dict[Any, int] = {}
            codes = [places.setdefault(value, len(places)) for value in self.values]
            return list(places), np.array(codes, np.int32)
        distinct, inverse = np.unique(self.values, return_inverse=True)
        return _listed(distinct), inverse

    def to_list(self) -> list[Any]:
        if self.codes is not None:
            return np.array(self.values, object)[self.codes].tolist()
        return self.values if isinstance(self.values, list) else _listed(self.values)


def joined(parts: Sequence[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    if all(isinstance(part.values, np.ndarray) for part in parts):
        return Cells(np.concatenate([part.values for part in parts]))
    if any(part.codes is None for part in parts):
        return Cells([value for part in parts for value in part.to_list()])
    values: list[Any] = []
    codes = []
    for own_values, own_codes in (part.coded() for part in parts):
        codes.append(own_codes.astype(np.int32) + len(values))
        values += own_values
    return Cells(values, np.concatenate(codes))


def _listed(array: np.ndarray) -> list[Any]:
    if array.dtype.kind == "M":
        return [None if text == "NaT" else text for text in np.datetime_as_string(array, "auto").tolist()]
    if array.dtype.kind == "m":
        return [None if span is None else str(span) for span in array.astype("m8[us]").tolist()]
    return [None if value != value else value for value in array.tolist()]


def cells_of_numbers(numbers: np.ndarray) -> Cells:
    """Booleans and small whole numbers, which most wide tables are made of, get their codes without a sort."""
    if numbers.dtype == bool:
        return Cells([False, True], numbers.view(np.uint8))
    if (small := small_codes(numbers)) is not None:
        return Cells(*small)
    if numbers.dtype.kind == "f" and numbers.itemsize < 8 and len(np.unique(numbers[:1000])) < _SMALL:
        distinct, codes = np.unique(numbers, return_inverse=True)
        return Cells(_listed(distinct.astype(str).astype(float)), codes)  # so that 0.1 does not become 0.10000000149
    return Cells(numbers)


def small_codes(numbers: np.ndarray) -> tuple[list[Any], np.ndarray] | None:
    """The values and codes of an array of any shape, if it holds only small whole numbers and NaN."""
    holes = np.isnan(numbers) if numbers.dtype.kind == "f" else None
    known = numbers if holes is None else np.where(holes, 0, numbers)
    if not 0 <= known.min() <= known.max() < _SMALL:
        return None
    codes = known.astype(np.uint8)
    if holes is not None and not (codes == known).all():
        return None
    values = [*range(int(codes.max()) + 1), None]
    if holes is not None:
        codes[holes] = len(values) - 1
    return values, codes


def plain_objects(objects: list[Any]) -> list[Any]:
    """With Python's own types for NumPy's, and None for every way to say that there is no value."""
    if set(map(type, objects)) <= {str, int, bool, type(None)}:
        return objects
    return list(map(_plain, objects))


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.datetime64 | np.timedelta64):
        return cell.astype(f"{cell.dtype.kind}8[us]").item()
    if isinstance(cell, np.generic):
        cell = cell.item()
    if type(cell).__name__ in ("NAType", "NaTType") or (isinstance(cell, float) and math.isnan(cell)):
        return None
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def declared_by(objects: list[Any]) -> Declared:
    """The type that some plain objects have in common."""
    kinds = set(map(type, objects)) - {type(None)}
    families = {next((name for base, name in _FAMILIES.items() if issubclass(kind, base)), "nested") for kind in kinds}
    if families == {"integer", "float"} and all(abs(cell) < 2**53 for cell in objects if isinstance(cell, int)):
        return Declared("float")
    if families == {"date", "datetime"}:
        return Declared("datetime")
    if len(families) > 1:
        return Declared("nested" if "nested" in families else "mixed")
    return Declared(families.pop() if families else "string")


def cells_of_objects(objects: list[Any], family: str) -> Cells:
    """Of plain objects of this family."""
    if family in ("float", "decimal"):
        return cells_of_numbers(np.array(objects, float))
    if family in ("date", "datetime"):
        return Cells(np.array([in_utc(cell) for cell in objects], "M8[D]" if family == "date" else "M8[us]"))
    if family in ("time", "duration"):
        return Cells(np.array([since_midnight(cell) for cell in objects], "m8[us]"))
    if family in ("mixed", "nested"):
        return Cells([cell if cell is None or isinstance(cell, str | int | float) else str(cell) for cell in objects])
    return Cells(objects)


def in_utc(moment: Any) -> Any:
    is_zoned = isinstance(moment, datetime) and moment.tzinfo is not None
    return moment.astimezone(UTC).replace(tzinfo=None) if is_zoned else moment


def since_midnight(cell: Any) -> Any:
    return datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min if isinstance(cell, time) else cell
