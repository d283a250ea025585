"""Blends: many small interactions among the strongest columns, which share one prior variance.

Real tables often have interactions of which none stands out, but which together are worth fitting.
A blend takes products of two or three columns in few enough pieces to afford many. Each product's
prior variance grows with the main effects of its columns, which is the principle of heredity
(Chipman, 1996, "Bayesian variable selection with related predictors").

A number enters as `bend(x)`, its two slowest waves, or as `shape(x)`, its fitted curve. Products of
fitted curves are Tukey's (1949) one degree of freedom for non-additivity.
"""

import math
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Category, Factor, Term
from leastwise.design.splines import Spline
from leastwise.fitting.selection.automatic.priors import Bundle, weights_in_a_product
from leastwise.fitting.selection.automatic.terms import Partner, fewer
from leastwise.numerics.arrays import Array

_MOST_PARTNERS = 12
_SHAPE_KNOTS = 12
_LEAST_STRENGTH = 1e-4  # added to each column's share of the strongest one's variance
_DECIMALS = 4  # of a height, which keeps a model's file and its SQL short


class _Recipe(NamedTuple):
    columns: int  # of the table, in each product
    by_shape: bool
    widest: int  # the most columns of the matrix for one product
    in_all: int  # and for all of them


_RECIPES = (
    _Recipe(columns=2, by_shape=False, widest=16, in_all=160),
    _Recipe(columns=3, by_shape=True, widest=8, in_all=80),
    _Recipe(columns=3, by_shape=False, widest=16, in_all=120),
)


class MainEffect(NamedTuple):
    """A column's part in the additive fit."""

    partner: Partner
    coef: Array
    variance: float


def blends_of(effects: list[MainEffect]) -> list[Bundle]:
    """The blends that can be made of these main effects, which come strongest first."""
    effects = [each for each in effects[:_MOST_PARTNERS] if each.variance > 0]
    made = (_blend(recipe, effects) for recipe in _RECIPES)
    return [each for each in made if each is not None]


def _blend(recipe: _Recipe, effects: list[MainEffect]) -> Bundle | None:
    """The products of the strongest columns that a recipe has room for. None if there is none."""
    pieces = []
    for effect in effects:
        factor, weights = _piece(effect, recipe.by_shape)
        strength = effect.variance / effects[0].variance + _LEAST_STRENGTH
        pieces.append((factor, weights * math.sqrt(strength), strength))
    products = combinations(pieces, recipe.columns)
    terms: list[Term] = []
    priors: list[Array] = []
    room = recipe.in_all
    for product in sorted(products, key=lambda each: -math.prod(piece[2] for piece in each)):
        factors, by_factor, _ = zip(*product, strict=True)
        width = math.prod(map(len, by_factor))
        # Categories alone are left to the search for pairs, whose terms they would repeat.
        if width > recipe.widest or all(isinstance(each, Category) for each in factors):
            continue
        if (room := room - width) < 0:
            break
        terms.append(factors)
        priors.append(reduce(np.kron, by_factor))
    return Bundle(tuple(terms), np.concatenate(priors)[None], is_blend=True) if terms else None


def _piece(effect: MainEffect, by_shape: bool) -> tuple[Factor, Array]:
    """A column's factor in a product, and weights that give it a prior variance of about 1."""
    partner = effect.partner
    main = partner.main
    if isinstance(main, Category):
        shares = partner.shares[1:] if len(main.levels) == 2 else partner.shares
        levels = Category(main.column, main.levels[-len(shares) :])
        return levels, np.ones(len(shares)) / max(shares @ (1 - shares), 1e-12)
    if by_shape:
        at = fewer(len(main.knots), _SHAPE_KNOTS)
        knots = tuple(np.array(main.knots)[at].tolist())
        heights = (main.heights @ effect.coef)[at, None]
    else:
        assert isinstance(partner.factor, Spline)
        knots = partner.factor.knots
        heights = partner.factor.heights[:, :2]
    values = np.array([np.interp(partner.values, knots, each) for each in heights.T])
    mean = values @ partner.shares
    spread = math.sqrt(np.square(values.T - mean).sum(axis=1) @ partner.shares) or 1.0
    bends = tuple(map(tuple, np.round((heights - mean) / spread, _DECIMALS).T.tolist()))
    name = f"{'shape' if by_shape else 'bend'}({partner.name})"
    spline = Spline(name, main.expression, "broken", knots, bends, line=False)
    return spline, weights_in_a_product(spline)
