"""The chance that the successes in each level add up to the total that was seen.

For independent trials of chances p, the total S has the characteristic function
f(t) = prod(1 - p + p exp(it)). Over the N angles t = 2 pi k / N, the mean of f(t) exp(-imt) is
P(S = m) + P(S = m - N) + P(S = m + N) + ..., which is P(S = m) alone once N is past the reach of S.
Angles at which |f| is below rounding are skipped, so a level of any size needs at most about 30.

log f is a sum over rows. So the rows of a level need not lie together, and nothing overflows.
The chances must make m a likely total, or P(S = m) is lost in rounding.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array

_NEGLIGIBLE = 37.0  # minus the log of a chance that rounding hides


class Angle(NamedTuple):
    """One angle of each level that has so many, and the rows of a batch that are in those."""

    rows: Array | slice
    places: Array  # for each of those rows, its level's place in `slots` and `turns`
    slots: Array  # for each level, the number of this angle among those of all levels
    turns: Array  # exp(it) for each level

    def tilted(self, chance: Array) -> Array:
        """q = p exp(it) / (1 - p + p exp(it)), which stands in for p at this angle."""
        p = chance[self.rows]
        turned = p * self.turns[self.places]
        return np.asarray(turned / (1 - p + turned))

    def log_factors(self, chance: Array) -> tuple[Array, Array]:
        """The real and the imaginary part of log(1 - p + p exp(it))."""
        p = chance[self.rows]
        fall = p * (1 - self.turns.real)[self.places]
        rise = p * self.turns.imag[self.places]
        return np.log1p(-2 * fall * (1 - p)) / 2, np.arctan2(rise, 1 - fall)


@dataclass(frozen=True)
class Grid:
    """The angles of every level. Those past pi mirror the others, and are not listed."""

    points: Array  # each level's N. It is odd, since f(pi) may be 0.
    counts: Array  # how many of its angles are used, from t = 0 up

    @classmethod
    def of(cls, trials: Array, successes: Array, mean: Array, variance: Array) -> Grid:
        """The grid for these levels.

        The reach of S is from Bernstein's inequality, and |f(t)| <= exp(-V (1 - cos t)).
        """
        third = _NEGLIGIBLE / 3
        reach = np.abs(mean - successes) + third + np.sqrt(third**2 + 2 * _NEGLIGIBLE * variance)
        reach = np.minimum(reach, np.maximum(successes, trials - successes))
        half = np.ceil(reach / 2)
        points = 2 * half + 1
        widest = np.arccos(1 - _NEGLIGIBLE / np.maximum(variance, _NEGLIGIBLE / 2))
        counts = np.minimum(np.ceil(widest * points / (2 * np.pi)), half) + 1
        return cls(points, counts.astype(np.int64))

    @cached_property
    def starts(self) -> Array:
        """The slot of each level's first angle."""
        return np.asarray(np.cumsum(self.counts) - self.counts)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def angles(self, levels: Array, wanted: range | None = None) -> Iterator[Angle]:
        """The first angle of the rows in these levels, then the second, and so on."""
        present, places = np.unique(levels, return_inverse=True)
        counts = self.counts[present]
        for k in wanted or range(counts.max()):
            has = counts > k
            if not has.any():
                return
            rows = slice(None) if has.all() else np.flatnonzero(has[places])
            chosen = places if has.all() else (np.cumsum(has) - 1)[places[rows]]
            turns = np.exp(2j * np.pi * k / self.points[present[has]])
            yield Angle(rows, chosen, self.starts[present[has]] + k, turns)

    def chances(self, log_function: Array, successes: Array) -> tuple[Array, Array]:
        """P(S = m) for each level, and each slot's complex share of it, from log f in each slot.

        A moment given S = m is the real part of the sum of the shares times that moment at q.
        """
        levels = np.repeat(np.arange(len(self.counts)), self.counts)
        k = np.arange(self.size) - self.starts[levels]
        points = self.points[levels]
        terms = np.exp(log_function - 2j * np.pi * (k * successes[levels] % points) / points)
        terms *= np.where(k > 0, 2.0, 1.0) / points
        chances = np.add.reduceat(terms.real, self.starts)
        return chances, terms / chances[levels]
