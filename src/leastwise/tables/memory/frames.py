"""Tables over pandas, Polars and Arrow frames and mappings of columns, read without a copy."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import DataError, UsageError, quoted
from leastwise.tables.buffers import to_numpy, whole
from leastwise.tables.cells.convert import days_of_months
from leastwise.tables.cells.declared import plain, plain_table
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.mixed import mixed_column
from leastwise.tables.cells.typed import TypedReader
from leastwise.tables.names import header_names
from leastwise.tables.table import Block, ColumnInfo, Part, Place, ReadOptions, Request, Table

SOURCE = "the table"
PART_CELLS = 1 << 22
PART_ROWS = 1 << 13, 1 << 16  # at least, and at most


def row_runs(rows: int, width: int) -> list[tuple[int, int]]:
    """The start and stop of each of some even runs of rows that cover a table.

    They depend on the table's shape alone, so that sums never depend on the number of threads.
    """
    height = min(max(PART_CELLS // max(width, 1), 16 * width, PART_ROWS[0]), PART_ROWS[1])
    count = -(-rows // height)
    if count > 2:
        count += -count % 4  # an even load for two or four threads
    return list(pairwise(rows * step // max(count, 1) for step in range(count + 1)))


def columns_of(frame: Any, legacy: bool = False) -> dict[str, Any]:
    """Each column as a NumPy array of numbers or an Arrow array, sharing the frame's memory."""
    if isinstance(frame, Mapping) or hasattr(frame, "iloc"):
        pairs = [(str(name), column_of(values, str(name))) for name, values in frame.items()]
    elif hasattr(frame, "get_columns"):  # Polars, some of whose types Arrow lacks
        pairs = [(each.name, column_of(each, each.name)) for each in frame.get_columns()]
    else:
        table = plain_table(pa.table(frame), legacy)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    names = header_names([name for name, _ in pairs], SOURCE)
    return {name: values for name, (_, values) in zip(names, pairs, strict=True)}


def column_of(values: Any, name: str) -> Any:
    """One column as a NumPy array of numbers, or as an Arrow array."""
    try:
        name.encode()
        column = _converted(values, name)
        return column if isinstance(column, np.ndarray) else plain(column)
    except UnicodeEncodeError:
        raise DataError(
            f"Column {name!a} holds half of a character (a lone surrogate), as when text was cut "
            "short or decoded wrongly. Mend it where the table was made."
        ) from None


def _viewed(column: Any) -> Any:
    """A column as a NumPy view if it is one run of float64, whose slices cost far less."""
    if isinstance(column, np.ndarray) or column.type != pa.float64():
        return column
    if column.null_count or getattr(column, "num_chunks", 1) != 1:
        return column
    return to_numpy(whole(column), np.nan)


def _converted(values: Any, name: str) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    dtype = getattr(values, "dtype", None)
    if not hasattr(values, "__arrow_c_stream__") and np.ndim(values) != 1:
        raise UsageError(f"Column {quoted(name)} must be a flat sequence of values.")
    if isinstance(dtype, np.dtype) and dtype.kind in "fiu" and not np.ma.is_masked(values):
        return np.asarray(values)
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        if str(dtype) in ("Int128", "UInt128"):
            values = values.cast(float)
        return pa.chunked_array(values)
    if hasattr(values, "cat") and hasattr(values.cat.categories, "closed"):
        values = values.cat.rename_categories(str)  # the intervals of pandas.cut
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        values = _in_arrows_units(values)
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # values of several types
        return mixed_column(map(_python_time, values), spelt)
    if pa.types.is_temporal(array.type) and (dtype is None or dtype == np.dtype(object)):
        if len(set(map(_kind_of_time, values)) - {None}) > 1:
            # Arrow gave all values the first one's type, which drops times of day and zones, and
            # takes plain numbers for timestamps.
            return mixed_column(map(_python_time, values), spelt)
    if pa.types.is_dictionary(array.type):  # pandas lists its categories in the order to use
        array = whole(array)
        labels = array.dictionary.to_pylist()
        # Text that is merely sorted, as astype("category") leaves it, declares no order.
        is_default = all(isinstance(each, str) for each in labels) and labels == sorted(labels)
        ordered = array.type.ordered or not is_default
        return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=ordered)
    return array


def _kind_of_time(value: object) -> tuple[type, str] | None:
    """A value's type and time zone, which a column of times must share; None if it is missing."""
    if _is_null(value) or (isinstance(value, float) and value != value):
        return None
    return type(value), str(getattr(value, "tzinfo", None))


def _in_arrows_units(values: Any) -> Any:
    """NumPy's times or durations in a unit that Arrow has. A year of duration is 365.25 days."""
    unit, count = np.datetime_data(values.dtype)
    kind = values.dtype.kind
    if count == 1 and (unit in ("s", "ms", "us", "ns") or (kind, unit) == ("M", "D")):
        return values
    if kind == "m" and unit in ("Y", "M"):
        months = values.astype("m8[M]") / np.timedelta64(1, "M")
        return (86_400 * days_of_months(months)).astype("m8[s]")
    return values.astype(f"{kind}8[{'ns' if unit in ('ns', 'ps', 'fs', 'as') else 'us'}]")


def _python_time(value: Any) -> object:
    """The value, but as a date or a duration if it is a time of NumPy's or a pandas period."""
    if type(value).__name__ == "Period" and hasattr(value, "to_timestamp"):
        return value.to_timestamp()
    if not isinstance(value, np.datetime64 | np.timedelta64):
        return value
    return _in_arrows_units(np.array([value])).astype(f"{value.dtype.kind}8[us]").item()


def spelt(value: object) -> str:
    """An object's text, which is empty for a null."""
    return "" if _is_null(value) else level_name(value, "text")


def _is_null(value: object) -> bool:
    """Whether a value is None, or pandas' NA or NaT."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def compacted(values: Any) -> Any:
    """A slice that can be pickled without the whole array that it was cut from."""
    if isinstance(values, np.ndarray):
        return values
    if values.type == pa.string_view():
        values = values.cast(pa.large_string())
    return values.take(np.arange(len(values)))


@dataclass(frozen=True)
class FrameRows(Part):
    """A run of a frame's rows, which copies nothing until it is sent to a cluster."""

    columns: Mapping[str, Any]
    reader: TypedReader
    start: int
    stop: int
    first_row: int = 0
    whole_frame: bool = False  # whether its range of rows is enough to identify the part

    def _sliced(self, names: Any) -> dict[str, Any]:
        return {name: self.columns[name][self.start : self.stop] for name in names}

    def blocks(self, request: Request) -> Iterator[Block]:
        yield self.reader.block(self._sliced(request), self.stop - self.start, request)

    def identity(self) -> Hashable | None:
        return (self.first_row + self.start, self.stop - self.start) if self.whole_frame else None

    def locate(self, row: int) -> Place:
        return Place(SOURCE, "row index", self.first_row + self.start + row)

    def for_cluster(self) -> "FrameRows":
        columns = {name: compacted(values) for name, values in self._sliced(self.columns).items()}
        size = self.stop - self.start
        return replace(self, columns=columns, start=0, stop=size, first_row=self.start)


class FrameTable(Table):
    """A table of columns in memory, given by name as `columns_of` returns them."""

    name = SOURCE
    in_memory = True

    def __init__(self, columns: dict[str, Any], options: ReadOptions) -> None:
        lengths = {len(values) for values in columns.values()}
        if len(lengths) > 1:
            raise DataError(f"The columns differ in length: {sorted(lengths)} rows.")
        self.names = list(columns)
        self._columns = {name: _viewed(values) for name, values in columns.items()}
        self._rows = self.row_count = max(lengths, default=0)
        self._reader = TypedReader(SOURCE, options)
        self._infos: dict[str, ColumnInfo] = {}

    def info(self, name: str) -> ColumnInfo:
        if name not in self._infos:
            self._infos[name] = self._judged(name)
        return self._infos[name]

    def _judged(self, name: str) -> ColumnInfo:
        values = self._columns[name]
        info = self._reader.info(name, values)
        if isinstance(values, np.ndarray):
            empty = not (len(values) and values[0] == values[0]) and np.isnan(values).all()
        else:
            empty = values.null_count == len(values)
        return replace(info, unfit="empty") if empty else info

    def prepare(self, request: Request) -> None:
        self._reader.check(self.info, request)

    def rows(self, start: int, stop: int) -> FrameRows:
        """Any run of rows, as a part."""
        return FrameRows(self._columns, self._reader, start, stop)

    def parts(self) -> Sequence[Part]:
        runs = row_runs(self._rows, len(self.names))
        return [FrameRows(self._columns, self._reader, *run, whole_frame=True) for run in runs]
