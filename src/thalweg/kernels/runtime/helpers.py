"""Compiling a kernel's helpers no further than they need.

Numba optimises every function that it compiles and turns it into machine code, and then does both again in each
caller. A helper is only ever run as part of a kernel, so here it stays as it was lowered until the kernel links it in.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler


class _Unoptimised(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        """Numba writes to a function's environment, so that variable alone gets an address."""
        self._finalize_dynamic_globals()
        environments = [str(own) for own in self._final_module.global_variables if "NumbaEnv" in own.name]
        stub = binding.parse_assembly("\n".join([str(self._codegen._create_empty_module(self.name)), *environments]))
        self._codegen._add_module(stub)
        self._codegen._engine.finalize_object()
        self._finalized = True


class HelperCompiler(compiler.Compiler):
    def __init__(self, typing_context: Any, target_context: Any, library: Any, *others: Any) -> None:
        super().__init__(typing_context, target_context, _Unoptimised(target_context.codegen(), "helper"), *others)
