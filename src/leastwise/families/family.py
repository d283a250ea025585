"""The base of every family: what it says about a row, given its linear predictor eta and target y.

A fit minimises half the weighted deviance. The rest of leastwise knows a family only through this
class. A family that fills in its four abstract methods gets every stage and check. One that also
gives its likelihood gets AIC and BIC.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from leastwise.families.links import Link
from leastwise.families.properties import Property, Reasons
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.residuals import Loss
from leastwise.numerics.distributions import count_interval, critical_value


class Derivatives(NamedTuple):
    """Each row's deviance, and the derivatives in eta of half of it."""

    deviance: Array
    score: Array  # minus the first derivative; y - mean under a canonical link
    curvature: Array  # the second derivative, raised to a positive floor where it has none


class LikelihoodSums(NamedTuple):
    """The sums over the training rows that a log-likelihood is made of."""

    rows: int
    weight: float
    deviance: float
    constant: float  # the sum of `Family.likelihood_constant`


class Uncertainty(NamedTuple):
    """The sources of error that an interval has to allow for."""

    eta_sd: Array  # the standard error of each row's linear predictor
    scale: float  # the square root of the dispersion
    df: int | None  # of the t distribution; None for the normal
    coverage: float
    rows: int  # of the training sample
    spare_rows: int  # its residual degrees of freedom
    weights: Array | float = 1.0  # of the new rows, each of which has 1 / weight of the variance
    excess_variance: tuple[float, float] = (0.0, 0.0)  # of a count, per mean and per mean^2


class CountSpread(NamedTuple):
    """The negative binomial that bounds a count. At a mean m, its variance is m + a m + b m^2."""

    linear: float  # a
    quadratic: float  # b
    coverage: float

    def bounds(self, mean: Array, eta_sd: Array) -> tuple[Array, Array]:
        """The bounds of counts whose means are known to these relative errors."""
        own = self.linear / np.maximum(mean, 1e-100) + self.quadratic
        return count_interval(mean, own + eta_sd**2 * (1 + self.quadratic), self.coverage)


class Ratio(NamedTuple):
    """The names of exp(coef): its key in JSON, and its heading in a table."""

    key: str
    heading: str


class Separable(NamedTuple):
    """The words for a family's separated rows, and what is done about them."""

    statement: str  # with {rows} and {terms}
    remedy: str
    drops_rows: bool = False


class FittedRows(Protocol):
    """The training rows at some coefficients, from which a family estimates its parameters."""

    @property
    def rank(self) -> int:
        """The number of coefficients that were fitted."""

    @property
    def rounding(self) -> float:
        """The size that float64 leaves of a residual that should be zero."""

    def sum(self, terms: Callable[[Array, Array, Array], Array], label: str) -> Array:
        """The sum over batches of terms(eta, y, weights), from one pass."""

    def residuals(self) -> Array:
        """Every row's y - eta times the root of its weight, from one pass."""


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
    has_order = False  # whether the order of those classes matters
    by_class = False  # whether the mean has a column for each class, and eta one fewer
    requirement = ""  # the range that `out_of_range` asks for, and a remedy, as a sentence
    weights_are_trials = False  # a row then stands for that many cases, and not for a copy of each
    weights_are_precisions = False  # whether a row of weight w has 1 / w of the variance

    # The fit. `fitting.fitter` maps the names of the optimiser and the reduction to their code.
    optimiser: Literal["newton", "quantile", "firth"] = "newton"
    reduction: Literal["intercept", "cut-points", "classes"] = "intercept"
    quadratic = False  # whether the deviance is (y - eta)^2, so that one step finds its minimum
    canonical = False  # whether standard errors use the same curvature as Newton's steps
    is_m_estimator = False  # whether its smooth loss is no likelihood, and its fit is no mean
    estimates_dispersion = False  # by Pearson's statistic; tests then use t, not z
    extra_parameters = 0  # that AIC and BIC count beside the coefficients
    steepest: float | None = None  # the largest curvature of a row, for a safe learning rate
    # Its loss in the compiled core, if it is there, for quicker passes. `steepest` requires it.
    core_loss: Loss | None = None
    separation: Separable | None = None  # None where rows cannot be separated
    # The bias that effects of a few rows each leave in the fit, if they leave any.
    incidental_bias: Literal["slopes", "dispersion"] | None = None
    has_conditional_likelihood = False  # which frees the slopes of that bias

    # What is reported.
    loss_name = "mean_deviance"  # the metric that cross-validation and the loss curve use
    loss_per_deviance = 1.0  # that metric over the mean deviance
    metrics: tuple[str, ...] = ("mean_deviance", "rmse", "r2")  # shown in the summary
    # Groups in `inference.statistics`. "likelihood" needs `likelihood_constant` and, with a
    # dispersion, `log_likelihood`.
    statistics: tuple[str, ...] = ("deviance", "dispersion")
    checks: tuple[str, ...] = ("reset",)  # see inference.diagnostics.checks
    plots: tuple[str, ...] = ("curve", "predicted", "residuals", "influence")
    ratio: Ratio | None = None  # None where exp(coef) has no meaning
    has_profile_tests = False  # whether each term's test and interval profile the likelihood
    quantile: float | None = None  # of the target that is predicted, if that is not its mean
    noise_spread: float | None = None  # a new row's, if that is not the root of the dispersion
    notes: tuple[str, ...] = ()  # about the parameters that were estimated
    # A Cook's distance of this many times terms / rows is still ordinary.
    ordinary_influence = 25.0
    # The advice for more variance than the family allows. None where that cannot arise.
    overdispersion: str | None = None
    # The advice for equations that should not share their slopes. None where they do not.
    unequal_slopes: str | None = None

    @property
    def lacks(self) -> Reasons:
        """The properties of least squares that this family lacks, each with its reason."""
        reasons = {}
        if not self.quadratic:
            reasons[Property.SQUARED_ERROR] = "its loss is not the squared error of a linear mean"
            reasons[Property.FIXED_SUMS] = "what each row adds to the fit changes with the slopes"
        if self.steepest is None:
            reasons[Property.BOUNDED_CURVATURE] = "its loss has no bound on its curvature"
        return reasons

    def has(self, *properties: Property) -> bool:
        """Whether the family lacks none of these properties."""
        return self.lacks.keys().isdisjoint(properties)

    @property
    def short_title(self) -> str:
        """The name of the method at the head of a table's column."""
        return self.name.capitalize()

    @property
    def weights_are_copies(self) -> bool:
        """Whether the likelihood takes a row of weight w for w copies of that row."""
        return not (self.estimates_dispersion or self.weights_are_trials)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_names}

    def changed(self, **parameters: Any) -> Self:
        """A copy of the family with other values of these parameters."""
        return type(self)(**self.parameters | parameters)

    # The target.

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        """The family that suits a target with these levels. It is asked if it `has_classes`."""
        return self

    def out_of_range(self, y: Array) -> Array:
        """A mask of the targets that break the family's `requirement`."""
        return np.zeros(len(y), bool)

    def outcomes(self, y: Array) -> Array:
        """The values whose expectation is the mean: y, or for several classes their indicators."""
        return y

    # The loss of a row.

    def at_weights(self, weights: Array | None) -> Self:
        """The family for rows of these weights, if they do more than multiply the deviance."""
        return self

    @abstractmethod
    def deviance(self, eta: Array, y: Array) -> Array:
        """Twice the log-likelihood that each row loses against a perfect fit, at dispersion 1."""

    @abstractmethod
    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """Each row's deviance, score and curvature, which are all that a Newton step needs."""

    @abstractmethod
    def information(self, eta: Array) -> Array:
        """The expected curvature, (d mean / d eta)^2 / variance. Standard errors rest on it."""

    def observed_curvature(self, eta: Array, y: Array) -> Array:
        """Each row's exact curvature. The standard errors of an M-estimator rest on it."""
        return self.derivatives(eta, y).curvature

    def first_guess(self, y: Array, mean: float) -> Array:
        """Each row's eta from its target alone, kept finite. Absorbed effects start from it."""
        return np.full(len(y), self.link.eta(mean))

    # Parameters that are estimated in turns with the coefficients, such as theta or a scale.

    unit = 1.0  # the change of eta against which a step's length is judged: 1, or a scale
    largest_score = np.inf  # a bound on a row's score times the root of its weight

    @property
    def awaits_scale(self) -> bool:
        """Whether its unit is a scale that is not yet known. Until then it is least squares."""
        return self.unit == np.inf

    def pilot(self) -> Self | None:
        """The family for the first turn. None if there is no parameter to estimate."""
        return None

    def updated(self, rows: FittedRows, tolerance: float) -> Self:
        """The family with the best parameters for these rows; itself once they have settled."""
        return self

    def with_exact_curvature(self) -> Self | None:
        """The family for steps near the minimum, if `derivatives` overstates the curvature.

        That is for a loss with straight pieces, whose curvature is then made so large that no step
        can raise the loss. A turn is then one whole step. None for a loss that curves everywhere.
        """
        return None

    def concluded(self, rows: FittedRows) -> Self:
        """The family to save, after the last turn."""
        return self

    # Separation. A margin is a sum of a row's linear predictors that fits it better as it grows.

    def ends(self, y: Array) -> Array:
        """-1 where y is at the lower end of the mean's range, 1 at the upper, and otherwise 0."""
        return np.zeros(len(y))

    def margins(self, changes: Array, y: Array) -> Array:
        """The changes of each row's margins, from those of its linear predictors.

        `changes` is rows x equations x directions, and the result rows x margins x directions.
        """
        return np.asarray(changes * np.where(y > 0, 1.0, -1.0)[:, None, None])

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        """A mask of the margins that are so large that their rows have all but no loss left."""
        return np.zeros(len(y), bool)

    # What is reported.

    def likelihood_constant(self, y: Array, weights: Array) -> float:
        """The sum over these rows of what the log-likelihood needs besides the deviance."""
        return 0.0

    def log_likelihood(self, sums: LikelihoodSums) -> float:
        """The log-likelihood. At a dispersion of 1, a perfect fit's less half the deviance."""
        return sums.constant - sums.deviance / 2

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        """Each row's value of the metrics that are means, other than the loss."""
        return {"mse": (y - self.link.mean(eta)) ** 2}

    def pearson(self, eta: Array, y: Array) -> Array:
        """Each row's squared residual over the variance that it should have."""
        _, score, curvature = self.derivatives(eta, y)
        return np.asarray(score**2 / (curvature if self.canonical else self.information(eta)))

    def dichotomy(self, y: Array, equation: int) -> Array:
        """The target of 0 or 1 for which one of several equations is a logistic regression.

        It is NaN for a row that the equation says nothing about.
        """
        return y

    def confidence_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the mean: the bounds on eta, through the link."""
        margin = critical_value(uncertainty.coverage, uncertainty.df) * uncertainty.eta_sd
        return self.link.mean(eta - margin), self.link.mean(eta + margin)

    def count_spread(self, uncertainty: Uncertainty) -> CountSpread | None:
        """The distribution behind the `prediction_interval` of a count; None for other targets."""
        return None

    @abstractmethod
    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the target of a new row."""
