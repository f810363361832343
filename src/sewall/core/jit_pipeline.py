"""Numba compiler pipelines that optimise each kernel once.

By default Numba optimises every function, and generates its machine code, before linking it into its callers. A helper
that is nested five calls deep would be compiled six times, although only the copy in the kernel ever runs.
"""

import gc
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of a kernel. Its Python entry point, which only unboxes the arguments, is not optimised."""

    def _optimize_functions(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython") and not function.is_declaration:
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        super()._optimize_functions(module)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """The LLVM code of a helper, which is only linked into its callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        manager, builder = llvm.create_new_function_pass_manager(), self._codegen._pass_builder()
        manager.add_sroa_pass()  # these two passes are cheap, and remove most of the code that Numba emits
        manager.add_simplify_cfg_pass()
        for function in module.functions:
            if not function.is_declaration:
                manager.run(function, builder)

    def _optimize_final_module(self) -> None:
        """No-op: the kernel's library optimises the code after inlining."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    """The pipeline of a function that Python calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # the compiler creates millions of objects, and scanning them takes a tenth of its time
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class HelperCompiler(Compiler):  # type: ignore[misc]
    """The pipeline of a function that only compiled code calls. It generates no machine code."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        result = super().compile_extra(function)
        # Numba identifies an overload by a unique built-in function, which is never called.
        entry_point = list[object]().copy
        result.target_context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)
