"""The steps of the automatic search, in order. They see only the training rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.design import Design, Factor, Term
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.blends import MainEffect, blends_of
from leastwise.fitting.selection.automatic.finishing import finished
from leastwise.fitting.selection.automatic.pairs import promising
from leastwise.fitting.selection.automatic.priors import Bundle, all_weights
from leastwise.fitting.selection.automatic.scale import (
    AS_IT_IS,
    ROOT,
    Scale,
    best_scale,
    has_scales,
)
from leastwise.fitting.selection.automatic.terms import Additive, Partner, additive
from leastwise.fitting.selection.automatic.weighting import BySize, WildRows, largest_residuals
from leastwise.fitting.selection.smoothness import smoothed
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Step
from leastwise.passes.model_frame import ModelFrame

_ROUNDS = 3
_MOST_PAIRS = 20
# The gain in log likelihood from one round's pairs that earns another: for each row, or in all.
_FRUITFUL_A_ROW = 0.05
_FRUITFUL_IN_ALL = 150.0
_MOST_PARTNERS = 24
# Estimating a variance fits the rows too: by this many times its degrees of freedom, up to a limit.
_TUNING = 1.5
_TUNING_MOST = 0.75
_SPOILT = 0.5  # the wild rows' share of the squared error, past which they would choose the scale


class Chosen(NamedTuple):
    """A fit, with what the search knows of it."""

    fitted: Fitted
    bundles: list[Bundle]
    variances: Array
    edf: Array  # each column's effective degrees of freedom
    scale: Scale
    wild: WildRows | None = None

    @property
    def blended(self) -> list[Term]:
        """The terms of the blends."""
        return [term for each in self.bundles if each.is_blend for term in each.terms]


def search(
    fitter: Fitter, frame: ModelFrame, design: Design, modest: bool, is_trial: bool
) -> Chosen:
    """The model that the search chooses.

    1. Fit the additive model, with a curve for each number.
    2. Choose the scale of a positive target, find the wild rows, and fit again.
    3. Add promising pairs of columns and blends, and more pairs if those gained much.
    4. Limit the predictions to about the range of the training rows' fitted values.

    A `modest` search keeps the target as it is, and skips step 3. One that `is_trial` saves the
    pass that sums the rows under their own weights, which its predictions do not need.
    """
    start = additive(frame, design)
    best = _additive_fit(fitter, frame, start, modest)
    effects = [] if modest else _main_effects(best.fitted, start.partners)
    strongest = [each.partner.name for each in effects[:_MOST_PARTNERS]]
    partners: list[Factor] = [each.factor for each in start.partners if each.name in strongest]
    blends = blends_of(effects)
    weighted = frame
    if best.wild:
        weighted = _under(weighted, best.wild)
    by_size = BySize.of(best.fitted, best.scale.power) if best.scale.function else None
    if by_size:
        weighted = _under(weighted, by_size)
    room = _MOST_PAIRS
    for done in range(_ROUNDS):
        frame.dataset.runner.monitor.passing("Adding pairs", done, _ROUNDS)
        if added := promising(best.fitted, partners, room, [] if done else blends):
            bundles = [*best.bundles, *(each.bundle for each in added)]
            known = np.append(best.variances, [each.variance for each in added])
            wider = _fit(_started(fitter, best), weighted, start.design, bundles, best.scale, known)
            best = wider._replace(wild=best.wild)
        gains = [each.gain for each in added if not each.bundle.is_blend]
        room -= len(gains)
        if not room or sum(gains) < min(_FRUITFUL_A_ROW * frame.training.rows, _FRUITFUL_IN_ALL):
            break
    sample = best.fitted.sample
    if len(best.bundles) == len(start.design.terms):  # nothing was added, so no fit had it
        by_size = None
    if (best.wild or by_size) and not is_trial:
        sample = fitter.read(frame, sample.design)
    fitted = finished(replace(best.fitted, reweighting=by_size), sample, best.scale, start.trends)
    return best._replace(fitted=fitted)


def _additive_fit(fitter: Fitter, frame: ModelFrame, start: Additive, modest: bool) -> Chosen:
    """The additive model on its best scale, with its wild rows weighed down."""
    design = start.design
    family = fitter.family
    chooses = family.quadratic and has_scales(*start.target_range)
    chooses = chooses and bool(design.terms) and not (modest or design.offsets)
    bundles = [Bundle.of(term) for term in design.terms]
    best = _fit(fitter, frame, design, bundles, ROOT if chooses else AS_IT_IS, np.zeros(0))
    if family.has_classes or not design.terms:
        return best
    scale, largest = (
        best_scale(best.fitted) if chooses else (AS_IT_IS, largest_residuals(best.fitted))
    )
    wild = WildRows.among(largest, best.edf.sum())
    if wild is None and scale == best.scale:
        return best
    frame = _under(frame, wild) if wild else frame
    again = partial(_fit, _started(fitter, best), frame, design, bundles)
    if chooses and wild and wild.share > _SPOILT:
        best = again(ROOT, best.variances)
        scale = best_scale(best.fitted)[0]
    return again(scale, best.variances)._replace(wild=wild)


def _under(frame: ModelFrame, weighting: Step) -> ModelFrame:
    return replace(frame, dataset=frame.dataset.transformed(weighting))


def _started(fitter: Fitter, last: Chosen) -> Fitter:
    """The fitter, with its Newton steps to start from the last fit."""
    return fitter if fitter.family.quadratic else replace(fitter, start=last.fitted.predictor)


def _fit(
    fitter: Fitter,
    frame: ModelFrame,
    design: Design,
    bundles: list[Bundle],
    scale: Scale,
    known: Array,
) -> Chosen:
    """The fit of these terms, with their shrinkage chosen. The `known` variances start that."""
    terms = tuple(term for each in bundles for term in each.terms)
    sample = fitter.read(frame, scale.of(structs.replace(design, terms=terms)))
    if (old := fitter.start) is not None:
        coef = np.pad(old.coef, (0, sample.columns.width - len(old.coef)))
        fitter = replace(fitter, start=LinearPredictor(sample.layout.shift[:-1], coef, old.anchor))
    fitter, found = smoothed(fitter, sample, all_weights(bundles), known)
    fitted = fitter.fit(sample, None)
    if found is None:
        return Chosen(fitted, bundles, known, np.zeros(0), scale)
    tuning = float(np.minimum(_TUNING * found.by_component, _TUNING_MOST).sum())
    return Chosen(replace(fitted, tuning=tuning), bundles, found.variances, found.freedom, scale)


def _main_effects(fitted: Fitted, partners: list[Partner]) -> list[MainEffect]:
    """The partners' main effects in an additive fit, with the one of most variance first."""
    gram = fitted.sample.system.gram.hi
    coef = fitted.estimate.predictor.coef
    spans = dict(fitted.sample.design.spans)
    effects = []
    for partner in partners:
        span = spans[partner.main,]
        variance = coef[span] @ gram[span, span] @ coef[span]
        if partner.trend is not None:
            at = spans[partner.trend].start
            variance += coef[at] ** 2 * gram[at, at]
        effects.append(MainEffect(partner, coef[span], float(variance)))
    return sorted(effects, key=lambda each: -each.variance)
