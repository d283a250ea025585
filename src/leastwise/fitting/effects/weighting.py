"""The meaning of the weights of a logistic model, which decides how its bias is removed."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from leastwise.families import Family
from leastwise.fitting.effects.within import State
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

# "trials": a row is as many independent trials as its weight, which is 1 if there are no weights.
# "levels": the rows of a level share one weight, which says how much the level counts.
# "rows": each row is one trial, and counts by a weight of its own.
# "shares": the target is a share, but not of whole trials.
Meaning = Literal["trials", "levels", "rows", "shares"]

_WHOLE = 0.02  # a share that was written with few digits is this near a whole number of successes
_JUDGED_ROWS = 20_000


@dataclass(frozen=True)
class Weighting:
    """The meaning of the weights, and how much each level of one effect counts."""

    meaning: Meaning
    level_weights: Array  # 1 for trials, and otherwise the mean weight of the level's rows

    def trials(self, batch: Batch) -> tuple[Array, Array]:
        """Each row's trials and successes."""
        if self.meaning != "trials" or batch.weights is None:
            return np.ones(len(batch.y)), batch.y
        return batch.weights, np.round(batch.weights * batch.y)


def levels_of(batch: Batch, effect: int, sizes: list[int]) -> Array:
    """Each row's level of one effect, counted from 0."""
    members = batch.x.members
    assert members is not None
    return np.asarray(members.levels.take(members.codes[:, effect]) - sum(sizes[:effect]))


def weighting_of(
    rows: Dataset, family: Family, state: State, effect: int, sizes: list[int]
) -> Weighting:
    """The weighting within the levels of one effect. It takes a pass if there are weights."""
    assert rows.reader.design is not None
    trials = Weighting("trials", np.ones(sizes[effect]))
    if rows.reader.design.weights is None:
        return trials
    sums = rows.sum(partial(_sum, effect, sizes), "Reading the weights")
    count, total, squares, fractions, ones = sums
    whole = not fractions.any()
    if family.weights_are_trials:
        return trials if whole else Weighting("shares", total / count)
    if np.all(squares * count <= total**2 * (1 + 1e-10)):
        return Weighting("levels", total / count)
    if whole and (ones.any() or _is_tabulated(rows, state)):
        return trials
    return Weighting("rows", total / count)


def _sum(effect: int, sizes: list[int], batch: Batch) -> Array:
    weights = batch.weights_or_ones
    successes = weights * batch.y
    fractions = (weights % 1 > 0) | (np.abs(successes - np.round(successes)) > _WHOLE)
    levels = levels_of(batch, effect, sizes)
    each = (np.ones(len(weights)), weights, weights**2, fractions, weights == 1)
    return np.array([np.bincount(levels, values, sizes[effect]) for values in each])


def _is_tabulated(rows: Dataset, state: State) -> bool:
    """Whether the rows are the cells of a table of counts: most have one twin, of the other class.

    Twins have the same levels and terms, and so the same linear predictor.
    """
    batches = rows.leading(_JUDGED_ROWS)
    eta = np.concatenate([state.combination.of(batch.x) for batch in batches])
    _, patterns, sharing = np.unique(eta.round(10), return_inverse=True, return_counts=True)
    ones = np.bincount(patterns, np.concatenate([batch.y for batch in batches]))
    return bool(np.mean((2 * ones == sharing)[patterns]) > 0.75)
