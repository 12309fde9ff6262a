"""The `thalweg` command. Heavy modules are imported inside the commands, so that help comes at once."""

import atexit
import gc
import logging
import os
import signal
import sys
import threading

from thalweg.cli.app import app
from thalweg.core.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # imports make many objects and no garbage
_BAD_PATH = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


class _ToStandardError(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warnings: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """A command may read its file several times, and warns of each fault once."""
        if record.getMessage() in self._warnings:
            return
        if record.levelno >= logging.WARNING:
            self._warnings.add(record.getMessage())
        print(record.getMessage(), file=sys.stderr)  # looked up each time: progress bars redirect it


def main() -> None:
    """Exit status: 0 done, 2 bad input, 1 anything else."""
    # Collecting among the libraries' objects, as they load and at exit, would take a third of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C: a draft is removed, and a fit is kept
    logging.getLogger("thalweg").handlers = [_ToStandardError()]
    logging.getLogger("thalweg").setLevel(logging.INFO)
    try:
        app(prog_name="thalweg")
    except SystemExit as request:
        sys.exit(request.code if request.code in (None, 0, 2) else 1)
    except Exception as error:
        if os.environ.get("THALWEG_DEBUG"):
            raise
        print(f"Error: {_describe(error)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, (InputError, *_BAD_PATH)) else 1)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return f"out of memory. {error}"
    return f"{type(error).__name__}: {error} (set THALWEG_DEBUG=1 for a traceback)"
