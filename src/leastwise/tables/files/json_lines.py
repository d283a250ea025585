"""JSON lines: one object on each line, whose keys are the columns."""

import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.memory.frames import column_of
from leastwise.tables.memory.stream import StreamTable, run_rows
from leastwise.tables.source import Source, undecodable
from leastwise.tables.table import ReadOptions, Table

AS_LINES = "Save it with one object on each line, as pandas does with orient='records', lines=True."


def open_json_lines(source: Source, options: ReadOptions) -> Table:
    """A key that a line lacks is a missing value."""
    return StreamTable(source.name, _runs(source), options, "JSON lines")


def _runs(source: Source) -> Iterator[Any]:
    rows: list[dict[str, Any]] = []
    for row in _objects(source):
        rows.append(row)
        if len(rows) >= run_rows(4 * len(rows[0])):  # Python's objects are large
            yield _as_table(rows)
            rows = []
    if rows:
        yield _as_table(rows)


def _objects(source: Source) -> Iterator[dict[str, Any]]:
    with source.opened() as file:
        text, number = io.TextIOWrapper(file, "utf-8-sig"), 0
        try:
            while line := text.readline(limits.ROW_BYTES.most + 1):
                number += 1
                if line.strip():
                    yield _parsed(line, f"{source.name}, line {number},", number == 1)
        except UnicodeError:
            raise undecodable(source.name, "UTF-8") from None
        finally:
            text.detach()


def _parsed(line: str, place: str, first: bool) -> dict[str, Any]:
    limits.ROW_BYTES.check(len(line), place, AS_LINES)
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        remedy = AS_LINES if first else "Is the file cut short? Mend the line."
        raise DataError(f"{place} is not a whole JSON object. {remedy}")
    if first and all(isinstance(value, dict | list) for value in row.values()):
        raise DataError(f"{place} is a JSON document, not a row. {AS_LINES}")
    return row


def _as_table(rows: list[dict[str, Any]]) -> Any:
    names = dict.fromkeys(name for row in rows for name in row)
    cells = {name: np.fromiter((row.get(name) for row in rows), object) for name in names}
    return pa.table({name: column_of(values, name) for name, values in cells.items()})
