"""Files, folders and archives, of any supported format, as one table."""

import codecs
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import accumulate, pairwise
from pathlib import Path, PurePath

from msgspec import structs

from leastwise.errors import DataError, listing, quoted, shortened
from leastwise.messages import option
from leastwise.tables.files import packed
from leastwise.tables.files.feather import open_feather
from leastwise.tables.files.folders import Listing, files_of, refuse_versioned_file
from leastwise.tables.files.hive import with_partitions
from leastwise.tables.files.json_lines import open_json_lines
from leastwise.tables.files.kinds import kind_of
from leastwise.tables.files.labelled.table import READERS, open_labelled
from leastwise.tables.names import from_system
from leastwise.tables.source import Copy, Source, cannot_read, chunks_of, undecodable
from leastwise.tables.table import (
    ColumnInfo,
    Form,
    NoRowsError,
    Notation,
    Part,
    ReadOptions,
    Request,
    Table,
)
from leastwise.tables.text.text_table import TextTable
from leastwise.temporary import TemporaryFile

_STANDARD_INPUT = "standard input"
_MOST_PACKINGS = 2  # layers of compression, as in a zip archive of gzip files


def _in_utf8(source: Source, encoding: str, kept: TemporaryFile) -> Source:
    """The source in UTF-8: itself, or a temporary copy that is converted from `encoding`."""
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        return source
    try:
        with source.opened() as file:
            texts = codecs.iterdecode(chunks_of(file, source.name), encoding)
            return Copy.of(map(str.encode, texts), source.name, kept)
    except UnicodeError:
        raise undecodable(source.name, encoding) from None


def _source(path: str, kept: TemporaryFile) -> Source:
    """The source at a path. Standard input and pipes are copied, so they can be read twice."""
    if path == "-":
        return Copy.of(chunks_of(sys.stdin.buffer, _STANDARD_INPUT), _STANDARD_INPUT, kept)
    if os.path.isfile(path):
        return Source.at(path)
    try:
        pipe = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise cannot_read(path, error) from None
    with pipe:
        return Copy.of(chunks_of(pipe, path), path, kept)


class FileTable(Table):
    """The rows of several files with the same columns, one file after another."""

    def __init__(self, paths: Sequence[str], options: ReadOptions) -> None:
        self._options = options
        self._roots: list[str] = []  # the folders and archives
        self._passed_over: dict[str, str] = {}  # for each root, its files that are not tables
        self._sound_folders: set[Path] = set()  # known not to be in a versioned table
        self._infos: dict[str, ColumnInfo] = {}
        self._open_tables = ExitStack()
        self._kept = self._open_tables.enter_context(closing(TemporaryFile()))
        try:
            tables = self._open_all(paths)
            self._tables = with_partitions(tables, self._roots, options)
            first = self._tables[0]
            for other in self._tables[1:]:
                _check_same_columns(first, other)
        except BaseException:
            self.close()
            raise
        self.name = first.name
        self.names = first.names
        if len(paths) == 1 and len(tables) > 1:
            self.name = self._roots[0]
        self.case_weight = next(filter(None, (table.case_weight for table in tables)), None)
        self._short_names = _short_names(self._roots) | _short_names([t.name for t in tables])

    def _open_all(self, paths: Sequence[str]) -> list[Table]:
        """A table for each file that the paths stand for.

        An empty file in a folder or an archive is passed over, because programs that write
        partitions leave such files.
        """
        tables = []
        empty = None
        for source, kind, allowance in (each for path in paths for each in self._files(path)):
            try:
                tables.append(self._open_tables.enter_context(self._open(source, kind, allowance)))
            except NoRowsError as error:
                if not any(source.name.startswith(root) for root in self._roots):
                    raise
                empty = error
        if empty and not tables:
            raise empty
        return tables

    def _open(self, source: Source, kind: str, allowance: packed.Allowance) -> Table:
        options = self._options
        if kind == "Parquet":
            from leastwise.tables.files.parquet import ParquetTable

            if source.path:
                refuse_versioned_file(source.name, source.path, self._sound_folders)
            return ParquetTable(source, options)
        if kind == "workbook":
            from leastwise.tables.files.workbook.table import WorkbookTable

            return WorkbookTable(source, options)
        if kind == "Feather":
            return open_feather(source, options, allowance, self._kept)
        if kind in READERS:
            return open_labelled(source, options, kind, self._kept)
        source = _in_utf8(source, options.encoding or "utf-8", self._kept)
        if kind_of(source) == "JSON lines":
            return open_json_lines(source, options, self._kept)
        return TextTable(source, options)

    def _files(self, path: str) -> Iterator[tuple[Source, str, packed.Allowance]]:
        """The files that a path stands for, unpacked, each with its format and its allowance."""
        found = files_of(path)
        if os.path.isdir(path):
            self._add_root(path, found)
        for each in found.tables:
            source = _source(each, self._kept)
            allowance = packed.Allowance(source)
            for inner, kind in self._unpacked([source], allowance, _MOST_PACKINGS):
                yield inner, kind, allowance

    def _unpacked(
        self, sources: list[Source], allowance: packed.Allowance, packings: int
    ) -> Iterator[tuple[Source, str]]:
        """The plain files inside these sources, each with its format.

        `packings` is the number of layers of compression that may still be removed.
        """
        kinds = list(zip(sources, map(kind_of, sources), strict=True))
        later = sum(source.size for source, kind in kinds if kind in packed.DECOMPRESSORS)
        for source, kind in kinds:
            if kind != "zip" and kind not in packed.DECOMPRESSORS:
                yield source, kind
                continue
            if not packings:
                raise DataError(f"{source.name} is packed over and over. Unpack it first.")
            if kind == "zip":
                inner, found = packed.unzipped(source, self._kept, allowance)
                self._add_root(source.name, found)
            else:
                later -= source.size
                inner = [packed.decompressed(source, kind, self._kept, allowance, later)]
            yield from self._unpacked(inner, allowance, packings - 1)

    def _add_root(self, root: str, found: Listing) -> None:
        """A step that records a folder or an archive, and the files in it that were passed over."""
        self._roots.append(root := from_system(root))
        if found.passed_over:
            self._passed_over[root] = found.passed_over

    def short_name(self, name: str) -> str:
        return self._short_names.get(name, name)

    def info(self, name: str) -> ColumnInfo:
        """A column's description, from the first file in which the column has any values.

        Evidence that its numbers are codes, such as leading zeros, may come from any file.
        """
        if name not in self._infos:
            infos = (table.info(name) for table in self._tables)
            filled = (info for info in infos if info.unfit != "empty")
            info = next(filled, self._tables[0].info(name))
            if info.form == "number" and info.guessed and not info.code_example:
                examples = (other.code_example for other in filled if other.code_example)
                info = replace(info, code_example=next(examples, None))
            if (info.form, info.also) == ("text", "number") and info.notation:  # lists of choices
                info = next((other for other in filled if other.has_decimal_commas), info)
            if info.form == "date" and len(self._tables) > 1:
                info = _with_one_clock(name, info, self._tables)
            self._infos[name] = info
        return self._infos[name]

    def set_aside(self, name: str) -> str | None:
        reasons = {table.set_aside(name) for table in self._tables}
        return reasons.pop() if len(reasons) == 1 else None

    def glance(self, name: str) -> Form:
        return self._infos[name].form if name in self._infos else self._tables[0].glance(name)

    def prepare(self, request: Request) -> None:
        for table in self._tables:
            table.prepare(request)
        if len(self._tables) > 1:
            for name in (name for name, form in request.items() if form == "number"):
                _check_same_currency(name, self._tables)
            for name in (name for name, form in request.items() if form == "text"):
                _check_all_labelled(name, self._tables)

    def sections(self) -> list[range]:
        ends = accumulate((len(table.parts()) for table in self._tables), initial=0)
        return [range(start, stop) for start, stop in pairwise(ends)]

    def parts(self) -> Sequence[Part]:
        return [part for table in self._tables for part in table.parts()]

    def notes(self) -> list[str]:
        read = [(table.name, table.how_read()) for table in self._tables]
        notes = [f"{self.short_name(name)}: " + how for name, how in read]
        if len(read) > 2 and len({how for _, how in read}) == 1:
            notes = [f"{len(read):,} files: " + read[0][1]]
        elif len(notes) > 4:
            notes[3:] = [f"and {len(notes) - 3:,} more files"]
        for root, others in self._passed_over.items():
            notes.append(f"{self.short_name(root)}: passed over {others}")
        return notes

    def realign(self) -> None:
        for table in self._tables:
            table.realign()

    def close(self) -> None:
        self._open_tables.close()


def _with_one_clock(name: str, info: ColumnInfo, tables: list[Table]) -> ColumnInfo:
    """A date column's description, with a time zone only if all the files agree on one.

    Otherwise each file's times are taken on that file's clock.
    """
    infos = [(table.name, table.info(name)) for table in tables]
    files = {each.clock: source for source, each in infos}
    if "UTC" in files and "local" in files:
        clocks = f"in UTC in {files['UTC']}, and in local time in {files['local']}"
        info = replace(info, mixed_clocks=clocks)
    if len({(each.notation or Notation()).zone for _, each in infos}) == 1:
        return info
    return replace(info, notation=structs.replace(info.notation or Notation(), zone=""))


def _short_names(paths: list[str]) -> dict[str, str]:
    """Each path's last part, with only as many folders as it takes to tell the paths apart."""
    parts = {path: PurePath(path).parts for path in paths}
    depth = 1
    while len({each[-depth:] for each in parts.values()}) < len(set(parts.values())):
        depth += 1
    return {path: "/".join(each[-depth:]) or path for path, each in parts.items()}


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


def _check_all_labelled(name: str, tables: list[Table]) -> None:
    """A check that a column with value labels in one file does not lack them in another."""
    infos = [(table.name, table.info(name)) for table in tables]
    labelled = [
        (source, info.order) for source, info in infos if info.order and info.also == "number"
    ]
    if not labelled:
        return
    first, labels = labelled[0]
    for source, info in infos:
        if info.lacks_labels(labels):
            raise DataError(
                f"Column {quoted(name)} has labels in {first} that it lacks in {source}. Label "
                "them alike, or use the numbers with "
                + option("numeric", shortened(name), quoted=True)
                + "."
            )
