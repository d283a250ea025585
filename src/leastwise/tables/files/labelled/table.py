"""A table in a Stata, SPSS or SAS file."""

import codecs
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise import limits
from leastwise.errors import MissingExtraError
from leastwise.tables.buffers import to_numpy
from leastwise.tables.cells.formats import SAMPLE_ROWS, Markers
from leastwise.tables.files.labelled import headers
from leastwise.tables.files.labelled.dates import by_display_format
from leastwise.tables.files.labelled.value_labels import no_answers, with_labels
from leastwise.tables.memory.kept_columns import Stream
from leastwise.tables.memory.stream import StreamTable, in_even_runs
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, damaged
from leastwise.tables.table import ReadOptions, Table
from leastwise.temporary import TemporaryFile

READERS = {"Stata": "dta", "SPSS": "sav", "SAS": "sas7bdat", "SAS transport": "xport"}
_CHUNK_CELLS = 1 << 23


def open_labelled(source: Source, options: ReadOptions, kind: str, kept: TemporaryFile) -> Table:
    """A table of the file. A column is read whole, since any row may hold a value with no label."""
    if find_spec("pyreadstat") is None:
        raise MissingExtraError(f"{source.name} is a {kind} file, and reading it", "stats")
    file = _File(source, options, kind)
    table = StreamTable(source.name, file.stream(), options, kept)
    if kind == "SPSS" and (weight := headers.spss_weight(source, file.names)):
        table.case_weight = source.name, weight
    return table


class _File:
    """A Stata, SPSS or SAS file, with its metadata. pyreadstat reads it in chunks of rows."""

    def __init__(self, source: Source, options: ReadOptions, kind: str) -> None:
        self._source = source
        self._options = options
        self._kind = kind
        self._about = self._read(metadataonly=True)[1]
        self.names = header_names(self._about.column_names, source.name)
        self._rows = self._about.number_rows or 0
        if kind == "SAS transport":
            width = sum(self._about.variable_storage_width.values())
            self._check_size(source.size // max(width, 1) - 80)
            self._rows = headers.least_transport_rows(source, width)
        self._check_size(self._rows)

    def _check_size(self, rows: int) -> None:
        remedy = "Save it as CSV or Parquet."
        limits.LABELLED_CELLS.check(rows * len(self.names), self._source.name, remedy)

    def _read(self, **part: Any) -> Any:
        import pyreadstat

        read = getattr(pyreadstat, f"read_{READERS[self._kind]}")
        faults = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError
        try:
            with self._source.opened() as file:
                return read(
                    self._source.path or file,
                    output_format="dict",
                    encoding=_for_iconv(self._options.encoding),
                    disable_datetime_conversion=not self._options.legacy,
                    **part,
                )
        except faults as error:
            raise damaged(self._source.name, self._kind, error) from None

    def stream(self, rows: int | None = None) -> Stream:
        """A stream of all the file's rows, or of only the first `rows`."""
        declared: dict[str, dict[str, Any]] = {}
        read = partial(self._runs, rows, declared)
        return Stream(read, self.names, self._kind, declared, partial(self.stream, SAMPLE_ROWS))

    def _chunk(self, stored: list[str], start: int, rows: int) -> Any:
        """Some rows of these columns as an Arrow table, with nulls for declared missing values."""
        some = stored if len(stored) < len(self.names) else None
        columns = self._read(usecols=some, row_offset=start, row_limit=rows)[0]
        return pa.table({name: pa.array(columns[name]) for name in stored})

    def _chunks(self, stored: list[str]) -> Iterator[Any]:
        height = _CHUNK_CELLS // max(len(stored), 1) + 1
        done = 0
        while done % height == 0:
            chunk = self._chunk(stored, done, height)
            if not chunk.num_rows:
                break
            done += chunk.num_rows
            self._check_size(done)
            yield chunk
        if done < self._rows:
            raise damaged(self._source.name, self._kind, f"it should have {self._rows:,} rows")

    def _runs(
        self, rows: int | None, declared: dict[str, dict[str, Any]], positions: list[int]
    ) -> Iterator[Any]:
        """The columns at `positions`, in even runs of rows.

        What the file declares about each column is added to `declared`.
        """
        stored = [self._about.column_names[at] for at in positions]
        if not (chunks := [self._chunk(stored, 0, rows)] if rows else list(self._chunks(stored))):
            return iter(())
        table = pa.concat_tables(chunks, promote_options="permissive")
        columns = {}
        for at, stored_name in zip(positions, stored, strict=True):
            name = self.names[at]
            columns[name], facts = self._column(table[stored_name].combine_chunks(), stored_name)
            label = self._about.column_names_to_labels.get(stored_name) or ""
            declared[name] = facts | {"label": label.strip()}
        return in_even_runs([pa.table(columns)], len(self.names))

    def _column(self, values: Any, stored: str) -> tuple[Any, dict[str, Any]]:
        """A column's values, and the fields of `ColumnInfo` that the file settles for it.

        The values are read by their labels, or else by their display format, or else by their type.
        """
        about = self._about
        legacy = self._options.legacy
        is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        if is_number and about.readstat_variable_types[stored] == "float" and not legacy:
            values = values.cast(pa.float32())
        labels = about.variable_value_labels.get(stored)
        markers = Markers.of(ReadOptions() if legacy else self._options)
        labelled = with_labels(values, labels, markers) if labels else None
        if is_number and not legacy and not (labelled and "order" in labelled[1]):
            # Among dates, a value such as -9 for 'Refused' is a gap.
            numbers = to_numpy(values, np.nan).astype(np.float64)
            numbers[np.isin(numbers, [*no_answers(labels or {}), *markers.numbers])] = np.nan
            display = about.original_variable_types[stored]
            if dated := by_display_format(numbers, self._kind, display):
                return dated
        return labelled or (values, {})


def _for_iconv(encoding: str | None) -> str | None:
    """The name that ReadStat's iconv has for one of Python's encodings."""
    if encoding is None:
        return None
    name = codecs.lookup(encoding).name.replace("_", "-").replace("iso8859", "iso-8859")
    return {"mac-roman": "macintosh", "utf-8-sig": "utf-8"}.get(name, name)
