"""The runner that maps a function over a table's parts on threads, and merges in fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import numpy as np

from leastwise.passes.execution.cache import BlockCache
from leastwise.tables.table import MisalignedError, Part, Table

T = TypeVar("T")

_REUSED_BYTES = 16 << 20


class Monitor:
    """A listener to the progress of a long job. This base class shows nothing."""

    def passing(self, label: str, done: int, total: int) -> None:
        """A report that `done` of the `total` steps of a stage are over."""

    def descending(self, iteration: int, loss: float) -> None:
        """A report that an iterative solver has reached this loss."""


def merge_tree(values: Iterable[T], merge: Callable[[T, T], T]) -> T:
    """The values merged in pairs, then in pairs of pairs, so rounding never depends on timing."""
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
    """The result of a call, without NumPy's warnings. Callers look for overflow in results."""
    with np.errstate(all="ignore"):
        return function(*arguments)


def _new_pool(threads: int) -> ThreadPoolExecutor:
    """A pool of threads, in a process whose allocator reuses the memory of a batch for the next.

    glibc returns freed arrays to the system, which then has to clear each page again, until it has
    seen a larger array freed. This one is never touched, and so takes no memory.
    """
    np.empty(_REUSED_BYTES, np.uint8)
    return ThreadPoolExecutor(threads, "leastwise")


class Runner:
    """A pool of threads that maps over parts. `DaskRunner` does the same on a cluster."""

    local = True
    client: Any = None  # of Dask, where the passes run on a cluster

    def __init__(self, threads: int | None, monitor: Monitor) -> None:
        usable = (
            len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        )
        self.threads = threads or usable or 1
        self.monitor = monitor
        self._pool: ThreadPoolExecutor | None = None  # a table of one part needs none
        self._cache: BlockCache | None = None

    def new_cache(self, spills: bool) -> BlockCache:
        """A cache for one fit. It ends the last fit's, and lasts at most as long as the runner."""
        self._release_cache()
        self._cache = BlockCache(spills)
        return self._cache

    def _release_cache(self) -> None:
        if self._cache is not None:
            self._cache.close()
        self._cache = None

    def close(self) -> None:
        """A step that releases the threads and the cache, without waiting for pending work."""
        if self._pool is not None:
            self._pool.shutdown(wait=False, cancel_futures=True)
        self._release_cache()

    def map(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """The function's result for each item, in order. Few wait at once, which bounds memory."""
        if self.threads == 1 or (isinstance(items, Sized) and len(items) == 1):
            yield from (quietly(function, item) for item in items)
            return
        pool = self._pool = self._pool or _new_pool(self.threads)
        waiting: deque[Future[T]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(quietly, function, item))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()

    def beside(self, job: Callable[["Runner"], T]) -> Future[T]:
        """The future result of a job on another thread, which has a runner of one thread."""

        def run() -> T:
            with closing(Runner(1, Monitor())) as own:
                return job(own)

        self._pool = self._pool or _new_pool(self.threads)
        return self._pool.submit(quietly, run)

    def spread(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """The results of `map`, which a cluster computes if there is one."""
        return self.map(function, items)

    def scan(self, table: Table, function: Callable[[int, Part], T], label: str) -> Iterator[T]:
        """Each part's result, in order. `function` takes the part's number and the part."""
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
        """One pass: the parts' results, merged."""
        return merge_tree(self.scan(table, function, label), merge)
