"""The errors that thalweg raises on purpose."""

from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says which, and why."""


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")


def check_range(name: str, value: Any, low: float, high: float = float("inf"), ends: str = "()") -> None:
    """Refuse a setting outside an interval, whose `ends` are written as in mathematics: "[)" and so on."""
    if isinstance(value, Real):
        number = float(value)
        if low < number < high or (number, ends[0]) == (low, "[") or (number, ends[1]) == (high, "]"):
            return
    raise InputError(f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}")


def require_extra(module: str, extra: str, feature: str) -> None:
    if find_spec(module) is None:
        raise InputError(f"{feature} needs {module}: pip install 'thalweg[{extra}]'")
