"""Findings about predictors that give the target away."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.design.design import is_plain
from leastwise.errors import with_term
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.factor import factorise

_CORRELATION = 0.99995
_LEAST_ROWS = 30  # with this many rows, such a correlation is no accident
# The rows beyond the terms that show an exact sum. Few do, since coefficients of 1 say much.
_SPARE_ROWS = 5
_MOST_TERMS = 200  # past this, the search would cost as much as the fit


def leak_findings(fitted: Fitted) -> Iterator[Finding]:
    """The finding that the target is a signed sum of predictors, or one of them in other units."""
    sample = fitted.sample
    design = sample.design
    if sample.layout.wide or not sample.columns.varies[-1] or len(design.inputs) < 2:
        return
    if _leaves_a_residual(fitted):
        return
    if signs := _exact_sum(sample):
        text = ""
        for term, sign in signs.items():
            text = with_term(text, design.names[term], negative=sign < 0)
        which = "it is" if len(signs) == 1 else "they are"
        yield Finding(
            "leak",
            design.sources(list(signs)),
            f"{design.target.name} = {text} in every row, so the model only repeats that. If "
            f"{which} not known beforehand, use " + option("drop") + ".",
        )
    elif (twin := _in_other_units(sample)) is not None:
        yield Finding(
            "leak",
            design.sources([twin]),
            f"{design.names[twin]} alone gives {design.target.name} almost exactly. If it is "
            "derived from the target, or is not known beforehand, leave it out with "
            + option("drop")
            + ".",
        )


def _leaves_a_residual(fitted: Fitted) -> bool:
    """Whether least squares on all the terms leaves too much for some of them to be a leak."""
    solution = fitted.solution
    sample = fitted.sample
    is_least = (
        fitted.family.quadratic and fitted.problem is sample.problem and solution.name == "cholesky"
    )
    if not is_least or fitted.alpha or solution.at_bounds or fitted.penalty.smoothing is not None:
        return False
    return bool(fitted.totals.loss[0] > 2 * (1 - _CORRELATION) * sample.system.total_squares)


def _exact_sum(sample: Sample) -> dict[int, float]:
    """The sign of each term, if the target is a signed sum of terms; otherwise empty.

    Least squares proposes the signs, and the residual of their sum decides.
    """
    system = sample.system
    columns = sample.columns
    design = sample.design
    plain = np.array([is_plain(term) for term in design.column_terms], bool) & columns.usable
    if not 0 < plain.sum() <= min(_MOST_TERMS, columns.rows - _SPARE_ROWS):
        return {}
    coef = factorise(replace(system, precise=False), among=plain).coef.hi
    signs = np.where(np.abs(np.abs(coef) - 1) < 0.01, np.sign(coef), 0.0)
    residual = system.residual_squares(signs)
    offset = columns.mean[-1] - signs @ columns.mean[:-1]
    if residual > 1e-8 * system.total_squares or abs(offset) > 1e-4 * columns.spread[-1]:
        return {}
    return {int(term): signs[term] for term in np.flatnonzero(signs)}


def _in_other_units(sample: Sample) -> int | None:
    """The first term whose correlation with the target is almost 1 or -1, or None."""
    system = sample.system
    design = sample.design
    if not design.intercept or len(design.inputs) < 3 or system.columns.rows < _LEAST_ROWS:
        return None
    squares = np.diag(system.gram.hi)
    lengths = np.sqrt(np.where(system.columns.usable, squares[:-1], np.inf)) * np.sqrt(squares[-1])
    terms = np.flatnonzero(np.abs(system.xty) > _CORRELATION * lengths)
    return int(terms[0]) if len(terms) else None
