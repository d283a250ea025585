"""Which coefficients are shrunk, and how their prior variances compare.

Each row of weights stands for one unknown variance, which REML estimates. A coefficient's prior
variance is the weighted sum of those. One with no weight in any row is not shrunk.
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
    """A row for each variance, and a column for each of the matrix's."""
    if not (every_term or design.has_splines):
        return np.zeros(0)
    shrunk = [(t, span) for t, span in design.spans if every_term or is_smooth(t)]
    rows = []
    for term, span in shrunk:
        for own in _of_automatic(term) if every_term else [_of_smooth(term)]:
            rows.append(np.zeros(len(design.names)))
            rows[-1][span] = own
    return np.array(rows)


def _of_smooth(term: Term) -> Array:
    """The bends have one variance. A product of straight lines alone is free."""
    straight = [
        np.arange(f.width) == 0
        if isinstance(f, Spline) and f.shape == "smooth"
        else np.ones(width_of((f,)))
        for f in term
    ]
    return np.asarray(1.0 - reduce(np.kron, straight))


def _of_automatic(term: Term) -> list[Array]:
    """A curve may be a line, a smooth bend or a rough one, each with a variance of its own.

    The m-th cosine's variance falls as m^-4 where second differences are noise, and as m^-2 where
    first ones are.
    """
    if len(term) > 1 or not has_spline(term):
        return [pair_weights(term)]
    [curve] = term
    assert isinstance(curve, Spline)
    waves = _waves(curve) - curve.line
    bends = [np.where(waves > 0, waves, np.inf) ** -power for power in (4.0, 2.0)]
    return [each for each in (1.0 * (waves == 0), *bends) if each.any()]


def pair_weights(term: Term) -> Array:
    """Of the columns of a product of factors, or of a term that is no curve."""
    return np.asarray(reduce(np.kron, map(_waves, term)) ** -2.0)


def _waves(factor: Factor) -> Array:
    if isinstance(factor, Category):
        return np.ones(len(factor.levels))
    return np.arange(1.0, factor.width + 1)
