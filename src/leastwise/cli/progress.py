"""A progress bar on a terminal, once a job has run long enough to need one."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from leastwise.passes.execution.runner import Monitor

_DELAY = 0.3  # seconds
_REFRESH = 0.1  # seconds


class _Bar(Monitor):
    def __init__(self) -> None:
        self._due = time.monotonic() + _DELAY
        self._bar: Any = None
        self._loss = ""

    def passing(self, label: str, done: int, total: int) -> None:
        if time.monotonic() >= self._due:
            self._show(f"{label}{self._loss}", done, total or None)

    def descending(self, iteration: int, loss: float) -> None:
        self._loss = f", loss {loss:.7g}"
        if time.monotonic() >= self._due:
            self._show(f"Iteration {iteration:,}{self._loss}", 0, None)

    def _show(self, text: str, done: int, total: int | None) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

            columns = "{task.description}", BarColumn(24), TaskProgressColumn(), TimeElapsedColumn()
            self._bar = Progress(
                *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(text)
            self._bar.start()
        task = self._bar.tasks[0]
        task.total = total
        self._bar.update(task.id, description=text, completed=min(done, (total or 1) - 0.01))
        self._due = time.monotonic() + _REFRESH

    def stop(self) -> None:
        if self._bar is not None:
            self._bar.stop()


@contextmanager
def progress(wanted: bool = True) -> Iterator[Monitor]:
    """A monitor that draws a bar on a terminal, and a silent one elsewhere."""
    bar = _Bar()
    try:
        yield bar if wanted and sys.stderr.isatty() else Monitor()
    finally:
        bar.stop()
