"""The reader of a UTF-8 file of delimited text, such as CSV."""

import codecs
from collections.abc import Sequence
from itertools import islice

from leastwise import limits
from leastwise.tables.cells.formats import (
    SAMPLE_ROWS,
    CellFormat,
    Markers,
    describe_formats,
    sniff_columns,
)
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, undecodable
from leastwise.tables.table import (
    NUMERIC_FORMS,
    ColumnInfo,
    Form,
    ReadOptions,
    Request,
    Table,
    refuse_problems,
)
from leastwise.tables.text.dialect import Dialect, sniff_dialect
from leastwise.tables.text.parser import Parser
from leastwise.tables.text.ranges import TextRange
from leastwise.tables.text.records import LINE_END, count_lines

RANGE_BYTES = 2 << 20
_SAMPLE_BYTES = 1 << 18
# How far to read on for a column that the leading rows leave undecided.
_LOOK_AHEAD_ROWS = 200_000


class TextTable(Table):
    """A table in a text file. Opening it reads only the leading rows, and cuts ranges of bytes."""

    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.name = source.name
        self._source = source
        self._options = options
        top = 3 if source.read(0, 3) == codecs.BOM_UTF8 else 0
        self._start = _after_lines(source, top, options.skip_rows or 0)
        sample = _sample(source, self._start, options)
        dialect, rows = sniff_dialect(sample, self.name, options)
        self.names = header_names(dialect.header, self.name)
        self._parser = Parser(dialect, {}, Markers.of(options), options.verbatim)
        self._sniff(rows, {})
        self._looked_ahead = self._seen_all = len(sample) + top >= source.size and (
            len(rows) < SAMPLE_ROWS
        )
        self._used: Request = {}
        extent = _after_lines(source, top, dialect.data_line), _end_of_data(source, dialect)
        # A range of a wide file holds enough rows to be worth forming its Gram matrix.
        size = min(max(RANGE_BYTES, len(self.names) << 14), 16 * RANGE_BYTES)
        self._parts = [
            TextRange(source, self._parser, extent, at, min(at + size, extent[1]))
            for at in range(*extent, size)
        ]

    def _sniff(self, rows: Sequence[Sequence[str]], further: dict[str, list[str]]) -> None:
        """A step that judges each column's format from the leading rows, or its `further` cells.

        The rows are not kept, since a folder may have thousands of files.
        """
        separator = self._parser.dialect.syntax.separator
        columns = map(list, zip(*rows, strict=True))
        samples = dict(zip(self.names, columns, strict=True)) | further
        self._parser.formats = sniff_columns(samples, separator, self._options)

    def _format(self, name: str) -> CellFormat:
        if self._parser.formats[name].unsettled and not self._looked_ahead:
            self._look_ahead()
        return self._parser.formats[name]

    def _look_ahead(self) -> None:
        self._looked_ahead = True
        formats = self._parser.formats
        request: dict[str, Form] = {name: "text" for name in formats if formats[name].unsettled}
        rows = max(SAMPLE_ROWS, min(_LOOK_AHEAD_ROWS, 20_000_000 // len(self.names)))
        blocks = self.leading_blocks(request, rows)
        self._seen_all = sum(block.size for block in blocks) < rows
        further = {}
        for name in request:
            cells = list({cell: 0 for block in blocks for cell in labels_in(block, name).names})
            further[name] = cells[:: 1 + len(cells) // (5 * SAMPLE_ROWS)]
        sample = _sample(self._source, self._start, self._options)
        self._sniff(sniff_dialect(sample, self.name, self._options)[1], further)

    def info(self, name: str) -> ColumnInfo:
        cells = self._format(name)
        dialect = self._parser.dialect
        unfit = None
        if cells.empty and self._seen_all:
            unfit = "empty"
        elif name == self.names[0] and dialect.has_header and not dialect.header[0].strip():
            unfit = "row labels"
        return cells.info(unfit)

    def prepare(self, request: Request) -> None:
        numeric = {name: form for name, form in request.items() if form in NUMERIC_FORMS}
        problems = {name: self._format(name).problem(form) for name, form in numeric.items()}
        refuse_problems(self.name, {name: each for name, each in problems.items() if each})
        self._used = {**self._used, **request}

    def parts(self) -> Sequence[TextRange]:
        return self._parts

    def realign(self) -> None:
        start = self._parts[0].start
        for position, part in enumerate(self._parts):
            self._parts[position] = part.made_exact(start)
            start = self._parts[position].stop

    def how_read(self) -> str:
        notes = self._parser.dialect.describe() + describe_formats(self._parser.formats, self._used)
        return ", ".join(notes)


def _after_lines(source: Source, start: int, lines: int) -> int:
    reach = _SAMPLE_BYTES
    while lines:
        data = source.read(start, start + reach)
        ends = [match.end() for match in islice(LINE_END.finditer(data), lines + 1)]
        if len(ends) > lines or len(data) < reach:
            return start + (ends[lines - 1] if len(ends) >= lines else len(data))
        limits.ROW_BYTES.check(reach // 4, f"The text above the rows of {source.name}")
        reach *= 4
    return start


def _sample(source: Source, start: int, options: ReadOptions) -> bytes:
    """Whole leading lines: enough of them to judge the columns, however wide."""
    reach = _SAMPLE_BYTES
    while len(data := source.read(start, start + reach)) == reach:
        if count_lines(data) > (8 if reach > 4 * _SAMPLE_BYTES else 200) or reach > 1 << 24:
            data = data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
            limits.ROW_BYTES.check(reach // max(count_lines(data), 1), f"A row of {source.name}")
            break
        reach *= 4
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = (options.skip_rows or 0) + count_lines(data[: error.start]) + 1
        raise undecodable(source.name, "UTF-8", line) from None
    if b"\0" in data[:64]:  # UTF-16 with no byte-order mark is valid UTF-8, but not text
        raise undecodable(source.name, "UTF-8")
    return data


def _end_of_data(source: Source, dialect: Dialect) -> int:
    """The file's end, less blank lines and the end-of-file mark that DOS programs write."""
    tail = source.read(max(source.size - 65536, 0), source.size)
    blank = len(tail) - len(tail.rstrip(b" \t\r\n\x1a" + dialect.syntax.separator.encode()))
    line_end = LINE_END.search(tail, len(tail) - blank)
    return source.size - (len(tail) - line_end.start() if line_end else 0)
