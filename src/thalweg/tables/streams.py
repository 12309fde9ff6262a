"""A file's text as UTF-8, a piece at a time and within limits. The file may be compressed, or a pipe."""

import bz2
import codecs
import gzip
import logging
import lzma
import shutil
import sys
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO, RawIOBase
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from thalweg.core.errors import InputError

log = logging.getLogger("thalweg")

STANDARD_INPUT = "-"
LONGEST_LINE = 32_000_000  # a million columns of 32 characters
MOST_UNPACKED_BYTES = 8_000_000_000  # stops a small archive from filling the disk
PIECE = 1 << 22  # bytes; with the places of its cells it stays in the processor's cache
# Excel saves Unicode or the system's code page. Single-byte pages are too alike to be told apart by a few letters.
_USUAL_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252", "cp932", "gb18030")
_BYTES_TO_DETECT_BY = 50_000
_MOST_HEAD_LINES = 300
_FEWEST_HEAD_LINES = 12
_ENOUGH_HEAD_BYTES = 300_000


def _open_zip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith(("__MACOSX", "."))]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise zipfile.BadZipFile(f"it must hold one file, without a password, and it holds {len(members)}")
    return archive.open(members[0])


OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _open_zip}


def check_unpacked(size: int, source: Path | str) -> None:
    if size > MOST_UNPACKED_BYTES:
        limit = f"{MOST_UNPACKED_BYTES / 1e9:g} GB"
        raise InputError(f"{source} unpacks to more than the limit of {limit}; unpack it first")


class _Cursor(RawIOBase):
    """One of several readers of an open file, each with a position of its own."""

    def __init__(self, file: IO[bytes], lock: threading.Lock) -> None:
        self._file = file
        self._lock = lock
        self._position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            self._file.seek(self._position)
            size = self._file.readinto(buffer)  # type: ignore[attr-defined]
        self._position += size
        return size


class TextFile:
    """It can be read again and again: what comes through a pipe is first copied to a file without a name."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._encoding = encoding
        self._opener = OPENERS.get(path.suffix.lower())
        self.source = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self._copy: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._heads: dict[int, bytes] = {}
        if str(path) == STANDARD_INPUT:
            self._keep(sys.stdin.buffer)
            return
        with path.open("rb") as file:  # for the usual errors too, which name the file
            if not path.is_file():
                self._keep(file)

    def _keep(self, pipe: IO[bytes]) -> None:
        self._copy = tempfile.TemporaryFile()  # noqa: SIM115  (it lasts as long as the table)
        shutil.copyfileobj(pipe, self._copy)

    def __del__(self) -> None:
        if self._copy is not None:
            self._copy.close()

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with BufferedReader(_Cursor(self._copy, self._lock)) if self._copy else self._path.open("rb") as file:
                yield self._opener(file) if self._opener else file
        except (EOFError, OSError, NotImplementedError, lzma.LZMAError, zlib.error, zipfile.BadZipFile) as error:
            raise InputError(f"{self.source} cannot be read: {error}") from error

    def _detected(self, piece: bytes) -> str:
        import chardet

        start = piece.rfind(b"\n", 0, int(np.argmax(np.frombuffer(piece, np.uint8) > 127))) + 1
        sample = piece[start : start + _BYTES_TO_DETECT_BY]
        found = chardet.detect(sample, include_encodings=_USUAL_ENCODINGS)["encoding"] or "utf-8"
        if not found.lower().startswith("utf"):
            log.warning("%s is read as %s. If its letters come out wrong, give its --encoding.", self.source, found)
        return found

    def pieces(self) -> Iterator[bytes]:
        """They may end within a line."""
        decoder = self._encoding and codecs.getincrementaldecoder(self._encoding)()
        size = 0
        with self._opened() as file:
            while piece := file.read(PIECE):
                size += len(piece)
                check_unpacked(size if self._opener else 0, self.source)
                if not decoder and not piece.isascii():  # until then, any encoding would give the same
                    self._encoding = self._detected(piece)
                    decoder = codecs.getincrementaldecoder(self._encoding)()
                if decoder:
                    piece = self._decoded(decoder, piece, size == len(piece))
                if b"\0" in piece:
                    raise InputError(f"{self.source} is not text; if it is, give its --encoding")
                yield piece
            if decoder:
                yield self._decoded(decoder, b"", False)

    def _decoded(self, decoder: codecs.IncrementalDecoder, piece: bytes, is_first: bool) -> bytes:
        try:
            text = decoder.decode(piece, final=not piece)
            return (text.removeprefix("\ufeff") if is_first else text).encode()
        except UnicodeError as error:
            raise InputError(f"{self.source} is not {self._encoding} text ({error}); give its --encoding") from error

    def whole_lines(self) -> Iterator[bytes]:
        """Pieces that each end with a line's end. The last has at least a piece's worth, so no footer is cut."""
        held, rest = b"", b""
        for piece in self.pieces():
            # A carriage return at the very end may be half of a line's end.
            cut = max(piece.rfind(b"\n"), piece.rfind(b"\r", 0, -1)) + 1
            if len(piece) < PIECE // 4 or not cut:
                rest += piece
                self.check_line(len(rest))
                continue
            if held:
                yield held
            held = rest + memoryview(piece)[:cut]
            rest = piece[cut:]
            if held.endswith(b"\r"):
                held += b"\n"
        last = held + rest
        if last:
            yield last if last.endswith(b"\n") else last + b"\n"

    def check_line(self, size: int) -> None:
        if size > LONGEST_LINE:
            raise InputError(f"{self.source} has a line longer than the limit of {LONGEST_LINE:,} characters")

    def lines(self) -> Iterator[str]:
        for piece in self.whole_lines():
            yield from (line.decode() for line in piece.splitlines())

    def head(self, skip: int = 0) -> bytes:
        """Its first lines after `skip`, by which its format and layout are told."""
        if skip not in self._heads:
            lines: list[bytes] = []
            size = 0
            every = (line for piece in self.whole_lines() for line in _split_lazily(piece))
            for line in islice(every, skip, skip + _MOST_HEAD_LINES):
                if len(lines) >= _FEWEST_HEAD_LINES and size > _ENOUGH_HEAD_BYTES:
                    break
                lines.append(line)
                size += len(line)
            self._heads[skip] = b"".join(lines)
        return self._heads[skip]


def _split_lazily(piece: bytes) -> Iterator[bytes]:
    for line in BytesIO(piece):
        yield from line.splitlines(keepends=True)  # at lone carriage returns too
