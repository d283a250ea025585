"""Arrow's IPC formats: the file format, which is also called Feather, and the stream format.

A compressed file is held to the limit on unpacked bytes. Arrow gives that size only by unpacking
the file, so it is read here from the file's metadata. A file is a sequence of messages, each a
FlatBuffer followed by a body, and each compressed buffer of a body starts with its unpacked size.
The field numbers used here are those of Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from leastwise.tables.files.packed import Allowance
from leastwise.tables.memory.kept_columns import Stream
from leastwise.tables.memory.stream import StreamTable, in_even_runs
from leastwise.tables.names import header_names
from leastwise.tables.source import Source, damaged
from leastwise.tables.table import ReadOptions, Table
from leastwise.temporary import TemporaryFile

_FAULTS = (pa.ArrowException, OSError, ValueError, KeyError, MemoryError, struct.error)
# The kinds of message that carry data.
_DICTIONARY_BATCH = 2
_RECORD_BATCH = 3
_CONTINUATION = -1  # the marker that may come before the length of a message


def open_feather(
    source: Source, options: ReadOptions, allowance: Allowance, kept: TemporaryFile
) -> Table:
    """A table of an Arrow file or stream. Its batches may have any size, so they are cut anew."""
    with _opened(source, []) as reader:
        schema = reader.schema
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    with source.opened() as file, _faults_as_damage(source):
        size = unpacked_size(file, source.size)
    allowance.take(size)
    places = [at for at, name in enumerate(schema.names) if not name.startswith("__index_level_")]
    names = header_names([schema.names[at] for at in places], source.name)

    def read(positions: list[int]) -> Iterator[Any]:
        batches = _batches(source, [places[at] for at in positions])
        chosen = [names[at] for at in positions]
        return (run.rename_columns(chosen) for run in in_even_runs(batches, len(names)))

    declared = {name: {"unfit": "row labels"} for name in index if isinstance(name, str)}
    return StreamTable(source.name, Stream(read, names, "Feather", declared), options, kept)


@contextmanager
def _faults_as_damage(source: Source) -> Iterator[None]:
    """A context in which any failure to read the source is reported as a damaged file."""
    try:
        yield
    except _FAULTS as error:
        raise damaged(source.name, "Feather", error) from None


@contextmanager
def _opened(source: Source, fields: list[int]) -> Iterator[Any]:
    """An Arrow reader of the fields at these positions, or of all fields if none is listed."""
    open_reader = pa.ipc.open_file if source.read(0, 6) == b"ARROW1" else pa.ipc.open_stream
    with source.opened() as file, _faults_as_damage(source):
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
                pa.DictionaryArray.from_arrays(column.indices, checked[at])  # checks the indices
            yield batch


def _addresses(array: Any) -> list[int]:
    """An array's length and the addresses of its buffers, which identify it without a scan."""
    return [len(array), *(buffer.address for buffer in array.buffers() if buffer is not None)]


class _FlatTable(NamedTuple):
    """A FlatBuffers table, at an offset in its bytes."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_FlatTable":
        return cls(data, struct.unpack_from("<I", data)[0])

    def _read(self, code: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{code}", self.data, offset)[0])

    def offset(self, field: int) -> int:
        """The position of a field in the bytes, or 0 if the field is absent."""
        index = self.start - self._read("i", self.start)
        entry = 4 + 2 * field
        offset = self._read("H", index + entry) if entry < self._read("H", index) else 0
        return offset and self.start + offset

    def number(self, field: int, code: str) -> int:
        return self._read(code, offset) if (offset := self.offset(field)) else 0

    def table(self, field: int) -> "_FlatTable":
        return _FlatTable(self.data, self.offset(field) + self.number(field, "I"))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        """The entries of a vector field, each unpacked by the `struct` format `layout`."""
        if not self.offset(field):
            return iter(())
        start = self.table(field).start
        size = self._read("I", start) * struct.calcsize(layout)
        return struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size])


def unpacked_size(file: BinaryIO, size: int) -> int:
    """The total unpacked size of the compressed buffers in an Arrow file of `size` bytes."""
    total = 0
    for message, body in _messages(file, size):
        if (kind := message.number(1, "B")) not in (_DICTIONARY_BATCH, _RECORD_BATCH):
            continue
        batch = message.table(2).table(1) if kind == _DICTIONARY_BATCH else message.table(2)
        is_compressed = batch.offset(3)
        for offset, length in batch.structs(2, "<qq") if is_compressed else ():
            if length > 8:
                file.seek(body + offset)
                total += max(_number(file, "q"), 0)
    return total


def _number(file: BinaryIO, code: str) -> int:
    return int(struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0])


def _message(file: BinaryIO, offset: int) -> tuple[_FlatTable, int] | None:
    """The message at an offset, and where its body starts. None marks the end of a stream."""
    file.seek(offset)
    length = _number(file, "i")
    length = _number(file, "i") if length == _CONTINUATION else length
    return (_FlatTable.root(file.read(length)), file.tell()) if length > 0 else None


def _messages(file: BinaryIO, size: int) -> Iterator[tuple[_FlatTable, int]]:
    """Each message of an Arrow file or stream, with the offset of its body."""
    if file.read(6) == b"ARROW1":  # a footer lists its dictionaries and its batches
        file.seek(size - 10)
        length = _number(file, "i")
        file.seek(size - 10 - length)
        footer = _FlatTable.root(file.read(length))
        blocks = (*footer.structs(2, "<qi4xq"), *footer.structs(3, "<qi4xq"))
        yield from filter(None, (_message(file, offset) for offset, _, _ in blocks))
        return
    offset = 0
    while offset < size and (found := _message(file, offset)):
        yield found
        offset = found[1] + max(found[0].number(3, "q"), 0)
