"""The prior variances of the coefficients that are shrunk, up to factors that REML estimates.

Each row of weights stands for one unknown variance component. A coefficient's prior variance is the
weighted sum of the components. A coefficient with no weight in any row is not shrunk.
"""

from functools import reduce

import numpy as np

from leastwise.design.design import Design, Term, width_of
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array


def is_smooth(term: Term) -> bool:
    """Whether a term has a spline whose smoothness the data chooses."""
    return any(isinstance(f, Spline) and f.shape == "smooth" for f in term)


def variance_weights(design: Design) -> Array:
    """The weights of the smooth terms' variance components, by the columns of the matrix."""
    if not design.has_splines:
        return np.zeros(0)
    rows = []
    for term, span in design.spans:
        if is_smooth(term):
            rows.append(np.zeros(len(design.names)))
            rows[-1][span] = _of_smooth(term)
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
