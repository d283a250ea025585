"""A parser of whole rows of delimited text, which takes the fastest way that is safe for them.

Arrow converts clean numbers directly. Failing that it splits the cells and they are converted one
column at a time. Failing that too, as with ragged rows, Python splits them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from leastwise.errors import counted
from leastwise.tables.buffers import from_strings, to_numpy, whole
from leastwise.tables.cells.convert import convert
from leastwise.tables.cells.formats import CellFormat, Markers
from leastwise.tables.table import NUMERIC_FORMS, Block, Fault, Form, Request, missing_in
from leastwise.tables.text.dialect import Dialect
from leastwise.tables.text.records import Record


@dataclass
class Parser:
    """All that a thread or a worker needs to turn a file's bytes into a block."""

    dialect: Dialect
    formats: dict[str, CellFormat]  # by column, in the file's order
    markers: Markers
    verbatim: bool

    def parse(self, data: bytes, request: Request) -> Block:
        """The block of these rows. Bytes that are not UTF-8 raise UnicodeDecodeError."""
        data = self.dialect.syntax.normalised(data)
        if (block := self._direct(data, request)) is not None:
            return block
        text, faults = self.cells(data)
        block = self._converted(text, request, faults)
        block.original = lambda: text
        return block

    def _converted(self, table: Any, request: Request, faults: list[Fault]) -> Block:
        block = Block(table.num_rows, {}, faults)
        for name, form in request.items():
            convert(table[name], name, form, self.formats[name], self.markers, block)
        return block

    def _direct(self, data: bytes, request: Request) -> Block | None:
        marks = (self.formats[name].number.decimal for name in request)
        decimal = "," if "," in marks else "."
        types = {name: self._type(name, form, decimal) for name, form in request.items()}
        if not types or (table := self._by_arrow(data, types, decimal)) is None:
            return None
        block = self._converted(table, request, [])
        blank = np.ones(block.size, bool)
        for column in block.columns.values():
            blank &= missing_in(column)
            if not blank.any():
                block.original = partial(self._original, data)
                plain = self.dialect.syntax.separator == "," and not self.dialect.padding
                block.lines = data if plain else None
                return block
        return None  # only the other columns can tell a blank row from one with gaps

    def _original(self, data: bytes) -> Any:
        return self.cells(data)[0]

    def _type(self, name: str, form: Form, decimal: str) -> Any:
        if form not in NUMERIC_FORMS:
            return pa.dictionary(pa.int32(), pa.string())
        number = self.formats[name].number
        plain = number.decimal == decimal and not number.thousands and not number.currency
        plain &= form == "number" and self.formats[name].form != "boolean"
        return pa.float64() if plain else pa.string()

    def _by_arrow(self, data: bytes, types: dict[str, Any], decimal: str = ".") -> Any | None:
        # No column's name has a leading space, so these cannot clash.
        types = types | {f" {place}": pa.null() for place in range(self.dialect.padding)}
        names = [*self.formats, *(name for name in types if name not in self.formats)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.syntax.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=len(self.formats) > 1,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=list(self.markers.in_numbers),
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        return table.drop_columns(names[len(self.formats) :]) if self.dialect.padding else table

    def cells(self, data: bytes) -> tuple[Any, list[Fault]]:
        """Every column of normalised data as text, without the blank rows."""
        table = self._by_arrow(data, dict.fromkeys(self.formats, pa.string()))
        if table is None:
            return self._by_python(data)
        filled = np.full(table.num_rows, len(self.formats) == 1)
        for column in table.columns:
            if filled.all():
                return table, []
            filled |= to_numpy(pc.binary_length(pc.utf8_trim_whitespace(whole(column))), 0) > 0
        return table.filter(pa.array(filled)), []

    def rows(self, data: bytes) -> Iterator[tuple[int, Record]]:
        """The records that count as rows, each with its position among all records."""
        for position, record in enumerate(self.dialect.syntax.records(data.decode())):
            if len(self.formats) == 1 or any(map(str.strip, record.cells)):
                yield position, record

    def _by_python(self, data: bytes) -> tuple[Any, list[Fault]]:
        width = len(self.formats)
        rows: list[list[str]] = []
        ragged = {}
        for _, (_, cells) in self.rows(data):
            spare = self.dialect.loose_end and not any(map(str.strip, cells[width:]))
            if len(cells) < width or (len(cells) > width and not spare):
                ragged[len(rows)] = len(cells)
            rows.append(cells[:width] + [""] * (width - len(cells)))
        columns = zip(*rows, strict=True) if rows else [()] * width
        table = pa.Table.from_arrays([from_strings(cells) for cells in columns], list(self.formats))
        if not ragged:
            return table, []
        found = counted(next(iter(ragged.values())), "cell")
        detail = f"the row has {found} where the table has {counted(width, 'column')}. Mend it"
        return table, [Fault(np.array(list(ragged)), None, "wrong number of cells", detail)]
