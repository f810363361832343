"""The project's Numba decorators and intrinsics.

Compiled code allocates nothing: its Python wrapper passes the arrays in. This allows Numba's reference counting to be
disabled with the private option ``_nrt``; its atomic operations would otherwise dominate small functions.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, overload

from sewall.core.jit_cache import KernelCache
from sewall.core.jit_pipeline import HelperCompiler, KernelCompiler

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},  # vectorises sums, and preserves infinities and NaN
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_HELPER_OPTIONS = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk."""
    return _compile_with_cache(function, _OPTIONS)


def matrix_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that calls ``np.dot``, which needs reference counting."""
    return _compile_with_cache(function, _OPTIONS | {"_nrt": True})


def _compile_with_cache[Function: Callable[..., Any]](function: Function, options: dict[str, object]) -> Function:
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper of a kernel. It is inlined into its callers, so the call has no overhead."""
    options = _HELPER_OPTIONS | {"nopython": True}
    return cast(Function, _HelperDispatcher(function, targetoptions=options, pipeline_class=HelperCompiler))


class _HelperDispatcher(CPUDispatcher):  # type: ignore[misc]
    """A function that has no machine code of its own, so a call from Python compiles a separate copy."""

    def get_call_template(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
        """Type a call from compiled code. Numba would compile a separate version for each constant argument."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._callable_copy(*args, **kwargs)

    @functools.cached_property
    def _callable_copy(self) -> Any:
        return numba.njit(**_OPTIONS)(self.py_func)


def implements[Function: Callable[..., Any]](
    generic: Callable[..., Any], tuple_type: type
) -> Callable[[Function], Function]:
    """Register the compiled implementation of ``generic`` for a first argument of the named tuple ``tuple_type``."""

    def register(function: Function) -> Function:
        def select_implementation(*types: Any) -> Function | None:
            return function if types[0].instance_class is tuple_type else None

        options = _HELPER_OPTIONS | {"pipeline_class": HelperCompiler}
        overload(generic, jit_options=options, strict=False)(select_implementation)
        return function

    return register


def _create_bit_intrinsic(emit: Callable[[Any, Any, Any], Any]) -> Callable[[Any], int]:
    """Return a function from uint64 to int64 whose LLVM instruction is ``emit(context, builder, word)``."""

    def define(_context: Any, word: Any) -> Any:
        return numba.int64(numba.uint64), lambda context, builder, _, words: emit(context, builder, words[0])

    return cast(Callable[[Any], int], intrinsic(define))


# In compiled code `int` preserves an unsigned type, and arithmetic on signed and unsigned integers gives floats.
to_int64 = cast(Callable[[Any], int], np.int64)
count_bits = _create_bit_intrinsic(lambda _, builder, word: builder.ctpop(word))
find_lowest_bit = _create_bit_intrinsic(
    lambda context, builder, word: builder.cttz(word, context.get_constant(numba.boolean, 0))
)
