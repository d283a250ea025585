"""Finds the step of a series of times, and counts each time's place in such steps."""

import numpy as np

from leastwise.numerics.arrays import Array

_OF_MONTHS = {1: "a month", 3: "a quarter", 12: "a year"}
_OF_A_YEAR = {4: "a quarter", 12: "a month", 52: "a week", 53: "a week", 365: "a day", 366: "a day"}
_OF_SECONDS = {1: "a second", 60: "a minute", 3600: "an hour", 86_400: "a day", 604_800: "a week"}


def _places(times: Array) -> tuple[Array, float]:
    """Each gap is rounded by itself, since times such as 2020.083 are rounded too."""
    gaps = np.diff(times)
    return np.append(0.0, np.cumsum(np.round(gaps / gaps.min()))), float(gaps.min())


def periods_of_numbers(times: Array) -> tuple[Array, str]:
    """For distinct times in order: their places from 0, and the period in words."""
    if coded := _year_and_part(times):
        return coded
    places, step = _places(times)
    return places, f"a step of {step:.6g}"


def _year_and_part(times: Array) -> tuple[Array, str] | None:
    """The places of codes such as 20101 to 20104, 201052 or 2010.12; None for other numbers.

    In such codes the last digits count from 1, stop well short of their range, and start again.
    """
    for decimals, base in ((1, 10), (1, 100), (1, 1000), (10, 10), (100, 100)):
        codes = np.round(times * decimals)
        if np.abs(codes - times * decimals).max() > 0.05 or np.abs(codes).max() > 1e7:
            continue
        years, parts = np.divmod(codes, base)
        last = int(parts.max())
        turns = (np.diff(years) == 1) & (parts[:-1] >= last - 1) & (parts[1:] == 1)
        counts_up = parts.min() == 1 and len(np.unique(parts)) > 0.6 * last
        if not (counts_up and turns.any() and years[0] >= 10 and 2 <= last <= 0.6 * base):
            continue
        # A 53rd week or a 366th day comes only in some years.
        length = np.maximum(parts[:-1], last - (last in (53, 366)))
        gaps = np.diff(years) * length + np.diff(parts)
        words = _OF_A_YEAR.get(last, f"one of the {last} parts of a year")
        return np.append(0.0, np.cumsum(gaps)), words
    return None


def periods_of_dates(days: Array) -> tuple[Array, str]:
    """The same for days since 1970, by the calendar: months differ in length, and markets rest."""
    gaps = np.diff(days)
    if gaps.min() > 0.9 and np.abs(gaps - np.round(gaps)).max() < 1.01 / 24:  # summer time aside
        days = days[0] + np.append(0.0, np.cumsum(np.round(gaps)))
    dates, gaps = np.floor(days).astype(np.int64).astype("datetime64[D]"), np.diff(days)
    months = dates.astype("datetime64[M]").astype(np.int64)
    # A month's last trading day is up to three days early. Four weeks are no month.
    if gaps.min() >= 25 and np.diff(months).all() and (gaps % 28).any():
        places, step = _places(months)
        return places, _OF_MONTHS.get(int(step), f"{step:g} months")
    if round(gaps.min()) == 1 and gaps.max() > 2.5 and np.is_busday(dates).all():
        return np.busday_count(dates[0], dates).astype(float), "a trading day"
    places, step = _places(days)
    words = f"{step:.6g} days" if step > 1 else f"{step * 86_400:.6g} seconds"
    return places, _OF_SECONDS.get(round(step * 86_400), words)
