"""Ordinal regression by proportional odds, for classes in an order, such as ratings.

    P(y <= k) = 1 / (1 + exp(-(cut_k - x'b)))

These are the signs of R's ordinal::clm: a positive slope moves rows towards the higher classes.
Equation k is eta_k = x'b - cut_k, the log-odds that y is above class k. So the equations share
their slopes, and each intercept is minus a cut point. See McCullagh (1980), "Regression models for
ordinal data".

A row of class k lies between the equations above = eta_(k-1) and below = eta_k. With s the logistic
function, its probability s(above) - s(below) is computed without cancellation, as

    s(above) s(-below) (1 - exp(below - above)).
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leastwise.families.classes import RULED_OUT, Classes, ClassLink
from leastwise.families.family import Derivatives, Separable
from leastwise.families.links import Listing, Logit, Spelling
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.kronecker import Jacobian

_LOGIT = Logit()
_FARTHEST = 100.0  # past this the density is held fixed, so that score / curvature stays finite


class Cumulative(ClassLink):
    """Equation k is the log-odds of the classes above class k against the others."""

    name = "cumulative"

    def log_probabilities(self, eta: Array) -> Array:
        logs = np.zeros((*eta.shape[:-1], eta.shape[-1] + 1))
        tails = np.log1p(np.exp(-np.abs(eta)))
        logs[..., 1:] += np.minimum(eta, 0.0) - tails
        logs[..., :-1] += np.minimum(-eta, 0.0) - tails
        logs[..., 1:-1] += np.log(np.maximum(-np.expm1(np.diff(eta, axis=-1)), 1e-300))
        return logs

    def equations_for(self, shares: Array) -> Array:
        return np.asarray(np.log(np.cumsum(shares[::-1])[-2::-1] / np.cumsum(shares)[:-1]))

    def jacobians(self, eta: Array, along: Array) -> tuple[Jacobian, Jacobian]:
        """As eta_k grows, class k + 1 gains the logistic density there, and class k loses it."""
        density, bend = _LOGIT.slopes(eta)
        classes = eta.shape[1] + 1
        first = Jacobian(classes, density, before=-density)
        return first, Jacobian(classes, bend * along, before=-bend * along)

    def log_odds_slopes(self, eta: Array) -> Array:
        above = _LOGIT.mean(eta)
        below = _LOGIT.mean(-eta)
        odds = np.pad(_gap_odds(eta), ((0, 0), (1, 1)))
        each = np.arange(eta.shape[1])
        of_logs = np.zeros((len(eta), len(each) + 1, len(each)))
        of_logs[:, each + 1, each] = below + odds[:, 1:]
        of_logs[:, each, each] = -above - odds[:, :-1]
        others = np.pad(above, ((0, 0), (0, 1))) + np.pad(below, ((0, 0), (1, 0)))
        return np.asarray(of_logs / np.maximum(others, 1e-300)[:, :, None])

    def equation_labels(self, target: str, classes: Sequence[str]) -> list[str]:
        return [f"log-odds({target} above {each})" for each in classes[:-1]]

    def listing(self, equations: int, terms: int, intercept: bool) -> Listing:
        """The cut points, which are minus the intercepts, and then the slopes that all share."""
        return Listing(
            np.append(np.arange(equations), np.zeros(terms, int)),
            np.append(np.zeros(equations, int), np.arange(1, terms + 1)),
            np.repeat([-1.0, 1.0], [equations, terms]),
        )

    def coefficient_names(
        self, terms: list[str], intercept: bool, classes: Sequence[str]
    ) -> list[str]:
        return [*map("|".join, pairwise(classes)), *terms]

    def probability_in(self, language: Spelling, etas: list[str], of_class: int) -> str:
        etas = list(map(language.shared, etas))
        if of_class == 0:
            return f"(1e0 / (1e0 + {language.odds(etas[0])}))"
        above = etas[of_class - 1]
        if of_class == len(etas):
            return _LOGIT.mean_in(language, above)
        below = etas[of_class]
        # At most one of the two odds is large, so their product cannot overflow.
        both = f"(1e0 + {language.odds(f'-{above}')}) * (1e0 + {language.odds(below)})"
        return f"((1e0 - {language.exp(f'{below} - {above}')}) / ({both}))"


def _gap_odds(eta: Array) -> Array:
    """1 / (exp(above - below) - 1), for each class between two equations."""
    return np.asarray(1 / np.expm1(np.clip(-np.diff(eta, axis=-1), 1e-300, 700.0)))


class CutDerivatives(NamedTuple):
    """Each row's derivatives of half the deviance in its equations, as rows x equations.

    The Hessian is diag(density), plus gap_curvature[k] (e_k - e_(k+1)) (e_k - e_(k+1))' for each k.
    """

    score: Array
    density: Array
    gap_curvature: Array  # with one column fewer


class Ordinal(Classes):
    """Classes in an order, whose cumulative log-odds differ only by their cut points."""

    name = "ordinal"
    title = "Ordinal logistic regression"
    link = Cumulative()
    has_order = True
    reduction = "cut-points"
    separation = Separable(
        "The higher or the lower classes are ruled out for {rows}, without error, by {terms}",
        remedy="For finite ones to predict by, use " + option("penalty", "ridge") + ".",
    )
    unequal_slopes = "For slopes of each class's own, use " + option("family", "multinomial") + "."

    def cut_derivatives(self, eta: Array, y: Array) -> CutDerivatives:
        """The score and the whole curvature. A row has them only in its two nearest equations."""
        outcomes = self.outcomes(y)
        is_above = outcomes[:, 1:]  # whether the equation is the one above the row's class
        is_below = outcomes[:, :-1]
        odds = _gap_odds(eta) * outcomes[:, 1:-1]
        eta = np.clip(eta, -_FARTHEST, _FARTHEST)
        higher = _LOGIT.mean(eta)
        lower = _LOGIT.mean(-eta)
        score = is_above * lower - is_below * higher
        score[:, :-1] += odds
        score[:, 1:] -= odds
        return CutDerivatives(score, (is_above + is_below) * higher * lower, odds * (1 + odds))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        """The scores, with only the diagonal of the curvature. The fit sums the whole of it."""
        score = self.cut_derivatives(eta, y).score
        return Derivatives(self.deviance(eta, y), score, self.information(eta))

    def information(self, eta: Array) -> Array:
        return _LOGIT.slopes(eta)[0]

    def margins(self, changes: Array, y: Array) -> Array:
        """Two margins: the equation above the row's class, and minus the one below it."""
        padded = np.pad(changes, ((0, 0), (1, 1), (0, 0)))
        rows = np.arange(len(y))
        classes = y.astype(np.intp)
        return np.stack([padded[rows, classes], -padded[rows, classes + 1]], axis=1)

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        absent = np.column_stack([y == 0, y == self.equations])
        return np.asarray((self.margins(eta[:, :, None], y)[:, :, 0] >= -RULED_OUT) | absent)

    def dichotomy(self, y: Array, equation: int) -> Array:
        return np.asarray(y > equation, np.float64)
