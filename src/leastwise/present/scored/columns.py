"""Scored rows as CSV or as an Arrow table: the input's columns, then the added columns."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.inference.questions.classes import likeliest
from leastwise.inference.results.prediction import Scored
from leastwise.inference.results.reasons import BASE, reason_keys, sums_of
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.tables.buffers import from_numpy, from_offsets, from_strings, to_numpy, whole
from leastwise.tables.cells.convert import in_days
from leastwise.tables.cells.declared import is_flat, plain, plain_table
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import Block

RESERVED = tuple(f"prediction{end}" for end in ("", "_lower", "_upper", "_probability", "_status"))


def added_names(fits: Sequence[Fit], with_interval: bool, why: bool) -> list[str]:
    """The names of the columns that `predict` adds. With several targets, each ends in its own.

    A name that would repeat an earlier one gets a further underscore.
    """
    names: dict[str, None] = {}
    for fit in fits:
        for name in _added_names(fit, with_interval, why):
            name += f"_{fit.result.target}" if len(fits) > 1 else ""
            while name in names:
                name += "_"
            names[name] = None
    return list(names)


def _added_names(fit: Fit, with_interval: bool, why: bool) -> list[str]:
    ends = ["_lower", "_upper"] if with_interval else []
    if fit.design.target.classes is not None:
        ends.append("_probability")
    if classes := fit.result.classes:
        ends = [f"{end}_{each}" for end in ends for each in classes]
    names = [f"prediction{end}" for end in ("", *ends, "_status")]
    sums = [f"_{each}" for each in sums_of(fit)] or [""]
    keys = [BASE, *reason_keys(fit).values()] if why else []
    return names + [f"why_{key}{end}" for end in sums for key in keys]


def _added_columns(fit: Fit, scored: Scored, separator: str | None, threshold: float) -> list[Any]:
    """The added columns as Arrow arrays. With a `separator`, text is quoted for a CSV file."""

    def texts(choices: list[str] | tuple[str, ...], codes: Any) -> Any:
        cells = [csv_cell(inert(text), separator) for text in choices] if separator else choices
        return from_strings(cells).take(codes)

    values = scored.values
    columns = []
    if (classes := fit.design.target.classes) is not None:
        columns = [texts(classes, from_numpy(likeliest(values[0], threshold), scored.predicted))]
        values = [*values[1:], values[0]]
    columns += [_numbers(one) for each in values for one in np.atleast_2d(each.T)]
    columns.append(texts(scored.reasons, from_numpy(scored.status)))
    if scored.why:
        sums = range(scored.why[BASE].shape[1])
        columns += [_numbers(each[:, at]) for at in sums for each in scored.why.values()]
    return columns


def _numbers(values: Array) -> Any:
    return from_numpy(np.ascontiguousarray(values), ~np.isnan(values))


def _of_targets(
    fits: Sequence[Fit], scored: list[Scored], separator: str | None, threshold: float
) -> list[Any]:
    pairs = zip(fits, scored, strict=True)
    return [each for pair in pairs for each in _added_columns(*pair, separator, threshold)]


def in_order(block: Block, names: Sequence[str]) -> Block:
    """The block with its columns in the order of `names`. Files in a folder may differ in that."""
    assert block.original is not None
    table = block.original().select(list(names))
    return replace(block, lines=None, original=lambda: table)


def as_table(fits: Sequence[Fit], block: Block, scored: list[Scored], threshold: float) -> Any:
    """The rows as an Arrow table, for Parquet or a workbook."""
    assert block.original is not None
    table = block.original()
    columns = _of_targets(fits, scored, None, threshold)
    names = added_names(fits, len(scored[0].values) > 1, scored[0].why is not None)
    for name, column in zip(names, columns, strict=True):
        table = table.append_column(name, column)
    return table


def as_lists(fits: Sequence[Fit], scored: list[Scored], threshold: float) -> list[list[Any]]:
    """The added columns as lists, with NaN for a missing number and None for a missing class."""
    columns = _of_targets(fits, scored, None, threshold)
    return [
        to_numpy(each, np.nan).tolist() if pa.types.is_floating(each.type) else each.to_pylist()
        for each in columns
    ]


def inert(text: str) -> str:
    """The text, with an apostrophe before it if a spreadsheet would read it as a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not is_plain(text) else text


def csv_cell(text: str, separator: str) -> str:
    """The text as a CSV cell, in quotes if it needs them."""
    needs_quotes = any(char in text for char in separator + '"\r\n')
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _scalar(text: str) -> Any:
    return from_strings([text])[0]


def _joined(pieces: list[Any], separator: str) -> Any:
    return pc.binary_join_element_wise(
        *pieces, _scalar(separator), null_handling="replace", null_replacement=""
    )


def as_strings(column: Any) -> Any:
    """Any column as text: durations in days, lists and objects as JSON, intervals as ISO 8601."""
    column = whole(plain(column))
    if pa.types.is_duration(column.type):
        column = from_numpy(in_days(column), to_numpy(column.is_valid(), False).astype(bool))
    with suppress(pa.ArrowException):
        if is_flat(column.type):
            return column.cast(pa.string())
    return pa.array([None if v is None else _spelt(v) for v in column.to_pylist()], pa.string())


def _spelt(value: Any) -> str:
    if isinstance(value, pa.MonthDayNano):
        return f"P{value.months}M{value.days}DT{Decimal(value.nanoseconds).scaleb(-9):f}S"
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_spelt)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def as_cells(column: Any, separator: str) -> Any:
    """Any column as the cells of a delimited file, in quotes where they need them."""
    text = as_strings(column)
    needs_quotes = pc.match_substring_regex(text, f'[{separator}"\r\n]')
    if not to_numpy(needs_quotes, False).any():
        return text
    quote = _scalar('"')
    return pc.if_else(
        needs_quotes, _joined([quote, pc.replace_substring(text, '"', '""'), quote], ""), text
    )


def _input_lines(block: Block) -> Any | None:
    """The block's input lines, each led by a line break. None if they cannot be copied as is."""
    if (data := block.lines) is None:
        return None
    if b"\r" in data:
        if b'"' in data:
            return None
        data = data.replace(b"\r\n", b"\n")
    data = b"\n" + data
    starts = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    starts = starts if data.endswith(b"\n") else np.append(starts, len(data))
    one_each = len(starts) == block.size + 1 and b"\r" not in data and np.diff(starts).min() > 1
    return from_offsets(data, starts) if one_each else None


def as_text(
    fits: Sequence[Fit], block: Block, scored: list[Scored], separator: str, threshold: float
) -> memoryview:
    """The scored rows as the bytes of a delimited file, each row led by a line break."""
    lines = _input_lines(block) if separator == "," else None
    cells = []
    if lines is None:
        assert block.original is not None
        cells = [as_cells(column, separator) for column in plain_table(block.original()).columns]
    added = [column.cast(pa.string()) for column in _of_targets(fits, scored, separator, threshold)]
    return text_of_lines(lines, cells + added, separator)


def text_of_lines(starts: Any | None, cells: list[Any], separator: str) -> memoryview:
    """The bytes of rows of cells, each led by a line break or by its start, which has one."""
    first = _joined([_scalar("\n"), cells[0]], "") if starts is None else starts
    lines = whole(_joined([first, *cells[starts is None :]], separator))
    _, offsets, data = lines.buffers()
    return memoryview(data)[: np.frombuffer(offsets, np.int32)[len(lines)]]
