"""A table in a Parquet file. Each row group is a part."""

import json
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from leastwise.errors import DataError
from leastwise.messages import option
from leastwise.tables.cells.declared import plain_table
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.labels import as_typed, level_name
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.names import from_here, header_names
from leastwise.tables.source import Copy, Source, damaged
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

_BATCH_ROWS = 1 << 16


@contextmanager
def _opened(source: Source, metadata: Any = None) -> Iterator[Any]:
    # Given a path, Arrow might take it for a URL, so it gets an open file.
    with source.opened() as file:
        try:
            yield pyarrow.parquet.ParquetFile(
                file,
                metadata=metadata,
                buffer_size=1 << 18,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # in nanoseconds, the year 9999 would wrap round
            )
        except (pa.ArrowException, OSError) as error:
            raise damaged(source.name, "Parquet", error) from None


@dataclass(frozen=True)
class RowGroup(Part):
    """One row group, read in batches of about a million cells."""

    source: Source
    metadata: Any
    reader: TypedReader
    stored: dict[str, str]  # each column's name as the file spells it
    index: int
    first_row: int
    verbatim: bool
    threaded: bool = False

    def blocks(self, request: Request) -> Iterator[Block]:
        names = list(self.stored if self.verbatim else request) or list(self.stored)[:1]
        rows = min(max((1 << 20) // len(names), 2048), _BATCH_ROWS)
        with _opened(self.source, self.metadata) as file:
            stored = [self.stored[name] for name in names]
            for batch in file.iter_batches(rows, [self.index], stored, use_threads=self.threaded):
                table = pa.Table.from_batches([batch]).select(stored).rename_columns(names)
                used = plain_table(table.select(list(request)), self.reader.options.legacy)
                block = self.reader.block(used, table.num_rows, request)
                block.original = partial(table.select, names)
                yield block

    def locate(self, row: int) -> Place:
        return Place(self.source.name, "row", self.first_row + row + 1)

    def identity(self) -> Hashable:
        return self.source.identity, self.index

    def check_unchanged(self) -> None:
        self.source.check_unchanged()

    def in_threads(self) -> Part | None:
        long = self.metadata.row_group(self.index).num_rows > 4 * _BATCH_ROWS
        return replace(self, threaded=True) if long else None

    def for_cluster(self) -> Part:
        if isinstance(self.source, Copy):
            raise DataError(
                "With "
                + option("scheduler")
                + f", {self.source.name} must be a file on a shared path."
            )
        return self


class ParquetTable(Table):
    """A table in a Parquet file, of which only the requested columns are ever decoded."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.name = source.name
        self._source = source
        self._verbatim = options.verbatim
        self._reader = TypedReader(source.name, options)
        with _opened(source) as file:
            self._metadata = file.metadata
            schema = file.schema_arrow
        if self._metadata.num_rows == 0:
            raise NoRowsError(f"{self.name} has no rows.")
        self.names = header_names(schema.names, self.name)
        self._stored = dict(zip(self.names, schema.names, strict=True))
        pandas = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
        self._index = pandas.get("index_columns", [])
        declared = (
            each for each in pandas.get("columns", []) if each.get("pandas_type") == "categorical"
        )
        self._categorical = {each.get("field_name") for each in declared}
        self._wanted = [name for name in self.names if name in options.wanted]
        self._samples: dict[str, Any] = {}

    def _sample(self, name: str) -> Any:
        """A column's leading cells. Columns likely to be asked for next are read along with it."""
        if name not in self._samples:
            names = self._wanted
            if name not in names:
                names = from_here(name, self.names, max(len(self._samples), 32))
            stored = [self._stored[each] for each in names]
            with _opened(self._source, self._metadata) as file:
                batch = next(file.iter_batches(SAMPLE_ROWS, columns=stored, use_threads=False))
            table = pa.Table.from_batches([batch]).select(stored)
            table = plain_table(table, self._reader.options.legacy)
            self._samples |= zip(names, table.columns, strict=True)
        return self._samples[name]

    def info(self, name: str) -> ColumnInfo:
        info = self._reader.known(name) or self._reader.info(name, self._sample(name))
        if self._stored[name] in self._categorical and (info.form == "number" or info.date_example):
            info = ColumnInfo("code", self._levels(name))  # Parquet keeps only text as a category
        return replace(info, unfit="row labels") if name in self._index else info

    def _levels(self, name: str) -> tuple[str, ...]:
        """The levels of a pandas category of numbers, sorted by value as pandas sorts them."""
        values = set()
        with _opened(self._source, self._metadata) as file:
            for batch in file.iter_batches(columns=[self._stored[name]], use_threads=False):
                values.update(as_typed(batch[0].unique().drop_null()).to_pylist())
        return tuple(level_name(value, "code") for value in sorted(values))

    def prepare(self, request: Request) -> None:
        self._reader.check(self._info_by_type, request)
        self._samples = {}  # freed, since a folder may have thousands of files

    def _info_by_type(self, name: str) -> ColumnInfo:
        """A column's description by its type. A column that is wholly empty suits any form."""
        info = self._reader.known(name) or self._reader.info(name, self._sample(name))
        return replace(info, unfit="empty") if self._is_empty(name) else info

    def _is_empty(self, name: str) -> bool:
        if name not in self._samples or self._samples[name].null_count < len(self._samples[name]):
            return False
        with _opened(self._source, self._metadata) as file:
            batches = file.iter_batches(columns=[self._stored[name]], use_threads=False)
            return all(batch[0].null_count == batch.num_rows for batch in batches)

    def parts(self) -> Sequence[Part]:
        parts = []
        first_row = 0
        shared = self._source, self._metadata, self._reader, self._stored
        for index in range(self._metadata.num_row_groups):
            parts.append(RowGroup(*shared, index, first_row, self._verbatim))
            first_row += self._metadata.row_group(index).num_rows
        return parts

    def how_read(self) -> str:
        return "Parquet"
