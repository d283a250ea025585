"""The shared library of the core, and the checks that make an array safe to pass to it.

ctypes releases the GIL for each call, so the threads of a pass run side by side.
"""

import ctypes
import math
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
SUFFIX = ".dll" if sys.platform == "win32" else ".so"
WORK_A_CALL = 1 << 28  # multiplications, roughly. Ctrl-C is heard between calls.

Address = ctypes.c_void_p
Index = ctypes.c_int64
Real = ctypes.c_double

_INDEX_STOPS = {np.int32: 1 << 31, np.int64: 1 << 63}

# The arguments of each function: p is a pointer, i an integer, and r a real number.
_SIGNATURES = {
    "accumulate": "pp",
    "multiply_exactly": "piippii",
    "multiply_sparse": "pppppip",
    "apply": "piipp",
    "quadratic_forms": "pipip",
    "centre": "pipp",
    "eliminate": "piiipp",
    "shift_columns": "pppp",
    "measure_columns": "pp",
    "predict": "pppp",
    "derivatives": "ippip",
    "sum_scores": "pppppp",
    "sum_residuals": "pppprrp",
    "sum_by_level": "piipipp",
    "within_levels": "pppippppp",
    "apply_square": "piiippip",
    "subtract_in_bins": "pippippip",
    "multiply_in_bins": "pippipipp",
    "solve_runs": "piipppiipp",
    "descend_on_gram": "ippppprppppp",
    "descend_on_residuals": "pppppppppp",
    "take_step": "pp",
    "run_epoch": "pippppiipprp",
    "widest_instructions": "",
}


def path_of(instructions: str) -> Path:
    """The file of the build for one of the `INSTRUCTION_SETS`."""
    return Path(__file__).with_name(f"core_{instructions}{SUFFIX}")


@cache
def loaded(path: Path) -> ctypes.CDLL:
    """The library in a file, with the types of its functions declared."""
    if not path.exists():
        raise ImportError(
            f"The compiled core of leastwise, {path}, is missing. Build it by running "
            "`pip install .` or `make demo` in the project's folder."
        )
    library = ctypes.CDLL(str(path))
    for name, letters in _SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes = [{"p": Address, "i": Index, "r": Real}[each] for each in letters]
        function.restype = Index
    return library


def supported() -> tuple[str, ...]:
    """The instruction sets that this processor can run, with the fastest last."""
    return INSTRUCTION_SETS[: loaded(path_of("baseline")).widest_instructions() + 1]


@cache
def chosen() -> ctypes.CDLL:
    """The fastest build that this processor can run."""
    return loaded(path_of(supported()[-1]))


def call(name: str, *arguments: Any) -> None:
    """A call of the core. Arrays and structures are passed by address, and None as null."""
    # No Python code may run while ctypes converts them, or it would turn Ctrl-C into a traceback.
    plain = [
        address(each)
        if type(each) is np.ndarray
        else ctypes.addressof(each)
        if isinstance(each, Arguments)
        else each
        for each in arguments
    ]
    if getattr(chosen(), name)(*plain):
        raise MemoryError(f"There is no memory left for the core's {name}.")


def address(values: Array | None) -> int | None:
    """The address of an array's first value. The caller must keep the array alive.

    In NumPy's binary interface, that address is the first field after the object's header. Reading
    it there takes a tenth of the time of `values.ctypes.data`, which a small fit would feel.
    """
    if values is None:
        return None
    if not isinstance(values, np.ndarray):
        raise TypeError(f"The core was given a {type(values).__name__} in place of an array.")
    return Address.from_address(id(values) + object.__basicsize__).value


class Arguments(ctypes.Structure):
    """A structure of the core's, which `call` passes by address."""


def require(condition: object, what: str) -> None:
    """A check of an argument, which unlike `assert` is never switched off."""
    if not condition:
        raise ValueError(f"The core was given {what}.")


def zeros(*shape: int) -> Array:
    """An array of zeros for the core to add to. Those of `np.zeros` would fault twice a page."""
    array = np.empty(shape)
    array.fill(0.0)
    return array


def aligned_zeros(*shape: int) -> Array:
    """An array of zeros that starts on a cache line, for a table that is updated at random."""
    size = math.prod(shape)
    memory = zeros(size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + size].reshape(shape)


def floats(values: Any, *shape: int) -> Array:
    """The values as contiguous float64 of this shape, copied only if they must be."""
    array = np.asarray(values, np.float64, order="C")
    if array.shape != shape:
        raise ValueError(f"The core was given an array of shape {array.shape} in place of {shape}.")
    return array if array.flags.aligned else array.copy()


def floats_or_none(values: Array | None, *shape: int) -> Array | None:
    """The `floats` of an argument that may be left out."""
    return None if values is None else floats(values, *shape)


def writable(array: Array, *shape: int, dtype: Any = np.float64) -> Array:
    """An array that the core may change in place, so that it cannot be a copy."""
    require(array.shape == shape and array.dtype == dtype, "a result of the wrong shape or type")
    require(array.flags.carray, "a result that is read-only or has gaps")
    return array


def indices(values: Array, stop: int, *shape: int, dtype: Any = np.int32) -> Array:
    """The values as contiguous integers of this shape, each at least 0 and below `stop`."""
    require(
        values.shape == shape and values.dtype.kind in "iu", "indices of the wrong shape or type"
    )
    if values.dtype != dtype:
        values = values.astype(np.int64, copy=False)
    unsigned = values.view(f"u{values.itemsize}")  # in which a negative index is huge
    require(
        not values.size or unsigned.max() < min(stop, _INDEX_STOPS[dtype]), "an index out of range"
    )
    array = np.asarray(values, dtype, order="C")
    return array if array.flags.aligned else array.copy()
