"""A study's folder: `study.json` lists the cells, and `jobs/KEY.json` holds each search and run."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.core.errors import InputError
from thalweg.disk.atomic import atomic_writer

FORMAT_VERSION = 1  # every earlier release's must still open


def _plain(value: Any) -> Any:
    """As strict JSON, where a number that is not finite is null."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Store:
    """Without a folder, it holds everything in memory."""

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._held: dict[str, dict[str, Any]] = {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        self._held[name] = content = _plain({"format": FORMAT_VERSION, **content})
        if self.folder is not None:
            (self.folder / "jobs").mkdir(parents=True, exist_ok=True)
            with atomic_writer(self.folder / f"{name}.json") as file:
                file.write(json.dumps(content, allow_nan=False).encode())

    def read(self, name: str) -> dict[str, Any] | None:
        if name not in self._held and self.folder is not None and (path := self.folder / f"{name}.json").exists():
            try:
                content = json.loads(path.read_bytes())
                version = content["format"]
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                raise InputError(f"{path} is not part of a study, or is damaged; move it away to go on") from error
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this thalweg reads {FORMAT_VERSION}: upgrade it"
                )
            self._held[name] = content
        return self._held.get(name)

    def job(self, key: str | None) -> dict[str, Any] | None:
        if key is not None and not key.isalnum():
            raise InputError(f"{self.folder} is damaged: {key!r} is not the name of a job")
        return None if key is None else self.read(f"jobs/{key}")

    def is_finished(self, key: str) -> bool:
        """A job that failed is tried again."""
        return (self.job(key) or {}).get("status", "failed") != "failed"
