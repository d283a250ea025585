"""The normal equations X'WX b = X'Wy, made from the Gram matrix of [X, y, 1]."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.numerics.arrays import EPSILON, Array, frozen, or_one, power_of_two
from leastwise.numerics.core.normal_equations import centred, inner
from leastwise.numerics.core.products import exact_product
from leastwise.numerics.doubled import DOUBLED_EPSILON, Doubled
from leastwise.numerics.moments import Moments


@dataclass(frozen=True)
class Columns:
    """The means and spreads of the training rows. The arrays hold each term, then the target."""

    rows: int
    weight: float
    intercept: bool
    shift: Array
    offset: Doubled  # the point that the fit passes through (the means, or zero), minus the shift
    mean: Array
    spread: Array  # the weighted deviation about the mean, with ddof=0

    @property
    def width(self) -> int:
        return len(self.shift) - 1

    @cached_property
    def magnitude(self) -> Array:
        """The root mean square about zero, which sets the size of a column's rounding errors."""
        return frozen(np.hypot(self.mean, self.spread))

    @cached_property
    def varies(self) -> Array:
        return frozen(self.spread > EPSILON * np.abs(self.mean))

    @cached_property
    def usable(self) -> Array:
        """The terms that can have a coefficient: not constant beside an intercept, never zero."""
        return frozen((self.varies if self.intercept else self.magnitude > 0)[:-1])

    @cached_property
    def scale(self) -> Array:
        """The unit of each standardised term: its spread, or the size of a constant one."""
        return frozen(or_one(np.where(self.varies, self.spread, self.magnitude))[:-1])

    @property
    def sample_scale(self) -> Array:
        """The `scale` of each term, with n - 1 in place of n."""
        return np.asarray(self.scale * np.sqrt(self.rows / max(self.rows - 1, 1)))

    def anchor(self, coef: Doubled) -> Doubled:
        """The prediction at x = shift of the best fit with these slopes."""
        return self.offset[-1] - inner(self.offset[:-1], coef) + float(self.shift[-1])

    def basis(self, root: Array) -> Array:
        """A root of the inverse Gram matrix of [1, x - shift], from that of the centred terms."""
        first = int(self.intercept)
        basis = np.zeros((self.width + 1, first + root.shape[1]))
        basis[0, :first] = self.weight**-0.5
        basis[0, first:], basis[1:, first:] = -self.offset.hi[:-1] @ root, root
        return basis

    def anchors(self, coef: Array) -> Doubled:
        """The `anchor` for each column of a matrix of slopes."""
        return self.offset[-1] + float(self.shift[-1]) - np.asarray(self.offset.hi[:-1] @ coef)


@dataclass(frozen=True)
class System:
    """The Gram matrix of [X, y]. Where there is an intercept, centring has eliminated it."""

    columns: Columns
    gram: Doubled
    noise: Array  # entry (i, j) of `gram` may be wrong by noise[i] * noise[j]
    precise: bool
    # The size of each column's rounding errors, in units of float64's epsilon.
    magnitude: Array

    @classmethod
    def of(cls, moments: Moments, intercept: bool) -> System:
        """The products moved from the shift to the means or, without an intercept, to zero."""
        products = moments.products()
        shift = moments.shift
        weight = products[-1, -1]
        gram, offset, mean = centred(products, shift)
        squares = products.hi.diagonal()[:-1]
        variation = gram.hi.diagonal()
        spread = np.sqrt(np.where(variation > moments.noise * squares, variation, 0.0) / weight.hi)
        if not intercept:
            gram = _plus_outer(gram, (offset + shift) * weight, offset + shift, moments.precise)
            offset = Doubled(-shift)
            squares = np.maximum(squares, gram.hi.diagonal())
        columns = Columns(moments.rows, float(weight.hi), intercept, shift, offset, mean, spread)
        noise = np.sqrt(moments.noise * squares)
        return cls(columns, gram, noise, moments.precise, columns.magnitude)

    @classmethod
    def of_quadratic(cls, hessian: Array, slope: Array, at: Array, like: Columns) -> System:
        """Least squares with the same minimum as a quadratic that falls by `slope` at a point."""
        products = hessian @ at + slope
        total = abs(at @ (products + slope)) + like.weight  # any size that is not too small will do
        gram = np.block([[hessian, products[:, None]], [products, total]])
        zeros = np.zeros(len(gram))
        spread = np.sqrt(np.abs(np.diag(gram)) / like.weight)
        columns = Columns(like.rows, like.weight, False, zeros, Doubled(zeros), zeros, spread)
        return cls(columns, Doubled(gram), spread * np.sqrt(EPSILON * like.weight), False, spread)

    @property
    def total_squares(self) -> float:
        """The residual sum of squares when all slopes are zero."""
        return max(float(self.gram.hi[-1, -1]), 0.0)

    def explained(self, coef: Array) -> float:
        """|X coef|^2, with X weighted and centred as in `gram`."""
        return max(float(coef @ self.gram.hi[:-1, :-1] @ coef), 0.0)

    @property
    def xty(self) -> Array:
        """X'y."""
        return np.asarray(self.gram.hi[-1, :-1])

    def residual_squares(self, coef: Array) -> float:
        """|y - X coef|^2, as far as the Gram matrix's rounding lets it be known."""
        return max(float(self.total_squares - 2 * coef @ self.xty + self.explained(coef)), 0.0)

    def inflation(self, root: Array) -> Array:
        """Each term's variance inflation factor, 1 / (1 - R^2 on the other terms)."""
        return np.asarray(np.einsum("ij,ij->i", root, root) * self.gram.hi.diagonal()[:-1])

    def combined(self, weights: Array) -> System:
        """The system of the columns [X, y] @ weights, of which the last is its target."""
        size = power_of_two(np.sqrt(np.abs(np.diag(self.gram.hi))))[:, None]
        scaled = Doubled(weights * size)
        balanced = self.gram.scaled(1 / (size * size.T))
        gram = exact_product(scaled, exact_product(balanced, scaled))
        old = self.columns
        sizes = np.abs(weights)
        zeros = np.zeros(weights.shape[1])
        spread = np.sqrt(np.maximum(np.diag(gram.hi), 0.0) / old.weight)
        offset = Doubled(old.offset.hi @ weights)
        columns = Columns(old.rows, old.weight, old.intercept, zeros, offset, zeros, spread)
        return System(columns, gram, self.noise @ sizes, self.precise, self.magnitude @ sizes)

    def about(self, coef: Array, anchor: float) -> System:
        """The system whose target is this one's plus anchor + (x - shift) @ coef.

        A Newton step solves for a correction; this turns it into a problem in the coefficients
        themselves, which is what a penalty applies to.
        """
        gram = self.gram.copy()
        offset = self.columns.offset.copy()
        moved = inner(gram[:-1, :-1], coef) if self.precise else Doubled(coef @ gram.hi[:-1, :-1])
        target = gram[-1, :-1] + moved
        gram[-1, -1] = gram[-1, -1] + inner(gram[-1, :-1] + target, coef)
        gram[-1, :-1] = gram[:-1, -1] = target
        if self.columns.intercept:
            offset[-1] = offset[-1] + inner(offset[:-1], coef) + anchor
        return replace(self, gram=gram, columns=replace(self.columns, offset=offset))

    def through(self, intercept: float) -> System:
        """The system of the fits whose intercept, the value at x = 0, is held at this number."""
        columns = self.columns
        means = columns.offset + columns.shift
        means[-1] = means[-1] - intercept
        gram = _plus_outer(self.gram, means * columns.weight, means, self.precise)
        offset = Doubled(-columns.shift)
        offset[-1] = offset[-1] + intercept
        rounding = 16 * (DOUBLED_EPSILON if self.precise else EPSILON)
        noise = np.hypot(self.noise, means.hi * np.sqrt(rounding * columns.weight))
        columns = replace(columns, intercept=False, offset=offset)
        return replace(self, columns=columns, gram=gram, noise=noise)

    def less_products(self, factors: Array) -> System:
        """The system with F'F taken off its products, for F with a column for each of [X, y]."""
        if not self.precise:
            return replace(self, gram=Doubled(self.gram.hi - factors.T @ factors))
        gram = self.gram
        for row in factors:
            gram = _plus_outer(gram, Doubled(-row), Doubled(row), precise=True)
        return replace(self, gram=gram)

    def with_ridge(self, ridge: Array | None) -> System:
        """The system with this vector added to the diagonal of X'X."""
        if ridge is None:
            return self
        return replace(self, gram=self.gram + np.diag(np.append(ridge, 0.0)))


def _plus_outer(matrix: Doubled, left: Doubled, right: Doubled, precise: bool) -> Doubled:
    if precise:
        return matrix + left[:, None] * right[None, :]
    result = np.outer(left.hi, right.hi)
    result += matrix.hi
    return Doubled(result)
