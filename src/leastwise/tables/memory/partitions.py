"""A table over a Dask DataFrame. Each partition is a part, and is computed only once.

After a merge or a shuffle, a partition may have its rows in another order each time that it is
computed, but passes and the `where` condition identify rows by their position. So the computed
partitions are held, on a cluster or else in a temporary file.
"""

import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask

from leastwise.errors import DataError
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.memory.frames import SOURCE, columns_of, row_runs
from leastwise.tables.table import Block, ColumnInfo, Part, Place, ReadOptions, Request, Table
from leastwise.temporary import TemporaryFile


def _with_frame(part: "Partition", frame: Any) -> "Partition":
    return replace(part, frame=frame)


def _keep(file: TemporaryFile, frame: Any) -> tuple[int, int]:
    data = pickle.dumps(frame, protocol=5)
    start = file.append(data, SOURCE)
    return start, start + len(data)


def _kept(file: TemporaryFile, span: tuple[int, int]) -> Any:
    """A partition read back from the temporary file.

    Unpickling it is safe, because no other process has ever had the file.
    """
    return pickle.loads(file.read(*span))


def _is_shuffled(expression: Any) -> bool:
    """Whether a frame's last change of order, if any, is a merge or a shuffle and not a sort."""
    waiting = [expression]
    seen = set[str]()
    while waiting:
        step = waiting.pop()
        kind = type(step).__name__
        if kind in ("Merge", "JoinRecursive", "Shuffle", "RearrangeByColumn"):
            return True
        if kind not in ("SortValues", "SetIndex") and step._name not in seen:
            seen.add(step._name)
            waiting += step.dependencies()
    return False


def _default_client() -> Any:
    """The client on which Dask would compute by itself, if there is one."""
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client()
    return None


@dataclass(frozen=True)
class Partition(Part):
    """One partition of a Dask frame."""

    frame: Any  # a pandas frame, a future of one, or a function that reads one
    reader: TypedReader
    number: int

    def columns(self) -> dict[str, Any]:
        """The partition's columns by name, from memory, a temporary file or the cluster."""
        if hasattr(type(self.frame), "iloc"):
            return columns_of(self.frame)
        return columns_of(self.frame() if callable(self.frame) else self.frame.result())

    def blocks(self, request: Request) -> Iterator[Block]:
        columns = self.columns()
        for start, stop in row_runs(len(next(iter(columns.values()))), len(columns)):
            run = {name: columns[name][start:stop] for name in request}
            yield self.reader.block(run, stop - start, request)

    def locate(self, row: int) -> Place:
        return Place(f"partition {self.number}", "row index", row)

    def for_cluster(self) -> Any:
        stub = dask.delayed(replace(self, frame=None), traverse=False)
        return dask.delayed(_with_frame)(stub, self.frame)


class PartitionedTable(Table):
    """A table over a Dask frame, whose columns are described by the first partition with rows."""

    name = SOURCE

    def __init__(self, frame: Any, options: ReadOptions, client: Any) -> None:
        self._reader = TypedReader(SOURCE, options)
        self._file = TemporaryFile()
        self.order_may_change = _is_shuffled(frame.expr)
        if client := client or _default_client():
            held = client.compute(frame.to_delayed())
        else:
            keep = dask.delayed(lambda partition: _keep(self._file, partition))
            spans = dask.compute(*map(keep, frame.to_delayed()), scheduler="threads")
            held = [partial(_kept, self._file, span) for span in spans]
        self._parts = [Partition(each, self._reader, number) for number, each in enumerate(held)]
        for part in self._parts:
            self._sample = part.columns()
            if any(len(values) for values in self._sample.values()):
                break
        else:
            raise DataError("The table has no rows.")
        self.names = list(self._sample)

    def info(self, name: str) -> ColumnInfo:
        return self._reader.info(name, self._sample[name])

    def prepare(self, request: Request) -> None:
        self._reader.check(self.info, request)

    def parts(self) -> Sequence[Part]:
        return self._parts

    def close(self) -> None:
        self._file.close()
        self._parts = []  # lets the cluster free the partitions
