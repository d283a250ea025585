"""Compiles the loops that BLAS cannot do. Importing this imports Numba, which is slow."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def compiled(function: _Function) -> _Function:
    """Compile on first use, and keep the machine code on disk where that is possible."""
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no folder for the cache can be written
        return cast(_Function, numba.njit(**_OPTIONS)(function))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, address: Any) -> Any:
    """In compiled code, asks the processor to start loading the memory at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading, keep_close, data = word(0), word(3), word(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), for_reading, keep_close, data]
        )
        return context.get_dummy_value()

    return numba.types.void(address), generate
