"""Checks that the fields of a loaded model agree with each other."""

from typing import Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from leastwise import limits
from leastwise.design.design import (
    Category,
    Design,
    columns_of_factor,
    has_spline,
    name_of,
    width_of,
)
from leastwise.design.effects import Dropped, Effects
from leastwise.design.expression import DATE_PARTS, columns_in, depth, numbers_in
from leastwise.design.relations import Relation
from leastwise.design.series import Series
from leastwise.design.splines import Spline
from leastwise.fitting.optimisers.landscape import ANGLES, RADII
from leastwise.inference.results.record import Fit, Result, RowSummary
from leastwise.inference.results.scatter import COVERAGES
from leastwise.tables.table import NUMERIC_FORMS


def check_consistency(fit: Fit) -> None:
    """A check that a fit could have made this model. It raises ValueError with the cause."""
    _check_design(fit.design)
    _check_shapes(fit)
    _check_random(fit)
    _check_classes(fit)
    _check_figures(fit)
    _check_result(fit.result)
    if fit.summary:
        _check_summary(fit, fit.summary)
    _check_for_new_rows(fit)
    for each in fit.landscapes or ():
        shapes = [np.shape(each.path)[1:], *map(np.shape, (each.minimum, each.basis, each.losses))]
        sound = shapes == [(2,), (2,), (2, 2), (len(ANGLES), len(RADII))]
        _require(sound, "the picture of its descent is wrong")
    if fit.series:
        _check_series(fit, fit.series)
    _require(fit.series or not fit.result.backtest, "its series is missing")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_design(design: Design) -> None:
    inputs = design.columns
    for each in design.derived:
        part, source = each.derived or ("", "")
        sound = source in design.numeric_inputs and part in ("missing", "cut", *DATE_PARTS)
        sound = sound and (part == "cut") == bool(each.cuts)
        _require(sound, "a derived column is wrong")
    for spline in (f for term in design.terms for f in term if isinstance(f, Spline)):
        knots = spline.knots
        limits.SPLINE_DF.check(len(knots) - 1, "a spline")
        _require(len(knots) > 1 and np.all(np.diff(knots) > 0), "a spline's knots are wrong")
        _require(all(len(each) == len(knots) for each in spline.bends), "a spline is wrong")
    limits.TERMS.check(sum(map(width_of, design.terms)), "its design")
    limits.FORMULA_DEPTH.check(depth(design.target.expression), "its target")
    _require(columns_in(design.target.expression), "its target names no column")
    for each in inputs.values():
        numeric = each.form in NUMERIC_FORMS
        _require(not each.shares or len(each.shares) == len(each.levels or ()), "shares are wrong")
        _require(each.fill is None or isinstance(each.fill, str) != numeric, "a fill is wrong")
    categories = {each.name for each in design.categories}
    for crossing in design.crossings:
        count = len(crossing.columns)
        limits.INTERACTING_CATEGORIES.check(count, "a crossing")
        _require(count and categories.issuperset(crossing.columns), "a crossing is wrong")
        _require(all(len(each) == count for each in crossing.seen), "a crossing is wrong")
    if design.array_width is not None:
        most = design.array_width + len(design.offsets)  # an exposure may have come beside it
        _require(len(design.inputs) <= most, "its array's width is wrong")
    if (marker := design.separated) is not None:
        shapes = {np.shape(marker.shift), np.shape(marker.direction), (len(design.names),)}
        _require(len(shapes) == 1, "its separated rows are wrong")
    if design.effects is not None:
        _check_effects(design, design.effects)
    vanishing = [marker.vanishing] if marker and marker.vanishing else []
    for relation in (*design.relations, *design.unbounded, *vanishing):
        _check_relation(design, relation)
    for term in (*design.terms, *design.random_slopes, *((offset,) for offset in design.offsets)):
        _require(term and width_of(term), "a term is empty")
        for factor in term:
            sources = [inputs.get(name) for name in columns_of_factor(factor)]
            if isinstance(factor, Category):
                known = sources[0] is not None and sources[0].levels
                _require(known and set(factor.levels) <= set(known), "a level is unknown")
            else:
                limits.FORMULA_DEPTH.check(depth(factor.expression), "a term")
                _require(sources and all(sources), "a term's column is unknown")
                numbers = (inputs[name].form for name in numbers_in(factor.expression))
                _require(set(numbers) <= set(NUMERIC_FORMS), "a term's column is unknown")


def _check_effects(design: Design, effects: Effects) -> None:
    inputs = {each.name for each in design.inputs}
    count = (sum(effects.sizes),)
    _require(effects.each and all(effects.sizes), "an effect has no levels")
    for effect in effects.each:
        _require(effect.columns and inputs.issuperset(effect.columns), "an effect is unknown")
    _require(np.shape(effects.values) == count, "effects are missing")  # type: ignore[arg-type]
    _require(effects.links is None or effects.links.shape == count, "its links are wrong")
    for marker in effects.separated:
        shapes = {marker.shift.shape, marker.coef.shape, (len(design.names),)}
        _require(len(shapes) == 1 and marker.values.shape == count, "its separated rows are wrong")
    if effects.dropped is not None:
        _check_dropped(design, effects, effects.dropped)


def _check_random(fit: Fit) -> None:
    """A check that the random effects, their errors and their summary have the right shapes."""
    wrong = "its random effects are wrong"
    random = fit.design.random
    root = fit.predictor.vcov_root
    own = fit.predictor.satterthwaite
    _require(bool(random) == bool(fit.result.random), wrong)
    _require(bool(own) == (bool(random) and root is not None), wrong)
    rank = 0 if root is None else root.shape[1]
    _require(not own or (rank and own.changes.size % rank**2 == 0), wrong)
    inputs = {each.name for each in fit.design.inputs}
    for at, each in enumerate(random):
        levels = len(each.group.levels)
        width = sum(map(width_of, each.terms))
        _require(levels and each.group.columns and inputs.issuperset(each.group.columns), wrong)
        _require(fit.family.quadratic and min(each.blocks, default=0) > 0, wrong)
        later = sum(other.width for other in random[at:])
        arrays: list[Any] = [each.values, each.root, each.errors]
        shapes = [(levels, each.width), (width, width), (levels, width * later)]
        _require(list(map(np.shape, arrays)) == shapes and width == each.width, wrong)
        if each.shares is not None and root is not None:
            _require(each.shares.shape == (levels, width * rank), wrong)
    for block in fit.result.random or ():
        counts = {len(block.terms), len(block.sd), len(block.corr), *map(len, block.corr)}
        _require(len(counts) == 1, wrong)


def _check_dropped(design: Design, effects: Effects, dropped: Dropped) -> None:
    wrong = "its dropped levels are wrong"
    _require([e.columns for e in dropped.each] == [e.columns for e in effects.each], wrong)
    count = (sum(len(effect.levels) for effect in dropped.each),)
    _require(np.shape(dropped.steps) == np.shape(dropped.sides) == count, wrong)
    _require(np.all(dropped.steps >= 1), wrong)
    for marker in dropped.markers:
        each = marker.combination
        _require(np.shape(each.shift) == np.shape(each.coef) == (len(design.names),), wrong)
        _require(np.shape(each.values) == (sum(effects.sizes),), wrong)
        _require(np.shape(marker.dropped_values) == count and marker.step >= 1, wrong)


def _check_relation(design: Design, relation: Relation) -> None:
    wrong = "a relation among its terms is wrong"
    count = (len(relation.positions),)
    _require(np.shape(relation.weights) == np.shape(relation.shift) == count, wrong)
    _require(all(0 <= at < len(design.names) for at in relation.positions), wrong)
    if relation.level_values is not None:
        levels = (sum(design.effects.sizes),) if design.effects else None
        _require(relation.level_values.shape == levels, wrong)


def _check_shapes(fit: Fit) -> None:
    predictor = fit.predictor
    result = fit.result
    width = len(fit.design.names)
    _require(result.family == fit.family.name, "it names two families")
    classes = len(fit.design.target.classes or ())
    by_class = fit.family.by_class
    expected = fit.family.parameters["classes"] if by_class else 2 * fit.family.has_classes
    _require(classes == expected, "classes are wrong")
    equations = classes - 1 if by_class else 1
    class_axis = (equations,) if by_class else ()
    _require(np.shape(predictor.anchor) == class_axis, "an intercept is missing")
    _require(np.shape(predictor.shift) == (width,), "terms are missing")
    _require(
        np.shape(predictor.coef) == ((width, *class_axis) if width else (0,)), "terms are missing"
    )
    _require(len(result.terms) == len(fit.listing.columns), "terms are missing")
    if (root := predictor.vcov_root) is not None:
        _require(root.ndim == 2 and len(root) == equations * (width + 1), "errors are missing")
    if (classical := predictor.classical_root) is not UNSET:
        _require(classical.ndim == 2 and len(classical) == width + 1, "errors are missing")
    if held := predictor.limits:
        _require(not by_class and set(held.trends) <= set(range(width)), "its limits are wrong")
    if (ranges := fit.ranges) is not None:
        count = len(fit.design.numeric_inputs)
        _require(np.shape(ranges.low) == np.shape(ranges.high) == (count,), "ranges are missing")
    if (centres := fit.centres) is not None:
        _require(np.shape(centres.mean) == np.shape(centres.spread) == (width,), "means are wrong")
    if baseline := result.baseline:
        _require(np.shape(baseline.mean) == (classes,) * by_class, "its baseline is wrong")


def _check_classes(fit: Fit) -> None:
    """A check that the result and the design, which both list the target's classes, agree."""
    classes = fit.design.target.classes or ()
    _require(len(set(classes)) == len(classes), "classes are wrong")
    listed = tuple(fit.result.classes or ())
    _require(listed == (classes if fit.family.by_class else ()), "classes are wrong")
    modelled = classes[1] if classes and not fit.family.by_class else None
    _require(fit.result.positive_class == modelled, "classes are wrong")


def _check_figures(fit: Fit) -> None:
    """A check for the figures that the types leave optional, but that this kind of model needs."""
    result = fit.result
    if ratio := fit.family.ratio:
        ratios = (getattr(term, ratio.key) for term in result.terms)
        _require(UNSET not in ratios, "a ratio is missing")
    if result.curves:
        splines = {name_of(term) for term in fit.design.terms if has_spline(term)}
        _require({each.name for each in result.curves} == splines, "its curves are wrong")
    tests = list(result.diagnostics.tests.values()) if result.diagnostics else []
    if checks := result.instruments:
        _require(checks.first_stage, "its first stage is missing")
        tests += [each for each in (checks.wu_hausman, checks.sargan) if each is not None]
    complete = ({"statistic", "p_value"} <= each.keys() for each in tests)
    _require(all(complete), "a test's figures are missing")


def _check_summary(fit: Fit, summary: RowSummary) -> None:
    """A check that an updatable model's saved Gram matrix and level counts match its design."""
    _check_design(replace(fit.design, terms=summary.terms, relations=()))
    width = sum(map(width_of, summary.terms))
    categories = {e.name for e in fit.design.categories}
    shapes = np.shape(summary.products), np.shape(summary.remainders), np.shape(summary.shift) * 2
    _require(shapes == ((width + 2,) * 2, (width + 2,) * 2, (width + 1,) * 2), "sums are missing")
    _require(summary.level_rows.keys() == summary.orders.keys() == categories, "levels are missing")
    _require(fit.family.quadratic and fit.ranges, "it cannot have a summary of its rows")


def _check_for_new_rows(fit: Fit) -> None:
    """A check of what intervals, reasons and typical values rest on."""
    design = fit.design
    if scatter := fit.scatter:
        knots = np.shape(scatter.eta)
        sound = len(knots) == 1 and np.shape(scatter.quantiles) == (*knots, 2 * len(COVERAGES) + 1)
        _require(sound and np.all(np.diff(scatter.eta) > 0), "its residuals' quantiles are wrong")
        _require(not fit.family.link.is_probability, "it cannot have residuals' quantiles")
    if fit.centres and fit.centres.offsets is not UNSET:
        count = len(design.offsets) + len(design.groupings)
        _require(len(fit.centres.offsets) == count, "means are wrong")
    if fit.typical is not UNSET:
        kinds = {each.name: float if each.is_number else str for each in design.inputs}
        kinds = ({design.weights: float} if design.weights else {}) | kinds
        _require({n: type(v) for n, v in fit.typical.items()} == kinds, "typical values are wrong")
    categories = {each.name for each in design.inputs if not each.is_number}
    for each in fit.nested or ():
        _require({each.inner, each.outer} <= categories, "its nested columns are wrong")


def _check_series(fit: Fit, series: Series) -> None:
    """A check that the history has each of the series' columns, with cells of the right kind."""
    wrong = "its latest rows are wrong"
    columns = series.columns
    calendar = series.calendar
    _require(calendar.scale != "half month" or len(calendar.days) == 2, "its calendar is wrong")
    _require(columns.keys() >= set(series.carried), wrong)
    _require(series.history.keys() == columns.keys() and series.time.form in NUMERIC_FORMS, wrong)
    _require(len({len(cells) for cells in series.history.values()}) == 1, wrong)
    for name, cells in series.history.items():
        kind = float if columns[name].form in NUMERIC_FORMS else str
        _require(all(cell is None or isinstance(cell, kind) for cell in cells), wrong)
    lags = {lag.name: lag.column for lag in series.lags}
    needed = [
        *lags.values(),
        *(n for n in columns_in(fit.design.target.expression) if n not in lags),
    ]
    _require(columns.keys() >= set(needed), wrong)


def _check_result(result: Result) -> None:
    """A check that the fields which the printed summary reads together agree with each other."""
    rows = result.rows
    train = result.metrics.train
    errors = result.standard_errors
    _require(0 < rows.read == rows.used + rows.held_out + rows.dropped, "its row counts are wrong")
    _require({"mse", "rmse", "r2"} <= train.keys(), "its scores are missing")
    _require((train["mse"] or 0.0) >= 0, "its mean squared error is negative")
    _require(result.residual_sd is None or result.df_residual, "its degrees of freedom are missing")
    _require(result.penalty == "none" or result.l1_ratio is not None, "its l1 ratio is missing")
    _require(not errors or errors.cluster is None or errors.clusters, "its clusters are missing")
    for step in result.steps or ():
        widths = {len(step.columns), *map(len, step.values)}
        _require(len(widths) == 1 and len(step.rows) == len(step.values), "its working is wrong")
    _require(0 <= (rows.excluded or 0) <= rows.dropped < rows.read, "its row counts are wrong")
    solver = result.solver
    _require(solver.learning_rate is None or solver.history, "its loss history is missing")
