"""What every solver takes and gives."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System

Problem: TypeAlias = System | Operator


@dataclass(frozen=True)
class Penalty:
    """Added to half the sum of squares: l1 |s * coef|_1 + l2 / 2 |s * coef|^2, for s = scale.

    `smoothing` adds a ridge of its own for each term. It is part of the model's terms, so a fit
    that has no other penalty still counts as unpenalised, and has standard errors.
    """

    scale: Array
    l1: float = 0.0
    l2: float = 0.0
    positive: bool = False
    smoothing: Array | None = None

    @property
    def smooth(self) -> bool:
        return not self.l1 and not self.positive

    @property
    def absent(self) -> bool:
        return self.smooth and not self.l2

    @property
    def ridge(self) -> Array | None:
        """What it adds to the diagonal of X'X."""
        return self.l2 * self.scale**2 if self.l2 else self.smoothing

    def value(self, coef: Array) -> float:
        """What it adds to the objective at these coefficients."""
        if self.smoothing is not None:
            return float(self.smoothing @ coef**2 / 2)
        scaled = self.scale * coef
        return float(self.l1 * np.abs(scaled).sum() + self.l2 / 2 * scaled @ scaled)


@dataclass(frozen=True)
class Solution:
    """The fit anchor + (x - shift) @ coef. With several equations, `coef` has a column for each."""

    name: str
    coef: Doubled
    anchor: Doubled
    kept: Array  # mask of the terms that have a coefficient
    error: float  # bounds the error of coef * spread; NaN if unknown
    root: Array | None = None  # root @ root.T is the inverse of X'X
    dependencies: dict[int, Array] = field(default_factory=dict)  # as in Cholesky
    converged: bool = True
    iterations: int | None = None
    history: list[float] = field(default_factory=list)

    def equations(self) -> list["Solution"]:
        """Each equation by itself."""
        if self.coef.hi.ndim == 1:
            return [self]
        count = self.coef.shape[1]
        return [replace(self, coef=self.coef[:, k], anchor=self.anchor[k]) for k in range(count)]


class Path(NamedTuple):
    """Fits for several penalties: a column of `coef`, and an entry of the others, for each."""

    coef: Array
    anchor: Doubled
    converged: Array

    @classmethod
    def of(cls, solutions: list[Solution]) -> "Path":
        """The path of these solutions, in this order."""
        halves = [(each.anchor.hi, each.anchor.lo) for each in solutions]
        anchor = Doubled(*map(np.hstack, zip(*halves, strict=True)))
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
    """These terms depend on each other, and the solver needs them not to."""

    def __init__(self, terms: list[int]) -> None:
        self.terms = terms


def involved(weights: Array, share: float = 1e-7) -> list[int]:
    """The terms with a real part in a dependency, given its weights in standardised units."""
    return [int(at) for at in np.flatnonzero(np.abs(weights) > share * np.abs(weights).max())]
