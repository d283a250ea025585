"""Hashes of the leading rows of each file, by which a file that comes twice is recognised.

A file's *beginning* is its first 1,000 rows, or all of a shorter one. Another file repeats it if it
starts with just those rows, in whatever format, as a copy does and also a log that has since grown.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.passes.split import scramble
from leastwise.tables.table import NUMERIC_FORMS, Block, Form, Labels, Request, Table

_ROWS = 1000
# Columns to hash beside the model's. A date or a key among them tells similar rows apart.
_OTHER_COLUMNS = 50
_LEAST_DIGITS = 12  # of information in a beginning, for a match not to be chance


class Beginning(NamedTuple):
    """The leading rows of one file."""

    source: str
    hashes: Array  # (rows,): of the first row, of the first two, and so on
    telling: bool  # whether the rows hold too much for another file to equal them by chance

    @property
    def key(self) -> str:
        """The hash of all the rows of the beginning, in hexadecimal."""
        return f"{int(self.hashes[-1]):016x}"

    def rows_among(self, keys: Array) -> int:
        """The largest number of leading rows whose hash is among `keys`, or 0 if there is none."""
        return int(np.flatnonzero(np.isin(self.hashes, keys)).max(initial=-1)) + 1


def as_hashes(keys: list[str]) -> Array:
    """Keys of beginnings, as `Beginning.rows_among` takes them."""
    return np.array([int(key, 16) for key in keys], np.uint64)


def beginnings(table: Table, sections: list[range], request: Request) -> Iterator[Beginning]:
    """The beginning of each of these files that has rows. `request` has the model's columns."""
    parts = table.parts()
    wide = _with_other_columns(table, request)
    for section in sections:
        for columns in (wide, request):
            blocks = list[Block]()
            rows = 0
            try:
                for block in chain.from_iterable(parts[at].blocks(columns) for at in section):
                    blocks.append(block)
                    if (rows := rows + block.size) >= _ROWS:
                        break
            except DataError:
                continue  # a column that the model does not use may be unreadable
            if rows:
                source = table.short_name(parts[section[0]].locate(0).source)
                yield _beginning(source, blocks, sorted(columns))
            break


def _with_other_columns(table: Table, request: Request) -> Request:
    others: dict[str, Form] = {}
    for name in sorted(set(table.names).difference(request))[:_OTHER_COLUMNS]:
        with suppress(DataError):  # a type such as a list
            form = table.glance(name)
            others[name] = form if form in NUMERIC_FORMS else "text"
    return {**others, **request}


def _beginning(source: str, blocks: list[Block], names: list[str]) -> Beginning:
    blocks = [block.take(np.arange(min(block.size, _ROWS))) for block in blocks]
    rows = np.zeros(min(sum(block.size for block in blocks), _ROWS), np.uint64)
    digits = 0
    for name in names:
        values = np.concatenate([_as_numbers(block, name) for block in blocks])[:_ROWS]
        rows = scramble(rows ^ values.view(np.uint64), 1)
        if digits < _LEAST_DIGITS:
            is_text = isinstance(blocks[0].columns.get(name), Labels)
            distinct = np.unique(values[~np.isnan(values)])[:_LEAST_DIGITS]
            digits += len(distinct) if is_text else sum(map(_digits, distinct.tolist()))
    changes = np.count_nonzero(rows[1:] != rows[:-1])
    hashes = np.cumsum(scramble(rows ^ scramble(np.arange(len(rows)), 2), 3), dtype=np.uint64)
    return Beginning(source, hashes, bool(digits + changes // 4 >= _LEAST_DIGITS))


def _as_numbers(block: Block, name: str) -> Array:
    """A column's values with one spelling of NaN and of zero, or a checksum of each level."""
    column = block.columns.get(name)
    if not isinstance(column, Labels):
        values = block.numbers(name)
        return np.where(np.isnan(values), np.nan, values + 0.0)
    used, places = np.unique(column.codes, return_inverse=True)
    sums = [
        np.nan if code < 0 else zlib.crc32(column.dictionary[code].as_py().encode())
        for code in used.tolist()
    ]
    return np.array(sums, np.float64)[places]


def _digits(value: float) -> int:
    """The significant digits of a value, with 1 for a zero."""
    return max(len(f"{abs(value):.12e}"[:14].replace(".", "").rstrip("0")), 1)
