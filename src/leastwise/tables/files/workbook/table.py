"""A sheet of an Excel or OpenDocument workbook. Typed cells keep their values."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import DataError, quoted
from leastwise.messages import joined, option
from leastwise.tables.buffers import from_numpy
from leastwise.tables.cells.formats import SAMPLE_ROWS, describe_formats
from leastwise.tables.cells.mixed import mixed_column, sniff_mixed
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.files.workbook.sheet import RECALCULATE, Grid, read_sheet
from leastwise.tables.names import header_names
from leastwise.tables.source import Source
from leastwise.tables.table import (
    Array,
    Block,
    ColumnInfo,
    Fault,
    Part,
    Place,
    ReadOptions,
    Request,
    Table,
)
from leastwise.tables.text.dialect import Dialect, sniff_dialect
from leastwise.tables.text.ranges import TOTAL_LABEL, labelled_totals
from leastwise.tables.text.second_table import second_tables

_PART_ROWS = 1 << 15


@dataclass(frozen=True)
class SheetRows(Part):
    """A run of a sheet's rows, each with the number that the spreadsheet shows."""

    columns: Mapping[str, Any]
    reader: TypedReader
    numbers: Array
    overlong: Array  # a mask of the rows with a cell to the right of the table
    ends_in_totals: bool
    second_tables: list[Fault]

    def blocks(self, request: Request) -> Iterator[Block]:
        block = self.reader.block(self.columns, len(self.numbers), request)
        block.original = self._as_text
        if self.overlong.any():
            detail = "the row has a cell to the right of the table, under no name. Mend it"
            rows = np.flatnonzero(self.overlong)
            block.faults.insert(0, Fault(rows, None, "wrong number of cells", detail))
        if self.ends_in_totals:
            block.faults.insert(0, labelled_totals(block))
        block.faults += self.second_tables
        yield block

    def _as_text(self) -> Any:
        texts = [column.field("text") for column in self.columns.values()]
        return pa.Table.from_arrays(texts, list(self.columns))

    def locate(self, row: int) -> Place:
        return Place(self.reader.source, "row", int(self.numbers[row]))


class WorkbookTable(Table):
    """The sheet that was asked for, or the first visible one with a table. It is read whole."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.name = source.name
        self._used = dict[str, Any]()
        grid, merged, uncomputed, self._note = read_sheet(source, options)
        self._dialect = _find_table(grid, source.name, options)
        self.names = header_names(self._dialect.header, self.name)
        width = len(self.names)
        top = self._dialect.data_line
        kept = [at for at in range(top, len(grid)) if any(map(_is_filled, grid[at]))]
        self._uncomputed = {
            self.names[column]: row + 1
            for column, rows in uncomputed.items()
            for row in reversed(rows)
            if 0 <= column < width and row >= top
        }
        self._second_tables = _second_tables(grid, kept, self._dialect.header)
        _carry_down(grid, merged, top)
        self._numbers = np.array(kept) + 1
        self._overlong = np.array([any(map(_is_filled, grid[at][width:])) for at in kept])
        self._columns = {
            name: mixed_column((grid[at][place] for at in kept), _text)
            for place, name in enumerate(self.names)
        }
        self._ends_in_totals = _ends_in_totals([grid[at] for at in kept[-SAMPLE_ROWS:]])
        formats = sniff_mixed(self._columns, options)
        self._reader = TypedReader(self.name, options, formats, has_nulls=False)

    def info(self, name: str) -> ColumnInfo:
        if name in self._uncomputed:
            raise DataError(
                f"{self.name}, row {self._uncomputed[name]}: column {quoted(name)} holds a formula "
                f"with no stored value, as when a program wrote the file. {RECALCULATE}, or leave "
                "the column out with " + option("drop") + "."
            )
        info = self._reader.info(name, self._columns[name])
        if self._reader.formats[name].empty:
            return replace(info, unfit="empty")
        if (
            name == self.names[0]
            and self._dialect.has_header
            and not self._dialect.header[0].strip()
        ):
            return replace(info, unfit="row labels")
        return info

    def prepare(self, request: Request) -> None:
        self._reader.check(self.info, request)
        self._used |= request

    def parts(self) -> Sequence[Part]:
        return self._parts

    @cached_property
    def _parts(self) -> list[SheetRows]:
        parts = []
        count = len(self._numbers)
        for start in range(0, count, _PART_ROWS):
            rows = np.arange(start, min(start + _PART_ROWS, count))
            part = SheetRows(
                columns={name: each.take(from_numpy(rows)) for name, each in self._columns.items()},
                reader=self._reader,
                numbers=self._numbers[rows],
                overlong=self._overlong[rows],
                ends_in_totals=self._ends_in_totals and rows[-1] == count - 1,
                second_tables=[
                    each._replace(rows=in_part - start)
                    for each in self._second_tables
                    if len(in_part := np.intersect1d(each.rows, rows))
                ],
            )
            parts.append(part)
        return parts

    def how_read(self) -> str:
        formats = describe_formats(self._reader.formats, self._used)
        return joined(", ", [self._note, *self._dialect.describe()[1:], *formats])


def _find_table(grid: Grid, source: str, options: ReadOptions) -> Dialect:
    """The layout of a sheet's table: titles, header and data, told apart as in a text file."""
    skipped = options.skip_rows or 0
    text = io.StringIO()
    filled = [at for at in range(skipped, len(grid)) if any(map(_is_filled, grid[at]))]
    rows = grid[skipped : filled[:SAMPLE_ROWS][-1] + 1] if filled else []
    # Each row stays one line, so that lines count as rows do.
    lines = ([re.sub(r"[\r\n]", " ", _text(cell)) for cell in row] for row in rows)
    csv.writer(text).writerows(lines)
    dialect, _ = sniff_dialect(text.getvalue().encode(), source, replace(options, separator=","))
    if not dialect.has_header:
        return dialect
    header = [_text(cell) for cell in grid[dialect.title_lines][: len(dialect.header)]]
    return replace(dialect, header=tuple(header))


def _second_tables(grid: Grid, kept: list[int], header: Sequence[str]) -> list[Fault]:
    """A fault for each further table below the first one.

    `kept` lists the rows of the grid that are read as data.
    """
    suspects = [at - kept[0] for at in kept if all(isinstance(cell, str) for cell in grid[at])]
    if not suspects:
        return []
    lines = [list(map(_text, cells)) for cells in grid[kept[0] :]]
    rows = np.full(len(lines), -1)
    rows[np.array(kept) - kept[0]] = np.arange(len(kept))
    return list(second_tables(lines, suspects, header, rows.tolist()))


def _carry_down(grid: Grid, merged: list[Any], top: int) -> None:
    """A step that copies a merged cell's value, stored in its first row, to each row it spans."""
    for first, last, column in merged:
        if top <= first < len(grid) and 0 <= column < len(grid[first]):
            for row in grid[first + 1 : last + 1]:
                row[column] = grid[first][column]


def _ends_in_totals(rows: Grid) -> bool:
    """Whether the last of these rows starts with a label such as 'Total' that no other row has."""
    label = _text(next(filter(_is_filled, rows[-1]))).strip(" :")
    if not re.fullmatch(TOTAL_LABEL, label, re.IGNORECASE):
        return False
    return not any(label in row for row in rows[:-1])  # a repeated label is just a level


def _is_filled(cell: object) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        return str(int(cell))
    return str(cell)
