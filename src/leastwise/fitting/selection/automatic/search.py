"""The steps of the automatic search, in order. They see only the training rows."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.design import Design, Factor, Term, columns_of_factor
from leastwise.fitting.estimate import Limits, LinearPredictor
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.pairs import promising_pairs
from leastwise.fitting.selection.automatic.scale import has_a_log, in_logs, prefers_log, smearing
from leastwise.fitting.selection.automatic.terms import additive
from leastwise.fitting.selection.smoothness import smoothed
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame

_PAIRS_BY_ROUND = (12, 8)
_MOST_PARTNERS = 24
_MARGIN = 0.02  # the share of the range of fitted values by which a prediction may lie outside it


class Chosen(NamedTuple):
    """A fit, with its prior variances and each column's effective degrees of freedom."""

    fitted: Fitted
    variances: Array | None
    edf: Array


def search(fitter: Fitter, frame: ModelFrame, design: Design, modest: bool = False) -> Chosen:
    """The model that the search chooses.

    1. Fit the additive model, with a curve for each number.
    2. Fit the log of a positive target too, and keep the better scale.
    3. Add promising pairs of columns, in rounds.
    4. Limit the predictions to about the range of the training rows' fitted values.

    A `modest` search skips steps 2 and 3.
    """
    design, partners, trends = additive(frame, design)
    best = _fit(fitter, frame, design, None)
    if not modest and has_a_log(best.fitted):
        logged = _fit(fitter, frame, in_logs(design), None)
        if prefers_log(best.fitted, logged.fitted, smearing(logged.fitted)):
            best = logged
    is_logged = best.fitted.sample.design.target != design.target
    for done, most in enumerate(() if modest else _PAIRS_BY_ROUND):
        frame.dataset.runner.monitor.passing("Adding pairs", done, len(_PAIRS_BY_ROUND))
        fitted = best.fitted
        design = best.fitted.sample.design
        strongest = _strongest(best, partners)
        if not (pairs := promising_pairs(fitted, strongest, most)):
            break
        best = _fit(fitter, frame, structs.replace(design, terms=(*design.terms, *pairs)), best)
    fitted = _limited(best.fitted, trends)
    return best._replace(fitted=fitted.smeared(smearing(fitted)) if is_logged else fitted)


def _fit(fitter: Fitter, frame: ModelFrame, design: Design, last: Chosen | None) -> Chosen:
    """The fit of a design, with its smoothness chosen. It starts from the `last` fit, if given."""
    sample = fitter.read(frame, design)
    if last is not None and not fitter.family.quadratic:
        old = last.fitted.estimate.predictor
        coef = np.pad(old.coef, (0, sample.columns.width - len(old.coef)))
        fitter = replace(fitter, start=LinearPredictor(sample.layout.shift[:-1], coef, old.anchor))
    fitter, found = smoothed(fitter, sample, None if last is None else last.variances)
    if found is None:
        return Chosen(fitter.fit(sample, None), None, np.zeros(0))
    return Chosen(fitter.fit(sample, None), found.variances, found.freedom)


def _strongest(best: Chosen, partners: list[Factor]) -> list[Factor]:
    """The partners whose main effects explain the most variance, in their given order."""
    fitted = best.fitted
    strength = dict[str, float]()
    gram = fitted.sample.system.gram.hi
    coef = fitted.estimate.predictor.coef
    for term, span in fitted.sample.design.spans:
        for name in columns_of_factor(term[0]) if len(term) == 1 else ():
            strength[name] = strength.get(name, 0.0) + coef[span] @ gram[span, span] @ coef[span]
    ranked = sorted(partners, key=lambda factor: -strength[columns_of_factor(factor)[0]])
    return sorted(ranked[:_MOST_PARTNERS], key=partners.index)


def _limited(fitted: Fitted, trends: list[Term]) -> Fitted:
    """The fit with limits on its linear predictor, apart from its trends. It takes one pass.

    The limits are the range of the fitted values, plus a margin. Under least squares they also stay
    within the range of the targets.
    """
    free = tuple(span.start for term, span in fitted.sample.design.spans if term in trends)
    predictor = replace(fitted.estimate.predictor, limits=Limits(-math.inf, math.inf, free))
    task = partial(_ranges, predictor)
    lows, highs = fitted.sample.rows_for_iterating.reduce(task, _wider, "Setting limits")
    margin = _MARGIN * (highs[0] - lows[0])
    low = lows[0] - margin
    high = highs[0] + margin
    if fitted.estimate.family.quadratic:
        low = max(low, lows[1])
        high = min(high, highs[1])
    predictor = replace(predictor, limits=Limits(float(low), float(high), free))
    return replace(fitted, estimate=replace(fitted.estimate, predictor=predictor))


def _ranges(predictor: LinearPredictor, batch: Batch) -> tuple[Array, Array]:
    """The minima and the maxima of one batch's fitted values and targets, each less the trend."""
    both = np.array([predictor(replace(batch.x, offset=None)), batch.y]) - predictor.trend(batch.x)
    return both.min(axis=1), both.max(axis=1)


def _wider(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(left[0], right[0]), np.maximum(left[1], right[1])
