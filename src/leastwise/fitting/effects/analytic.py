"""The leading term of the bias that absorbed effects give a logistic model's slopes.

With p a row's chance, w = p (1 - p) times its weight, and z what the effects leave of its terms,
the noise in the estimated effects gives the slopes' score the mean

    -1/2 sum over rows of z w (1 - 2p) V,

where V adds up the variances of the row's effects. The adjusted score has that mean taken off. For
independent trials a level's variance is 1 / sum(w), and one Newton step on the adjusted score is
the correction of Fernandez-Val and Weidner (2016, "Individual and time effects in nonlinear panel
models with large N, T").
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.families import Family
from leastwise.fitting.effects.conditional import eta_at
from leastwise.fitting.effects.weighting import Meaning
from leastwise.fitting.effects.within import State
from leastwise.fitting.estimate import Estimate, LinearPredictor, Scores
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

# Of an effect. A level whose rows are all but certain has next to no information, and the expansion
# would give it a bias without bound, where its true one vanishes.
_MOST_VARIANCE = 10.0


@dataclass(frozen=True, kw_only=True)
class AdjustedEstimate(Estimate):
    """Scores less the mean that the noise of the effects gives them. The terms have no shift."""

    state: State
    variances: Array  # of each level's effect

    def scores(self, batch: Batch) -> Scores:
        assert batch.x.members is not None
        eta = eta_at(self.state, batch)
        weights = batch.weights_or_ones
        information = weights * self.family.information(eta)
        bend = information * (self.family.link.mean(eta) - 0.5)
        residual = weights * self.family.derivatives(eta, batch.y).score
        residual -= bend * batch.x.members.total(self.variances)
        return Scores(Matrix.of(self.state.columns(batch.x)), residual, information)

    def summed_score(self, batch: Batch) -> Array:
        """A batch's part of the slopes' adjusted score."""
        z, residual, _ = self.scores(batch)
        return np.asarray(residual @ z.dense())


def adjusted_estimate(
    family: Family, state: State, rows: Dataset, meaning: Meaning, freedom: Array
) -> AdjustedEstimate:
    """The adjusted scores at a state whose effects are fitted, from one pass.

    `freedom` is each level's share of a degree of freedom: 0 where other effects repeat it.
    """
    task = partial(_sum_levels, family, state, meaning)
    information, noise, squares = rows.sum(task, "Correcting the bias")
    if meaning == "shares":  # residuals are smaller than errors by what the effect has taken
        noise = noise / np.maximum(1 - squares / information**2, 1e-3)
    predictor = LinearPredictor(np.zeros(len(state.coef)), state.coef, 0.0)
    variances = freedom * np.minimum(noise / information**2, _MOST_VARIANCE)
    return AdjustedEstimate(family, predictor, 1.0, state=state, variances=variances)


def _sum_levels(family: Family, state: State, meaning: Meaning, batch: Batch) -> Array:
    """For each level: its information, the variance of its score, and the sum of w^2."""
    assert batch.x.members is not None
    eta = eta_at(state, batch)
    weights = batch.weights_or_ones
    information = weights * family.information(eta)
    noise = information if meaning == "trials" else weights * information
    if meaning == "shares":
        noise = (weights * family.derivatives(eta, batch.y).score) ** 2
    numbers = batch.x.members.numbers()
    each = (np.repeat(v, numbers.shape[1]) for v in (information, noise, information**2))
    return np.array([np.bincount(numbers.ravel(), v, len(state.shares)) for v in each])
