"""The regressions of residuals on the terms that test for curvature and for changing spread."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.design import powers
from leastwise.design.design import Number
from leastwise.fitting.record import Fit, Scores, finite
from leastwise.fitting.residuals import working
from leastwise.fitting.rows import Batch, Rows
from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.distributions import chi_square_tail, f_tail
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import System
from leastwise.solvers.families import FAMILIES

_MOST_SQUARES = 60


@dataclass(frozen=True)
class _Probe:
    """Adds the fitted value's square and cube, and some terms' squares, all standardised."""

    fit: Fit
    squared: list[int]
    middle: Array
    spread: Array
    unit: float

    @classmethod
    def of(cls, fit: Fit, first: Batch) -> _Probe:
        terms = fit.design.column_terms
        lone = [at for at, t in enumerate(terms) if len(t) == 1 and isinstance(t[0], Number)]
        curved = {at for each in powers.polynomials(fit.design) for at in each.positions}
        squared = [at for at in lone if at not in curved and getattr(terms[at][0], "power", 1) == 1]
        probe = cls(fit, squared[:_MOST_SQUARES], np.zeros(1), np.ones(1), 1.0)
        eta, residual, weights = working(FAMILIES[fit.result.family], fit.predictor, first)
        values, unit = probe._bases(first, eta), float(np.abs(np.sqrt(weights) * residual).mean())
        return cls(fit, probe.squared, values.mean(axis=0), or_one(values.std(axis=0)), unit or 1.0)

    def _bases(self, batch: Batch, eta: Array) -> Array:
        picks = np.zeros((batch.x.width, len(self.squared)))
        picks[self.squared, np.arange(len(self.squared))] = 1.0
        return np.column_stack([eta, batch.x.dot(picks, self.fit.predictor.shift)])

    def summarise(self, precise: bool, batch: Batch) -> tuple[Moments, Moments]:
        predictor = self.fit.predictor
        eta, residual, weights = working(FAMILIES[self.fit.result.family], predictor, batch)
        z = (self._bases(batch, eta) - self.middle) / self.spread
        extra = np.column_stack([z[:, 0] ** 3, z * z])
        shift = np.append(predictor.shift, np.zeros(extra.shape[1] + 1))
        curved = summarise(batch.x.with_columns(extra), residual, weights, shift, precise)
        squares = weights * (residual / self.unit) ** 2
        return curved, summarise(batch.x, squares, None, shift[: batch.x.width + 1], precise)


def _merge(
    left: tuple[Moments, Moments], right: tuple[Moments, Moments]
) -> tuple[Moments, Moments]:
    return left[0].merge(right[0]), left[1].merge(right[1])


@dataclass(frozen=True)
class Auxiliary:
    basis: Array  # a root of the inverse of X'WX, over [1, x - shift]
    inflation: Array
    reset: Scores
    squares: dict[int, Scores]  # the test of adding each term's square
    breusch_pagan: Scores
    spread_terms: list[int]  # the terms that the spread follows most


def auxiliary_regressions(fit: Fit, rows: Rows, first: Batch) -> Auxiliary:
    probe, width = _Probe.of(fit, first), len(fit.design.names)
    task = partial(probe.summarise, fit.result.solver.precision == "double-double")
    curved, spread = rows.reduce(task, _merge, "Checking residuals")
    system = System.of(curved, fit.design.intercept)
    own = np.arange(system.columns.width) < width
    root = factorise(system, among=own & system.columns.usable).root
    # What is left of the added columns, and of the residual, once the model's terms are taken out.
    gram = system.gram.hi
    explained = root.T @ gram[:-1, width:]
    rest = gram[width:, width:] - explained.T @ explained
    basis = system.columns.basis(root)[: width + 1]
    test = partial(_added_columns, rest, np.diag(gram)[width:], curved.rows - basis.shape[1])
    squares = {term: test([at]) for at, term in enumerate(probe.squared, 2)}
    inflation = system.inflation(root)[:width]
    return Auxiliary(basis, inflation, test([0, 1]), squares, *_breusch_pagan(spread))


def _added_columns(rest: Array, own: Array, df: int, added: list[int]) -> Scores:
    """The F test of adding these columns; `effect` is the share of the residual they explain."""
    size = or_one(np.sqrt(np.abs(own[added])))
    values, vectors = np.linalg.eigh(rest[np.ix_(added, added)] / np.outer(size, size))
    new = values > 1e-9
    count = int(new.sum())
    if not count or df <= count or not rest[-1, -1] > 0:
        return {"statistic": None, "p_value": None, "effect": None}
    share = min(
        ((rest[added, -1] / size @ vectors)[new] ** 2 / values[new]).sum() / rest[-1, -1], 1
    )
    statistic = share / count / (max(1 - share, 1e-300) / (df - count))
    p_value = f_tail(statistic, count, df - count)
    return {"statistic": finite(statistic), "p_value": finite(p_value), "effect": finite(share)}


def _breusch_pagan(moments: Moments) -> tuple[Scores, list[int]]:
    """Koenker's n R^2; `effect` is the deviation of the fitted variance over its mean."""
    system = System.of(moments, intercept=True)
    factor, columns = factorise(system), system.columns
    explained, count = max(factor.coef.hi @ system.correlations, 0.0), int(factor.kept.sum())
    if not count or not system.total_squares > 0:
        return {"statistic": None, "p_value": None, "effect": None}, []
    statistic = moments.rows * explained / system.total_squares
    # Each term explains a little by chance alone.
    beyond_chance = max(explained - count * system.total_squares / moments.rows, 0.0)
    effect = np.sqrt(beyond_chance / moments.rows) / columns.mean[-1]
    strength = np.abs(system.correlations * columns.usable / columns.scale)
    terms = [int(at) for at in np.argsort(-strength)[:3] if strength[at] > 0.7 * strength.max()]
    scores = {
        "statistic": statistic,
        "p_value": chi_square_tail(statistic, count),
        "effect": effect,
    }
    return {name: finite(value) for name, value in scores.items()}, terms
