"""Quantile regression: the exact minimum, from passes and one small linear program.

A draw of rows gives a start, and a few Newton steps on all the rows improve it. Only the rows near
that fit can matter one by one. Those above it act as a single row, their sum, and so do those below
(Portnoy and Koenker, 1997). The answer to that small problem is the answer to the whole if no row
has changed sides, which a pass checks.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.spec.model_spec import SolverSpec
from leastwise.errors import FitError
from leastwise.families import Family
from leastwise.families.robust import quantiles_of
from leastwise.fitting.accumulate import weighted_gram
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.loop import RowsAtFit
from leastwise.fitting.optimisers.whitening import Whitening
from leastwise.fitting.optimum import Information, Optimum, Ties
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.messages import option
from leastwise.numerics.arrays import EPSILON, Array, inverse_root
from leastwise.numerics.distributions import normal_quantiles
from leastwise.numerics.solvers import simplex
from leastwise.passes.batches import Batch

_LEAST_ROWS = 4000  # in a draw, and near the fit
_NEWTON_STEPS = 3
_FEW_STEPS = 4  # between the target's distinct values
_TIED_ERRORS = 2.5  # standard errors of the quantile's rank
_LEAST_TIED = 6  # rows


class _Rows(NamedTuple):
    """Some rows in whitened coordinates, each standing for `copies` of the table's."""

    z: Array
    y: Array
    weights: Array
    copies: Array

    def merge(self, other: "_Rows") -> "_Rows":
        limits.MATRIX_BYTES.check(
            self.z.nbytes + other.z.nbytes, "The part of the table near the fit", "Use fewer terms."
        )
        return _Rows(*map(np.concatenate, zip(self, other, strict=True)))


@dataclass(frozen=True)
class _Search:
    """The search for any quantile's fit to a sample. The fit is z @ w."""

    sample: Sample
    white: Whitening
    draw: _Rows

    @classmethod
    def of(cls, sample: Sample) -> "_Search":
        white = Whitening.of(sample)
        rows = sample.columns.rows
        rank = white.basis.shape[1]
        task = partial(_draw, white, _band_rows(rows, rank) / rows)
        return cls(sample, white, sample.rows_for_iterating.reduce(task, _Rows.merge, "Sampling"))

    def start(self, quantile: float) -> Array:
        z, y, weights, count = self.draw
        w = np.zeros(z.shape[1])
        if self.sample.design.intercept:  # the first column of z is constant
            w[0] = np.median(y) / self.white.basis[0, 0]
        found = simplex.solve(
            z * (weights * count)[:, None], (y - z @ w) * weights * count, quantile
        )
        return w if found is None else w + found.coef

    def solve(self, quantile: float, w: Array, check_unique: bool = False) -> simplex.Vertex:
        """The minimum, from a `w` that is near. It is `flat` if others were sought and found."""
        rows = self.sample.rows_for_iterating
        total = self.sample.columns.rows
        size = _band_rows(total, len(w))
        tried: list[LinearPredictor] = []
        pivots = 0
        w = self._improved(quantile, w) if size < total else w
        while True:
            band = _Band(self.white, self.white.predictor(w), self._reach(w, size), tuple(tried))
            near, sums = rows.reduce(band.gather, _merge_gathered, "Rows near the fit")
            table = np.vstack([np.column_stack([near.z, near.y]) * near.weights[:, None], sums])
            problem = np.asfortranarray(table[:, :-1]), table[:, -1].copy(), quantile
            found = simplex.solve(*problem)
            if found is None and size >= total:
                raise FitError(
                    "The columns are too nearly dependent. Leave one out with "
                    + option("drop")
                    + "."
                )
            crossed = total
            if found is not None:
                answer = self.white.predictor(w + found.coef)
                pivots += found.pivots
                task = partial(band.count_crossed, answer)
                if size >= total or not (crossed := rows.reduce(task, int.__add__, "Checking")):
                    flat = check_unique and simplex.has_other_minima(*problem, found)
                    return simplex.Vertex(w + found.coef, pivots, found.exact, flat)
            if crossed < size / 2 and len(tried) < 8:
                tried.append(answer)
            else:
                size *= 3
                tried = []

    def _reach(self, w: Array, size: int) -> float:
        """The |residual| / |z| within which about `size` rows lie."""
        if size >= self.sample.columns.rows:
            return math.inf
        z, y, _, count = self.draw
        ratios = np.abs(y - z @ w) / np.maximum(np.linalg.norm(z, axis=1), 1e-300)
        order = np.argsort(ratios)
        return float(
            ratios[order[min(int(np.searchsorted(np.cumsum(count[order]), size)), len(y) - 1)]]
        )

    def _improved(self, quantile: float, w: Array) -> Array:
        """Newton's steps, with the gradient of all the rows and the density of the draw."""
        z, y, weights, count = self.draw
        best = w
        least = math.inf
        for _ in range(_NEWTON_STEPS):
            task = partial(_sum_scores, self.white.predictor(w), quantile)
            gradient = self.sample.rows_for_iterating.sum(task, "Newton step") @ self.white.basis
            distance = np.abs(y - z @ w)
            width = np.quantile(distance, min(quantile, 1 - quantile, 0.25) * 0.8)
            if np.linalg.norm(gradient) >= least or not width > 1e-9 * np.median(distance):
                return best
            best = w
            least = float(np.linalg.norm(gradient))
            density = weights * count * (distance < width) / (2 * width)
            even = np.eye(len(w)) * density.sum() / self.sample.columns.weight
            w = w + np.linalg.solve(0.8 * (z.T * density) @ z + 0.2 * even, gradient)
        return w


def _band_rows(rows: int, rank: int) -> int:
    size = max(_LEAST_ROWS, int(2 * math.sqrt(rows * rank)), 20 * rank)
    return rows if rows <= 2 * size else size


def _draw(white: Whitening, share: float, batch: Batch) -> _Rows:
    """A draw of rows whose chances grow with their leverage, so that no rare level is missed."""
    weights = batch.weights_or_ones
    columns = white.columns
    leverage = weights * batch.x.variances(white.basis, columns.shift)
    chance = share * np.maximum(leverage * columns.rows / white.basis.shape[1], 1.0)
    rows = np.flatnonzero(batch.lots(seed=0) / 2.0**64 <= chance)
    z = white.rows(batch.x.take(rows))
    return _Rows(z, batch.y[rows], weights[rows], 1 / np.minimum(chance[rows], 1.0))


def _sum_scores(predictor: LinearPredictor, quantile: float, batch: Batch) -> Array:
    scores = batch.weights_or_ones * (quantile - (batch.y < predictor(batch.x)))
    return batch.x.sums_with(scores, predictor.shift)


@dataclass(frozen=True)
class _Band:
    """The rows near a fit, and those that some answer already `tried` puts on the other side."""

    white: Whitening
    centre: LinearPredictor
    reach: float
    tried: tuple[LinearPredictor, ...]

    def _holds(self, batch: Batch, residual: Array) -> Array:
        lengths = np.sqrt(batch.x.variances(self.white.basis, self.centre.shift))
        near = ~(np.abs(residual) > self.reach * lengths * (1 + 1e-9) + 1e-12 * np.abs(batch.y))
        for other in self.tried:
            near |= residual * (batch.y - other(batch.x)) < 0
        return np.asarray(near)

    def gather(self, batch: Batch) -> tuple[_Rows, Array]:
        """The band's rows with their residuals, and the sums of the others on each side."""
        residual = batch.y - self.centre(batch.x)
        weights = batch.weights_or_ones
        near = self._holds(batch, residual)
        sums = []
        for side in (weights * (~near & (residual > 0)), weights * (~near & (residual < 0))):
            total = batch.x.sums_with(side, self.centre.shift)
            sums.append(np.append(total @ self.white.basis, side @ residual))
        rows = np.flatnonzero(near)
        z = self.white.rows(batch.x.take(rows))
        return _Rows(z, residual[rows], weights[rows], np.ones(len(rows))), np.array(sums)

    def count_crossed(self, answer: LinearPredictor, batch: Batch) -> int:
        """The rows outside the band that this answer puts on the other side."""
        residual = batch.y - self.centre(batch.x)
        rows = np.flatnonzero(residual * (batch.y - answer(batch.x)) < 0)
        return int(np.sum(~self._holds(batch.take(rows), residual[rows])))


def _merge_gathered(left: tuple[_Rows, Array], right: tuple[_Rows, Array]) -> tuple[_Rows, Array]:
    return left[0].merge(right[0]), left[1] + right[1]


def minimise(family: Family, sample: Sample, solver: SolverSpec) -> Optimum:
    """The exact fit of the family's quantile."""
    quantile = family.parameters["quantile"]
    search = _Search.of(sample)
    w, pivots, exact, flat = search.solve(quantile, search.start(quantile), check_unique=True)
    predictor = search.white.predictor(w)
    residuals = RowsAtFit(sample, predictor).residuals(weighted=False)
    sizes = np.abs(residuals)
    rank = len(w)
    scale = max(float(np.median(sizes)), float(np.median(np.abs(search.draw.y))) * 1e-5)
    tied = _tied_share(search.draw, w, sizes, quantile)
    if len(residuals) > rank:  # the rows of the basis are zero by construction
        residuals = residuals[np.argpartition(sizes, rank)[rank:]]
    solution = search.white.solution(
        "simplex", predictor, 0 * predictor.coef, 100 * scale, converged=exact, iterations=pivots
    )
    return Optimum(
        sample=sample,
        family=family.changed(scale=scale, residuals=quantiles_of(residuals)),
        solution=solution,
        problem=sample.problem,
        precise=sample.layout.precise,
        information=lambda _: None if tied else _information(search, quantile, w, scale),
        ties=Ties(tied, unique=not flat),
    )


def _information(search: _Search, quantile: float, w: Array, scale: float) -> Information | None:
    """The information as in quantreg's "nid", from two more fits, a little to each side.

    The gap between those fits gives each row's density (Hendricks and Koenker, 1992).
    """
    sample = search.sample
    basis = search.white.basis
    width = _bandwidth(quantile, sample.columns.rows)
    high, low = (search.solve(quantile + each, w).coef for each in (width, -width))
    gap = search.white.predictor(high - low)
    least_gap = math.sqrt(EPSILON) * min(1.0, 100 * scale)

    def gram(weigh: Callable[[Batch], Array]) -> Array:
        rows = sample.rows_for_iterating
        moments = weighted_gram(rows, weigh, gap.shift, sample.layout.precise, "Standard errors")
        return moments.in_basis(basis)

    density = gram(partial(_densities, gap, least_gap))
    values = np.linalg.eigvalsh(density)
    if not values[0] > 1e-13 * values[-1] > 1e-190:  # the neighbouring fits meet, as among ties
        return None
    root = inverse_root(2 * width * density)
    middle = np.eye(len(root))
    if sample.design.weights is not None:
        middle = np.linalg.cholesky(gram(_squared_weights))
    classical = basis @ root @ root.T @ middle * math.sqrt(quantile * (1 - quantile))
    return Information(basis @ root, classical)


def _tied_share(draw: _Rows, w: Array, sizes: Array, quantile: float) -> float:
    """The share of rows that are tied at the fit, or 0 if they are too few to matter.

    Standard errors need a density at the quantile. Its rank varies by sqrt(n q (1 - q)) from
    sample to sample, so a larger heap of equal values holds the fit in place or makes it jump. The
    heap is the rows with a residual of zero beyond those of the basis, where `sizes` are the
    |residuals|; or the target's nearest value, if the fit crosses only a few such values.
    """
    rows = len(sizes)
    fitted = draw.z @ w
    noise = 1e-9 * np.median(sizes) + 1e-14 * np.abs(fitted).max()
    on_fit = int(np.count_nonzero(sizes <= noise))
    values, places = np.unique(draw.y, return_inverse=True)
    low, middle, high = np.quantile(fitted, [0.1, 0.5, 0.9])
    nearest = int(np.argmin(np.abs(values - middle)))
    at_nearest = 0.0
    if high - low < _FEW_STEPS * np.diff(values[max(nearest - 1, 0) : nearest + 2]).max(
        initial=0.0
    ):
        at_nearest = rows * float(draw.copies[places == nearest].sum() / draw.copies.sum())
    most = max(_TIED_ERRORS * math.sqrt(rows * quantile * (1 - quantile)), _LEAST_TIED)
    return max(on_fit, at_nearest) / rows if max(on_fit - len(w), at_nearest) > most else 0.0


def _bandwidth(quantile: float, rows: int) -> float:
    """Hall and Sheather's (1988) bandwidth, for a 95% interval."""
    score, critical = normal_quantiles(np.array([quantile, 0.975]))
    density = math.exp(-score * score / 2) / math.sqrt(2 * math.pi)
    width = float((critical**2 / rows * 1.5 * density**2 / (2 * score**2 + 1)) ** (1 / 3))
    while not width < min(quantile, 1 - quantile):
        width /= 2
    return width


def _densities(gap: LinearPredictor, least: float, batch: Batch) -> Array:
    """Each row's weight over its gap, where that is positive."""
    weights = batch.weights_or_ones
    gaps = weights * gap(batch.x) - least
    return np.asarray(np.maximum(weights**2 * (gaps > 0) / np.where(gaps > 0, gaps, 1.0), 1e-200))


def _squared_weights(batch: Batch) -> Array:
    return np.asarray(np.maximum(batch.weights_or_ones**2, 1e-200))
