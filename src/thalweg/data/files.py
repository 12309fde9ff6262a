"""Reading and writing rows of bits, by the file's name."""

import csv
import io
import tokenize
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from thalweg.data.binary import BitRows, as_bit_rows
from thalweg.data.text import FORMULA_STARTS, read_text
from thalweg.errors import InputError


def read_rows(path: Path) -> BitRows:
    if path.suffix.lower() != ".npy":
        return read_text(path)
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise InputError(f"{path} is not a whole .npy file of numbers: {error}") from error
    return as_bit_rows(array, str(path))


def csv_header(names: Sequence[str]) -> bytes:
    """With a quote mark before any name that a spreadsheet would run as a formula. The reader takes it off."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow("'" * name.startswith(FORMULA_STARTS) + name for name in names)
    return text.getvalue().encode()


def csv_rows(bits: np.ndarray) -> bytes:
    text = np.full((len(bits), 2 * bits.shape[1]), ord(","), np.uint8)
    text[:, ::2], text[:, -1] = bits + ord("0"), ord("\n")
    return text.tobytes()
