"""The base of the families of several classes, and of their links.

K classes have K - 1 equations. So `eta` has a column for each equation, and the mean a probability
for each class. Where `eta` holds several fits, the columns of one fit lie together.
"""

from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, Self

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import quoted
from leastwise.families.family import Family, Ratio, Uncertainty
from leastwise.families.links import Logit, Spelling
from leastwise.families.properties import Property, Reasons
from leastwise.limits import Limit
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value
from leastwise.numerics.matrix import Matrix
from leastwise.tables.cells.numerals import is_number

RULED_OUT = -14.0  # the log of a probability that counts as none in the search for separation


def check_classes(name: str, classes: Sequence[str], limit: Limit, penalty: str = "") -> None:
    """A check that a target has not too many classes. `penalty` names one that would allow them."""
    if len(classes) <= limit.most:
        return
    remedy: str
    if all(map(is_number, classes[: limit.most + 1])):
        remedy = "It looks like a quantity: use " + option("family", "linear") + "."
        if penalty:
            remedy += " If the numbers name classes, use " + penalty + "."
    elif penalty:
        remedy = "Join its rare classes, or use " + penalty + "."
    else:
        remedy = "Join its rare classes."
    limit.check(len(classes), quoted(name), remedy)


class ClassLink(Logit):
    """A link whose equations are log-odds, and whose mean has a probability for each class."""

    @abstractmethod
    def log_probabilities(self, eta: Array) -> Array:
        """The log of each class's probability, from the equations along the last axis."""

    @abstractmethod
    def equations_for(self, shares: Array) -> Array:
        """The equations at which the classes' probabilities are in these positive proportions."""

    @abstractmethod
    def log_odds_slopes(self, eta: Array) -> Array:
        """The derivatives in eta of each class's log-odds against all the others.

        They are rows x classes x equations.
        """

    @abstractmethod
    def probability_in(self, language: Spelling, etas: list[str], of_class: int) -> str:
        """One class's probability, for an expression of each equation."""

    def scores_in(self, language: Spelling, etas: list[str]) -> list[str]:
        """A shared value for each class, of which the likeliest class has the largest."""
        each = (self.probability_in(language, etas, at) for at in range(len(etas) + 1))
        return list(map(language.shared, each))

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(self.log_probabilities(eta)))

    def eta_sd(self, eta: Array, x: Matrix, shift: Array, root: Array) -> Array:
        """The standard error of each class's log-odds against all the others: the delta method."""
        roots = np.split(root, eta.shape[1])
        result = np.empty((len(eta), len(roots) + 1))
        for rows, run in x.runs(root.shape[1] * len(roots)):
            moves = np.stack([run.dot(each[1:], shift) + each[0] for each in roots], axis=1)
            result[rows] = np.linalg.norm(self.log_odds_slopes(eta[rows]) @ moves, axis=2)
        return result


class Classes(Family):
    """A family whose target is one of several classes, coded from 0. The loss is the log-loss."""

    link: ClassVar[ClassLink]
    parameter_names = ("classes",)
    has_classes = by_class = canonical = True
    steepest = 0.25
    loss_name = "log_loss"
    loss_per_deviance = 0.5
    metrics = ("log_loss", "accuracy")
    statistics = ("likelihood", "deviance")
    plots = ("calibration", "influence")
    ratio = Ratio("odds_ratio", "Odds ratio")

    def __init__(self, classes: int = 3) -> None:
        check_number("classes", classes + 0, 2, kind="whole")
        self.classes = classes
        self.equations = classes - 1

    @property
    def lacks(self) -> Reasons:
        several = "each row has an equation for every class but one"
        return super().lacks | {
            Property.ONE_PREDICTOR: several,
            Property.LEVERAGE: f"{several}, and so no single leverage",
            Property.PLAIN_MATRIX: "its equations are coupled, and have to be solved together",
        }

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        return self.changed(classes=max(len(levels), 2))

    def outcomes(self, y: Array) -> Array:
        return np.asarray(y.reshape(-1, 1) == np.arange(self.classes), np.float64)

    def null_intercepts(self, weights: Array) -> Array:
        """The best intercepts of a model with no slopes, from the weight of each class."""
        return self.link.equations_for(floored(weights))

    def _logs(self, eta: Array) -> Array:
        """The log-probabilities, as rows x fits x classes."""
        return self.link.log_probabilities(eta.reshape(len(eta), -1, self.equations))

    def deviance(self, eta: Array, y: Array) -> Array:
        logs = self._logs(eta)
        observed = logs[np.arange(len(logs)), :, y.ravel().astype(np.intp)]
        return np.asarray(-2 * (observed if y.ndim == 2 else observed[:, 0]))

    def pearson(self, eta: Array, y: Array) -> Array:
        return np.asarray(np.expm1(self.deviance(eta, y) / 2))

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        """Each row's accuracy, and its squared error: Brier's score, summed over the classes."""
        logs = self._logs(eta)
        squares = np.square(np.exp(logs) - self.outcomes(y)[:, None]).sum(axis=2)
        return {"mse": squares, "accuracy": logs.argmax(axis=2) == y}

    def confidence_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds on each class's probability, from those on its log-odds against the others."""
        logs = self.link.log_probabilities(eta)
        odds = logs - np.log(np.maximum(-np.expm1(logs), 1e-300))
        margin = critical_value(uncertainty.coverage, uncertainty.df) * uncertainty.eta_sd
        return Logit().mean(odds - margin), Logit().mean(odds + margin)

    def prediction_interval(self, eta: Array, uncertainty: Uncertainty) -> tuple[Array, Array]:
        """Bounds on the probabilities, since bounds on a class would say next to nothing."""
        return self.confidence_interval(eta, uncertainty)


def floored(weights: Array) -> Array:
    """The classes' weights, with a trace for any that a fold lacks, whose odds need only be low."""
    return np.asarray(np.maximum(weights, 1e-9 * weights.sum()))
