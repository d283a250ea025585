"""The prior variances of the coefficients that are shrunk, up to factors that REML estimates.

Each row of weights stands for one unknown variance component. A coefficient's prior variance is the
weighted sum of the components. A coefficient with no weight in any row is not shrunk.
"""

from functools import reduce

import numpy as np

from leastwise.design.design import Category, Design, Factor, Term, has_spline, width_of
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array


def is_smooth(term: Term) -> bool:
    """Whether a term has a spline whose smoothness the data chooses."""
    return any(isinstance(f, Spline) and f.shape == "smooth" for f in term)


def variance_weights(design: Design, every_term: bool = False) -> Array:
    """The weights of the variance components, of shape (components, columns of the matrix).

    Only smooth terms are shrunk, unless `every_term` is set.
    """
    if not (every_term or design.has_splines):
        return np.zeros(0)
    shrunk = [(t, span) for t, span in design.spans if every_term or is_smooth(t)]
    rows = []
    for term, span in shrunk:
        for weights in _of_automatic(term) if every_term else [_of_smooth(term)]:
            rows.append(np.zeros(len(design.names)))
            rows[-1][span] = weights
    return np.array(rows)


def _of_smooth(term: Term) -> Array:
    """The weights of a smooth term: 1 for each column with a bend, and 0 for straight lines."""
    straight = [
        np.arange(f.width) == 0
        if isinstance(f, Spline) and f.shape == "smooth"
        else np.ones(width_of((f,)))
        for f in term
    ]
    return np.asarray(1.0 - reduce(np.kron, straight))


def _of_automatic(term: Term) -> list[Array]:
    """The rows of weights of a term in a model where every term is shrunk.

    A curve has up to three variance components: a line, a smooth bend and a rough bend. The
    variance of the m-th cosine falls as m^-4 if the curve's second differences are white noise, and
    as m^-2 if its first differences are.
    """
    if len(term) > 1 or not has_spline(term):
        return [pair_weights(term)]
    [curve] = term
    assert isinstance(curve, Spline)
    waves = _waves(curve) - curve.line
    bends = [np.where(waves > 0, waves, np.inf) ** -power for power in (4.0, 2.0)]
    return [each for each in (1.0 * (waves == 0), *bends) if each.any()]


def pair_weights(term: Term) -> Array:
    """The weights of the columns of an interaction, or of a term that is not a curve.

    A column's weight is the product over its factors of m^-2, where m is the column's position in a
    spline, and 1 for a number or a level.
    """
    return np.asarray(reduce(np.kron, map(_waves, term)) ** -2.0)


def _waves(factor: Factor) -> Array:
    """The frequency of each column of a factor: 1, 2, ... in a spline, and otherwise 1."""
    if isinstance(factor, Category):
        return np.ones(len(factor.levels))
    return np.arange(1.0, factor.width + 1)
