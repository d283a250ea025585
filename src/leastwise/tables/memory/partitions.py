"""A Dask DataFrame. Each partition is a part, computed where it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leastwise.errors import DataError
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.memory.frames import SOURCE, columns_of, row_runs
from leastwise.tables.table import Block, ColumnInfo, Part, Place, ReadOptions, Request, Table


def _with_frame(part: "Partition", frame: Any) -> "Partition":
    return replace(part, frame=frame)


@dataclass(frozen=True)
class Partition(Part):
    """One partition of a Dask frame."""

    frame: Any  # a pandas frame, or the Dask task that makes it
    reader: TypedReader
    number: int

    def columns(self) -> dict[str, Any]:
        """Its columns, which computes it if it is still a task."""
        return columns_of(self.frame if hasattr(type(self.frame), "iloc") else self.frame.compute())

    def blocks(self, request: Request) -> Iterator[Block]:
        columns = self.columns()
        for start, stop in row_runs(len(next(iter(columns.values()))), len(columns)):
            run = {name: columns[name][start:stop] for name in request}
            yield self.reader.block(run, stop - start, request)

    def locate(self, row: int) -> Place:
        return Place(f"partition {self.number}", "row index", row)

    def for_cluster(self) -> Any:
        import dask

        stub = dask.delayed(replace(self, frame=None), traverse=False)
        return dask.delayed(_with_frame)(stub, self.frame)


class PartitionedTable(Table):
    """The columns are judged by the first partition that has rows."""

    name = SOURCE

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._reader = TypedReader(SOURCE, options)
        tasks = enumerate(frame.to_delayed())
        self._parts = [Partition(task, self._reader, number) for number, task in tasks]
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
        self._reader.check(self._sample, request)

    def parts(self) -> Sequence[Part]:
        return self._parts
