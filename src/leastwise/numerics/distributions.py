"""Tail areas and quantiles. A `df` of None means the normal distribution."""

from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array


def _special() -> Any:
    from scipy import special  # half the import time of scipy.stats, and only paid when needed

    return special


def two_sided_p(statistic: Array, df: int | None) -> Array:
    tail = -np.abs(statistic)
    return np.asarray(2 * (_special().ndtr(tail) if df is None else _special().stdtr(df, tail)))


def critical_value(coverage: float, df: int | None) -> float:
    """The half-width, in standard errors, of an interval that covers with this probability."""
    tail = (1 - coverage) / 2
    return -float(_special().ndtri(tail) if df is None else _special().stdtrit(df, tail))


def normal_quantiles(probabilities: Array) -> Array:
    return np.asarray(_special().ndtri(probabilities))


def f_tail(statistic: float, numerator_df: int, denominator_df: int) -> float:
    return float(_special().fdtrc(numerator_df, denominator_df, statistic))


def chi_square_tail(statistic: float, df: int) -> float:
    return float(_special().chdtrc(df, statistic))
