"""Dates and durations in Stata, SPSS and SAS files, which store them as numbers with a format.

The formats are those of each program's manual: Stata's "Datetime display formats", SPSS's "Date and
time formats", and SAS's "Formats by category".
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from leastwise.tables.buffers import from_numpy
from leastwise.tables.cells.mixed import mixed_of
from leastwise.tables.table import Array

_DAY = 86_400
_SINCE_1960 = -3653  # days from 1970
_SINCE_1582 = -141_428  # SPSS counts from the eve of the Gregorian calendar
_MOST_DAYS = 3e6  # past the year 9999, a column holds no dates whatever its format says


class _Format(NamedTuple):
    """A group of display formats: a pattern for their names, and the meaning of their numbers."""

    pattern: str
    seconds: float  # the length of one stored unit
    origin: int | None  # in days from 1970; None for a duration


_STATA_TIME_ALONE = r"t[cC](?:HH|Hh|hH|hh|MM|mm|SS|ss|\.s+|[aApP]\.?[mM]\.?|[:_.])+"
_SAS = [
    _Format(
        r"DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|WEEKV|YEAR|YYQC)|NLDATM\w*|EURDFDT"
        r"|(?:[BE]|IS)8601(?:D[NTXZ]|LX)",
        1,
        _SINCE_1960,
    ),
    _Format(
        r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM(?:E|AP)|(?:[BE]|IS)8601(?:T[MXZ]|LZ)", 1, None
    ),
    _Format(
        r"DATE|DAY|DOWNAME|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|JUL(?:DAY|IAN)"
        r"|MON(?:NAME|TH|YY)|QTRR?|WEEK(?:DAT[EX]|DAY|[UVW])|WORDDAT[EX]|YEAR|YYMON|YYWEEK[UVW]"
        r"|NLDATE\w*|EURDF(?:D[DEN]|DWN|M[NY]|W[DK]X)|MINGUO|NENGO|PDJUL[GI]|(?:[BE]|IS)8601DA",
        _DAY,
        _SINCE_1960,
    ),
]
_FORMATS = {
    "Stata": [
        _Format(_STATA_TIME_ALONE, 1e-3, None),
        _Format(r"t[cC].*", 1e-3, _SINCE_1960),
        _Format(r"t?d.*", _DAY, _SINCE_1960),
    ],
    "SPSS": [
        _Format(r"[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS", 1, _SINCE_1582),
        _Format(r"[DM]?TIME", 1, None),
    ],
    "SAS": _SAS,
    "SAS transport": _SAS,
}
_STATA_PERIODS = {"tw": 52, "tm": 12, "tq": 4, "th": 2}  # the number of periods in a year
# The months that began after a leap second. Stata's %tC counts those seconds, and %tc does not.
_LEAP_MONTHS = """
1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 1983-07
1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 2006-01 2009-01
2012-07 2015-07 2017-01
"""


def by_display_format(
    values: Array, program: str, display: str | None
) -> tuple[Any, dict[str, Any]] | None:
    """A column as the dates or durations that its display format says it holds.

    The result is an Arrow array and the fields of `ColumnInfo` that the format settles. It is None
    for a format of plain numbers.
    """
    display = display or ""
    name = display.lstrip("%-") if program == "Stata" else display.upper().rstrip("0123456789.")
    if name[:2] in ("tc", "tC") and np.any(np.abs(values) > 366e3 * _DAY):
        name = name[:2]  # values this large are timestamps, even if only their time is shown
    if name == "TOD":  # SAS's time of day, which hides the date of a timestamp
        values = values % _DAY
    if program == "Stata" and name[:2] in _STATA_PERIODS:
        return _periods(values, _STATA_PERIODS[name[:2]])
    found = next((each for each in _FORMATS[program] if re.fullmatch(each.pattern, name)), None)
    if found is None or np.any(np.abs(values) * found.seconds > 2 * _MOST_DAYS * _DAY):
        return None
    known = ~np.isnan(values)
    ticks = np.round(np.nan_to_num(values) * (found.seconds * 1e6)).astype(np.int64)
    if found.origin is None:
        return from_numpy(ticks, known).view(pa.duration("us")), {}
    ticks += found.origin * _DAY * 10**6
    if name.startswith("tC"):
        ticks -= 10**6 * _leap_seconds(ticks)
    moments = from_numpy(ticks, known).view(pa.timestamp("us"))
    return moments.cast(_type_of(found, name), safe=False), {"other_epoch": True}


def _type_of(found: _Format, name: str) -> Any:
    """The Arrow type for a format of dates or timestamps.

    It is a date if the unit is the day, or if the format is one of SPSS's that shows no time.
    """
    shows_time = found.origin == _SINCE_1582 and name in ("DATETIME", "YMDHMS")
    is_day = found.seconds == _DAY or (found.origin == _SINCE_1582 and not shows_time)
    return pa.date32() if is_day else pa.timestamp("us")


def _leap_seconds(ticks: Array) -> Array:
    """The number of leap seconds included in each of these counts of microseconds since 1970."""
    starts = np.array(_LEAP_MONTHS.split(), "M8[M]").astype("M8[us]").astype(np.int64)
    return np.searchsorted(starts + 10**6 * np.arange(1, len(starts) + 1), ticks, "right")


def _periods(values: Array, in_a_year: int) -> tuple[Any, dict[str, Any]] | None:
    """Stata's weeks, months, quarters or half-years since 1960, each as its first day.

    Each cell keeps its number too, so that the column can still be read as numeric.
    """
    known = ~np.isnan(values)
    years, within = np.divmod(np.floor(np.nan_to_num(values)), in_a_year)
    if np.any(np.abs(years) * 366 > _MOST_DAYS):
        return None
    weekly = in_a_year == _STATA_PERIODS["tw"]
    months = 12 * (years - 10) + (0 if weekly else within * 12 // in_a_year)
    days = months.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int32)
    days += (7 * within * weekly).astype(np.int32)
    text = from_numpy(days, known).view(pa.date32()).cast(pa.string()).fill_null("")
    column = mixed_of(text, number=values, days=np.where(known, days, np.nan))
    declared = {"form": "date", "also": "number", "other_epoch": True}
    return column, declared | {"guessed": False, "rounded": False}
