"""What a family says about a row, given its linear predictor eta and its target y.

A fit minimises half the weighted deviance. The rest of leastwise knows a family only through this
class, so a family that fills it in gets every covariance, check and output.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from leastwise.families.links import Link
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value


class Derivatives(NamedTuple):
    """Each row's deviance, and the derivatives in eta of half of it."""

    deviance: Array
    score: Array  # minus the first derivative; y - mean under a canonical link
    curvature: Array  # the second derivative, which must be positive


class LikelihoodSums(NamedTuple):
    """The sums over the training rows that a log-likelihood is made of."""

    rows: int
    weight: float
    deviance: float
    constant: float  # the sum of `Family.likelihood_constant`


class Uncertainty(NamedTuple):
    """What an interval has to allow for."""

    eta_sd: Array  # the standard error of each row's linear predictor
    scale: float  # the square root of the dispersion
    df: int | None  # of the t distribution; None for the normal
    coverage: float


class Ratio(NamedTuple):
    """What exp(coef) is called: its key in JSON, and its heading in a table."""

    key: str
    heading: str


class Family(ABC):
    """A distribution for the target, with its link.

    An instance's own attributes are its parameters. They are saved with the model, and passed back
    to the constructor by keyword.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    link: ClassVar[Link]

    # The target.
    has_classes: ClassVar[bool] = False  # two classes, read as levels and coded 0 and 1
    requirement: ClassVar[str] = ""  # what `out_of_range` asks for, and a remedy, as a sentence

    # The fit.
    quadratic: ClassVar[bool] = False  # the deviance is (y - eta)^2, so least squares minimises it
    canonical: ClassVar[bool] = False  # the curvature is already the expected information
    estimates_dispersion: ClassVar[bool] = False  # by Pearson's statistic; tests then use t, not z
    extra_parameters: ClassVar[int] = 0  # that AIC and BIC count beside the coefficients
    # The largest curvature that a row can have. The gradient solvers need it for a safe rate.
    steepest: ClassVar[float | None] = None

    # What is reported.
    loss_name: ClassVar[str] = "mean_deviance"
    loss_per_deviance: ClassVar[float] = 1.0
    metrics: ClassVar[tuple[str, ...]] = ("mean_deviance", "rmse", "r2")  # shown in the summary
    statistics: ClassVar[tuple[str, ...]] = ("likelihood", "deviance")  # see inference.statistics
    checks: ClassVar[tuple[str, ...]] = ("reset",)  # see diagnostics.checks
    plots: ClassVar[tuple[str, ...]] = ("curve", "predicted", "residuals", "influence")
    ratio: ClassVar[Ratio | None] = None
    # A Cook's distance of this many times terms / rows is still ordinary.
    ordinary_influence: ClassVar[float] = 25.0
    # Says, with {rows} and {terms}, that rows are separated. None where they cannot be.
    separation: ClassVar[str | None] = None
    # What else to do about more variance than the family allows. None where that is no question.
    overdispersion: ClassVar[str | None] = None

    def out_of_range(self, y: Array) -> Array:
        """A mask of the targets that this family cannot have. Asked if it has a `requirement`."""
        return np.zeros(len(y), bool)

    @abstractmethod
    def deviance(self, eta: Array, y: Array) -> Array:
        """Twice the log-likelihood that each row loses against a perfect fit, at dispersion 1."""

    @abstractmethod
    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """What a Newton step needs of each row."""

    @abstractmethod
    def information(self, eta: Array) -> Array:
        """The expected curvature, (d mean / d eta)^2 / variance. Standard errors rest on it."""

    @staticmethod
    def row_gradient(eta: float, y: float) -> float:
        """Minus one row's score, in Python that Numba can compile. Needed with a `steepest`."""
        raise NotImplementedError

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """The sum over these rows of what the log-likelihood needs besides the deviance."""
        return 0.0

    def log_likelihood(self, sums: LikelihoodSums) -> float:
        """With a dispersion of 1, that of a perfect fit less half the deviance."""
        return sums.constant - sums.deviance / 2

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        """Each row's value of the metrics that are means, other than the loss."""
        return {"mse": (y - self.link.mean(eta)) ** 2}

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        """A mask of the rows whose mean has all but reached an end of its range, where y lies."""
        return np.zeros(len(y), bool)

    def confidence_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the mean: those on eta, through the link."""
        margin = critical_value(doubt.coverage, doubt.df) * doubt.eta_sd
        return self.link.mean(eta - margin), self.link.mean(eta + margin)

    @abstractmethod
    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the target of a new row of weight 1."""
