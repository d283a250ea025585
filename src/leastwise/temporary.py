"""Temporary files for users' rows. They have no name, so no kill can leave one behind."""

import os
import pickle
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from leastwise.errors import DataError


def temporary_folder() -> str:
    """The folder for temporary files: TMPDIR, or else the system's.

    `tempfile` alone would silently pass over a TMPDIR that cannot be used.
    """
    return os.environ.get("TMPDIR") or tempfile.gettempdir()


class NotSentError(Exception):
    """A sign that a Dask worker needs bytes of a temporary file, which only the client has."""


class TemporaryFile:
    """A file that is made on first use, and that any thread may read or write at any offset."""

    def __init__(self) -> None:
        self.size = 0
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()
        self._closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryFile, ()

    def append(self, data: Any, subject: str) -> int:
        """The offset at which `data` starts, once added to the end. An error names `subject`."""
        with self._lock:
            start = self.size
            self._write(start, data, subject)
        return start

    def write(self, offset: int, data: Any, subject: str) -> None:
        """A step that writes bytes at an offset, which may lie past the end of the file."""
        with self._lock:
            self._write(offset, data, subject)

    def _write(self, offset: int, data: Any, subject: str) -> None:
        self._check_open()
        with _naming_the_folder(subject):
            if self._file is None:
                self._file = tempfile.TemporaryFile(  # noqa: SIM115
                    prefix="leastwise-", dir=temporary_folder(), buffering=0
                )
            self._file.seek(offset)
            rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
            while rest:
                rest = rest[self._file.write(rest) :]
            self.size = max(self.size, self._file.tell())

    def read_into(self, offset: int, target: Any) -> None:
        """A step that fills the buffer `target` with the file's bytes from an offset on."""
        if not len(target):
            return
        with self._lock:
            self._check_open()
            file: Any = self._file
            if file is None:
                raise NotSentError
            file.seek(offset)
            rest = memoryview(target).cast("B")
            while rest:
                if not (count := file.readinto(rest)):
                    raise DataError("A temporary file was cut short.")
                rest = rest[count:]

    def read(self, start: int, stop: int) -> bytearray:
        """The bytes between two offsets."""
        data = bytearray(stop - start)
        self.read_into(start, data)
        return data

    def _check_open(self) -> None:
        if self._closed:
            raise DataError("A temporary file was used after its job had ended.")

    def close(self) -> None:
        """A step that closes the file, which frees its space on disk."""
        with self._lock:
            self._closed = True
            if self._file is not None:
                self._file.close()


class Pickled(NamedTuple):
    """The place of an object in a temporary file."""

    file: TemporaryFile
    offset: int
    sizes: list[int]  # of the pickle, and then of each of its arrays

    def load(self) -> Any:
        """The object. Its pickle is safe: only this process ever had the file."""
        pieces = [np.empty(size, np.uint8) for size in self.sizes]
        offset = self.offset
        for piece in pieces:
            self.file.read_into(offset, piece)
            offset += len(piece)
        return pickle.loads(pieces[0].data, buffers=pieces[1:])


def pickled(item: Any, file: TemporaryFile, subject: str) -> Pickled:
    """The place of an object, once added to a file that no other thread is writing."""
    arrays: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(item, protocol=5, buffer_callback=arrays.append)
    pieces = [memoryview(skeleton), *(each.raw() for each in arrays)]
    offsets = [file.append(piece, subject) for piece in pieces]
    return Pickled(file, offsets[0], [len(piece) for piece in pieces])


@contextmanager
def _naming_the_folder(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        folder = os.environ.get("TMPDIR") or tempfile.tempdir or "any temporary folder"
        raise DataError(
            f"Cannot keep a temporary copy of {subject} in {folder}: {error.strerror}. "
            "Point TMPDIR at a folder that exists and has room."
        ) from None
