"""What every solver takes and gives."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System

Problem: TypeAlias = System | Operator


class Box(NamedTuple):
    """The least and greatest value of each slope and of the intercept. They may be infinite."""

    lower: Array
    upper: Array
    intercept: tuple[float, float] = (-math.inf, math.inf)

    @property
    def bounded(self) -> Array:
        """A mask of the slopes that have a finite bound."""
        return np.asarray(np.isfinite(self.lower) | np.isfinite(self.upper))


@dataclass(frozen=True)
class Penalty:
    """What is added to half the sum of squares, for slopes b that lie within `bounds`:

        l1 |s * b|_1 + l2 / 2 |s * b|^2 + sum(smoothing * b^2) / 2,  where s = scale.

    Smoothing and bounds are part of the model's terms. A fit with neither l1 nor l2 therefore
    counts as unpenalised, and has standard errors.
    """

    scale: Array
    l1: float = 0.0
    l2: float = 0.0
    smoothing: Array | None = None
    bounds: Box | None = None

    @property
    def shrinks(self) -> bool:
        """Whether there is an l1 or an l2 term."""
        return bool(self.l1 or self.l2)

    @property
    def is_quadratic(self) -> bool:
        """Whether the penalty is only a ridge, so that one linear solve finds the minimum."""
        return not self.l1 and self.bounds is None

    @property
    def ridge(self) -> Array | None:
        """The vector that l2 and the smoothing add to the diagonal of X'X, if they add any."""
        if not self.l2:
            return self.smoothing
        ridge: Array = self.l2 * self.scale**2
        return ridge if self.smoothing is None else ridge + self.smoothing

    def value(self, coef: Array) -> float:
        """The amount that the penalty adds to the objective at these slopes."""
        scaled = self.scale * coef
        smoothing = 0.0 if self.smoothing is None else self.smoothing @ coef**2 / 2
        return float(self.l1 * np.abs(scaled).sum() + self.l2 / 2 * scaled @ scaled + smoothing)


@dataclass(frozen=True)
class Solution:
    """The fit anchor + (x - shift) @ coef. With several equations, `coef` has a column for each."""

    name: str
    coef: Doubled
    anchor: Doubled
    kept: Array  # a mask of the terms that have a coefficient
    error: float  # a bound on the error of coef * spread; NaN if unknown
    root: Array | None = None  # root @ root.T is the inverse of X'X, over the slopes that are free
    dependencies: dict[int, Array] = field(default_factory=dict)  # as in `factor.Cholesky`
    converged: bool = True
    iterations: int | None = None
    history: list[float] = field(default_factory=list)
    # The bound of each slope that lies at one, by its position. The intercept's position is -1.
    at_bounds: dict[int, float] = field(default_factory=dict)

    def equations(self) -> list["Solution"]:
        """A solution for each equation."""
        if self.coef.hi.ndim == 1:
            return [self]
        count = self.coef.shape[1]
        return [replace(self, coef=self.coef[:, k], anchor=self.anchor[k]) for k in range(count)]


@dataclass(frozen=True)
class Path:
    """Fits for several penalties: a column of `coef`, and an entry of the others, for each."""

    coef: Array
    anchor: Doubled
    converged: Array

    @classmethod
    def of(cls, solutions: list[Solution]) -> "Path":
        """The path of these solutions, in this order."""
        hi = np.array([each.anchor.hi for each in solutions]).ravel()
        anchor = Doubled(hi, np.array([each.anchor.lo for each in solutions]).ravel())
        coef = np.column_stack([each.coef.hi for each in solutions])
        return cls(coef, anchor, np.array([each.converged for each in solutions]))

    @classmethod
    def joined(cls, paths: list["Path"]) -> "Path":
        """Several paths, one after another."""
        hi = np.concatenate([path.anchor.hi for path in paths])
        lo = np.concatenate([path.anchor.lo for path in paths])
        converged = np.concatenate([path.converged for path in paths])
        return cls(np.hstack([path.coef for path in paths]), Doubled(hi, lo), converged)


class SingularError(Exception):
    """An error that lists terms which depend on each other, for a solver that cannot bear that."""

    def __init__(self, terms: list[int]) -> None:
        self.terms = terms


def involved(weights: Array, share: float = 1e-7) -> list[int]:
    """The terms with a real part in a dependency, given its weights in standardised units."""
    return [int(at) for at in np.flatnonzero(np.abs(weights) > share * np.abs(weights).max())]
