"""The distribution of the largest t statistic among all the pairs of k means, for Tukey's test.

That statistic is W / (S sqrt 2), where W is the range of k standard normal variables, and S^2 an
independent chi-square over its degrees of freedom. With the normal density f and distribution F,

    P(W > w) = k * integral of f(z) (F(z)^(k-1) - (F(z) - F(z - w))^(k-1)) dz.

This is tabulated once for each k, and then integrated over log S. Both integrands are smooth and
die out at their ends, so the trapezoidal rule gives about six digits, also far in the tail. SciPy's
own function takes a hundred times as long.
"""

import math
from functools import lru_cache

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_values, normal_cdf, two_sided_p

_RANGES = np.linspace(0, 50, 10_001)  # past the last, the tail is below 1e-270
_POINTS = 400  # of the integral over log S
_MOST_DF = 1e8
_HALVINGS = 30


@lru_cache(maxsize=8)
def _log_tails(count: int) -> Array:
    """log P(W > w) at each of `_RANGES`."""
    step = 0.2
    z = _RANGES[:, None] / 2 + np.arange(-9, 9, step)
    below = normal_cdf(z)
    with np.errstate(divide="ignore"):
        inside = np.log1p(-np.minimum(normal_cdf(z - _RANGES[:, None]) / below, 1.0))
    values = np.exp(-(z**2) / 2) * below ** (count - 1) * -np.expm1((count - 1) * inside)
    return np.asarray(np.log(count * step / math.sqrt(2 * math.pi) * values.sum(axis=1)))


def range_tail(statistics: Array, count: int, df: Array) -> Array:
    """The chance that some pair among `count` equal means has a |t| of at least each statistic."""
    if count <= 2:
        return two_sided_p(statistics, df)
    df = np.minimum(df, _MOST_DF)[:, None]
    width = np.minimum(7 / np.sqrt(df), 3.0)
    offsets = width - (2 * width + 30 / df) * np.linspace(0, 1, _POINTS)

    def density(log_s: Array) -> Array:
        return np.asarray(np.exp(df * (log_s - np.expm1(2 * log_s) / 2)))

    log_s = offsets - np.log1p(statistics[:, None] ** 2 / df) / 2  # about the integrand's peak
    ranges = math.sqrt(2) * statistics[:, None] * np.exp(log_s)
    tails = np.exp(np.interp(ranges, _RANGES, _log_tails(count), right=-np.inf))
    return np.asarray(np.minimum((tails * density(log_s)).sum(1) / density(offsets).sum(1), 1.0))


def range_critical_values(coverage: float, count: int, df: Array) -> Array:
    """The half-widths, in standard errors, of intervals that cover all the pairs at once.

    They are found by bisection, between that of one pair and Bonferroni's.
    """
    distinct, places = np.unique(df, return_inverse=True)
    low = critical_values(coverage, distinct)
    high = critical_values(1 - (1 - coverage) / max(math.comb(count, 2), 1), distinct)
    for _ in range(_HALVINGS if count > 2 else 0):
        middle = (low + high) / 2
        is_short = range_tail(middle, count, distinct) > 1 - coverage
        low = np.where(is_short, middle, low)
        high = np.where(is_short, high, middle)
    return np.asarray(high[places])
