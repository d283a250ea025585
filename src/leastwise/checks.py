"""Checks of the values that users give as options."""

import math
import numbers
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from leastwise.errors import UsageError, did_you_mean
from leastwise.messages import option

_HUGE = 1e300  # a number of this size is refused like infinity, whatever the bounds


def flag(name: str) -> str:
    """An option's name as the command line spells it."""
    return "--" + name.replace("_", "-")


def check_number(
    name: str,
    value: object,
    low: float,
    high: float = math.inf,
    *,
    kind: Literal["closed", "open", "whole"] = "closed",
) -> None:
    """A check that an option is a number between `low` and `high`. None, for not given, passes.

    A 'closed' range includes its ends, an 'open' one leaves them out, and 'whole' is a closed range
    of integers.
    """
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
    raise UsageError(option(name) + f" must be {noun} {bounds}, not {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """A check that an option is one of the choices. The error offers the nearest choice."""
    if value not in tuple(choices):
        raise UsageError(
            option(name)
            + f" must be one of {', '.join(choices)}, not {value!r}."
            + did_you_mean(str(value), choices)
        )
