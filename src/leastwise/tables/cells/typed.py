"""Columns that declare their types, as in frames and Parquet files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import DataError, quoted
from leastwise.tables.buffers import whole
from leastwise.tables.cells.convert import convert, is_text, without_markers
from leastwise.tables.cells.formats import SAMPLE_ROWS, CellFormat, Markers, sniff_columns
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.numerals import is_number
from leastwise.tables.table import (
    NUMERIC_FORMS,
    Block,
    Column,
    ColumnInfo,
    Fault,
    ReadOptions,
    Request,
)

_AS_TEXT = (
    "It holds numbers stored as text, so it was taken as categories. Convert it to a numeric "
    "type if it is a quantity."
)


@dataclass
class TypedReader:
    """Reads NumPy and Arrow columns. `formats` has the text columns that hold numbers or dates."""

    source: str
    options: ReadOptions
    formats: dict[str, CellFormat] = field(default_factory=dict)

    def info(self, name: str, sample: Any) -> ColumnInfo:
        """What a column holds, from its type or, for text, from its leading cells."""
        if isinstance(sample, np.ndarray):
            return ColumnInfo("number")
        kind, types = sample.type, pa.types
        if types.is_dictionary(kind):
            return self._category(sample)
        if is_text(kind):
            return self._text(name, sample)
        if types.is_boolean(kind):
            return ColumnInfo("boolean")
        if types.is_date(kind) or types.is_timestamp(kind):
            return ColumnInfo("date")
        if types.is_null(kind):
            return ColumnInfo("number", unfit="empty")
        for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_temporal):
            if test(kind):
                return ColumnInfo("number")
        raise DataError(
            f"{self.source}: column {quoted(name)} has the type {kind}, which is neither numbers, "
            "dates nor text. Leave it out with --drop."
        )

    def _category(self, sample: Any) -> ColumnInfo:
        kind = sample.type
        form: Any = "text" if is_text(kind.value_type) else "code"
        if not kind.ordered or not len(sample):
            return ColumnInfo(form)
        values = whole(sample[:1]).dictionary.to_pylist()
        return ColumnInfo(form, tuple(dict.fromkeys(level_name(value, form) for value in values)))

    def _text(self, name: str, sample: Any) -> ColumnInfo:
        cells = [cell for cell in sample[:SAMPLE_ROWS].to_pylist() if cell is not None]
        found = self.formats[name] = sniff_columns([cells], ",", self.options)[0]
        if found.empty:
            return ColumnInfo("text")
        # Text that is all digits was made text on purpose; with a stray cell, by that cell.
        if found.form == "number" and all(is_number(cell) and cell.isdigit() for cell in cells):
            return ColumnInfo("text", doubt=_AS_TEXT)
        return ColumnInfo(found.form, doubt=found.number.doubt)

    def check(self, name: str, sample: Any, request: Request) -> None:
        """Refuse a column that cannot be read in the form that is asked for."""
        held, wanted = self.info(name, sample).form, request[name]
        problem = self.formats[name].problem(wanted) if name in self.formats else None
        if {held, wanted} == {"number", "date"} and name not in self.formats:
            problem = f"holds {held}s, where the model needs {wanted}s."
        if problem:
            raise DataError(f"{self.source}: column {quoted(name)} {problem}")

    def block(self, columns: Mapping[str, Any], size: int, request: Request) -> Block:
        """The requested columns, each in its form."""
        markers, plain = Markers.of(self.options, typed=True), CellFormat()
        faults: list[Fault] = []
        read: dict[str, Column] = {}
        for name, form in request.items():
            values = columns[name]
            if isinstance(values, np.ndarray):
                if form in NUMERIC_FORMS:
                    read[name] = without_markers(values, markers)
                    continue
                values = pa.array(values)
            read[name] = convert(values, name, form, self.formats.get(name, plain), markers, faults)
        return Block(size, read, faults)
