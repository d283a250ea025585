"""What a family says about a row, given its linear predictor eta and its target y.

A fit minimises half the weighted deviance. The rest of leastwise knows a family only through this
class, so a family that fills it in gets every covariance, check and output.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple, Self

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
    rows: int  # of the training sample
    spare_rows: int  # its residual degrees of freedom
    weights: Array | float = 1.0  # of the new rows, each of which has 1 / weight of the variance
    excess_variance: tuple[float, float] = (0.0, 0.0)  # of a count, per mean and per mean^2


class Ratio(NamedTuple):
    """What exp(coef) is called: its key in JSON, and its heading in a table."""

    key: str
    heading: str


class Separable(NamedTuple):
    """What it means for a family's rows to be separated, and what is done about it."""

    statement: str  # with {rows} and {terms}
    drops_rows: bool = False
    remedy: str = "For finite ones to predict by, use --penalty ridge."


class Family(ABC):
    """A distribution for the target, with its link.

    Its `parameters` are saved with the model, and passed back to the constructor by keyword. The
    constructor checks them, and may set any of the attributes below to suit them.
    """

    name: ClassVar[str]
    link: ClassVar[Link]
    parameter_names: tuple[str, ...] = ()
    title: str

    # The target.
    has_classes = False  # whether it is read as levels, and coded 0, 1, ...
    requirement = ""  # what `out_of_range` asks for, and a remedy, as a sentence
    weights_are_trials = False  # a row then stands for that many cases, and not for a copy of each
    weights_are_precisions = False  # whether a row of weight w has 1 / w of the variance

    # The fit.
    method = "irls"  # see estimation.methods
    by_class = False  # whether eta has a column for each class but the first, and the mean for all
    canonical = False  # the curvature is already the expected information
    estimates_dispersion = False  # by Pearson's statistic; tests then use t, not z
    extra_parameters = 0  # that AIC and BIC count beside the coefficients
    # The largest curvature that a row can have. The gradient solvers need it for a safe rate.
    steepest: float | None = None
    takes_penalty = True
    absorbs = False  # whether it takes absorbed effects, for which its link must be canonical
    takes_solver = True  # whether --solver can choose how it is fitted
    undefined_errors: tuple[str, ...] = ()  # the kinds of --se that it has no formula for

    # What is reported.
    loss_name = "mean_deviance"
    loss_per_deviance = 1.0
    metrics: tuple[str, ...] = ("mean_deviance", "rmse", "r2")  # shown in the summary
    statistics: tuple[str, ...] = ("likelihood", "deviance", "dispersion")  # see inference
    checks: tuple[str, ...] = ("reset",)  # see diagnostics.checks
    plots: tuple[str, ...] = ("curve", "predicted", "residuals", "influence")
    ratio: Ratio | None = None
    # A Cook's distance of this many times terms / rows is still ordinary.
    ordinary_influence = 25.0
    separation: Separable | None = None  # None where rows cannot be separated
    # What else to do about more variance than the family allows. None where that is no question.
    overdispersion: str | None = None

    @property
    def weights_are_copies(self) -> bool:
        """Whether the likelihood takes a row of weight w for w copies of that row."""
        return not (self.estimates_dispersion or self.weights_are_trials)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_names}

    @property
    def quadratic(self) -> bool:
        """Whether the deviance is (y - eta)^2, so that least squares minimises it."""
        return self.method == "least-squares"

    @property
    def smooths(self) -> bool:
        """Whether its fit is one equation with a ridge, as REML needs."""
        return self.takes_penalty and not self.by_class

    def changed(self, **parameters: Any) -> Self:
        """The same family with other values of these parameters."""
        return type(self)(**self.parameters | parameters)

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        """The family that suits a target with these levels. Asked if it `has_classes`."""
        return self

    def at_weights(self, weights: Array | None) -> Self:
        """The family for rows of these weights, if they do more than multiply the deviance."""
        return self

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

    def ends(self, y: Array) -> Array:
        """-1 where y is at the lower end of the mean's range, 1 at the upper, and otherwise 0."""
        return np.zeros(len(y))

    def first_guess(self, y: Array, mean: float) -> Array:
        """Each row's eta from its own target, moved off the ends. Asked if it `absorbs`."""
        return y

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        """A mask of the rows whose mean has all but reached an end of its range, where y lies."""
        return np.zeros(len(y), bool)

    def outcomes(self, y: Array) -> Array:
        """What the mean is the expectation of: y, or for several classes their indicators."""
        return y

    def pearson(self, eta: Array, y: Array) -> Array:
        """Each row's squared residual over the variance that it should have."""
        return np.asarray(self.derivatives(eta, y).score ** 2 / self.information(eta))

    def confidence_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the mean: those on eta, through the link."""
        margin = critical_value(doubt.coverage, doubt.df) * doubt.eta_sd
        return self.link.mean(eta - margin), self.link.mean(eta + margin)

    @abstractmethod
    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the target of a new row."""
