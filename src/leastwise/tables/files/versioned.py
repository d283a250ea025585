"""Delta, Iceberg and Hudi tables, which are refused: their files also hold deleted rows."""

import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from leastwise.errors import DataError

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
