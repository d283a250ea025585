"""Rows that come as Arrow batches, perhaps only once. A temporary file keeps them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from leastwise.errors import DataError
from leastwise.tables.buffers import whole
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.mixed import MIXED
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.memory.frames import columns_of
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, Spool, no_room
from leastwise.tables.table import (
    Block,
    ColumnInfo,
    NoRowsError,
    Part,
    Place,
    ReadOptions,
    Request,
    Table,
)

_RUN_CELLS = 1 << 19
_RUN_ROWS = 1 << 11, 1 << 16  # at least, and at most
_IN_MEMORY = ("iloc", "get_columns", "to_frame")  # pandas and Polars


def run_rows(width: int) -> int:
    """The rows of a part. They depend on the width alone, never on how the rows arrive."""
    return min(max(_RUN_CELLS // max(width, 1), _RUN_ROWS[0]), _RUN_ROWS[1])


def in_even_runs(batches: Iterable[Any]) -> Iterator[Any]:
    """Arrow batches or tables of one schema, as tables of `run_rows` each."""
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch]))
        rows, height = rows + batch.num_rows, run_rows(batch.num_columns)
        while rows >= height:
            joined = pa.concat_tables(waiting)
            yield joined.slice(0, height)
            waiting, rows = [joined.slice(height)], rows - height
    if rows:
        yield pa.concat_tables(waiting)


@dataclass(frozen=True)
class Run(Part):
    """A stretch of the temporary file, which is an Arrow stream of its own."""

    source: Source
    span: tuple[int, int]
    first_row: int
    reader: TypedReader
    names: Sequence[str]
    carried: bytes | None = None  # the stretch itself, for a machine that cannot see the file

    def table(self) -> Any:
        """Its rows, with nulls for a column that only other runs have."""
        table = pa.ipc.open_stream(self.carried or self.source.read(*self.span)).read_all()
        own = dict(zip(table.column_names, table.columns, strict=True))
        columns = [own[n] if n in own else pa.nulls(table.num_rows) for n in self.names]
        return pa.Table.from_arrays(columns, list(self.names))

    def blocks(self, request: Request) -> Iterator[Block]:
        table = self.table()
        block = self.reader.block(table, table.num_rows, request)
        block.original = partial(_as_typed, table)
        yield block

    def locate(self, row: int) -> Place:
        return Place(self.source.name, "row", self.first_row + row + 1)

    def for_cluster(self) -> Part:
        return replace(self, carried=self.source.read(*self.span))


def _as_typed(table: Any) -> Any:
    columns = [whole(c).field("text") if c.type == MIXED else c for c in table.columns]
    return pa.Table.from_arrays(columns, table.column_names)


class StreamTable(Table):
    """Takes `runs`, which are Arrow tables, one at a time. `doubts` are for columns of numbers."""

    def __init__(
        self,
        name: str,
        runs: Iterable[Any],
        options: ReadOptions,
        kind: str | None = None,
        declared: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """`declared` has the fields of a column's `ColumnInfo` that the file itself settles."""
        self.name, self._kind, self._declared = name, kind, declared or {}
        self._reader, self._spool = TypedReader(name, options), Spool()
        self._values = Counter[str]()  # that are not null, in each column
        self._sampled_at: dict[str, int] = {}  # the first run in which a column has any
        try:
            self._parts = self._keep(runs)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError) and error.errno:  # Arrow's own have no number
                raise no_room(name, error) from None
            raise

    def _keep(self, runs: Iterable[Any]) -> list[Run]:
        path, stretches, rows = self._spool.new_path(), [], 0
        with open(path, "wb") as file:
            for number, run in enumerate(runs):
                names, start = header_names(run.column_names, self.name), file.tell()
                run = pa.Table.from_arrays(list(map(_plain, run.columns)), names)
                with pa.ipc.new_stream(file, run.schema) as writer:
                    writer.write_table(run)
                stretches.append(((start, file.tell()), rows))
                rows += run.num_rows
                for name, column in zip(names, run.columns, strict=True):
                    if not self._values[name]:
                        self._sampled_at[name] = number
                    self._values[name] += len(column) - column.null_count
        if not rows:
            raise NoRowsError(f"{self.name} has no rows.")
        self.names, source = list(self._sampled_at), Source.at(path, self.name, private=True)
        return [Run(source, *each, self._reader, self.names) for each in stretches]

    def _judge(self, name: str) -> ColumnInfo:
        """All the columns that one run settles are judged at once, so that it is read once."""
        if self._reader.known(name) is None:
            table = self._parts[at := self._sampled_at[name]].table()
            for other in (n for n in self.names if self._sampled_at[n] == at and n != name):
                with suppress(DataError):  # its type matters only if it is asked for
                    self._reader.info(other, table[other].drop_null()[:SAMPLE_ROWS])
            self._reader.info(name, table[name].drop_null()[:SAMPLE_ROWS])
        return self._reader.info(name, None)

    def info(self, name: str) -> ColumnInfo:
        info = replace(self._judge(name), **self._declared.get(name, {}))
        return info if self._values[name] else replace(info, unfit="empty")

    def prepare(self, request: Request) -> None:
        self._reader.check({name: self._judge(name) for name in request}, request)

    def parts(self) -> Sequence[Part]:
        return self._parts

    def notes(self) -> list[str]:
        return [f"{self.name}: {self._kind}"] if self._kind else []

    def close(self) -> None:
        self._spool.close()


def _plain(column: Any) -> Any:
    """In one piece. A slice of string views would bring all of its parent's text along."""
    if column.type == pa.string_view():
        column = column.cast(pa.string())
    if pa.types.is_dictionary(column.type) and column.type.value_type == pa.string_view():
        column = column.cast(pa.dictionary(pa.int32(), pa.string(), column.type.ordered))
    return whole(column)


def batches_of(data: Any) -> Any:
    """The batches of a source that is not in memory yet; None for anything else."""
    kind = type(data)
    if hasattr(kind, "collect_batches"):  # a Polars LazyFrame
        return (pa.table(columns_of(each)) for each in data.collect_batches(chunk_size=1 << 15))
    if hasattr(kind, "to_batches") and hasattr(kind, "scanner"):  # an Arrow dataset
        return data.to_batches(batch_size=1 << 15, batch_readahead=0, fragment_readahead=0)
    if hasattr(kind, "to_reader"):  # its scanner
        return data.to_reader()
    if isinstance(data, pa.Table | pa.RecordBatch) or any(hasattr(kind, n) for n in _IN_MEMORY):
        return None
    if hasattr(kind, "__arrow_c_stream__") and not isinstance(data, pa.ChunkedArray):
        return map(_with_numerics, pa.RecordBatchReader.from_stream(data))
    if hasattr(kind, "fetch_record_batch"):  # a database's cursor
        return map(_with_numerics, data.fetch_record_batch())
    return None


def _with_numerics(batch: Any) -> Any:
    """PostgreSQL's NUMERIC comes as text, under a type of its own."""
    for at, field in enumerate(batch.schema):
        if getattr(field.type, "type_name", None) == "numeric":
            batch = batch.set_column(at, field.name, batch[at].storage.cast(pa.float64()))
    return batch
