"""The context that sets up the threads or the cluster for a job, and takes them down after it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from leastwise.numerics.blas import one_blas_thread
from leastwise.passes.execution.runner import Monitor, Runner


@contextmanager
def running(
    threads: int | None = None, scheduler: Any = None, monitor: Monitor | None = None
) -> Iterator[Runner]:
    """A runner on local threads or, given a scheduler, on Dask."""
    if scheduler is None:
        runner = Runner(threads, monitor or Monitor())
    else:
        from leastwise.passes.execution.dask_runner import DaskRunner

        runner = DaskRunner(scheduler, threads, monitor or Monitor())
    try:
        with one_blas_thread():
            yield runner
    finally:
        runner.close()
