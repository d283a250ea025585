"""Which files of a folder or an archive are its tables, and in what order.

Delta, Iceberg and Hudi tables, which are refused: their files also hold deleted rows.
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
_PERHAPS_TABLES = ("", ".txt", ".dat", ".data", ".json")  # if there is nothing better


class Listing(NamedTuple):
    """The paths of the tables, and in words, the other files."""

    tables: list[str]
    passed_over: str = ""


def is_named_as_table(path: str) -> bool:
    """Whether a name ends as those of tables do."""
    return _ending(path) in _TABLES or path.lower().endswith(_PACKED)


def files_of(path: str) -> Listing:
    """The path itself or, of a folder, its tables at any depth."""
    if not os.path.isdir(path):
        return Listing([path])
    found = _list_folder(path)
    return found._replace(tables=[os.path.join(path, each) for each in found.tables])


def _list_folder(folder: str) -> Listing:

    def refuse(error: OSError) -> None:
        raise cannot_read(error.filename, error)

    paths, seen = [], set[str]()

    def is_new(at: str, name: str) -> bool:
        """A link such as `latest` would give the same rows again."""
        known = len(seen)
        seen.add(str(Path(at, name)) if _is_hidden(name) else os.path.realpath(Path(at, name)))
        return len(seen) > known

    is_new(folder, "")
    for at, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in sorted(folders) if is_new(at, name)]
        paths += [os.path.relpath(Path(at, n), folder) for n in sorted(names) if is_new(at, n)]
    return choose_tables(folder, paths)


def choose_tables(name: str, paths: list[str]) -> Listing:
    """Hidden files, and a writer's own such as _SUCCESS, are no data and get no mention."""
    refuse_versioned_listing(name, paths)
    paths = sorted((path for path in paths if not _is_hidden(path)), key=_natural)
    tables = [path for path in paths if _ending(path) in _TABLES]
    tables = tables or [path for path in paths if _ending(path) in _PERHAPS_TABLES]
    others = listing(sorted(set(paths).difference(tables)), 3)
    if not tables:
        raise DataError(f"{name} holds no table{f', only {others}' if others else ''}.")
    _refuse_copies(name, tables)
    return Listing(tables, others)


def _refuse_copies(name: str, tables: list[str]) -> None:
    """Such as sales.csv beside sales.parquet."""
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
    stem, ending = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if ending in _PACKED else ending


def _natural(path: str) -> list[str | int]:
    """part-2 comes before part-10."""
    pieces = re.split("([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]


_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi"}
# In the folder `metadata`, as v3.metadata.json or 00003-<uuid>.metadata.json.
_ICEBERG_VERSION = re.compile(r"(?:v\d+|\d{5,}-[-\w]+)(?:\.gz)?\.metadata\.json(?:\.gz)?")


def _kind(path: PurePath) -> str | None:
    """The kind of table whose log this path is in."""
    if path.parent.name == "metadata" and _ICEBERG_VERSION.fullmatch(path.name):
        return "an Iceberg"
    return next((_LOGS[part] for part in path.parts if part in _LOGS), None)


def _refuse(subject: str, paths: Iterable[str]) -> None:
    for kind in filter(None, (_kind(PurePath(path)) for path in paths)):
        raise DataError(
            f"{subject} {kind} table, whose files also hold rows that were deleted. Open that "
            "table with a library that reads its log, and give the frame to leastwise.fit."
        )


def refuse_versioned_listing(name: str, paths: list[str]) -> None:
    """Refuse a folder or an archive that holds such a table's log, among these paths."""
    _refuse(f"{name} is", paths)


def refuse_versioned_file(name: str, path: str, seen: set[Path]) -> None:
    """Refuse a Parquet file anywhere below such a table. `seen` has the folders found sound."""
    for folder in Path(path).resolve().parents:
        if folder in seen:
            return
        seen.add(folder)
        logs = [log for log in _LOGS if os.path.isdir(folder / log)]
        _, _, versions = next(os.walk(folder / "metadata"), ("", [], []))
        logs += [f"metadata/{each}" for each in versions]
        _refuse(f"{name} is part of {folder}, which is", logs)
