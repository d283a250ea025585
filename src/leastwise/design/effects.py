"""Absorbed effects: categories whose levels each get a value, but no column of the matrix.

The levels of all the effects are numbered together, one effect after another.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.numerics.arrays import Array
from leastwise.numerics.groups import Members
from leastwise.numerics.matrix import Matrix
from leastwise.records import Record
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.cells.lookup import Levels
from leastwise.tables.table import Block

MARKED = 1e-4  # the tolerance for a combination to count as zero


class Effect(Record, frozen=True):
    """An absorbed effect: one column's levels or, as in state:year, those of a combination."""

    columns: tuple[str, ...]
    levels: Levels

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def members(self, block: Block) -> Members:
        """The level of each row of a block."""
        return Effects((self,)).members(block)

    def numbers(self, block: Block) -> Array:
        """The number of each row's level, or -1 for one that training did not see."""
        return self.members(block).numbers()[:, 0]


class Combination(Record, frozen=True):
    """A linear function of a row: (x - shift) @ coef, plus the `values` of the row's levels."""

    shift: np.ndarray
    coef: np.ndarray
    values: np.ndarray

    def of(self, x: Matrix) -> Array:
        """The value of the combination in each row of a model matrix."""
        assert x.members is not None
        return np.asarray(x.dot(self.coef, self.shift) + x.members.total(self.values))


class Marker(Record, frozen=True):
    """A combination that is zero except in separated rows.

    In a separated row, its sign says whether the mean goes to the lower end of its range or the
    upper.
    """

    name: str
    step: int  # the step at which the marked rows were dropped
    combination: Combination  # with values for the kept levels
    dropped_values: np.ndarray  # the values for the dropped levels


class Outcome(NamedTuple):
    """The consequences for some rows of having levels that the fit dropped."""

    sides: Array  # -1 where the mean is 0, 1 where it is 1, and otherwise 0
    causes: dict[str, Array]  # for each effect or column, a mask of the rows that it separates
    unscored: dict[str, Array]  # for each reason to give no prediction, a mask of its rows


class Dropped(Record, frozen=True):
    """The absorbed levels that a fit dropped because their rows were separated.

    They were dropped in steps, and an earlier step outweighs all later ones. So among a row's
    levels and markers, the one that was dropped first decides its mean. If two from the same step
    disagree, the mean is undecided.
    """

    each: tuple[Effect, ...]
    steps: np.ndarray  # the step at which each level was dropped, from 1
    sides: np.ndarray  # -1 for a level of only zeros, 1 for one of only ones, and 0 for any other
    markers: tuple[Marker, ...]
    reaches_one: bool  # whether the mean has an upper end, as a probability has

    def pulls(self, side: int) -> Array:
        """The precedence, 1 / step, with which each level pulls a row's mean to one `side`.

        It is 0 for a level that lies on the opposite side.
        """
        return np.where(self.sides == -side, 0.0, 1 / self.steps)

    def outcome(self, block: Block, x: Matrix) -> Outcome:
        """The outcome for a block, whose matrix has the kept levels as its members."""
        assert x.members is not None
        members = Effects(self.each).members(block)
        names = [effect.name for effect in self.each]
        numbers = members.numbers().T
        down = list(np.append(self.pulls(-1), 0.0)[numbers])
        up = list(np.append(self.pulls(1), 0.0)[numbers])
        known = (numbers >= 0) | (x.members.numbers().T >= 0)
        unscored = {f"unseen level: {name}": ~mask for name, mask in zip(names, known, strict=True)}
        for marker in self.markers:
            kept = replace(marker.combination, values=np.append(marker.combination.values, 0.0))
            values = kept.of(x) + members.total(np.append(marker.dropped_values, 0.0))
            names.append(marker.name)
            down.append((values < -MARKED) / marker.step)
            up.append((values > MARKED) / marker.step)
        sides = np.sign(np.max(up, axis=0) - np.max(down, axis=0))
        if not self.reaches_one:
            sides = np.minimum(sides, 0.0)
        pulls = np.maximum(down, up)
        first = np.where(pulls.any(axis=0), pulls.argmax(axis=0), -1)
        causes: dict[str, Array] = {}
        for at, name in enumerate(names):
            causes[name] = causes.get(name, False) | ((first == at) & (sides != 0))
            undecided = (first == at) & (sides == 0) & (down[at] != up[at])
            reason = f"not estimable: {name}"
            unscored[reason] = unscored.get(reason, False) | undecided
        return Outcome(sides, causes, unscored)


class Effects(Record, frozen=True, omit_defaults=True):
    """The effects of a model. Once it is fitted, their `values` add to the linear predictor."""

    each: tuple[Effect, ...]
    values: np.ndarray | None = None
    # Each is zero in the rows that were fitted, and marks rows like those that were separated.
    separated: tuple[Combination, ...] = ()
    # A value for each level. A row's values sum to zero if a chain of training rows links its
    # levels.
    links: np.ndarray | None = None
    dropped: Dropped | None = None  # if None, a separated row gets no prediction
    # Where the slopes are corrected for short groups, the effects' noise still makes predictions
    # too sure. Their average changes then fall short of the true ones by about this share.
    shortfall: float = 0.0

    @property
    def sizes(self) -> list[int]:
        return [len(effect.levels) for effect in self.each]

    def members(self, block: Block) -> Members:
        """The absorbed levels of each row of a block. A missing value is an unknown level."""
        codes = np.empty((block.size, len(self.each)), np.int32)
        levels = []
        local = 0
        start = 0
        for at, effect in enumerate(self.each):
            labels = crossed_labels(block, effect.columns)
            found = effect.levels.find(labels.dictionary)
            levels.append(np.append(np.int64(-1), np.where(found < 0, -1, found + start)))
            np.add(labels.codes, local + 1, out=codes[:, at])
            local = local + len(found) + 1
            start = start + len(effect.levels)
        return Members(codes, np.concatenate(levels).astype(np.int32))

    def unscored(self, x: Matrix, members: Members) -> dict[str, Array]:
        """A mask of the rows that can get no prediction, for each reason that applies."""
        masks = {}
        if (members.levels < 0).take(members.codes).any():
            for effect, numbers in zip(self.each, members.numbers().T, strict=True):
                masks[f"unseen level: {effect.name}"] = numbers < 0
        if self.links is not None:
            masks["effects not connected"] = np.abs(members.total(self.links)) > MARKED
        if self.separated:
            marks = [np.abs(marker.of(x)) > MARKED for marker in self.separated]
            masks["separated: such rows were left out"] = np.any(marks, axis=0)
        return masks

    def keeping(self, mask: Array) -> Effects:
        """The effects with only the levels in `mask`, and with no fitted values."""
        masks = np.split(mask, np.cumsum(self.sizes)[:-1])
        each = (
            replace(e, levels=e.levels.keeping(m)) for e, m in zip(self.each, masks, strict=True)
        )
        markers = (replace(marker, values=marker.values[mask]) for marker in self.separated)
        return Effects(tuple(each), separated=tuple(markers))
