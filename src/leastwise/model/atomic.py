"""Atomic writes: a file is written whole or not at all, and a killed process leaves no piece."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from leastwise.errors import DataError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block ends without an error."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device is not replaced
            with open(path, "wb") as stream:
                yield stream
        else:
            with _staged(os.path.realpath(path)) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DataError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from None


@contextmanager
def _staged(target: str) -> Iterator[BinaryIO]:
    """A file in the target's folder, which is renamed to the target once the block ends.

    The file has no name until its content is whole. Then it gets a hidden name, for the rename.
    """
    folder = os.path.dirname(target)
    staged = os.path.join(folder, f".leastwise-{secrets.token_hex(6)}.tmp")
    with _nameless(folder) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        try:
            _give_name(file, staged, target)
            os.replace(staged, target)
        finally:
            with suppress(FileNotFoundError):
                os.remove(staged)


def _nameless(folder: str) -> BinaryIO:
    """An open file with no name, in the folder. Linux can name it later without copying it."""
    try:
        return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "w+b")
    except (AttributeError, OSError):
        return tempfile.TemporaryFile(dir=folder)


def _give_name(file: BinaryIO, path: str, old: str) -> None:
    """A step that puts a nameless file at `path`, with the permissions of any `old` file."""
    link = f"/proc/self/fd/{file.fileno()}"
    try:
        if os.path.exists(old):
            shutil.copymode(old, link)
        os.link(link, path, src_dir_fd=file.fileno())  # src_dir_fd makes Python follow the link
    except (OSError, NotImplementedError):
        with open(path, "xb") as copy:
            if os.path.exists(old):
                shutil.copymode(old, path)
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """An exclusive lock on a file that is read, changed and replaced within the block.

    Others who ask for the lock wait until the block ends. Where the system has no such locks, as on
    Windows, nobody waits.
    """
    if not os.path.isfile(path):  # opening a pipe would make this process its reader
        yield
        return
    while True:
        with ExitStack() as stack:
            with suppress(ImportError, OSError):
                import fcntl

                # NFS locks a file only for those who may write to it.
                descriptor = os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(descriptor), os.stat(path)):
                    continue  # the holder of the lock replaced the file
            yield
            return
