"""Arrays that are too large to be the process's own memory, mapped from a temporary file.

The system keeps as much of them in memory as it can spare. The file has no name, and goes when the array does.
"""

import mmap
import os
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

LARGEST_IN_MEMORY = 100_000_000  # bytes


def _mapped(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype).reshape(shape)


def zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size <= LARGEST_IN_MEMORY:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error now, and not a crash at some later write
            os.posix_fallocate(file.fileno(), 0, size)
        return _mapped(file, shape, dtype)


def taken(array: np.ndarray, rows: Any) -> np.ndarray:
    if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu" and len(rows) * array[:1].nbytes > LARGEST_IN_MEMORY:
        return np.take(array, rows, 0, zeros((len(rows), *array.shape[1:]), array.dtype), "wrap")
    return np.ascontiguousarray(array[rows])


def stacked(parts: Iterable[np.ndarray]) -> np.ndarray:
    """Like `concatenate`, without holding more of the parts than fit."""
    held = []
    remaining = iter(parts)
    size = 0
    for part in remaining:
        held.append(part)
        if (size := size + part.nbytes) > LARGEST_IN_MEMORY:
            break
    else:
        return held[0] if len(held) == 1 else np.concatenate(held)
    with tempfile.TemporaryFile() as file:
        while held:
            file.write(np.ascontiguousarray(held.pop(0)).data)
        file.writelines(np.ascontiguousarray(later).data for later in remaining)
        file.flush()
        return _mapped(file, (-1, *part.shape[1:]), part.dtype)
