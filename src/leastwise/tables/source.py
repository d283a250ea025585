"""A file on disk that must not change while it is in use, and temporary copies of streams."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from leastwise.errors import DataError
from leastwise.tables.names import from_system


@dataclass(frozen=True)
class Source:
    """A file, with the size and time that it must keep."""

    name: str  # as the user gave it
    path: str
    size: int
    modified: int
    private: bool  # a temporary copy, which other machines cannot see

    @classmethod
    def at(cls, path: str, name: str, private: bool = False) -> "Source":
        """The file as it is now."""
        status, name = os.stat(path), from_system(name)
        return cls(name, os.path.abspath(path), status.st_size, status.st_mtime_ns, private)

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
        """Raise if the file has changed. A temporary copy cannot have."""
        if not self.private:
            with self.opened():
                pass

    def read(self, start: int, stop: int) -> bytes:
        """The bytes between two offsets."""
        with self.opened() as file:
            file.seek(start)
            return file.read(stop - start)


def cannot_read(name: str, error: OSError) -> DataError:
    """The system's complaint about a file, as an error of ours."""
    if isinstance(error, FileNotFoundError):
        return DataError(f"Cannot read {name}: no such file.")
    return DataError(f"Cannot read {name}: {(error.strerror or str(error)).lower()}.")


def no_room(name: str, error: OSError) -> DataError:
    """The error for a temporary copy that could not be written."""
    return DataError(
        f"Cannot make a temporary copy of {name}: {error.strerror}. "
        "Point TMPDIR at a folder with more room."
    )


def damaged(name: str, kind: str, cause: object) -> DataError:
    """The error for a file that its own format's reader refuses."""
    return DataError(f"{name} is not a whole {kind} file: it is damaged or cut short ({cause}).")


def undecodable(name: str, encoding: str, line: int | None = None) -> DataError:
    """The error for bytes that are not text in this encoding."""
    where = name if line is None else f"{name}, line {line},"
    return DataError(
        f"{where} is not {encoding} text. Name the file's encoding with --encoding "
        "(such as cp1252, gbk or utf-16), or save it as UTF-8."
    )


class Spool:
    """Holds streams as files, so that they too can be cut into parts and read again."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def new_path(self) -> str:
        """A path in the temporary folder, which is made on first use."""
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(
                prefix="leastwise-", ignore_cleanup_errors=True
            )
        return os.path.join(self._folder.name, str(len(os.listdir(self._folder.name))))

    def keep(self, stream: Any, name: str, text: bool = False) -> Source:
        """Copy a stream to a temporary file. Text is written as UTF-8."""
        path = self.new_path()
        with open(path, "w", encoding="utf-8", newline="") if text else open(path, "wb") as copy:
            shutil.copyfileobj(stream, copy, 1 << 20)
        return Source.at(path, name, private=True)

    def close(self) -> None:
        """Remove the folder, and all that is in it."""
        if self._folder is not None:
            self._folder.cleanup()
