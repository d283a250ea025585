"""Splines of one variable. Each basis function is defined by its heights at the knots."""

from __future__ import annotations

from functools import cached_property
from typing import Literal

import numpy as np

from leastwise.design.expression import Expression
from leastwise.numerics.arrays import Array
from leastwise.records import Record


class Spline(Record, frozen=True, dict=True, tag="spline", omit_defaults=True):
    """A spline factor of a term. Its `shape` says how heights are joined, and gives the basis.

    natural: cubic pieces, straight beyond the ends. Each column is 1 at one knot and 0 at the
             others. The first knot has no column.
    smooth:  the same curves, as a line and then ever rougher bends, whose heights are `bends`.
    broken:  straight pieces, level beyond the ends. The columns are a line, if `line` is set, and
             cosines of the knots' ranks, so that a skewed variable needs no transform. If `bends`
             are given, they alone are the columns.
    """

    name: str
    expression: Expression
    shape: Literal["natural", "smooth", "broken"]
    knots: tuple[float, ...]
    bends: tuple[tuple[float, ...], ...] = ()
    line: bool = True

    @cached_property
    def width(self) -> int:
        return int(self.heights.shape[1])

    @cached_property
    def heights(self) -> Array:
        """The value of each basis function at each knot, of shape (knots, columns)."""
        knots = np.array(self.knots)
        count = len(self.knots)
        line = (knots - knots[0]) / (knots[-1] - knots[0]) - 0.5
        if self.shape == "natural":
            return np.eye(count)[:, 1:]
        if self.shape == "smooth":
            return np.column_stack([line, *self.bends])
        if self.bends:
            return np.column_stack(self.bends)
        if self.line and count == 2:
            return np.asarray(line[:, None])
        cosines = np.cos(np.pi * np.outer(np.arange(count) + 0.5, np.arange(1, count)) / count)
        return np.column_stack([line, cosines]) if self.line else cosines

    @cached_property
    def pieces(self) -> Array:
        """The coefficients of the polynomial pieces, of shape (knots + 1, powers, columns).

        Each polynomial is in x minus the start of its piece. The first and the last piece lie
        beyond the knots, and start at the nearest knot.
        """
        steps = np.diff(self.knots)[:, None]
        heights = self.heights
        cubic = self.shape != "broken"
        second = second_derivatives(steps[:, 0]) @ heights if cubic else 0 * heights
        slopes = np.diff(heights, axis=0) / steps - steps * (2 * second[:-1] + second[1:]) / 6
        pieces = np.zeros((len(steps) + 2, 4, self.width))
        inner = heights[:-1], slopes, second[:-1] / 2, np.diff(second, axis=0) / steps / 6
        pieces[1:-1] = np.stack(inner, axis=1)
        pieces[[0, -1], 0] = heights[[0, -1]]
        if cubic:
            pieces[[0, -1], 1] = slopes[0], slopes[-1] + steps[-1] * second[-2] / 2
        return pieces if cubic else pieces[:, :2]

    def columns(self, x: Array, slope: bool = False) -> Array:
        """The basis functions at x, or with `slope` their derivatives: (len(x), columns)."""
        pieces = self.pieces
        knots = np.array(self.knots)
        if slope:
            pieces = pieces[:, 1:] * np.arange(1, pieces.shape[1])[:, None]
        count = pieces.shape[1]
        at = np.searchsorted(knots, x, side="right").astype(np.int32)
        along = x - np.append(knots[0], knots)[at]
        if count == 2 and self.shape == "broken":  # in column-major order, as products want it
            heights, slopes = pieces.transpose(1, 2, 0)
            columns = slopes.take(at, 1)
            columns *= along
            columns += heights.take(at, 1)
            return np.asarray(columns.T)
        from scipy import sparse

        powers = np.ones((len(x), count))
        along = along if self.shape == "broken" else np.clip(along, -1e100, 1e100)
        for power in range(1, count):
            np.multiply(powers[:, power - 1], along, out=powers[:, power])
        places = (at * count)[:, None] + np.arange(count, dtype=np.int32)
        starts = np.arange(0, powers.size + 1, count, dtype=np.int32)
        rows = sparse.csr_array(
            (powers.ravel(), places.ravel(), starts), (len(x), len(pieces) * count)
        )
        return np.asarray(rows @ pieces.reshape(-1, self.width))


def _continuity(steps: Array) -> tuple[Array, Array]:
    """The matrices B and D of the equations B s = D h of a natural cubic spline.

    Here h are the heights at the knots, s the second derivatives at the inner knots, and `steps`
    the distances between knots (Wood, Generalized Additive Models, on cubic regression splines).
    """
    band = np.diag((steps[:-1] + steps[1:]) / 3)
    band[:-1, 1:] += np.diag(steps[1:-1] / 6)
    band[1:, :-1] += np.diag(steps[1:-1] / 6)
    slopes = np.diff(np.eye(len(steps) + 1), axis=0) / steps[:, None]
    return band, np.diff(slopes, axis=0)


def second_derivatives(steps: Array) -> Array:
    """The matrix that maps a natural cubic spline's heights to its second derivatives at knots."""
    inner = np.linalg.solve(*_continuity(steps)) if len(steps) > 1 else np.zeros((0, 2))
    return np.pad(inner, [(1, 1), (0, 0)])


def smooth_spline(name: str, expression: Expression, knots: Array) -> Spline:
    """A smoothing spline whose roughness penalty is a ridge penalty on its bends.

    With the knots scaled to [0, 1], the integral of f''(x)^2 is the sum of the squared coefficients
    of the bends. At the knots, the bends are orthogonal to each other and to straight lines.
    """
    places = (knots - knots[0]) / (knots[-1] - knots[0])
    band, differences = _continuity(np.diff(places))
    bends = np.pad(
        np.linalg.solve(differences[:, 1:-1], np.linalg.cholesky(band)), [(1, 1), (0, 0)]
    )
    lines = np.linalg.qr(np.vander(places, 2))[0]
    left, sizes, _ = np.linalg.svd(bends - lines @ (lines.T @ bends), full_matrices=False)
    heights = tuple(map(tuple, (left * sizes * np.sign(left[0] + 1e-300)).T.tolist()))
    return Spline(name, expression, "smooth", tuple(knots.tolist()), heights)
