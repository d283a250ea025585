"""The shape of a text table, found from its first lines: separator, title rows and header."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile

from leastwise.errors import DataError, counted, quoted
from leastwise.messages import option
from leastwise.tables.cells.formats import SAMPLE_ROWS
from leastwise.tables.cells.numerals import is_missing, is_number, is_quantity
from leastwise.tables.names import tidy
from leastwise.tables.table import NoRowsError, ReadOptions
from leastwise.tables.text.records import Record, Syntax

_HEADER_SEARCH_ROWS = 200
_YEAR = re.compile("(?:1[89]|2[01])[0-9][0-9]")
# In order of preference: where two fit, the rarer character is less likely to be mere text.
_SEPARATORS = ("\t", ";", ",", "|", " ")
_NO_SEPARATOR = "\x1f"
_SEPARATOR_NAMES = {
    "\t": "tab-separated",
    ";": "semicolon-separated",
    ",": "comma-separated",
    " ": "whitespace-aligned",
    _NO_SEPARATOR: "one column",
}


@dataclass(frozen=True)
class Dialect:
    """The position of the table in a text file, and the characters that separate its cells."""

    syntax: Syntax
    header: tuple[str, ...]  # as typed; all empty when the file has none
    has_header: bool
    title_lines: int  # the lines above the table
    data_line: int  # the lines before the first row of data
    padding: int  # empty cells that trailing separators add to each row
    loose_end: bool  # whether rows may end in separators

    def describe(self) -> list[str]:
        """The dialect in words, for the printed summary."""
        separator = self.syntax.separator
        notes = [_SEPARATOR_NAMES.get(separator, f"separated by {separator!r}")]
        if self.title_lines:
            notes.append(f"{counted(self.title_lines, 'line')} above the table skipped")
        return notes if self.has_header else [*notes, "no header"]


def sniff_dialect(
    sample: bytes, source: str, options: ReadOptions
) -> tuple[Dialect, list[list[str]]]:
    """The dialect, and the leading rows of data, from whole lines of valid UTF-8."""
    separator = options.separator or _separator(sample)
    syntax = _syntax(sample, separator)
    records = list(islice(_records(sample, syntax), SAMPLE_ROWS + _HEADER_SEARCH_ROWS))
    if not records:
        raise NoRowsError(f"{source} is empty.")
    if options.skip_rows is None:
        records = _without_comments(records, separator, options)
    width = _usual_width(records)
    if options.skip_rows is not None:
        first = 0
        has_header = options.header
    else:
        first, has_header = _find_start(records[:_HEADER_SEARCH_ROWS], width, source, options)
        _refuse_a_table_above(records[:first], records[first], source)
    top = records[first]
    body = records[first + has_header :][:SAMPLE_ROWS]
    if not body:
        raise NoRowsError(f"{source} has a header but no rows.")
    header = top.cells if has_header else [""] * len(top.cells)
    if has_header and separator == " " and all(len(r.cells) == len(header) + 1 for r in body):
        header = _with_row_labels(header, body)
    named = len(header)
    while named > 1 and not header[named - 1].strip() and not _any_filled(body, named - 1):
        named -= 1
    padded = [record for record in body if len(record.cells) > named]
    loose = named < len(header) or (len(padded) == len(body) and not _any_filled(body, named))
    padding = max(width - named, 0) if loose else 0
    title_lines = top.line + (options.skip_rows or 0)
    data_line = body[0].line + (options.skip_rows or 0)
    dialect = Dialect(
        syntax, tuple(header[:named]), has_header, title_lines, data_line, padding, loose
    )
    rows = [r.cells[:named] for r in body if named <= len(r.cells) <= named + padding + 1]
    if not rows:
        raise DataError(
            f"{source}, line {data_line + 1}: the row has {counted(len(body[0].cells), 'cell')} "
            f"where the header, on line {title_lines + 1}, has {named}. Mend the header, or give "
            + option("separator")
            + " or "
            + option("skip_rows")
            + "."
        )
    return dialect, rows


def _without_comments(records: list[Record], separator: str, options: ReadOptions) -> list[Record]:
    """The records without the # lines above the data, except for one that is the header."""
    width = _usual_width(records)
    lines = records[:_HEADER_SEARCH_ROWS]
    plain = [record for record in records if not record.cells[0].startswith("#")]
    numbers = (r for r in plain if len(r.cells) == width and any(map(is_number, r.cells)))
    if (data := next(numbers, None)) is None:
        return records
    expected = {tidy(name).casefold() for name in options.expected}
    has_header = any(r.line < data.line and len(r.cells) == width for r in plain[: len(lines)])
    kept = []
    for record in records:
        if record.line >= data.line or not record.cells[0].startswith("#"):
            kept.append(record)
            continue
        named = not has_header and bool(expected & {tidy(c).casefold() for c in record.cells})
        if separator == " " and named and record.cells[0] == "#" and len(record.cells) > width:
            record = record._replace(cells=record.cells[1:])  # as numpy.savetxt writes a header
        if len(record.cells) == width and (named or not _is_prose(record, data, separator)):
            kept.append(record)
    return kept


def _is_prose(record: Record, data: Record, separator: str) -> bool:
    """Whether a line that starts with # and has the table's width is a comment all the same."""
    first, *rest = record.cells
    if separator == " ":  # there, # by itself may also head a column that numbers the rows
        return first == "#" and data.cells[0] not in ("0", "1")
    if first.rstrip().endswith(":") or re.match(r"#\s*\w[\w ]*[:=]", first):
        return True
    spaced = any(c.startswith(" ") for c in rest) and not any(c[:1] == " " for c in data.cells)
    return spaced and any(" " in cell.strip("# ") for cell in record.cells)


def _with_row_labels(header: list[str], body: list[Record]) -> list[str]:
    """The header, with an empty name in front if the first column holds row labels.

    R and pandas print row labels under no name, and each row's label is distinct.
    """
    distinct = len({record.cells[0] for record in body}) == len(body)
    labels = all(record.cells[0].isdigit() or not is_number(record.cells[0]) for record in body)
    return ["", *header] if distinct and labels else header


def _any_filled(records: list[Record], position: int) -> bool:
    return any(cell.strip() for record in records for cell in record.cells[position:])


def _syntax(sample: bytes, separator: str) -> Syntax:
    edge = re.escape(separator)
    spaced = re.search(f'{edge} +"[^"]*" *(?:[{edge}\r\n]|$)'.encode(), sample) is not None
    return Syntax(separator, spaced and separator != " ")


def _records(sample: bytes, syntax: Syntax) -> "filter[Record]":
    records = syntax.records(syntax.normalised(sample).decode())
    return filter(lambda record: any(map(str.strip, record.cells)), records)


def _usual_width(records: list[Record]) -> int:
    """The most common number of cells in a record.

    Later records count for more, so that a long preamble cannot outvote a short table.
    """
    votes = Counter[int]()
    for position, record in enumerate(records):
        votes[len(record.cells)] += position + 1
    return votes.most_common(1)[0][0]


def _separator(sample: bytes) -> str:
    sample = sample[:100_000].decode(errors="ignore").encode()
    # Comments say nothing of the table's separator, but the last of them may be its header.
    sample = re.sub(rb"\A(?:#[^\r\n]*[\r\n]+(?=# ))+", b"", sample)
    present = [separator for separator in _SEPARATORS if separator.encode() in sample]
    if "\t" in present and " " not in present:
        present.append(" ")
    if present == [","] and b"." in sample:
        return ","
    return max([*present, _NO_SEPARATOR], key=lambda separator: _fit(sample, separator))


def _fit(sample: bytes, separator: str) -> float:
    """A score for how much the text looks like a table when it is cut at this separator."""
    records = list(islice(_records(sample, _syntax(sample, separator)), _HEADER_SEARCH_ROWS))
    if not records:
        return 0.0
    width = _usual_width(records)
    regular = [record for record in records if len(record.cells) == width]
    cells = [cell.strip() for record in regular[-20:] for cell in record.cells[:50]]
    cells = [cell for cell in cells if not is_missing(cell)]
    numbers = sum(map(is_number, cells)) / max(len(cells), 1)
    names = [
        record
        for record in records[:20]
        if width - (separator == " ") <= len(record.cells) <= width
        and not any(is_number(cell.strip()) for cell in record.cells)
    ]
    if width == 1 and separator != _NO_SEPARATOR:
        return 0.0
    if width == 1:
        if names and re.search("[,;\t]", names[-1].cells[0]):
            return 0.0  # the header has a separator, so 1,2 is two cells and not one number
        if numbers < 0.5:
            return 0.0 if re.search(b"[,;\t]", sample) else 0.95
    score = len(regular) / len(records) + 0.3 * numbers + 0.2 * bool(names)
    # Spaces are common inside cells, so they must fit better to win.
    if separator == " " and numbers < 0.9:
        score -= 0.1 if names else 0.5
    return score


def _find_start(
    records: list[Record], width: int, source: str, options: ReadOptions
) -> tuple[int, bool]:
    """The position of the table's first record, and whether that is a header."""
    regular = [at for at, record in enumerate(records) if len(record.cells) == width]
    rows = [[cell.strip() for cell in records[at].cells[:500]] for at in regular]
    numeric = _numeric_positions(rows[-30:] if len(rows) < 4 else rows[len(rows) // 4 :][-30:])
    data = next((at for at, row in zip(regular, rows, strict=True) if _is_data(row, numeric)), None)
    if not options.header:
        return _first_row(records, regular[0] if data is None else data), False
    expected = {tidy(name).casefold() for name in options.expected}
    for at, record in enumerate(records[: 50 if data is None else data + 20]):
        holds_name = expected & {tidy(cell).casefold() for cell in record.cells}
        if holds_name and record.filled >= min(2, width) and (data is None or at <= data):
            if len(record.cells) == width or not _headers(records[at + 1 : data], width, numeric):
                return at, True
    if data is None:
        fullest = max(records[at].filled for at in regular)
        wide = (at for at, r in enumerate(records) if r.filled >= max(fullest - 1, min(2, fullest)))
        return next(wide), True
    headers = _headers(records[:data], width, numeric)
    if not headers and _ends_in_years(records[data], records[data + 1 : data + 6]):
        return data, True
    if headers:
        return _choose_header(records, headers, source), True
    for at in reversed(range(data)):
        record = records[at]
        if record.filled > 1 and not (record.cells[0].startswith("#") or _is_metadata(record)):
            return at, True  # a header of the wrong width, which is reported at the first row
    _refuse_numbered_header(records[data], rows, numeric, source)
    return data, False


def _refuse_a_table_above(skipped: list[Record], top: Record, source: str) -> None:
    """A check that the lines to be skipped as titles are not a table themselves.

    A block of settings is no table: it shares no names with the header, and is short or has words.
    """
    names = {cell.strip().casefold() for cell in top.cells} - {""}
    for at, header in enumerate(skipped):
        width = len(header.cells)
        rows = list(takewhile(lambda row: len(row.cells) == width, skipped[at + 1 :]))  # noqa: B023
        numbers = [sum(is_number(cell.strip()) for cell in row.cells) for row in rows]
        if header.filled < 2 or any(is_number(cell.strip()) for cell in header.cells):
            continue
        shared = len(names & {cell.strip().casefold() for cell in header.cells})
        is_related = shared > 1 and len(rows) >= 3 and min(numbers[:3]) > 1
        if is_related or numbers[:10] == [width] * 10:
            raise DataError(
                f"{source} has a table at line {header.line + 1} and a second table at line "
                f"{top.line + 1}. Put each in a file of its own or, to read the second, add "
                + option("skip_rows", top.line)
                + "."
            )


def _ends_in_years(record: Record, below: list[Record]) -> bool:
    """Whether a line is a header such as Country,Code,1960,1961,1962, which looks like data."""
    cells = [cell.strip() for cell in record.cells if cell.strip()]
    names = list(takewhile(lambda cell: not is_quantity(cell), cells))
    years = cells[len(names) :]
    if not names or len(years) < 3 or not all(map(_YEAR.fullmatch, years)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(years)}
    if min(steps) <= 0 <= max(steps):
        return False
    # Where the rows below could be years as well, only even steps tell a header from them.
    under = (cell.strip() for each in below for cell in each.cells[len(names) :])
    numbers = [cell for cell in under if is_number(cell)]
    if len(steps) == 1:
        return not (numbers and all(map(_YEAR.fullmatch, numbers)))
    return not any(re.fullmatch("[12][0-9]{3}", cell) for cell in numbers)


def _first_row(records: list[Record], data: int) -> int:
    """The position of the first row in a file with no header.

    It goes back from the first clean row, `data`, over rows that have bad cells but are no titles.
    """
    while data and records[data - 1].filled > 1 and any(map(is_number, records[data - 1].cells)):
        data -= 1
    return data


def _numeric_positions(rows: list[list[str]]) -> list[int]:
    positions = []
    for position, column in enumerate(zip(*rows, strict=True)):
        cells = [cell for cell in column if not is_missing(cell)]
        if cells and 2 * sum(map(is_quantity, cells)) >= len(cells):
            positions.append(position)
    return positions


def _is_data(row: list[str], numeric: list[int]) -> bool:
    cells = [row[position] for position in numeric if not is_missing(row[position])]
    return bool(cells) and all(map(is_quantity, cells))


def _headers(records: list[Record], width: int, numeric: list[int]) -> list[int]:
    """The positions of the records that could be the header: no title, comment or 'key: value'."""
    named = {}
    for at, record in enumerate(records):
        if len(record.cells) == width and not _is_metadata(record):
            cells = [record.cells[position].strip() for position in numeric]
            named[at] = sum(not (is_missing(cell) or is_quantity(cell)) for cell in cells)
    most = max(named.values(), default=0)
    headers = [at for at, count in named.items() if count == most > 0]
    fullest = max((records[at].filled for at in headers), default=0)
    return [at for at in headers if records[at].filled == fullest]


def _is_metadata(record: Record) -> bool:
    """Whether a record holds settings, as in 'Station:,Oslo' or 'year=2020,unit=mm'."""
    settings = all(re.fullmatch(r"[^=]+=[^=]+", cell) for cell in record.cells)
    return settings or record.cells[0].strip().endswith(":")


def _choose_header(records: list[Record], headers: list[int], source: str) -> int:
    headers = [at for at in headers if not records[at].cells[0].startswith("#")] or headers
    if len(headers) > 1:
        upper = records[headers[-2]]
        lower = records[headers[-1]]
        if lower.line == upper.line + 1 and upper.cells != lower.cells:
            raise DataError(
                f"{source}: lines {upper.line + 1} and {lower.line + 1} could each be the header. "
                "Add "
                + option("skip_rows", lower.line)
                + " if it is the second; if that line holds units or notes, delete it."
            )
    return headers[-1]


def _refuse_numbered_header(
    first: Record, rows: list[list[str]], numeric: list[int], source: str
) -> None:
    """A check that the first row is not like 2019,2020,2021 or 0,1,2, which may be a header."""
    cells = [first.cells[position].strip() for position in numeric]
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,4}", cell) for cell in cells):
        return
    values = [int(cell) for cell in cells]
    counting = all(after == before + 1 for before, after in pairwise(values))
    if counting and (values[0] == 0 or values[0] > 1800) and len(rows) > 1:
        raise DataError(
            f"{source}: line {first.line + 1} ({quoted(','.join(first.cells))}) could be the "
            "header or data. Add "
            + option("skip_rows", first.line)
            + " if it is the header, else "
            + option("header", False)
            + "."
        )
