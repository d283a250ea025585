"""The variance components of a model in which every term is shrunk, as in `design.priors`."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Category, Factor, Term, has_spline, width_of
from leastwise.design.splines import Spline
from leastwise.numerics.arrays import Array

_PAIR_DECAY = 1.5  # the power of a wave's frequency by which its variance falls, in an interaction


class Bundle(NamedTuple):
    """Terms that share their variance components."""

    terms: tuple[Term, ...]
    weights: Array  # components by the terms' columns
    is_blend: bool = False

    @classmethod
    def of(cls, term: Term) -> "Bundle":
        """A term with components of its own.

        A curve has up to three: a line, a smooth bend and a rough bend. The variance of the m-th
        cosine falls as m^-4 if the curve's second differences are white noise, and as m^-2 if its
        first differences are. Any other term has one.
        """
        if len(term) > 1 or not has_spline(term):
            return cls((term,), reduce(np.kron, map(weights_in_a_product, term))[None])
        [curve] = term
        assert isinstance(curve, Spline)
        waves = np.arange(1.0, curve.width + 1) - curve.line
        bends = [np.where(waves > 0, waves, np.inf) ** -power for power in (4.0, 2.0)]
        return cls((term,), np.array([each for each in (1.0 * (waves == 0), *bends) if each.any()]))


def weights_in_a_product(factor: Factor) -> Array:
    """The weight of each column of a factor: falling along a spline's waves, and otherwise 1."""
    if isinstance(factor, Category):
        return np.ones(len(factor.levels))
    return np.asarray(np.arange(1.0, width_of((factor,)) + 1) ** -_PAIR_DECAY)


def all_weights(bundles: Sequence[Bundle]) -> Array:
    """The weights of all the components, by the columns of the bundles laid side by side."""
    weights = np.zeros(np.sum([(0, 0), *(each.weights.shape for each in bundles)], axis=0))
    row = column = 0
    for each in bundles:
        height, width = each.weights.shape
        weights[row : row + height, column : column + width] = each.weights
        row += height
        column += width
    return weights
