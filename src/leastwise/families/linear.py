"""Linear regression: the target is its linear predictor plus normal noise of one variance."""

import numpy as np

from leastwise.families.family import Derivatives, Family, LikelihoodSums, Uncertainty
from leastwise.families.links import Identity
from leastwise.numerics.arrays import Array


class Linear(Family):
    """The deviance is the squared error, and the dispersion is the noise's variance."""

    name = "linear"
    title = "Linear regression"
    link = Identity()
    quadratic = canonical = True
    estimates_dispersion = True
    weights_are_precisions = True
    steepest = 1.0
    core_loss = "squared"
    loss_name = "mse"
    metrics = ("mse", "rmse", "r2")
    statistics = ("variance", "likelihood")
    checks = ("breusch_pagan", "durbin_watson", "jarque_bera", "reset", "outliers")
    plots = ("curve", "predicted", "residuals", "qq", "influence")
    ordinary_influence = 10.0

    @property
    def short_title(self) -> str:
        return "OLS"

    def deviance(self, eta: Array, y: Array) -> Array:
        return np.asarray((y - eta) ** 2)

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        return Derivatives(self.deviance(eta, y), y - eta, self.information(eta))

    def information(self, eta: Array) -> Array:
        return np.ones_like(eta)

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        return float(np.log(weights).sum())

    def log_likelihood(self, sums: LikelihoodSums) -> float:
        """The log-likelihood at the variance RSS / n.

        A row of weight w has 1 / w of that variance.
        """
        variance = np.float64(sums.deviance) / sums.rows
        return float(sums.constant - sums.rows * (np.log(2 * np.pi * variance) + 1)) / 2

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds for the sum of two independent errors: the mean's, and the row's own noise."""
        both = np.hypot(uncertainty.eta_sd, uncertainty.scale / np.sqrt(uncertainty.weights))
        return self.confidence_interval(eta, uncertainty._replace(eta_sd=both))
