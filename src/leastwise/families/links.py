"""Links: how the mean of the target follows from the linear predictor, eta."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import normal_cdf, normal_quantiles
from leastwise.numerics.kronecker import Jacobian
from leastwise.numerics.matrix import Matrix


class Link(ABC):
    """eta = link(mean). Every link here rises, so bounds on eta are bounds on the mean."""

    name: str
    additive = False  # whether an offset can simply be taken off the target
    label: str  # what eta is called in an equation, with {} for the target's name
    tolerance: float  # an absolute error in eta that is too small to matter

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse of the link."""

    @abstractmethod
    def eta(self, mean: float) -> float:
        """The link itself, kept finite at the ends of the mean's range."""

    @abstractmethod
    def in_eta(self, size: float) -> float:
        """About how far eta moves when a target of this size changes by as much again."""

    @abstractmethod
    def slopes(self, eta: Array) -> tuple[Array, Array]:
        """The first and the second derivative of the mean."""

    def jacobians(self, eta: Array, along: Array) -> tuple[Jacobian, Jacobian]:
        """Each row's d mean / d eta, and how that changes as eta moves `along`."""
        first, second = self.slopes(eta)
        return Jacobian(1, first), Jacobian(1, second * along)

    def eta_sd(self, eta: Array, x: Matrix, shift: Array, root: Array) -> Array:
        """The standard error of each row's eta, from a root of the coefficients' covariance."""
        return np.asarray(np.sqrt(x.variances(root, shift)))


class Identity(Link):
    """mean = eta"""

    name = "identity"
    additive = True
    label = "{}"
    tolerance = 0.0  # eta is in the target's units, which may be tiny

    def mean(self, eta: Array) -> Array:
        return eta

    def eta(self, mean: float) -> float:
        return mean

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        return np.ones_like(eta), np.zeros_like(eta)

    def in_eta(self, size: float) -> float:
        return size


class Logit(Link):
    """mean = 1 / (1 + exp(-eta)), so that exp(coef) multiplies the odds."""

    name = "logit"
    label = "log-odds"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))  # of the less likely class, so it cannot overflow
        return np.asarray(np.where(eta > 0, 1.0, odds) / (1 + odds))

    def eta(self, mean: float) -> float:
        mean = min(max(mean, 1e-9), 1 - 1e-9)
        return math.log(mean / (1 - mean))

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        yes, no = self.mean(eta), self.mean(-eta)
        return yes * no, yes * no * (no - yes)

    def in_eta(self, size: float) -> float:
        return 1.0


class NormalQuantile(Link):
    """mean = the standard normal distribution's share below eta."""

    name = "probit"
    label = "probit"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        return normal_cdf(eta)

    def eta(self, mean: float) -> float:
        return float(normal_quantiles(np.clip(mean, 1e-9, 1 - 1e-9)))

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        density = np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
        return density, -eta * density

    def in_eta(self, size: float) -> float:
        return 1.0


class Log(Link):
    """mean = exp(eta), so that exp(coef) multiplies the mean."""

    name = "log"
    label = "log(mean {})"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def eta(self, mean: float) -> float:
        return math.log(mean if mean > 0 else 1e-9)

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.mean(eta), self.mean(eta)

    def in_eta(self, size: float) -> float:
        return 1.0


def log_probabilities(eta: Array) -> Array:
    """Of each class, from the others' log-odds against the first, along the last axis."""
    scores = np.concatenate([np.zeros((*eta.shape[:-1], 1)), eta], axis=-1)
    scores -= scores.max(axis=-1, keepdims=True)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=-1, keepdims=True)))


class Softmax(Logit):
    """The mean has a probability for each class."""

    name = "softmax"

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(log_probabilities(eta)))

    def jacobians(self, eta: Array, along: Array) -> tuple[Jacobian, Jacobian]:
        """dp_k / d eta_j = p_k 1[k = j] - p_k p_j, and the product rule on that."""
        mean = self.mean(eta)
        classes = mean.shape[1]
        first = Jacobian(classes, mean[:, 1:], ((-mean, mean[:, 1:]),))
        moves = first.times(along)
        outer = (-moves, mean[:, 1:]), (-mean, moves[:, 1:])
        return first, Jacobian(classes, moves[:, 1:], outer)

    def eta_sd(self, eta: Array, x: Matrix, shift: Array, root: Array) -> Array:
        """The standard error of each class's log-odds against all the others, by the delta method.

        The log-odds of class k move by d eta_k less the mean of the others' d eta_j, which is
        weighted by their probabilities.
        """
        roots = np.split(root, eta.shape[1])
        mean = np.maximum(self.mean(eta), 1e-300)
        each = np.arange(mean.shape[1])
        result = np.empty(mean.shape)
        for rows, run in x.runs(root.shape[1] * len(roots)):
            moves = np.stack([run.dot(own[1:], shift) + own[0] for own in roots], axis=1)
            others = mean[rows, None, :] * (each[:, None] != each)
            slopes = -others / others.sum(axis=2, keepdims=True)
            slopes[:, each, each] = 1.0
            result[rows] = np.linalg.norm(slopes[:, :, 1:] @ moves, axis=2)
        return result
