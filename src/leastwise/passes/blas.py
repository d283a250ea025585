"""Holds BLAS to one thread while a fit runs."""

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
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


_hold = _BlasHold()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The setting in which all arithmetic runs: one BLAS thread, and no warnings of overflow."""
    with _hold(), np.errstate(all="ignore"):
        yield
