"""Extrapolation: new rows whose numbers lie outside the range of the training rows."""

import re
from dataclasses import replace

import numpy as np

from leastwise.design.design import Category, Input
from leastwise.design.expression import LEVELS, Arithmetic, Call, Expression, numbers_in
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.extremes import bounds_of
from leastwise.tables.table import Block

MARGIN = 0.25  # the share of the training range by which a value may pass either end of it
_YEAR = re.compile("year|yr", re.IGNORECASE)
# Dates and years up to this one are no extrapolation. A later one is a slip, or a code like 9999.
_LAST_YEAR = 2200
_FIRST_YEAR = 1000
_FIRST_UNNAMED_YEAR = 1850  # few columns but years have every value between this and the last
_LAST_DAY = 365.25 * (_LAST_YEAR - 1970)


def outside_range(fit: Fit, block: Block, margin: float = MARGIN) -> dict[str, Array]:
    """For each column with values outside the training range, a mask of those values.

    A value may pass either end by `margin` times the range before it counts.
    """
    if fit.ranges is None:
        return {}
    names = fit.design.numeric_inputs
    room = margin * (fit.ranges.high - fit.ranges.low)
    floor = fit.ranges.low - room
    ceiling = fit.ranges.high + room
    low, high = bounds_of(block, names)
    masks = {}
    for at in ((low < floor) | (high > ceiling)).nonzero()[0]:
        first, last = allowed_range(fit, at, margin)
        values = block.numbers(names[at])
        if (mask := (values < first) | (values > last)).any():
            masks[names[at]] = mask
    return masks


def allowed_range(fit: Fit, at: int, margin: float = MARGIN) -> tuple[float, float]:
    """The values between which one of the numeric inputs is no extrapolation."""
    assert fit.ranges is not None
    source = fit.design.columns[fit.design.numeric_inputs[at]]
    if source.name in fit.design.offset_inputs or _is_only_a_season(fit, source):
        return -np.inf, np.inf
    low = float(fit.ranges.low[at])
    high = float(fit.ranges.high[at])
    room = margin * (high - low)
    return low - room, max(high + room, _end_of_time(fit, source, low, high))


def far_future(fit: Fit, at: int) -> float:
    """The value past which only its being a time keeps an input from extrapolation; else inf."""
    assert fit.ranges is not None
    high = float(fit.ranges.high[at])
    usual = high + MARGIN * (high - float(fit.ranges.low[at]))
    first, last = allowed_range(fit, at)
    return usual if np.isfinite(first) and last > usual else np.inf


def held_back(fit: Fit, block: Block, x: Matrix, eta: Array) -> dict[str, Array]:
    """For each column, the rows past its range whose prediction the limits of --auto cut short."""
    predictor = fit.estimate.predictor
    if predictor.limits is None:
        return {}
    free = replace(predictor, limits=None)(x)
    cut = np.abs(free - eta) > 1e-9 * (predictor.limits.high - predictor.limits.low + np.abs(eta))
    if not cut.any():
        return {}
    return {name: mask & cut for name, mask in outside_range(fit, block, margin=0.0).items()}


def _end_of_time(fit: Fit, source: Input, low: float, high: float) -> float:
    """The last value to which a column of dates or years may go on; -inf for another column."""
    if source.form == "date":
        return _LAST_DAY
    first = _FIRST_YEAR if _YEAR.search(source.name) else _FIRST_UNNAMED_YEAR
    if low >= first and high <= _LAST_YEAR:
        return _LAST_YEAR
    errors = fit.result.standard_errors
    is_named = bool(errors and errors.time and errors.time.column == source.name)
    return np.inf if source.is_time or is_named else -np.inf


def _is_only_a_season(fit: Fit, source: Input) -> bool:
    """Whether a date is used only through parts that come round again, such as its month."""
    if source.form != "date":
        return False
    factors = (f for term in fit.design.terms for f in term if not isinstance(f, Category))
    return not any(source.name in _read_as_a_trend(factor.expression) for factor in factors)


def _read_as_a_trend(node: Expression) -> list[str]:
    """The columns that an expression reads as numbers, and not through a part such as the month."""
    if isinstance(node, Call):
        return [] if node.function in LEVELS else _read_as_a_trend(node.argument)
    if isinstance(node, Arithmetic):
        return _read_as_a_trend(node.left) + _read_as_a_trend(node.right)
    return numbers_in(node)
