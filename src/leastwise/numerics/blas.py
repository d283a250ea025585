"""A limit of one BLAS thread while a fit runs, also for a BLAS that is loaded during the fit."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController


@contextmanager
def _from_any_thread() -> Iterator[None]:
    """A context in which this thread may change OpenBLAS's limit, and after which any other may.

    Recent versions of threadpoolctl obey the first thread that sets the limit, and silently ignore
    the rest. But a library may be loaded on any thread, and a fit may run on any.
    """
    release = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
    release(force=True)
    try:
        yield
    finally:
        release(force=True)


class _BlasHold:
    """A shared context that limits BLAS to one thread, until its last user leaves.

    The library's own threads already fill the cores, and the rounding of BLAS's sums would depend
    on its number of threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._controller: Any = None
        self._had_scipy = False
        self._limits: list[Any] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            # SciPy brings a BLAS of its own, and may have been imported since the last search.
            has_scipy = "scipy.linalg" in sys.modules
            search = self._controller is None or has_scipy != self._had_scipy
            if search:
                self._controller = ThreadpoolController()
                self._had_scipy = has_scipy
            if search or self._users == 0:
                with _from_any_thread():
                    self._limits.append(self._controller.limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._users == 0 and self._limits:
                    with _from_any_thread():
                        self._limits.pop().restore_original_limits()


_hold = _BlasHold()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The context in which all arithmetic runs: one BLAS thread, and no floating-point warnings."""
    with _hold(), np.errstate(all="ignore"):
        yield


def scipy_module(name: str) -> Any:
    """A SciPy module that calls BLAS, such as "linalg", with SciPy's BLAS limited like NumPy's.

    SciPy is imported only where it is needed, which may be in the middle of a fit. ruff refuses any
    other import of these modules.
    """
    module = import_module(f"scipy.{name}")
    with _hold():
        return module
