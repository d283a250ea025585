"""What logistic and probit regression share: a target of two classes, or a share of trials."""

from collections.abc import Collection
from typing import Self

import numpy as np

from leastwise.families.family import Family, Separable, Uncertainty
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import log_gamma, x_log_x


class Binomial(Family):
    """The mean is a probability. With `shares`, y is the share of successes in `weight` trials."""

    parameter_names: tuple[str, ...] = ("shares",)
    certain_eta: float  # where the probability is within 1e-6 of 1

    has_classes = True
    loss_name = "log_loss"
    loss_per_deviance = 0.5
    metrics: tuple[str, ...] = ("log_loss", "accuracy", "auc")
    statistics: tuple[str, ...] = ("likelihood", "deviance", "events")
    plots: tuple[str, ...] = ("curve", "roc", "calibration", "influence")
    separation: Separable | None = Separable(
        "The class of {rows} follows without error from {terms}",
        remedy="For finite ones, use --family logistic with --firth, or --penalty ridge.",
    )

    def __init__(self, shares: bool = False) -> None:
        self.shares = shares
        if shares:
            self.has_classes, self.weights_are_trials = False, True
            self.requirement = "A share of successes lies between 0 and 1. Mend it"
            self.loss_name, self.loss_per_deviance = Family.loss_name, Family.loss_per_deviance
            self.metrics, self.plots = Family.metrics, Family.plots
            self.statistics = (*self.statistics, "dispersion")
            self.overdispersion = "The trials of one row may not be independent."

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        """As in R, weights beside a target between 0 and 1 count its trials."""
        return self.changed(shares=True) if weighted and any(map(_is_share, levels)) else self

    def out_of_range(self, y: Array) -> Array:
        return (y < 0) | (y > 1)

    def perfect_log_likelihood(self, y: Array) -> Array | float:
        """That of one trial, where the probability is y itself."""
        return x_log_x(y) + x_log_x(1 - y) if self.shares else 0.0

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """With shares, the log of the ways to place the successes among the trials comes in."""
        if not self.shares:
            return 0.0
        successes = weights * y
        ways = (
            log_gamma(weights + 1) - log_gamma(successes + 1) - log_gamma(weights - successes + 1)
        )
        return float(np.sum(ways + weights * self.perfect_log_likelihood(y)))

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        squares = super().row_metrics(eta, y)
        return squares if self.shares else squares | {"accuracy": (eta >= 0) == y}

    def ends(self, y: Array) -> Array:
        return np.asarray(1.0 * (y == 1) - (y == 0))

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        return np.asarray(np.where(eta > 0, y == 1, y == 0) & (np.abs(eta) >= self.certain_eta))

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on a class would nearly always be 0 and 1, so these bound its probability."""
        return self.confidence_interval(eta, doubt)


def _is_share(level: str) -> bool:
    try:
        return 0 < float(level) < 1
    except ValueError:
        return False
