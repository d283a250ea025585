"""One spelling for each level of a category."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime

import numpy as np

from leastwise.errors import quoted
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.numerals import is_missing, is_plain
from leastwise.tables.names import tidy
from leastwise.tables.table import Array, Block, Form, Labels


def level_name(value: object, form: Form, decimal: str = ".") -> str:
    """A value as a level, spelt the same from a file as from a frame."""
    if form == "text" and isinstance(value, str):
        return tidy(value)
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return "" if value != value else _number_name(float(value))
    text = tidy(str(value))
    if isinstance(value, datetime):
        return text.removesuffix(" 00:00:00")  # as a file spells a day
    if form == "boolean" and text.casefold() in ("true", "false"):
        return text.casefold()
    if form == "key":
        return re.sub(r"^(-?[0-9]+)[.,]0*$", r"\1", text)
    if form == "code" and not re.fullmatch(r"-?[0-9]+", text):  # long or zero-led codes stay whole
        number = text.replace(decimal or ",", ".")
        return _number_name(float(number)) if is_plain(number) else text
    return text


def _number_name(number: float) -> str:
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)


def labels_of(
    codes: Array, values: Sequence[object], form: Form, markers: Markers, decimal: str = "."
) -> Labels:
    """Labels from codes into raw values, merging the values that are spelt alike."""
    missing = set(markers.in_text)
    names: dict[str, int] = {}
    recoded = []
    for value in values:
        name = "" if value is None else level_name(value, form, decimal)
        absent = name in missing or (form != "text" and is_missing(name))
        recoded.append(-1 if absent else names.setdefault(name, len(names)))
    return Labels(np.array([*recoded, -1], dtype=np.int32)[codes], list(names))


def labels_of_numbers(values: Array) -> Labels:
    """Each distinct number as a level."""
    distinct, codes = np.unique(values, return_inverse=True)
    return labels_of(codes, distinct.tolist(), "code", Markers((), ("",)))


def labels_in(block: Block, name: str) -> Labels:
    """A column as levels, also where a formula uses it as numbers too."""
    column = block.columns.get(name)
    return column if isinstance(column, Labels) else labels_of_numbers(block.numbers(name))


def look_alikes(levels: Sequence[str]) -> list[str]:
    """Each set of levels that differ only in case, width or end punctuation, written out."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(_gist(level), []).append(quoted(level))
    return [" / ".join(each) for each in spellings.values() if len(each) > 1]


def _gist(level: str) -> str:
    letters = (char for char in unicodedata.normalize("NFKC", level) if char.isprintable())
    return " ".join("".join(letters).casefold().rstrip(".,;").split())
