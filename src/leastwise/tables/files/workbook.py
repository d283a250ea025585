"""A sheet of an Excel or OpenDocument workbook, read through the same path as a CSV file."""

import csv
import zipfile
from dataclasses import replace
from typing import Any

import python_calamine

from leastwise import limits
from leastwise.errors import DataError, did_you_mean, listing, quoted
from leastwise.tables.source import Source, Spool
from leastwise.tables.table import ReadOptions, Table
from leastwise.tables.text.text_table import TextTable

_TOO_BIG = "Save the sheet as CSV, which may have any size."


def open_workbook(source: Source, options: ReadOptions, spool: Spool) -> Table:
    """The sheet that was asked for, or the first visible one with a table."""
    path = spool.new_path()
    try:
        with source.opened() as file:
            if zipfile.is_zipfile(file):
                unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
                limits.WORKBOOK_BYTES.check(unpacked, source.name, _TOO_BIG)
            file.seek(0)
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            sheet = _choose_sheet(book, source.name, options.sheet)
            last_row, last_column = sheet.end or (0, 0)
            limits.WORKBOOK_CELLS.check(last_row * (last_column + 1), source.name, _TOO_BIG)
            _write_csv(sheet, path, options.decimal or ".")
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{source.name} cannot be opened as a workbook ({error}). Is it damaged or locked?"
        ) from None
    note = f"sheet {quoted(sheet.name)}"
    if len(book.sheet_names) > 1 and options.sheet is None:
        note += f" of {len(book.sheet_names)} (choose with --sheet)"
    copy = Source.at(path, source.name, private=True)
    return TextTable(copy, replace(options, separator=","), sheet=note)


def _choose_sheet(book: Any, source: str, wanted: str | int | None) -> Any:
    names: list[str] = book.sheet_names
    if wanted is None:
        for entry in book.sheets_metadata:
            if entry.visible == python_calamine.SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(entry.name)
                if len(names) == 1 or (sheet.height > 1 and sheet.width > 1):
                    return sheet
        raise DataError(f"{source} has no sheet with a table. Name one with --sheet.")
    text = str(wanted)
    for name in sorted(names, key=lambda name: name != text):
        if name.strip().casefold() == text.strip().casefold():
            return book.get_sheet_by_name(name)
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return book.get_sheet_by_name(names[int(text) - 1])
    raise DataError(
        f"{source} has no sheet {quoted(text)}.{did_you_mean(text, names)} "
        f"Its sheets are {listing([quoted(name) for name in names])}."
    )


def _write_csv(sheet: Any, path: str, decimal: str) -> None:
    def text(cell: object) -> object:
        if not isinstance(cell, float):
            return cell
        if cell.is_integer() and abs(cell) < 1e16:
            return int(cell)
        typed = repr(cell)
        # A fourth decimal keeps a true number, 1.234, from looking like one with thousands.
        return (typed + "0" * (decimal != "." and typed[-4:-3] == ".")).replace(".", decimal)

    with open(path, "w", encoding="utf-8", newline="") as file:
        # Blank lines stand for the rows above the table, so that rows keep their numbers.
        file.write("\n" * (sheet.start or (0, 0))[0])
        csv.writer(file).writerows([text(cell) for cell in row] for row in sheet.to_python())
