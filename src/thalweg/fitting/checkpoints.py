"""Keeps a long fit's progress in a folder, so that a fit that was killed resumes."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from thalweg.core import storage
from thalweg.core.errors import InputError

SECONDS_BETWEEN_SAVES = 10.0  # little is lost, and a short fit writes nothing


class Checkpoints:
    """A file per job, named by a digest of its data and settings, so that nothing stale is ever reused.

    Nothing is written in the first seconds: a short fit leaves no trace.
    """

    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._waiting: dict[str, storage.Stored] = {}
        self._used: set[Path] = set()
        self._last_flush = time.monotonic()

    def _path(self, folder: Path, key: str) -> Path:
        self._used.add(path := folder / f"{key[:32]}.safetensors")
        return path

    def recall(self, key: str) -> storage.Stored | None:
        if self._folder is not None:
            with suppress(FileNotFoundError, InputError):  # a damaged one only costs its job again
                return storage.read(self._path(self._folder, key))
        return None

    def keep(self, key: str, w: np.ndarray, **facts: Any) -> None:
        if self._folder is not None:
            self._waiting[key] = storage.Stored(facts, {"w": w})
            if time.monotonic() - self._last_flush >= SECONDS_BETWEEN_SAVES:
                self.flush()

    def flush(self) -> None:
        self._last_flush = time.monotonic()
        for key in list(self._waiting):
            if self._folder is not None and (stored := self._waiting.pop(key, None)):
                self._folder.mkdir(parents=True, exist_ok=True)
                storage.write(self._path(self._folder, key), stored)

    def discard(self) -> None:
        """Remove this fit's files, and the folder if that empties it."""
        for path in self._used:
            path.unlink(missing_ok=True)
        if self._folder is not None:
            with suppress(OSError):
                self._folder.rmdir()
