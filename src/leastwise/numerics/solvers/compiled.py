"""Numba compilation of the loops that BLAS cannot do. Importing this module is slow."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache on disk, changed so that a damaged file or a full disk does not end a fit."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(signature, result)


def compiled(function: _Function) -> _Function:
    """The function, compiled on first use, with its machine code kept on disk where possible."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder for the cache can be written
        dispatcher._cache = _ForgivingCache(function)
    return cast(_Function, dispatcher)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, address: Any) -> Any:
    """A hint to the processor, in compiled code, to start loading the memory at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        for_reading = word(0)
        keep_close = word(3)
        data = word(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), for_reading, keep_close, data]
        )
        return context.get_dummy_value()

    return numba.types.void(address), generate
