"""How kernels are compiled and cached."""

import gc
import hashlib
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import caching, compiler, event, serialize
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from thalweg.disk.atomic import atomic_writer
from thalweg.kernels.runtime.helpers import HelperCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would make isfinite(nan) true and fold away the rounding in `exp`. Kernels allocate nothing,
# so reference counts, which are atomic and contended between threads, are switched off.
OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "_nrt": False}
_HELPER_OPTIONS = OPTIONS | {"pipeline_class": HelperCompiler, "no_cfunc_wrapper": True}
INLINE_OPTIONS = _HELPER_OPTIONS | {"forceinline": True}
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def kernel(function: Function) -> Function:
    """Compile an entry point: callable from Python, free of the GIL, cached on disk."""
    dispatcher = numba.njit(nogil=True, **OPTIONS)(function)
    dispatcher._compiler.compile = _without_collecting(dispatcher._compiler.compile)
    dispatcher._cache = _DiskCache(function.__module__ + "." + function.__qualname__)
    return dispatcher


def _without_collecting(compile_kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Compiling makes millions of objects, and looking among them for garbage would take a seventh of its time."""

    def compile_quietly(*arguments: Any) -> Any:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return compile_kernel(*arguments)
        finally:
            if was_collecting:
                gc.enable()

    return compile_quietly


def inline(function: Function) -> Function:
    """Mark a small helper of kernels. From Python it stays the plain function."""
    return register_jitable(**INLINE_OPTIONS)(function)


def routine(function: Function) -> Function:
    """Mark a helper that holds a hot loop, and so is better with the registers to itself."""
    return register_jitable(**_HELPER_OPTIONS)(function)


def uncompiled(function: Any) -> Callable[..., Any]:
    """A kernel's loop as plain Python, for it to call functions that are not compiled."""
    return function.py_func


def pointer_to(function: Any, *arguments: Any) -> Any:
    """A kernel, compiled for arguments like these, in the form that another kernel can take and call."""
    import_module("numba.experimental.function_type")  # teaches Numba the type, as only compiling otherwise does
    signature = tuple(numba.typeof(argument) for argument in arguments)
    function.compile(signature)
    return numba.types.CompileResultWAP(function.overloads[signature])


@contextmanager
def without_compiling(clock: Callable[[], float]) -> Iterator[Callable[[], float]]:
    """A clock that stands still while kernels are compiled or loaded."""
    pauses = _Pauses(clock)
    with event.install_listener("numba:compiler_lock", pauses):
        yield lambda: clock() - pauses.total


class _Pauses(event.Listener):
    """Listeners hear every thread, and only this one's waiting counts."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._thread, self._depth, self._since, self.total = clock, threading.get_ident(), 0, 0.0, 0.0

    def on_start(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._since, self._depth = self._since if self._depth else self._clock(), self._depth + 1

    def on_end(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._depth -= 1
            self.total += 0.0 if self._depth else self._clock() - self._since


def cache_directory() -> Path:
    return Path(os.environ.get("THALWEG_CACHE") or platformdirs.user_cache_path("thalweg"))


@cache
def _source_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    build = f"{numba.__version__} {sys.version} {os.environ.get('THALWEG_REGISTER_BYTES')}"
    return hashlib.sha256(sources + build.encode()).hexdigest()[:16]


@cache
def _announce_compilation() -> None:
    logging.getLogger("thalweg").info("Compiling kernels for this processor; later runs reuse them.")


class _DiskCache(caching.NullCache):
    """One file per compiled signature, keyed on every kernel source.

    Numba's own cache serves stale code after an edit in another file, and its shared index is not safe when
    several processes compile at once. With nowhere to write, this one compiles in every process.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(f"{self._name} {signature} {codegen.magic_tuple()}".encode()).hexdigest()
        return cache_directory() / "kernels" / _source_digest() / key[:32]

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            content = self._path(signature, context.codegen()).read_bytes()
        except OSError:
            content = b""
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(pickled).digest():  # damaged machine code would crash every later run
            _announce_compilation()
            return None
        rtsys.initialize(context)  # all that loading needs; a full `context.refresh()` costs 0.3 s
        return compiler.CompileResult._rebuild(context, *pickle.loads(pickled))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = self._path(signature, compiled.codegen)
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            pickled = serialize.dumps(compiled._reduce())
            with atomic_writer(path) as file:
                file.write(hashlib.sha256(pickled).digest() + pickled)
