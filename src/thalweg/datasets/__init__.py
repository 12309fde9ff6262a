"""The benchmark data sets for binary density estimation."""

import os
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from thalweg.core.errors import InputError
from thalweg.datasets.sources import SOURCES, Source
from thalweg.kernels.runtime.jit import cache_directory
from thalweg.rows.packed import BitRows, as_bit_rows
from thalweg.tables.arrays import table_of_array
from thalweg.tables.files import read_table
from thalweg.tables.streams import STANDARD_INPUT
from thalweg.tables.table import Table

Splits = tuple[np.ndarray, np.ndarray, np.ndarray]
SPLITS = ("train", "valid", "test")


def names() -> list[str]:
    return list(SOURCES)


def load(name: str) -> Splits:
    """The training, validation and test rows of a named set, as uint8 arrays.

    Reads `$THALWEG_DATA/density/NAME.npz` if that exists, and otherwise downloads once into the user's cache.
    """
    if name not in SOURCES:
        raise InputError(f"There is no data set {name!r}. Choose from {', '.join(SOURCES)}.")
    if name == "digits":
        return _digits()
    local = Path(os.environ.get("THALWEG_DATA", "")) / "density" / f"{name}.npz"
    if os.environ.get("THALWEG_DATA") and local.exists():
        return _from_archive(local, "")
    if not SOURCES[name].files:
        raise InputError(f"{name} has no public copy; it is read from $THALWEG_DATA/density/{name}.npz")
    return _download(name, SOURCES[name])


def find(source: str | os.PathLike[str], split: str = "train", **reading: Any) -> Table:
    """A file, or one split of a named set. A file wins over a name."""
    if not is_named(source):
        return read_table(source, split=split, **reading)
    return table_of_array(load(str(source))[SPLITS.index(split)], str(source), "file")


def is_named(source: str | os.PathLike[str]) -> bool:
    if str(source) not in (*SOURCES, STANDARD_INPUT) and not Path(source).exists():
        raise InputError(f"{source} is neither a file nor the name of a data set (see `thalweg datasets`)")
    return str(source) in SOURCES and not Path(source).is_file()


def _digits() -> Splits:
    from sklearn.datasets import load_digits

    bits = (load_digits().data >= 8).astype(np.uint8)
    # A multiplicative shuffle, because NumPy does not promise the same random stream in every release.
    shuffled = bits[np.arange(len(bits)) * 1009 % len(bits)]
    train, valid, test = np.split(shuffled, np.cumsum(SOURCES["digits"].rows[:2]))
    return train, valid, test


def _from_archive(path: Path, suffix: str) -> Splits:
    try:
        with np.load(path) as archive:
            train, valid, test = (as_bit_rows(archive[split + suffix], f"{path} ({split})").dense() for split in SPLITS)
    except (BadZipFile, KeyError, ValueError, EOFError, TypeError) as error:
        raise InputError(f"{path} is not an archive of the three splits: {error}") from error
    return train, valid, test


def _from_text(path: Path) -> np.ndarray:
    parts = [block.bits for block in read_table(path, format="table", header=False).blocks()]
    if not all(parts):
        raise InputError(f"{path} holds more than zeros and ones")
    return BitRows.joined(parts).dense()  # type: ignore[arg-type]


def _download(name: str, source: Source) -> Splits:
    import pooch

    try:
        folder = cache_directory() / "datasets"
        paths = [Path(pooch.retrieve(url, sha256, url.rsplit("/", 1)[1], folder)) for url, sha256 in source.files]
    except (OSError, ValueError) as error:
        raise OSError(f"could not download {name} (or set THALWEG_DATA to a local copy): {error}") from error
    try:
        splits = _from_archive(paths[0], "_data") if len(paths) == 1 else tuple(map(_from_text, paths))
        if [split.shape for split in splits] != [(rows, source.columns) for rows in source.rows]:
            raise InputError(f"its splits have the shapes {[split.shape for split in splits]}")
    except InputError as error:
        for path in paths:  # so that the next try fetches them again
            path.unlink()
        raise OSError(f"the download of {name} is not the expected data: {error}") from error
    return splits[0], splits[1], splits[2]
