"""Where a command's data comes from and where its results go."""

import csv
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from thalweg.atomic import atomic_writer
from thalweg.data.sources import SOURCES
from thalweg.errors import InputError

if TYPE_CHECKING:
    from thalweg.data.binary import BitRows
    from thalweg.densities import Density

SPLITS = ("train", "valid", "test")


def read_data(data: str) -> dict[str, "BitRows"]:
    """A named set's splits, or a file's rows under "file". A file wins over a name."""
    from thalweg import datasets
    from thalweg.data.binary import as_bit_rows
    from thalweg.data.files import read_rows

    if data in SOURCES and not Path(data).is_file():
        return dict(zip(SPLITS, map(as_bit_rows, datasets.load(data)), strict=True))
    if not Path(data).exists():
        raise InputError(f"{data} is neither a file nor the name of a data set (see `thalweg datasets`)")
    return {"file": read_rows(Path(data))}


def read_model(path: Path) -> tuple["Density", tuple[str, ...] | None]:
    from thalweg import densities, storage

    stored = storage.read(path)
    with storage.refusing_damage(path):
        return densities.from_stored(stored)


def check_output(output: Path | None, *inputs: str | Path | None) -> None:
    """Refuse before the work, and never write over an input."""
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder; give a file's name")
    if not output.resolve().parent.is_dir():
        raise InputError(f"cannot write {output}: the folder {output.parent} does not exist")
    if not os.access(output if output.exists() else output.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {output}: permission denied")
    if output.is_file() and any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output} is also an input; give another name for the output")


@contextmanager
def results(output: Path | None) -> Iterator[BinaryIO]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with atomic_writer(output) as file:
            yield file


def print_table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows([header, *rows])
