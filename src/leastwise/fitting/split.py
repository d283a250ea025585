"""Deals rows into folds and the held-out part, from their numbers alone, in bounded memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from leastwise.errors import DataError, counted
from leastwise.fitting.options import Options
from leastwise.numerics.arrays import Array
from leastwise.tables.table import Labels

HELD_OUT = -1
_FEW_ROWS = 1 << 18


def scramble(values: Array, key: int) -> Array:
    """A keyed hash of 64-bit integers (the finaliser of SplitMix64)."""
    mixed = values.astype(np.uint64) + np.uint64(key)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed ^ (mixed >> np.uint64(31)))


@lru_cache(maxsize=1)  # every block of every pass asks for the same one
def _permutation(count: int, seed: int) -> Array:
    return np.random.default_rng(seed).permutation(count)


def shuffled(numbers: Array, count: int, seed: int) -> Array:
    """Where a seeded shuffle of `count` rows puts these rows.

    For many rows, a Feistel network permutes the numbers below a power of two. Applying it again
    to those that land past the end leaves a permutation of the rows.
    """
    if count <= _FEW_ROWS:
        return np.asarray(_permutation(count, seed)[numbers])
    bits = (count - 1).bit_length()
    keys = np.random.SeedSequence(seed).generate_state(4, np.uint64).tolist()
    places = numbers.astype(np.uint64)
    outside = np.arange(len(places))
    while len(outside):
        sizes = [bits // 2, bits - bits // 2]
        left, right = np.divmod(places[outside], np.uint64(1 << sizes[1]))
        for key in keys:
            left, right = right, left ^ (scramble(right, key) >> np.uint64(64 - sizes[0]))
            sizes.reverse()
        places[outside] = left << np.uint64(sizes[1]) | right
        outside = outside[places[outside] >= count]
    return places.astype(np.int64)


@dataclass(frozen=True)
class Split:
    """Gives each row a segment: HELD_OUT, or the number of its fold."""

    rows: int
    training: int
    folds: int
    ordered: bool
    seed: int
    group_folds: Mapping[str, int] | None = None

    @classmethod
    def of(cls, rows: int, options: Options) -> "Split":
        training = int(rows * (1 - Fraction(str(options.test_size or 0))))
        if options.test_size and training < 2:
            raise DataError(
                f"--test-size {options.test_size} leaves {counted(training, 'row')} to train on."
            )
        ordered = options.split == "ordered"
        folds = options.folds if options.cv else min(options.folds, training - ordered)
        if options.folds and (folds < 2 or folds + ordered > training):
            raise DataError(
                f"Cross-validation in {options.folds} folds needs more than the "
                f"{counted(training, 'training row')} here. Lower --cv, or give --alpha."
            )
        return cls(rows, training, folds, ordered, options.seed)

    @property
    def chained(self) -> bool:
        return self.ordered and self.folds > 0 and self.group_folds is None

    @property
    def training_segments(self) -> tuple[int, ...]:
        return tuple(range(max(self.folds + self.chained, 1)))

    def pairs(self) -> list[tuple[tuple[int, ...], int]]:
        """For each fold, the segments to train on and the one to check."""
        every = self.training_segments
        if self.chained:
            return [(every[:fold], fold) for fold in every[1:]]
        return [(every[:fold] + every[fold + 1 :], fold) for fold in every]

    def segments(self, numbers: Array, groups: Labels | None) -> Array:
        rank = numbers if self.ordered else shuffled(numbers, self.rows, self.seed)
        if groups is not None and self.group_folds is not None:
            fold = groups.lookup(self.group_folds)
        elif self.chained:  # equal segments, but for the first, which takes what is left over
            size = self.training // (self.folds + 1)
            fold = np.maximum(self.folds - (self.training - 1 - rank) // size, 0)
        else:
            fold = rank * self.folds // self.training
        return np.where(rank < self.training, fold, HELD_OUT)

    def describe(self) -> str:
        if self.group_folds is not None:
            return f"{self.folds} folds of whole groups"
        return f"{self.folds} {'forward-chained' if self.chained else 'shuffled'} folds"


def deal_groups(sizes: Mapping[str, int], folds: int, seed: int) -> dict[str, int]:
    """Largest groups first, in shuffled order among equals, each to the emptiest fold."""
    names = sorted(sizes)
    shuffle = np.random.default_rng(seed).permutation(len(names))
    loads, dealt = [0] * folds, {}
    for name in sorted((names[at] for at in shuffle), key=lambda name: -sizes[name]):
        dealt[name] = fold = loads.index(min(loads))
        loads[fold] += sizes[name]
    return dealt
