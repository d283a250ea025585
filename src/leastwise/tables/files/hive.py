"""Columns that a folder's names hold, as in lake/origin=JFK/part-0.parquet."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from leastwise.tables.buffers import from_numpy, from_strings
from leastwise.tables.cells.convert import convert
from leastwise.tables.cells.formats import CellFormat, Markers, sniff_columns
from leastwise.tables.names import from_system
from leastwise.tables.table import (
    Block,
    ColumnInfo,
    Part,
    Place,
    ReadOptions,
    Request,
    Table,
    refuse_problems,
)

_NULL = "__HIVE_DEFAULT_PARTITION__"


def with_partitions(paths: Sequence[str], tables: list[Table], options: ReadOptions) -> list[Table]:
    """The tables, with a column for each key that tells the files apart or that is asked for."""
    folders = [_keys(path) for path in paths]
    expected = {name.casefold() for name in options.expected}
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
    formats, markers = sniff_columns(values, ",", options), Markers.of(options, typed=True)
    return [
        _WithConstants(table, {key: own[key] for key in values}, formats, markers)
        for table, own in zip(tables, folders, strict=True)
    ]


def _keys(path: str) -> dict[str, str]:
    pairs = (from_system(folder).partition("=") for folder in Path(path).parent.parts)
    return {
        unquote(key): "" if value == _NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _repeated(text: str, rows: int) -> Any:
    return from_strings([text]).take(from_numpy(np.zeros(rows, np.int32)))


@dataclass(frozen=True)
class _PartWithConstants(Part):
    inner: Part
    values: Mapping[str, str]
    formats: Mapping[str, CellFormat]
    markers: Markers

    def blocks(self, request: Request) -> Iterator[Block]:
        stored = {name: form for name, form in request.items() if name not in self.values}
        for block in self.inner.blocks(stored):
            for name in request.keys() & self.values.keys():
                cells = _repeated(self.values[name], block.size)
                block.columns[name] = convert(
                    cells, name, request[name], self.formats[name], self.markers, block.faults
                )
            yield replace(block, lines=None, original=partial(self._original, block))

    def _original(self, block: Block) -> Any:
        assert block.original is not None
        table = block.original()
        for name, value in self.values.items():
            table = table.append_column(name, _repeated(value, block.size))
        return table

    def locate(self, row: int) -> Place:
        return self.inner.locate(row)

    def identity(self) -> Hashable | None:
        return self.inner.identity()

    def check_unchanged(self) -> None:
        self.inner.check_unchanged()

    def for_cluster(self) -> Part:
        return replace(self, inner=self.inner.for_cluster())


class _WithConstants(Table):
    def __init__(
        self,
        inner: Table,
        values: Mapping[str, str],
        formats: Mapping[str, CellFormat],
        markers: Markers,
    ) -> None:
        self._inner, self._values, self._formats, self._markers = inner, values, formats, markers
        self.name, self.names = inner.name, [*inner.names, *values]

    def info(self, name: str) -> ColumnInfo:
        if name in self._values:
            return replace(self._formats[name].info(), from_path=True)
        return self._inner.info(name)

    def prepare(self, request: Request) -> None:
        self._inner.prepare({n: form for n, form in request.items() if n not in self._values})
        own = {n: self._formats[n].problem(request[n]) for n in self._values if n in request}
        refuse_problems(self.name, {name: problem for name, problem in own.items() if problem})

    def parts(self) -> Sequence[Part]:
        return [
            _PartWithConstants(part, self._values, self._formats, self._markers)
            for part in self._inner.parts()
        ]

    def notes(self) -> list[str]:
        return self._inner.notes()

    def realign(self) -> None:
        self._inner.realign()
