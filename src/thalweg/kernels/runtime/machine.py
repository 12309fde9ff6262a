"""The few operations that Numba lacks: atomics, prefetching, yielding a core, and the floating-point mode."""

import platform
import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from thalweg.kernels.runtime.jit import kernel
from thalweg.kernels.runtime.vector import INT32, call_llvm

_INT64 = ir.IntType(64)
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
_FLUSH_BITS = 0x8040 if _IS_X86 else 1 << 24  # MXCSR's FTZ and DAZ; FPCR's FZ


def _element(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, values[0]).data, [values[1]])


@intrinsic
def atomic_add(_: Any, counters: Any, index: Any) -> Any:
    """Add one to counters[index] and return its old value."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return builder.atomic_rmw("add", _element(context, builder, *call), _INT64(1), "acq_rel")

    return types.int64(counters, types.int64), lower


@intrinsic
def atomic_read(_: Any, counters: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, *call: Any) -> Any:
        return builder.load_atomic(_element(context, builder, *call), "acquire", 8)

    return types.int64(counters, types.int64), lower


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load array.flat[index]. An index out of range is harmless."""

    def lower(context: Any, builder: Any, *call: Any) -> Any:
        address = builder.bitcast(_element(context, builder, *call), cgutils.voidptr_t)
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *map(INT32, (0, 3, 1))])
        return context.get_dummy_value()

    return types.none(array, types.int64), lower


@intrinsic
def yield_processor(_: Any) -> Any:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    return types.int32(), lambda _, builder, *__: call_llvm(builder, name, INT32, [])


@intrinsic
def _read_mode(_: Any) -> Any:
    def lower(_: Any, builder: Any, *__: Any) -> Any:
        if _IS_X86:
            slot = cgutils.alloca_once(builder, INT32)
            call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), [slot])
            return builder.zext(builder.load(slot), _INT64)
        return call_llvm(builder, "llvm.aarch64.get.fpcr", _INT64, []) if _IS_ARM else _INT64(0)

    return types.int64(), lower


@intrinsic
def _write_mode(_: Any, mode: Any) -> Any:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        if _IS_X86:
            slot = cgutils.alloca_once_value(builder, builder.trunc(values[0], INT32))
            call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), [slot])
        elif _IS_ARM:
            call_llvm(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), list(values))
        return context.get_dummy_value()

    return types.none(types.int64), lower


@kernel
def flush_denormals() -> int:
    """Make this thread treat denormal numbers as zero. Returns the mode to restore."""
    mode = _read_mode()
    _write_mode(mode | _FLUSH_BITS)
    return mode


@kernel
def set_float_mode(mode: int) -> None:
    _write_mode(mode)
