"""Poisson regression, for counts and other targets from zero up: log(mean) = eta."""

import numpy as np

from leastwise.families.family import CountSpread, Derivatives, Uncertainty
from leastwise.families.from_zero import FromZero
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.residuals import derivatives
from leastwise.numerics.distributions import log_gamma, x_log_x

_LEAST_ETA = -320.0  # below this the mean is held fixed, so that score / curvature stays finite


class Poisson(FromZero):
    """The variance equals the mean."""

    name = "poisson"
    title = "Poisson regression"
    requirement = "A Poisson model needs a target of 0 or more. Mend it, or use " + option(
        "family", "linear"
    )
    canonical = True
    core_loss = "poisson"
    statistics = ("likelihood", *FromZero.statistics, "events")
    overdispersion = (
        "For counts, " + option("family", "negative-binomial") + " allows for the extra spread."
    )

    def deviance(self, eta: Array, y: Array) -> Array:
        return self.derivatives(eta, y).deviance

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        return Derivatives(*derivatives("poisson", eta, y))

    def information(self, eta: Array) -> Array:
        return self.link.mean(np.maximum(eta, _LEAST_ETA))

    def pearson(self, eta: Array, y: Array) -> Array:
        mean = self.information(eta)
        return np.asarray((y - mean) ** 2 / mean)

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """The log-likelihood of a perfect fit."""
        if y.max() < len(y) and np.array_equal(whole := y.astype(np.intp), y):
            weights = np.bincount(whole, weights)  # each count's gamma function is taken once
            y = np.arange(len(weights), dtype=np.float64)
        return float((x_log_x(y) - y - log_gamma(y + 1)) @ weights)

    def count_spread(self, uncertainty: Uncertainty) -> CountSpread:
        return CountSpread(*uncertainty.excess_variance, uncertainty.coverage)

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """The bounds of a negative binomial, which allows for overdispersion and the mean's error.

        The weight of a rate is its exposure, so the bounds are those of its count over that.
        """
        count = self.link.mean(eta) * uncertainty.weights
        lower, upper = self.count_spread(uncertainty).bounds(count, uncertainty.eta_sd)
        return lower / uncertainty.weights, upper / uncertainty.weights
