"""Checks of the values that users give as options."""

import math
import numbers
from typing import Any

import numpy as np

from leastwise.errors import UsageError

_HUGE = 1e300


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, kind: str = "closed"
) -> None:
    """`kind` is 'closed', 'open' (the ends are not allowed) or 'whole'."""
    if value is None:
        return
    wanted = numbers.Integral if kind == "whole" else numbers.Real
    number: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, wanted) and not isinstance(value, bool) and abs(number) < _HUGE:
        if low < number < high or (kind != "open" and number in (low, high)):
            return
    noun = "a whole number" if kind == "whole" else "a number"
    if high < math.inf:
        bounds = f"between {low:g} and {high:g}"
    else:
        bounds = f"above {low:g}" if kind == "open" else f"from {low:g} up"
    raise UsageError(f"{flag(name)} must be {noun} {bounds}, not {value!r}.")
