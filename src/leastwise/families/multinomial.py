"""Multinomial logistic regression: P(class k) is proportional to exp(eta_k), and eta_0 is 0."""

from collections.abc import Sequence

import numpy as np

from leastwise.families.classes import RULED_OUT, Classes, ClassLink
from leastwise.families.family import Derivatives, Separable
from leastwise.families.links import Spelling
from leastwise.families.properties import Property, Reasons
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.kronecker import Jacobian


class Softmax(ClassLink):
    """Each class but the first has an equation: its log-odds against the first."""

    name = "softmax"

    def log_probabilities(self, eta: Array) -> Array:
        scores = np.concatenate([np.zeros((*eta.shape[:-1], 1)), eta], axis=-1)
        scores -= scores.max(axis=-1, keepdims=True)
        return np.asarray(scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True)))

    def equations_for(self, shares: Array) -> Array:
        logs = np.log(shares)
        return np.asarray(logs[1:] - logs[0])

    def jacobians(self, eta: Array, along: Array) -> tuple[Jacobian, Jacobian]:
        """dp_k / d eta_j = p_k 1[k = j] - p_k p_j, and the product rule on that."""
        mean = self.mean(eta)
        classes = mean.shape[1]
        first = Jacobian(classes, mean[:, 1:], ((-mean, mean[:, 1:]),))
        moves = first.times(along)
        outer = (-moves, mean[:, 1:]), (-mean, moves[:, 1:])
        return first, Jacobian(classes, moves[:, 1:], outer)

    def log_odds_slopes(self, eta: Array) -> Array:
        """1 for a class's own equation, and for another, minus its share of the other classes."""
        mean = np.maximum(self.mean(eta), 1e-300)
        each = np.arange(mean.shape[1])
        others = mean[:, None, :] * (each[:, None] != each)
        slopes = -others / others.sum(axis=2, keepdims=True)
        slopes[:, each, each] = 1.0
        return np.asarray(slopes[:, :, 1:])

    def equation_labels(self, target: str, classes: Sequence[str]) -> list[str]:
        return [f"log-odds({each} to {classes[0]})" for each in classes[1:]]

    def coefficient_names(
        self, terms: list[str], intercept: bool, classes: Sequence[str]
    ) -> list[str]:
        names = super().coefficient_names(terms, intercept, classes)
        return [f"{each}: {name}" for each in classes[1:] for name in names]

    def scores_in(self, language: Spelling, etas: list[str]) -> list[str]:
        return ["0e0", *map(language.shared, etas)]

    def probability_in(self, language: Spelling, etas: list[str], of_class: int) -> str:
        """1 / (1 + the sum of the other classes' odds against this one)."""
        scores = self.scores_in(language, etas)
        wanted = scores.pop(of_class)
        odds = (language.odds(f"{other} - {wanted}") for other in scores)
        return f"(1e0 / (1e0 + {' + '.join(odds)}))"


class Multinomial(Classes):
    """Classes in no order, each with slopes of its own."""

    name = "multinomial"
    title = "Multinomial logistic regression"
    link = Softmax()
    reduction = "classes"
    separation = Separable(
        "Some class is ruled out for {rows}, without error, by {terms}",
        remedy="For finite ones to predict by, use " + option("penalty", "ridge") + ".",
    )

    @property
    def lacks(self) -> Reasons:
        reason = "each term has a slope for every class, which changes with the reference class"
        return super().lacks | {Property.ONE_SLOPE: reason}

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The scores, with only the diagonal of the curvature. The fit sums the whole of it."""
        score = self.outcomes(y) - self.link.mean(eta)
        return Derivatives(self.deviance(eta, y), score[:, 1:], self.information(eta))

    def information(self, eta: Array) -> Array:
        mean = self.link.mean(eta)[:, 1:]
        return np.asarray(mean * (1 - mean))

    def margins(self, changes: Array, y: Array) -> Array:
        """A margin for each class: the log-odds of the row's own class against it."""
        scores = np.concatenate([np.zeros_like(changes[:, :1]), changes], axis=1)
        return np.asarray(scores[np.arange(len(y)), y.astype(np.intp)][:, None] - scores)

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        return np.asarray((self.link.log_probabilities(eta) <= RULED_OUT) | (self.outcomes(y) > 0))

    def dichotomy(self, y: Array, equation: int) -> Array:
        return np.select([y == 0, y == equation + 1], [0.0, 1.0], np.nan)
