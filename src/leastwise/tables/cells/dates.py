"""Dates in text: finding their format, and turning them into days since 1970-01-01."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from leastwise.errors import quoted
from leastwise.messages import option
from leastwise.tables.table import Clock

ISO = "iso"
DAY_DIGITS = "%Y%m%d"
MONTH_DIGITS = "%Y%m"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = timedelta(days=1)
_BASIC_TIME = r"\d{8}T\d{4}(?:\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?"  # 20140624T093000
_IS_BASIC_TIME = re.compile(_BASIC_TIME)
_LOOKS_LIKE_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/])\d\d?\2(?:\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    r"|\d\d\.\d\d\.\d\d|\d{4}年\d\d?月\d\d?日"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ](?:\d\d){1,2}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    rf"(?:,?[ T]\d\d?:\d\d.*)?|{_BASIC_TIME}"
)
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# Months and quarters, which count from their first day. %q, the quarter, is ours, not strptime's.
_PERIODS = (
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%YM%m", "%Y年%m月"),
    *("%b %Y", "%B %Y", "%b-%Y", "%B-%Y", "%Y %b", "%Y %B", "%Y-%b"),
    *("%Y-Q%q", "%YQ%q", "%Y Q%q", "%Y/Q%q", "Q%q %Y", "Q%q-%Y", "Q%q/%Y"),
    *("%b-%y", "%b %y"),
)
_YEARS = range(1600, 2200)  # outside these, digits in the shape of a date are some other code


@dataclass(frozen=True)
class DateFormat:
    """A column's `strptime` pattern, or the reason why it has none."""

    pattern: str = ISO
    problem: str | None = None
    clock: Clock = None


def _bare_digits(cell: str) -> str:
    """A date's digits, without the marks that a program adds to a number, as in 20,231,231.0."""
    cell = re.sub(r"(?<=\d{3})[.,]00?$", "", cell)
    return re.sub(r"^(\d\d)([.,'\s])(\d{3})\2(\d{3})$", r"\1\3\4", cell)


def _parsed(cell: str, pattern: str) -> datetime:
    if pattern == ISO:
        if cell[4:5] != "-" and not _IS_BASIC_TIME.fullmatch(cell):
            raise ValueError(cell)
        return datetime.fromisoformat(cell.replace(" UTC", "Z"))
    if pattern in (DAY_DIGITS, MONTH_DIGITS):
        cell = _bare_digits(cell)
    moment = datetime.strptime(cell, pattern.replace("%q", "%m"))
    if "%q" in pattern:
        return moment.replace(month=3 * moment.month - 2)  # a fifth quarter is a ValueError
    # strptime would take the price 123456 for 6 May 1234.
    if cell.isdigit() and (
        moment.year not in _YEARS or len(moment.strftime(pattern)) > len(cell) + 1
    ):
        raise ValueError(cell)
    return moment


def days(cell: str, pattern: str) -> float | None:
    """A cell's date in days since 1970; None if it is no date in this pattern.

    A time with no zone is taken as UTC.
    """
    found = days_and_offset(cell, pattern)[0]
    return None if math.isnan(found) else found


def days_and_offset(cell: str, pattern: str) -> tuple[float, float]:
    """A cell's days since 1970 and its offset from UTC, as `of_moment` gives them.

    Both are NaN when the cell is no date in this pattern.
    """
    try:
        return of_moment(_parsed(cell, pattern))
    except (ValueError, re.error):
        return math.nan, math.nan


def of_moment(moment: datetime) -> tuple[float, float]:
    """A moment's days since 1970 in UTC, and the days by which its clock is ahead of UTC.

    A moment with no zone is taken as UTC, and its offset is NaN.
    """
    offset = moment.utcoffset()
    if offset is None:
        return (moment.replace(tzinfo=UTC) - _EPOCH) / _DAY, math.nan
    return (moment - _EPOCH) / _DAY, offset / _DAY


def clock_of(cells: Sequence[str], pattern: str) -> Clock:
    """The clock of times that are written with offsets from UTC; None if it is unclear.

    It is "UTC" if every offset is zero. It is "local" if none is zero and some are larger than the
    hour of summer time.
    """
    if not cells or math.isnan(days_and_offset(cells[0], pattern)[1]):
        return None
    sizes = [abs(days_and_offset(cell, pattern)[1]) for cell in cells]
    if max(sizes) == 0:
        return "UTC"
    return "local" if 0 not in sizes and max(sizes) > 1 / 24 else None


def fits(cells: Sequence[str], pattern: str) -> bool:
    """Whether most of the cells are dates in this pattern."""
    return 2 * sum(days(cell, pattern) is not None for cell in cells) > len(cells)


def date_format(cells: Sequence[str], given: str | None) -> DateFormat | None:
    """The format of cells that name days or moments, or None if most do not.

    A `given` format that reads some of them is kept, so that the others are an error.
    """
    dated = [cell for cell in cells if _LOOKS_LIKE_DATE.fullmatch(cell)]
    if 2 * len(dated) <= len(cells):
        return None
    distinct = list(dict.fromkeys(dated))
    if fits(distinct, ISO):
        return DateFormat()
    if given is not None and any(days(cell, given) is not None for cell in distinct):
        return DateFormat(given)
    probes = distinct[:: max(1, len(distinct) // 3)]
    readings = {
        pattern: [days(cell, pattern) for cell in distinct]
        for pattern in (day + time for day in _DAYS for time in _TIMES)
        if any(days(cell, pattern) is not None for cell in probes)
    }
    return _best_reading(readings, distinct)


def period_format(cells: Sequence[str]) -> str | None:
    """The pattern of cells that nearly all name months or quarters, such as 2021-01 or Q1 2021."""
    distinct = list(dict.fromkeys(cells))
    probes = [cell for cell in distinct[:3] if len(cell) <= 14 and re.search(r"\d\d", cell)]
    for pattern in _PERIODS if probes else ():
        if any(_in_our_era(cell, pattern) for cell in probes):
            if sum(_in_our_era(cell, pattern) for cell in cells) >= 0.9 * len(cells):
                return None if _are_seasons(distinct) else pattern
    return None


def compact_format(cells: Sequence[str]) -> str | None:
    """The pattern of whole numbers that are dates, such as 20231231 or 202312.

    One quantity in thirty of the right size is a valid day, so a few invalid cells among many
    valid ones are errors. Six digits may also count quarters or weeks, and must all be months.
    """
    if 2 * sum(cell.startswith(("19", "20")) for cell in cells) <= len(cells):
        return None
    distinct = set(map(_bare_digits, set(cells)))
    shaped = [cell for cell in distinct if cell.startswith(("19", "20")) and cell.isdecimal()]
    valid = sum(len(cell) == 8 and _in_our_era(cell, DAY_DIGITS) for cell in shaped)
    if valid == len(distinct) or valid >= max(0.8 * len(distinct), 5):
        return DAY_DIGITS
    months = [cell for cell in shaped if len(cell) == 6 and "01" <= cell[4:] <= "12"]
    if len(months) < max(len(distinct), 6):
        return None
    one_year = len({cell[:4] for cell in months}) == 1
    return MONTH_DIGITS if one_year or max(cell[4:] for cell in months) >= "10" else None


def days_of_digits(number: float, pattern: str) -> float:
    """A number such as 20231231 in days since 1970, for comparisons with dates.

    The result compares with any date as the number compares with that date's digits. A number that
    is no date, such as 20230000, falls half a day before the next number that is one.
    """
    first = date(_YEARS.start, 1, 1).toordinal()
    last = date(_YEARS.stop, 1, 1).toordinal()

    def digits(ordinal: int) -> int:
        return int(date.fromordinal(ordinal).strftime(pattern))

    ordinal = first + bisect_left(range(first, last), number, key=digits)
    return ordinal - _EPOCH.toordinal() - 0.5 * (digits(ordinal) != number)


def _in_our_era(cell: str, pattern: str) -> bool:
    try:
        return _parsed(cell, pattern).year in _YEARS
    except ValueError:
        return False


def _are_seasons(cells: list[str]) -> bool:
    """Whether the cells are school or football years, such as 2008-09, which look like months."""
    spans = [re.fullmatch(r"(\d{4})[-/](\d\d)", cell) for cell in cells]
    return len(cells) > 1 and all(s and (int(s[1]) + 1) % 100 == int(s[2]) for s in spans)


def _suggestion(cells: list[str]) -> str:
    """The pattern with a two-digit year that reads the most cells, to suggest to the user.

    Such years are never read unasked, since neither their place nor their century shows.
    """
    patterns = [day.replace("%Y", "%y") + time for day in reversed(_DAYS) for time in _TIMES]
    patterns.sort(key=lambda pattern: pattern.startswith("%y"))
    return max(patterns, key=lambda pattern: sum(days(c, pattern) is not None for c in cells))


def _best_reading(readings: dict[str, list[float | None]], cells: list[str]) -> DateFormat:
    """The pattern that reads the most cells, or a problem if none does or two tie and differ."""
    if not readings:
        return DateFormat(
            problem=f"holds dates like {quoted(cells[0])}, whose format is ambiguous. "
            "Give it with " + option("date_format") + f", such as '{_suggestion(cells[:50])}'."
        )
    first, *others = sorted(readings, key=lambda pattern: readings[pattern].count(None))
    for other in others:
        tied = readings[other].count(None) == readings[first].count(None)
        if tied and readings[other] != readings[first]:
            return DateFormat(
                problem=f"holds dates like {quoted(cells[-1])}, which are ambiguous: day or month "
                "first? Settle it with "
                + option("date_format", first)
                + " or "
                + option("date_format", other)
                + "."
            )
    return DateFormat(first)
