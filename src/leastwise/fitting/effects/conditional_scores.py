"""The scores of a conditional likelihood, row by row, for robust and clustered errors.

Row i adds z (y - E[y | S]), where z is its terms less their mean in the level. Over a level these
sum to its exact score. Since the total is fixed, the rows of a level are negatively correlated.
With d their variances and a = d / sum(d), the variance of that sum is near
sum(d z^2) / (1 - sum(a^2)), and is exactly so for a pair. That factor is in each row's information.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.fitting.effects.conditional import Given, Move
from leastwise.fitting.effects.within import State
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor, Scores
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import LevelSums, sum_by

_LEAST_VARIANCE = 1e-14  # of a trial; less than this is rounding


@dataclass(frozen=True, kw_only=True)
class ConditionalEstimate(Estimate):
    """The scores of a conditional fit, whose terms have no shift."""

    given: Given
    centred: State  # whose `within` gives z
    # For each level, 1 / (1 - sum(a^2)): over its trials, and over its rows.
    trial_factors: Array
    row_factors: Array
    is_by_row: bool = False  # whether each score is to be squared alone

    def scores(self, batch: Batch) -> Scores:
        strata = self.given.strata
        levels = strata.levels(batch)
        trials, successes = strata.weighting.trials(batch)
        weights = strata.weighting.level_weights[levels]
        chance = self.given.chances(batch)
        residual = weights * (successes - trials * chance)
        if self.is_by_row:
            residual *= np.sqrt(self.row_factors[levels])
        information = weights * trials * _variance(chance) * self.trial_factors[levels]
        return Scores(Matrix.of(self.centred.columns(batch.x)), residual, information)

    def by_row(self, bread: Bread) -> tuple[Estimate, Bread]:
        return replace(self, is_by_row=True), bread._replace(absorbed=0)


def conditional_estimate(given: Given, move: Move, rows: Dataset) -> ConditionalEstimate:
    """The scores at the best slopes, from one pass. `move` is the step that was not taken."""
    strata = given.strata
    shares = given.state.shares.copy()
    shares[strata.dummies, :-1] += move.explained @ np.linalg.pinv(strata.basis)
    centred = replace(given.state, shares=shares)
    sums = rows.reduce(partial(_sum, given, centred), LevelSums.merge, "Conditioning").whole()
    total, of_trials, of_rows = sums[:, :3].T
    shares = shares.copy()
    shares[strata.span, :-1] += sums[:, 3:] / total[:, None]
    coef = given.state.coef
    return ConditionalEstimate(
        strata.family,
        LinearPredictor(np.zeros(len(coef)), coef, 0.0),
        1.0,
        given=given,
        centred=replace(centred, shares=shares),
        trial_factors=1 / np.maximum(1 - of_trials / total**2, 0.5),
        row_factors=1 / np.maximum(1 - of_rows / total**2, 1e-3),
    )


def _variance(chance: Array) -> Array:
    return np.asarray(np.maximum(chance * (1 - chance), _LEAST_VARIANCE))


def _sum(given: Given, centred: State, batch: Batch) -> LevelSums:
    """For each level: the sums of d, of d^2 over trials and over rows, and of d z."""
    variance = _variance(given.chances(batch))
    of_row = given.strata.weighting.trials(batch)[0] * variance
    z = centred.columns(batch.x)
    values = np.column_stack([of_row, of_row * variance, of_row**2, z * of_row[:, None]])
    present, places = np.unique(given.strata.levels(batch), return_inverse=True)
    return LevelSums(given.strata.count, [(present, sum_by(places, len(present), values))])
