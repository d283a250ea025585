"""Absorbed effects: categories whose levels each get a value, but no column of the matrix.

The levels of all the effects are numbered together, one effect after another.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.members import Members
from leastwise.records import Record
from leastwise.tables.cells.labels import crossed_labels
from leastwise.tables.cells.lookup import Levels
from leastwise.tables.table import Block

MARKED = 1e-4  # past this, a sum that should be zero is not


class Effect(Record, frozen=True):
    """One column's levels or, as in state:year, the combinations of several."""

    columns: tuple[str, ...]
    levels: Levels

    @property
    def name(self) -> str:
        return ":".join(self.columns)


class Combination(Record, frozen=True):
    """(x - shift) @ coef, plus the values of a row's levels."""

    shift: np.ndarray
    coef: np.ndarray
    values: np.ndarray

    def of(self, x: Matrix) -> Array:
        """Its value in each row."""
        assert x.members is not None
        return np.asarray(x.dot(self.coef, self.shift) + x.members.total(self.values))


class Effects(Record, frozen=True, omit_defaults=True):
    """The effects of a model. Once it is fitted, their `values` add to the linear predictor."""

    each: tuple[Effect, ...]
    values: np.ndarray | None = None
    # Each is zero in the rows that were fitted, and marks rows like those that were separated.
    separated: tuple[Combination, ...] = ()
    # The levels of a row sum to zero in these, unless no chain of training rows links them.
    links: np.ndarray | None = None

    @property
    def sizes(self) -> list[int]:
        return [len(effect.levels) for effect in self.each]

    def members(self, block: Block) -> Members:
        """Looks up a block's levels. A gap counts as an unknown one."""
        codes, levels, local, start = np.empty((block.size, len(self.each)), np.int32), [], 0, 0
        for at, effect in enumerate(self.each):
            labels = crossed_labels(block, effect.columns)
            found = effect.levels.find(labels.dictionary)
            levels.append(np.append(-1, np.where(found < 0, -1, found + start)))
            np.add(labels.codes, local + 1, out=codes[:, at])
            local, start = local + len(found) + 1, start + len(effect.levels)
        return Members(codes, np.concatenate(levels).astype(np.int32))

    def unscored(self, x: Matrix, members: Members) -> dict[str, Array]:
        """For each reason that any row has to be left out, a mask of those rows."""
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
        """With only these levels, before any have values."""
        masks = np.split(mask, np.cumsum(self.sizes)[:-1])
        each = (
            replace(e, levels=e.levels.keeping(m)) for e, m in zip(self.each, masks, strict=True)
        )
        markers = (replace(marker, values=marker.values[mask]) for marker in self.separated)
        return Effects(tuple(each), separated=tuple(markers))
