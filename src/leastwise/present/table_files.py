"""A table of results as a file: CSV, TSV, an Excel workbook or Parquet."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from leastwise import limits
from leastwise.errors import UsageError
from leastwise.present.scored.columns import as_cells, csv_cell, inert, text_of_lines
from leastwise.tables.buffers import from_numpy

Columns = Mapping[str, Sequence[Any] | np.ndarray]

SEPARATORS = {"csv": ",", "tsv": "\t"}
_FORMATS = {".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}
_OTHER_FORMATS = re.compile(
    r"\.(json|jsonl|ndjson|xml|html?|pdf|docx?|xls|xls[bm]|ods|numbers|gz|bz2|xz|zst|zip|7z|tar|"
    r"feather|arrow|orc|avro|dta|z?sav|sas7bdat|xpt|rds|rda|rdata|db|sqlite3?|duckdb|sql|"
    r"pkl|pickle|np[yz]|h5|hdf5|mat|png)"
)


def format_of(path: str | None, command: str, flag: str) -> str:
    """The format that a path's ending names. An ending of no known format gives CSV."""
    ending = os.path.splitext(path or "")[1].lower()
    if _OTHER_FORMATS.fullmatch(ending):
        raise UsageError(
            f"{command} does not write {ending} files. End {flag} in .csv, .tsv, .xlsx or .parquet."
        )
    return _FORMATS.get(ending, "csv")


def write_table(
    pieces: Iterable[Columns], rows: int, written: str, output: BinaryIO, sheet: str
) -> None:
    """A step that writes a table, which comes in at least one piece and has this many rows.

    NaN is written as an empty cell. `sheet` is the name of a workbook's sheet.
    """
    tables = map(_in_arrow, pieces)
    first = next(tables)
    tables_again = chain([first], tables)
    if written == "parquet":
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(output, first.schema) as writer:
            for table in tables_again:
                writer.write_table(table.cast(first.schema))
    elif written == "xlsx":
        from leastwise.present.documents.xlsx import NOT_AS_WORKBOOK, write_sheet

        limits.SHEET_ROWS.check(rows + 1, "The table", NOT_AS_WORKBOOK)
        columns = ([each.to_pylist() for each in table.columns] for table in tables_again)
        cells = (row for each in columns for row in zip(*each, strict=True))
        write_sheet(first.column_names, cells, output, sheet)
    else:
        separator = SEPARATORS[written]
        names = (csv_cell(inert(name), separator) for name in first.column_names)
        output.write(separator.join(names).encode())
        for table in tables_again:
            texts = [as_cells(_inert(column), separator) for column in table.columns]
            output.write(text_of_lines(None, texts, separator) if len(table) else b"")
        output.write(b"\n")


def _in_arrow(columns: Columns) -> Any:
    return pa.table({name: _column(values) for name, values in columns.items()})


def _column(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "fi":
        return from_numpy(values, ~np.isnan(values))
    column = pa.array(values, from_pandas=True)
    if pa.types.is_timestamp(column.type) and not any(each.microsecond for each in values if each):
        return column.cast(pa.timestamp("s", column.type.tz))
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _inert(column: Any) -> Any:
    """The column, with any text that a spreadsheet would run made `inert`."""
    if column.type != pa.string():
        return column
    coded = column.combine_chunks().dictionary_encode()
    names = pa.array(list(map(inert, coded.dictionary.to_pylist())), pa.string())
    return names.take(coded.indices)
