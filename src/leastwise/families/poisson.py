"""Poisson regression, for counts and other targets from zero up: log(mean) = eta."""

import numpy as np

from leastwise.families.family import Derivatives, Family, Ratio, Uncertainty
from leastwise.families.links import Log
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import count_interval, log_gamma

_LEAST_ETA = -320.0  # below this the mean is held fixed, so that score / curvature stays finite
_VANISHING = 14.0  # a mean this far below the typical one, in eta, is a millionth of it


class Poisson(Family):
    """The variance equals the mean."""

    name = "poisson"
    title = "Poisson regression"
    link = Log()
    requirement = "A Poisson model needs a target of 0 or more. Mend it, or use --family linear"
    canonical = True
    ratio = Ratio("rate_ratio", "Rate ratio")
    overdispersion = "A predictor that matters may be missing."
    separation = "The count of {rows} is 0, which follows without error from {terms}"

    def out_of_range(self, y: Array) -> Array:
        return y < 0

    def deviance(self, eta: Array, y: Array) -> Array:
        """2 (y log(y / mean) - y + mean), in a form that does not cancel for huge counts."""
        positive = y > 0
        gap = eta - np.log(np.where(positive, y, 1.0))
        return np.asarray(2 * np.where(positive, y * (np.expm1(gap) - gap), np.exp(gap)))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        mean = self.information(eta)
        return Derivatives(self.deviance(eta, y), y - mean, mean)

    def information(self, eta: Array) -> Array:
        return self.link.mean(np.maximum(eta, _LEAST_ETA))

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """The log-likelihood of a perfect fit."""
        return float((y * np.log(np.where(y > 0, y, 1.0)) - y - log_gamma(y + 1)) @ weights)

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        return np.asarray((y == 0) & (eta < typical_eta - _VANISHING))

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Doubt about the mean widens the Poisson to a negative binomial."""
        return count_interval(self.link.mean(eta), doubt.eta_sd**2, doubt.coverage)
