"""Tail areas and quantiles. A `df` of None means the normal distribution.

Quantiles of a Poisson number of gamma amounts, which is Tweedie's distribution.

With the mean set to 1, the power and the expected number of amounts settle it. So one table over
that number serves every row.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array


def _special() -> Any:
    from scipy import special  # half the import time of scipy.stats, and only paid when needed

    return special


def two_sided_p(statistic: Array, df: int | None) -> Array:
    """The chance of a t or z at least this far from zero."""
    tail = -np.abs(statistic)
    return np.asarray(2 * (_special().ndtr(tail) if df is None else _special().stdtr(df, tail)))


def critical_value(coverage: float, df: int | None) -> float:
    """The half-width, in standard errors, of an interval that covers with this probability."""
    tail = (1 - coverage) / 2
    return -float(_special().ndtri(tail) if df is None else _special().stdtrit(df, tail))


def normal_quantiles(probabilities: Array) -> Array:
    """The values below which the standard normal has these probabilities."""
    return np.asarray(_special().ndtri(probabilities))


def normal_cdf(values: Array) -> Array:
    """The standard normal's share below each value."""
    return np.asarray(_special().ndtr(values))


def log_normal_cdf(values: Array) -> Array:
    """Its log, also far into the tail."""
    return np.asarray(_special().log_ndtr(values))


def inverse_mills_ratio(values: Array) -> Array:
    """The normal density over the share below, without forming either."""
    return np.asarray(np.sqrt(2 / np.pi) / _special().erfcx(-values / np.sqrt(2)))


def x_log_x(values: Array) -> Array:
    """x log(x), which is 0 at 0."""
    return np.asarray(_special().xlogy(values, values))


def f_tail(statistic: float, numerator_df: int, denominator_df: int | None) -> float:
    """The chance of an F at least this large."""
    if denominator_df is None:
        return chi_square_tail(statistic * numerator_df, numerator_df)
    return float(_special().fdtrc(numerator_df, denominator_df, statistic))


def chi_square_tail(statistic: float, df: int) -> float:
    """The chance of a chi-square at least this large."""
    return float(_special().chdtrc(df, statistic))


def gamma_tail(shape: Array, values: Array) -> Array:
    """The chance that a gamma variable of this shape, and of scale 1, is at least each value."""
    return np.asarray(_special().gammaincc(shape, values))


def log_gamma(values: Array) -> Array:
    """log(Gamma(x)), which is log((x - 1)!) for a whole x."""
    return np.asarray(_special().gammaln(values))


def log_beta(left: Any, right: Any) -> Array:
    """log(Gamma(a) Gamma(b) / Gamma(a + b)), which does not cancel where one of them is huge."""
    return np.asarray(_special().betaln(left, right))


def count_interval(mean: Array, excess: Array, coverage: float) -> tuple[Array, Array]:
    """Whole bounds that hold at least this share of a negative binomial distribution.

    Its variance is mean + excess * mean^2, so with no excess it is the Poisson.
    """
    from scipy.stats import nbinom

    tail = (1 - coverage) / 2
    size = 1 / np.maximum(excess, 1e-8 / np.maximum(mean, 1.0))
    # Past this mean the counts' own noise is normal, and the search for a quantile is slow.
    huge = mean > 1e9
    chance = size / (size + np.where(huge, 1.0, mean))
    shape = 1 / (1 / size + 1 / np.maximum(mean, 1.0))
    lower, upper = (
        np.where(
            huge,
            np.round(mean * _special().gammaincinv(shape, share) / shape),
            nbinom.ppf(share, size, chance),
        )
        for share in (tail, 1 - tail)
    )
    return lower, upper


def f_interval(
    numerator_df: Any, denominator_df: Any, coverage: float, df: int | None
) -> tuple[Array, Array]:
    """The central bounds of F, with tails as far out as t's on `df` are beside the normal's."""
    tail = _special().ndtr(-critical_value(coverage, df))
    top, bottom = np.minimum(numerator_df, 1e12), np.minimum(denominator_df, 1e12)
    return _special().fdtri(top, bottom, tail), 1 / _special().fdtri(bottom, top, tail)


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
