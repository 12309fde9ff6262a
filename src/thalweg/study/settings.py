"""The settings of a study, from Python, flags or a TOML file."""

import difflib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from thalweg.core.errors import InputError, check_count, check_range
from thalweg.tuning.strategies import check_search

MODELS = ("nade", "fvsbn", "linear", "mlp")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How every method is tuned and run. See `compare`."""

    search: str | None = "halving"
    trials: int | None = None
    baseline: bool = True
    max_passes: float = 100
    max_seconds: float | None = None
    patience: int = 10
    early_stopping: bool | None = None
    min_change: float | None = None
    threads: int = 1
    clock: str = "wall"

    def __post_init__(self) -> None:
        if self.search not in (None, "none"):
            check_search(self.search)
        for name in ("max_passes", "max_seconds", "min_change"):
            if getattr(self, name) is not None or name == "max_passes":
                check_range(name, getattr(self, name), 0)
        for name, value in {"patience": self.patience, "threads": self.threads, "trials": self.trials or 1}.items():
            check_count(name, value)
        if self.clock not in ("wall", "cpu"):
            raise InputError(f"clock must be 'wall' or 'cpu', not {self.clock!r}")
        _check_flags(baseline=self.baseline, early_stopping=self.early_stopping or False)


@dataclass(frozen=True, kw_only=True)
class Part:
    """Methods x data sets x sizes x seeds, under one set of rules. See `compare`."""

    data: Any
    methods: Any
    rules: Rules
    seeds: int = 5
    model: str | None = None
    hidden: Any = None
    target: str | None = None
    columns: Any = None
    missing: Any = None
    loss: str | None = None
    l1: float = 0.0
    l2: float | None = None
    shuffle_columns: bool = True

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds)
        check_range("l1", self.l1, 0, ends="[)")
        check_range("l2", self.l2 or 0, 0, ends="[)")
        _check_flags(shuffle_columns=self.shuffle_columns)
        if self.model not in (None, *MODELS):
            raise InputError(f"model must be one of {', '.join(MODELS)}, not {self.model!r}")

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Part":
        own, rules = ({field.name for field in fields(kind)} - {"rules"} for kind in (cls, Rules))
        for name in sorted(settings.keys() - own - rules):
            close = difflib.get_close_matches(name, own | rules, 1)
            raise InputError(f"a study has no setting {name!r}" + (f". Did you mean {close[0]!r}?" if close else ""))
        for name in ("data", "methods"):
            if settings.get(name) is None:
                raise InputError(f"a study needs {name}")
        given = Rules(**{name: settings[name] for name in rules & settings.keys()})
        return cls(rules=given, **{name: settings[name] for name in own & settings.keys()})


def _check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {value!r}")


def read_study_file(path: Path, overrides: Mapping[str, Any]) -> tuple[str, list[Part]]:
    """The title and the parts. Each `[[part]]` adds to the settings at the top; data files lie beside the file."""
    try:
        shared = tomllib.loads(path.read_text("utf-8-sig"))
        title = str(shared.pop("title", path.stem))
        parts = shared.pop("part", [{}])
        if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
            raise InputError("write each part as [[part]]")
        merged = [shared | part | dict(overrides) for part in parts]
        return title, [Part.of(part | {"data": _beside(path, part.get("data"))}) for part in merged]
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from error


def _beside(path: Path, data: Any) -> Any:
    if isinstance(data, list):
        return [_beside(path, item) for item in data]
    if isinstance(data, dict):
        return {label: _beside(path, item) for label, item in data.items()}
    return path.parent / data if isinstance(data, str) and (path.parent / data).is_file() else data
