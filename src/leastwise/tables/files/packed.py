"""Compressed files and zip archives, which are unpacked to temporary files."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from leastwise import limits
from leastwise.errors import DataError
from leastwise.tables.files.folders import Listing, choose_tables
from leastwise.tables.source import Source, Spool, damaged

DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,
    "bzip2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: pa.CompressedInputStream(pa.PythonFile(file, "r"), "zstd"),
}
_FAULTS = (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class _Unpacking:
    """Counts what comes out of one file, so that a small one cannot fill the disk."""

    def __init__(self, source: Source, kind: str) -> None:
        most = max(limits.UNPACKED_BYTES.most, limits.UNPACKING_RATIO * source.size)
        self._name, self._kind, self._bytes = source.name, kind, 0
        self._limit = replace(limits.UNPACKED_BYTES, most=most)
        self._stream: Any = None

    def of(self, stream: Any) -> "_Unpacking":
        self._stream = stream
        return self

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            raise damaged(self._name, self._kind, error) from None
        except (RuntimeError, NotImplementedError) as error:  # a password, or an unusual method
            raise DataError(f"Cannot unpack {self._name}: {error}. Unpack it first.") from None

    def read(self, size: int) -> bytes:
        with self.guarded():
            data: bytes = self._stream.read(size)
        self._bytes += len(data)
        self._limit.check(self._bytes, self._name, "If you trust it, unpack it first.")
        return data


def decompressed(source: Source, kind: str, spool: Spool) -> Source:
    """What a file of one of the `DECOMPRESSORS` holds."""
    with source.opened() as file:
        stream = DECOMPRESSORS[kind](file)
        return spool.keep(_Unpacking(source, kind).of(stream), source.name)


def zip_members(source: Source) -> list[str]:
    """The names of the files in a zip archive, which a workbook is too."""
    with source.opened() as file, _Unpacking(source, "zip or workbook").guarded():
        return [each.filename for each in zipfile.ZipFile(file).infolist() if not each.is_dir()]


def unzipped(source: Source, spool: Spool) -> tuple[list[Source], Listing]:
    """The tables of an archive, chosen as those of a folder are."""
    chosen, unpacking = choose_tables(source.name, zip_members(source)), _Unpacking(source, "zip")
    sources = []
    with source.opened() as file, zipfile.ZipFile(file) as archive:
        for member in chosen.tables:
            with unpacking.guarded():
                stream = archive.open(member)
            sources.append(spool.keep(unpacking.of(stream), f"{source.name}/{member}"))
    return sources, chosen
