"""Holds BLAS to one thread while a fit runs, also a BLAS that is loaded in the middle of it."""

import ctypes
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, PathFinder
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController


@contextmanager
def _from_any_thread() -> Iterator[None]:
    """The setting in which this thread may change OpenBLAS's limit, and leaves others free to.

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
    """Holds BLAS to one thread while any fit runs, then puts the setting back.

    Our own threads fill the cores, and BLAS's sums would round differently with its thread count.

    SciPy brings a BLAS of its own, and is imported only where it is needed. So the hold is also a
    finder in `sys.meta_path`, where it hears of every import during a fit, whoever makes it. It
    stays there between fits, and is idle then: to take it out could make an import on another
    thread skip a finder.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._users = 0
        self._controller: Any = None
        self._modules = 0  # how many had been imported at the last search for libraries
        self._limits: list[Any] = []

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)
            if self._users == 0:
                self._limit(search=self._modules != len(sys.modules))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._users == 0 and self._limits:
                    with _from_any_thread():
                        self._limits.pop().restore_original_limits()

    def _limit(self, search: bool) -> None:
        if search:
            self._modules = len(sys.modules)
            self._controller = ThreadpoolController()
        with _from_any_thread():
            self._limits.append(self._controller.limit(limits=1, user_api="blas"))

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> None:
        """Load a compiled module's libraries ahead of its import, and hold any BLAS among them.

        The import itself is left to the finders that follow, as is any error in loading.
        """
        spec = PathFinder.find_spec(name, path) if self._users else None
        if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
            return
        with self._lock, suppress(OSError):
            if self._users:
                ctypes.CDLL(spec.origin)
                self._limit(search=True)


_hold = _BlasHold()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting in which all arithmetic runs: one BLAS thread, and no warnings of overflow."""
    with _hold(), np.errstate(all="ignore"):
        yield
