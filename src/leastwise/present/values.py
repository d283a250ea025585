"""The values that name a group, a unit or a period, in the types that a user would write."""

from datetime import UTC, time
from typing import Any

from leastwise.design.periods import as_moment
from leastwise.tables.cells.labels import level_name
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import Column, Form, Labels


def typed_values(column: Column, form: Form, in_utc: bool = False) -> list[Any]:
    """A column's values as text, numbers, booleans or dates. A gap is None.

    All are of one type: dates have a time of day if any needs one, and numbers are whole if all
    are. Codes that would change as numbers, such as 01810, stay text.
    """
    if isinstance(column, Labels):
        values: list[Any] = [*_typed_names(column.names, form), None]
        return [values[code] for code in column.codes.tolist()]
    numbers = column.tolist()
    if form == "date":
        moments = [as_moment(each) if each == each else None for each in numbers]
        if in_utc:
            return [each and each.replace(tzinfo=UTC) for each in moments]
        if all(each is None or each.time() == time() for each in moments):
            return [each and each.date() for each in moments]
        return list(moments)
    if all(each != each or (each.is_integer() and abs(each) < 2**53) for each in numbers):
        return [int(each) if each == each else None for each in numbers]
    return [float(f"{each:.15g}") if each == each else None for each in numbers]


def _typed_names(names: list[str], form: Form) -> list[Any]:
    if form == "boolean" and set(names) <= {"true", "false"}:
        return [name == "true" for name in names]
    if form == "text" or not all(map(is_plain, names)):
        return list(names)
    is_whole = all(name.removeprefix("-").isdecimal() and len(name) < 19 for name in names)
    numbers = list(map(int if is_whole else float, names))
    return numbers if [level_name(each, "code") for each in numbers] == names else list(names)


def as_text(value: Any) -> str:
    """One of the `typed_values` as text, as a table would spell it."""
    return "" if value is None else level_name(value, "text")
