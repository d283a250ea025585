"""Passes on Dask Distributed. Workers read the parts themselves, and send back only results."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from leastwise.errors import FitError, MissingExtraError
from leastwise.messages import option
from leastwise.numerics.blas import one_blas_thread
from leastwise.passes.execution.cache import release_on_worker
from leastwise.passes.execution.runner import Monitor, Runner, merge_tree, quietly
from leastwise.tables.table import MisalignedError, Part, Table
from leastwise.temporary import NotSentError

try:
    import dask
    import distributed
except ImportError:
    raise MissingExtraError(option("scheduler"), "dask") from None

T = TypeVar("T")

_CONNECT_SECONDS = 3
_SECONDS_WITHOUT_WORKERS = 30
_TASKS_A_THREAD = 16
_MOST_RESTARTS = 3


class _Failure(NamedTuple):
    """An error as a value, so that the one raised is the first in the table, as on threads."""

    error: Exception


class _WorkersReplacedError(Exception):
    """A sign that every worker has been replaced, so that the pass has to start again.

    Dask never gives new workers the tasks that preferred the old ones.
    """


def _merge(merge: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    for side in (left, right):
        if isinstance(side, _Failure):
            return side
    with one_blas_thread():
        return merge(left, right)


def _run(function: Any, merge: Any, first: int, *parts: Part) -> Any:
    try:
        with one_blas_thread():
            return merge_tree((function(*pair) for pair in enumerate(parts, first)), merge)
    except Exception as error:
        return _Failure(error)


def _called(task: Callable[[], T]) -> T:
    with one_blas_thread():
        return quietly(task)


class DaskRunner(Runner):
    """A runner on a Dask cluster. `scheduler` is an address, or a Client, which is left open."""

    local = False

    def __init__(self, scheduler: Any, threads: int | None, monitor: Monitor) -> None:
        super().__init__(threads, monitor)
        self._owns_client = not isinstance(scheduler, distributed.Client)
        try:
            self.client = scheduler
            if self._owns_client:
                self.client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise FitError(
                f"Cannot reach a Dask scheduler at {scheduler} ({error}). Check the address, which "
                "looks like tcp://127.0.0.1:8786, or leave out "
                + option("scheduler")
                + " to use this machine."
            ) from None

    def close(self) -> None:
        super().close()
        if self._owns_client:
            self.client.close()

    def _release_cache(self) -> None:
        if self._cache is not None:
            with suppress(OSError, RuntimeError):  # the cluster may be what failed
                if self.client.status == "running":
                    self.client.run(release_on_worker, self._cache.token, on_error="ignore")
        super()._release_cache()

    def reduce(
        self,
        table: Table,
        function: Callable[[int, Part], T],
        merge: Callable[[T, T], T],
        label: str,
        restarts: int = 0,
    ) -> T:
        try:
            threads = self.client.nthreads()
            result = self._compute(
                self._graph(table, function, merge, threads), label, set(threads)
            )
        except _WorkersReplacedError:
            if (restarts := restarts + 1) > _MOST_RESTARTS:
                raise FitError("The Dask cluster keeps losing all of its workers.") from None
            return self.reduce(table, function, merge, label, restarts)
        except (OSError, distributed.CancelledError, distributed.KilledWorker) as error:
            raise FitError(f"The Dask cluster could not finish the job: {error}") from None
        if not isinstance(result, _Failure):
            return result  # type: ignore[no-any-return]
        if isinstance(result.error, NotSentError):  # such as to count the lines above a faulty one
            return super().reduce(table, function, merge, label)
        if not isinstance(result.error, MisalignedError):
            raise result.error
        table.realign()
        return self.reduce(table, function, merge, label)

    def spread(self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        remaining = iter(items)
        try:
            while True:
                threads = sum(self.client.nthreads().values())
                if not (some := list(islice(remaining, 4 * max(threads, 1)))):
                    return
                tasks = (dask.delayed(partial(function, item), traverse=False) for item in some)
                graph = dask.delayed(list)([dask.delayed(_called)(task) for task in tasks])
                yield from self._compute(graph, "Fitting", set())
        except (OSError, distributed.CancelledError, distributed.KilledWorker) as error:
            raise FitError(f"The Dask cluster could not finish the job: {error}") from None

    def _graph(self, table: Table, function: Any, merge: Any, threads: dict[str, int]) -> Any:
        parts = [part.for_cluster() for part in table.parts()]
        # A task takes a power of two of parts, so its own merges are a branch of the one tree.
        tasks = _TASKS_A_THREAD * max(sum(threads.values()), 1)
        size = 1 << max((len(parts) // tasks).bit_length() - 1, 0)
        run = dask.delayed(_run)
        shared = dask.delayed(function, traverse=False), dask.delayed(merge, traverse=False)
        inputs = [dask.delayed(part, traverse=False) for part in parts]
        slots = [name for name in sorted(threads) for _ in range(threads[name])]
        leaves = []
        for at in range(0, len(parts), size):
            # Each pass sends a part to the worker whose cache has it, unless that one is gone.
            home = [slots[at // size % len(slots)]] if slots else None
            with dask.annotate(workers=home, allow_other_workers=True):
                leaves.append(run(*shared, at, *inputs[at : at + size]))
        return merge_tree(leaves, partial(dask.delayed(_merge), shared[1]))

    def _compute(self, graph: Any, label: str, homes: set[str]) -> Any:
        future = self.client.compute(graph, optimize_graph=False)  # or it loses the annotations
        # A timeout on Dask's own `result` would cancel the fetch, which can break the client.
        fetch = asyncio.run_coroutine_threadsafe(
            self.client.gather(future, asynchronous=True), self.client.loop.asyncio_loop
        )
        last_worker_seen = time.monotonic()
        try:
            while True:
                self.monitor.passing(f"{label} on the cluster", 0, 0)
                if futures.wait([fetch], timeout=0.5).done:
                    return fetch.result()
                if self.client.status != "running":
                    raise OSError("the scheduler is gone")
                if workers := self.client.nthreads():
                    if homes and homes.isdisjoint(workers):
                        raise _WorkersReplacedError
                    last_worker_seen = time.monotonic()
                elif time.monotonic() - last_worker_seen > _SECONDS_WITHOUT_WORKERS:
                    raise OSError("it has no workers")
        finally:
            future.release()
