"""SciPy's matrix multiplication, called from compiled code through its address."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

from thalweg.kernels.runtime.jit import routine


def gemm_address(dtype: np.dtype) -> int:
    return get_cython_function_address("scipy.linalg.cython_blas", "sgemm" if dtype == np.float32 else "dgemm")


@intrinsic
def _call_fortran(_: Any, address: Any, arguments: Any) -> Any:
    """Arrays go as their data, and scalars by reference."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else cgutils.alloca_once_value(builder, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        ]
        signature = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(values[0], signature.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(types.int64, arguments), lower


@routine
def multiply(
    gemm: int,
    m: int,
    k: int,
    n: int,
    scale: float,
    a: np.ndarray,
    a_transposed: bool,
    b: np.ndarray,
    b_transposed: bool,
    keep: float,
    c: np.ndarray,
) -> None:
    """c (m x n) = keep c + scale a (m x k) b (k x n), on flat row-major matrices, perhaps stored transposed."""
    # Fortran sees each matrix transposed, so it is asked for c' = b' a'.
    forms = np.uint8(ord("T") if b_transposed else ord("N")), np.uint8(ord("T") if a_transposed else ord("N"))
    left, right = (b, np.int32(k if b_transposed else n)), (a, np.int32(m if a_transposed else k))
    sizes = (np.int32(n), np.int32(m), np.int32(k), c.dtype.type(scale))
    _call_fortran(gemm, forms + sizes + left + right + (c.dtype.type(keep), c, np.int32(n)))
