"""Scored rows as an Excel workbook, with real numbers and dates, and text that stays text."""

import math
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO

import xlsxwriter

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.table import NUMERIC_FORMS, Form, Table

_AS_TEXT = "Give -o a name that ends in .csv or .parquet."
_DIGITS = 15  # that Excel keeps
_CODE = re.compile(rf"\s*(0[0-9]+|-?[0-9]{{{_DIGITS + 1},}})\s*")  # which a number would spoil
_FIRST_DAY = datetime(1900, 3, 1)  # Excel's calendar is wrong before it
_EPOCH = datetime(1970, 1, 1)


def write_workbook(tables: Iterator[Any], source: Table, output: BinaryIO) -> None:
    """`tables` are the scored rows of `source`, whose reader says what its text stands for."""
    forms = _written_as_text(source)
    values = _values(source, forms)
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        book = xlsxwriter.Workbook(output, {"constant_memory": True, "tmpdir": folder})
        sheet = _Sheet(book)
        for table in tables:
            if not sheet.rows:
                sheet.start(table.column_names)
            places = [table.column_names.index(name) for name in forms]
            for cells in map(list, zip(*map(_cells, table.columns), strict=True)):
                for at, form, value in zip(places, forms.values(), next(values), strict=True):
                    cells[at] = _typed(cells[at], form, value)
                sheet.add(cells)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        except xlsxwriter.exceptions.FileSizeError:
            raise DataError(f"The workbook would be too large. {_AS_TEXT}") from None


def _written_as_text(source: Table) -> dict[str, Form]:
    """The columns of numbers and dates whose notation is not in doubt."""
    forms: dict[str, Form] = {}
    for name in source.names:
        with suppress(DataError):
            info = source.info(name)
            if info.form in NUMERIC_FORMS and not (info.notation and info.notation.duration):
                source.prepare({name: info.form})
                forms[name] = info.form
    return forms


def _values(source: Table, forms: dict[str, Form]) -> Iterator[tuple[float, ...]]:
    """Row by row. A part is looked up only once it is due, since scoring may have cut it anew."""
    for at in range(len(source.parts())):
        for block in source.parts()[at].blocks(forms):
            columns = [block.numbers(name).tolist() for name in forms]
            yield from zip(*columns, strict=True) if forms else [()] * block.size


def _cells(column: Any) -> list[Any]:
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):  # a time that Python cannot hold
        return list(column.cast("string").to_pylist())


def _typed(cell: Any, form: Form, value: float) -> Any:
    if not isinstance(cell, str) or not math.isfinite(value):
        return cell
    if form == "date":
        return _EPOCH + timedelta(milliseconds=round(value * 86_400e3))
    return cell if _CODE.fullmatch(cell) else value


class _Sheet:
    def __init__(self, book: Any) -> None:
        self._sheet, self.rows = book.add_worksheet("predictions"), 0
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def start(self, names: list[str]) -> None:
        limits.SHEET_COLUMNS.check(len(names), "The output", _AS_TEXT)
        for at, name in enumerate(names):
            self._sheet.set_column(at, at, min(max(len(name) + 2, 19), 40))  # a date needs 19
        self._sheet.freeze_panes(1, 0)
        self.add(names)

    def add(self, cells: list[Any]) -> None:
        limits.SHEET_ROWS.check(self.rows + 1, "The output", _AS_TEXT)
        for at, cell in enumerate(cells):
            if cell is not None and cell != "" and cell == cell:
                self._write(at, cell)
        self.rows += 1

    def _write(self, at: int, cell: Any) -> None:
        sheet, row = self._sheet, self.rows
        if isinstance(cell, bool):
            sheet.write_boolean(row, at, cell)
        elif _is_number(cell):
            sheet.write_number(row, at, float(cell))
        elif isinstance(cell, date) and (moment := _in_utc(cell)) >= _FIRST_DAY:
            sheet.write_datetime(
                row, at, moment, self._moment if moment.time() != time() else self._day
            )
        else:
            limits.CELL_LETTERS.check(len(text := str(cell)), f"Row {row + 1}", _AS_TEXT)
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML
                sheet.write_rich_string(row, at, text[:1], text[1:2], text[2:])
            else:
                sheet.write_string(row, at, text)


def _is_number(cell: Any) -> bool:
    if isinstance(cell, int):
        return len(str(abs(cell))) <= _DIGITS
    return isinstance(cell, float | Decimal) and math.isfinite(cell)


def _in_utc(day: date) -> datetime:
    if not isinstance(day, datetime):
        return datetime.combine(day, time())
    return day.astimezone(UTC).replace(tzinfo=None) if day.tzinfo else day
