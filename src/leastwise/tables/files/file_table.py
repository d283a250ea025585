"""Opens files, folders and archives, of any supported format, as one table."""

import codecs
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import accumulate, pairwise

from leastwise.errors import DataError, listing, quoted
from leastwise.tables.files import packed
from leastwise.tables.files.feather import open_feather
from leastwise.tables.files.folders import Listing, list_folder
from leastwise.tables.files.hive import with_partitions
from leastwise.tables.files.json_lines import open_json_lines
from leastwise.tables.files.kinds import kind_of
from leastwise.tables.files.labelled import READERS, open_labelled
from leastwise.tables.names import from_system
from leastwise.tables.source import Source, Spool, cannot_read, no_room, undecodable
from leastwise.tables.table import ColumnInfo, NoRowsError, Part, ReadOptions, Request, Table
from leastwise.tables.text.text_table import TextTable

_MOST_PACKINGS = 2  # as for a zip of gzip files


def _open(source: Source, kind: str, options: ReadOptions, spool: Spool) -> Table:
    if kind == "Parquet":
        from leastwise.tables.files.parquet import ParquetTable

        return ParquetTable(source, options)
    if kind == "workbook":
        from leastwise.tables.files.workbook import WorkbookTable

        return WorkbookTable(source, options)
    if kind == "Feather":
        return open_feather(source, options)
    if kind in READERS:
        return open_labelled(source, options, kind)
    source = _in_utf8(source, options.encoding or "utf-8", spool)
    return (open_json_lines if kind_of(source) == "JSON lines" else TextTable)(source, options)


def _in_utf8(source: Source, encoding: str, spool: Spool) -> Source:
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return source
    try:
        with source.opened() as file:
            text = io.TextIOWrapper(file, encoding, newline="")
            return spool.keep(text, source.name, text=True)
    except UnicodeError:
        raise undecodable(source.name, encoding) from None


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


class FileTable(Table):
    """The rows of several files with the same columns, one file after another."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self._spool, self._passed_over, self._roots = Spool(), list[str](), list[str]()
        self._open_tables, self._infos = ExitStack(), dict[str, ColumnInfo]()
        self._open_tables.enter_context(closing(self._spool))
        try:
            tables = self._open_all(paths, options)
            self._tables = with_partitions(tables, self._roots, options)
            first = self._tables[0]
            for other in self._tables[1:]:
                _check_same_columns(first, other)
        except BaseException:
            self.close()
            raise
        self.name, self.names = first.name, first.names
        if len(paths) == 1 and len(tables) > 1:
            self.name = self._roots[0]

    def _open_all(self, paths: Sequence[str], options: ReadOptions) -> list[Table]:
        """A writer of partitions leaves empty files, which are passed over in a folder."""
        tables, empty = [], None
        for path in paths:
            try:
                for source, kind in self._files(path):
                    try:
                        table = _open(source, kind, options, self._spool)
                        tables.append(self._open_tables.enter_context(table))
                    except NoRowsError as error:
                        if not any(source.name.startswith(root) for root in self._roots):
                            raise
                        empty = error
            except OSError as error:
                raise no_room(path, error) from None
        if empty and not tables:
            raise empty
        return tables

    def _files(self, path: str) -> Iterator[tuple[Source, str]]:
        """The files that a path stands for, unpacked, each with its format."""
        paths = [path]
        if os.path.isdir(path):
            paths = [os.path.join(path, each) for each in self._noted(path, list_folder(path))]
        for each in paths:
            yield from self._unpacked(_source(each, self._spool), _MOST_PACKINGS)

    def _unpacked(self, source: Source, packings: int) -> Iterator[tuple[Source, str]]:
        kind = kind_of(source)
        if kind != "zip" and kind not in packed.DECOMPRESSORS:
            yield source, kind
            return
        if not packings:
            raise DataError(f"{source.name} is packed over and over. Unpack it first.")
        if kind == "zip":
            inner, found = packed.unzipped(source, self._spool)
            self._noted(source.name, found)
        else:
            inner = [packed.decompressed(source, kind, self._spool)]
        for each in inner:
            yield from self._unpacked(each, packings - 1)

    def _noted(self, root: str, found: Listing) -> list[str]:
        self._roots.append(from_system(root))
        self._passed_over += filter(None, [found.note])
        return found.tables

    def info(self, name: str) -> ColumnInfo:
        """The first file with any values decides, but codes show their zeros in any file."""
        if name not in self._infos:
            infos = (table.info(name) for table in self._tables)
            filled = (info for info in infos if info.unfit != "empty")
            info = next(filled, self._tables[0].info(name))
            if info.form == "number" and info.guessed and not info.code_example:
                examples = (other.code_example for other in filled if other.code_example)
                info = replace(info, code_example=next(examples, None))
            self._infos[name] = info
        return self._infos[name]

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
        kinds = {n.removeprefix(f"{t.name}: ") for t in self._tables for n in t.notes()}
        if len(notes) > 2 and len(kinds) == 1:
            notes = [f"{len(self._tables):,} files: {kinds.pop()}"]
        elif len(notes) > 4:
            notes[3:] = [f"and {len(notes) - 3:,} more files"]
        return notes + self._passed_over

    def realign(self) -> None:
        for table in self._tables:
            table.realign()

    def close(self) -> None:
        self._open_tables.close()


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
