"""Tests of what classical errors assume, on residuals in memory: even spread, and independence.

Throughout, r is the vector of Pearson residuals and Q an orthonormal basis of the weighted terms,
so that the hat matrix is Q Q'. Coefficient j errs by a_j @ r, where a_j is a column of `loadings`.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, effective_count, or_one
from leastwise.numerics.distributions import gamma_tail, normal_cdf
from leastwise.passes.level_sums import sum_by

_CLIPPED_SHARE = 0.975  # residuals are clipped at this quantile of their sizes


class Correlation(NamedTuple):
    """The correlation of neighbours' residuals, beyond that which fitting itself brings about."""

    value: float
    p_value: float  # one-sided, in the direction of the value


class Inflation(NamedTuple):
    """Each coefficient's variance over its classical variance, with a one-sided p-value."""

    ratios: Array
    p_values: Array


def clipped(residuals: Array) -> Array:
    """The residuals with the wildest pulled in, so that a few rows cannot decide a test."""
    sizes = np.abs(residuals)
    place = int(_CLIPPED_SHARE * (len(sizes) - 1))
    limit = max(np.partition(sizes, place)[place], 2.5 * sizes.mean())
    pulled = np.clip(residuals, -limit, limit)
    return np.asarray(pulled - pulled.mean() + residuals.mean())


def neighbour_correlation(
    residuals: Array, basis: Array, pairs: tuple[Array, Array], shared: Array | float = 0.0
) -> Correlation:
    """The test that the residuals of these pairs of rows are uncorrelated.

    For independent rows, E[r_i r_j] = -sigma^2 h_ij. The products less that, over sigma^2, have
    mean 0 and variance 1, so their sum is about normal. `shared` is the part of h_ii and h_ij that
    is due to an absorbed level which both rows have.
    """
    first, second = pairs
    if len(first) < 6:
        return Correlation(0.0, 1.0)
    leverage = np.einsum("ij,ij->i", basis, basis)
    slack = np.mean(1 - shared - (leverage[first] + leverage[second]) / 2)
    variance = np.mean(residuals[first] ** 2 + residuals[second] ** 2) / 2
    if not (variance > 0 and slack > 0.05):
        return Correlation(0.0, 1.0)
    expected = -np.mean(np.einsum("ij,ij->i", basis[first], basis[second]) + shared) / slack
    value = float(residuals[first] @ residuals[second] / len(first) / variance - expected)
    statistic = abs(value) * math.sqrt(len(first) / slack**0.5)
    return Correlation(min(value, 0.99), float(normal_cdf(np.array(-statistic))))


def group_inflation(
    residuals: Array, loadings: Array, groups: Array, absorbed: Array | None, slack: float
) -> Inflation:
    """The test that the rows of a group err independently, as far as each coefficient goes.

    With S_g the sum of a * r over group g, independent rows give E[S_g^2] = sigma^2 V_g, where V_g
    is the sum of a^2. If the groups are absorbed, with 1 / n_g in `absorbed`, V_g loses
    (sum of a)^2 / n_g. The ratio of the sums over groups is about chi-square over its degrees of
    freedom, which are Satterthwaite's. `slack` is the mean of 1 - leverage.
    """
    count = int(groups.max()) + 1
    observed = np.square(sum_by(groups, count, loadings * residuals[:, None])).sum(axis=0)
    expected = sum_by(groups, count, loadings**2)
    if absorbed is not None:
        centring = sum_by(groups, count, loadings * np.sqrt(absorbed)[:, None]) ** 2
        expected = np.maximum(expected - centring, 0.0)
    total = or_one(expected.sum(axis=0))
    ratios = observed / total / (np.mean(residuals**2) / slack or 1.0)
    df = np.maximum(effective_count(expected), 1.0)
    return Inflation(ratios, gamma_tail(df / 2, ratios * df / 2))


def association(values: Array, directions: Array) -> Array:
    """For each column of `directions`, the two-sided p-value of its correlation with `values`.

    The null distribution is that of shuffling the values. Its first three moments are exact, and
    a gamma distribution with those moments gives the tail (Mielke, 1984). So the test keeps its
    size where both sides are skewed, as squared residuals and squared terms are.
    """
    count = len(values)
    left = values - values.mean()
    right = directions - directions.mean(axis=0)
    squares = right * right
    left_size = math.sqrt(left @ left) or 1.0
    right_size = np.sqrt(squares.sum(axis=0))
    varies = right_size > 1e-9 * np.abs(directions[0]) * math.sqrt(count)
    right_size = np.where(varies & (right_size > 0), right_size, np.inf)
    left /= left_size
    statistic = left @ right / right_size * math.sqrt(count - 1)
    cubes = np.einsum("ij,ij->j", squares, right) / right_size**3
    skewness = (left * left) @ left * cubes * count * math.sqrt(count - 1) / (count - 2)
    # The short tail is taken as normal, since a gamma's ends too early.
    skewness = np.maximum(skewness * np.sign(statistic), 0.01)
    shape = 4 / skewness**2
    tail = gamma_tail(shape, shape + np.abs(statistic) * np.sqrt(shape))
    return np.asarray(np.minimum(2 * tail, 1.0))
