"""The periods of a column of times: how long one is, and which time lies some periods on.

Times are first put on a *scale* on which periods are equally long, since months differ in length,
markets close at weekends, and the code 202012 is followed by 202101. A date is its days since 1970.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from itertools import product
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from leastwise.numerics.arrays import Array
from leastwise.records import Record

_SLACK = 0.3  # the share of a period by which a time may be early or late
_EPOCH = datetime(1970, 1, 1)
_PLAIN_HORIZON = 6
_DAY = 86_400  # seconds

# The name of a period, by its length in months, its number in a year, and its length in seconds.
_OF_MONTHS = {1: "month", 3: "quarter", 12: "year"}
_OF_A_YEAR = {4: "quarter", 12: "month", 52: "week", 53: "week", 365: "day", 366: "day"}
_OF_SECONDS = {1: "second", 60: "minute", 3600: "hour", _DAY: "day", 7 * _DAY: "week"}
_SEASONS = {
    "half month": 24,
    "month": 12,
    "quarter": 4,
    "week": 52,
    "day": 7,
    "trading day": 5,
    "hour": 24,
}


class YearCode(Record, frozen=True):
    """Codes such as 202012 or 2020.4, which are (year * base + part) / divisor."""

    divisor: Annotated[int, Meta(ge=1)]
    base: Annotated[int, Meta(ge=1)]
    parts: Annotated[int, Meta(ge=1)]  # in a usual year
    long_years: tuple[int, ...] = ()  # which have one more, as a 53rd week


class Calendar(Record, frozen=True, omit_defaults=True):
    """A scale of time, and the length of one period on it."""

    scale: Literal["number", "day", "trading day", "half month", "month"] | YearCode
    step: Annotated[float, Meta(gt=0)] = 1.0
    # The day of the month on which each date falls, if they agree; 31 is a month's last. Half
    # months have two. With `weekdays`, a date on a weekend moves to the month's nearest weekday.
    days: tuple[Annotated[int, Meta(ge=1, le=31)], ...] = ()
    weekdays: bool = False

    @property
    def dated(self) -> bool:
        return self.scale in ("day", "trading day", "half month", "month")

    @property
    def by_local_clock(self) -> bool:
        """Whether periods are whole days, which follow the local clock and not UTC."""
        return self.dated and self.step >= 1

    @property
    def noun(self) -> str:
        """The name of one period, such as 'month'; 'period' if it has none."""
        if isinstance(self.scale, YearCode):
            return _OF_A_YEAR.get(self.scale.parts, "period") if self.step == 1 else "period"
        if self.scale == "month":
            return _OF_MONTHS.get(round(self.step), "period")
        if self.scale == "day":
            return _OF_SECONDS.get(round(self.step * _DAY), "period")
        return "period" if self.scale == "number" or self.step != 1 else self.scale

    @property
    def length(self) -> str:
        """The length of a period in words, such as 'a month' or '10 days'."""
        if self.noun != "period":
            return f"{'an' if self.noun == 'hour' else 'a'} {self.noun}"
        if isinstance(self.scale, YearCode):
            count = "one" if self.step == 1 else f"{self.step:g}"
            return f"{count} of the {self.scale.parts} parts of a year"
        if self.scale == "number":
            return f"a step of {self.step:.6g}"
        if self.step > 1:
            return f"{self.step:.6g} {self.scale}s"
        return f"{self.step * _DAY:.6g} seconds"

    @property
    def season(self) -> int:
        """The number of periods after which the calendar comes round again; 1 if not known."""
        return _SEASONS.get(self.noun, 1)

    @property
    def horizon(self) -> int:
        """The number of periods that a report forecasts: a season, if there is one."""
        return self.season if self.season > 1 else _PLAIN_HORIZON

    def on_scale(self, times: Array) -> Array:
        """The position of each time on the scale. NaN stays, and a weekend has none if trading."""
        if isinstance(code := self.scale, YearCode):
            years, parts = np.divmod(np.round(times * code.divisor), code.base)
            return np.asarray(_start_of(code, years) + parts - 1)
        if self.scale in ("number", "day"):
            return times
        known = np.abs(times) < 1e7
        dates = _dates(np.where(known, times, 0.0))
        if self.scale != "trading day":
            months = dates.astype("datetime64[M]").astype(float)
            if self.scale == "half month":
                months = 2 * months + (_day_of_month(dates) > self.days[0])
            return np.where(known, months, np.nan)
        counts = np.busday_count(np.datetime64(0, "D"), dates)
        return np.where(known & np.is_busday(dates), counts, np.nan)

    def shifted(self, times: Array, periods: Array) -> Array:
        """The times that lie this many periods after these. The two arrays broadcast."""
        moved = self.on_scale(times) + periods * self.step
        if isinstance(code := self.scale, YearCode):
            years = (moved - len(code.long_years)) // code.parts
            for _ in range(len(code.long_years) // code.parts + 1):
                years += moved >= _start_of(code, years + 1)
            parts = moved - _start_of(code, years) + 1
            return np.asarray((years * code.base + parts) / code.divisor)
        if self.scale == "number":
            return np.asarray(moved)
        if self.scale == "day":
            return np.asarray(np.round(moved * _DAY * 1000) / (_DAY * 1000))
        steps = np.round(periods * self.step).astype(np.int64)
        dates = _dates(times)
        if self.scale == "trading day":
            return np.asarray(np.busday_offset(dates, steps).astype(float) + times % 1)
        counts = np.round(moved).astype(np.int64)
        if self.scale == "half month":
            counts, day = counts // 2, np.array(self.days)[counts % 2]
        else:
            day = np.array(self.days[0]) if self.days else _day_of_month(dates)
        later = _on_day(counts.astype("datetime64[M]"), day, self.weekdays)
        return np.asarray(later.astype(float) + times % 1)


def _start_of(code: YearCode, years: Array) -> Array:
    return np.asarray(years * code.parts + np.searchsorted(code.long_years, years))


def _dates(days: Array) -> Array:
    return np.asarray(np.floor(days + 1e-9).astype(np.int64).astype("datetime64[D]"))


def _day_of_month(dates: Array) -> Array:
    return np.asarray((dates - dates.astype("datetime64[M]")).astype(np.int64) + 1)


def _on_day(months: Array, day: Array, weekdays: bool) -> Array:
    """The date with this day in each month, or the last if the month is shorter."""
    one_day = np.timedelta64(1, "D")
    last = (months + np.timedelta64(1, "M")).astype("datetime64[D]") - one_day
    dates = np.minimum(months.astype("datetime64[D]") + (day - 1) * one_day, last)
    return np.asarray(np.busday_offset(dates, 0, "modifiedfollowing") if weekdays else dates)


def _by_months(dates: Array) -> Calendar:
    """The calendar of months, with the day of the month that these dates agree on, if any."""
    months = dates.astype("datetime64[M]")
    days = _day_of_month(dates)
    for day, weekdays in product((31, int(days.max()), int(days.min())), (False, True)):
        if (_on_day(months, np.array(day), weekdays) == dates).all():
            return Calendar("month", days=(day,), weekdays=weekdays)
    return Calendar("month")


def _by_half_months(dates: Array) -> Calendar | None:
    """The calendar of dates that fall on two days of each month, if these do."""
    days = _day_of_month(dates)
    first, second = int(days.min()), int(days.max())
    expected = _on_day(dates.astype("datetime64[M]"), np.where(days > first, second, first), False)
    is_halved = 13 <= second - first <= 16 and (expected == dates).all()
    return Calendar("half month", days=(first, second)) if is_halved else None


def spelt_date(days: float) -> str:
    """A number of days since 1970 in ISO 8601, with its time of day if it has one."""
    return str(as_moment(days)).removesuffix(" 00:00:00")


def as_moment(days: float) -> datetime:
    """A number of days since 1970 as a date and time, to the millisecond."""
    return _EPOCH + timedelta(milliseconds=round(days * _DAY * 1000))


def find_scale(times: Array, follows: Array, dated: bool) -> Calendar:
    """The scale of some times, with a step of 1.

    `follows` is a mask of the neighbours in `times` that are successive times of one series.
    """
    if not dated:
        return Calendar(_year_code(np.unique(times)) or "number")
    gaps = np.diff(times)[follows]
    if gaps.min() >= 24.9:  # a month's last trading day is up to three days early
        by_month = _by_months(_dates(times))
        # Dates that are a fixed number of days apart, as four weeks, drift through the months.
        drifts = not by_month.days and not (np.round(gaps) % np.round(gaps.min())).any()
        if not drifts and np.diff(by_month.on_scale(times))[follows].all():
            return by_month
    elif gaps.min() >= 12.9 and len(gaps) > 3 and (halved := _by_half_months(_dates(times))):
        return halved
    is_daily = abs(gaps.min() - 1) < 0.1
    if is_daily and gaps.max() > 2.5 and np.is_busday(_dates(times)).all():
        return Calendar("trading day")
    return Calendar("day")


def _year_code(times: Array) -> YearCode | None:
    """The form of distinct, sorted codes such as 20101 to 20104, 201052 or 2010.12, if they are.

    In such codes the last digits count from 1, stop well short of their range, and start again.
    """
    for divisor, base in ((1, 10), (1, 100), (1, 1000), (10, 10), (100, 100)):
        codes = np.round(times * divisor)
        if np.abs(codes - times * divisor).max() > 0.05 or np.abs(codes).max() > 1e7:
            continue
        years, parts = np.divmod(codes, base)
        last = int(parts.max())
        turns = (np.diff(years) == 1) & (parts[:-1] >= last - 1) & (parts[1:] == 1)
        counts_up = parts.min() == 1 and len(np.unique(parts)) > 0.6 * last
        if not (counts_up and turns.any() and years[0] >= 10 and 2 <= last <= 0.6 * base):
            continue
        if last not in (53, 366):
            return YearCode(divisor, base, last)
        return YearCode(divisor, base, last - 1, tuple(map(int, years[parts == last])))
    return None


def nearest_periods(times: Array, dated: bool) -> tuple[Array, str]:
    """The number of periods from the first of distinct, sorted times to each, and one's length.

    The period is the shortest gap, and the times need not be evenly spaced. Each gap is rounded by
    itself, since times such as 2020.083 are rounded too.
    """
    gaps = np.diff(times)
    if dated and gaps.min() > 0.9 and np.abs(gaps - np.round(gaps)).max() < 1.01 / 24:
        times = times[0] + np.append(0.0, np.cumsum(np.round(gaps)))  # without summer time
    calendar = find_scale(times, np.ones(len(gaps), bool), dated)
    gaps = np.diff(calendar.on_scale(times))
    step = float(gaps.min())
    return np.append(0.0, np.cumsum(np.round(gaps / step))), replace(calendar, step=step).length


def find_calendar(units: Array, times: Array, dated: bool) -> Calendar | None:
    """The calendar on which each unit's times are whole periods apart; None if there is none.

    The period is the longest that divides every gap. A date may be a little early or late, as is
    a weekly price in a week with a holiday.
    """
    order = np.lexsort((times, units))
    times = times[order]
    follows = (np.diff(units[order]) == 0) & (np.diff(times) > 0)
    if not follows.any():
        return None
    calendar = find_scale(times, follows, dated)
    gaps = np.diff(calendar.on_scale(times))[follows]
    in_days = calendar.scale == "day"
    grain = _DAY * 1000 if in_days else 1
    whole = np.round(gaps * grain)
    steps = []
    if np.abs(gaps * grain - whole).max() < (0.5 if in_days else 1e-9) and whole.max() < 2**53:
        steps.append(float(np.gcd.reduce(whole.astype(np.int64))) / grain)
    if in_days:  # the usual gap goes first, and only whole days are a period without being usual
        steps = [float(np.quantile(whole, 0.3, method="lower")) / grain, *steps]
        steps = steps[:1] + [step for step in steps[1:] if step >= min(steps[0], 1) / 10]
    elif not steps:
        steps.append(float(gaps[gaps < 1.5 * gaps.min()].mean()))
    for step in steps:
        if step > 0 and (whole_periods(gaps, step) > 0).all():
            return replace(calendar, step=step)
    return None


def whole_periods(gaps: Array, step: float) -> Array:
    """The number of periods in each gap on a scale, or -1 where that is far from whole."""
    periods = np.round(gaps / step)
    return np.asarray(np.where(np.abs(gaps / step - periods) <= _SLACK, periods, -1))
