"""A limit of one BLAS thread while a fit runs, also for a BLAS that is loaded during the fit."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController


def _set_threads(libraries: list[Any], counts: list[int]) -> None:
    """A step that sets each library's threads from this thread, after which any other thread may.

    Recent versions of threadpoolctl obey the first thread that sets OpenBLAS's limit, and silently
    ignore the rest. But a library may be loaded on any thread, and a fit may run on any.
    """
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
    release(force=True)
    for library, count in zip(libraries, counts, strict=True):
        library.set_num_threads(count)
    release(force=True)


class _BlasHold:
    """A shared context that limits BLAS to one thread, until its last user leaves.

    The library's own threads already fill the cores, and the rounding of BLAS's sums would depend
    on its number of threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._libraries: list[Any] = []
        self._had_scipy: bool | None = None
        self._before: list[tuple[list[Any], list[int]]] = []  # libraries, with their own threads

    def __enter__(self) -> None:
        with self._lock:
            # SciPy brings a BLAS of its own, and may have been imported since the last search.
            has_scipy = "scipy.linalg" in sys.modules
            if search := has_scipy != self._had_scipy:
                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
                self._had_scipy = has_scipy
            if search or self._users == 0:
                libraries = self._libraries
                self._before.append((libraries, [each.get_num_threads() for each in libraries]))
                _set_threads(libraries, [1] * len(libraries))
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            while self._users == 0 and self._before:
                _set_threads(*self._before.pop())


_hold = _BlasHold()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The context in which all arithmetic runs: one BLAS thread, and no floating-point warnings."""
    with _hold, np.errstate(all="ignore"):
        yield


def scipy_module(name: str) -> Any:
    """A SciPy module that calls BLAS, such as "linalg", with SciPy's BLAS limited like NumPy's.

    SciPy is imported only where it is needed, which may be in the middle of a fit. ruff refuses any
    other import of these modules.
    """
    module = import_module(f"scipy.{name}")
    with _hold:
        return module
