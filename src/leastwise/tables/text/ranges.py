"""Byte ranges of a text file that start and end at rows, so that each can be parsed alone."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.source import Copy, Source, undecodable
from leastwise.tables.table import (
    Array,
    Block,
    Fault,
    Labels,
    MisalignedError,
    Part,
    Place,
    Request,
)
from leastwise.tables.text.parser import Parser
from leastwise.tables.text.records import LINE_END, count_lines
from leastwise.tables.text.second_table import second_tables

_CONTEXT_BYTES = 1 << 14  # read on each side of a range, in the search for a second table
_NEXT_LINES = 8  # lines after a range that are searched for a second table's header
TOTAL_LABEL = "(?:grand )?totals?|sum|合计|总计"
_TOTALS = re.compile(
    rf'[\r\n][\s,;|"]*({TOTAL_LABEL})[\s:"]*[,;|\t][^\r\n]*\Z'.encode(),
    re.IGNORECASE,
)


def labelled_totals(block: Block) -> Fault:
    """The fault of a block's last row, for when its label says that it is a total."""
    detail = "the last row looks like a row of totals. Delete it"
    return Fault(np.array([block.size - 1]), None, "totals", detail)


def _find(source: Source, pattern: re.Pattern[bytes], start: int, end: int) -> int:
    """The offset just past the pattern's first match from `start`; `end` if there is none."""
    reach = 4096
    while True:
        data = source.read(start, min(start + reach, end))
        match = pattern.search(data)
        if match and match.end() < len(data):
            return start + match.end()
        if start + reach >= end:
            return end
        limits.ROW_BYTES.check(reach + 1, f"A row of {source.name}", "Is a quote left open?")
        reach *= 4


def line_at(source: Source, offset: int) -> int:
    """The physical line, counted from 1, that holds this byte."""
    lines = 1
    after_return = False
    for start in range(0, offset, 1 << 22):
        data = source.read(start, min(start + (1 << 22), offset))
        lines += count_lines(data) - (after_return and data.startswith(b"\n"))
        after_return = data.endswith(b"\r")
    return lines


@dataclass(frozen=True)
class TextRange(Part):
    """The rows between two cuts, the byte offsets `start` and `stop`, of a text file.

    `extent` has the offsets between which all of the file's rows lie. Unless `exact`, a cut stands
    for the next line end. That needs no scan of the file beforehand, and is right unless the line
    end is inside quotes, which the range before the cut notices.
    """

    source: Source
    parser: Parser
    extent: tuple[int, int]
    start: int
    stop: int
    exact: bool = False

    is_one_block = True

    def _aligned(self, cut: int) -> int:
        if self.exact or cut in self.extent:
            return cut
        return _find(self.source, LINE_END, cut, self.extent[1])

    def _load(self) -> tuple[int, bytes]:
        start = self._aligned(self.start)
        return start, self.source.read(start, self._aligned(self.stop))

    def identity(self) -> Hashable:
        return self.source.identity, self.start, self.stop, self.exact

    def check_unchanged(self) -> None:
        self.source.check_unchanged()

    def for_cluster(self) -> Part:
        if not isinstance(self.source, Copy):
            return self
        end = self._aligned(self.stop) + _CONTEXT_BYTES
        sent = self.source.for_cluster(max(self.start - _CONTEXT_BYTES, 0), end)
        return replace(self, source=sent)

    def blocks(self, request: Request) -> Iterator[Block]:
        start, data = self._load()
        last = start + len(data) == self.extent[1]
        if bad := self.parser.dialect.syntax.bad_quote(data):
            if bad.unclosed and not last and not self.exact:
                raise MisalignedError
            raise self._open_quote(start + bad.offset)
        if not data:
            return
        try:
            block = self.parser.parse(data, request)
            if self.parser.verbatim and not data.isascii():
                data.decode()  # the columns that the model does not read are passed on too
        except UnicodeDecodeError as error:
            line = line_at(self.source, start) + count_lines(error.object[: error.start])
            raise undecodable(self.source.name, "UTF-8", line) from None
        if last and (match := _TOTALS.search(data[-65536:])) and data.count(match[1]) == 1:
            block.faults.insert(0, labelled_totals(block))
        if block.faults:
            block.faults += self._second_tables(start, data, block)
        yield block

    def _second_tables(self, start: int, data: bytes, block: Block) -> list[Fault]:
        """The faults of further tables, whose titles or header may lie just outside this range."""
        wordy = np.zeros(block.size, bool)  # the faulty rows that have no number
        for fault in block.faults:
            wordy[fault.rows] = True
        for column in block.columns.values():
            wordy &= isinstance(column, Labels) or np.isnan(column)
        if not wordy.any() or len(self.parser.formats) == 1:
            return []
        stop = start + len(data)
        top, end = self.extent
        before = self._lines(self.source.read(max(start - _CONTEXT_BYTES, top), start))
        inside = self._lines(data)
        after = self._lines(self.source.read(stop, min(stop + _CONTEXT_BYTES, end)))[:_NEXT_LINES]
        filled = np.flatnonzero([any(map(str.strip, cells)) for cells in inside]) + len(before)
        lines = before + inside + after
        rows = np.full(len(lines), -1)
        rows[filled] = np.arange(len(filled))
        suspects = [*filled[wordy].tolist(), *range(len(lines) - len(after), len(lines))]
        return list(second_tables(lines, suspects, self.parser.dialect.header, rows.tolist()))

    def _lines(self, data: bytes) -> list[list[str]]:
        syntax = self.parser.dialect.syntax
        text = syntax.normalised(data).decode(errors="replace")
        return [record.cells for record in syntax.records(text)]

    def _open_quote(self, offset: int) -> DataError:
        return DataError(
            f"{self.source.name}, line {line_at(self.source, offset)}: a quote opens here and is "
            'not closed at the end of its cell. Close it; inside quotes, write a quote as "".'
        )

    def made_exact(self, start: int) -> "TextRange":
        """This range from a known start of a row, up to the first row's end at or past its cut."""
        scanned = start
        stop = max(start, self._aligned(self.stop))
        while bad := self.parser.dialect.syntax.bad_quote(self.source.read(scanned, stop)):
            scanned += bad.offset
            if not bad.unclosed or stop == self.extent[1] or stop - scanned > limits.ROW_BYTES.most:
                raise self._open_quote(scanned)
            quote = _find(self.source, re.compile(b'"'), stop, self.extent[1])
            stop = _find(self.source, LINE_END, quote, self.extent[1])
        return replace(self, start=start, stop=stop, exact=True)

    def locate(self, row: int) -> Place:
        return Place(self.source.name, "line", int(self._line_numbers[row]))

    @cached_property
    def _line_numbers(self) -> Array:
        """The line on which each row starts. It is kept, since many fits may each ask for some."""
        start, data = self._load()
        readable = self.parser.dialect.syntax.normalised(data).decode(errors="replace").encode()
        lines = np.fromiter((record.line for _, record in self.parser.rows(readable)), np.int64)
        return line_at(self.source, start) + lines
