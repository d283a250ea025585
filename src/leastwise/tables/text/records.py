"""The ends of rows and cells in delimited text, by the rules of Arrow's CSV parser."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

LINE_END = re.compile(rb"\r\n|\r|\n")
_TEXT_LINE_END = re.compile(r"\r\n|\r|\n|\Z")
_QUOTED = r'"(?:[^"]++|"")*+"'
_QUOTED_BYTES = re.compile(_QUOTED.encode())


class Record(NamedTuple):
    """The cells of one row, which quotes may spread over several lines."""

    line: int  # the number of line ends before the row
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class BadQuote(NamedTuple):
    """A quote that would swallow the rows after it."""

    offset: int
    unclosed: bool  # False if the quote does close, but on a later line and in the middle of a cell


def count_lines(data: bytes) -> int:
    """The number of line ends, whether they are LF, CR or CR LF."""
    if b"\r" not in data:
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


@dataclass(frozen=True)
class Syntax:
    """The rules that split a file's text into rows and cells.

    `separator` is one ASCII character. A space stands for any run of spaces and tabs.
    """

    separator: str
    spaced_quotes: bool = False  # whether spaces may come before a quoted cell, as in: 1, "a, b"

    @property
    def delimiter(self) -> str:
        """The character that separates cells once the text is `normalised`."""
        return "\t" if self.separator == " " else self.separator

    def normalised(self, data: bytes) -> bytes:
        """The lines of `data` in a form that Arrow can parse."""
        if self.separator == " ":
            return _single_tabs(data)
        if not self.spaced_quotes:
            return data
        cell = f"(?<![^{re.escape(self.separator)}\r\n]) *({_QUOTED})"
        return re.sub(cell.encode(), rb"\1", data)

    def records(self, text: str) -> Iterator[Record]:
        """Every record of normalised text, blank ones too."""
        delimiter = re.escape(self.delimiter)
        cell = re.compile(f"({_QUOTED})?([^{delimiter}\r\n]*+)({delimiter}|\r\n|\r|\n|\\Z)")
        position = line = 0
        while position < len(text):
            end = _TEXT_LINE_END.search(text, position)
            assert end is not None
            if text.find('"', position, end.start()) < 0:
                yield Record(line, text[position : end.start()].split(self.delimiter))
                position = end.end()
                line = line + 1
                continue
            cells = []
            start = position
            for match in cell.finditer(text, position):
                cells.append((match[1] or "")[1:-1].replace('""', '"') + match[2])
                position = match.end()
                if match[3] != self.delimiter:
                    break
            yield Record(line, cells)
            line += count_lines(text[start:position].encode())

    def bad_quote(self, data: bytes) -> BadQuote | None:
        """The first quote that would swallow rows, in data that starts at a cell."""
        if b'"' not in data:
            return None
        if self.separator == " ":
            spaces = " \t"
        elif self.spaced_quotes:
            spaces = " "
        else:
            spaces = ""
        borders = f"{self.separator}{spaces}\r\n"
        if _quotes_are_regular(data, borders.encode()):
            return None
        edge = re.escape(borders)
        pattern = (
            f'(?:[^"]++|(?<=[^{edge}])"'  # plain text, or a quote inside it
            f'|{_QUOTED}(?= *(?:[{edge}]|\\Z))|"(?:[^"\r\n]++|"")*+")*+'
        )
        match = re.match(pattern.encode(), data)
        assert match is not None
        if match.end() == len(data):
            return None
        return BadQuote(match.end(), _QUOTED_BYTES.match(data, match.end()) is None)


def _quotes_are_regular(data: bytes, borders: bytes) -> bool:
    """Whether quotes pair up at the borders of cells. NumPy does this outside Python's lock."""
    values = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(values == ord('"'))
    if len(quotes) % 2:
        return False
    allowed = np.zeros(256, bool)
    allowed[list(borders + b'"')] = True
    before = values.take(quotes[::2] - 1, mode="clip")
    after = values.take(quotes[1::2] + 1, mode="clip")
    return bool(allowed[before].all() and allowed[after].all())


def _single_tabs(data: bytes) -> bytes:
    """Whitespace-aligned text with one tab between cells, and none at the ends of lines."""
    if b'"' in data:
        pattern = f"((?<![^ \t\r\n]){_QUOTED})|(?<![^\r\n])[ \t]++|[ \t]++(?![^\r\n])|([ \t]++)"
        return re.sub(pattern.encode(), lambda match: b"\t" if match[2] else match[1] or b"", data)
    data = data.replace(b" ", b"\t")
    while b"\t\t" in data:
        data = data.replace(b"\t\t", b"\t")
    for end in (b"\n", b"\r"):
        data = data.replace(b"\t" + end, end).replace(end + b"\t", end)
    return data.strip(b"\t")
