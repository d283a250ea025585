"""The parts of a date, from its days since 1970."""

from collections.abc import Callable

import numpy as np

from leastwise.numerics.arrays import Array

# The parts that are categories, with their levels in calendar order.
LEVELS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
CYCLE_DAYS = {"month": 365.25, "weekday": 7.0, "hour": 1.0}


def _months(seconds: Array) -> Array:
    return seconds.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


_OF_SECONDS: dict[str, Callable[[Array], Array]] = {
    "year": lambda seconds: _months(seconds) // 12 + 1970,
    "month": lambda seconds: _months(seconds) % 12 + 1,
    "quarter": lambda seconds: _months(seconds) % 12 // 3 + 1,
    "weekday": lambda seconds: (seconds // 86_400 + 3) % 7 + 1,  # 1970 began on a Thursday
    "hour": lambda seconds: seconds // 3600 % 24,
}
DATE_PARTS = tuple(_OF_SECONDS)


def date_part(part: str, days: Array) -> Array:
    """The part as a number: January, the first quarter and Monday are 1. NaN stays NaN."""
    known = np.abs(days) < 1e9
    seconds = np.floor(np.where(known, days, 0.0) * 86_400 + 1e-3).astype(np.int64)
    return np.where(known, _OF_SECONDS[part](seconds), np.nan)


def first_number(part: str) -> int:
    """That of the part's first level."""
    return int(part != "hour")
