"""Dates in text: finding their format, and turning them into days since 1970-01-01."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from leastwise.errors import quoted

ISO = "iso"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_LOOKS_LIKE_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d\.\d\d\.\d\d|\d{4}年\d\d?月\d\d?日"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](?:\d\d){1,2}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"(?:,?[ T]\d\d?:\d\d.*)?"
)
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class DateFormat:
    """A column's `strptime` pattern, or the reason why it has none."""

    pattern: str = ISO
    problem: str | None = None


def days(cell: str, pattern: str) -> float | None:
    """None when the cell is no such date. A time with no zone is taken as UTC."""
    try:
        if pattern != ISO:
            moment = datetime.strptime(cell, pattern)
        elif cell[4:5] == "-":
            moment = datetime.fromisoformat(cell.replace(" UTC", "Z"))
        else:
            return None
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _DAY


def date_format(cells: Sequence[str], given: str | None) -> DateFormat | None:
    """The format of a column's non-missing cells, or None if most are not dates."""
    if given is not None and 2 * sum(days(cell, given) is not None for cell in cells) > len(cells):
        return DateFormat(given)
    dated = [cell for cell in cells if _LOOKS_LIKE_DATE.fullmatch(cell)]
    if 2 * len(dated) <= len(cells):
        return None
    distinct = list(dict.fromkeys(dated))
    if 2 * sum(days(cell, ISO) is not None for cell in distinct) > len(distinct):
        return DateFormat()
    if given is not None:
        return DateFormat(given)
    probes = distinct[:: max(1, len(distinct) // 3)]
    readings = {
        pattern: [days(cell, pattern) for cell in distinct]
        for pattern in (day + time for day in _DAYS for time in _TIMES)
        if any(days(cell, pattern) is not None for cell in probes)
    }
    return _best_reading(readings, distinct)


def _suggestion(cells: list[str]) -> str:
    """Two-digit years are never read unasked: neither their place nor their century shows."""
    patterns = [day.replace("%Y", "%y") + time for day in reversed(_DAYS) for time in _TIMES]
    patterns.sort(key=lambda pattern: pattern.startswith("%y"))
    return max(patterns, key=lambda pattern: sum(days(c, pattern) is not None for c in cells))


def _best_reading(readings: dict[str, list[float | None]], cells: list[str]) -> DateFormat:
    if not readings:
        return DateFormat(
            problem=f"holds dates like {quoted(cells[0])}, whose format is ambiguous. "
            f"Give it with --date-format, such as '{_suggestion(cells[:50])}'."
        )
    first, *others = sorted(readings, key=lambda pattern: readings[pattern].count(None))
    for other in others:
        tied = readings[other].count(None) == readings[first].count(None)
        if tied and readings[other] != readings[first]:
            return DateFormat(
                problem=f"holds dates like {quoted(cells[-1])}, which are ambiguous: day or month "
                f"first? Settle it with --date-format '{first}' or --date-format '{other}'."
            )
    return DateFormat(first)
