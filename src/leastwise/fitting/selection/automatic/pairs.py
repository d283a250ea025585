"""The search for pairs of columns whose interaction would improve the fit.

A pair's coefficients get a normal prior. Its gain is the rise in the log marginal likelihood from
adding it, at the best prior variance. One pass gives a rough gain for every pair. A second pass
forms the Gram matrix of the best pairs together with the model's columns. From that, pairs are
taken greedily, each judged after the model and the pairs already taken.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate, combinations, pairwise

import numpy as np
from msgspec import structs

from leastwise.design.design import Design, Factor, Term, width_of
from leastwise.design.encode import factor_columns
from leastwise.design.priors import pair_weights
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Fitted
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch

_WIDEST_PAIR = 360  # the most columns of one pair
_SHORTLIST_COLUMNS = 700  # the most columns of all the pairs in the second pass
_LEAST_GAIN = 1.0  # a pair must gain this much more than the log of the number of candidates


def promising_pairs(fitted: Fitted, partners: list[Factor], most: int) -> list[Term]:
    """At most `most` pairs of `partners` to add to the model, best first.

    Each must gain more than the best of so many candidates would by chance.
    """
    if len(partners) < 2 or not (rough := _rough_gains(fitted, partners)):
        return []
    ranked = sorted(rough, key=lambda pair: -rough[pair])
    count = int(np.searchsorted(np.cumsum(list(map(width_of, ranked))), _SHORTLIST_COLUMNS))
    least = _LEAST_GAIN + np.log(len(rough))
    return _one_by_one(fitted, ranked[: max(count, 1)], least)[:most]


def _spans(terms: list[Term]) -> list[slice]:
    """The slice of each term's columns, if the terms are laid side by side."""
    return [slice(*ends) for ends in pairwise([0, *accumulate(map(width_of, terms))])]


def _rough_gains(fitted: Fitted, partners: list[Factor]) -> dict[Term, float]:
    """The gain of each candidate pair, as if the pair's columns were uncorrelated."""
    design = fitted.sample.design
    spans = _spans([(factor,) for factor in partners])
    task = partial(_sum_roughly, design, tuple(partners), fitted.estimate)
    slopes, variances = fitted.sample.rows.sum(task, "Looking for pairs")
    gains: dict[Term, float] = {}
    for a, b in combinations(range(len(partners)), 2):
        pair = (partners[a], partners[b])
        cells = (spans[a], spans[b])
        if pair not in design.terms and width_of(pair) <= _WIDEST_PAIR:
            weights = pair_weights(pair)
            sizes = variances[cells].ravel() * weights
            gains[pair] = _best_gain(slopes[cells].ravel() * np.sqrt(weights), sizes, 0.3)[0]
    return gains


def _sum_roughly(design: Design, partners: Term, estimate: Estimate, batch: Batch) -> Array:
    """One batch's scores of the products of two columns, and their variances under no effect.

    For the q centred columns z of the partners, the result has shape (2, q, q). Entry (j, k) is the
    sum of z_j z_k r in the first matrix, and of z_j^2 z_k^2 w in the second. Here r is the row's
    score and w its working weight.
    """
    _, residual, information = estimate.scores(batch)
    z = np.hstack(factor_columns(design, partners, batch.block))
    z -= information @ z / information.sum()
    squares = z * z
    residual = residual / (estimate.scale or 1.0)
    return np.array([z.T @ (z * residual[:, None]), squares.T @ (squares * information[:, None])])


def _best_gain(slopes: Array, sizes: Array, least: float = 0.03) -> tuple[float, float]:
    """The highest gain in log marginal likelihood, and the prior variance t that gives it.

    For independent directions with scores s (`slopes`) and information d (`sizes`),

        gain(t) = sum(t s^2 / (1 + t d) - log(1 + t d)) / 2.

    The search is over a geometric grid, on which t max(d) runs from `least` to 1e6.
    """
    if not sizes.max() > 0:
        return 0.0, 0.0
    trials = np.geomspace(least, 1e6, 36)[:, None] / sizes.max()
    gains = np.sum(trials * slopes**2 / (1 + trials * sizes) - np.log1p(trials * sizes), axis=1) / 2
    return float(gains.max()), float(trials[np.argmax(gains), 0])


def _one_by_one(fitted: Fitted, pairs: list[Term], least: float) -> list[Term]:
    """The pairs that gain at least `least`, in the order of a forward selection.

    Once a pair is taken, its ridge fit is removed from the Gram matrix and the scores, by a Schur
    complement. The other pairs are then judged on what is left.
    """
    gram, slopes = _beside_the_model(fitted, pairs)
    left = dict(zip(pairs, _spans(pairs), strict=True))
    taken = []
    while left:
        found = {}
        for pair, span in left.items():
            sizes, directions = np.linalg.eigh(gram[span, span])
            found[pair] = _best_gain(slopes[span] @ directions, np.maximum(sizes, 0.0))
        best = max(found, key=found.__getitem__)
        gain, variance = found[best]
        if gain < least:
            break
        taken.append(best)
        span = left.pop(best)
        ridge_coef = np.linalg.solve(
            gram[span, span] + np.eye(width_of(best)) / variance, gram[span]
        )
        gram = gram - gram[:, span] @ ridge_coef
        slopes = slopes - slopes[span] @ ridge_coef
        left = {pair: at for pair, at in left.items() if found[pair][0] > 0}
    return taken


def _beside_the_model(fitted: Fitted, pairs: list[Term]) -> tuple[Array, Array]:
    """The Gram matrix (m, m) and scores (m,) of the pairs' m columns, given the model's columns.

    What the model's columns explain is removed from the Gram matrix. Each column is scaled so that
    all of a pair's coefficients have the same prior variance.
    """
    design = fitted.sample.design
    estimate = fitted.estimate
    root = fitted.solution.root
    assert root is not None
    wider = structs.replace(design, terms=(*design.terms, *pairs))
    current = estimate.predictor
    padding = (0, sum(map(width_of, pairs)))
    predictor = replace(
        current, shift=np.pad(current.shift, padding), coef=np.pad(current.coef, padding)
    )
    task = partial(_sum_exactly, replace(estimate, predictor=predictor))
    moments = fitted.sample.rows.encoded(wider).reduce(task, Moments.merge, "Looking for pairs")
    system = System.of(moments, intercept=True)
    width = len(current.coef)
    explained = root.T @ system.gram.hi[:width, width:-1]
    gram = system.gram.hi[width:-1, width:-1] - explained.T @ explained
    units = np.sqrt(np.concatenate(list(map(pair_weights, pairs))))
    scale = 1.0
    if estimate.family.estimates_dispersion:  # with the degrees of freedom that the fit has spent
        ridge = fitted.penalty.smoothing
        spent = root.shape[1] - (0.0 if ridge is None else ridge @ np.square(root).sum(axis=1))
        scale = np.sqrt(fitted.totals.pearson / max(moments.rows - spent - 1, 1)) or 1.0
    return gram * np.outer(units, units), system.xty[width:] * units / scale


def _sum_exactly(estimate: Estimate, batch: Batch) -> Moments:
    """One batch's moments of the columns and the working residual, at the working weights."""
    x, residual, information = estimate.scores(batch)
    shift = np.append(estimate.predictor.shift, 0.0)
    return summarise(x, residual / information, information, shift, precise=False)
