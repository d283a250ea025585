"""A stream's columns in a temporary file, each read from its source when first needed."""

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from leastwise.tables.names import header_names
from leastwise.temporary import TemporaryFile


@dataclass(frozen=True)
class Stream:
    """A source of rows that come as a sequence of Arrow tables, called runs.

    `read` takes the positions of some columns, and yields the runs of those columns. The runs have
    the same heights on every call. A stream without `names` can be read only once, and yields all
    of its columns.
    """

    read: Callable[[list[int]], Iterable[Any]]
    names: Sequence[str] | None = None
    kind: str = ""  # the name of the format, for the printed summary
    # The fields of a column's `ColumnInfo` that the file itself settles. `read` may add to them.
    declared: dict[str, dict[str, Any]] = field(default_factory=dict)
    # A stream of the leading rows, for a source whose `read` would load every row to give them.
    beginning: Callable[[], "Stream"] | None = None

    def leading(self) -> "Stream":
        """A stream of the leading rows alone."""
        if self.beginning is not None:
            return self.beginning()
        return replace(self, read=lambda positions: islice(self.read(positions), 1))


class KeptColumns:
    """The columns of a stream that have been read so far, kept in a temporary file.

    A *reading* is one pass over the stream, which loads some of its columns. Each run of each
    reading is stored as a separate Arrow IPC stream.
    """

    def __init__(self, name: str, stream: Stream, file: TemporaryFile) -> None:
        self._name = name
        self._stream = stream
        self._file = file
        self._lock = threading.Lock()
        self.heights: list[int] = []  # the number of rows in each run
        self.readings: list[list[tuple[int, int]]] = []  # file offsets, by reading and then run
        self.reading_of: dict[str, int] = {}  # the reading that loaded each column
        self.sampled_at: dict[str, int] = {}  # the first run in which a column has any value

    def load(self, names: Collection[str]) -> None:
        """A step that reads whichever of these columns are not in the temporary file yet."""
        with self._lock:
            new = set(names).difference(self.reading_of)
            if new or not self.readings:
                self._read(new)

    def _read(self, names: set[str]) -> None:
        positions = [at for at, name in enumerate(self._stream.names or ()) if name in names]
        spans = []
        heights = []
        found = dict.fromkeys(names)
        for number, run in enumerate(self._stream.read(positions)):
            run = run.rename_columns(header_names(run.column_names, self._name))
            found |= dict.fromkeys(run.column_names)
            for at, (column, declared) in enumerate(zip(run.columns, run.schema, strict=True)):
                if column.null_count < len(column):
                    self.sampled_at.setdefault(declared.name, number)
                compact = _compact(column, self.sampled_at.get(declared.name) == number)
                if compact is not column:
                    run = run.set_column(at, declared.with_type(compact.type), compact)
            spans.append(_keep_table(run.combine_chunks(), self._file, self._name))
            heights.append(run.num_rows)
        self.heights = heights
        self.readings.append(spans)
        self.reading_of |= dict.fromkeys(found, len(self.readings) - 1)

    def stretches(self, run: int, names: Collection[str]) -> list[bytearray]:
        """The Arrow streams that hold these columns of a run."""
        self.load(names)
        readings = sorted({self.reading_of[name] for name in names})
        return [self._file.read(*self.readings[each][run]) for each in readings]


def _keep_table(table: Any, file: TemporaryFile, subject: str) -> tuple[int, int]:
    """The start and end offsets of an Arrow table, once appended to the file as an IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    start = file.append(data := sink.getvalue(), subject)
    return start, start + len(data)


def _compact(column: Any, is_sample: bool) -> Any:
    """A run's column, without the text or the levels of other runs that a slice brings along.

    `is_sample` marks the run from which the column's description is inferred. In that run an
    ordered category keeps all its levels, so that their order is known.
    """
    kind = column.type
    if kind == pa.string_view():
        return column.cast(pa.string())
    if not pa.types.is_dictionary(kind):
        return column
    if kind.value_type == pa.string_view():
        column = column.cast(pa.dictionary(pa.int32(), pa.string(), kind.ordered))
    if kind.ordered and is_sample:
        return column
    pieces = []
    for chunk in column.chunks:
        used = pc.unique(chunk.indices).drop_null()
        indices = pc.index_in(chunk.indices, used).cast(chunk.indices.type)
        pieces.append(
            pa.DictionaryArray.from_arrays(
                indices, chunk.dictionary.take(used), ordered=kind.ordered
            )
        )
    return pa.chunked_array(pieces, column.type)
