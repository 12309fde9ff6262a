"""Views of a contiguous array as a sequence of SIMD vectors: `view[i]` loads one and `view[i] = x` stores it."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import CPointer
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from thalweg.kernels.runtime.vector import (
    INT32,
    REGISTERS,
    VECTOR_BYTES,
    VectorType,
    call_llvm,
    registers_of,
    shuffle,
    splat,
)

View = Any  # a `_ViewType` value; it exists only inside compiled code
DOTS = 8  # independent sums that `add_dots` keeps in flight: enough to hide the latency of a multiply-add
# By pairs of registers left. Adding neighbours would become a horizontal add, which is slow.
_AVX_FOLDS = {
    4: ([0, 8, 1, 9, 4, 12, 5, 13], 2),
    2: ([0, 1, 8, 9, 4, 5, 12, 13], 2),
    1: ([0, 1, 2, 3, 8, 9, 10, 11], 4),
}
_INT64 = ir.IntType(64)


class _ViewType(types.Type):
    def __init__(self, vector: VectorType, bounded: bool) -> None:
        self.vector, self.bounded = vector, bounded
        super().__init__(f"View({vector}, bounded={bounded})")


@register_model(_ViewType)
class _ViewModel(models.StructModel):
    def __init__(self, manager: Any, view: _ViewType) -> None:
        super().__init__(manager, view, [("data", CPointer(view.vector.dtype)), ("size", types.int64)])


def _make_view(array: Any, bounded: bool) -> tuple[_ViewType, Any]:
    view = _ViewType(VectorType(array.dtype), bounded)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        result = cgutils.create_struct_proxy(view)(context, builder)
        result.data = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        result.size = values[2] if bounded else _INT64(0)
        return result._getvalue()

    return view, lower


@intrinsic
def padded(_: Any, array: Any, start: Any) -> Any:
    """The vectors from `array.flat[start]` on. The array must have room for each whole vector that is used."""
    view, lower = _make_view(array, bounded=False)
    return (view(array, types.int64), lower) if array.layout == "C" else None


@intrinsic
def span(_: Any, array: Any, start: Any, size: Any) -> Any:
    """`size` elements from `array.flat[start]` on. Lanes past the last read as zero and are not written."""
    view, lower = _make_view(array, bounded=True)
    return (view(array, types.int64, types.int64), lower) if array.layout == "C" else None


@intrinsic
def width(_: Any, array: Any) -> Any:
    """How many of the array's elements make one vector; a constant."""
    return types.int64(array), lambda *_: _INT64(VectorType(array.dtype).width)


def padded_size(size: int, dtype: DTypeLike) -> int:
    """`size` rounded up to whole vectors."""
    return size + -size % (VECTOR_BYTES // np.dtype(dtype).itemsize)


def aligned_zeros(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, so that no load straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


class _Access:
    """The addresses of one vector of a view, register by register."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder, self.vector = builder, signature.args[0].vector
        view = cgutils.create_struct_proxy(signature.args[0])(context, builder, values[0])
        index = context.cast(builder, values[1], signature.args[1], types.int64)
        offset = builder.mul(index, _INT64(self.vector.width))
        self.first, self.remaining = builder.gep(view.data, [offset]), builder.sub(view.size, offset)

    def pointer(self, register: int) -> Any:
        element = self.builder.gep(self.first, [_INT64(register * self.vector.lanes)])
        return self.builder.bitcast(element, self.vector.register.as_pointer())

    def has(self, elements: int) -> Any:
        return self.builder.icmp_signed(">=", self.remaining, _INT64(elements))

    def load(self, register: int) -> Any:
        return self.builder.load(self.pointer(register), align=4)

    def store(self, register: int, value: Any) -> None:
        self.builder.store(value, self.pointer(register), align=4)

    def _mask(self, register: int) -> Any:
        lanes = self.vector.lanes
        positions = ir.VectorType(INT32, lanes)(list(range(register * lanes, (register + 1) * lanes)))
        remaining = splat(self.builder, self.builder.trunc(self.remaining, INT32), lanes)
        return self.builder.icmp_signed("<", positions, remaining)

    def load_part(self, register: int) -> Any:
        arguments = [self.pointer(register), INT32(4), self._mask(register), self.vector.register(None)]
        name = f"llvm.masked.load.{self.vector.suffix}.p0"
        return call_llvm(self.builder, name, self.vector.register, arguments)

    def store_part(self, register: int, value: Any) -> None:
        # A masked store is very slow on some AMD cores, so only the register that needs one gets one.
        builder, lanes = self.builder, self.vector.lanes
        with builder.if_else(self.has((register + 1) * lanes)) as (full, partial):
            with full:
                self.store(register, value)
            with partial, builder.if_then(self.has(register * lanes + 1)):
                arguments = [value, self.pointer(register), INT32(4), self._mask(register)]
                call_llvm(builder, f"llvm.masked.store.{self.vector.suffix}.p0", ir.VoidType(), arguments)


@type_callable(len)
def _type_len(_: Any) -> Any:
    return lambda view: types.int64 if isinstance(view, _ViewType) and view.bounded else None


@lower_builtin(len, _ViewType)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    size = cgutils.create_struct_proxy(signature.args[0])(context, builder, values[0]).size
    width = signature.args[0].vector.width
    return builder.udiv(builder.add(size, _INT64(width - 1)), _INT64(width))


@type_callable(operator.getitem)
def _type_getitem(_: Any) -> Any:
    return lambda view, index: view.vector if isinstance(view, _ViewType) else None


@lower_builtin(operator.getitem, _ViewType, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    access = _Access(context, builder, signature, values)
    registers = range(REGISTERS)
    if not signature.args[0].bounded:
        return cgutils.pack_array(builder, [access.load(i) for i in registers])
    slots = [cgutils.alloca_once(builder, access.vector.register) for _ in registers]
    with builder.if_else(access.has(access.vector.width), likely=True) as branches:
        for branch, load in zip(branches, (access.load, access.load_part), strict=True):
            with branch:
                for i in registers:
                    builder.store(load(i), slots[i])
    return cgutils.pack_array(builder, [builder.load(slot) for slot in slots])


@type_callable(operator.setitem)
def _type_setitem(_: Any) -> Any:
    return lambda view, index, value: types.none if isinstance(view, _ViewType) else None


@lower_builtin(operator.setitem, _ViewType, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    access = _Access(context, builder, signature, values)
    registers = registers_of(context, builder, values[2], signature.args[2], access.vector)
    fits = access.has(access.vector.width) if signature.args[0].bounded else cgutils.true_bit
    with builder.if_else(fits, likely=True) as branches:
        for branch, store in zip(branches, (access.store, access.store_part), strict=True):
            with branch:
                for i, register in enumerate(registers):
                    store(i, register)
    return context.get_dummy_value()


@intrinsic
def zero(_: Any, view: Any) -> Any:
    """A vector of zeros, of the type that `view` holds."""
    return view.vector(view), lambda context, *_: context.get_value_type(view.vector)(None)


def _sum_each(builder: Any, registers: list[Any]) -> Any:
    """One lane per register, holding its sum: a transposition folded into the additions."""
    in_halves = registers[0].type.count == 8  # AVX shuffles cheaply only within 128 bits
    while len(registers) > 1 or registers[0].type.count > DOTS:
        lanes = registers[0].type.count
        if len(registers) == 1:
            registers, lanes = registers * 2, lanes // 2
        pairs = list(zip(registers[::2], registers[1::2], strict=True))
        if len(registers) * lanes == DOTS:
            registers = [shuffle(builder, a, b, list(range(2 * lanes))) for a, b in pairs]
            continue
        left, gap = list(range(0, 2 * lanes, 2)), 1
        if in_halves:
            left, gap = _AVX_FOLDS[len(pairs)]
        right = [lane + gap for lane in left]
        registers = [builder.fadd(shuffle(builder, a, b, left), shuffle(builder, a, b, right)) for a, b in pairs]
    return registers[0]


@intrinsic
def add_dots(_: Any, view: Any, first: Any, vector: Any, out: Any, position: Any) -> Any:
    """Add the dot product of `view[first + i]` and `vector` to `out.flat[position + i]`, for i < DOTS."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [
            _Access(context, builder, signature, [values[0], builder.add(values[1], _INT64(i))]) for i in range(DOTS)
        ]
        sums = [vector.register([-0.0] * vector.lanes)] * DOTS
        for i, factor in enumerate(registers_of(context, builder, values[2], vector, vector)):
            sums = [
                call_llvm(builder, f"llvm.fmuladd.{vector.suffix}", factor.type, [row.load(i), factor, so_far])
                for row, so_far in zip(rows, sums, strict=True)
            ]
        dots = _sum_each(builder, sums)
        target = builder.gep(context.make_array(out)(context, builder, values[3]).data, [values[4]])
        target = builder.bitcast(target, dots.type.as_pointer())
        builder.store(builder.fadd(builder.load(target, align=4), dots), target, align=4)
        return context.get_dummy_value()

    return types.none(view, types.int64, vector, out, types.int64), lower
