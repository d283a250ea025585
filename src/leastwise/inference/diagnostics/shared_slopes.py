"""A test that the equations of ordered classes share their slopes, in one pass.

Each equation is a logistic regression of its own dichotomy. One Newton step from the shared fit
gives each its own slopes, and their differences are set against their standard errors. See Brant
(1990), "Assessing proportionality in the proportional odds model for ordinal logistic regression".
"""

import math
from functools import partial
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from leastwise.families.links import Logit
from leastwise.fitting.estimate import Estimate
from leastwise.inference.results.record import Figures
from leastwise.numerics.arrays import Array, finite, or_one
from leastwise.numerics.distributions import chi_square_tail
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_SHARES_ABOVE = (0.85, 0.5, 0.15)  # of many equations, those nearest to these are compared
_LONGEST_STEP = 0.4  # in log-odds; a fit that is farther from the rows' own cannot be judged


class SharedSlopes(NamedTuple):
    """The clearest difference between two equations' slopes.

    The test's p-value allows for all the comparisons. Its `effect` is the difference in log-odds
    for one standard deviation of the term, with the other terms held still.
    """

    test: Figures
    term: int
    equations: tuple[int, int]


def shared_slopes(estimate: Estimate, rows: Dataset, shares: Array) -> SharedSlopes | None:
    """The test, or None where it cannot be made. `shares` has the mean of each dichotomy."""
    kept = np.flatnonzero(np.append(1.0, estimate.predictor.coef[:, 0]))
    chosen = _compared(shares)
    if len(kept) < 2 or len(chosen) < 2:
        return None
    sums = rows.sum(partial(_sums, estimate, chosen, kept), "Checking slopes")
    each = range(len(chosen))
    scores = sums[: len(each)]
    grams, meats = np.split(sums[len(each) :].reshape(-1, len(kept), len(kept)), [len(each)])
    meat = dict(zip(combinations_with_replacement(each, 2), meats, strict=True))
    # A shrunken fit, or one to other rows, is off in every equation, and not by equal steps.
    score, gram = scores.sum(axis=0), grams.sum(axis=0)
    inverse = _inverse(gram)
    if not score @ inverse @ score < _LONGEST_STEP**2 * gram[0, 0]:
        return None
    spread = (or_one(np.diag(inverse)) * gram[0, 0]) ** -0.5
    breads = list(map(_inverse, grams))

    def covariance(first: int, second: int) -> Array:
        return np.asarray((breads[first] @ meat[first, second] * breads[second]).sum(axis=1))

    pairs = list(combinations(each, 2))
    gaps = np.array([breads[a] @ scores[a] - breads[b] @ scores[b] for a, b in pairs])[:, 1:]
    variances = [covariance(a, a) + covariance(b, b) - 2 * covariance(a, b) for a, b in pairs]
    squares = np.square(gaps) / np.where(np.greater(variances, 0), variances, math.inf)[:, 1:]
    pair, term = np.unravel_index(np.argmax(squares), squares.shape)
    statistic = float(squares[pair, term])
    test = {
        "statistic": finite(statistic),
        "p_value": finite(min(chi_square_tail(statistic, 1) * squares.size, 1.0)),
        "effect": finite(abs(gaps[pair, term]) * spread[term + 1]),
    }
    first, second = pairs[pair]
    return SharedSlopes(test, int(kept[term + 1]) - 1, (chosen[first], chosen[second]))


def _compared(shares: Array) -> list[int]:
    """The equations to compare: at most three, so that the cost is the same for many classes."""
    free = np.flatnonzero(np.minimum(shares, 1 - shares) > 1e-9).tolist()
    chosen = []
    for wanted in _SHARES_ABOVE[: len(free)]:
        chosen.append(free.pop(int(np.argmin(np.abs(shares[free] - wanted)))))
    return sorted(chosen)


def _sums(estimate: Estimate, chosen: list[int], kept: Array, batch: Batch) -> Array:
    """One above another: each equation's score, each one's information, and each pair's meat.

    The meat is the mean of the expected and the observed one. The first alone would overrate one
    row of a rare class, and the second the absence of such rows.
    """
    chances = Logit().mean(estimate.predictor(batch.x)[:, chosen]).T
    residuals = np.array([estimate.family.dichotomy(batch.y, at) for at in chosen]) - chances
    weights = batch.weights_or_ones
    factors = [weights * chance * (1 - chance) for chance in chances]
    for a, b in combinations_with_replacement(range(len(chosen)), 2):
        factors.append(
            weights**2 * (chances[b] * (1 - chances[a]) + residuals[a] * residuals[b]) / 2
        )
    rows = partial(batch.x.scaled_rows, estimate.predictor.shift)
    plain = rows(np.ones(len(weights)))[:, kept]
    grams = (plain.T @ rows(factor)[:, kept] for factor in factors)
    dense = (gram if isinstance(gram, np.ndarray) else gram.toarray() for gram in grams)
    return np.vstack([(residuals * weights) @ plain, *dense])


def _inverse(gram: Array) -> Array:
    """The pseudo-inverse of a Gram matrix, whatever the units of its columns."""
    sizes = np.outer(*[or_one(np.sqrt(np.diag(gram)))] * 2)
    return np.asarray(np.linalg.pinv(gram / sizes, 1e-11, hermitian=True) / sizes)
