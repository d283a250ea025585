"""Columns whose cells have types of their own, as in a workbook or a pandas column of objects.

Such a column is an Arrow struct. Every cell has its `text`, for use as a level. A typed cell also
has its value, as a `number` or in `days`, and that value is never read back from the text.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.tables.buffers import from_numpy, from_strings, to_numpy, whole
from leastwise.tables.cells import dates
from leastwise.tables.cells.formats import SAMPLE_ROWS, CellFormat, of_numbers, sniff_columns
from leastwise.tables.cells.numerals import is_missing, is_number
from leastwise.tables.table import Array, Form, ReadOptions

MIXED = pa.struct(
    [
        ("text", pa.string()),
        ("number", pa.float64()),
        ("days", pa.float64()),
        ("offset", pa.float64()),  # the days by which a time's clock is ahead of UTC
        ("span", pa.int8()),  # marks durations and times of day
    ]
)
_DAY = timedelta(days=1)


def mixed_of(text: Any, **values: Array) -> Any:
    """A mixed column from an Arrow array of texts, and any other fields that the cells have."""
    fields = dict.fromkeys(("number", "days", "offset"), np.full(len(text), np.nan))
    fields |= {"span": np.zeros(len(text), np.int8)} | values
    return pa.StructArray.from_arrays([text, *map(from_numpy, fields.values())], fields=list(MIXED))


def mixed_column(cells: Iterable[object], spell: Callable[[object], str]) -> Any:
    """A mixed column of Python objects. `spell` gives a cell's text, which is empty if missing."""
    cells = list(cells)
    number, days, offset = np.full((3, len(cells)), np.nan)
    span = np.zeros(len(cells), np.int8)
    texts = [spell(cell) for cell in cells]
    for row, cell in enumerate(cells):
        if type(cell) is float:
            number[row] = cell
        elif not texts[row] or isinstance(cell, str | bool):
            continue
        elif isinstance(cell, date):
            moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
            days[row], offset[row] = dates.of_moment(moment)
        elif isinstance(cell, time | timedelta):
            number[row] = as_duration(cell) / _DAY
            span[row] = 1
        elif isinstance(cell, numbers.Real | Decimal):
            with suppress(OverflowError, ValueError):
                number[row] = float(cell)
    return mixed_of(from_strings(texts), number=number, days=days, offset=offset, span=span)


def as_duration(cell: time | timedelta) -> timedelta:
    """A duration as it is, and a time of day as the time since midnight."""
    if isinstance(cell, timedelta):
        return cell
    return datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min


def typed_values(column: Any, form: Form) -> Array:
    """The values of the cells that are typed as this form, number or date; NaN for all others."""
    return to_numpy(column.field("days" if form == "date" else "number"), np.nan)


def has_durations(column: Any) -> bool:
    """Whether any of the leading cells is a duration or a time of day."""
    return bool(to_numpy(whole(column)[:SAMPLE_ROWS].field("span"), 0).any())


def sniff_mixed(columns: Mapping[str, Any], options: ReadOptions) -> dict[str, CellFormat]:
    """The format of each mixed column.

    The notation is judged from the text cells alone. The form is the one that most cells have,
    typed cells included.
    """
    texts = {}
    typed = {}
    for name, column in columns.items():
        column = whole(column)
        cells = np.array(column.field("text").to_pylist(), object)
        filled = np.flatnonzero(cells != "")[:SAMPLE_ROWS]
        cells = cells[filled]
        is_typed = [~np.isnan(typed_values(column, form)[filled]) for form in ("number", "date")]
        texts[name] = cells[~(is_typed[0] | is_typed[1])].tolist()
        typed[name] = cells[is_typed[0]].tolist(), int(is_typed[1].sum())
    formats = sniff_columns(texts, ",", options)
    for name, (typed_numbers, typed_dates) in typed.items():
        formats[name] = _with_typed_cells(
            formats[name], texts[name], typed_numbers, typed_dates, name, options
        )
    return formats


def _with_typed_cells(
    found: CellFormat,
    texts: list[str],
    typed_numbers: list[str],
    typed_dates: int,
    name: str,
    options: ReadOptions,
) -> CellFormat:
    texts = [cell for cell in map(str.strip, texts) if not is_missing(cell)]
    count = len(texts) + len(typed_numbers) + typed_dates
    if count == len(texts):
        return found
    found = replace(found, empty=False)
    text_dates = len(texts) if found.form == "date" and found.date_example is None else 0
    if 2 * (typed_dates + text_dates) > count:
        if typed_dates and not options.date_format:
            # Where a spreadsheet typed only some dates, it has often swapped their day and month.
            return replace(found, form="date", date=dates.DateFormat())
        return replace(found, form="date")
    if 2 * (len(typed_numbers) + sum(map(is_number, texts))) > count:
        return whole_numbers(found, [*texts, *typed_numbers], name, options)
    return replace(found, form="text" if found.form in ("number", "date") else found.form)


def whole_numbers(
    found: CellFormat, cells: list[str], name: str, options: ReadOptions
) -> CellFormat:
    """A format for typed numbers, which may be dates such as 20231231."""
    pattern = options.date_format or options.notation_of(name).date_format
    if pattern and dates.fits(cells, pattern):
        return replace(found, form="date", date=dates.DateFormat(pattern), also="number")
    return of_numbers(found, cells)
