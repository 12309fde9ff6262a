"""An estimator's settings as JSON, and back."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from thalweg import methods

_CLASSES = {
    name: value
    for module in (methods, methods.schedules)
    for name, value in vars(module).items()
    if isinstance(value, type) and dataclasses.is_dataclass(value)
}


def encode(value: Any) -> Any:
    """Code is never stored: a user's own method, schedule or generator comes back as the default."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {"items": encode(list(value.items()))}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.dtype) or value in (np.float32, np.float64):
        return np.dtype(value).name
    if _CLASSES.get(type(value).__name__) is type(value):
        return {"class": type(value).__name__, "settings": encode_all(vars(value))}
    return value if isinstance(value, bool | int | float | str) else None


def encode_all(settings: dict[str, Any]) -> dict[str, Any]:
    encoded = {name: encode(value) for name, value in settings.items()}
    return {name: value for name, value in encoded.items() if value is not None or settings[name] is None}


def decode_all(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: _decode(value) for name, value in settings.items()}


def _decode(value: Any) -> Any:
    if isinstance(value, dict) and "items" in value:
        return dict(value["items"])
    if isinstance(value, dict):
        return _CLASSES[value["class"]](**decode_all(value["settings"]))
    return tuple(value) if isinstance(value, list) else value
