"""Opens one or several files, of any supported format, as one table."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Sequence

from leastwise.errors import DataError, listing, quoted
from leastwise.tables.source import Source, Spool, cannot_read, undecodable
from leastwise.tables.table import ColumnInfo, Part, ReadOptions, Request, Table
from leastwise.tables.text.text_table import TextTable


def _open_text(source: Source, options: ReadOptions, spool: Spool) -> Table:
    encoding = options.encoding or "utf-8"
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        try:
            with source.opened() as file:
                text = io.TextIOWrapper(file, encoding, newline="")
                source = spool.keep(text, source.name, text=True)
        except UnicodeError:
            raise undecodable(source.name, encoding) from None
    return TextTable(source, options)


def _open_gzip(source: Source, options: ReadOptions, spool: Spool) -> Table:
    try:
        with source.opened() as file, gzip.open(file) as unpacked:
            source = spool.keep(unpacked, source.name)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise DataError(
            f"{source.name} is not a whole gzip file: it is damaged or cut short ({error})."
        ) from None
    return _open_text(source, options, spool)


def _open_parquet(source: Source, options: ReadOptions, spool: Spool) -> Table:
    from leastwise.tables.files.parquet import ParquetTable

    return ParquetTable(source, options)


def _open_workbook(source: Source, options: ReadOptions, spool: Spool) -> Table:
    from leastwise.tables.files.workbook import open_workbook

    return open_workbook(source, options, spool)


# By a file's first bytes, which standard input has too. Anything else is text.
_FORMATS: dict[bytes, Callable[[Source, ReadOptions, Spool], Table]] = {
    b"\x1f\x8b": _open_gzip,
    b"PAR1\x15": _open_parquet,
    b"PK\x03\x04": _open_workbook,
    b"\xd0\xcf\x11\xe0": _open_workbook,
}


def _source(path: str, spool: Spool) -> Source:
    if path == "-":
        return spool.keep(sys.stdin.buffer, "standard input")
    if os.path.isfile(path):
        return Source.at(path, path)
    try:
        pipe = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise cannot_read(path, error) from None
    with pipe:
        return spool.keep(pipe, path)


def _open(path: str, options: ReadOptions, spool: Spool) -> Table:
    try:
        source = _source(path, spool)
        start = source.read(0, 8)
        openers = (opener for mark, opener in _FORMATS.items() if start.startswith(mark))
        named_parquet = start and path.lower().endswith(".parquet")
        return next(openers, _open_parquet if named_parquet else _open_text)(source, options, spool)
    except OSError as error:
        raise DataError(
            f"Cannot make a temporary copy of {path}: {error.strerror}. "
            "Point TMPDIR at a folder with more room."
        ) from None


class FileTable(Table):
    """The rows of several files with the same columns, one file after another."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self._spool = Spool()
        try:
            self._tables = [_open(path, options, self._spool) for path in paths]
            first = self._tables[0]
            for other in self._tables[1:]:
                _check_same_columns(first, other)
        except BaseException:
            self.close()
            raise
        self.name, self.names = first.name, first.names
        self.from_text = any(table.from_text for table in self._tables)

    def info(self, name: str) -> ColumnInfo:
        infos = (table.info(name) for table in self._tables)
        return next((info for info in infos if info.unfit != "empty"), self._tables[0].info(name))

    def prepare(self, request: Request) -> None:
        for table in self._tables:
            table.prepare(request)

    def parts(self) -> Sequence[Part]:
        return [part for table in self._tables for part in table.parts()]

    def notes(self) -> list[str]:
        notes = [note for table in self._tables for note in table.notes()]
        return notes if len(notes) <= 4 else [*notes[:3], f"and {len(notes) - 3:,} more files"]

    def realign(self) -> None:
        for table in self._tables:
            table.realign()

    def close(self) -> None:
        self._spool.close()


def _check_same_columns(first: Table, other: Table) -> None:
    for one, another in ((first, other), (other, first)):
        present = set(another.names)
        if absent := [quoted(name) for name in one.names if name not in present]:
            raise DataError(
                f"The files must have the same columns, but {another.name} lacks "
                f"{listing(absent)}, which {one.name} has."
            )
