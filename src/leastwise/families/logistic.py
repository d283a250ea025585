"""Logistic regression: P(y = 1) = 1 / (1 + exp(-eta))."""

import math

import numpy as np

from leastwise.families.family import Derivatives, Family, Ratio, Uncertainty
from leastwise.families.links import Logit
from leastwise.numerics.arrays import Array

# Past this the odds are held fixed, so that score / curvature stays finite.
_FARTHEST = 100.0
_CERTAIN_MARGIN = 14.0  # log-odds, or a probability within 1e-6 of the truth


def _lesser_odds(eta: Array) -> Array:
    """The odds of the less likely class."""
    return np.asarray(np.exp(-np.minimum(np.abs(eta), _FARTHEST)))


class Logistic(Family):
    """Two classes. The deviance is twice the log-loss."""

    name = "logistic"
    title = "Logistic regression"
    link = Logit()
    has_classes = True
    canonical = True
    steepest = 0.25
    loss_name = "log_loss"
    loss_per_deviance = 0.5
    metrics = ("log_loss", "accuracy", "auc")
    statistics = ("likelihood",)
    plots = ("curve", "roc", "calibration", "influence")
    ratio = Ratio("odds_ratio", "Odds ratio")
    separation = "The class of {rows} follows without error from {terms}"

    def deviance(self, eta: Array, y: Array) -> Array:
        wrong_by = np.maximum((1 - 2 * y) * eta, 0.0)
        return np.asarray(2 * (np.log1p(np.exp(-np.abs(eta))) + wrong_by))

    def derivatives(self, eta: Array, y: Array) -> Derivatives:
        sign = 2 * y - 1
        margin = sign * eta
        odds = _lesser_odds(eta)
        likelier = 1 / (1 + odds)
        deviance = 2 * (np.log1p(odds) - np.minimum(margin, 0.0))
        # The maximum picks the odds on the right side of zero and 1 on the wrong, with no branch.
        score = sign * likelier * np.maximum(odds, margin < 0)
        return Derivatives(deviance, score, odds * likelier**2)

    def information(self, eta: Array) -> Array:
        odds = _lesser_odds(eta)
        return np.asarray(odds * (1 / (1 + odds)) ** 2)

    @staticmethod
    def row_gradient(eta: float, y: float) -> float:
        return 0.5 + 0.5 * math.tanh(0.5 * eta) - y

    def row_metrics(self, eta: Array, y: Array) -> dict[str, Array]:
        return super().row_metrics(eta, y) | {"accuracy": (eta >= 0) == y}

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        return np.asarray((2 * y - 1) * eta >= _CERTAIN_MARGIN)

    def prediction_interval(self, eta: Array, doubt: Uncertainty) -> tuple[Array, Array]:
        """Bounds on a class would nearly always be 0 and 1, so these bound its probability."""
        return self.confidence_interval(eta, doubt)
