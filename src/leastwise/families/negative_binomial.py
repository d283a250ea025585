"""Negative binomial regression, for counts that vary more than Poisson's: log(mean) = eta.

Theta and the coefficients each maximise the likelihood in turn, as in R's MASS::glm.nb. The two
are nearly uncorrelated, so a few turns settle both.
"""

import math
from functools import partial
from typing import Self

import numpy as np

from leastwise.checks import check_number
from leastwise.families.family import CountSpread, Derivatives, FittedRows, Uncertainty
from leastwise.families.from_zero import FromZero
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value, log_beta, normal_cdf

LARGEST_THETA = 1e12  # stands for infinity, where the model is Poisson's
_FARTHEST = 320.0  # past this eta is held fixed, so that score / curvature stays finite
_MOST_STEPS = 100
_TOLERANCE = 1e-10  # of log(theta)
_NOISE = 1e-14  # of the score's terms


class NegativeBinomial(FromZero):
    """The variance is mean + mean^2 / theta. Without a `theta`, the fit estimates one."""

    name = "negative-binomial"
    title = "Negative binomial regression"
    parameter_names = ("theta",)
    requirement = (
        "A negative binomial model needs a target of 0 or more. Mend it, or use "
        + option("family", "linear")
    )
    incidental_bias = "dispersion"
    extra_parameters = 1
    statistics = ("likelihood", *FromZero.statistics, "events", "theta")

    def __init__(self, theta: float | None = None) -> None:
        check_number("theta", theta, 0, kind="open")
        self.theta = theta
        self._size = theta or 1.0
        if theta == LARGEST_THETA:
            self.notes = (
                "The counts vary no more than Poisson's, so theta has no finite best value",
            )

    def pilot(self) -> Self | None:
        return self.changed(theta=1.0) if self.theta is None else None

    def updated(self, rows: FittedRows, tolerance: float) -> Self:
        """The family after Newton's steps on log(theta), at a pass each."""
        theta = self._size
        for _ in range(_MOST_STEPS):
            slope, bend, size = rows.sum(partial(_theta_derivatives, theta), "Theta")
            curvature = -theta * (slope + theta * bend)
            slope *= theta
            if abs(slope) <= _TOLERANCE * curvature + _NOISE * theta * size:
                break
            step = slope / curvature if curvature > abs(slope) / 2 else math.copysign(2.0, slope)
            last = theta
            theta = min(theta * math.exp(step), LARGEST_THETA)
            if theta == last or abs(step) < 1e-3:  # the next turn goes on from better coefficients
                break
        return self if theta == self.theta else self.changed(theta=theta)

    def deviance(self, eta: Array, y: Array) -> Array:
        """2 (y log(y / mean) - (y + theta) log((y + theta) / (mean + theta)))

        It is written with logs of ratios near 1, so that neither a huge count nor a huge theta
        makes it cancel.
        """
        mean = self._mean(eta)
        theta = self._size
        pull = (y - mean) / (y + theta)
        of_y = y * _log_ratio(theta * pull / mean, y * (mean + theta) / (mean * (y + theta)))
        return np.asarray(2 * (of_y + theta * _log_ratio(-pull, (mean + theta) / (y + theta))))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        mean = self._mean(eta)
        share = self._size / (self._size + mean)
        curvature = (y + self._size) * share * (mean / (self._size + mean))
        return Derivatives(self.deviance(eta, y), share * (y - mean), curvature)

    def information(self, eta: Array) -> Array:
        mean = self._mean(eta)
        return np.asarray(mean * (self._size / (self._size + mean)))

    def _mean(self, eta: Array) -> Array:
        return self.link.mean(np.clip(eta, -_FARTHEST, _FARTHEST))

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """The log-likelihood of a perfect fit, to which a row of zero adds nothing."""
        weights = weights[y > 0]
        y = y[y > 0]
        theta = self._size
        ways = -np.log(y) - log_beta(theta, y)
        return float((ways - theta * np.log1p(y / theta) - y * np.log1p(theta / y)) @ weights)

    def count_spread(self, uncertainty: Uncertainty) -> CountSpread:
        """The spread that theta gives a count.

        In few rows theta is both too large and unsure, as a variance over n would be. So the spread
        is taken over n - k, and the tails reach as far as t's.
        """
        excess = uncertainty.rows / uncertainty.spare_rows / self._size
        reach = critical_value(uncertainty.coverage, uncertainty.spare_rows)
        return CountSpread(0.0, excess, min(2 * float(normal_cdf(np.array(reach))) - 1, 1 - 1e-15))

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        return self.count_spread(uncertainty).bounds(self.link.mean(eta), uncertainty.eta_sd)


def _log_ratio(less_one: Array, ratio: Array) -> Array:
    """The log of a ratio, from whichever form keeps more digits. A ratio of 0 gives 0."""
    near = np.log1p(np.maximum(less_one, -0.5))
    return np.asarray(np.where(less_one > -0.5, near, np.log(np.where(ratio > 0, ratio, 1.0))))


def _theta_derivatives(theta: float, eta: Array, y: Array, weights: Array) -> Array:
    """The log-likelihood's first two derivatives in theta, and the size of the first's terms."""
    mean = np.exp(eta)
    counts, places = np.unique(y, return_inverse=True)
    first, second = _gamma_gaps(counts, theta) @ np.bincount(places, weights)
    gap = (y - mean) / (theta + mean)
    logs = np.where(gap > -0.5, np.log1p(gap), np.log((theta + y) / (theta + mean)))
    size = abs(first) + np.abs(gap) @ weights
    return np.array([first + (logs - gap) @ weights, second + gap**2 / (theta + y) @ weights, size])


def _gamma_gaps(y: Array, theta: float) -> Array:
    """g(theta + y) - g(theta) and its derivative, for g = digamma - log.

    For a large theta these would cancel, so they come from g's series.
    """
    from scipy import special

    if theta < 100:
        at = np.append(theta, theta + y)
        values = np.array([special.digamma(at) - np.log(at), special.polygamma(1, at) - 1 / at])
        return np.asarray(values[:, 1:] - values[:, :1])
    powers, factors = np.array([[1, 2, 4, 6], [-1 / 2, -1 / 12, 1 / 120, -1 / 252]])[:, :, None]
    growth = np.log1p(y / theta)
    first = factors * theta**-powers * np.expm1(-powers * growth)
    second = -powers * factors * theta ** (-powers - 1) * np.expm1(-(powers + 1) * growth)
    return np.array([first.sum(axis=0), second.sum(axis=0)])
