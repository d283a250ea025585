"""The cells of one sheet, with corrections for those that calamine reads wrongly."""

import re
import zipfile
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Any, BinaryIO, NamedTuple
from xml.etree import ElementTree

import python_calamine

from leastwise import limits
from leastwise.errors import DataError, did_you_mean, listing, quoted
from leastwise.messages import option
from leastwise.tables.files.workbook import stored
from leastwise.tables.source import Source
from leastwise.tables.table import ReadOptions

Grid = list[list[Any]]
RECALCULATE = "Open it in Excel or LibreOffice, recalculate it and save it"
_TOO_BIG = "Save the sheet as CSV, which may have any size."
_ISO_DURATION = re.compile(r"(-?)P(?:(\d+)D)?T(\d+)H(\d+)M([\d.]+)S")
# In days. Under a format such as h:mm, a larger number is a timestamp after 1927.
_LONGEST_DURATION = 10_000


class Sheet(NamedTuple):
    """The cells from a sheet's first row on, and from its first column that has any."""

    grid: Grid
    merged: list[tuple[int, int, int]]  # the first row, last row and column of each range
    uncomputed: dict[int, list[int]]  # by column, the rows of formulas with no stored value
    note: str  # the sheet's name, as a phrase for the printed summary


def read_sheet(source: Source, options: ReadOptions) -> Sheet:
    """The sheet that was asked for, or the first visible one with a table."""
    wanted = options.sheet
    try:
        with source.opened() as file:
            if zipfile.is_zipfile(file):
                unpacked = sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())
                limits.WORKBOOK_BYTES.check(unpacked, source.name, _TOO_BIG)
            file.seek(0)
            book = python_calamine.CalamineWorkbook.from_filelike(file)
            sheet = _choose_sheet(book, file, source.name, wanted)
            last_row, last_column = sheet.end or (0, 0)
            limits.WORKBOOK_CELLS.check(last_row * (last_column + 1), source.name, _TOO_BIG)
            top, left = sheet.start or (0, 0)
            grid: Grid = [[] for _ in range(top)] + sheet.to_python()
            uncomputed = {} if options.legacy else _mend(grid, left, file, sheet.name, source.name)
    except (python_calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise DataError(
            f"{source.name} cannot be opened as a workbook ({error}). Is it damaged or locked?"
        ) from None
    note = f"sheet {quoted(sheet.name)}"
    if len(book.sheet_names) > 1 and wanted is None:
        note += f" of {len(book.sheet_names)} (choose with " + option("sheet") + ")"
    ranges: list[tuple[tuple[int, int], tuple[int, int]]] = []
    with suppress(python_calamine.CalamineError):  # it cannot list those of OpenDocument
        ranges = sheet.merged_cell_ranges or []
    merged = [(first, last, column - left) for (first, column), (last, _) in ranges]
    return Sheet(grid, merged, uncomputed, note)


def _mend(grid: Grid, left: int, file: BinaryIO, sheet: str, name: str) -> dict[int, list[int]]:
    """The rows of formulas with no stored value, by column.

    The grid's dates and durations are also corrected, in place. `left` is the column of the sheet
    at which the grid starts.
    """
    archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
    if archive and "content.xml" in archive.namelist():
        if stored.has_bare_formulas(archive, sheet):
            raise DataError(f"{name} holds formulas with no stored value. {RECALCULATE}.")
        for cells in grid:
            cells[:] = map(_unless_iso_duration, cells)
        return {}
    # calamine takes any serial number below 1 for a time of day, and others for days of 1900 on.
    suspects = {
        (row, column + left)
        for row, cells in enumerate(grid)
        for column, cell in enumerate(cells)
        if isinstance(cell, time) or (isinstance(cell, date) and cell.year < 1932)
    }
    book = stored.Xlsx.of(archive, sheet) if archive else None
    if book is not None:
        serials = book.serials(suspects)
    else:  # an .xls file, or an .xlsb file, for which there is no second reader
        serials = {} if archive else stored.xls_serials(file, sheet, suspects)
    for (row, column), serial in serials.items():
        cells = grid[row]
        cells[column - left] = _as_shown(serial) or cells[column - left]
    uncomputed: dict[int, list[int]] = {}
    for row, column in book.uncomputed() if book else ():
        uncomputed.setdefault(column - left, []).append(row)
    return uncomputed


def _as_shown(serial: stored.Serial) -> datetime | timedelta | None:
    """A cell as the duration or early date that its format shows; None if calamine was right."""
    shown = re.sub(r'"[^"]*"|\\.|\[[^]]*]', "", serial.format).lower()
    if not re.search("[dy]|mmm", shown):
        is_duration = abs(serial.days) < _LONGEST_DURATION and not 0 <= serial.days < 1
        return timedelta(milliseconds=round(serial.days * 86_400e3)) if is_duration else None
    if not -693_000 < serial.days < 0:  # the year 2 at the earliest
        return None
    origin = datetime(1904, 1, 1) if serial.from_1904 else datetime(1899, 12, 30)
    return origin + timedelta(milliseconds=round(serial.days * 86_400e3))


def _unless_iso_duration(cell: Any) -> Any:
    """The cell, or a duration if the cell is OpenDocument's text for one, such as PT30H15M00S.

    calamine leaves such a cell as text unless it is a time of day.
    """
    if not (isinstance(cell, str) and (match := _ISO_DURATION.fullmatch(cell))):
        return cell
    try:
        days, hours, minutes, seconds = (float(each or 0) for each in match.groups()[1:])
        span = timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)
    except (ValueError, OverflowError):
        return cell
    return -span if match[1] else span


def _choose_sheet(book: Any, file: BinaryIO, source: str, wanted: str | int | None) -> Any:
    """The sheet with the wanted name or number, or else the first visible one with a table."""
    names: list[str] = book.sheet_names

    def load(name: str) -> Any:
        """The named sheet. Its size is checked first, as calamine fills in its whole rectangle."""
        if zipfile.is_zipfile(file) and (xlsx := stored.Xlsx.of(zipfile.ZipFile(file), name)):
            limits.WORKBOOK_CELLS.check(
                xlsx.cells_past(limits.WORKBOOK_CELLS.most), source, _TOO_BIG
            )
        try:
            return book.get_sheet_by_name(name, load_merged_cells=True)
        except python_calamine.MergedCellsNotSupported:  # in OpenDocument
            return book.get_sheet_by_name(name, load_merged_cells=False)

    if wanted is None:
        for entry in book.sheets_metadata:
            if entry.visible == python_calamine.SheetVisibleEnum.Visible:
                sheet = load(entry.name)
                if len(names) == 1 or (sheet.height > 1 and sheet.width > 1):
                    return sheet
        raise DataError(
            f"{source} has no sheet with a table. Name one with " + option("sheet") + "."
        )
    text = str(wanted)
    for name in sorted(names, key=lambda name: name != text):
        if name.strip().casefold() == text.strip().casefold():
            return load(name)
    if text.isdecimal() and 1 <= int(text) <= len(names):
        return load(names[int(text) - 1])
    raise DataError(
        f"{source} has no sheet {quoted(text)}.{did_you_mean(text, names)} "
        f"Its sheets are {listing([quoted(name) for name in names])}."
    )
