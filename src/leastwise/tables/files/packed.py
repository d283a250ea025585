"""Compressed files and zip archives, which are unpacked to a temporary file."""

import bz2
import gzip
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, BinaryIO

import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.files.folders import Listing, choose_tables
from leastwise.tables.source import CHUNK_BYTES, Copy, Source, damaged
from leastwise.temporary import TemporaryFile

_FAULTS = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
# Once an eighth of the limit has been unpacked, the size of the rest is extrapolated.
_SHARE_TO_JUDGE_BY = 8
# The share of the extrapolated size that is counted. It is also the share by which the packed bytes
# must shrink, when compressed again, for the extrapolation to be trusted.
_SURE_SHARE = 0.85
_MOST_JUDGED_BYTES = 64 << 20  # the most packed bytes that are compressed again


class Allowance:
    """The limit on the bytes unpacked from one file, including any packed files inside it."""

    def __init__(self, source: Source) -> None:
        most = max(limits.UNPACKED_BYTES.most, limits.UNPACKING_RATIO * source.size)
        self._limit = replace(limits.UNPACKED_BYTES, most=most)
        self._name = source.name
        self._used = 0

    def take(self, size: int) -> None:
        """A step that counts unpacked bytes, and refuses the file once they pass the limit."""
        self._used += size
        self._limit.check(self._used, self._name, "If you trust it, unpack it first.")

    def would_be_passed_by(self, size: float) -> bool:
        """Whether `size` more bytes would pass the limit. False while little is unpacked."""
        return (
            self._used * _SHARE_TO_JUDGE_BY >= self._limit.most
            and self._used + size > self._limit.most
        )


class _Packed:
    """A packed file that is read in small steps, so that its position shows the progress."""

    closed = False

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self._step = min(max(size // 256, 32), CHUNK_BYTES)

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        return self._file.read(min(size, self._step))

    def close(self) -> None:
        """A method that does nothing, since whoever opened the file closes it."""


def _chunks(stream: Any) -> Iterator[bytes]:
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def _every_stream(new_decompressor: Callable[[], Any], packed: _Packed) -> Iterator[bytes]:
    """The content of streams that follow each other, with any padding of zeros between them.

    Python's own readers of bzip2 and xz stop without a word at padding or a damaged stream.
    """
    waiting = b""
    while waiting or (waiting := packed.read()):
        if not (waiting := waiting.lstrip(b"\0")):
            continue
        decompressor = new_decompressor()
        while not decompressor.eof:
            if decompressor.needs_input and not (waiting := waiting or packed.read()):
                raise EOFError("it ends inside a stream")
            yield decompressor.decompress(waiting, CHUNK_BYTES)
            waiting = b""
        waiting = decompressor.unused_data


DECOMPRESSORS: dict[str, Callable[[Any], Iterator[bytes]]] = {
    "gzip": lambda packed: _chunks(gzip.open(packed)),  # noqa: SIM115
    "bzip2": partial(_every_stream, bz2.BZ2Decompressor),
    "xz": partial(_every_stream, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    "zstd": lambda packed: _chunks(pa.CompressedInputStream(pa.PythonFile(packed, "r"), "zstd")),
}


@contextmanager
def _unpacking(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        raise damaged(name, kind, error) from None
    except (RuntimeError, NotImplementedError) as error:  # a password, or an unusual method
        raise DataError(f"Cannot unpack {name}: {error}. Unpack it first.") from None


def decompressed(
    source: Source, kind: str, kept: TemporaryFile, allowance: Allowance, later: int
) -> Source:
    """The content of a compressed file, as a temporary copy.

    `kind` is a key of `DECOMPRESSORS`. `later` is the number of packed bytes in the files that
    follow this one and share its allowance.
    """

    @cache
    def is_repetitive() -> bool:
        """Whether the packed bytes themselves repeat, so that the rest will expand as much.

        Ordinary rows look random once they are compressed.
        """
        data = source.read(0, min(source.size, _MOST_JUDGED_BYTES))
        return len(lzma.compress(data, preset=1)) < (1 - _SURE_SHARE) * len(data)

    def counted(file: BinaryIO) -> Iterator[bytes]:
        unpacked = 0
        for chunk in DECOMPRESSORS[kind](_Packed(file, source.size)):
            unpacked += len(chunk)
            read = max(file.tell(), 1)
            allowance.take(len(chunk))
            foreseen = _SURE_SHARE * unpacked / read * (source.size - read + later)
            if allowance.would_be_passed_by(foreseen) and is_repetitive():
                allowance.take(math.ceil(foreseen))
            yield chunk

    with source.opened() as file, _unpacking(source.name, kind):
        return Copy.of(counted(file), source.name, kept)


def zip_members(source: Source) -> list[str]:
    """The names of the files in a zip archive. Most workbooks are zip archives too."""
    with source.opened() as file, _unpacking(source.name, "zip or workbook"):
        return [each.filename for each in zipfile.ZipFile(file).infolist() if not each.is_dir()]


def unzipped(
    source: Source, kept: TemporaryFile, allowance: Allowance
) -> tuple[list[Source], Listing]:
    """The tables of a zip archive as temporary copies, and their listing, chosen as in a folder."""
    chosen = choose_tables(source.name, zip_members(source))
    with source.opened() as file, _unpacking(source.name, "zip"), zipfile.ZipFile(file) as archive:
        # No member gives more than the size that it declares.
        allowance.take(sum(archive.getinfo(member).file_size for member in chosen.tables))
        sources: list[Source] = [
            Copy.of(_chunks(archive.open(member)), f"{source.name}/{member}", kept)
            for member in chosen.tables
        ]
    return sources, chosen
