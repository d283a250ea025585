"""Least squares for many targets Y on the same X, from one pass over the rows.

The targets are summed in bands, each as more columns beside X, and X'X is factored once. The
products of one target with another are of no use. Sums in float64 skip them. Sums in double-double
do not, and so cost least with bands about as wide as X.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array, power_of_two
from leastwise.numerics.core.matrices import no_bounds
from leastwise.numerics.core.products import exact_product
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import factorise, inverse_errors
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.moments import Moments, choose_shift, leading_values, summarise
from leastwise.numerics.system import System

_BAND = 256  # targets
_NARROWEST_BAND = 16  # in double-double
_MOST_ERROR = 1e-11  # a bound on the relative error of a solve, which is seldom near it


def shift_for(x: Matrix, y: Array) -> Array:
    """A central value for each column of X, and then for each target."""
    both = x.with_columns(y[:, :-1])
    return np.nan_to_num(choose_shift(both, leading_values(both, y[:, -1])))


@dataclass(frozen=True)
class TargetSums:
    """The Gram matrices of X with each band of targets, and the bounds of each target."""

    width: int  # of X
    bands: list[Moments]  # each of [X, its targets but the last], with that one as y
    bounds: Array  # 2 by targets

    @classmethod
    def of(
        cls, x: Matrix, y: Array, weights: Array | None, shift: Array, precise: bool
    ) -> TargetSums:
        """The sums of a block's rows. `y` is rows by targets, and `shift` from `shift_for`."""
        count = y.shape[1]
        logs = 0.0 if weights is None else float(np.log(weights).sum())
        bands = []
        bounds = []
        most = max(x.width, _NARROWEST_BAND if precise else _BAND)
        for band in np.array_split(np.arange(count), -(-count // most)):
            both = x.with_columns(y[:, band[0] : band[-1]])
            own = np.append(shift[: x.width], shift[x.width + band])
            measured = no_bounds(both.dense_width + 1)
            sums = summarise(
                both, y[:, band[-1]], weights, own, precise, bounds=measured, unpaired=len(band)
            )
            bands.append(replace(sums, log_weights=logs))
            bounds.append(measured[:, -len(band) :])
        return cls(x.width, bands, np.hstack(bounds))

    def merge(self, other: TargetSums) -> TargetSums:
        """The sums of both sets of rows."""
        low = np.fmin(self.bounds[0], other.bounds[0])
        high = np.fmax(self.bounds[1], other.bounds[1])
        bands = list(map(Moments.merge, self.bands, other.bands))
        return TargetSums(self.width, bands, np.array([low, high]))

    def moments(self, target: int) -> Moments:
        """The moments of X and one target, with every column of X as a dense one."""
        for band in self.bands:
            if target < (count := len(band.shift) - self.width):
                break
            target -= count
        kept = np.append(np.arange(self.width), [self.width + target, -1])
        products = band.products()[np.ix_(kept, kept)]
        plain = {"order": np.arange(self.width), "mixed": None, "sparse": None}
        return replace(band, shift=band.shift[kept[:-1]], dense=products, **plain)  # type: ignore[arg-type]


class Solutions(NamedTuple):
    """The fits of all targets. Arrays by term have the intercept first."""

    coef: Array  # targets by terms
    variances: Array  # by term: the diagonal of the inverse of X'WX
    spread: Array  # by term: the standard deviation, with n - 1
    residual_squares: Array  # by target
    total_squares: Array
    # By target: the relative error that rounding may have left in its residual squares. It is NaN
    # or infinite for a target with a gap, or with no residuals.
    error: Array


def solve_targets(sums: TargetSums, intercept: bool, ridge: float = 0.0) -> Solutions | None:
    """The solutions of (X'WX + ridge I) b = X'Wy, with X centred if there is an intercept.

    The result is None if X has dependent columns, or if the sums are too coarse for it.
    """
    width = sums.width
    first = sums.moments(0)
    if not np.isfinite(np.delete(first.dense.hi.diagonal(), width)).all():
        return None
    # The first target stands in the system only for its shape, and may have gaps.
    first.dense[width, :] = first.dense[:, width] = Doubled.zeros(width + 2)
    system = System.of(first, intercept)
    penalty = np.full(width, ridge) if ridge else None
    factor = factorise(system, penalty)
    root = factor.root
    if not factor.kept.all() or not inverse_errors(system, root).max(initial=0.0) < _MOST_ERROR:
        return None
    columns = system.columns
    centre = (columns.offset + columns.shift)[:-1]
    parts = [_solve_band(System.of(band, intercept), centre, root, ridge) for band in sums.bands]
    coef, residual, total, error = map(np.concatenate, zip(*parts, strict=True))
    of_intercept = 1 / columns.weight + np.square(centre.hi @ root).sum()
    variances = np.append(of_intercept, np.square(root).sum(axis=1))
    spread = np.append(np.nan, columns.spread[:-1] * np.sqrt(columns.rows / (columns.rows - 1)))
    return Solutions(coef, variances, spread, residual, total, error)


def _solve_band(
    system: System, centre: Doubled, root: Array, ridge: float
) -> tuple[Array, Array, Array, Array]:
    """One band's coefficients, residual squares, total squares and errors, as in `Solutions`."""
    width = len(root)
    cross = system.gram[:width, width:]
    coef = Doubled(root @ (root.T @ cross.hi))
    left = -(coef * ridge)  # X'Wy - X'WX b is minus this
    for _ in range(4 * system.precise * bool(width)):  # iterative refinement
        left = _product(system.gram[:width, :width], coef) - cross
        coef = coef - root @ (root.T @ (left + coef * ridge).hi)
    diagonal = (np.arange(width, len(system.noise)),) * 2
    total = system.gram[diagonal]
    residual = (total - (coef * (cross - left)).sum()).hi
    means = (system.columns.offset + system.columns.shift)[width:]
    constant = (means - (coef * centre[:, None]).sum()).hi
    rounding = np.square(coef.hi.T * system.noise[:width]).sum(axis=1) + system.noise[width:] ** 2
    error = np.where(residual > 0, rounding / residual, np.inf)
    return np.column_stack([constant, coef.hi.T]), residual, total.hi, error


def _product(gram: Doubled, coef: Doubled) -> Doubled:
    """The product G b in double-double, whatever the units of the columns."""
    size = power_of_two(np.sqrt(np.abs(gram.hi.diagonal())))[:, None]
    known = Doubled(np.nan_to_num(coef.hi), np.nan_to_num(coef.lo))
    return exact_product(gram.scaled(1 / (size * size.T)), known.scaled(size)).scaled(size)
