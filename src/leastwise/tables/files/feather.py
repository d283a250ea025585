"""Arrow's own formats: the file, which is also called Feather, and the stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from leastwise.tables.memory.stream import StreamTable, in_even_runs
from leastwise.tables.source import Source, damaged
from leastwise.tables.table import ReadOptions, Table


def open_feather(source: Source, options: ReadOptions) -> Table:
    """Its batches may have any size, so they are cut anew."""
    with _opened(source) as reader:
        index = (reader.schema.pandas_metadata or {}).get("index_columns", [])
        declared = {name: {"unfit": "row labels"} for name in index if isinstance(name, str)}
    return StreamTable(source.name, in_even_runs(_batches(source)), options, "Feather", declared)


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    is_file = source.read(0, 6) == b"ARROW1"
    with source.opened() as file:
        try:
            yield pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)
        except (pa.ArrowException, OSError, ValueError, KeyError, MemoryError) as error:
            raise damaged(source.name, "Feather", error) from None


def _batches(source: Source) -> Iterator[Any]:
    with _opened(source) as reader:
        is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            batch.validate(full=True)  # or a damaged offset would be followed anywhere
            yield batch.drop_columns(
                [n for n in batch.column_names if n.startswith("__index_level_")]
            )
