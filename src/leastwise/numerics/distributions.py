"""Tail probabilities, quantiles and special functions, for tests and prediction intervals.

`df` is the degrees of freedom of Student's t, and None means the normal distribution. Most of these
functions wrap `scipy.special`. SciPy has no Tweedie distribution, so the quantiles of that one are
computed here.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array

# The expected numbers of gamma amounts at which Tweedie quantiles are tabulated. Past the last,
# the distribution is all but normal.
_COUNTS = np.geomspace(1e-4, 400, 300)
_HALVINGS = 36  # steps of the bisection for each quantile


@cache
def _special() -> Any:
    from scipy import special  # half the import time of scipy.stats, and only paid when needed

    return special


def two_sided_p(statistic: Array, df: Array | float | None) -> Array:
    """The probability of a t or z statistic at least this far from zero."""
    tail = -np.abs(statistic)
    return np.asarray(2 * (_special().ndtr(tail) if df is None else _special().stdtr(df, tail)))


def critical_values(coverage: float, df: Array) -> Array:
    """The `critical_value` at each of some degrees of freedom."""
    return np.asarray(-_special().stdtrit(df, (1 - coverage) / 2))


@lru_cache(maxsize=64)
def critical_value(coverage: float, df: float | None) -> float:
    """The half-width, in standard errors, of an interval that covers with this probability."""
    tail = (1 - coverage) / 2
    return -float(_special().ndtri(tail) if df is None else _special().stdtrit(df, tail))


def normal_quantiles(probabilities: Array) -> Array:
    """The values below which the standard normal has these probabilities."""
    return np.asarray(_special().ndtri(probabilities))


def normal_cdf(values: Array) -> Array:
    """The probability that a standard normal variable is below each value."""
    return np.asarray(_special().ndtr(values))


def log_normal_cdf(values: Array) -> Array:
    """The log of the standard normal distribution function, accurate far into the tail."""
    return np.asarray(_special().log_ndtr(values))


def inverse_mills_ratio(values: Array) -> Array:
    """The standard normal density over its distribution function, also where both underflow."""
    return np.asarray(np.sqrt(2 / np.pi) / _special().erfcx(-values / np.sqrt(2)))


def x_log_x(values: Array) -> Array:
    """x log(x), which is 0 at 0."""
    return np.asarray(_special().xlogy(values, values))


def f_tail(statistic: float, numerator_df: int, denominator_df: float | None) -> float:
    """The probability of an F statistic at least this large. A denominator of None is infinite."""
    if denominator_df is None:
        return chi_square_tail(statistic * numerator_df, numerator_df)
    return float(_special().fdtrc(numerator_df, denominator_df, statistic))


def chi_square_tail(statistic: float, df: int) -> float:
    """The probability of a chi-square statistic at least this large."""
    return float(_special().chdtrc(df, statistic))


def gamma_tail(shape: Array, values: Array) -> Array:
    """The probability that a gamma variable of this shape and of scale 1 is at least each value."""
    return np.asarray(_special().gammaincc(shape, values))


def binomial_tail(count: int, trials: int, chance: float) -> float:
    """The probability of at least `count` events in so many trials."""
    return float(_special().bdtrc(count - 1, trials, chance))


def log_gamma(values: Array) -> Array:
    """log(Gamma(x)), which is log((x - 1)!) for a whole x."""
    return np.asarray(_special().gammaln(values))


def log_beta(left: Any, right: Any) -> Array:
    """log(Gamma(a) Gamma(b) / Gamma(a + b)), accurate also where a or b is huge."""
    return np.asarray(_special().betaln(left, right))


def count_interval(mean: Array, excess: Array, coverage: float) -> tuple[Array, Array]:
    """Integer bounds that hold at least the share `coverage` of a negative binomial distribution.

    The variance is mean + excess * mean^2, so an excess of zero gives the Poisson distribution.
    """
    tail = (1 - coverage) / 2
    size = 1 / np.maximum(excess, 1e-8 / np.maximum(mean, 1.0))
    # Past this mean the search for a quantile is slow, and a gamma distribution is as good.
    huge = ~(mean <= 1e9)
    shape = 1 / (1 / size + 1 / np.maximum(mean, 1.0))
    lower, upper = (_count_quantiles(np.where(huge, 1.0, mean), size, p) for p in (tail, 1 - tail))
    for bound, share in ((lower, tail), (upper, 1 - tail)):
        bound[huge] = np.round(
            mean[huge] * _special().gammaincinv(shape[huge], share) / shape[huge]
        )
    return lower, upper


def _count_quantiles(mean: Array, size: Array, share: float) -> Array:
    """The least counts up to which a negative binomial has this share of its probability.

    They are found by bisection, between the bounds that Cantelli's inequality gives.
    """
    spread = np.sqrt(mean + mean**2 / size)
    short = np.maximum(np.floor(mean - spread * np.sqrt(1 / share - 1)), 0.0) - 1
    enough = np.minimum(np.ceil(mean + spread * np.sqrt(share / (1 - share))), 2.0**52)
    while len(at := np.flatnonzero(enough - short > 1)):
        middle = np.floor((short[at] + enough[at]) / 2)
        above = _special().betainc(middle + 1, size[at], mean[at] / (size[at] + mean[at]))
        reached = above <= 1 - share
        enough[at[reached]] = middle[reached]
        short[at[~reached]] = middle[~reached]
    return np.asarray(enough)


def f_interval(
    numerator_df: Any, denominator_df: Any, coverage: float, df: int | None
) -> tuple[Array, Array]:
    """The bounds of a central interval of the F distribution.

    The interval is widened to allow for an estimated dispersion with `df` degrees of freedom: each
    tail has the normal probability that lies beyond the critical value of t on `df`.
    """
    tail = _special().ndtr(-critical_value(coverage, df))
    top = np.minimum(numerator_df, 1e12)
    bottom = np.minimum(denominator_df, 1e12)
    return _special().fdtri(top, bottom, tail), 1 / _special().fdtri(bottom, top, tail)


def compound_poisson_interval(
    power: float, variance: Array, coverage: float, df: int | None
) -> tuple[Array, Array]:
    """The bounds of an interval of the Tweedie distribution with mean 1 and this variance.

    A Tweedie variable is the sum of a Poisson number of gamma amounts. At a mean of 1, the power
    and the expected number of amounts, 1 / ((2 - power) * variance), determine it. So one table of
    quantiles over that number serves every row, by interpolation.

    Where the probability of zero alone exceeds the lower tail, the interval starts at zero and the
    upper tail gets the probability of both.
    """
    power = max(power, 1.01)
    reach = critical_value(coverage, df)
    tail = float(normal_cdf(np.array(-reach)))
    count = 1 / ((2 - power) * variance)
    lower, upper, one_sided = (
        np.interp(np.log(count), np.log(_COUNTS), _quantiles(power, share))
        for share in (tail, 1 - tail, 1 - 2 * tail)
    )
    from_zero = np.exp(-count) > tail
    lower = np.where(from_zero, 0.0, lower)
    upper = np.where(from_zero, one_sided, upper)
    shrink = np.sqrt(np.minimum(_COUNTS[-1] / count, 1.0))
    return 1 + (lower - 1) * shrink, 1 + (upper - 1) * shrink


@lru_cache(maxsize=12)
def _quantiles(power: float, share: float) -> Array:
    """The Tweedie quantile at probability `share` and mean 1, for each number in `_COUNTS`.

    It is found by bisection on the log scale.
    """
    from scipy import special

    shape = (2 - power) / (power - 1)
    count = _COUNTS[:, None]
    amounts = np.maximum(np.floor(count - 6 * np.sqrt(count)), 1) + np.arange(250)
    chances = np.exp(amounts * np.log(count) - count - special.gammaln(amounts + 1))
    rows, places = np.nonzero(chances > 1e-10)
    shapes = shape * amounts[rows, places]
    chances = chances[rows, places]
    low = np.full(len(count), -40.0)
    high = np.full(len(count), 20.0)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        below = special.gammainc(shapes, (np.exp(middle) * shape * _COUNTS)[rows])
        short = np.exp(-_COUNTS) + np.bincount(rows, chances * below) < share
        low = np.where(short, middle, low)
        high = np.where(short, high, middle)
    return np.asarray(np.where(np.exp(-_COUNTS) >= share, 0.0, np.exp(high)))
