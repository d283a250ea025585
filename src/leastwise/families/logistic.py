"""Logistic regression: P(y = 1) = 1 / (1 + exp(-eta))."""

import math

import numpy as np

from leastwise.families.binomial import Binomial
from leastwise.families.family import Derivatives, Ratio
from leastwise.families.links import Logit
from leastwise.numerics.arrays import Array

# Past this the odds are held fixed, so that score / curvature stays finite.
_FARTHEST = 100.0


def _lesser_odds(eta: Array) -> Array:
    """The odds of the less likely class."""
    return np.asarray(np.exp(-np.minimum(np.abs(eta), _FARTHEST)))


class Logistic(Binomial):
    """The deviance of two classes is twice the log-loss. `firth` has a method of its own."""

    name = "logistic"
    title = "Logistic regression"
    link = Logit()
    parameter_names = ("shares", "firth")
    canonical = True
    steepest = 0.25
    certain_eta = 14.0
    ratio = Ratio("odds_ratio", "Odds ratio")

    def __init__(self, shares: bool = False, firth: bool = False) -> None:
        super().__init__(shares)
        self.firth, self.absorbs = firth, not firth
        if firth:
            self.title, self.method, self.separation = "Firth's logistic regression", "firth", None
            self.takes_penalty = self.takes_solver = False
            self.undefined_errors = ("hc0", "hc1", "hc2", "hc3", "cluster", "hac")

    def deviance(self, eta: Array, y: Array) -> Array:
        log_loss = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - y) * eta
        return np.asarray(2 * (log_loss + self.perfect_log_likelihood(y)))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        odds = _lesser_odds(eta)
        likelier = 1 / (1 + odds)
        lesser = odds * likelier  # a probability is taken where it is small
        miss: Array = (eta > 0) - y
        deviance = 2 * (np.log1p(odds) + miss * eta + self.perfect_log_likelihood(y))
        return Derivatives(deviance, np.where(eta > 0, lesser, -lesser) - miss, lesser * likelier)

    def information(self, eta: Array) -> Array:
        odds = _lesser_odds(eta)
        return np.asarray(odds * (1 / (1 + odds)) ** 2)

    def first_guess(self, y: Array, mean: float) -> Array:
        return np.asarray(np.log((y + mean) / (2 - y - mean)))

    @staticmethod
    def row_gradient(eta: float, y: float) -> float:
        return 0.5 + 0.5 * math.tanh(0.5 * eta) - y
