"""A table over Arrow batches that may be readable only once, so a temporary file keeps them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import pyarrow as pa

from leastwise.errors import DataError
from leastwise.tables.buffers import whole
from leastwise.tables.cells.declared import is_money, plain_table
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.mixed import MIXED
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.memory.frames import columns_of
from leastwise.tables.memory.kept_columns import KeptColumns, Stream
from leastwise.tables.names import from_here
from leastwise.tables.table import (
    Block,
    ColumnInfo,
    Form,
    NoRowsError,
    Notation,
    Part,
    Place,
    ReadOptions,
    Request,
    Table,
    Wanted,
)
from leastwise.temporary import NotSentError, TemporaryFile

_RUN_CELLS = 1 << 19
_RUN_ROWS = 1 << 11, 1 << 16  # at least, and at most
_IN_MEMORY = ("iloc", "get_columns", "to_frame")  # pandas and Polars


def run_rows(width: int) -> int:
    """The number of rows in a part. It depends on the table's width, never on how rows arrive."""
    return min(max(_RUN_CELLS // max(width, 1), _RUN_ROWS[0]), _RUN_ROWS[1])


def in_even_runs(batches: Iterable[Any], width: int | None = None) -> Iterator[Any]:
    """Arrow batches or tables of one schema, cut anew into tables of `run_rows` rows each.

    `width` is the number of columns in the whole table, if the batches hold only some of them.
    """
    waiting = []
    rows = 0
    for batch in batches:
        waiting.append(batch if isinstance(batch, pa.Table) else pa.Table.from_batches([batch]))
        rows = rows + batch.num_rows
        height = run_rows(width or batch.num_columns)
        while rows >= height:
            joined = pa.concat_tables(waiting)
            yield joined.slice(0, height)
            waiting = [joined.slice(height)]
            rows = rows - height
    if rows:
        yield pa.concat_tables(waiting)


@dataclass(frozen=True)
class Run(Part):
    """One run of a stream's rows, as a part."""

    columns: KeptColumns | None
    number: int
    size: int
    first_row: int
    reader: TypedReader
    names: Sequence[str]
    # On a cluster, where `columns` is None: the names of the columns sent, and their IPC streams.
    sent: tuple[Collection[str], list[bytearray]] = ((), [])

    def table(self, names: Sequence[str]) -> Any:
        """An Arrow table of the named columns, with nulls for any that only other runs have."""
        if self.columns is not None:
            stretches = self.columns.stretches(self.number, names)
        elif set(names) <= set(self.sent[0]):
            stretches = self.sent[1]
        else:
            raise NotSentError
        found: dict[str, tuple[Any, Any]] = {}
        for stretch in stretches:
            table = pa.ipc.open_stream(pa.py_buffer(stretch)).read_all()
            pairs = zip(table.schema, table.columns, strict=True)
            found |= {declared.name: (declared, column) for declared, column in pairs}
        nulls = pa.nulls(self.size)
        chosen = [found.get(name) or (pa.field(name, pa.null()), nulls) for name in names]
        schema = pa.schema([declared for declared, _ in chosen])
        return pa.Table.from_arrays([column for _, column in chosen], schema=schema)

    def plain_table(self, names: Sequence[str]) -> Any:
        """An Arrow table of the named columns, with rarer types as numbers, dates or text."""
        return plain_table(self.table(names), self.reader.options.legacy)

    def blocks(self, request: Request) -> Iterator[Block]:
        block = self.reader.block(self.plain_table(list(request)), self.size, request)
        block.original = self._as_typed
        yield block

    def _as_typed(self) -> Any:
        table = self.table(self.names)
        for at, column in enumerate(table.columns):
            if column.type == MIXED:
                table = table.set_column(at, self.names[at], whole(column).field("text"))
        return table

    def locate(self, row: int) -> Place:
        return Place(self.reader.source, "row", self.first_row + row + 1)

    def for_cluster(self) -> Part:
        assert self.columns is not None
        names = list(self.columns.reading_of)
        return replace(self, columns=None, sent=(names, self.columns.stretches(self.number, names)))


class StreamTable(Table):
    """A table over a stream of Arrow batches, whose columns are kept in a temporary file.

    The columns that the caller is likely to ask for are read at once, and the others on demand.
    `file` is a temporary file that several tables share, and that the caller closes. Without one,
    the table makes and closes a file for itself.
    """

    def __init__(
        self, name: str, stream: Stream, options: ReadOptions, file: TemporaryFile | None = None
    ) -> None:
        self.name = name
        self._stream = stream
        self._reader = TypedReader(name, options)
        self._money: set[str] = set()
        self._private_file = TemporaryFile()
        self._file = file or self._private_file
        self._columns = KeptColumns(name, stream, self._file)
        named = [n for n in stream.names or () if options.verbatim or options.wanted.is_named(n)]
        likely = [each for each in self._fit_to_use() if each in options.wanted]
        try:
            self._columns.load([*named, *likely] or (stream.names or ())[:1])
            if not sum(heights := self._columns.heights):
                raise NoRowsError(f"{self.name} has no rows.")
        except BaseException:
            self.close()
            raise
        self.names = stream.names or list(self._columns.reading_of)
        starts = accumulate(heights, initial=0)
        self._parts = [
            Run(self._columns, number, size, start, self._reader, self.names)
            for number, (size, start) in enumerate(zip(heights, starts, strict=False))
        ]

    def _fit_to_use(self) -> list[str]:
        return [name for name in self._stream.names or () if not self.set_aside(name)]

    def _inferred_info(self, name: str) -> ColumnInfo:
        """A column's description, inferred from the first run in which the column has values.

        All the columns that rely on the same run are described at once, so that it is read once.
        """
        if self._reader.known(name) is None:
            columns = self._columns
            if name not in columns.reading_of:
                rest = [each for each in self._fit_to_use() if each not in columns.reading_of]
                columns.load(from_here(name, rest, max(len(columns.reading_of), 32)))
            at = columns.sampled_at.get(name, 0)
            alike = [n for n in columns.reading_of if columns.sampled_at.get(n, 0) == at]
            table = self._parts[at].plain_table(alike)
            for other in alike:
                with suppress(DataError):  # its type matters only if it is asked for
                    self._reader.info(other, _leading_values(table[other]))
            self._reader.info(name, _leading_values(table[name]))
            self._money.update(f.name for f in self._parts[at].table(alike).schema if is_money(f))
        return self._reader.info(name, None)

    def info(self, name: str) -> ColumnInfo:
        info = replace(self._inferred_info(name), **self._stream.declared.get(name, {}))
        if name in self._money:
            info = replace(info, notation=Notation(money=True))
        return info if name in self._columns.sampled_at else replace(info, unfit="empty")

    def set_aside(self, name: str) -> str | None:
        why: str | None = self._stream.declared.get(name, {}).get("unfit")
        return why

    def glance(self, name: str) -> Form:
        if self.set_aside(name) == "rare key":
            return "text"  # such a key is not worth a reading of the file
        if name in self._columns.reading_of:
            return self.info(name).form
        return self._leading.info(name).form

    @cached_property
    def _leading(self) -> "StreamTable":
        options = replace(self._reader.options, wanted=Wanted(all_but=None))
        return StreamTable(self.name, self._stream.leading(), options, self._file)

    def prepare(self, request: Request) -> None:
        self._columns.load(request)
        self._reader.check(self.info, request)

    def parts(self) -> Sequence[Part]:
        return self._parts

    def how_read(self) -> str:
        return self._stream.kind

    def close(self) -> None:
        self._private_file.close()


def _leading_values(column: Any) -> Any:
    return column.drop_null()[:SAMPLE_ROWS]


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
        return pa.RecordBatchReader.from_stream(data)
    if hasattr(kind, "fetch_record_batch"):  # a database's cursor
        return data.fetch_record_batch()
    return None
