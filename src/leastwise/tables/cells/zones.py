"""Time zones: the offset of a zone's clock from UTC, at moments in days since 1970."""

import re
from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from leastwise.errors import DataError, quoted
from leastwise.tables.table import Array

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY_SECONDS = 86_400
SPAN_DAYS = 512  # a zone's changes are looked up for this many days at a time
_SPANS = (-1404, 5727)  # the first and last span within Python's years, 1 to 9999


def fixed_offset(zone: str) -> float | None:
    """The offset in days of UTC or a zone such as +05:30; None for a zone such as Europe/Paris."""
    if zone.upper().removeprefix("ETC/") in ("UTC", "GMT", "Z"):
        return 0.0
    if match := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?(\d\d))?", zone):
        return int(f"{match[1]}1") * (60 * int(match[2]) + int(match[3] or 0)) / 1440
    return None


def check_zone(zone: str) -> None:
    """A check that a zone is a fixed offset, or is in this machine's database of zones."""
    if fixed_offset(zone) is None:
        try:
            ZoneInfo(zone)
        except (LookupError, ValueError, OSError):
            raise DataError(
                f"The time zone {quoted(zone)} is not known here. Convert the times to one such "
                "as Europe/Paris or, if it is one, install the package tzdata."
            ) from None


@lru_cache(maxsize=4096)
def changes(zone: str, span: int) -> tuple[tuple[float, float], ...]:
    """A zone's offsets within one span of SPAN_DAYS days, as pairs (moment, offset from then on).

    The first pair is for the start of the span, and each later pair for a change of the clock.
    """
    check_zone(zone)
    rules = ZoneInfo(zone)

    def offset(second: int) -> float:
        ahead = (_EPOCH + timedelta(seconds=second)).astimezone(rules).utcoffset()
        return (ahead or timedelta()) / timedelta(days=1)

    start = span * SPAN_DAYS * _DAY_SECONDS
    found = [(start / _DAY_SECONDS, offset(start))]
    for morning in range(start, start + SPAN_DAYS * _DAY_SECONDS, _DAY_SECONDS):
        if (later := offset(morning + _DAY_SECONDS)) != found[-1][1]:
            seconds = range(morning, morning + _DAY_SECONDS)
            change = morning + bisect_left(seconds, True, key=lambda s: offset(s) == later)
            found.append((change / _DAY_SECONDS, later))
    return tuple(found)


def utc_offsets(days: Array, zone: str) -> Array:
    """The days by which the zone's clock is ahead of UTC at each moment."""
    if (fixed := fixed_offset(zone)) is not None:
        return np.full(len(days), fixed)
    spans = np.clip(np.nan_to_num(days) // SPAN_DAYS, *_SPANS).astype(np.intp)
    table = [each for span in np.unique(spans).tolist() for each in changes(zone, span)]
    starts, offsets = np.array(table).reshape(-1, 2).T
    return np.asarray(offsets[np.maximum(np.searchsorted(starts, days, "right") - 1, 0)])


def in_zone(days: Array, written: Array | None, zone: str) -> tuple[Array, Array | None]:
    """Moments in UTC and their offsets, which are None if all are zero.

    `written` has the offsets that the cells came with: NaN, or None for all, where they had none.
    Such a cell is on the zone's clock. With no zone, each cell keeps its own clock.
    """
    if not zone:
        offsets = np.zeros(0) if written is None else np.nan_to_num(written)
    elif written is not None and not np.isnan(written[~np.isnan(days)]).any():
        offsets = utc_offsets(days, zone)
    else:
        naive = np.ones(len(days), bool) if written is None else np.isnan(written)
        offsets = utc_offsets(days - naive * utc_offsets(days, zone), zone)
        days = days - naive * offsets
    return days, offsets if offsets.any() else None
