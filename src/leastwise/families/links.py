"""Links: how the mean of the target follows from the linear predictor, eta."""

import math
from abc import ABC, abstractmethod

import numpy as np

from leastwise.numerics.arrays import Array


class Link(ABC):
    """eta = link(mean). Every link here rises, so bounds on eta are bounds on the mean."""

    sql: str  # the mean, with {} for eta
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


class Identity(Link):
    """mean = eta"""

    sql = "{}"
    label = "{}"
    tolerance = 0.0  # eta is in the target's units, which may be tiny

    def mean(self, eta: Array) -> Array:
        return eta

    def eta(self, mean: float) -> float:
        return mean

    def in_eta(self, size: float) -> float:
        return size


class Logit(Link):
    """mean = 1 / (1 + exp(-eta)), so that exp(coef) multiplies the odds."""

    sql = "1e0 / (1e0 + exp(-({})))"
    label = "log-odds"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))  # of the less likely class, so it cannot overflow
        return np.asarray(np.where(eta > 0, 1.0, odds) / (1 + odds))

    def eta(self, mean: float) -> float:
        mean = min(max(mean, 1e-9), 1 - 1e-9)
        return math.log(mean / (1 - mean))

    def in_eta(self, size: float) -> float:
        return 1.0


class Log(Link):
    """mean = exp(eta), so that exp(coef) multiplies the mean."""

    sql = "exp({})"
    label = "log(mean {})"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def eta(self, mean: float) -> float:
        return math.log(mean if mean > 0 else 1e-9)

    def in_eta(self, size: float) -> float:
        return 1.0
