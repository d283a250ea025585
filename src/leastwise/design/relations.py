"""Linear relations that the training rows keep, and that a new row may break."""

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.records import Record


class Relation(Record, frozen=True, omit_defaults=True):
    """A linear function of a row that is zero, to within `tolerance`, in every training row.

    The function is constant + (x[positions] - shift) @ weights, plus the `level_values` of the
    row's absorbed levels. A row where it is not zero breaks the relation.
    """

    name: str  # of the term or column, for the status of a row that breaks it
    positions: tuple[int, ...]
    weights: np.ndarray
    shift: np.ndarray
    constant: float
    tolerance: float
    level_values: np.ndarray | None = None

    def spread_over(self, width: int) -> tuple[Array, Array]:
        """The weights and the shift, with an entry for every column of the matrix."""
        weights = np.zeros(width)
        shift = np.zeros(width)
        weights[list(self.positions)] = self.weights
        shift[list(self.positions)] = self.shift
        return weights, shift

    def of(self, x: Matrix) -> Array:
        """The value of the linear function in each row of a model matrix."""
        total = x.dot(*self.spread_over(x.width)) + self.constant
        if self.level_values is not None and x.members is not None:
            total += x.members.total(self.level_values)
        return total

    def broken_by(self, x: Matrix) -> Array:
        """A mask of the rows that do not keep the relation."""
        return np.asarray(np.abs(self.of(x)) > self.tolerance)


def broken(relations: tuple[Relation, ...], x: Matrix) -> dict[str, Array]:
    """A mask of the rows that break each relation, by name, for those that some row breaks."""
    masks: dict[str, Array] = {}
    for relation in relations:
        if (mask := relation.broken_by(x)).any():
            masks[relation.name] = masks.get(relation.name, False) | mask
    return masks
