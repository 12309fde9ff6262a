"""Text from a file that may be compressed, within limits."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from thalweg.core.errors import InputError

LONGEST_LINE = 32_000_000
MOST_UNPACKED_BYTES = 8_000_000_000
_CHUNK, _FEWEST_LINES = 16_000_000, 2000


def _open_zip(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith(("__MACOSX", "."))]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise InputError(f"{path} must hold one file, without a password; it holds {len(members)}")
        check_unpacked(members[0].file_size, path)
        return archive.open(members[0])


OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}


def check_unpacked(size: int, source: Path | str) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of {MOST_UNPACKED_BYTES / 1e9:g} GB; unpack it first"
        )


class Text:
    def __init__(self, file: IO[str], source: str, is_packed: bool = False) -> None:
        self._file, self.source, self._is_packed, self._size, self.line = file, source, is_packed, 0, 1
        self.is_done = False  # whether the latest chunk is the last

    def _counted(self, text: str) -> str:
        self._size += len(text)
        check_unpacked(self._size * self._is_packed, self.source)
        if "\0" in text:
            raise InputError(f"{self.source} is not UTF-8 text; save it as 'CSV UTF-8'")
        return text

    def _next_line(self) -> str:
        if len(line := self._counted(self._file.readline(LONGEST_LINE))) == LONGEST_LINE:
            raise InputError(f"{self.source} has a line longer than the limit of {LONGEST_LINE:,} characters")
        return line

    def lines(self, count: int, size: float = float("inf"), fewest: int = 12) -> list[str]:
        """So many lines, or fewer once there are `fewest` that come to `size` characters."""
        lines: list[str] = []
        while len(lines) < count and (size > 0 or len(lines) < fewest) and (line := self._next_line()):
            lines.append(line)
            size -= len(line)
        self.line += len(lines)
        return lines

    def chunks(self) -> Iterator[bytes]:
        """Whole lines, never cut inside quotes. The caller keeps `line` up to date."""
        while first := self._next_line():
            size = min(max(_CHUNK, _FEWEST_LINES * len(first)), 4 * _CHUNK)
            parts = [first, self._counted(self._file.read(size)), self._next_line()]
            quotes, extra = sum(part.count('"') for part in parts if '"' in part), 0
            while quotes % 2 and extra < 1000 and (line := self._next_line()):
                parts.append(line)
                quotes, extra = quotes + line.count('"'), extra + 1
            chunk, self.is_done = "".join(parts).encode(), not parts[-1]
            yield chunk if chunk.endswith(b"\n") else chunk + b"\n"


@contextmanager
def open_text(path: Path) -> Iterator[Text]:
    opener = OPENERS.get(path.suffix.lower())
    path.open("rb").close()  # for the usual errors, which name the file
    try:
        with io.TextIOWrapper(opener(path) if opener else path.open("rb"), "utf-8-sig") as file:
            yield Text(file, str(path), opener is not None)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from error
    except (EOFError, OSError, NotImplementedError, lzma.LZMAError, zlib.error, zipfile.BadZipFile, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}") from error


@contextmanager
def open_string(text: str, source: str) -> Iterator[Text]:
    try:
        yield Text(io.StringIO(text, None), source)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read: {error}") from error
