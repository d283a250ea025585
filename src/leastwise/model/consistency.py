"""Checks that the fields of a loaded model agree with each other."""

import numpy as np

from leastwise import limits
from leastwise.design.design import Category, Design, columns_of_factor, width_of
from leastwise.design.expression import columns_in, depth
from leastwise.results.record import Fit, Result
from leastwise.tables.table import NUMERIC_FORMS


def check_consistency(fit: Fit) -> None:
    """Raise ValueError, with the cause, for a model that could not have been fitted."""
    _check_design(fit.design)
    _check_shapes(fit)
    _check_result(fit.result)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_design(design: Design) -> None:
    inputs = {each.name: each for each in design.inputs}
    limits.TERMS.check(sum(map(width_of, design.terms)), "its design")
    limits.FORMULA_DEPTH.check(depth(design.target.expression), "its target")
    _require(columns_in(design.target.expression), "its target names no column")
    for each in design.inputs:
        numeric = each.form in NUMERIC_FORMS
        _require(each.fill is None or isinstance(each.fill, str) != numeric, "a fill is wrong")
    categories = {each.name for each in design.categories}
    for crossing in design.crossings:
        count = len(crossing.columns)
        limits.INTERACTING_CATEGORIES.check(count, "a crossing")
        _require(count and categories.issuperset(crossing.columns), "a crossing is wrong")
        _require(all(len(each) == count for each in crossing.seen), "a crossing is wrong")
    if design.array_width is not None:
        _require(len(inputs) <= design.array_width, "its array's width is wrong")
    for term in design.terms:
        _require(term and width_of(term), "a term is empty")
        for factor in term:
            sources = [inputs.get(name) for name in columns_of_factor(factor)]
            if isinstance(factor, Category):
                known = sources[0] is not None and sources[0].levels
                _require(known and set(factor.levels) <= set(known), "a level is unknown")
            else:
                limits.FORMULA_DEPTH.check(depth(factor.expression), "a term")
                numbers = all(each and each.form in NUMERIC_FORMS for each in sources)
                _require(sources and numbers, "a term's column is unknown")


def _check_shapes(fit: Fit) -> None:
    predictor, result, width = fit.predictor, fit.result, len(fit.design.names)
    _require(np.shape(predictor.coef) == np.shape(predictor.shift) == (width,), "terms are missing")
    _require(len(result.terms) == width + fit.design.intercept, "terms are missing")
    if (root := predictor.vcov_root) is not None:
        _require(root.ndim == 2 and len(root) == width + 1, "errors are missing")
    if (ranges := fit.ranges) is not None:
        count = len(fit.design.numeric_inputs)
        _require(np.shape(ranges.low) == np.shape(ranges.high) == (count,), "ranges are missing")
    _require(result.family == fit.family.name, "it names two families")
    _require(fit.family.has_classes == bool(fit.design.target.classes), "classes are wrong")


def _check_result(result: Result) -> None:
    """Fields that the summary reads together must agree."""
    rows, train, errors = result.rows, result.metrics.train, result.standard_errors
    _require(0 < rows.read == rows.used + rows.held_out + rows.dropped, "its row counts are wrong")
    _require({"mse", "rmse", "r2"} <= train.keys(), "its scores are missing")
    _require((train["mse"] or 0.0) >= 0, "its mean squared error is negative")
    _require(result.residual_sd is None or result.df_residual, "its degrees of freedom are missing")
    _require(result.penalty == "none" or result.l1_ratio is not None, "its l1 ratio is missing")
    _require(not errors or errors.cluster is None or errors.clusters, "its clusters are missing")
    solver = result.solver
    _require(solver.learning_rate is None or solver.history, "its loss history is missing")
