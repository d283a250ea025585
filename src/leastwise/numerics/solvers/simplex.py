"""The exact minimum of the quantile loss, by the simplex method with long steps.

A minimum fits exactly as many rows as there are columns, and those rows are the basis. Releasing
one of them leaves an edge to move along, on which the loss is convex and piecewise linear. Each
pivot follows the steepest edge to its lowest point, where another row joins the basis, as in
Barrodale and Roberts (1973). A pivot costs rows x columns.
"""

from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array

_NUDGES = (1e-7, 1e-10, 1e-13)  # the sizes of the random nudge, relative to a typical target
_FLAT = 1e-10  # a slope below this share of one row's gradient is rounding error
_TILT = 3e-6  # the tilt of `has_other_minima`, relative to one row's gradient
_REFRESH = 50  # pivots between inversions of the basis


class Vertex(NamedTuple):
    """The coefficients at which the simplex method stopped. `exact` marks a proven minimum."""

    coef: Array
    pivots: int
    exact: bool
    flat: bool = False  # whether an edge from it is level, as at any minimum that is not unique


def solve(z: Array, y: Array, quantile: float) -> Vertex | None:
    """The quantile regression of y on the columns of z, or None if those are linearly dependent.

    z is rows by columns, and the columns should be of like size. Tied rows could make the pivots
    cycle, so y is nudged at random. The basis that is found is optimal for the true y if taking the
    nudge away moves no row to the other side of the fit.
    """
    sizes = np.abs(y[y != 0])
    typical = float(np.median(sizes)) if len(sizes) else 1.0
    noise = np.random.default_rng(0).uniform(-1, 1, len(y))
    pivots = 0
    for nudge in _NUDGES:
        nudged = y + nudge * typical * noise
        basis, count, fall = _descend(z, nudged, quantile)
        if basis.min(initial=0) < 0:
            return None
        coef, other = np.linalg.solve(z[basis], np.column_stack([y, nudged])[basis]).T
        residual = y - z @ coef
        pivots = pivots + count
        crossed = residual * (nudged - z @ other) < 0
        if fall <= _FLAT and np.abs(residual[crossed]).max(initial=0.0) <= 1e-11 * typical:
            return Vertex(coef, pivots, exact=True, flat=fall > -10 * _FLAT)
    return Vertex(coef, pivots, exact=False)


def has_other_minima(z: Array, y: Array, quantile: float, found: Vertex) -> bool:
    """True if other coefficients reach the same loss as the minimum `found`.

    One more row, of next to no weight and far above the fit, tilts the loss in a random direction.
    A unique minimum stays where it is under that tilt and under its opposite.
    """
    if not found.flat:
        return False
    residual = y - z @ found.coef
    size = float(np.quantile(np.abs(residual), 0.9))
    residual[np.abs(residual) <= 1e-12 * np.maximum(np.abs(y), size)] = 0.0  # rounding
    pull = np.median(np.abs(z).max(axis=1))
    tilt = _TILT * pull * np.random.default_rng(0).normal(size=z.shape[1])
    for row in (tilt, -tilt) if size > 1e-12 * np.abs(y).max() else ():
        other = solve(np.vstack([z, row]), np.append(residual, size), quantile)
        if other and pull * np.abs(other.coef).max() > 1e-6 * size:
            return True
    return False


def _descend(z: Array, y: Array, quantile: float) -> tuple[Array, int, float]:
    """The last basis, the number of pivots, and the steepest rate at which the loss still falls.

    The search starts at zero coefficients. A place in the basis holds -1 until a row has taken it.
    The rate is infinite if the search failed.
    """
    width = z.shape[1]
    basis = np.full(width, -1)
    edges = np.eye(width)
    residual = y.copy()
    for pivot in range(200 * width + 200):
        empty = basis < 0
        if pivot % _REFRESH == 0 and not empty.any():
            edges = np.linalg.inv(z[basis])
            residual = y - z @ (edges @ y[basis])
        scores = quantile - (residual < 0)
        residual[basis[~empty]] = scores[basis[~empty]] = 0.0
        pull = scores @ z @ edges
        # Along an edge, the row that is let go falls below the fit; against it, it rises above.
        fall = np.where(empty, np.abs(pull), np.maximum(pull - (1 - quantile), -pull - quantile))
        if not empty.any() and fall.max(initial=0.0) <= _FLAT:
            return basis, pivot, float(fall.max(initial=-np.inf))
        steepness = fall / np.linalg.norm(edges, axis=0)
        place = int(np.argmax(np.where(empty, steepness, -np.inf) if empty.any() else steepness))
        forward = pull[place] > (0 if empty[place] else 0.5 - quantile)
        along = z @ edges[:, place] * (1 if forward else -1)
        row = _lowest(residual, along, fall[place])
        if row is None and (not empty[place] or (row := _lowest(residual, -along, 0.0)) is None):
            return basis, pivot, np.inf
        residual -= along * (residual[row] / along[row])
        entering = z[row] @ edges
        edge = edges[:, place] / entering[place]
        edges -= np.outer(edge, entering)
        edges[:, place] = edge
        basis[place] = row
    return basis, pivot, np.inf


def _lowest(residual: Array, along: Array, fall: float) -> int | None:
    """The row at which the loss stops falling along an edge, or None if the fit meets no row.

    `along` is the change in each fitted value for a unit step. The loss falls at the rate `fall` at
    first, and each row that the fit crosses lowers that rate by its |along|.
    """
    ahead = np.flatnonzero(residual * along > 0)
    ahead = ahead[np.abs(along[ahead]) > 1e-11 * np.abs(along).max()]
    if not len(ahead):
        return None
    ahead = ahead[np.argsort(residual[ahead] / along[ahead])]
    return int(ahead[min(np.searchsorted(np.cumsum(np.abs(along[ahead])), fall), len(ahead) - 1)])
