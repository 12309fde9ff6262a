"""A method's state as plain containers and arrays, which can be stored without pickling any class."""

import sys
from collections import deque
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from thalweg.core.errors import InputError

_HOMES = ("thalweg.methods.", "thalweg.core.problem")


def taken_apart(state: Any, pack: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """An array that the state holds twice is listed once, and comes back as one."""
    arrays: dict[int, Any] = {}

    def plain(value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray):
            arrays.setdefault(id(value), pack(value.copy()))
            return {"array": list(arrays).index(id(value))}
        if kind in (list, tuple, deque):
            return {"items": list(map(plain, value)), "longest": getattr(value, "maxlen", None)}
        if kind is SimpleNamespace or kind.__module__.startswith(_HOMES):
            fields = value._asdict() if hasattr(value, "_asdict") else vars(value)
            return {"class": [kind.__module__, kind.__name__], "fields": {n: plain(v) for n, v in fields.items()}}
        if not (value is None or isinstance(value, int | float | str | np.generic)):
            raise InputError(f"the state holds a {kind.__name__}, which cannot be stored")
        return value.item() if isinstance(value, np.generic) else value

    return {"state": plain(state), "arrays": list(arrays.values())}


def put_together(parts: dict[str, Any], unpack: Callable[[Any], np.ndarray]) -> Any:
    arrays = [unpack(array).copy() for array in parts["arrays"]]

    def rebuilt(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        if "items" in value:
            items = list(map(rebuilt, value["items"]))
            return items if value["longest"] is None else deque(items, value["longest"])
        module, name = value["class"]
        fields = {n: rebuilt(own) for n, own in value["fields"].items()}
        kind = SimpleNamespace if module == "types" else getattr(sys.modules.get(module), name, None)
        if not (kind is SimpleNamespace or (isinstance(kind, type) and kind.__module__.startswith(_HOMES))):
            raise InputError(f"{module}.{name} is no part of a method's state")
        if kind is SimpleNamespace or issubclass(kind, tuple):
            return kind(**fields)
        vars(instance := object.__new__(kind)).update(fields)
        return instance

    return rebuilt(parts["state"])
