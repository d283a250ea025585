"""The interface of every kind of standard errors, the classical kind, and Wald's test."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from leastwise.fitting.estimate import Bread, Estimate
from leastwise.fitting.random.satterthwaite import Satterthwaite
from leastwise.inference.profile import Profile
from leastwise.inference.results.record import StandardErrors
from leastwise.numerics.arrays import Array, or_one
from leastwise.passes.dataset import Dataset

_NOISE = 1e-6  # as a share of the standard error that typical residuals would give


@dataclass(frozen=True)
class Vcov:
    """The covariance of the coefficients [anchor, coef], kept as a root: it is root @ root.T."""

    root: Array
    errors: StandardErrors
    # For a sandwich: a root of the standard errors below which there is only rounding error.
    noise: Array | None = None
    profile: Profile | None = None  # tests and intervals to show in place of Wald's
    satterthwaite: Satterthwaite | None = None  # which gives each test its degrees of freedom
    repaired: bool = False  # whether a negative variance had to be raised to zero
    # For each cluster column, the number of equal clusters that each term in effect rests on.
    effective_clusters: dict[str, dict[int, float]] = field(default_factory=dict)


class Covariance(ABC):
    """A kind of standard errors. It sees only an `Estimate`, so it serves every model."""

    @abstractmethod
    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        """The covariance of an estimate with this bread, which was fitted to these rows."""

    def bilinear(self) -> "Covariance":
        """The nearest kind of errors that is a fixed quadratic form in the residuals.

        Most kinds are such a form already, and return themselves.
        """
        return self


class Classical(Covariance):
    """Classical errors: dispersion times (X'WX)^-1, which holds if the family's variance does."""

    def compute(self, estimate: Estimate, bread: Bread, rows: Dataset) -> Vcov:
        errors = StandardErrors("classical", estimate.df, cluster=None, clusters=None)
        root = bread.root * estimate.scale if bread.classical is None else bread.classical
        return Vcov(root, errors, satterthwaite=bread.satterthwaite)


def sandwich(bread: Bread, meat: Array, unit: float, errors: StandardErrors) -> Vcov:
    """The sandwich covariance bread * meat * bread, for scores that were divided by `unit`.

    `meat` is in the coordinates of the bread's root. There the bread is the identity, so the
    covariance is the meat alone, and is well conditioned.
    """
    if bread.prior is not None:  # add the bias of smoothing, which classical errors include
        meat = meat + bread.prior.T @ bread.prior
    values, vectors = np.linalg.eigh(meat)
    repaired = bool(values[0] < -1e-10 * abs(values[-1]))
    values = np.where(values > 1e-15 * values[-1], values, 0.0)
    if not bread.deviance:  # every row is fitted exactly, so every error is below the noise
        return Vcov(np.zeros_like(bread.root), errors, bread.root)
    noise = bread.root * (_NOISE * math.sqrt(bread.deviance / bread.df_residual))
    root = bread.root @ (vectors * np.sqrt(values)) * unit
    return Vcov(root, errors, noise, repaired=repaired)


def joint_f(
    statistic: float, count: int, errors: StandardErrors | None
) -> tuple[float, float | None]:
    """Wald's F for this many restrictions, and the degrees of freedom of its denominator.

    HAC errors with lags from the data get noisier with each restriction. For b = (L + 1) / T and
    m = b (1 + 2 (q - 1) / 3), F is about (exp(m) + 1 + m) / 2 times an F variable (Sun, 2014,
    "Let's fix it"). The errors themselves hold that factor for q = 1.
    """
    if errors is None or not errors.time or not errors.time.prewhitened or count == 1:
        return statistic, errors.df if errors else None
    sizes = (errors.time.lags + 1) / errors.time.periods * np.array([1, 1 + 2 * (count - 1) / 3])
    single, joint = np.exp(np.minimum(sizes, 500)) + 1 + sizes
    return float(statistic * single / joint), max(errors.df or 1, count)


def wald(root: Array, values: Array) -> tuple[float, int]:
    """Wald's statistic values' Cov^-1 values, for Cov = root @ root.T, and the rank of Cov."""
    size = or_one(np.abs(root).max(axis=1))
    whitened, _, rank, _ = np.linalg.lstsq(root / size[:, None], values / size, rcond=1e-14)
    return float(whitened @ whitened), int(rank)
