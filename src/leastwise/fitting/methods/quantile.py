"""Quantile regression: the exact minimum, from passes and one small linear program.

A draw of rows gives a start, and a few Newton steps on all the rows improve it. Only the rows near
that fit can matter one by one. Those above it act as a single row, their sum, and so do those below
(Portnoy and Koenker, 1997). The answer to that small problem is the answer to the whole if no row
has changed sides, which a pass checks.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.errors import FitError
from leastwise.fitting.estimate import Estimate, LinearPredictor
from leastwise.fitting.method import Method
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.residual_spread import all_residuals, quantiles_of
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.totals import Totals
from leastwise.fitting.whitening import Whitening
from leastwise.numerics.arrays import EPSILON, Array, inverse_root
from leastwise.numerics.distributions import normal_quantiles
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.solvers import simplex
from leastwise.numerics.solvers.solution import Penalty
from leastwise.passes.batches import Batch

_LEAST_ROWS = 4000  # in a draw, and near the fit
_NEWTON_STEPS = 3
_FEW_STEPS = 4  # between the target's distinct values
_TIED_ERRORS, _LEAST_TIED = 2.5, 6  # standard errors of the quantile's rank, and rows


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
    """Finds any quantile's fit to a sample. The fit is z @ w."""

    sample: Sample
    white: Whitening
    draw: _Rows

    @classmethod
    def of(cls, sample: Sample) -> "_Search":
        white = Whitening.of(sample)
        rows, rank = sample.columns.rows, white.basis.shape[1]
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
        rows, total = self.sample.rows_for_iterating, self.sample.columns.rows
        size, tried, pivots = _band_rows(total, len(w)), list[LinearPredictor](), 0
        w = self._improved(quantile, w) if size < total else w
        while True:
            band = _Band(self.white, self.white.predictor(w), self._reach(w, size), tuple(tried))
            near, sums = rows.reduce(band.gather, _merge_gathered, "Rows near the fit")
            table = np.vstack([np.column_stack([near.z, near.y]) * near.weights[:, None], sums])
            problem = np.asfortranarray(table[:, :-1]), table[:, -1].copy(), quantile
            found = simplex.solve(*problem)
            if found is None and size >= total:
                raise FitError("The columns are too nearly dependent. Leave one out with --drop.")
            crossed = total
            if found is not None:
                answer, pivots = self.white.predictor(w + found.coef), pivots + found.pivots
                task = partial(band.count_crossed, answer)
                if size >= total or not (crossed := rows.reduce(task, int.__add__, "Checking")):
                    flat = check_unique and simplex.has_other_minima(*problem, found)
                    return simplex.Vertex(w + found.coef, pivots, found.exact, flat)
            if crossed < size / 2 and len(tried) < 8:
                tried.append(answer)
            else:
                size, tried = 3 * size, []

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
        best, least = w, math.inf
        for _ in range(_NEWTON_STEPS):
            task = partial(_sum_scores, self.white.predictor(w), quantile)
            gradient = self.sample.rows_for_iterating.sum(task, "Newton step") @ self.white.basis
            distance = np.abs(y - z @ w)
            width = np.quantile(distance, min(quantile, 1 - quantile, 0.25) * 0.8)
            if np.linalg.norm(gradient) >= least or not width > 1e-9 * np.median(distance):
                return best
            best, least = w, float(np.linalg.norm(gradient))
            density = weights * count * (distance < width) / (2 * width)
            even = np.eye(len(w)) * density.sum() / self.sample.columns.weight
            w = w + np.linalg.solve(0.8 * (z.T * density) @ z + 0.2 * even, gradient)
        return w


def _band_rows(rows: int, rank: int) -> int:
    size = max(_LEAST_ROWS, int(2 * math.sqrt(rows * rank)), 20 * rank)
    return rows if rows <= 2 * size else size


def _draw(white: Whitening, share: float, batch: Batch) -> _Rows:
    """A row's chance grows with its leverage, so that a rare level is not missed."""
    weights, columns = batch.weights_or_ones, white.columns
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
        """These rows with their residuals, and the sums of the others on each side."""
        residual, weights = batch.y - self.centre(batch.x), batch.weights_or_ones
        near, sums = self._holds(batch, residual), []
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


@dataclass(frozen=True, kw_only=True)
class _Found(Optimum):
    """With what it takes to fit the neighbouring quantiles."""

    search: _Search
    w: Array


class QuantileMethod(Method):
    """Its standard errors take two more fits, a little to each side of the quantile."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        quantile, search = self.family.parameters["quantile"], _Search.of(sample)
        w, pivots, exact, flat = search.solve(quantile, search.start(quantile), check_unique=True)
        predictor = search.white.predictor(w)
        residuals = all_residuals(sample, predictor, weighted=False)
        sizes, rank = np.abs(residuals), len(w)
        scale = max(float(np.median(sizes)), float(np.median(np.abs(search.draw.y))) * 1e-5)
        tied = _tied_share(search.draw, w, sizes, quantile)
        if len(residuals) > rank:  # the rows of the basis are zero by construction
            residuals = residuals[np.argpartition(sizes, rank)[rank:]]
        solution = search.white.solution(
            "simplex",
            predictor,
            0 * predictor.coef,
            100 * scale,
            converged=exact,
            iterations=pivots,
        )
        family = self.family.changed(scale=scale, residuals=quantiles_of(residuals))
        return _Found(
            solution,
            sample.problem,
            sample.layout.precise,
            family=family,
            tied=tied,
            unique=not flat,
            search=search,
            w=w,
        )

    def estimate(self, sample: Sample, optimum: Optimum, totals: Totals) -> Estimate:
        """As quantreg's "nid": the gap between the neighbouring fits gives each row's density."""
        plain, quantile = (
            super().estimate(sample, optimum, totals),
            self.family.parameters["quantile"],
        )
        assert isinstance(optimum, _Found) and plain.bread is not None
        if optimum.tied:
            return replace(plain, bread=None)
        search, width, bread = optimum.search, _bandwidth(quantile, totals.rows), plain.bread
        high, low = (search.solve(quantile + each, optimum.w).coef for each in (width, -width))
        least_gap = math.sqrt(EPSILON) * min(1.0, 100 * self.family.parameters["scale"])
        task = partial(_sum_density, search.white.predictor(high - low), least_gap, optimum.precise)
        sums = sample.rows_for_iterating.reduce(task, _merge_moments, "Standard errors")
        density, *squares = (each.in_basis(bread.root) for each in sums)
        values = np.linalg.eigvalsh(density)
        if not values[0] > 1e-13 * values[-1] > 1e-190:  # the neighbouring fits meet, as among ties
            return replace(plain, bread=None)
        root = inverse_root(2 * width * density)
        middle = np.linalg.cholesky(squares[0]) if squares else np.eye(len(root))
        classical = bread.root @ root @ root.T @ middle * math.sqrt(quantile * (1 - quantile))
        return replace(plain, bread=bread._replace(root=bread.root @ root, classical=classical))


def _tied_share(draw: _Rows, w: Array, sizes: Array, quantile: float) -> float:
    """The share of rows that are tied at the fit, or 0 if they are too few to matter.

    Standard errors need a density at the quantile. Its rank varies by sqrt(n q (1 - q)) from
    sample to sample, so a larger heap of equal values holds the fit in place or makes it jump. The
    heap is the rows with a residual of zero beyond those of the basis, where `sizes` are the
    |residuals|; or the target's nearest value, if the fit crosses only a few such values.
    """
    rows, fitted = len(sizes), draw.z @ w
    noise = 1e-9 * np.median(sizes) + 1e-14 * np.abs(fitted).max()
    on_fit = int(np.count_nonzero(sizes <= noise))
    values, places = np.unique(draw.y, return_inverse=True)
    low, middle, high = np.quantile(fitted, [0.1, 0.5, 0.9])
    nearest, beside = int(np.argmin(np.abs(values - middle))), 0.0
    if high - low < _FEW_STEPS * np.diff(values[max(nearest - 1, 0) : nearest + 2]).max(
        initial=0.0
    ):
        beside = rows * float(draw.copies[places == nearest].sum() / draw.copies.sum())
    most = max(_TIED_ERRORS * math.sqrt(rows * quantile * (1 - quantile)), _LEAST_TIED)
    return max(on_fit, beside) / rows if max(on_fit - len(w), beside) > most else 0.0


def _bandwidth(quantile: float, rows: int) -> float:
    """Hall and Sheather's, for a 95% interval."""
    score, critical = normal_quantiles(np.array([quantile, 0.975]))
    density = math.exp(-score * score / 2) / math.sqrt(2 * math.pi)
    width = float((critical**2 / rows * 1.5 * density**2 / (2 * score**2 + 1)) ** (1 / 3))
    while not width < min(quantile, 1 - quantile):
        width /= 2
    return width


def _sum_density(gap: LinearPredictor, least: float, precise: bool, batch: Batch) -> list[Moments]:
    """Of each row over its gap, where that is positive; and, with weights, times their square."""
    weights, shift, zeros = batch.weights_or_ones, np.append(gap.shift, 0.0), np.zeros(batch.x.rows)
    gaps = weights * gap(batch.x) - least
    factors = [weights**2 * (gaps > 0) / np.where(gaps > 0, gaps, 1.0)]
    factors += [] if batch.weights is None else [weights**2]
    return [summarise(batch.x, zeros, np.maximum(each, 1e-200), shift, precise) for each in factors]


def _merge_moments(left: list[Moments], right: list[Moments]) -> list[Moments]:
    return list(map(Moments.merge, left, right))
