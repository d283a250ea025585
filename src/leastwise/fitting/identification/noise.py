"""The variance of a new row about its mean, where the family alone does not give it.

An overdispersed count of mean m is given the variance m + a m + b m^2. Pearson's statistic
estimates a + b mean(m), and the negative binomial likelihood chooses how that is shared between a
and b (Cameron and Trivedi, Regression Analysis of Count Data, section 3.3).
"""

import math
from functools import partial

import numpy as np

from leastwise.design.design import Noise
from leastwise.families.poisson import Poisson
from leastwise.fitting.estimate import Estimate, LinearPredictor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import Totals
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import log_beta, log_gamma
from leastwise.passes.batches import Batch

_CHANCE = 3.0  # the standard errors by which the dispersion must exceed 1
# A smaller relative excess of variance costs an interval under half a point of coverage.
_LEAST_EXCESS = 0.05
_QUADRATIC_SHARES = np.array([0.0, 0.5, 1.0])  # the shares of the excess that are tried for b
# The log-likelihood must exceed the Poisson one by this much, which a few stray rows do not give.
_LEAST_GAIN = 2.0


def noise_of(sample: Sample, estimate: Estimate, totals: Totals) -> Noise | None:
    """The variance that prediction intervals need beyond the family's, or None if they need none.

    Only overdispersed counts take a pass over the rows.
    """
    weighted = sample.design.weights is not None
    if estimate.bread is None:
        return None
    if not isinstance(estimate.family, Poisson):
        return (
            Noise(by_weight=True) if weighted and estimate.family.weights_are_precisions else None
        )
    rates = weighted and _has_fractions(sample)
    excess = _excess_variance(sample, estimate, totals, rates)
    return Noise(rates, *excess) if rates or any(excess) else None


def _has_fractions(sample: Sample) -> bool:
    """True if the first batch has a fractional target, which marks a rate and not a count.

    The weight of a rate is its exposure.
    """
    first = sample.rows.first()
    return first is not None and bool(np.any(first.y != np.round(first.y)))


def _excess_variance(
    sample: Sample, estimate: Estimate, totals: Totals, rates: bool
) -> tuple[float, float]:
    """The a and b of the variance m + a m + b m^2. Both are 0 without clear overdispersion."""
    assert estimate.bread is not None
    df = estimate.bread.df_residual
    mean_weight = totals.weight / totals.rows
    mean_count = totals.mean * mean_weight if rates else totals.mean
    if df < 1 or not mean_count > 0:
        return 0.0, 0.0
    excess = totals.pearson / (1.0 if rates else mean_weight) / df - 1
    if not excess > max(_LEAST_EXCESS, _CHANCE * math.sqrt((2 + 1 / mean_count) / df)):
        return 0.0, 0.0
    linear = excess * (1 - _QUADRATIC_SHARES)
    quadratic = excess * _QUADRATIC_SHARES / mean_count
    task = partial(_likelihood_gains, estimate.predictor, linear, quadratic, rates)
    gains = sample.rows_for_iterating.sum(task, "Dispersion") / (1.0 if rates else mean_weight)
    best = int(np.argmax(gains))
    if not gains[best] > _LEAST_GAIN:
        return 0.0, 0.0
    return float(linear[best]), float(quadratic[best])


def _likelihood_gains(
    predictor: LinearPredictor, linear: Array, quadratic: Array, rates: bool, batch: Batch
) -> Array:
    """The negative binomial log-likelihood less the Poisson one, for each pair of a and b."""
    exposure = batch.weights_or_ones if rates else 1.0
    mean = np.maximum(np.exp(predictor(batch.x)) * exposure, 1e-100)
    count = batch.y * exposure
    positive = np.where(count > 0, count, 1.0)
    gains = []
    for a, b in zip(linear, quadratic, strict=True):
        size = mean / (a + b * mean)
        rising = np.where(count > 0, log_gamma(positive) - log_beta(size, positive), 0.0)
        each = rising - count * np.log(size + mean) - size * np.log1p(mean / size) + mean
        gains.append(each.sum() if rates else each @ batch.weights_or_ones)
    return np.array(gains)
