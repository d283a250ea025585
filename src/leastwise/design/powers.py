"""The map between centred powers, in which polynomials are fitted, and the raw powers reported."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from leastwise.design.design import Design, Number, Term, width_of
from leastwise.design.expression import Expression, evaluate
from leastwise.numerics.arrays import Array, power_of_two
from leastwise.numerics.doubled import Doubled
from leastwise.tables.table import Block


class Polynomial(NamedTuple):
    """The powers of one expression, and the value that they are taken about."""

    positions: list[int]  # of the powers 1, 2, ... among the matrix's columns
    centre: float


def _lone_number(term: Term) -> Number | None:
    return term[0] if len(term) == 1 and isinstance(term[0], Number) else None


def _complete(design: Design) -> dict[Expression, Polynomial]:
    """The expressions whose powers 1, ..., k are all terms, beside an intercept, with k > 1.

    Such powers span the same space about any centre.
    """
    if design.plain_columns is not None or not design.intercept:
        return {}
    found: dict[Expression, dict[int, int]] = {}
    centres: dict[Expression, float] = {}
    position = 0
    for term in design.terms:
        if number := _lone_number(term):
            found.setdefault(number.expression, {})[number.power] = position
            centres[number.expression] = number.centre
        position += width_of(term)
    return {
        expression: Polynomial([at[power] for power in sorted(at)], centres[expression])
        for expression, at in found.items()
        if len(at) == max(at) > 1
    }


def polynomials(design: Design) -> list[Polynomial]:
    """The polynomials that were centred, and so have to be mapped back to raw powers."""
    return [polynomial for polynomial in _complete(design).values() if polynomial.centre]


def has_high_powers(design: Design) -> bool:
    """Whether mapping the centred powers back to raw ones costs several digits of its own."""
    return any(len(each.positions) > 3 for each in polynomials(design))


def centred(design: Design, block: Block) -> Design:
    """The design with each complete polynomial centred near its mean in a block of rows."""
    centres = {}
    for expression in _complete(design):
        values = evaluate(expression, block)
        mean = values.mean()
        grid = power_of_two(values.std()) / 8
        centres[expression] = float(np.round(mean / grid) * grid if np.ptp(values) else values[0])
    if not centres or not np.isfinite(list(centres.values())).all():
        return design
    terms = tuple(
        (replace(number, centre=centres[number.expression]),)
        if (number := _lone_number(term)) and number.expression in centres
        else term
        for term in design.terms
    )
    return replace(design, terms=terms)


def uncentred(design: Design) -> Design:
    """The design in raw powers."""
    terms = tuple(
        (replace(number, centre=0.0),) if (number := _lone_number(term)) else term
        for term in design.terms
    )
    return replace(design, terms=terms)


def to_raw(design: Design, slopes: Doubled, constant: Doubled) -> tuple[Doubled, Doubled]:
    """The slopes and the constant of the same function in raw powers.

    Each polynomial gets a Taylor shift, by repeated use of Horner's rule. The terms run along the
    first axis of `slopes`.
    """
    found = polynomials(design)
    slopes = slopes.copy() if found else slopes
    for positions, centre in found:
        series = [constant, *(slopes[position] for position in positions)]
        for done in range(len(positions)):
            for power in reversed(range(done, len(positions))):
                series[power] = series[power] - series[power + 1] * centre
        constant = series[0]
        for position, value in zip(positions, series[1:], strict=True):
            slopes[position] = value
    return slopes, constant


def raw_spread(design: Design, spread: Array, covariance: Callable[[list[int]], Array]) -> Array:
    """The standard deviation of each column, with centred powers replaced by raw ones.

    It follows from x^k = sum_j C(k, j) c^(k-j) (x - c)^j. `covariance` gives the covariance matrix
    of the centred columns at some positions.
    """
    spread = spread.copy()
    for positions, centre in polynomials(design):
        block = covariance(positions)
        weights = np.ones(1)
        for position in positions:
            weights = np.convolve(weights, [centre, 1.0])
            size = len(weights) - 1
            variance = weights[1:] @ block[:size, :size] @ weights[1:]
            spread[position] = np.sqrt(np.maximum(variance, 0.0))
    return spread


def magnitudes(design: Design, magnitude: Array) -> Array:
    """The size of each column for judging its rounding error, enlarged for centred powers.

    A power of z = x - c inherits the rounding error dx of the uncentred value: d(z^k) = k z^(k-1)
    dx.
    """
    result = magnitude.copy()
    for positions, centre in polynomials(design):
        if (size := magnitude[positions[0]]) > 0:
            result[positions] *= np.arange(1, len(positions) + 1) * (1 + abs(centre) / size)
    return result
