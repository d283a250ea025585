"""Quantiles of a Poisson number of gamma amounts, which is Tweedie's distribution.

With the mean set to 1, the power and the expected number of amounts settle it. So one table over
that number serves every row.
"""

from functools import lru_cache

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value, normal_cdf

_COUNTS = np.geomspace(1e-4, 400, 300)  # past the last, the distribution is all but normal
_HALVINGS = 36


def compound_poisson_interval(
    power: float, variance: Array, coverage: float, df: int | None
) -> tuple[Array, Array]:
    """Bounds at a mean of 1. Where zero alone fills the lower tail, the upper one takes both."""
    power, reach = max(power, 1.01), critical_value(coverage, df)
    tail, count = float(normal_cdf(np.array(-reach))), 1 / ((2 - power) * variance)
    lower, upper, one_sided = (
        np.interp(np.log(count), np.log(_COUNTS), _quantiles(power, share))
        for share in (tail, 1 - tail, 1 - 2 * tail)
    )
    from_zero = np.exp(-count) > tail
    lower, upper = np.where(from_zero, 0.0, lower), np.where(from_zero, one_sided, upper)
    shrink = np.sqrt(np.minimum(_COUNTS[-1] / count, 1.0))
    return 1 + (lower - 1) * shrink, 1 + (upper - 1) * shrink


@lru_cache(maxsize=12)
def _quantiles(power: float, share: float) -> Array:
    """For each of `_COUNTS`, by bisection on the log."""
    from scipy import special

    shape, count = (2 - power) / (power - 1), _COUNTS[:, None]
    amounts = np.maximum(np.floor(count - 6 * np.sqrt(count)), 1) + np.arange(250)
    chances = np.exp(amounts * np.log(count) - count - special.gammaln(amounts + 1))
    rows, places = np.nonzero(chances > 1e-10)
    shapes, chances = shape * amounts[rows, places], chances[rows, places]
    low, high = np.full(len(count), -40.0), np.full(len(count), 20.0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        below = special.gammainc(shapes, (np.exp(middle) * shape * _COUNTS)[rows])
        short = np.exp(-_COUNTS) + np.bincount(rows, chances * below) < share
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return np.where(np.exp(-_COUNTS) >= share, 0.0, np.exp(high))
