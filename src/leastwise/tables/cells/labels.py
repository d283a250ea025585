"""One spelling for each level of a category."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.errors import quoted
from leastwise.tables.buffers import from_numpy, from_strings, to_numpy
from leastwise.tables.cells.formats import Markers
from leastwise.tables.cells.numerals import MISSING, is_plain
from leastwise.tables.names import tidy
from leastwise.tables.table import Array, Block, Form, Labels

JOINT = "\x1f"  # the unit separator, which no level is taken to hold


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


def as_typed(values: Any) -> Any:
    """Arrow values with each float32 as it was typed: 0.1, and not 0.10000000149."""
    if values.type not in (pa.float32(), pa.float16()):
        return values
    return from_numpy(to_numpy(values, np.nan).astype(str).astype(np.float64))


def labels_of(
    codes: Array, values: Any, form: Form, markers: Markers, decimal: str = "."
) -> Labels:
    """Labels from codes into an Arrow array of raw values, merging those that are spelt alike."""
    if len(values) > len(codes):  # a block of a frame's category has only some of its levels
        used, codes = np.unique(np.append(codes, np.int32(-1)), return_inverse=True)
        values = values.take(from_numpy(used[1:]))
        codes = codes[:-1] - 1
    names = _level_names(values, form, decimal)
    gaps = markers.in_text if form == "text" else (*markers.in_text, *MISSING)
    present = np.flatnonzero(~to_numpy(pc.is_in(names, value_set=_as_arrow(gaps)), True))
    merged = names.take(from_numpy(present)).dictionary_encode()
    if len(merged.dictionary) == len(names):  # no level is merged or missing
        return Labels(codes.astype(np.int32, copy=False), merged.dictionary)
    recoded = np.full(len(names) + 1, -1, np.int32)
    recoded[present] = to_numpy(merged.indices, -1)
    return Labels(recoded.take(codes), merged.dictionary)


_as_arrow = lru_cache(maxsize=16)(from_strings)


def _level_names(values: Any, form: Form, decimal: str) -> Any:
    """The `level_name` of each value. Only values that may need respelling go through Python."""
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values, np.nan)
        if np.all((np.abs(numbers) < 2**53) & (numbers == np.round(numbers))):
            values = from_numpy(numbers.astype(np.int64))
    if pa.types.is_integer(values.type) and not values.null_count:
        return values.cast(pa.string())
    if values.type == pa.large_string():
        values = values.cast(pa.string())
    odd = np.ones(len(values), bool)
    if values.type == pa.string() and form != "boolean":
        plain = r"^[!-~]([ -~]*[!-~])?$" if form == "text" else r"^-?[0-9]+$"
        if not (odd := ~to_numpy(pc.match_substring_regex(values, plain), False)).any():
            return values
    raw = values.take(from_numpy(np.flatnonzero(odd))).to_pylist()
    spelt = from_strings(["" if each is None else level_name(each, form, decimal) for each in raw])
    if odd.all():
        return spelt
    places = np.where(odd, len(values) + np.cumsum(odd) - 1, np.arange(len(values)))
    return pa.concat_arrays([values, spelt]).take(from_numpy(places))


def zero_padded(labels: Labels, width: int) -> Labels:
    """Labels with the zeros back that codes lost as numbers: at a width of 5, 1810 is 01810."""
    names = labels.dictionary
    padded = pc.if_else(pc.ascii_is_decimal(names), pc.utf8_lpad(names, width, "0"), names)
    merged = padded.dictionary_encode()
    recoded = np.append(to_numpy(merged.indices, -1), np.int32(-1)).astype(np.int32)
    return Labels(recoded.take(labels.codes), merged.dictionary)


def labels_of_numbers(values: Array) -> Labels:
    """Labels with each distinct number as a level."""
    distinct, codes = np.unique(values, return_inverse=True)
    return labels_of(codes, as_typed(from_numpy(distinct)), "code", Markers((), ("",)))


def labels_in(block: Block, name: str) -> Labels:
    """A column as levels, also where a formula uses it as numbers too."""
    column = block.columns.get(name)
    if isinstance(column, Labels):
        return column
    return labels_of_numbers(block.numbers(name).astype(block.float_types.get(name, np.float64)))


def crossed_labels(block: Block, names: Sequence[str]) -> Labels:
    """The combinations of several columns' levels, each named by its levels joined with `JOINT`."""
    labels = labels_in(block, names[0])
    for other in (labels_in(block, name) for name in names[1:]):
        count = len(other.dictionary)
        known = (labels.codes >= 0) & (other.codes >= 0)
        pairs = from_numpy(labels.codes.astype(np.int64) * count + other.codes, valid=known)
        pairs = pairs.dictionary_encode()
        left, right = map(from_numpy, np.divmod(to_numpy(pairs.dictionary, 0), max(count, 1)))
        parts = labels.dictionary.take(left), other.dictionary.take(right)
        joined = pc.binary_join_element_wise(*parts, _as_arrow((JOINT,))[0])
        labels = Labels(to_numpy(pairs.indices, -1), joined)
    return labels


def look_alikes(levels: Sequence[str]) -> list[str]:
    """Each set of levels that differ only in case, width or end punctuation, written out."""
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(_gist(level), []).append(quoted(level))
    return [" / ".join(each) for each in spellings.values() if len(each) > 1]


def _gist(level: str) -> str:
    """A level without case, width, end punctuation or leading zeros, to find its look-alikes."""
    if level.isdecimal():
        return level.lstrip("0")  # as when one of the files has been through a spreadsheet
    letters = (char for char in unicodedata.normalize("NFKC", level) if char.isprintable())
    return " ".join("".join(letters).casefold().rstrip(".,;").split())
