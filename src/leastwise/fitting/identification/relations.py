"""The linear relations that hold in the training rows, saved so that prediction can check new rows.

If X v = 0 over the training rows, then coef + t v fits them equally well for every t. So a new row
x has a unique prediction only if x'v = 0 for every such v (Searle, Linear Models, section 5.4).

Each v is divided by its tolerance. The vectors v that belong to one term are then added with random
weights. That leaves one relation, which almost surely holds only where all of them do.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.design import INTERCEPT, Design, name_of
from leastwise.design.relations import Relation
from leastwise.fitting.optimum import Absorption, Optimum, Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import underdetermined
from leastwise.numerics.arrays import EPSILON, Array
from leastwise.numerics.blas import scipy_module
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import least_squares
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.numerics.system import Columns

# A new row may break a relation by this share of the column's spread, which moves no prediction
# noticeably. It may do so by up to `_LARGEST_SHARE` if rounding to six digits could be the cause.
_HARMLESS_SHARE = 1e-3
_LARGEST_SHARE = 0.05
_WRITTEN_ROUNDING = 5e-6
_NEGLIGIBLE = 1e-10  # a smaller share of a combination's largest standardised weight is dropped
_SEPARATED = 1e-6  # the tolerance of a combination whose largest standardised weight is 1
_MOST_NAMES = 20  # any further terms share one relation


class _Zero(NamedTuple):
    """A combination of columns that is zero in the training rows, divided by its tolerance."""

    name: str
    positions: Array
    weights: Array
    constant: float  # its value at x = shift
    level_values: Array | None = None


def relation_of(name: str, combination: Array, shift: Array, tolerance: float) -> Relation:
    """The relation that a combination of [1, x - shift] is zero."""
    positions = np.flatnonzero(combination[1:])
    return Relation(
        name,
        tuple(positions.tolist()),
        combination[1:][positions],
        shift[positions],
        float(combination[0]),
        tolerance,
    )


def may_have_relations(sample: Sample, optimum: Optimum) -> bool:
    """Whether a fit has constant or redundant terms, separated rows, or no Gram matrix to tell."""
    is_plain = not (optimum.solution.dependencies or optimum.separation or optimum.left_out)
    return sample.layout.wide or not (is_plain and sample.columns.usable.all())


def with_relations(sample: Sample, optimum: Optimum, penalty: Penalty) -> Design:
    """The design of an unpenalised fit, with the relations that a new row must satisfy."""
    zeros = _among_terms(sample, optimum.solution)
    if isinstance(matrix := sample.problem, Operator) and underdetermined(sample.columns):
        zeros += _beyond_rows(sample, matrix, penalty)
    separation = optimum.separation or optimum.left_out
    unbounded = () if separation is None else _unbounded(sample, separation)
    return sample.design.alike(relations=_mixed(sample, zeros), unbounded=unbounded)


def relations_beside_effects(
    sample: Sample, solution: Solution, absorption: Absorption, shares: Array
) -> tuple[Relation, ...]:
    """The relations among terms, and those of the terms that the absorbed effects explain.

    `shares` has a row for each level: the least-squares fit of each shifted term on the levels.
    """
    columns = sample.columns
    zeros = _among_terms(sample, solution)
    for term in absorption.explained:
        weights = absorption.partners.get(term, 1.0 * (np.arange(columns.width) == term))
        zero = _zero(sample, term, weights[: columns.width])
        level_values = -shares[:, zero.positions] @ zero.weights
        zeros.append(zero._replace(constant=0.0, level_values=level_values))
    return _mixed(sample, zeros)


def _among_terms(sample: Sample, solution: Solution) -> list[_Zero]:
    """A vanishing combination for each term that is constant, or that earlier ones explain."""
    columns = sample.columns
    zeros = []
    for term in np.flatnonzero(~columns.usable).tolist():
        value = float(columns.mean[term])
        # Whole numbers, such as years and times, are not written rounded.
        share = 256 * EPSILON if value.is_integer() else _WRITTEN_ROUNDING
        weight = 1 / max(share * abs(value), 1e-12)
        constant = -weight * float(columns.offset.hi[term])
        zeros.append(_Zero(_name(sample, term), np.array([term]), np.array([weight]), constant))
    return zeros + [_zero(sample, *each) for each in solution.dependencies.items()]


def _beyond_rows(sample: Sample, matrix: Operator, penalty: Penalty) -> list[_Zero]:
    """A random vanishing combination for a wide matrix, whose Gram matrix is never formed.

    It is a vector v of random slopes, less the least-squares fit of X v on X. The list is empty if
    that fit is too inexact.
    """
    columns = matrix.columns
    slopes = np.random.default_rng(0).normal(size=columns.width) * columns.usable / columns.scale
    echo = replace(matrix, y=matrix.x @ slopes + matrix.shift[-1])
    found = least_squares.solve(echo, Penalty(penalty.scale))
    weights = slopes - found.coef.hi
    # An inexact solve would leave a combination that even the training rows break.
    zero = _zero(sample, int(np.argmax(np.abs(weights * columns.scale))), weights)
    sums = matrix.x[:, zero.positions] @ zero.weights + zero.constant
    return [zero] if np.abs(sums).max() < 0.1 else []


def _zero(sample: Sample, term: int, weights: Array) -> _Zero:
    """The vanishing combination with these weights, in which the other terms explain `term`."""
    columns = sample.columns
    sizes = np.abs(weights * columns.scale)
    positions = np.flatnonzero(sizes > _NEGLIGIBLE * sizes.max())
    magnitude = np.abs(weights[positions]) @ columns.magnitude[positions]
    tolerance = max(
        _HARMLESS_SHARE * sizes[term],
        min(_WRITTEN_ROUNDING * magnitude, _LARGEST_SHARE * sizes[term]),
        256 * EPSILON * magnitude,
    )
    weights = weights[positions] / tolerance
    constant = -float(weights @ columns.offset.hi[positions])
    return _Zero(_name(sample, term), positions, weights, constant)


def _name(sample: Sample, term: int) -> str:
    return name_of(sample.design.column_terms[term])


def _mixed(sample: Sample, zeros: list[_Zero]) -> tuple[Relation, ...]:
    """One relation for each term's name: a random sum of that term's vanishing combinations.

    The random weights have length 1, so a sum of independent rounding errors keeps a tolerance of
    1.
    """
    names = list(dict.fromkeys(zero.name for zero in zeros))
    groups: dict[str, list[_Zero]] = {}
    for zero in zeros:
        name = zero.name if zero.name in names[:_MOST_NAMES] else f"{names[_MOST_NAMES]} or later"
        groups.setdefault(name, []).append(zero)
    relations = []
    for seed, (name, group) in enumerate(groups.items()):
        random = np.random.default_rng(seed)
        factors = random.uniform(1, 2, len(group)) * random.choice([-1, 1], len(group))
        factors /= np.linalg.norm(factors)
        combination = np.zeros(sample.columns.width + 1)
        level_values = None
        for factor, zero in zip(factors, group, strict=True):
            combination[0] += factor * zero.constant
            combination[1 + zero.positions] += factor * zero.weights
            if zero.level_values is not None:
                level_values = factor * zero.level_values + (
                    0.0 if level_values is None else level_values
                )
        relation = relation_of(name, combination, sample.columns.shift, 1.0)
        relations.append(structs.replace(relation, level_values=level_values))
    return tuple(relations)


def _unbounded(sample: Sample, separation: Separation) -> tuple[Relation, ...]:
    """A relation for each set of columns that separates, which only the separated rows break."""
    design = sample.design
    columns = sample.columns
    if separation.complete or separation.null is None:
        always = np.append(1.0, np.zeros(columns.width))
        return (relation_of(_cause(design, separation.culprits), always, columns.shift, 0.0),)
    random = np.random.default_rng(0)
    mixes: dict[str, Array] = {}
    for combination in _sparse_basis(separation.null, columns).T:
        name = _cause(design, np.flatnonzero(combination[1:]).tolist())
        if name not in mixes and len(mixes) >= _MOST_NAMES:
            name = _cause(design, separation.culprits)
        mixes[name] = mixes.get(name, 0.0) + random.uniform(1, 2) * combination
    return tuple(relation_of(name, mix, columns.shift, _SEPARATED) for name, mix in mixes.items())


def _sparse_basis(null: Array, columns: Columns) -> Array:
    """A basis of the span of `null` in reduced echelon form, so that each vector has few terms."""
    linalg = scipy_module("linalg")

    units = np.append(1.0, columns.scale)[:, None]
    standardised = null * units
    _, upper, order = linalg.qr(standardised.T, mode="economic", pivoting=True)
    pivots = np.abs(np.diag(upper))
    rank = int(np.sum(pivots > _SEPARATED * pivots[0]))
    basis = np.zeros((len(null), rank))
    basis[order] = linalg.solve_triangular(upper[:rank, :rank], upper[:rank]).T
    basis[np.abs(basis) < _SEPARATED / 100] = 0.0
    return np.asarray(basis / units)


def _cause(design: Design, terms: list[int]) -> str:
    """The names of the columns behind these terms, or of the interaction that has them all."""
    sources = design.sources(terms)
    if len(sources) > 1 and any(len(design.sources([term])) == len(sources) for term in terms):
        return ":".join(sources)
    return ", ".join(sources[:_MOST_NAMES]) or INTERCEPT
