"""The assignment of rows to folds and to the held-out part, in bounded memory.

A row's segment follows from its number in the table, its group or its time, so parts are
independent.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from leastwise.design.spec.model_spec import SplitSpec
from leastwise.errors import DataError, counted
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.table import Block

T = TypeVar("T")

HELD_OUT = -1
_SET_ASIDE = -2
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
    """The positions of the rows with these `numbers`, after a seeded shuffle of `count` rows.

    For many rows, a Feistel network permutes the numbers below a power of two. Applying it again to
    those that land past the end leaves a permutation of the rows. This is cycle walking (Black and
    Rogaway, 2002).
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


class Fold(NamedTuple):
    """The segments that one fit of a cross-validation trains on, and the one that checks it."""

    training: tuple[int, ...]
    checked: int


@dataclass(frozen=True)
class Split:
    """The rule that gives each row a segment: HELD_OUT, or the number of its fold.

    Rows are numbered from 0 in the table's order, without counting those that the filter drops.
    """

    rows: int
    training: int
    fold_count: int
    scheme: str = "random"  # as in `SplitSpec`
    seed: int = 0
    run: int = 1  # the number of neighbouring rows that are shuffled as one
    groups: str | None = None  # the column whose groups `group_folds` deals out
    group_folds: Mapping[str, int] | None = None
    given: Array | None = None  # each row's fold, where the caller has dealt them
    time: str | None = None  # the column that `cuts` divides
    cuts: Array | None = None  # the last time of each segment but the last
    outer: "Split | None" = None  # a split whose held-out rows are in no segment of this one

    @classmethod
    def of(cls, rows: int, spec: SplitSpec) -> "Split":
        """The split of this many rows that the user asked for. Too few rows are an error."""
        training = int(rows * (1 - Fraction(str(spec.test_size))))
        if spec.test_size and training < 2:
            raise DataError(
                option("test_size", spec.test_size)
                + f" leaves {counted(training, 'row')} to train on."
            )
        most = training - 1 if spec.ordered else training  # a chain starts with a segment more
        folds = spec.folds if spec.folds_given else min(spec.folds, most)
        if spec.folds and not 2 <= folds <= most:
            raise DataError(
                f"Cross-validation in {spec.folds} folds needs more than the "
                f"{counted(training, 'training row')} here. Lower "
                + option("cv")
                + ", or give "
                + option("alpha")
                + "."
            )
        return cls(rows, training, folds, spec.scheme, spec.seed, spec.run)

    @property
    def held_out(self) -> int:
        return (self.outer.training if self.outer else self.rows) - self.training

    @property
    def chained(self) -> bool:
        """Whether each fold trains on the rows before it alone, as a forecast must."""
        return self.scheme == "ordered" and self.fold_count > 0 and self.group_folds is None

    @property
    def training_segments(self) -> tuple[int, ...]:
        return tuple(range(self.fold_count + 1 if self.chained else max(self.fold_count, 1)))

    @cached_property
    def _group_names(self) -> Any:
        return from_strings(list(self.group_folds or ()))

    @cached_property
    def _folds(self) -> Array:
        """The fold of each group, and then HELD_OUT for a group that only held-out rows have."""
        return np.array([*(self.group_folds or {}).values(), HELD_OUT])

    def folds(self) -> Iterator[Fold]:
        """The folds of the cross-validation, each with its training and validation segments."""
        every = self.training_segments
        if self.chained:
            return (Fold(every[:fold], fold) for fold in every[1:])
        return (Fold(every[:fold] + every[fold + 1 :], fold) for fold in every)

    def segments(self, numbers: Array, block: Block, rows: Array) -> Array:
        """The segments of these `rows` of a block, which have these `numbers` in the table."""
        found = self._segments(numbers, block, rows)
        if self.outer is None:
            return found
        return np.where(self.outer.segments(numbers, block, rows) == HELD_OUT, _SET_ASIDE, found)

    def _segments(self, numbers: Array, block: Block, rows: Array) -> Array:
        if self.given is not None:
            return np.asarray(self.given[numbers])
        if self.time is not None and self.cuts is not None:
            fold = np.searchsorted(self.cuts, block.numbers(self.time)[rows])
            return np.where(fold < len(self.training_segments), fold, HELD_OUT)
        rank = self._ranks(numbers)
        if self.groups is not None and self.group_folds is not None:
            fold = self._folds[labels_in(block, self.groups)[rows].places(self._group_names)]
            if self.scheme == "groups":
                return np.asarray(fold)
        elif self.chained:  # equal segments, but for the first, which takes what is left over
            size = self.training // (self.fold_count + 1)
            fold = np.maximum(self.fold_count - (self.training - 1 - rank) // size, 0)
        else:
            fold = rank * self.fold_count // self.training
        return np.where(rank < self.training, fold, HELD_OUT)

    def _ranks(self, numbers: Array) -> Array:
        """Each row's place in the order of dealing. The rows after the last whole run go last."""
        if self.scheme in ("ordered", "serial"):
            return numbers
        if self.run == 1:
            return shuffled(numbers, self.rows, self.seed)
        count = self.rows // self.run
        runs, within = np.divmod(numbers, self.run)
        moved = shuffled(np.minimum(runs, count - 1), count, self.seed)
        return np.where(runs < count, moved * self.run + within, numbers)

    def describe(self) -> str:
        """The scheme of cross-validation, for the summary."""
        if self.group_folds is not None:
            return f"{self.fold_count} folds of whole groups"
        if self.scheme in ("serial", "runs"):
            return f"{self.fold_count} folds of neighbouring rows"
        return f"{self.fold_count} {'forward-chained' if self.chained else 'shuffled'} folds"


def rows_by_segment(segments: Array) -> dict[int, Array]:
    """The rows of each segment, in order, from one sort however many segments there are."""
    short = segments.max() < 1 << 15  # NumPy sorts 16-bit integers in linear time
    order = np.argsort(segments.astype(np.int16) if short else segments, kind="stable")
    starts = np.flatnonzero(np.diff(segments[order])) + 1
    return {int(segments[rows[0]]): rows for rows in np.split(order, starts)}


def merge_segments(
    merge: Callable[[T, T], T], left: dict[int, T], right: dict[int, T]
) -> dict[int, T]:
    """The sums of each segment, from those of two sets of rows."""
    both = {segment: merge(left[segment], right[segment]) for segment in left.keys() & right.keys()}
    return left | right | both
