"""Arrow's own formats: the file, which is also called Feather, and the stream."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from leastwise.tables.files.arrow_sizes import unpacked_size
from leastwise.tables.files.packed import Allowance
from leastwise.tables.memory.kept_columns import Stream
from leastwise.tables.memory.stream import StreamTable, in_even_runs
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, damaged
from leastwise.tables.table import ReadOptions, Table
from leastwise.temporary import TemporaryFile

_FAULTS = (pa.ArrowException, OSError, ValueError, KeyError, MemoryError, struct.error)


def open_feather(
    source: Source, options: ReadOptions, allowance: Allowance, kept: TemporaryFile
) -> Table:
    """A table of the file, whose batches may have any size and so are cut anew."""
    with _opened(source, []) as reader:
        schema = reader.schema
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    with source.opened() as file, _blaming(source):
        size = unpacked_size(file, source.size)
    allowance.take(size)
    places = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    names = header_names([schema.names[at] for at in places], source.name)

    def read(positions: list[int]) -> Iterator[Any]:
        batches = _batches(source, [places[at] for at in positions])
        own = [names[at] for at in positions]
        return (run.rename_columns(own) for run in in_even_runs(batches, len(names)))

    declared = {name: {"unfit": "row labels"} for name in index if isinstance(name, str)}
    return StreamTable(source.name, Stream(read, names, "Feather", declared), options, kept)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise damaged(source.name, "Feather", error) from None


@contextmanager
def _opened(source: Source, fields: list[int]) -> Iterator[Any]:
    """A reader of these fields, or of all if none is listed."""
    open_reader = pa.ipc.open_file if source.read(0, 6) == b"ARROW1" else pa.ipc.open_stream
    with source.opened() as file, _blaming(source):
        yield open_reader(file, options=pa.ipc.IpcReadOptions(included_fields=fields))


def _batches(source: Source, fields: list[int]) -> Iterator[Any]:
    """The batches of these fields, checked so that no damaged offset is ever followed."""
    checked: dict[int, Any] = {}  # each column's latest dictionary, which batches tend to share
    with _opened(source, fields) as reader:
        is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate()
            for at, column in enumerate(batch.columns):
                if not pa.types.is_dictionary(column.type):
                    column.validate(full=True)
                    continue
                if at not in checked or _addresses(checked[at]) != _addresses(column.dictionary):
                    checked[at] = column.dictionary
                    checked[at].validate(full=True)
                pa.DictionaryArray.from_arrays(column.indices, checked[at])  # which checks each
            yield batch


def _addresses(array: Any) -> list[int]:
    return [len(array), *(buffer.address for buffer in array.buffers() if buffer is not None)]
