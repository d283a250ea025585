"""The search for pairs of columns whose interaction would improve the fit, and for blends.

A pair's coefficients get a normal prior. Its gain is the rise in the log marginal likelihood from
adding it, at the best prior variance. One pass gives a rough gain for every pair. A second pass
forms the Gram matrix of the best pairs together with the model's columns. From that, pairs are
taken greedily, each judged after the model and the pairs already taken. Any blends are
judged last, in the same way.

Where the rows that a candidate rests on scatter more than the rest, its scores are larger by chance
alone. So they are divided by the root of that ratio, as a sandwich would have it.
"""

from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.design import Design, Factor, Term, width_of
from leastwise.design.encode import factor_columns
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.priors import Bundle, weights_in_a_product
from leastwise.fitting.selection.automatic.terms import MANY_ROWS
from leastwise.numerics.arrays import Array, spans_of
from leastwise.numerics.factor import inverse_of_upper
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_WIDEST_PAIR = 450  # the most columns of one pair
_SHORTLIST_COLUMNS = 400  # the most columns of all the pairs in the second pass, or half of them
_LEAST_GAIN = 1.5  # a pair must gain this much more than half the log of the number of candidates
_LEAST_BLEND_GAIN = 0.5
_AMPLE_ROWS = 16_000
_GRID = np.linspace(0, 1, 36)[:, None]


class Addition(NamedTuple):
    """Terms to add to a model, with their highest gain and the prior variance that gives it."""

    bundle: Bundle
    variance: float
    gain: float


def promising(
    fitted: Fitted, partners: list[Factor], most: int, blends: list[Bundle]
) -> list[Addition]:
    """At most `most` pairs of `partners` to add to the model, best first, and then some `blends`.

    A pair must gain more than most of so many candidates would by chance.
    """
    if len(partners) < 2 or not (rough := _rough_gains(fitted, partners)):
        return []
    ranked = sorted(rough, key=lambda pair: -rough[pair])
    room = _SHORTLIST_COLUMNS * (1 if fitted.totals.rows < MANY_ROWS else 2)
    count = int(np.searchsorted(np.cumsum(list(map(width_of, ranked))), room))
    pairs = [Bundle.of(pair) for pair in ranked[: max(count, 1)]]
    selection = _Selection(fitted, pairs + blends)
    least = _LEAST_GAIN + np.log(len(rough)) / 2
    return selection.take(range(len(pairs)), least, most) + selection.take(
        range(len(pairs), len(pairs + blends)), _LEAST_BLEND_GAIN, len(blends)
    )


def _some_rows(fitted: Fitted) -> Dataset:
    """The training rows or, of a large table, a random sample that is ample for the search."""
    rows = fitted.sample.rows
    ample = _AMPLE_ROWS * (1 if fitted.family.quadratic else 8)  # a rare event needs more
    if fitted.totals.rows <= ample:
        return rows
    return rows.transformed(partial(_thinned, ample / fitted.totals.rows))


def _thinned(share: float, batch: Batch) -> Batch:
    return batch.take(np.flatnonzero(batch.lots(0) / 2.0**64 < share))


def _rough_gains(fitted: Fitted, partners: list[Factor]) -> dict[Term, float]:
    """The gain of each candidate pair, as if the pair's columns were uncorrelated."""
    design = fitted.sample.design
    priors = list(map(weights_in_a_product, partners))
    spans = spans_of(map(len, priors))
    known = set(design.terms)
    task = partial(_sum_roughly, design, tuple(partners), fitted.estimate)
    slopes, variances = _some_rows(fitted).sum(task, "Looking for pairs")
    gains: dict[Term, float] = {}
    for a, b in combinations(range(len(partners)), 2):
        pair = (partners[a], partners[b])
        cells = (spans[a], spans[b])
        if pair not in known and width_of(pair) <= _WIDEST_PAIR:
            weights = np.outer(priors[a], priors[b]).ravel()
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
    z = np.hstack(factor_columns(design, partners, batch.block, {}))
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
    trials = least * (1e6 / least) ** _GRID / sizes.max()
    gains = np.sum(trials * slopes**2 / (1 + trials * sizes) - np.log1p(trials * sizes), axis=1) / 2
    return float(gains.max()), float(trials[np.argmax(gains), 0])


class _Selection:
    """A forward selection among candidates.

    Once one is taken, its ridge fit is removed from the Gram matrix and the scores, by a Schur
    complement. The others are then judged on what is left.
    """

    def __init__(self, fitted: Fitted, candidates: list[Bundle]) -> None:
        self.candidates = candidates
        self.spans = spans_of(each.weights.shape[1] for each in candidates)
        self.gram, self.slopes, self.scatter = _beside_the_model(fitted, candidates)

    def take(self, among: range, least: float, most: int) -> list[Addition]:
        """At most `most` of these candidates that each gain at least `least`, best first."""
        left = list(among)
        taken: list[Addition] = []
        while left and len(taken) < most:
            found = {at: self._gain(self.spans[at]) for at in left}
            best = max(found, key=found.__getitem__)
            gain, variance = found[best]
            if gain < least:
                break
            taken.append(Addition(self.candidates[best], variance, gain))
            self._remove(self.spans[best], variance)
            left = [at for at in left if at != best and found[at][0] > 0]
        return taken

    def _gain(self, span: slice) -> tuple[float, float]:
        sizes, directions = np.linalg.eigh(self.gram[span, span])
        local, usual = self.scatter[:, span].sum(axis=1)
        slopes = self.slopes[span] / np.sqrt(max(local / usual, 1.0) if usual > 0 else 1.0)
        return _best_gain(slopes @ directions, np.maximum(sizes, 0.0))

    def _remove(self, span: slice, variance: float) -> None:
        own = self.gram[span, span]
        ridge_coef = np.linalg.solve(own + np.eye(len(own)) / variance, self.gram[span])
        self.gram -= self.gram[:, span] @ ridge_coef
        self.slopes -= self.slopes[span] @ ridge_coef


def _beside_the_model(fitted: Fitted, candidates: list[Bundle]) -> tuple[Array, Array, Array]:
    """The Gram matrix (m, m), scores (m,) and scatter (2, m) of the candidates' m columns.

    What the model's columns explain is removed from the Gram matrix. Each column is scaled so that
    all of a candidate's coefficients have the same prior variance. The scatter is the variance of
    each column's score by the rows' own residuals, and by their average one.
    """
    design = fitted.sample.design
    estimate = fitted.estimate
    terms = [term for each in candidates for term in each.terms]
    wider = structs.replace(design, terms=(*design.terms, *terms))
    current = estimate.predictor
    padding = (0, sum(map(width_of, terms)))
    predictor = replace(
        current, shift=np.pad(current.shift, padding), coef=np.pad(current.coef, padding)
    )
    width = len(current.coef)
    task = partial(_sum_exactly, replace(estimate, predictor=predictor), width)
    rows = _some_rows(fitted).encoded(wider)
    moments, local = rows.reduce(task, _merged, "Looking for pairs")
    system = System.of(moments, intercept=True)
    usual = np.diag(system.gram.hi)[width:-1] * system.total_squares / moments.rows
    assert fitted.penalty.smoothing is not None
    ridge = fitted.penalty.smoothing * moments.rows / fitted.totals.rows
    root = fitted.solution.root
    if root is None or moments.rows < fitted.totals.rows:
        own = system.gram.hi[:width, :width] + np.diag(ridge)
        root = inverse_of_upper(np.linalg.cholesky(own).T)
    explained = root.T @ system.gram.hi[:width, width:-1]
    # Over some of the rows, the model's own scores need not be zero.
    slopes = system.xty[width:] - (system.xty[:width] - ridge * current.coef) @ root @ explained
    gram = system.gram.hi[width:-1, width:-1] - explained.T @ explained
    units = np.sqrt(np.concatenate([each.weights[0] for each in candidates]))
    scatter = np.array([local, usual]) * units**2
    scale = 1.0
    if estimate.family.estimates_dispersion:  # with the degrees of freedom that the fit has spent
        spent = root.shape[1] - ridge @ np.square(root).sum(axis=1)
        scale = np.sqrt(fitted.totals.pearson / max(fitted.totals.rows - spent - 1, 1)) or 1.0
    return gram * np.outer(units, units), slopes * units / scale, scatter


def _sum_exactly(estimate: Estimate, width: int, batch: Batch) -> tuple[Moments, Array]:
    """One batch's moments of the columns and the working residual, at the working weights.

    With them comes the sum of the squared scores of each centred column past the first `width`.
    """
    x, residual, information = estimate.scores(batch)
    shift = np.append(estimate.predictor.shift, 0.0)
    moments = summarise(x, residual / information, information, shift, precise=False)
    means = x.sums_with(information, shift[:-1])[1:] / information.sum() + shift[:-1]
    squares = np.square(residual)
    local = np.zeros(x.width)
    for rows, tile in x.tiles(means):
        local[x.dense_at] += squares[rows] @ np.square(tile, out=tile)
    if x.sparse is not None:
        late = means[x.sparse_at]
        local[x.sparse_at] = squares @ x.sparse.power(2) - late * (2 * squares @ x.sparse)
        local[x.sparse_at] += late**2 * squares.sum()
    return moments, local[width:]


def _merged(left: tuple[Moments, Array], right: tuple[Moments, Array]) -> tuple[Moments, Array]:
    return left[0].merge(right[0]), left[1] + right[1]
