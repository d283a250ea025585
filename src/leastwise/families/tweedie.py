"""Tweedie regression, for amounts that are often exactly zero, such as claims: log(mean) = eta."""

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import UsageError
from leastwise.families.family import Derivatives, Ratio, Uncertainty
from leastwise.families.from_zero import FromZero
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import compound_poisson_interval, critical_value, f_interval

_FARTHEST = 300.0  # the log of any power of the mean is held within this, so that it stays finite


class Tweedie(FromZero):
    """The variance is the dispersion times mean^power.

    A power between 1 and 2 is that of a Poisson number of gamma amounts. 1 is Poisson's variance, 2
    the gamma's, 3 the inverse Gaussian's, and 0 is constant. The likelihood has no closed form.
    """

    name = "tweedie"
    parameter_names = ("power",)
    estimates_dispersion = True
    weights_are_precisions = True
    ratio = Ratio("rate_ratio", "Mean ratio")

    def __init__(self, power: float = 1.5) -> None:
        check_number("power", power, 0, 10)
        if 0 < power < 1:
            raise UsageError(
                "No distribution has " + option("power", power) + ". Use 0, or from 1 up."
            )
        self.power = float(power)
        self.title = f"Tweedie regression (power {power:g})"
        self.canonical = power == 1
        self.requirement = "A Tweedie model needs a target of 0 or more. Mend it"
        if power >= 2:
            self.requirement = "This power needs a target above 0. Mend it, or use " + option(
                "power", 1.5
            )
        if power == 0:
            self.requirement = ""
        if not 1 <= power < 2:
            self.separation = None

    def out_of_range(self, y: Array) -> Array:
        return y <= 0 if self.power >= 2 else y < 0

    def deviance(self, eta: Array, y: Array) -> Array:
        """2 times the integral of (y - m) / m^power from the mean to y."""
        if self.power == 0:
            return np.asarray((y - self.link.mean(eta)) ** 2)
        power = self.power
        positive = y > 0
        log_y = np.log(np.where(positive, y, 1.0))
        gap = eta - log_y
        of_positive = _mean_to(2 - power, log_y) * (_grown(2 - power, gap) - _grown(1 - power, gap))
        of_zero = _mean_to(2 - power, eta) / (2 - power) if power < 2 else 0.0
        return np.asarray(2 * np.where(positive, of_positive, of_zero))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The derivatives. Outside the powers 1 to 2, a negative curvature is kept above zero."""
        pull = y * _mean_to(1 - self.power, eta)
        expected = self.information(eta)
        curvature = (2 - self.power) * expected + (self.power - 1) * pull
        if not 1 <= self.power <= 2:
            curvature = np.maximum(curvature, expected / 10)
        return Derivatives(self.deviance(eta, y), pull - expected, curvature)

    def information(self, eta: Array) -> Array:
        return _mean_to(2 - self.power, eta)

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds for the row's own variance plus that of the mean, each as a share of mean^2."""
        mean = self.link.mean(eta)
        noise = uncertainty.scale**2 / (uncertainty.weights * self.information(eta))
        if self.power == 0:
            margin = critical_value(uncertainty.coverage, uncertainty.df) * np.sqrt(
                noise + uncertainty.eta_sd**2
            )
            lower, upper = 1 - margin, 1 + margin
        elif self.power >= 2:  # as for the gamma family
            lower, upper = f_interval(
                2 / noise, 2 / uncertainty.eta_sd**2, uncertainty.coverage, uncertainty.df
            )
        else:
            variance = noise + uncertainty.eta_sd**2 * (1 + noise)
            lower, upper = compound_poisson_interval(
                self.power, variance, uncertainty.coverage, uncertainty.df
            )
        return mean * lower, mean * upper


def _mean_to(power: float, eta: Array) -> Array:
    return np.asarray(np.exp(np.clip(power * eta, -_FARTHEST, _FARTHEST)))


def _grown(power: float, gap: Array) -> Array:
    """(exp(power * gap) - 1) / power, which is the gap itself at a power of 0."""
    return np.expm1(power * gap) / power if power else gap
