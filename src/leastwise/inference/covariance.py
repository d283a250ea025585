"""What every kind of standard errors offers, and the classical kind."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from leastwise.estimation.estimate import Bread, Estimate
from leastwise.numerics.arrays import Array
from leastwise.passes.dataset import Dataset
from leastwise.results.record import StandardErrors

_NOISE = 1e-6  # of the error that rows with typical residuals would give


@dataclass(frozen=True)
class Vcov:
    """The covariance of [anchor, coef] is root @ root.T."""

    root: Array
    errors: StandardErrors
    # For a sandwich: a root whose errors its own must exceed to be more than rounding.
    noise: Array | None = None
    lone_rows: int = 0  # of leverage 1, which HC2 and HC3 cannot weigh


class Covariance(ABC):
    """A kind of standard errors. It sees only an `Estimate`, so it serves every model."""

    @abstractmethod
    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        """The covariance of an estimate with this bread, which was fitted to these rows."""


class Classical(Covariance):
    """The bread times the dispersion, which is right if the family's variance is."""

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        errors = StandardErrors("classical", estimate.df, cluster=None, clusters=None)
        return Vcov(bread.root * estimate.scale, errors)


def sandwich(
    bread: Bread, meat: Array, unit: float, errors: StandardErrors, lone_rows: int = 0
) -> Vcov:
    """bread * meat * bread, for scores that were divided by `unit`.

    `meat` is in the coordinates of the bread's root. There the bread is the identity, so the
    covariance is the meat alone, and is well conditioned.
    """
    values, vectors = np.linalg.eigh(meat)
    values = np.where(values > 1e-15 * values[-1], values, 0.0)
    noise = bread.root * (_NOISE * math.sqrt(bread.deviance / bread.df_residual))
    return Vcov(bread.root @ (vectors * np.sqrt(values)) * unit, errors, noise, lone_rows)
