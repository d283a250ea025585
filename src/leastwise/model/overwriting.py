"""Checks that no output replaces an input, or a model with rows that the new one lacks."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from leastwise.errors import DataError
from leastwise.model import file
from leastwise.model.atomic import locked, replacing
from leastwise.tables.files.folders import files_of


def is_same_file(path: str, other: str) -> bool:
    """Whether two paths lead to one ordinary file. `other` may be "-", for standard input."""
    if other == "-":
        return is_open_as(path, 0)
    if os.path.exists(path) and os.path.exists(other):
        return os.path.isfile(path) and os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def is_open_as(path: str, descriptor: int) -> bool:
    """Whether a standard stream was redirected to or from this ordinary file."""
    try:
        return os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor))
    except OSError:
        return False


def input_files(inputs: Iterable[str]) -> Iterator[str]:
    """The files that these paths stand for. A folder that cannot be read stands for none."""
    for path in inputs:
        with suppress(DataError):
            yield from files_of(path).tables


def check_no_input(path: str, inputs: Iterable[str]) -> None:
    """A check that an output is not an input: by any name or link, or inside an input folder."""
    files = input_files(inputs) if os.path.exists(path) else inputs
    if any(is_same_file(path, other) for other in files):
        raise DataError(f"The output {path} is also an input. Choose another name for it.")


def absolute_paths(data: object) -> tuple[str, ...]:
    """The paths among what a caller gave as data."""
    given = data if isinstance(data, list | tuple) else [data]
    if not given or not isinstance(given[0], str | os.PathLike):
        return ()
    return tuple(os.path.abspath(each) for each in given if isinstance(each, str | os.PathLike))


@dataclass
class Origin:
    """The files that a model in memory came from. None of this is ever saved."""

    inputs: tuple[str, ...] = ()  # the tables that it was fitted to, or last updated with
    earlier: "Origin | None" = None  # the origin of the model that this one updates
    # For each real path that this model was loaded from or saved to, a hash of the file.
    versions: dict[str, bytes] = field(default_factory=dict)

    def _lineage(self) -> Iterator["Origin"]:
        origin: Origin | None = self
        while origin is not None:
            yield origin
            origin = origin.earlier

    def tables(self) -> list[str]:
        """The paths of all the tables that the model was fitted to or updated with."""
        return [path for origin in self._lineage() for path in origin.inputs]

    def note(self, path: str, content: bytes) -> None:
        """A step that records that the file at `path` holds this model, with this content."""
        self.versions[os.path.realpath(path)] = hashlib.sha256(content).digest()

    def save(self, path: str, content: bytes) -> None:
        """A step that writes the model, unless that would lose an input or another update."""
        check_no_input(path, self.tables())
        with locked(path):
            self.check_no_later_version(path)
            with replacing(path) as output:
                output.write(content)
        self.note(path, content)

    def check_no_later_version(self, path: str) -> None:
        """A check that an update does not replace a file changed since it held an earlier model."""
        if self.earlier is None or not os.path.isfile(path):
            return
        real = os.path.realpath(path)
        known = {origin.versions[real] for origin in self._lineage() if real in origin.versions}
        if known and hashlib.sha256(file.content_of(path)).digest() not in known:
            raise DataError(
                f"{path} has changed since this model was read from it or saved to it, perhaps by "
                "another update, whose rows would be lost. Load it and update it again, or save "
                "this model under another name."
            )
