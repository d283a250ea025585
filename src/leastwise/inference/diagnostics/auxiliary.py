"""The regressions of residuals on the terms that test for curvature and for changing spread."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.design import powers
from leastwise.design.design import Design, Number
from leastwise.fitting.estimate import Estimate
from leastwise.inference.diagnostics.residuals import Hat, working
from leastwise.inference.results.record import Figures
from leastwise.numerics.arrays import Array, finite, or_one
from leastwise.numerics.distributions import chi_square_tail, f_tail
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset

_MOST_SQUARES = 60


def _worth_squaring(design: Design) -> list[int]:
    """The terms that are one number to the first power, and no part of a polynomial."""
    curved = {at for each in powers.polynomials(design) for at in each.positions}
    return [
        at
        for at, term in enumerate(design.column_terms)
        if len(term) == 1 and isinstance(term[0], Number) and term[0].power == 1
        if at not in curved
    ][:_MOST_SQUARES]


def _bases(estimate: Estimate, squared: list[int], batch: Batch, eta: Array) -> Array:
    """The linear predictor, and the terms to be squared."""
    picks = np.zeros((batch.x.width, len(squared)))
    picks[squared, np.arange(len(squared))] = 1.0
    return np.column_stack([eta, batch.x.dot(picks, estimate.predictor.shift)])


@dataclass(frozen=True)
class _Probe:
    """The columns that are added to test for curvature.

    They are the cube and square of the linear predictor, and the squares of some terms. Each is
    standardised before it is raised to its power.
    """

    estimate: Estimate
    squared: list[int]
    middle: Array
    spread: Array
    unit: float

    @classmethod
    def of(cls, estimate: Estimate, squared: list[int], first: Batch) -> _Probe:
        eta, residual, weights = working(estimate, first)
        values = _bases(estimate, squared, first, eta)
        unit = float(np.abs(np.sqrt(weights) * residual).mean()) or 1.0
        return cls(estimate, squared, values.mean(axis=0), or_one(values.std(axis=0)), unit)

    def summarise(self, precise: bool, batch: Batch) -> tuple[Moments, Moments]:
        """A batch's Gram matrices for the test of curvature and for the test of spread."""
        eta, residual, weights = working(self.estimate, batch)
        z = (_bases(self.estimate, self.squared, batch, eta) - self.middle) / self.spread
        extra = np.column_stack([z[:, 0] ** 3, z * z])
        shift = np.append(self.estimate.predictor.shift, np.zeros(extra.shape[1] + 1))
        curved = summarise(batch.x.with_columns(extra), residual, weights, shift, precise)
        squares = weights * (residual / self.unit) ** 2
        return curved, summarise(batch.x, squares, None, shift[: batch.x.width + 1], precise)


def _merge(
    left: tuple[Moments, Moments], right: tuple[Moments, Moments]
) -> tuple[Moments, Moments]:
    return left[0].merge(right[0]), left[1].merge(right[1])


@dataclass(frozen=True)
class Auxiliary:
    """The results of the regressions of the residuals."""

    hat: Hat  # for the checked rows, which need not be the training rows
    inflation: Array  # each term's variance inflation factor
    reset: Figures
    squares: dict[int, Figures]  # the test of adding each term's square
    breusch_pagan: Figures
    spread_terms: list[int]  # the terms that the spread follows most


def auxiliary_regressions(
    design: Design,
    estimate: Estimate,
    rows: Dataset,
    first: Batch,
    precise: bool,
    smoothing: Array | None,
) -> Auxiliary:
    """The RESET and Breusch-Pagan tests, the test of each square, and variance inflation.

    They take one pass. The added columns are standardised by the `first` rows.
    """
    probe = _Probe.of(estimate, _worth_squaring(design), first)
    width = len(design.names)
    task = partial(probe.summarise, precise)
    curved, spread = rows.reduce(task, _merge, "Checking residuals")
    system = System.of(curved, design.has_constant)
    in_model = np.arange(system.columns.width) < width
    root = factorise(system, among=in_model & system.columns.usable).root
    # What is left of the added columns, and of the residual, once the model's terms are taken out.
    gram = system.gram.hi
    explained = root.T @ gram[:-1, width:]
    rest = gram[width:, width:] - explained.T @ explained
    basis = system.columns.basis(root)[: width + 1]
    test = partial(_added_columns, rest, np.diag(gram)[width:], curved.rows - basis.shape[1])
    squares = {term: test([at]) for at, term in enumerate(probe.squared, 2)}
    breusch_pagan, spread_terms = _breusch_pagan(spread)
    return Auxiliary(
        hat=_hat(design, estimate, system, smoothing) or Hat(basis, basis.shape[1]),
        inflation=system.inflation(root)[:width],
        reset=test([0, 1]),
        squares=squares,
        breusch_pagan=breusch_pagan,
        spread_terms=spread_terms,
    )


def _hat(design: Design, estimate: Estimate, system: System, smoothing: Array | None) -> Hat | None:
    """The hat matrix X (X'WX + S)^-1 X'W; None if it is that of least squares on every term.

    S has each term's smoothing on its diagonal. X has only the coefficients that were estimated,
    since no row pulls on one that a bound holds.
    """
    width = len(design.names)
    columns = system.columns
    free = np.ones(width, bool)
    holds_intercept = False
    if (bread := estimate.bread) is not None and len(bread.root) == width + 1:
        free = np.asarray(bread.root[1:].any(axis=1))
        has_intercept = design.intercept and design.effects is None
        holds_intercept = has_intercept and bread.root.shape[1] == free.sum()
    if smoothing is None and free.all() and not holds_intercept:
        return None
    added = (0, columns.width - width)
    ridge = np.pad(np.zeros(width) if smoothing is None else smoothing, added)
    system = system.through(0.0) if holds_intercept else system
    root = factorise(system, ridge, np.pad(free, added) & columns.usable).root
    basis = np.vstack([columns.shift[:-1] @ root, root]) if holds_intercept else columns.basis(root)
    return Hat(basis[: width + 1], basis.shape[1] - float(ridge @ np.square(root).sum(axis=1)))


def _added_columns(rest: Array, diagonal: Array, df: int, added: list[int]) -> Figures:
    """The F test of adding these columns; `effect` is the share of the residual they explain.

    `rest` is the Gram matrix of all the added columns and the residual, once the model's terms are
    taken out. `diagonal` is its diagonal before they are.
    """
    size = or_one(np.sqrt(np.abs(diagonal[added])))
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


def _breusch_pagan(moments: Moments) -> tuple[Figures, list[int]]:
    """Koenker's n R^2 test of changing spread, and the terms that the spread follows most.

    `effect` is the standard deviation of the fitted variance over its mean.
    """
    system = System.of(moments, intercept=True)
    factor = factorise(system)
    columns = system.columns
    explained = max(factor.coef.hi @ system.xty, 0.0)
    count = int(factor.kept.sum())
    if not count or not system.total_squares > 0:
        return {"statistic": None, "p_value": None, "effect": None}, []
    statistic = moments.rows * explained / system.total_squares
    # Each term explains a little by chance alone.
    beyond_chance = max(explained - count * system.total_squares / moments.rows, 0.0)
    effect = np.sqrt(beyond_chance / moments.rows) / columns.mean[-1]
    strength = np.abs(system.xty * columns.usable / columns.scale)
    terms = [int(at) for at in np.argsort(-strength)[:3] if strength[at] > 0.7 * strength.max()]
    scores = {
        "statistic": statistic,
        "p_value": chi_square_tail(statistic, count),
        "effect": effect,
    }
    return {name: finite(value) for name, value in scores.items()}, terms
