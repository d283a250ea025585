"""The serial numbers, formats and formulas that a workbook stores and calamine does not pass on."""

import html
import io
import posixpath
import re
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple
from xml.etree import ElementTree

Cell = tuple[int, int]  # the row and the column, from 0

_CHUNK_BYTES = 1 << 22
_BUILT_IN_TIMES = {*range(18, 22), 32, 33, 45, 46, 47}  # formats with no date (ECMA-376, 18.8.30)
# A cell's start, with its column, row and attributes. XML's names may have a prefix.
_START = rb'<(?:\w+:)?c(?=[^>]* r="([A-Z]{1,3})(\d+)")( [^>]*)(?<!/)>\s*'
_FORMULA = rb"<(?:\w+:)?f(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)\s*"
_VALUE = rb"<(?:\w+:)?v>([^<]*)"
_WITH_VALUE = re.compile(_START + b"(?:" + _FORMULA + b")?" + _VALUE)
_WITH_FORMULA = re.compile(_START + _FORMULA + b"(?:" + _VALUE + b")?")

_SHEET_OR_BARE_FORMULA = re.compile(
    rb'<table:table(?: [^>]*table:name="([^"]*)"|-cell [^>]*table:formula=[^>]*/>)'
)


class Serial(NamedTuple):
    """A date or a time as Excel stores it."""

    days: float
    format: str
    from_1904: bool


def _cell(match: re.Match[bytes]) -> Cell:
    column = 0
    for letter in match[1]:
        column = 26 * column + letter - ord("A") + 1
    return int(match[2]) - 1, column - 1


def _chunks(archive: zipfile.ZipFile, member: str, end: bytes) -> Iterator[bytes]:
    """A member's XML in pieces, each cut just after a tag that ends with `end`."""
    rest = b""
    with archive.open(member) as stream:
        while data := stream.read(_CHUNK_BYTES):
            whole, mark, after = data.rpartition(end)
            if mark or len(rest) > 16 * _CHUNK_BYTES:
                yield rest + whole + mark
                rest = b""
            rest += after
    yield rest


@dataclass(frozen=True)
class Xlsx:
    """One sheet of an .xlsx file."""

    archive: zipfile.ZipFile
    member: str
    workbook: ElementTree.Element

    @classmethod
    def of(cls, archive: zipfile.ZipFile, sheet: str) -> "Xlsx | None":
        """The sheet with this name; None in a workbook of another kind."""
        try:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            [entry] = (e for e in workbook.iterfind(".//{*}sheet") if e.get("name") == sheet)
            [link] = (value for key, value in entry.items() if key.endswith("}id"))
            [target] = (each.attrib["Target"] for each in links if each.get("Id") == link)
            member = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
            return cls(archive, archive.getinfo(member).filename, workbook)
        except (KeyError, ValueError):
            return None

    def _setting(self, element: str, name: str) -> bool:
        found = self.workbook.find(f"{{*}}{element}")
        return found is not None and found.get(name) in ("1", "true")

    def _rows(self) -> Iterator[bytes]:
        return _chunks(self.archive, self.member, b"row>")

    def cells_past(self, most: int) -> int:
        """The number of cells up to the last row and column that hold a value.

        It is 0 if the sheet's declared size is within `most`. A larger declared size proves
        nothing, since it also counts cells that are only formatted. Counting stops once it passes
        `most`.
        """
        with self.archive.open(self.member) as stream:
            note = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d+)"', stream.read(4096))
        if note and (_cell(note)[0] + 1) * (_cell(note)[1] + 1) <= most:
            return 0
        rows = columns = 0
        for chunk in self._rows():
            if filled := re.findall(rb' r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>\s*<(?!/)', chunk):
                letters = max({each for each, _ in filled}, key=lambda each: (len(each), each))
                last = re.match(rb"(\D+)(\d+)", letters + filled[-1][1])
                assert last is not None
                rows = max(rows, _cell(last)[0])
                columns = max(columns, _cell(last)[1] + 1)
            if rows * columns > most:
                break
        return rows * columns

    def _formats(self) -> list[str]:
        """The number format of each style. Of the built-in ones, only the kind matters."""
        if "xl/styles.xml" not in self.archive.namelist():
            return []
        styles = ElementTree.fromstring(self.archive.read("xl/styles.xml"))
        custom = {e.get("numFmtId"): e.get("formatCode") for e in styles.iterfind("{*}numFmts/*")}
        keys = (each.get("numFmtId", "0") for each in styles.iterfind("{*}cellXfs/*"))
        return [custom.get(key) or ("h:mm" if int(key) in _BUILT_IN_TIMES else "d") for key in keys]

    def serials(self, cells: Collection[Cell]) -> dict[Cell, Serial]:
        """The stored serial numbers of these cells, leaving out ordinary times of day."""
        if not cells:
            return {}
        formats = self._formats()
        from_1904 = self._setting("workbookPr", "date1904")
        found = {}
        for match in (each for chunk in self._rows() for each in _WITH_VALUE.finditer(chunk)):
            if match[4].startswith(b"0") or not (style := re.search(rb' s="(\d+)"', match[3])):
                continue
            if (cell := _cell(match)) in cells and b't="d"' not in match[3]:
                if int(style[1]) < len(formats):
                    found[cell] = Serial(float(match[4]), formats[int(style[1])], from_1904)
        return found

    def uncomputed(self) -> list[Cell]:
        """The cells with formulas that no spreadsheet program has computed.

        openpyxl stores no value for a formula. XlsxWriter stores 0, and sets a flag that asks for
        the whole workbook to be recalculated.
        """
        empty = list[Cell]()
        zero = list[Cell]()
        computed = set[int]()
        for chunk in self._rows():
            if b"<f" not in chunk and b":f" not in chunk:
                continue
            for match in _WITH_FORMULA.finditer(chunk):
                if not match[4] and b't="str"' not in match[3]:
                    empty.append(_cell(match))
                elif match[4] == b"0":
                    zero.append(_cell(match))
                else:
                    computed.add(_cell(match)[1])
        if not self._setting("calcPr", "fullCalcOnLoad"):
            return empty
        return empty + [cell for cell in zero if cell[1] not in computed]


def has_bare_formulas(archive: zipfile.ZipFile, sheet: str) -> bool:
    """Whether a sheet of an OpenDocument file has a formula with neither a value nor a text."""
    name = None
    for chunk in _chunks(archive, "content.xml", b"table-row>"):
        for match in _SHEET_OR_BARE_FORMULA.finditer(chunk):
            if match[1] is not None:
                name = html.unescape(match[1].decode(errors="replace"))
            elif name == sheet and b"value-type" not in match[0]:
                return True
    return False


def xls_serials(file: BinaryIO, sheet: str, cells: Collection[Cell]) -> dict[Cell, Serial]:
    """The stored serial numbers of these cells of an .xls file, read by xlrd, which keeps them."""
    if not cells:
        return {}
    import xlrd

    file.seek(0)
    try:
        book = xlrd.open_workbook(
            file_contents=file.read(), formatting_info=True, on_demand=True, logfile=io.StringIO()
        )
        table = book.sheet_by_name(sheet)
        found = {}
        for cell in cells:
            shown = book.format_map[book.xf_list[table.cell_xf_index(*cell)].format_key]
            days = float(table.cell_value(*cell))
            found[cell] = Serial(days, shown.format_str or "d", bool(book.datemode))
    except Exception as error:  # xlrd has no class of its own for most faults of a file
        raise zipfile.BadZipFile(f"its times cannot be read: {error}") from None
    return found
