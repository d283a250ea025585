"""Checks of the options that say how a file is read."""

import codecs
from collections.abc import Iterable, Sequence

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.messages import option
from leastwise.tables.table import ReadOptions

_SEPARATOR_WORDS = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "whitespace": " ",
    "\\s+": " ",
    "comma": ",",
    "semicolon": ";",
}


def read_options(
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    na_values: str | Sequence[object] | None = None,
    skip_rows: int | None = None,
    header: bool = True,
    encoding: str | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
) -> ReadOptions:
    """The user's reading options, checked, with words such as 'tab' turned into characters."""
    separator = _SEPARATOR_WORDS.get(separator or "", separator)
    thousands = _SEPARATOR_WORDS.get(thousands or "", thousands)
    if separator is not None and not (
        len(separator) == 1 and separator.isascii() and separator not in '"\r\n\0'
    ):
        raise UsageError(
            option("separator") + " must be one ASCII character, or 'tab' or 'whitespace'."
        )
    if decimal not in (None, ".", ","):
        raise UsageError(option("decimal") + " must be '.' or ','.")
    if thousands not in (None, "", ".", ",", " ", "'", "’", "_") or decimal == (thousands or 0):
        raise UsageError(
            option("thousands") + " must be one of , . ' _ or a space, and not the decimal mark."
        )
    check_number("skip_rows", skip_rows, 0, 10**7, kind="whole")
    try:
        "".encode(codecs.lookup(encoding or "utf-8").name)
    except LookupError:
        raise UsageError(
            option("encoding", encoding or "", quoted=True)
            + " is not known. Common ones are cp1252, gbk and utf-16."
        ) from None
    if na_values is not None:
        several = isinstance(na_values, Iterable) and not isinstance(na_values, str)
        cells = na_values if several else str(na_values).split(",")
        na_values = [str(cell).strip() for cell in cells]
    markers = None if na_values is None else tuple(map(str, na_values))
    return ReadOptions(
        separator=separator,
        decimal=decimal,
        thousands=thousands,
        na_values=markers,
        skip_rows=skip_rows,
        header=header,
        encoding=encoding,
        sheet=sheet,
        date_format=date_format,
    )
