"""The choice of which files in a folder or an archive are its tables, and of their order.

Versioned tables (Delta, Iceberg and Hudi) are refused. Their files also hold deleted rows, which
only the table's log tells from the current ones.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import NamedTuple

from leastwise.errors import DataError, listing
from leastwise.tables.source import cannot_read

_PACKED = (".gz", ".bz2", ".xz", ".zst")
_TABLES = (
    *(".csv", ".tsv", ".parquet", ".pq", ".feather", ".arrow", ".jsonl", ".ndjson"),
    *(".xlsx", ".xls", ".ods", ".dta", ".sav", ".zsav", ".sas7bdat", ".xpt", ".zip"),
)
_PERHAPS_TABLES = ("", ".txt", ".dat", ".data", ".json")  # used only if no file has a surer ending
# The folders in which versioned tables keep their logs.
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
# Iceberg's log is in the folder `metadata`, as v3.metadata.json or 00003-<uuid>.metadata.json.
_ICEBERG_VERSION = re.compile(r"(?:v\d+|\d{5,}-[-\w]+)(?:\.gz)?\.metadata\.json(?:\.gz)?")


class Listing(NamedTuple):
    """The paths of the tables in a folder or an archive, and a phrase naming the other files."""

    tables: list[str]
    passed_over: str = ""


def is_named_as_table(path: str) -> bool:
    """Whether a path has the ending of a table format or of a compressed file."""
    return _ending(path) in _TABLES or path.lower().endswith(_PACKED)


def files_of(path: str) -> Listing:
    """The files that a path stands for: the path itself, or a folder's tables at any depth."""
    if not os.path.isdir(path):
        return Listing([path])
    found = _list_folder(path)
    return found._replace(tables=[os.path.join(path, each) for each in found.tables])


def _list_folder(folder: str) -> Listing:

    def refuse(error: OSError) -> None:
        raise cannot_read(error.filename, error)

    paths = []
    seen = set[str]()

    def is_new(at: str, name: str) -> bool:
        """Whether a path leads somewhere not yet seen. A link such as `latest` repeats rows."""
        known = len(seen)
        seen.add(str(Path(at, name)) if _is_hidden(name) else os.path.realpath(Path(at, name)))
        return len(seen) > known

    is_new(folder, "")
    for at, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(at, name)]
        paths += [os.path.relpath(Path(at, n), folder) for n in sorted(names) if is_new(at, n)]
    return choose_tables(folder, paths)


def choose_tables(name: str, paths: list[str]) -> Listing:
    """The tables among the paths of the folder or archive called `name`, in natural order.

    Hidden files and markers such as _SUCCESS are not data, and are not listed as passed over.
    """
    refuse_versioned_listing(name, paths)
    paths = sorted((path for path in paths if not _is_hidden(path)), key=_natural_key)
    tables = [path for path in paths if _ending(path) in _TABLES]
    tables = tables or [path for path in paths if _ending(path) in _PERHAPS_TABLES]
    others = listing(sorted(set(paths).difference(tables)), 3)
    if not tables:
        raise DataError(f"{name} holds no table{f', only {others}' if others else ''}.")
    _refuse_copies(name, tables)
    return Listing(tables, others)


def _refuse_copies(name: str, tables: list[str]) -> None:
    """A check that no table is present twice, as with sales.csv beside sales.parquet."""
    by_stem: dict[str, str] = {}
    for path in tables:
        stem = path[: path.lower().rindex(_ending(path))]
        if by_stem.get(stem) == path:
            raise DataError(
                f"{name} has {tables.count(path)} members called {path}, which may be pieces of "
                "one table or versions of it. Write each under a name of its own."
            )
        if (other := by_stem.setdefault(stem, path)) != path:
            raise DataError(
                f"{name} holds {other} and {path}, which may be one table whose rows would count "
                "twice. Name the files to use, in place of the whole."
            )


def _is_hidden(path: str) -> bool:
    return any(
        part.startswith((".", "_", "~$")) and "=" not in part for part in PurePath(path).parts
    )


def _ending(path: str) -> str:
    """A path's ending in lower case, ignoring compression: ".csv" for sales.csv.gz."""
    stem, ending = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if ending in _PACKED else ending


def _natural_key(path: str) -> list[str | int]:
    """A sort key that compares digits as numbers, so that part-2 comes before part-10."""
    pieces = re.split("([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


def _versioned_kind(path: PurePath) -> str | None:
    """The kind of versioned table whose log holds this path, with its article, or None."""
    if path.parent.name == "metadata" and _ICEBERG_VERSION.fullmatch(path.name):
        return "an Iceberg"
    return next((_LOGS[part] for part in path.parts if part in _LOGS), None)


def _refuse_versioned(subject: str, paths: Iterable[str]) -> None:
    for kind in filter(None, (_versioned_kind(PurePath(path)) for path in paths)):
        raise DataError(
            f"{subject} {kind} table, whose files also hold rows that were deleted. Open that "
            "table with a library that reads its log, and give the frame to leastwise.fit."
        )


def refuse_versioned_listing(name: str, paths: list[str]) -> None:
    """A check that none of the paths in a folder or an archive is in a versioned table's log."""
    _refuse_versioned(f"{name} is", paths)


def refuse_versioned_file(name: str, path: str, seen: set[Path]) -> None:
    """A check that a Parquet file is not anywhere below the folder of a versioned table.

    `seen` holds the folders that have been checked already, and is added to.
    """
    for folder in Path(path).resolve().parents:
        if folder in seen:
            return
        seen.add(folder)
        logs = [log for log in _LOGS if os.path.isdir(folder / log)]
        _, _, versions = next(os.walk(folder / "metadata"), ("", [], []))
        logs += [f"metadata/{each}" for each in versions]
        _refuse_versioned(f"{name} is part of {folder}, which is", logs)
