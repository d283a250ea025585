"""Negative binomial regression, for counts that vary more than Poisson's: log(mean) = eta."""

import numpy as np

from leastwise.checks import check_number
from leastwise.families.family import Derivatives, Uncertainty
from leastwise.families.from_zero import FromZero
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import count_interval, critical_value, log_beta, normal_cdf

LARGEST_THETA = 1e12  # stands for infinity, where the model is Poisson's
_FARTHEST = 320.0  # past this eta is held fixed, so that score / curvature stays finite


class NegativeBinomial(FromZero):
    """The variance is mean + mean^2 / theta. Without a `theta`, the fit estimates one."""

    name = "negative-binomial"
    title = "Negative binomial regression"
    parameter_names = ("theta",)
    requirement = (
        "A negative binomial model needs a target of 0 or more. Mend it, or use --family linear"
    )
    method = "negative-binomial"
    extra_parameters = 1
    statistics = (*FromZero.statistics, "events", "theta")

    def __init__(self, theta: float | None = None) -> None:
        check_number("theta", theta, 0, kind="open")
        self.theta, self._size = theta, theta or 1.0

    def deviance(self, eta: Array, y: Array) -> Array:
        """2 (y log(y / mean) - (y + theta) log((y + theta) / (mean + theta)))

        It is written with logs of ratios near 1, so that neither a huge count nor a huge theta
        makes it cancel.
        """
        mean, theta = self._mean(eta), self._size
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
        y, weights, theta = y[y > 0], weights[y > 0], self._size
        ways = -np.log(y) - log_beta(theta, y)
        return float((ways - theta * np.log1p(y / theta) - y * np.log1p(theta / y)) @ weights)

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Doubt about the mean adds to the spread that theta gives it.

        In few rows theta is both too large and unsure, as a variance over n would be. So the spread
        is taken over n - k, and the tails reach as far as t's.
        """
        own = doubt.rows / doubt.spare_rows / self._size
        coverage = (
            2 * float(normal_cdf(np.array(critical_value(doubt.coverage, doubt.spare_rows)))) - 1
        )
        return count_interval(
            self.link.mean(eta), own + doubt.eta_sd**2 * (1 + own), min(coverage, 1 - 1e-15)
        )


def _log_ratio(less_one: Array, ratio: Array) -> Array:
    """From whichever form of a ratio keeps more digits. That of 0 is only ever multiplied by 0."""
    near = np.log1p(np.maximum(less_one, -0.5))
    return np.where(less_one > -0.5, near, np.log(np.where(ratio > 0, ratio, 1.0)))
