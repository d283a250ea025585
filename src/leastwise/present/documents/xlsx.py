"""A workbook of one sheet, whose rows go straight into the output (ECMA-376, part 1, section 18).

The libraries for this hold a sheet in memory, or in temporary files that a kill leaves behind.
"""

import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO, NamedTuple
from xml.sax.saxutils import escape, quoteattr

from leastwise import limits
from leastwise.present.documents.office import LINKS, SCHEMAS, XML, content_types, links
from leastwise.tables.cells.mixed import as_duration

NOT_AS_WORKBOOK = "Give the file a name that ends in .csv or .parquet."
DIGITS = 15  # the significant digits that Excel keeps
_FIRST_DAY = datetime(1900, 3, 1)  # Excel's calendar is wrong before it
_DAY_ZERO = datetime(1899, 12, 30)
_DAY_STYLE = 1
_MOMENT_STYLE = 2
_DURATION_STYLE = 3
# What XML cannot hold is written as _x0007_, and so is the _ that starts such a text.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

_MAIN = f"{SCHEMAS}/spreadsheetml/2006/main"
_FIXED_MEMBERS = {
    "[Content_Types].xml": content_types(
        {
            "xl/workbook.xml": "spreadsheetml.sheet.main",
            "xl/worksheets/sheet1.xml": "spreadsheetml.worksheet",
            "xl/styles.xml": "spreadsheetml.styles",
        }
    ),
    "_rels/.rels": links(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": links(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{LINKS}"><bookViews><workbookView/></bookViews>'
        '<sheets><sheet name="SHEET" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
}


class Formatted(NamedTuple):
    """A cell that is shown by a number format of its own, and aligned to the right."""

    value: float | str
    code: str


def write_sheet(
    names: Sequence[Any],
    rows: Iterable[Sequence[Any]],
    output: BinaryIO,
    sheet_name: str,
    widths: Sequence[int] | None = None,
) -> None:
    """A step that writes a workbook with a frozen header and rows of Python values.

    Text is always stored as text, never as a formula. The columns' `widths` are in letters.
    """
    letters = [_letters(column) for column in range(len(names))]
    widths = widths or [min(max(len(name) + 2, 19), 40) for name in names]  # a date needs 19
    codes: list[str] = []  # of the `Formatted` cells, each once
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for member, xml in _FIXED_MEMBERS.items():
            archive.writestr(member, XML + xml.replace("SHEET", sheet_name))
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            size = sheet.write((XML + _start(widths) + _row(1, letters, names, codes)).encode())
            for number, cells in enumerate(rows, 2):
                row = _row(number, letters, cells, codes).encode()
                limits.WRITTEN_SHEET_BYTES.check(size + len(row), "The output", NOT_AS_WORKBOOK)
                size += sheet.write(row)
            sheet.write(b"</sheetData></worksheet>")
        archive.writestr("xl/styles.xml", XML + _styles(codes))


def _styles(codes: list[str]) -> str:
    """The XML of the styles: the plain one, those of dates and times, and one for each code."""
    formats = [
        f'<numFmt numFmtId="{number}" formatCode={quoteattr(code)}/>'
        for number, code in enumerate(["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", *codes], 164)
    ]
    rest = 'fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"'
    styles = [f'<xf numFmtId="{number}" {rest}/>' for number in (0, 164, 165, 46)]
    styles += [
        f'<xf numFmtId="{166 + at}" {rest} applyAlignment="1"><alignment horizontal="right"/></xf>'
        for at in range(len(codes))
    ]
    return (
        f'<styleSheet xmlns="{_MAIN}"><numFmts count="{len(formats)}">{"".join(formats)}</numFmts>'
        '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="{len(styles)}">{"".join(styles)}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    )


def _letters(column: int) -> str:
    """The letters of a sheet's column, counted from 0: A, B, ..., Z, AA and so on."""
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _start(widths: Sequence[int]) -> str:
    """The sheet's XML before its first row: the frozen header and the widths of the columns."""
    columns = (
        f'<col min="{at}" max="{at}" width="{width}" customWidth="1"/>'
        for at, width in enumerate(widths, 1)
    )
    return (
        f'<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0"><pane ySplit="1" '
        'topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{''.join(columns)}</cols><sheetData>"
    )


def _row(number: int, letters: list[str], cells: Sequence[Any], codes: list[str]) -> str:
    filled = (
        f'<c r="{column}{number}"{_content(cell, number, codes)}</c>'
        for column, cell in zip(letters, cells, strict=True)
        if cell is not None and cell != "" and cell == cell
    )
    return f'<row r="{number}">{"".join(filled)}</row>'


def _content(cell: Any, row: int, codes: list[str]) -> str:
    """A cell's XML, from its attributes to its value. A new format is appended to `codes`."""
    if isinstance(cell, Formatted):
        codes += [] if cell.code in codes else [cell.code]
        style = _DURATION_STYLE + 1 + codes.index(cell.code)
        return f' s="{style}"{_content(cell.value, row, codes)}'
    if isinstance(cell, bool):
        return f' t="b"><v>{int(cell)}</v>'
    if _is_number(cell):
        return f"><v>{float(cell)!r}</v>".replace(".0<", "<")
    if isinstance(cell, date) and (moment := _on_clock(cell)) >= _FIRST_DAY:
        style = _DAY_STYLE if moment.time() == time() else _MOMENT_STYLE
        return f' s="{style}"><v>{(moment - _DAY_ZERO) / timedelta(days=1)!r}</v>'
    if isinstance(cell, time | timedelta):  # under the built-in format [h]:mm:ss
        return f' s="{_DURATION_STYLE}"><v>{as_duration(cell) / timedelta(days=1)!r}</v>'
    limits.CELL_LETTERS.check(len(text := str(cell)), f"Row {row}", NOT_AS_WORKBOOK)
    text = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(text))
    return f' t="inlineStr"><is><t xml:space="preserve">{text}</t></is>'


def _is_number(cell: Any) -> bool:
    """Whether a cell is a float, or another number that keeps all its digits in Excel."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    if not isinstance(cell, int | Decimal) or not abs(cell) < 10**DIGITS:
        return False
    return bool(Decimal(f"{cell:.{DIGITS}g}") == cell)


def _on_clock(day: date) -> datetime:
    """A date or time as its local clock shows it, with no time zone."""
    return day.replace(tzinfo=None) if isinstance(day, datetime) else datetime.combine(day, time())
