"""Finds the pairs of columns whose interaction the residuals call for.

One pass scores every pair roughly. A second sums the best of them beside the model's own columns,
which gives what each would add to the marginal likelihood once the others have had their say.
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
from leastwise.fitting.method import Fitted
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch

_WIDEST_PAIR, _SHORTLIST_COLUMNS = 360, 700
_LEAST_GAIN = 1.0  # of the log-likelihood, beyond the log of the number of pairs


def promising_pairs(fitted: Fitted, partners: list[Factor], most: int) -> list[Term]:
    """The best first. Each must gain more than the best of so many would by chance."""
    if len(partners) < 2 or not (rough := _rough_gains(fitted, partners)):
        return []
    ranked = sorted(rough, key=lambda pair: -rough[pair])
    count = int(np.searchsorted(np.cumsum(list(map(width_of, ranked))), _SHORTLIST_COLUMNS))
    least = _LEAST_GAIN + np.log(len(rough))
    return _one_by_one(fitted, ranked[: max(count, 1)], least)[:most]


def _spans(terms: list[Term]) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *accumulate(map(width_of, terms))])]


def _rough_gains(fitted: Fitted, partners: list[Factor]) -> dict[Term, float]:
    """With each column of a pair taken by itself."""
    design, spans = fitted.sample.design, _spans([(factor,) for factor in partners])
    task = partial(_sum_roughly, design, tuple(partners), fitted.estimate)
    slopes, variances = fitted.sample.rows.sum(task, "Looking for pairs")
    gains: dict[Term, float] = {}
    for a, b in combinations(range(len(partners)), 2):
        pair, cells = (partners[a], partners[b]), (spans[a], spans[b])
        if pair not in design.terms and width_of(pair) <= _WIDEST_PAIR:
            weights = pair_weights(pair)
            sizes = variances[cells].ravel() * weights
            gains[pair] = _best_gain(slopes[cells].ravel() * np.sqrt(weights), sizes, 0.3)[0]
    return gains


def _sum_roughly(design: Design, partners: Term, estimate: Estimate, batch: Batch) -> Array:
    """For each product of two columns, the score and the variance that it would have by chance."""
    _, residual, information = estimate.scores(batch)
    z = np.hstack(factor_columns(design, partners, batch.block))
    z -= information @ z / information.sum()
    squares, residual = z * z, residual / (estimate.scale or 1.0)
    return np.array([z.T @ (z * residual[:, None]), squares.T @ (squares * information[:, None])])


def _best_gain(slopes: Array, sizes: Array, least: float = 0.03) -> tuple[float, float]:
    """Of the marginal log-likelihood, from independent directions; and the best prior variance."""
    if not sizes.max() > 0:
        return 0.0, 0.0
    trials = np.geomspace(least, 1e6, 36)[:, None] / sizes.max()
    gains = np.sum(trials * slopes**2 / (1 + trials * sizes) - np.log1p(trials * sizes), axis=1) / 2
    return float(gains.max()), float(trials[np.argmax(gains), 0])


def _one_by_one(fitted: Fitted, pairs: list[Term], least: float) -> list[Term]:
    """Takes the pair that gains most, and takes its fit off what is left for the others."""
    gram, slopes = _beside_the_model(fitted, pairs)
    left, taken = dict(zip(pairs, _spans(pairs), strict=True)), []
    while left:
        found = {}
        for pair, span in left.items():
            sizes, directions = np.linalg.eigh(gram[span, span])
            found[pair] = _best_gain(slopes[span] @ directions, np.maximum(sizes, 0.0))
        gain, variance = found[best := max(found, key=found.__getitem__)]
        if gain < least:
            break
        taken.append(best)
        span = left.pop(best)
        own = np.linalg.solve(gram[span, span] + np.eye(width_of(best)) / variance, gram[span])
        gram, slopes = gram - gram[:, span] @ own, slopes - slopes[span] @ own
        left = {pair: at for pair, at in left.items() if found[pair][0] > 0}
    return taken


def _beside_the_model(fitted: Fitted, pairs: list[Term]) -> tuple[Array, Array]:
    """The pairs' products and scores, less what the model explains, in units of their priors."""
    design, estimate, root = fitted.sample.design, fitted.estimate, fitted.optimum.solution.root
    assert root is not None
    wider = structs.replace(design, terms=(*design.terms, *pairs))
    own, more = estimate.predictor, (0, sum(map(width_of, pairs)))
    predictor = replace(own, shift=np.pad(own.shift, more), coef=np.pad(own.coef, more))
    task = partial(_sum_exactly, replace(estimate, predictor=predictor))
    moments = fitted.sample.rows.encoded(wider).reduce(task, Moments.merge, "Looking for pairs")
    system, width = System.of(moments, intercept=True), len(own.coef)
    explained = root.T @ system.gram.hi[:width, width:-1]
    gram = system.gram.hi[width:-1, width:-1] - explained.T @ explained
    units = np.sqrt(np.concatenate(list(map(pair_weights, pairs))))
    scale = 1.0
    if estimate.family.estimates_dispersion:  # with the degrees of freedom that the fit has spent
        ridge = fitted.method.penalty.smoothing
        spent = root.shape[1] - (0.0 if ridge is None else ridge @ np.square(root).sum(axis=1))
        scale = np.sqrt(fitted.totals.pearson / max(moments.rows - spent - 1, 1)) or 1.0
    return gram * np.outer(units, units), system.xty[width:] * units / scale


def _sum_exactly(estimate: Estimate, batch: Batch) -> Moments:
    x, residual, information = estimate.scores(batch)
    shift = np.append(estimate.predictor.shift, 0.0)
    return summarise(x, residual / information, information, shift, precise=False)
