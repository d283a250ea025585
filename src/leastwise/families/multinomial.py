"""Multinomial logistic regression: P(class k) is proportional to exp(eta_k), and eta_0 is 0."""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np

from leastwise.checks import check_number
from leastwise.errors import quoted
from leastwise.families.family import Derivatives, Family, Ratio, Separable, Uncertainty
from leastwise.families.links import Logit, Softmax, log_probabilities
from leastwise.limits import Limit
from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import critical_value
from leastwise.tables.cells.numerals import is_number


def check_classes(name: str, classes: Sequence[str], limit: Limit, penalty: str = "") -> None:
    """Refuse a target with too many classes. `penalty` names one that would allow them, if any."""
    if len(classes) <= limit.most:
        return
    if all(map(is_number, classes[: limit.most + 1])):
        remedy = "It looks like a quantity: use --family linear."
        if penalty:
            remedy += f" If the numbers name classes, use {penalty}."
    elif penalty:
        remedy = f"Join its rare classes, or use {penalty}."
    else:
        remedy = "Join its rare classes."
    limit.check(len(classes), quoted(name), remedy)


class Multinomial(Family):
    """Each class but the first has an equation: its log-odds against the first.

    So `eta` has a column for each equation; for several fits, those of one fit lie together.
    """

    name = "multinomial"
    title = "Multinomial logistic regression"
    link = Softmax()
    parameter_names = ("classes",)
    has_classes = by_class = True
    method = "multinomial"
    steepest = 0.25
    takes_solver = False
    undefined_errors = ("hc2", "hc3")
    loss_name = "log_loss"
    loss_per_deviance = 0.5
    metrics = ("log_loss", "accuracy")
    statistics = ("likelihood", "deviance")
    plots = ("calibration", "influence")
    ratio = Ratio("odds_ratio", "Odds ratio")
    separation = Separable("Some class is ruled out for {rows}, without error, by {terms}")

    def __init__(self, classes: int = 3) -> None:
        check_number("classes", classes + 0, 2, kind="whole")
        self.classes, self.equations = classes, classes - 1

    def for_levels(self, levels: Collection[str], weighted: bool) -> Self:
        return self.changed(classes=max(len(levels), 2))

    def outcomes(self, y: Array) -> Array:
        return np.asarray(y.reshape(-1, 1) == np.arange(self.classes), np.float64)

    def _logs(self, eta: Array) -> Array:
        """Rows by fits by classes."""
        return log_probabilities(eta.reshape(len(eta), -1, self.equations))

    def deviance(self, eta: Array, y: Array) -> Array:
        logs = self._logs(eta)
        own = logs[np.arange(len(logs)), :, y.ravel().astype(np.intp)]
        return np.asarray(-2 * (own if y.ndim == 2 else own[:, 0]))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The curvature is only the diagonal. The multinomial method sums the whole of it."""
        score = self.outcomes(y) - self.link.mean(eta)
        return Derivatives(self.deviance(eta, y), score[:, 1:], self.information(eta))

    def information(self, eta: Array) -> Array:
        mean = self.link.mean(eta)[:, 1:]
        return np.asarray(mean * (1 - mean))

    def pearson(self, eta: Array, y: Array) -> Array:
        return np.asarray(np.expm1(self.deviance(eta, y) / 2))

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        """The squared error is Brier's score, summed over the classes."""
        logs = self._logs(eta)
        squares = np.square(np.exp(logs) - self.outcomes(y)[:, None]).sum(axis=2)
        return {"mse": squares, "accuracy": logs.argmax(axis=2) == y}

    def confidence_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """`eta_sd` is that of each class's log-odds against all the others."""
        logs = log_probabilities(eta)
        odds = logs - np.log(np.maximum(-np.expm1(logs), 1e-300))
        margin = critical_value(doubt.coverage, doubt.df) * doubt.eta_sd
        return Logit().mean(odds - margin), Logit().mean(odds + margin)

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """As for two classes, these bound the probabilities."""
        return self.confidence_interval(eta, doubt)
