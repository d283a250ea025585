"""JSON lines: one object on each line, whose keys are the columns."""

import io
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.cells.mixed import MIXED, mixed_column
from leastwise.tables.memory.frames import column_of, spelt
from leastwise.tables.memory.kept_columns import Stream
from leastwise.tables.memory.stream import StreamTable, run_rows
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, undecodable
from leastwise.tables.table import ReadOptions, Table
from leastwise.temporary import TemporaryFile

AS_LINES = "Save it with one object on each line, as pandas does with orient='records', lines=True."
# A key that is in a smaller share of the lines is not a predictor unless the user names it.
_RARE_SHARE = 1e-3
_NESTED = {list, dict}


def open_json_lines(source: Source, options: ReadOptions, kept: TemporaryFile) -> Table:
    """A table of the file, in which a key that a line lacks is a missing value.

    A first reading finds the keys and the types of their values, and converts nothing.
    """
    counts = Counter[tuple[str, type]]()
    lines = 0
    for row in _objects(source):
        counts.update(zip(row, map(type, row.values()), strict=True))
        lines += 1
    types: dict[str, set[type]] = {}
    present = Counter[str]()
    for (key, kind), count in counts.items():
        types.setdefault(key, set()).update({kind} - {type(None)})
        present[key] += count
    keys = list(types)
    names = header_names(keys, source.name)
    declared = {}
    for key, name in zip(keys, names, strict=True):
        column_of(np.zeros(0), key)  # refuses a key that is not valid Unicode
        if types[key] and types[key] <= _NESTED:
            declared[name] = {"unfit": "lists or objects"}
        elif present[key] < _RARE_SHARE * lines:
            declared[name] = {"unfit": "rare key"}

    def read(positions: list[int]) -> Iterator[Any]:
        rows = _objects(source)
        wanted = {keys[at]: names[at] for at in positions}
        while run := list(islice(rows, run_rows(4 * len(keys)))):  # Python's objects are large
            in_run = set[str]().union(*run)
            # A table has a height only if it has a column.
            made = [key for key in wanted if key in in_run] or list(wanted)[:1]
            yield pa.table({wanted[key]: _column(run, key, types[key]) for key in made})

    return StreamTable(source.name, Stream(read, names, "JSON lines", declared), options, kept)


def _objects(source: Source) -> Iterator[dict[str, Any]]:
    with source.opened() as file:
        text = io.TextIOWrapper(file, "utf-8-sig")
        number = 0
        try:
            while line := text.readline(limits.ROW_BYTES.most + 1):
                number += 1
                if line.strip():
                    yield _parsed(line, f"{source.name}, line {number},", number == 1)
        except UnicodeError:
            raise undecodable(source.name, "UTF-8") from None
        finally:
            text.detach()


def _decoded(line: str) -> Any:
    """The JSON value of a line, or None if the line is not JSON.

    msgspec is tried first. The standard decoder is slower, but accepts the NaN that Python writes.
    """
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError, msgspec.DecodeError):
        with suppress(ValueError, RecursionError):
            return json.loads(line)
    return None


def _parsed(line: str, place: str, first: bool) -> dict[str, Any]:
    """The object on a line. `place` names the line in errors, and `first` marks line 1."""
    limits.ROW_BYTES.check(len(line), place, AS_LINES)
    row = _decoded(line)
    if not isinstance(row, dict):
        remedy = AS_LINES if first else "Is the file cut short? Mend the line."
        raise DataError(f"{place} is not a whole JSON object. {remedy}")
    if first and all(isinstance(value, dict | list) for value in row.values()):
        raise DataError(f"{place} is a JSON document, not a row. {AS_LINES}")
    return row


def _column(rows: list[dict[str, Any]], key: str, types: set[type]) -> Any:
    """A key's values in these rows, in one type that suits all the `types` it has in the file."""
    values = [row.get(key) for row in rows]
    if types & _NESTED:
        values = [json.dumps(v, ensure_ascii=False) if type(v) in _NESTED else v for v in values]
        types = (types - _NESTED) | {str}
    if types == {int, float} and all(abs(v) <= 2**53 for v in values if type(v) is int):
        values = [value if value is None else float(value) for value in values]
        types = {float}
    column = column_of(np.fromiter(values, object, len(values)), key)
    if len(types) > 1 and column.type != MIXED:
        return mixed_column(values, spelt)
    return column
