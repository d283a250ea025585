"""The bytes of one input: a file that must not change while in use, or a stream's copy."""

import io
import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

from leastwise.errors import DataError
from leastwise.messages import option
from leastwise.tables.names import from_system
from leastwise.temporary import TemporaryFile

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    """A file on disk, with the size and modification time that it must keep while in use."""

    name: str  # as the user gave it
    size: int
    path: str = ""
    modified: int = 0  # the time of its last change, in nanoseconds

    @classmethod
    def at(cls, path: str) -> "Source":
        """The file at this path, with its present size and modification time."""
        status = os.stat(path)
        return cls(from_system(path), status.st_size, os.path.abspath(path), status.st_mtime_ns)

    @property
    def identity(self) -> Hashable:
        """A key that tells this source from any other source of the same table."""
        return self.path

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The open file, checked for changes before and after its use."""
        try:
            file = open(self.path, "rb")  # noqa: SIM115
        except OSError as error:
            raise cannot_read(self.name, error) from None
        with file:
            self._check(file)
            yield file
            self._check(file)

    def _check(self, file: BinaryIO) -> None:
        status = os.fstat(file.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise DataError(
                f"{self.name} changed while it was being read. Run again once it is complete."
            )

    def check_unchanged(self) -> None:
        """A check that the file has not changed since it was first opened."""
        with self.opened():
            pass

    def read(self, start: int, stop: int) -> bytes:
        """The bytes between two offsets."""
        with self.opened() as file:
            file.seek(start)
            return file.read(stop - start)

    def for_cluster(self, start: int, stop: int) -> "Source":
        """A source from which another machine can read at least these bytes."""
        return self


@dataclass(frozen=True, kw_only=True)
class Copy(Source):
    """A stretch of a temporary file, which lets a stream be cut into parts and read again."""

    file: TemporaryFile
    offset: int
    sent: tuple[int, bytes] | None = None  # on a Dask worker: an offset, and the bytes from there

    @classmethod
    def of(cls, chunks: Iterable[bytes], name: str, file: TemporaryFile) -> "Copy":
        """A copy of the chunks at the end of `file`, which nothing else may write to meanwhile."""
        name = from_system(name)
        offset = file.size
        for chunk in chunks:
            file.append(chunk, name)
        return cls(name, file.size - offset, file=file, offset=offset)

    @property
    def identity(self) -> Hashable:
        return self.offset

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with io.BufferedReader(_Stretch(self)) as file:
            yield file

    def read(self, start: int, stop: int) -> bytes:
        if self.sent is not None:
            first, data = self.sent
            if first <= start and min(stop, self.size) <= first + len(data):
                return data[start - first : stop - first]
        return super().read(start, stop)

    def for_cluster(self, start: int, stop: int) -> Source:
        return replace(self, sent=(start, self.read(start, stop)))


class _Stretch(io.RawIOBase):
    """A `Copy` as a file object, for the libraries that take one."""

    def __init__(self, copy: Copy) -> None:
        self._copy = copy
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset
        if whence == io.SEEK_CUR:
            position += self._position
        elif whence == io.SEEK_END:
            position += self._copy.size
        if position < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, target: Any) -> int:
        room = memoryview(target)[: max(self._copy.size - self._position, 0)]
        self._copy.file.read_into(self._copy.offset + self._position, room)
        self._position += len(room)
        return len(room)


def chunks_of(stream: Any, name: str) -> Iterator[bytes]:
    """A stream's bytes, piece by piece."""
    try:
        while chunk := stream.read(CHUNK_BYTES):
            yield chunk
    except OSError as error:
        raise cannot_read(name, error) from None


def cannot_read(name: str, error: OSError) -> DataError:
    """The system's complaint about a file, as an error of ours."""
    if isinstance(error, FileNotFoundError):
        return DataError(f"Cannot read {name}: no such file.")
    return DataError(f"Cannot read {name}: {(error.strerror or str(error)).lower()}.")


def damaged(name: str, kind: str, cause: object) -> DataError:
    """The error for a file that its own format's reader refuses."""
    return DataError(f"{name} is not a whole {kind} file: it is damaged or cut short ({cause}).")


def undecodable(name: str, encoding: str, line: int | None = None) -> DataError:
    """The error for bytes that are not text in this encoding."""
    where = name if line is None else f"{name}, line {line},"
    return DataError(
        f"{where} is not {encoding} text. Name the file's encoding with "
        + option("encoding")
        + " (such as cp1252, gbk or utf-16), or save it as UTF-8."
    )
