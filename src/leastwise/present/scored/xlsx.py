"""A workbook of one sheet, whose rows go straight into the output (ECMA-376, part 1, section 18).

The libraries for this hold a sheet in memory, or in temporary files that a kill leaves behind.
"""

import math
import re
import zipfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO
from xml.sax.saxutils import escape

from leastwise import limits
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

_XML = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"


def _links(**targets: str) -> str:
    links = (
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets.items(), 1)
    )
    start = f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    return f"{start}{''.join(links)}</Relationships>"


def _style(number_format: int) -> str:
    rest = 'fontId="0" fillId="0" borderId="0" xfId="0" applyNumberFormat="1"'
    return f'<xf numFmtId="{number_format}" {rest}/>'


_FIXED_MEMBERS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types"><Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_TYPE}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_TYPE}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_TYPE}.styles+xml"/></Types>'
    ),
    "_rels/.rels": _links(officeDocument="xl/workbook.xml"),
    "xl/_rels/workbook.xml.rels": _links(worksheet="worksheets/sheet1.xml", styles="styles.xml"),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}"><bookViews><workbookView/></bookViews>'
        '<sheets><sheet name="SHEET" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
    "xl/styles.xml": (
        f'<styleSheet xmlns="{_MAIN}"><numFmts count="2">'
        '<numFmt numFmtId="164" formatCode="yyyy-mm-dd"/>'
        '<numFmt numFmtId="165" formatCode="yyyy-mm-dd hh:mm:ss"/></numFmts>'
        '<fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'
        f'</cellStyleXfs><cellXfs count="4">{"".join(map(_style, (0, 164, 165, 46)))}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
        "</styleSheet>"
    ),
}


def write_sheet(
    names: Sequence[str], rows: Iterable[Sequence[Any]], output: BinaryIO, sheet_name: str
) -> None:
    """A step that writes a workbook with a frozen header and rows of Python values.

    Text is always stored as text, never as a formula.
    """
    letters = [_letters(column) for column in range(len(names))]
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        for member, xml in _FIXED_MEMBERS.items():
            archive.writestr(member, _XML + xml.replace("SHEET", sheet_name))
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            size = sheet.write((_XML + _start(names) + _row(1, letters, names)).encode())
            for number, cells in enumerate(rows, 2):
                row = _row(number, letters, cells).encode()
                limits.WRITTEN_SHEET_BYTES.check(size + len(row), "The output", NOT_AS_WORKBOOK)
                size += sheet.write(row)
            sheet.write(b"</sheetData></worksheet>")


def _letters(column: int) -> str:
    """The letters of a sheet's column, counted from 0: A, B, ..., Z, AA and so on."""
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _start(names: Sequence[str]) -> str:
    """The sheet's XML before its first row: the frozen header and the widths of the columns."""
    widths = (min(max(len(name) + 2, 19), 40) for name in names)  # a date needs 19
    columns = (
        f'<col min="{at}" max="{at}" width="{width}" customWidth="1"/>'
        for at, width in enumerate(widths, 1)
    )
    return (
        f'<worksheet xmlns="{_MAIN}"><sheetViews><sheetView workbookViewId="0"><pane ySplit="1" '
        'topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{''.join(columns)}</cols><sheetData>"
    )


def _row(number: int, letters: list[str], cells: Sequence[Any]) -> str:
    filled = (
        f'<c r="{column}{number}"{_content(cell, number)}</c>'
        for column, cell in zip(letters, cells, strict=True)
        if cell is not None and cell != "" and cell == cell
    )
    return f'<row r="{number}">{"".join(filled)}</row>'


def _content(cell: Any, row: int) -> str:
    """A cell's XML, from its attributes to its value."""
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
