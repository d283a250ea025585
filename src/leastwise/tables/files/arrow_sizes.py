"""The size that a compressed Arrow file declares, which Arrow tells only by unpacking it.

A file is a run of messages, each a FlatBuffer and then a body. A compressed buffer of the body
starts with its unpacked size. The fields' numbers are those of Arrow's Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_CONTINUATION = -1


class _Table(NamedTuple):
    """A FlatBuffers table, at an offset in its bytes."""

    data: bytes
    start: int

    @classmethod
    def root(cls, data: bytes) -> "_Table":
        return cls(data, struct.unpack_from("<I", data)[0])

    def _read(self, code: str, offset: int) -> int:
        return int(struct.unpack_from(f"<{code}", self.data, offset)[0])

    def offset(self, field: int) -> int:
        """Where a field is, or 0 if it is absent."""
        index = self.start - self._read("i", self.start)
        entry = 4 + 2 * field
        offset = self._read("H", index + entry) if entry < self._read("H", index) else 0
        return offset and self.start + offset

    def number(self, field: int, code: str) -> int:
        return self._read(code, offset) if (offset := self.offset(field)) else 0

    def table(self, field: int) -> "_Table":
        return _Table(self.data, self.offset(field) + self.number(field, "I"))

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        """The entries of a vector."""
        if not self.offset(field):
            return iter(())
        start = self.table(field).start
        size = self._read("I", start) * struct.calcsize(layout)
        return struct.iter_unpack(layout, self.data[start + 4 : start + 4 + size])


def unpacked_size(file: BinaryIO, size: int) -> int:
    """The bytes that the compressed buffers of an Arrow file or stream of this size stand for."""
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


def _message(file: BinaryIO, offset: int) -> tuple[_Table, int] | None:
    """The message at an offset, and where its body starts. None marks the end of a stream."""
    file.seek(offset)
    length = _number(file, "i")
    length = _number(file, "i") if length == _CONTINUATION else length
    return (_Table.root(file.read(length)), file.tell()) if length > 0 else None


def _messages(file: BinaryIO, size: int) -> Iterator[tuple[_Table, int]]:
    if file.read(6) == b"ARROW1":  # a footer lists its dictionaries and its batches
        file.seek(size - 10)
        length = _number(file, "i")
        file.seek(size - 10 - length)
        footer = _Table.root(file.read(length))
        blocks = (*footer.structs(2, "<qi4xq"), *footer.structs(3, "<qi4xq"))
        yield from filter(None, (_message(file, offset) for offset, _, _ in blocks))
        return
    offset = 0
    while offset < size and (found := _message(file, offset)):
        yield found
        offset = found[1] + max(found[0].number(3, "q"), 0)
