"""The search for the roots at which a mixed model's deviance is least.

1. Fixed-point steps bring each root to its right size. They are L <- L (L'TL)^-1/2 (L'UL)^1/2, the
   matrix form of MacKay's (1992) update, and take one evaluation each.
2. Newton's steps finish, with a Hessian from differences of the exact gradient. Negative curvature
   counts as positive, so no step is drawn to a saddle.

The deviance is even in each column of a root. So a variance of zero is an ordinary minimum, and no
bounds are needed.
"""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.solvers.mixed.deviance import Deviance, Point

_MOST_FIXED_POINT_STEPS = 40
_MOST_NEWTON_STEPS = 200
_ROUGH_GAIN = 0.5  # in deviance, under which the fixed-point steps give way
# The fall in deviance that a step still promises. Its root is the step in standard errors.
_TOLERANCE = 1e-13
_WITHIN_ROUNDING = 1e-6  # such a fall may not show in the deviance itself
_SLIGHT = 1e-3  # a fall, or a negative curvature, that is not worth following
_NEAR = 3e-4  # after a step this short, the Hessian at its start still holds
_NUDGE = 1e-6  # for differences, in the units of a direction
_FLAT = 1e-5  # a curvature that says nothing, in those units
_ZERO = 1e-3  # a deviation under this share of the noise in a level's mean counts as none


class Curvature(NamedTuple):
    """The Hessian along some directions, each of which is a change of one factor's root."""

    directions: list[tuple[int, Array]]
    values: Array  # its eigenvalues
    vectors: Array
    changes: Array  # directions x p x p: the derivative of the covariance of b along each

    def slope(self, point: Point) -> Array:
        """The gradient along each direction."""
        gradient = point.gradient
        return np.array([np.sum(gradient[k] * change) for k, change in self.directions])

    def moved(self, roots: list[Array], step: Array) -> list[Array]:
        """The roots after a step of these lengths along the directions."""
        roots = list(roots)
        for (k, change), length in zip(self.directions, step, strict=True):
            roots[k] = roots[k] + length * change
        return roots

    def step(self, point: Point) -> tuple[Array, float]:
        """Newton's step, at most one unit along each eigenvector, and the fall that it promises."""
        slope = self.slope(point) @ self.vectors
        along = np.clip(-slope / np.maximum(np.abs(self.values), _FLAT), -1.0, 1.0)
        return self.vectors @ along, float(-along @ slope)

    @property
    def is_flat(self) -> bool:
        """Whether the deviance stays level along some direction."""
        return bool(self.values[0] < 100 * _FLAT)

    def uncertainties(self) -> Array:
        """The change of b's covariance for one standard error along each eigenvector."""
        curved = self.values > _FLAT
        errors = self.vectors[:, curved] * np.sqrt(2 / self.values[curved])
        return np.tensordot(errors.T, self.changes, 1)


class Minimum(NamedTuple):
    """The end of a search. `lost` has the rank that each block of each factor's root lacks."""

    point: Point
    curvature: Curvature
    converged: bool
    steps: int
    lost: list[list[int]]


class Search:
    """The search for one deviance. Each factor's columns should have a mean square of about 1."""

    def __init__(self, deviance: Deviance) -> None:
        self._deviance = deviance
        self._factors = deviance.equations.factors
        # The deviation of the noise in a typical level's mean, in units of s.
        self._noise = [float(np.mean(each.own[0, 0])) ** -0.5 for each in self._factors]
        self._steps = 0

    def minimum(self) -> Minimum | None:
        """The minimum; None if the effects leave no residual that rounding does not hide."""
        point = self._deviance.at([np.eye(len(each.own)) for each in self._factors])
        found = point and self._by_newton(self._roughly(point), None)
        if found is None:
            return None
        point, curvature, converged = found
        roots, lost = zip(*map(self._snapped, point.roots, range(len(point.roots))), strict=True)
        if any(map(any, lost)):
            point = self._deviance.at(list(roots)) or point
        return Minimum(point, curvature, converged, self._steps, list(lost))

    def least_near(self, other: Minimum) -> float | None:
        """The least deviance, from the minimum of a similar one; None if it was not found."""
        if any(map(any, other.lost)):  # where the gradient is zero under either deviance
            found = self.minimum()
            return found.point.deviance if found and found.converged else None
        point = self._deviance.at(other.point.roots)
        end = point and self._by_newton(point, other.curvature, _WITHIN_ROUNDING / 10)
        return end[0].deviance if end and end[2] else None

    def _roughly(self, point: Point) -> Point:
        """The point at which fixed-point steps stop gaining much."""
        for _ in range(_MOST_FIXED_POINT_STEPS):
            roots = [np.zeros_like(root) for root in point.roots]
            for k, factor in enumerate(self._factors):
                for at in factor.blocks:
                    root = point.roots[k][at, at]
                    expected = _power(root.T @ point.expected[k][at, at], -0.5)
                    observed = _power(root.T @ point.observed[k][at, at], 0.5)
                    # A root that fell to nothing at once could not grow again.
                    roots[k][at, at] = root @ (
                        0.95 * expected @ observed + 0.05 * np.eye(len(root))
                    )
            better = self._deviance.at(roots)
            if better is None or better.deviance > point.deviance:
                break
            gain = point.deviance - better.deviance
            point = better
            self._steps += 1
            if gain < _ROUGH_GAIN:
                break
        return point

    def _by_newton(
        self, point: Point, curvature: Curvature | None, tolerance: float = _TOLERANCE
    ) -> tuple[Point, Curvature, bool] | None:
        """The last point, the Hessian near it, and whether that point is a minimum.

        A Hessian serves for as long as its steps converge quickly. One that is given serves to the
        end if it can.
        """
        is_near = curvature is not None
        last_promise = np.inf
        for _ in range(_MOST_NEWTON_STEPS):
            if is_fresh := curvature is None:
                point = self._aligned(point)
                if (curvature := self._curvature(point)) is None:
                    return None
            assert curvature is not None
            step, promise = curvature.step(point)
            is_short = np.abs(step).max() < _NEAR or promise < tolerance
            if is_fresh:
                is_near = is_short
            elif promise > last_promise / 10 or (is_short and not is_near):
                curvature = None
                continue
            if promise < _WITHIN_ROUNDING and curvature.values[0] < -_SLIGHT:  # a saddle
                step, promise = curvature.vectors[:, 0], -curvature.values[0]
            is_stuck = is_fresh and last_promise / 2 < promise < _WITHIN_ROUNDING
            if promise < tolerance or is_stuck:
                return point, curvature, True
            last_promise = promise
            self._steps += 1
            if (better := self._along(point, curvature, step, promise)) is not None:
                point = better
            elif is_fresh:
                return point, curvature, promise < _SLIGHT
            else:
                curvature = None
        curvature = curvature or self._curvature(point)
        return curvature and (point, curvature, False)

    def _along(
        self, point: Point, curvature: Curvature, step: Array, promise: float
    ) -> Point | None:
        """The first point that is lower, at the whole step or a half, a quarter, and so on."""
        slack = _WITHIN_ROUNDING if promise < _WITHIN_ROUNDING else 0.0
        for halvings in range(12):
            found = self._deviance.at(curvature.moved(point.roots, step / 2**halvings))
            if found is not None and found.deviance < point.deviance + slack:
                return found
        return None

    def _aligned(self, point: Point) -> Point:
        """The point with the columns of each root along its principal axes, the longest first."""
        turns = [np.zeros_like(root) for root in point.roots]
        for turn, root, factor in zip(turns, point.roots, self._factors, strict=True):
            for at in factor.blocks:
                turn[at, at] = np.linalg.svd(root[at, at])[2].T
        roots, expected, observed = (
            [each @ turn for each, turn in zip(values, turns, strict=True)]
            for values in (point.roots, point.expected, point.observed)
        )
        return point._replace(roots=roots, expected=expected, observed=observed)

    def _directions(self, point: Point) -> list[tuple[int, Array]]:
        """The entries of a triangular root in the principal axes, each in a unit of its size."""
        directions = []
        for k, factor in enumerate(self._factors):
            for at in factor.blocks:
                axes, lengths, _ = np.linalg.svd(point.roots[k][at, at])
                units = axes * np.hypot(lengths, self._noise[k])
                for axis, column in zip(*np.tril_indices(len(axes)), strict=True):
                    change = np.zeros_like(point.roots[k])
                    change[at, at.start + column] = units[:, axis]
                    directions.append((k, change))
        return directions

    def _curvature(self, point: Point) -> Curvature | None:
        """The Hessian at an aligned point, by forward differences."""
        directions = self._directions(point)
        curvature = Curvature(directions, np.zeros(0), np.zeros(0), np.zeros(0))
        # Rounding grows with the square of the effects' size beside the noise.
        size = max(np.abs(r).max() / n for r, n in zip(point.roots, self._noise, strict=True))
        nudge = min(max(_NUDGE, 1e-7 * size), 0.01)
        slopes = []
        changes = []
        for step in nudge * np.eye(len(directions)):
            if (near := self._deviance.at(curvature.moved(point.roots, step))) is None:
                return None
            slopes.append(curvature.slope(near))
            changes.append((near.covariance - point.covariance) / nudge)
        hessian = (np.array(slopes) - curvature.slope(point)) / nudge
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
        return Curvature(directions, values, vectors, np.array(changes))

    def _snapped(self, root: Array, k: int) -> tuple[Array, list[int]]:
        """The root without the axes that have no length to speak of, and their number by block."""
        snapped = np.zeros_like(root)
        lost = []
        for at in self._factors[k].blocks:
            axes, lengths, _ = np.linalg.svd(root[at, at])
            is_zero = lengths < _ZERO * self._noise[k]
            snapped[at, at] = axes * np.where(is_zero, 0.0, lengths)
            lost.append(int(is_zero.sum()))
        return snapped, lost


def _power(matrix: Array, exponent: float) -> Array:
    """A power of a symmetric matrix, whose eigenvalues are first raised to a trace above zero."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray(vectors * np.maximum(values, 1e-14) ** exponent @ vectors.T)
