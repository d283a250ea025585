"""Holds BLAS to one thread while a fit runs."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


class _BlasHold:
    """Holds BLAS to one thread while any fit runs, then puts the setting back.

    Our own threads fill the cores, and BLAS's sums would round differently with its thread count.
    """

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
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
                self._controller, self._had_scipy = ThreadpoolController(), has_scipy
            if search or self._users == 0:
                self._limits.append(self._controller.limit(limits=1, user_api="blas"))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                while self._users == 0 and self._limits:
                    self._limits.pop().restore_original_limits()


_hold = _BlasHold()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting in which all arithmetic runs: one BLAS thread, and no warnings of overflow.

    Enter it again after importing scipy.linalg, to hold that BLAS too.
    """
    with _hold(), np.errstate(all="ignore"):
        yield
