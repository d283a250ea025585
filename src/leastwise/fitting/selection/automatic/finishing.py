"""The last step of the search: limits on the predictions, and their total made that of the targets.

The search fits under weights of its own. What it hands on describes the rows as the user gave them.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Term
from leastwise.families import Family
from leastwise.fitting.estimate import Limits, LinearPredictor
from leastwise.fitting.information import estimate_of
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.selection.automatic.scale import ROOT, Scale
from leastwise.fitting.selection.automatic.weighting import BySize, WildRows
from leastwise.fitting.totals import training_totals
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch

_MARGIN = 0.02  # the share of the range of fitted values by which a prediction may lie outside it
_HIGHEST = 32  # the rows among whose fitted values an upper limit is sought
_ROWS_FOR_ONE_HELD = 400  # it may hold back one training row in this many
_WORTH_A_LIMIT = 0.05  # the share of the squared error that such a limit must take off


class _Survey(NamedTuple):
    """The extremes of the fitted values and of the targets, less the trend, and their totals."""

    lows: Array
    highs: Array
    # The weighted sums of the predictions, the targets, 1 and the squared errors, in target units.
    sums: Array
    # Those of the squared residuals on the fit's scale, the same times the predictions, and the
    # predictions squared.
    spread: Array
    highest: Array  # for the highest fitted values: those, their trend and offset, y and weight

    def merge(self, other: "_Survey") -> "_Survey":
        lows = np.minimum(self.lows, other.lows)
        highs = np.maximum(self.highs, other.highs)
        highest = _highest(np.hstack([self.highest, other.highest]))
        return _Survey(lows, highs, self.sums + other.sums, self.spread + other.spread, highest)


def _highest(rows: Array) -> Array:
    return rows[:, np.argsort(-rows[0], kind="stable")[:_HIGHEST]]


def finished(fitted: Fitted, sample: Sample, scale: Scale, trends: list[Term]) -> Fitted:
    """The fit, as one of this `sample` of its rows. It takes one pass, under their own weights.

    The limits on the linear predictor, apart from its trends, are the range of the fitted values
    plus a margin. Under least squares they also stay within the range of the targets, and
    below any `_ceiling`.
    """
    family = fitted.family
    free = tuple(span.start for term, span in sample.design.spans if term in trends)
    predictor = replace(fitted.estimate.predictor, limits=Limits(-math.inf, math.inf, free))
    task = partial(_survey, family, predictor, scale)
    own = tuple(
        each for each in sample.rows.reader.steps if not isinstance(each, WildRows | BySize)
    )
    rows = (
        sample.rows_for_iterating
        if own == sample.rows.reader.steps
        else sample.rows.changed(steps=own)
    )
    survey = rows.reduce(task, _Survey.merge, "Setting limits")
    lows, highs, sums, *_ = survey
    move = 0.0
    if len(own) < len(fitted.sample.rows.reader.steps):
        if not scale.function:
            move = family.link.eta(sums[1] / sums[2]) - family.link.eta(sums[0] / sums[2])
        fitted = _of_sample(fitted, sample, move)
    margin = _MARGIN * (highs[0] - lows[0])
    low = lows[0] + move - margin
    high = highs[0] + move + margin
    if family.quadratic:
        if (ceiling := _ceiling(survey, scale, sample.columns.rows)) is not None:
            high = ceiling + move
        low, high = np.clip([low, high], lows[1], highs[1])
    predictor = replace(fitted.estimate.predictor, limits=Limits(float(low), float(high), free))
    fitted = replace(fitted, estimate=replace(fitted.estimate, predictor=predictor))
    if not scale.function:
        return fitted
    added = _root_variance(survey) if scale == ROOT else 0.0
    return fitted.smeared(float((sums[1] - added * sums[2]) / sums[0]), added)


def _root_variance(survey: _Survey) -> float:
    """The part of a root's variance that does not grow with its prediction.

    If the root has the mean m and the variance a + b m^2, then the target has the mean
    (1 + b) m^2 + a. This is a, from a line through the squared residuals, with a and b at least 0.
    """
    predictions, _, weight, _ = survey.sums
    squares, products, predictions_squared = survey.spread
    variation = predictions_squared - predictions**2 / weight
    slope = (products - squares * predictions / weight) / variation if variation > 0 else 0.0
    return float(max(squares - max(slope, 0.0) * predictions, 0.0) / weight)


def _survey(family: Family, predictor: LinearPredictor, scale: Scale, batch: Batch) -> _Survey:
    eta = predictor(batch.x)
    offset = 0.0 if batch.x.offset is None else batch.x.offset
    both = np.array([eta - offset, batch.y]) - predictor.trend(batch.x)
    mean = scale.undone(family.link.mean(eta))
    y = scale.undone(batch.y)
    weights = batch.weights_or_ones
    sums = np.array([mean, y, np.ones(len(y)), (y - mean) ** 2]) @ weights
    squares = np.square(batch.y - eta)
    spread = np.array([squares, squares * mean, mean * mean]) @ weights
    highest = _highest(np.array([both[0], eta - both[0], y, weights]))
    return _Survey(both.min(axis=1), both.max(axis=1), sums, spread, highest)


def _ceiling(survey: _Survey, scale: Scale, rows: int) -> float | None:
    """An upper limit among the highest fitted values, if those overshoot their targets by much."""
    held, free, y, weights = survey.highest
    errors = np.square(y - scale.undone(np.minimum(held, held[:, None]) + free)) @ weights
    best = int(np.argmin(errors[: 1 + rows // _ROWS_FOR_ONE_HELD]))
    return held[best] if errors[0] - errors[best] > _WORTH_A_LIMIT * survey.sums[-1] else None


def _of_sample(fitted: Fitted, sample: Sample, move: float) -> Fitted:
    """The fit with its anchor moved, and with the totals of another sample of the same matrix."""
    solution = replace(fitted.solution, anchor=fitted.solution.anchor + move)
    fitted = replace(fitted, sample=sample, solution=solution)
    totals = training_totals(fitted.family, sample, solution, fitted.predictor, None, None)
    estimate = estimate_of(fitted, totals, fitted.penalty, for_sandwich=False)[0]
    return replace(fitted, totals=totals, estimate=estimate)
