"""An explicit SIMD vector for Numba: a few machine registers that act as one number.

LLVM's own vectoriser gives up on some loops without saying so. These types leave it no choice, and use only
portable LLVM operations. Arithmetic mixes vectors and scalars; a scalar takes the vector's precision.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, overload, register_model

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]
_NATIVE_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
REGISTER_BYTES = int(os.environ.get("THALWEG_REGISTER_BYTES", _NATIVE_BYTES))  # to test other processors' code
# Four registers leave room for the three or four vectors that a hot loop holds; Arm has many narrow ones.
REGISTERS = 8 if REGISTER_BYTES == 16 else 4
VECTOR_BYTES = REGISTERS * REGISTER_BYTES

Vector = Any  # a `VectorType` value; it exists only inside compiled code
INT32 = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = REGISTER_BYTES * 8 // dtype.bitwidth  # in one register
        self.width = self.lanes * REGISTERS
        super().__init__(f"Vector({dtype} x {self.width})")

    @property
    def register(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType(), self.lanes)

    @property
    def integer_register(self) -> Any:
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.lanes)

    @property
    def suffix(self) -> str:
        return f"v{self.lanes}f{self.dtype.bitwidth}"


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.ArrayType(vector.register, REGISTERS))


def call_llvm(builder: Any, name: str, returns: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(INT32, len(lanes))(lanes))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, first, first, [0] * lanes)


def registers_of(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> list[Any]:
    """The registers of a vector, or of a scalar repeated in every lane."""
    if isinstance(given, VectorType):
        return [builder.extract_value(value, i) for i in range(REGISTERS)]
    return [splat(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)] * REGISTERS


def _common_type(arguments: Any) -> VectorType | None:
    vectors = {argument for argument in arguments if not isinstance(argument, types.Number | types.Boolean)}
    vector = vectors.pop() if len(vectors) == 1 else None
    return vector if isinstance(vector, VectorType) else None


def _lanewise(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Define `function` on vectors, given `emit(builder, vector_type, *registers)` for one register."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            vector = _common_type(arguments)
            return vector(*arguments) if vector and len(arguments) == arity else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = signature.return_type
        pairs = zip(values, signature.args, strict=True)
        operands = [registers_of(context, builder, value, given, vector) for value, given in pairs]
        results = [emit(builder, vector, *registers) for registers in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, results)

    infer_global(function, types.Function(Typing))
    for position in range(arity):
        scalars = [types.Number] * position
        lower_builtin(function, *scalars, VectorType, *[types.Any] * (arity - position - 1))(lower)


def _operation(emit: Callable[..., Any]) -> Any:
    def function(*arguments: Any) -> Any:
        raise TypeError("this function exists only in compiled code")

    function.__doc__ = emit.__doc__
    _lanewise(function, emit.__code__.co_argcount - 2, emit)
    return function


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, _, *operands: getattr(builder, name)(*operands, flags=["contract"])


for _operator, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _lanewise(getattr(operator, _operator), 2, _instruction(_name))
    _lanewise(getattr(operator, "i" + _operator), 2, _instruction(_name))
_lanewise(operator.neg, 1, _instruction("fneg"))
_lanewise(abs, 1, lambda builder, vector, x: call_llvm(builder, f"llvm.fabs.{vector.suffix}", x.type, [x]))


@_operation
def sqrt(builder: Any, vector: VectorType, x: Any) -> Any:
    """The square root of each lane."""
    return call_llvm(builder, f"llvm.sqrt.{vector.suffix}", x.type, [x])


@_operation
def log(builder: Any, vector: VectorType, x: Any) -> Any:
    """The logarithm of each lane, by a call for each: not for a hot loop."""
    return call_llvm(builder, f"llvm.log.{vector.suffix}", x.type, [x])


@_operation
def if_less(builder: Any, _: VectorType, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where left < right, `otherwise` elsewhere (and so where either is NaN)."""
    return builder.select(builder.fcmp_ordered("<", left, right), then, otherwise)


@overload(if_less, strict=False)
def _if_less_on_scalars(left: Any, *_: Any) -> Any:
    if isinstance(left, types.Float):
        return lambda left, right, then, otherwise: then if left < right else otherwise
    return None


@_operation
def low_bits_as_exponent(builder: Any, vector: VectorType, x: Any) -> Any:
    """The power of two whose biased exponent is in the lowest bits of x."""
    mantissa_bits = vector.integer_register([23 if vector.dtype.bitwidth == 32 else 52] * vector.lanes)
    return builder.bitcast(builder.shl(builder.bitcast(x, vector.integer_register), mantissa_bits), x.type)


@intrinsic
def is_single(_: Any, vector: Any) -> Any:
    """Whether the lanes are float32; a constant, so the other branch costs nothing."""
    return types.boolean(vector), lambda *_: ir.IntType(1)(vector.dtype.bitwidth == 32)


@intrinsic
def filled(_: Any, like: Any, scalar: Any) -> Any:
    """A vector of the same type as `like`, with `scalar` in every lane."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, registers_of(context, builder, values[1], scalar, like))

    return like(like, scalar), lower


@intrinsic
def from_bits(_: Any, like: Any, word: Any) -> Any:
    """A vector of the same type as `like`, whose lane i is bit i of `word`, as 0.0 or 1.0."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        integers, floats, results = like.integer_register, like.register, []
        for i in range(REGISTERS):
            part = builder.lshr(values[1], values[1].type(i * like.lanes))
            part = context.cast(builder, part, word, types.Integer.from_bitwidth(like.dtype.bitwidth))
            bits = integers([1 << lane for lane in range(like.lanes)])
            is_set = builder.icmp_unsigned("==", builder.and_(splat(builder, part, like.lanes), bits), bits)
            results.append(builder.select(is_set, floats([1.0] * like.lanes), floats(None)))
        return cgutils.pack_array(builder, results)

    return like(like, word), lower


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of all lanes, in a fixed order."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first, *others = registers_of(context, builder, values[0], vector, vector)
        for other in others:
            first = builder.fadd(first, other)
        while (half := first.type.count // 2) > 0:
            low, high = (shuffle(builder, first, first, list(range(i, i + half))) for i in (0, half))
            first = builder.fadd(low, high)
        return builder.extract_element(first, INT32(0))

    return vector.dtype(vector), lower
