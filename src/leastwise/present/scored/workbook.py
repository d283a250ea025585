"""Scored rows as an Excel workbook, with real numbers and dates, and text that stays text."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, BinaryIO

import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError
from leastwise.passes.execution.runner import Runner
from leastwise.present.documents.xlsx import DIGITS, NOT_AS_WORKBOOK, write_sheet
from leastwise.present.scored.columns import as_strings
from leastwise.tables.buffers import whole
from leastwise.tables.cells import dates
from leastwise.tables.cells.declared import plain_table
from leastwise.tables.cells.labels import as_typed
from leastwise.tables.table import NUMERIC_FORMS, Form, Part, Table

# Digits that would change if stored as a number: a leading zero, or more than Excel keeps.
_CODE = re.compile(rf"\s*(0[0-9]+|-?[0-9]{{{DIGITS + 1},}})\s*")
_EPOCH = datetime(1970, 1, 1)


def check_fits_a_sheet(source: Table, names: Sequence[str], runner: Runner) -> None:
    """A check that the output fits a sheet's columns and rows, made before any row is scored."""
    limits.SHEET_COLUMNS.check(len(names), "The output", NOT_AS_WORKBOOK)

    def count(index: int, part: Part) -> int:
        return sum(block.size for block in part.blocks({}))

    rows = 1
    for rows_in_part in runner.scan(source, count, "Counting rows"):
        rows += rows_in_part
        limits.SHEET_ROWS.check(rows, "The output", NOT_AS_WORKBOOK)


def write_workbook(
    tables: Iterator[Any], source: Table, names: Sequence[str], output: BinaryIO
) -> None:
    """A step that writes the scored rows of `source` as a workbook.

    Text that the reader of `source` takes for a number or a date is written as one.
    """
    forms = _written_as_text(source)
    values = _values(source, forms)
    places = [names.index(name) for name in forms]

    def rows() -> Iterator[list[Any]]:
        for table in map(plain_table, tables):
            for cells in map(list, zip(*map(_cells, table.columns), strict=True)):
                for at, form, value in zip(places, forms.values(), next(values), strict=True):
                    cells[at] = _typed(cells[at], form, value)
                yield cells

    write_sheet(names, rows(), output, "predictions")


def _written_as_text(source: Table) -> dict[str, Form]:
    """The form of each column of numbers or dates whose notation is unambiguous."""
    forms: dict[str, Form] = {}
    for name in source.names:
        with suppress(DataError):
            info = source.info(name)
            if info.form in NUMERIC_FORMS and not (info.notation and info.notation.duration):
                source.prepare({name: info.form})
                forms[name] = info.form
    return forms


def _values(source: Table, forms: dict[str, Form]) -> Iterator[tuple[float, ...]]:
    """The values of these columns, row by row. Excel has no zones, so times keep their clock."""
    for part in source.parts():
        for block in part.blocks(forms):
            columns = [block.on_clock(name).tolist() for name in forms]
            yield from zip(*columns, strict=True) if forms else [()] * block.size


def _cells(column: Any) -> list[Any]:
    kind = column.type
    with suppress(ValueError, OverflowError):  # a time that Python cannot hold
        if not (pa.types.is_nested(kind) or pa.types.is_interval(kind) or kind == pa.binary()):
            return list(as_typed(whole(column)).to_pylist())
    return list(as_strings(column).to_pylist())


def _typed(cell: Any, form: Form, value: float) -> Any:
    """The cell as the number or date that its text stands for. A code such as 007 stays text."""
    if not isinstance(cell, str) or not math.isfinite(value):
        return cell
    if form == "date":
        days, offset = dates.days_and_offset(cell.strip(), dates.ISO)
        value = value if math.isnan(offset) else days + offset  # whatever zone the model has
        return _EPOCH + timedelta(milliseconds=round(value * 86_400e3))
    return cell if _CODE.fullmatch(cell) else value
