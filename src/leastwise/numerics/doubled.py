"""Double-double arithmetic on arrays: each value is an unevaluated sum hi + lo, about 32 digits."""

from __future__ import annotations

from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array

DOUBLED_EPSILON = 2.0**-104
_STRIP = 1 << 14  # values


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded sum a + b, and the exact rounding error of that sum (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _halves(a: Any) -> tuple[Any, Any]:
    """Two numbers of 26 bits that add up to `a`. Products of such halves are exact (Veltkamp)."""
    lifted = a * 134217729.0
    upper = lifted - (lifted - a)
    return upper, a - upper


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    """The rounded product a * b, and the exact rounding error of that product (Dekker, 1971)."""
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


def _normalised(hi: Any, lo: Any) -> Doubled:
    """The number hi + lo, divided anew so that its high part is the sum rounded to float64."""
    total = hi + lo
    return Doubled(total, lo - (total - hi))


class Doubled:
    """An array of double-double numbers. `hi` alone is the value rounded to float64."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # so that `array * doubled` is left to this class

    def __init__(self, hi: Any, lo: Any = None) -> None:
        if lo is None and isinstance(hi, float):
            hi, lo = np.float64(hi), np.float64(0.0)
        elif lo is None:
            lo = np.zeros(np.shape(hi))
        self.hi = hi
        self.lo = lo

    @classmethod
    def zeros(cls, *shape: int) -> Doubled:
        """An array of zeros with this shape."""
        return cls(np.zeros(shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.hi, "shape", ())

    @property
    def T(self) -> Doubled:
        return Doubled(self.hi.T, self.lo.T)

    def copy(self) -> Doubled:
        """A copy that can be written to without changing this one."""
        return Doubled(np.array(self.hi), np.array(self.lo))

    def scaled(self, power_of_two: Any) -> Doubled:
        """The product with powers of two, which is exact."""
        return Doubled(self.hi * power_of_two, self.lo * power_of_two)

    def __getitem__(self, index: Any) -> Doubled:
        return Doubled(self.hi[index], self.lo[index])

    def __setitem__(self, index: Any, value: Doubled) -> None:
        self.hi[index] = value.hi
        self.lo[index] = value.lo

    def __neg__(self) -> Doubled:
        return Doubled(-self.hi, -self.lo)

    def __add__(self, other: Doubled | Array | float) -> Doubled:
        if isinstance(other, Doubled):
            total, error = two_sum(self.hi, other.hi)
            return _normalised(total, error + (self.lo + other.lo))
        total, error = two_sum(self.hi, other)
        return _normalised(total, error + self.lo)

    def plus(self, other: Doubled) -> Doubled:
        """The sum of two arrays of one shape, made in strips so that temporaries stay in cache."""
        if self.hi.size <= _STRIP:
            return self + other
        total = Doubled(np.empty(self.shape), np.empty(self.shape))
        height = max(_STRIP * self.shape[0] // self.hi.size, 1)
        for start in range(0, self.shape[0], height):
            rows = slice(start, start + height)
            total[rows] = self[rows] + other[rows]
        return total

    def __sub__(self, other: Doubled | Array | float) -> Doubled:
        return self + -other

    def __mul__(self, other: Doubled | Array | float) -> Doubled:
        if isinstance(other, Doubled):
            product, error = two_product(self.hi, other.hi)
            return _normalised(product, error + (self.hi * other.lo + self.lo * other.hi))
        product, error = two_product(self.hi, other)
        return _normalised(product, error + self.lo * other)

    def __truediv__(self, other: Doubled) -> Doubled:
        first = self.hi / other.hi
        return _normalised(first, (self - other * first).hi / other.hi)

    def sum(self) -> Doubled:
        """The sum along the first axis, by pairwise addition."""
        if self.shape[0] == 0:
            return Doubled.zeros(*self.shape[1:])
        rest = self
        while (count := rest.shape[0]) > 1:
            half = count // 2
            paired = rest[:half] + rest[half : 2 * half]
            if count % 2:
                paired[:1] = paired[:1] + rest[-1:]
            rest = paired
        return rest[0]
