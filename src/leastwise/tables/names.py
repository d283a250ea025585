"""Column names: cleaning them, and finding the one that a user means."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

from leastwise.errors import DataError, did_you_mean, listing, quoted
from leastwise.tables.table import Form


def tidy(text: str) -> str:
    """The text without outer spaces, and with one encoding for each accented letter (NFC)."""
    return unicodedata.normalize("NFC", text).strip()


def from_system(name: str) -> str:
    """A command-line argument or a file's name as proper text.

    Under an ASCII locale, Python hands over any other characters as escaped bytes.
    """
    return name.encode(errors="surrogateescape").decode(errors="replace")


def unnamed(position: int) -> str:
    """The name given to a file's column that has none: column1, column2 and so on."""
    return f"column{position + 1}"


def array_names(width: int) -> list[str]:
    """The names given to a bare array's columns: x0, x1 and so on."""
    return [f"x{position}" for position in range(width)]


def from_here(name: str, names: Sequence[str], count: int) -> list[str]:
    """A column's name and the next names, `count` in all, which a search will ask for next."""
    at = names.index(name) if name in names else len(names)
    return [name, *names[at + 1 : at + count]]


def header_names(cells: Sequence[str], source: str) -> list[str]:
    """Trimmed names, with one made up for each empty cell. Duplicates are refused."""
    names = [tidy(cell) or unnamed(position) for position, cell in enumerate(cells)]
    for name, count in Counter(names).items():
        if count > 1:
            places = [str(place + 1) for place, other in enumerate(names) if other == name]
            raise DataError(
                f"{source} has a duplicate column name: columns {listing(places)} are each called "
                f"{quoted(name)}. Rename all but one."
            )
    return names


class Names:
    """A table's column names, searched for the one that a user means.

    An exact match wins. Failing that, case and outer spaces are ignored where that is unambiguous.
    """

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names = names
        self.source = source
        self._exact = set(names)

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        folded: dict[str, list[str]] = {}
        for name in self.names:
            folded.setdefault(name.casefold(), []).append(name)
        return folded

    def matches(self, wanted: str) -> list[str]:
        """Every column that the name could mean."""
        for spelling in (wanted, tidy(wanted)):
            if spelling in self._exact:
                return [spelling]
        return self._folded.get(tidy(wanted).casefold(), [])

    def find(self, wanted: str) -> str:
        """The one column that the name means, or an error that lists the columns."""
        matches = self.matches(wanted)
        if len(matches) == 1:
            return matches[0]
        if matches:
            options = listing([quoted(match) for match in matches])
            raise DataError(f"{quoted(wanted)} matches {options} in {self.source}. Mind the case.")
        raise DataError(
            f"{self.source} has no column {quoted(wanted)}.{did_you_mean(wanted, self.names)} "
            f"{self._listed()}"
        )

    def _listed(self) -> str:
        return f"Its columns are {listing([quoted(name) for name in self.names[:1000]], 20)}."

    def find_all(self, wanted: str | int | Sequence[str | int] | None) -> list[str]:
        """The columns that a list of names means, or one text with commas between the names."""
        if wanted is None:
            return []
        if isinstance(wanted, int):  # a frame's columns may be named by numbers
            wanted = [wanted]
        if isinstance(wanted, str):
            pieces = [wanted] if self.matches(wanted) else wanted.split(",")
            wanted = [piece for piece in pieces if piece.strip()]
        return list(dict.fromkeys(self.find(str(name)) for name in wanted))

    def request(self, forms: Mapping[str, Form]) -> tuple[dict[str, Form], dict[str, str]]:
        """A model's columns under this table's spelling, and how to rename them back."""
        if len(absent := [quoted(name) for name in forms if not self.matches(name)]) > 1:
            raise DataError(
                f"{self.source} has no column {listing(absent, 20)}, which the model needs. "
                f"{self._listed()}"
            )
        model_names = {self.find(name): name for name in forms}
        if len(model_names) < len(forms):
            raise DataError(f"{self.source} has one column for two that differ only in case.")
        renamed = {found: name for found, name in model_names.items() if found != name}
        return {found: forms[name] for found, name in model_names.items()}, renamed
