"""Logistic and probit regression, for a target of two classes or a share of trials.

Logistic regression has P(y = 1) = 1 / (1 + exp(-eta)). Probit regression has P(y = 1) = Phi(eta),
where Phi is the standard normal distribution function.
"""

from collections.abc import Collection
from typing import Self

import numpy as np

from leastwise.families.family import Derivatives, Family, Ratio, Separable, Uncertainty
from leastwise.families.links import Logit, NormalQuantile
from leastwise.families.properties import Property, Reasons
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.residuals import derivatives
from leastwise.numerics.distributions import (
    inverse_mills_ratio,
    log_gamma,
    log_normal_cdf,
    normal_quantiles,
    x_log_x,
)

# Past this value of eta the tail is held fixed, so that score / curvature stays finite.
_FARTHEST_PROBIT = 20.0


class Binomial(Family):
    """The mean is a probability. With `shares`, y is the share of successes in `weight` trials."""

    parameter_names: tuple[str, ...] = ("shares",)
    certain_eta: float  # where the probability is within 1e-6 of 1

    has_classes = True
    incidental_bias = "slopes"
    loss_name = "log_loss"
    loss_per_deviance = 0.5
    metrics: tuple[str, ...] = ("log_loss", "accuracy", "auc")
    statistics: tuple[str, ...] = ("likelihood", "deviance", "events")
    plots: tuple[str, ...] = ("curve", "roc", "calibration", "influence")
    separation: Separable | None = Separable(
        "The class of {rows} follows without error from {terms}",
        remedy="For finite ones, use "
        + option("family", "logistic")
        + " with "
        + option("firth", True)
        + ", or "
        + option("penalty", "ridge")
        + ".",
    )

    def __init__(self, shares: bool = False) -> None:
        self.shares = shares
        if shares:
            self.has_classes = False
            self.weights_are_trials = True
            self.requirement = "A share of successes lies between 0 and 1. Mend it"
            self.loss_name = Family.loss_name
            self.loss_per_deviance = Family.loss_per_deviance
            self.metrics = Family.metrics
            self.plots = Family.plots
            self.statistics = (*self.statistics, "dispersion")
            self.overdispersion = "The trials of one row may not be independent."

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        """The family of shares, if the target has some and weights count its trials."""
        return self.changed(shares=True) if weighted and any(map(_is_share, levels)) else self

    def out_of_range(self, y: Array) -> Array:
        return (y < 0) | (y > 1)

    def perfect_log_likelihood(self, y: Array) -> Array | float:
        """The log-likelihood of one trial whose probability is y itself."""
        return x_log_x(y) + x_log_x(1 - y) if self.shares else 0.0

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """For shares, a perfect fit's log-likelihood, with the ways to place the successes."""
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

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the probability, since bounds on a class would nearly always be 0 and 1."""
        return self.confidence_interval(eta, uncertainty)


def _is_share(level: str) -> bool:
    try:
        return 0 < float(level) < 1
    except ValueError:
        return False


class Logistic(Binomial):
    """The deviance of two classes is twice the log-loss. `firth` has an optimiser of its own."""

    name = "logistic"
    title = "Logistic regression"
    link = Logit()
    parameter_names = ("shares", "firth")
    canonical = has_conditional_likelihood = True
    steepest = 0.25
    core_loss = "logistic"
    certain_eta = 14.0
    ratio = Ratio("odds_ratio", "Odds ratio")

    def __init__(self, shares: bool = False, firth: bool = False) -> None:
        super().__init__(shares)
        self.firth = firth
        if firth:
            self.title = "Firth's logistic regression"
            self.optimiser = "firth"
            self.has_profile_tests = True
            self.separation = None

    @property
    def lacks(self) -> Reasons:
        if not self.firth:
            return super().lacks
        penalty = "its own penalty rests on the information of every coefficient"
        scores = "its penalty shifts each row's score, and its tests profile the likelihood instead"
        return super().lacks | {
            Property.NEWTON_STEPS: f"{penalty}, and removes the bias only if all are free",
            Property.PLAIN_MATRIX: penalty,
            Property.ZERO_SCORES: scores,
        }

    @property
    def short_title(self) -> str:
        return "Logistic, Firth" if self.firth else super().short_title

    def deviance(self, eta: Array, y: Array) -> Array:
        return self.derivatives(eta, y).deviance

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        return Derivatives(*derivatives("logistic", eta, y))

    def information(self, eta: Array) -> Array:
        return self.derivatives(eta, np.zeros(np.shape(eta))).curvature

    def first_guess(self, y: Array, mean: float) -> Array:
        return np.asarray(np.log((y + mean) / (2 - y - mean)))


def _of_success(eta: Array) -> tuple[Array, Array]:
    """The score and the curvature of a row whose y is 1."""
    eta = np.minimum(eta, _FARTHEST_PROBIT)
    score = inverse_mills_ratio(eta)
    return score, np.where(eta < -1e4, 1.0, score * (score + eta))  # which would cancel there


class Probit(Binomial):
    """The probit family, in which a failure at eta is as likely as a success at -eta."""

    name = "probit"
    title = "Probit regression"
    link = NormalQuantile()
    steepest = 1.0
    core_loss = "probit"
    certain_eta = 4.75

    def deviance(self, eta: Array, y: Array) -> Array:
        if self.shares:
            likelihood = y * log_normal_cdf(eta) + (1 - y) * log_normal_cdf(-eta)
            return np.asarray(2 * (self.perfect_log_likelihood(y) - likelihood))
        return -2 * log_normal_cdf((2 * y - 1) * eta)

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        up, up_curvature = _of_success(eta)
        down, down_curvature = _of_success(-eta)
        curvature = y * up_curvature + (1 - y) * down_curvature
        return Derivatives(self.deviance(eta, y), y * up - (1 - y) * down, curvature)

    def information(self, eta: Array) -> Array:
        return np.asarray(_of_success(eta)[0] * _of_success(-eta)[0])

    def first_guess(self, y: Array, mean: float) -> Array:
        return normal_quantiles((y + mean) / 2)
