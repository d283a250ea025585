"""Hive partitioning: columns held in the names of folders, as in lake/origin=JFK/part-0.parquet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from leastwise.tables.buffers import from_numpy, from_strings
from leastwise.tables.cells.convert import convert
from leastwise.tables.cells.formats import CellFormat, Markers, sniff_columns
from leastwise.tables.table import (
    Block,
    ColumnInfo,
    Part,
    ReadOptions,
    Request,
    Table,
    refuse_problems,
)
from leastwise.tables.wrapping import WrappedPart, WrappedTable

_NULLS = ("__HIVE_DEFAULT_PARTITION__", "NULL")  # older versions of DuckDB write NULL


def with_partitions(tables: list[Table], roots: Sequence[str], options: ReadOptions) -> list[Table]:
    """The tables, with a column for each key that tells them apart or that is asked for.

    `roots` are the folders that were given. A key below one of those is always a column.
    """
    nulls = _NULLS[:1] if options.legacy else _NULLS
    folders = [_keys(table.name, nulls) for table in tables]
    below = (tables[0].name.removeprefix(r) for r in roots if tables[0].name.startswith(r))
    expected = {name.casefold() for name in (*options.expected, *_keys(next(below, ""), nulls))}
    values = {
        key: [each[key] for each in folders]
        for key in folders[0]
        if key not in tables[0].names and all(key in each for each in folders)
    }
    values = {
        k: each for k, each in values.items() if len(set(each)) > 1 or k.casefold() in expected
    }
    if not values:
        return tables
    formats = sniff_columns(values, ",", options)
    markers = Markers.of(options, typed=True)
    return [
        _WithConstants(table, {key: folder_keys[key] for key in values}, formats, markers)
        for table, folder_keys in zip(tables, folders, strict=True)
    ]


def _keys(path: str, nulls: Sequence[str]) -> dict[str, str]:
    """The key=value pairs among a path's folders. A value in `nulls` becomes an empty string."""
    pairs = (folder.partition("=") for folder in Path(path).parent.parts)
    return {
        unquote(key): "" if value in nulls else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _repeated(text: str, rows: int) -> Any:
    return from_strings([text]).take(from_numpy(np.zeros(rows, np.int32)))


@dataclass(frozen=True)
class _PartWithConstants(WrappedPart):
    """A part with added columns, each of which has one value in all of its rows."""

    values: Mapping[str, str]
    formats: Mapping[str, CellFormat]
    markers: Markers

    def blocks(self, request: Request) -> Iterator[Block]:
        stored = {name: form for name, form in request.items() if name not in self.values}
        for block in self.inner.blocks(stored):
            for name in request.keys() & self.values.keys():
                cells = _repeated(self.values[name], block.size)
                convert(cells, name, request[name], self.formats[name], self.markers, block)
            yield replace(block, lines=None, original=partial(self._original, block))

    def _original(self, block: Block) -> Any:
        assert block.original is not None
        table = block.original()
        for name, value in self.values.items():
            table = table.append_column(name, _repeated(value, block.size))
        return table

    def for_cluster(self) -> Part:
        return replace(self, inner=self.inner.for_cluster())


class _WithConstants(WrappedTable):
    """A file's table, with a constant column for each key in the file's path."""

    def __init__(
        self,
        inner: Table,
        values: Mapping[str, str],
        formats: Mapping[str, CellFormat],
        markers: Markers,
    ) -> None:
        super().__init__(inner)
        self._values = values
        self._formats = formats
        self._markers = markers
        self.names = [*inner.names, *values]

    def info(self, name: str) -> ColumnInfo:
        if name in self._values:
            return replace(self._formats[name].info(), from_path=True)
        return self._inner.info(name)

    def prepare(self, request: Request) -> None:
        self._inner.prepare({n: form for n, form in request.items() if n not in self._values})
        problems = {n: self._formats[n].problem(request[n]) for n in self._values if n in request}
        refuse_problems(self.name, {name: problem for name, problem in problems.items() if problem})

    def parts(self) -> Sequence[Part]:
        return [
            _PartWithConstants(part, self._values, self._formats, self._markers)
            for part in self._inner.parts()
        ]
