"""Runs a function over the parts of a table on local threads, and merges in a fixed order."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from leastwise.tables.table import MisalignedError, Part, Table

T = TypeVar("T")


class Monitor:
    """Hears how a long job is going. This one says nothing."""

    def passing(self, label: str, done: int, total: int) -> None:
        """`done` of the `total` steps of a stage are over."""

    def descending(self, iteration: int, loss: float) -> None:
        """An iterative solver has reached this loss."""


def merge_tree(values: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """Merge neighbours in pairs, then pairs of pairs, so rounding never depends on timing."""
    stack: list[T] = []
    for count, value in enumerate(values, 1):
        stack.append(value)
        while count % 2 == 0:
            stack[-2:] = [merge(*stack[-2:])]
            count //= 2
    while len(stack) > 1:
        stack[-2:] = [merge(*stack[-2:])]
    return stack[0]


def quietly(function: Callable[..., T], *arguments: Any) -> T:
    """Overflow is looked for in the results, so NumPy's warnings about it are only noise."""
    with np.errstate(all="ignore"):
        return function(*arguments)


class Runner:
    local = True

    def __init__(self, threads: int | None, monitor: Monitor) -> None:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        self.threads, self.monitor = threads or usable or 1, monitor
        self._pool = ThreadPoolExecutor(self.threads, "leastwise")

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def map(self, function: Callable[[Any], T], items: Sequence[Any]) -> Iterator[T]:
        """Results in order. Only a few are ever waiting, which bounds the memory."""
        if self.threads == 1 or len(items) == 1:
            yield from (quietly(function, item) for item in items)
            return
        waiting: deque[Future[T]] = deque()
        try:
            for item in items:
                waiting.append(self._pool.submit(quietly, function, item))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()

    def scan(self, table: Table, function: Callable[[int, Part], T], label: str) -> Iterator[T]:
        done = 0
        while parts := list(enumerate(table.parts()))[done:]:
            total = done + len(parts)
            try:
                for result in self.map(lambda numbered: function(*numbered), parts):
                    done += 1
                    self.monitor.passing(label, done, total)
                    yield result
                return
            except MisalignedError:
                table.realign()

    def reduce(
        self,
        table: Table,
        function: Callable[[int, Part], T],
        merge: Callable[[T, T], T],
        label: str,
    ) -> T:
        return merge_tree(self.scan(table, function, label), merge)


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
    with _hold(), np.errstate(all="ignore"):
        yield
