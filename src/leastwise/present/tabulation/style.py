"""The user's choices for a table of models, checked."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from leastwise.checks import check_number
from leastwise.errors import UsageError, quoted
from leastwise.messages import option
from leastwise.present.text import number, share

_OUTSIDE_BRACKETS = r"(?![^(\[]*[)\]])"


class Style(NamedTuple):
    """The terms to show, and the way to write their figures."""

    keep: str | Sequence[str] | None = None  # a column stands for all its terms; None shows all
    ratios: bool = False
    labels: Mapping[str, str] = {}
    digits: int | None = None  # decimal places; None gives at least three significant digits
    stars: tuple[float, ...] = (0.05, 0.01, 0.001)  # the p-values for one star, two, and so on

    @classmethod
    def of(cls, **given: Any) -> "Style":
        """The style of these keywords. Labels and stars may be written as on the command line."""
        given = {name: value for name, value in given.items() if value is not None}
        if "digits" in given:
            check_number("digits", given["digits"], 0, 12, kind="whole")
        if "stars" in given:
            given["stars"] = _levels(given["stars"])
        if "labels" in given:
            given["labels"] = _labels(given["labels"])
        return cls(**given)

    def stars_for(self, p_value: float | None) -> str:
        """The stars of a p-value."""
        return "*" * sum(p_value is not None and p_value < level for level in self.stars)

    def figure(self, value: float) -> str:
        """An estimate, with any trailing zeros."""
        size = abs(value)
        if self.digits is not None and size < 1e12:
            return f"{value:,.{self.digits}f}"
        if not 1e-6 <= size < 1e9:
            return number(value, 3)
        return f"{value:,.{max(2 + (size >= 1) - math.floor(math.log10(size)), 0)}f}"

    def share(self, value: float | None) -> str:
        """A figure such as R², or nothing if it is undefined."""
        if value is None:
            return ""
        return share(value) if self.digits is None else f"{value:.{max(self.digits, 2)}f}"


def _levels(given: Any) -> tuple[float, ...]:
    if isinstance(given, str):
        given = [] if given.strip().lower() in ("", "none") else given.split(",")
    try:
        levels = set(map(float, [given] if isinstance(given, float) else given or ()))
    except (TypeError, ValueError):
        levels = {math.nan}
    if not all(0 < level < 1 for level in levels):
        raise UsageError(option("stars") + " takes p-values, such as 0.1,0.05,0.01, or none.")
    return tuple(sorted(levels, reverse=True))


def _labels(given: Any) -> dict[str, str]:
    """Labels from a mapping, or from texts such as 'a=A,b=B', in which a label may hold commas."""
    if isinstance(given, Mapping):
        return {str(name): str(label) for name, label in given.items()}
    labels = {}
    name = None
    for text in given if isinstance(given, list | tuple) else [given]:
        for piece in re.split(f",{_OUTSIDE_BRACKETS}", str(text)):
            if len(sides := re.split(f"={_OUTSIDE_BRACKETS}", piece, maxsplit=1)) == 2:
                labels[name := sides[0].strip()] = sides[1].strip()
            elif name is None:
                raise UsageError(option("labels") + f" takes name=Label, and not {quoted(piece)}.")
            else:
                labels[name] += f",{piece}"
        name = None
    return labels
