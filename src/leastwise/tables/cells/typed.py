"""Columns that declare their types, as in frames and Parquet files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import DataError, quoted
from leastwise.messages import option
from leastwise.tables.buffers import from_numpy, to_numpy, whole
from leastwise.tables.cells.convert import add_numbers, convert
from leastwise.tables.cells.declared import is_flat, is_text
from leastwise.tables.cells.formats import (
    SAMPLE_ROWS,
    CellFormat,
    Markers,
    as_remembered,
    sniff_columns,
)
from leastwise.tables.cells.labels import as_typed, level_name
from leastwise.tables.cells.mixed import MIXED, has_durations, sniff_mixed, whole_numbers
from leastwise.tables.cells.zones import fixed_offset
from leastwise.tables.table import (
    Array,
    Block,
    Clock,
    ColumnInfo,
    Form,
    Notation,
    ReadOptions,
    Request,
    refuse_problems,
)

_FLOAT64 = np.dtype(np.float64)
_NUMBER = ColumnInfo("number")
_LEAST_DATE = 190_001  # January 1900, the least number that is read as a date without a pattern
_AS_TEXT = (
    "It holds numbers stored as text, so it was taken as categories. If it is a quantity, name it "
    "with " + option("numeric") + "."
)


@dataclass
class TypedReader:
    """A reader of NumPy and Arrow columns.

    `formats` holds the format of each column whose type does not settle its form, such as text.
    """

    source: str
    options: ReadOptions
    formats: dict[str, CellFormat] = field(default_factory=dict)
    has_nulls: bool = True  # whether the source has gaps of its own, so that 'NA' is a level
    _infos: dict[str, ColumnInfo] = field(default_factory=dict)

    def info(self, name: str, sample: Any) -> ColumnInfo:
        """A description of a column, from its type or, for text, from its leading cells."""
        if name not in self._infos:
            self._infos[name] = self._judge(name, sample)
        return self._infos[name]

    def known(self, name: str) -> ColumnInfo | None:
        """The description of a column, if `info` has already made it; otherwise None."""
        return self._infos.get(name)

    def _judge(self, name: str, sample: Any) -> ColumnInfo:
        if isinstance(sample, np.ndarray):
            return self._numbers(name, sample[:SAMPLE_ROWS], sample.dtype == np.float32)
        kind = sample.type
        types = pa.types
        if types.is_dictionary(kind):
            return self._category(sample)
        if is_text(kind):
            return self._text(name, sample)
        if kind == MIXED:
            return self._mixed(name, sample)
        if types.is_boolean(kind):
            return ColumnInfo("boolean")
        if types.is_date(kind) or types.is_timestamp(kind):
            if not (zone := getattr(kind, "tz", None)):
                return ColumnInfo("date", rounded=types.is_timestamp(kind))
            clock: Clock = "UTC" if fixed_offset(zone) == 0 else "local"
            return ColumnInfo("date", notation=Notation(zone=zone), rounded=True, clock=clock)
        if types.is_null(kind):
            return ColumnInfo("number", unfit="empty")
        if types.is_integer(kind) or types.is_floating(kind):
            values = to_numpy(whole(sample[:SAMPLE_ROWS]).drop_null(), 0)
            return self._numbers(name, values, types.is_float32(kind))
        if types.is_decimal(kind):
            return ColumnInfo("number", rounded=True)
        if types.is_temporal(kind):
            return ColumnInfo("number", notation=Notation(duration=True), rounded=True)
        raise self._unreadable(name, kind)

    def _unreadable(self, name: str, kind: Any) -> DataError:
        return DataError(
            f"{self.source}: column {quoted(name)} has the type {kind}, which is neither numbers, "
            "dates nor text. Leave it out with " + option("drop") + "."
        )

    def _numbers(self, name: str, values: Array, float32: bool) -> ColumnInfo:
        info = self._numbers_or_dates(name, values)
        if float32 and info.form == "number":
            return replace(info, notation=Notation(float32=True))
        return info

    def _numbers_or_dates(self, name: str, values: Array) -> ColumnInfo:
        """A description of a column of numbers, which may be dates such as 20231231.

        Only whole numbers from 1000 up can be dates, so most columns need no second look.
        """
        if values.dtype.kind == "f" and not (len(values) and values[0] < 1000):
            values = values[np.isfinite(values)]
        if values.dtype.kind != "f" and len(values) and np.abs(values).max() > 2**53:
            return ColumnInfo("number", rounded=True)
        if self.options.na_values:
            values = values[~np.isin(values, Markers.of(self.options).numbers)]
        if not len(values) or values[0] < 1000 or np.any(values % 1) or values.max() > 1e14:
            return _NUMBER
        has_pattern = self.options.date_format or self.options.notation_of(name).date_format
        if not has_pattern and values.max() < _LEAST_DATE:
            return _NUMBER
        cells = [str(value) for value in values.astype(np.int64).tolist()]
        found = whole_numbers(CellFormat(), cells, name, self.options)
        if found.form == "date":
            self.formats[name] = found
        return replace(found.info(), guessed=False, rounded=False)

    def _category(self, sample: Any) -> ColumnInfo:
        kind = sample.type
        form: Form = "text" if is_text(kind.value_type) else "code"
        is_dated = pa.types.is_date(kind.value_type) or pa.types.is_timestamp(kind.value_type)
        info = ColumnInfo(form, also="date" if is_dated else None)
        if not kind.ordered or not len(sample):
            return info
        values = as_typed(whole(sample[:1]).dictionary).to_pylist()
        return replace(info, order=tuple(dict.fromkeys(level_name(v, form) for v in values)))

    def _text(self, name: str, sample: Any) -> ColumnInfo:
        cells = [cell for cell in sample[:SAMPLE_ROWS].to_pylist() if cell is not None]
        found = self.formats[name] = sniff_columns({name: cells}, ",", self.options)[name]
        # In a typed table, NA is a level in any column.
        info = replace(replace(found, na_is_level=False).info(), gap_word=None)
        if found.empty:
            return replace(info, form="text")
        # Text that is all digits was made text on purpose. Numbers with a stray word among them
        # became text because of that word, and still count as numbers.
        if found.form == "number" and all(cell.isascii() and cell.isdigit() for cell in cells):
            caveats: dict[Form, str] = {} if found.code_example else {"text": _AS_TEXT}
            return replace(info, form="text", also="number", doubts=caveats, guessed=False)
        return info

    def _mixed(self, name: str, sample: Any) -> ColumnInfo:
        if name not in self.formats:
            self.formats |= sniff_mixed({name: sample}, self.options)
        info = self.formats[name].info()
        if info.form == "number" and has_durations(sample):
            return replace(info, notation=Notation(duration=True))
        return info

    def check(self, info_of: Callable[[str], ColumnInfo], request: Request) -> None:
        """A check that each requested column can be read in the form that is asked for."""
        problems = {}
        for name, wanted in request.items():
            info = info_of(name)
            held = wanted if info.unfit == "empty" else info.form
            problem = self.formats[name].problem(wanted) if name in self.formats else None
            if {held, wanted} == {"number", "date"} and name not in self.formats:
                problem = f"holds {held}s, where the model needs {wanted}s."
            if problem:
                problems[name] = problem
        refuse_problems(self.source, problems)

    def block(self, columns: Mapping[str, Any], size: int, request: Request) -> Block:
        """The requested columns, each in its form."""
        markers = Markers.of(self.options, typed=self.has_nulls)
        block = Block(size, {})
        needs_nothing = not (self.options.remembered or markers.given)
        for name, form in request.items():
            values = columns[name]
            if needs_nothing and form == "number" and getattr(values, "dtype", None) is _FLOAT64:
                block.columns[name] = values
                block.borrowed += 1
                continue
            cells = self.formats.get(name) or _plain_format(
                self.options.notation_of(name), self.options.legacy
            )
            if isinstance(values, np.ndarray):
                if form == "number":
                    add_numbers(values, name, cells, markers, block)
                    block.borrowed += block.columns[name] is values
                    continue
                values = values.astype(values.dtype.newbyteorder("="), copy=False)
                values = from_numpy(values, valid=values == values)
            if values.type != MIXED and not is_flat(values.type):  # as in a later part of a stream
                raise self._unreadable(name, values.type)
            convert(values, name, form, cells, markers, block)
        return block


@lru_cache(maxsize=64)
def _plain_format(remembered: Notation, legacy: bool) -> CellFormat:
    return as_remembered(CellFormat(), remembered, legacy)
