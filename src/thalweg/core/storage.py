"""The model file: safetensors, with a versioned JSON description and a checksum. Loading it runs no code."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from thalweg.core.errors import InputError
from thalweg.disk.atomic import atomic_writer

FORMAT_VERSION = 3  # of model files; every earlier release's must still open
_OLDEST_VERSION = 2  # the first that a release wrote


class Stored(NamedTuple):
    description: dict[str, Any]
    tensors: dict[str, np.ndarray]


def digest(description: Any, tensors: dict[str, np.ndarray]) -> str:
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    checksum = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        checksum.update(np.ascontiguousarray(tensors[name]).reshape(-1).view(np.uint8).data)
    return checksum.hexdigest()


def write(path: str | os.PathLike[str], stored: Stored) -> None:
    # safetensors writes an array's memory as it lies, which scrambles a transposed or strided one.
    tensors = {name: np.require(tensor, requirements="C") for name, tensor in stored.tensors.items()}
    header = {
        "format": FORMAT_VERSION,
        "description": stored.description,
        "sha256": digest(stored.description, tensors),
    }
    with atomic_writer(path) as file:
        file.write(safetensors.numpy.save(tensors, {"thalweg": json.dumps(header, sort_keys=True)}))


@contextmanager
def refusing_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a malformed file provokes into one clear error."""
    try:
        yield
    except InputError:
        raise
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        ArithmeticError,
    ) as error:
        raise InputError(f"{path} is not a model file, or is damaged: {error}") from error


def read(path: str | os.PathLike[str]) -> Stored:
    Path(path).open("rb").close()  # for the usual errors, which name the file
    with refusing_damage(path), safetensors.safe_open(path, "numpy") as file:
        if "thalweg" not in (file.metadata() or {}):
            raise InputError(f"{path} is a safetensors file, but not a thalweg model")
        header = json.loads(file.metadata()["thalweg"])
        if header["format"] not in range(_OLDEST_VERSION, FORMAT_VERSION + 1):
            raise InputError(
                f"{path} has format version {header['format']}; this thalweg reads up to {FORMAT_VERSION}, so upgrade"
            )
        stored = Stored(header["description"], {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
        if digest(*stored) != header["sha256"]:
            raise InputError(f"{path} is damaged: its contents do not match their checksum")
    return stored


def is_safetensors(path: Path) -> bool:
    """By its first bytes, which give the length of a JSON header."""
    with path.open("rb") as file:
        start = file.read(9)
    return start[8:] == b"{" and int.from_bytes(start[:8], "little") < 2**32
