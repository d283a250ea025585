"""Opens one or several files, of any supported format, as one table."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from leastwise.errors import DataError, listing, quoted
from leastwise.tables.files.hive import with_partitions
from leastwise.tables.source import Source, Spool, cannot_read, undecodable
from leastwise.tables.table import ColumnInfo, Part, ReadOptions, Request, Table
from leastwise.tables.text.text_table import TextTable

_CONVERT, _UNPACK = "Save its table as CSV or Parquet.", "Unpack it first."
# Binary formats by their first bytes, so that none is taken for text in some other encoding.
_NOT_TABLES = {
    b"<stata_dta>": ("a Stata file", _CONVERT),
    **{
        bytes([version, order, 1, 0]): ("a Stata file", _CONVERT)
        for version in range(104, 116)
        for order in (1, 2)
    },
    b"$FL2@": ("an SPSS file", _CONVERT),
    b"$FL3@": ("an SPSS file", _CONVERT),
    bytes(12) + b"\xc2\xea\x81\x60": ("a SAS file", _CONVERT),
    b"HEADER RECORD*******": ("a SAS transport file", _CONVERT),
    b"ARROW1\0": ("a Feather file", _CONVERT),
    b"FEA1\0": ("a Feather file", _CONVERT),
    b"SQLite format 3\0": ("an SQLite database", _CONVERT),
    b"X\n\0\0\0": ("an R data file", _CONVERT),
    b"RDX2\n": ("an R data file", _CONVERT),
    b"RDX3\n": ("an R data file", _CONVERT),
    b"\x89HDF": ("an HDF5 file", _CONVERT),
    b"\x93NUMPY": ("a NumPy file", _CONVERT),
    b"%PDF-": ("a PDF document", _CONVERT),
    b"\x28\xb5\x2f\xfd": ("packed with zstd", _UNPACK),
    b"\xfd7zXZ\0": ("packed with xz", _UNPACK),
    b"BZh91AY&SY": ("packed with bzip2", _UNPACK),
    b"7z\xbc\xaf": ("packed with 7-Zip", _UNPACK),
}


def _open_text(source: Source, options: ReadOptions, spool: Spool) -> Table:
    start, encoding = source.read(0, 32), options.encoding or "utf-8"
    for mark, (kind, remedy) in _NOT_TABLES.items():
        if start.startswith(mark):
            raise DataError(f"{source.name} is {kind}, which leastwise does not read. {remedy}")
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
    from leastwise.tables.files.workbook import WorkbookTable

    return WorkbookTable(source, options)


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
            tables = [_open(path, options, self._spool) for path in paths]
            self._tables = with_partitions(paths, tables, options)
            first = self._tables[0]
            for other in self._tables[1:]:
                _check_same_columns(first, other)
        except BaseException:
            self.close()
            raise
        self.name, self.names = first.name, first.names

    def info(self, name: str) -> ColumnInfo:
        infos = (table.info(name) for table in self._tables)
        return next((info for info in infos if info.unfit != "empty"), self._tables[0].info(name))

    def prepare(self, request: Request) -> None:
        for table in self._tables:
            table.prepare(request)
        if len(self._tables) > 1:
            for name in (name for name, form in request.items() if form == "number"):
                _check_same_currency(name, self._tables)

    def sections(self) -> list[range]:
        ends = accumulate((len(table.parts()) for table in self._tables), initial=0)
        return [range(start, stop) for start, stop in pairwise(ends)]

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


def _check_same_currency(name: str, tables: list[Table]) -> None:
    notations = ((table.name, table.info(name).notation) for table in tables)
    files = {each.currency: source for source, each in notations if each and each.currency}
    if len(files) > 1:
        where = listing([f"{sign} in {source}" for sign, source in files.items()])
        raise DataError(f"Column {quoted(name)} holds {where}. Convert it to one currency.")
