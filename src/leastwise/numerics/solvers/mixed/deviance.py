"""The deviance of a mixed model with b and s^2 profiled out, and its gradient in the roots.

Let r be the residual y - F b at the best b, and R = r'V^-1 r. With n rows and p columns in F,

    maximum likelihood:  log|WV| + n (1 + log(2 pi R / n))
    REML:                log|WV| + log|F'V^-1 F| + (n - p) (1 + log(2 pi R / (n - p))).

The gradient in a root L is 2 (T - U) L, where T and U are sums over that factor's levels. T sums
the blocks of Z'PZ, with P = V^-1 or, under REML, what is left of that once F is projected out. U
sums a a' / s^2, for the level's part a of Z'V^-1 r. So T is the expectation of U.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.mixed.elimination import Eliminated, Equations


class Point(NamedTuple):
    """The fit at some roots. Each list has an entry for each factor."""

    roots: list[Array]
    deviance: float
    coef: Array  # b
    root: Array  # of the inverse of F'V^-1 F
    variance: float  # s^2
    expected: list[Array]  # T L
    observed: list[Array]  # U L
    eliminated: Eliminated

    @property
    def gradient(self) -> list[Array]:
        return [2 * (t - u) for t, u in zip(self.expected, self.observed, strict=True)]

    @property
    def covariance(self) -> Array:
        """The covariance of b."""
        return np.asarray(self.variance * self.root @ self.root.T)

    def of_residual(self, by_level: Array) -> Array:
        """The q x levels values for r, from the q x m x levels values for the columns [F, y]."""
        return np.asarray(np.append(-self.coef, 1.0) @ by_level)


@dataclass(frozen=True)
class Deviance:
    """The REML criterion if it is `restricted`, and else minus twice the log-likelihood."""

    equations: Equations
    rows: int
    restricted: bool

    @property
    def df(self) -> int:
        """The divisor of R in the estimate of s^2."""
        return self.rows - (len(self.equations.gram) - 1) * self.restricted

    def at(self, roots: list[Array]) -> Point | None:
        """The point at these roots; None if they are so large that rounding leaves no residual."""
        try:
            found = self.equations.eliminated(roots)
            lower = np.linalg.cholesky(found.gram)
        except np.linalg.LinAlgError:
            return None
        root = np.linalg.inv(lower[:-1, :-1]).T
        coef = root @ lower[-1, :-1]
        variance = float(lower[-1, -1]) ** 2 / self.df
        deviance = found.log_determinant + self.df * (1 + math.log(2 * math.pi * variance))
        if self.restricted:
            deviance += 2 * float(np.log(lower.diagonal()[:-1]).sum())
        expected = []
        observed = []
        for factor_root, trace, residuals in zip(roots, found.traces, found.residuals, strict=True):
            of_residual = np.append(-coef, 1.0) @ residuals
            observed.append(of_residual @ of_residual.T @ factor_root / variance)
            if self.restricted:
                of_fixed = (root.T @ residuals[:, :-1]).reshape(len(residuals), -1)
                trace = trace - of_fixed @ of_fixed.T @ factor_root
            expected.append(trace)
        point = Point(roots, deviance, coef, root, variance, expected, observed, found)
        return point if math.isfinite(deviance) else None
