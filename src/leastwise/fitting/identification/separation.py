"""Separation: a combination of columns that predicts some rows perfectly.

Newton's method then walks off along that combination. The rows that it leaves in doubt say
nothing about that direction, so it lies in the null space of their summary. Within that space, a
linear program settles exactly which of the other rows are separated.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import INTERCEPT, Separated
from leastwise.errors import DataError, quoted
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.relations import relation_of
from leastwise.fitting.optimum import Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import cones
from leastwise.numerics.system import Columns, System
from leastwise.passes.batches import Batch

_SEARCH_ROWS = 5000
_SEARCH_TERMS = 20
_ROWS_A_ROUND = 2000  # that join the linear program
_ZERO = 1e-8  # of a combination whose largest standardised weight is 1
EXAMPLES = 5

_Suspects = Callable[[Batch], Array]  # a mask of the rows that may be separated


def find_separation(
    family: Family, sample: Sample, kept: Array, predictor: LinearPredictor
) -> Separation | None:
    """A few passes, at the point where Newton's method has stopped gaining."""
    columns, drops = sample.columns, family.separation is not None and family.separation.drops_rows
    strength = np.abs(predictor.coef * columns.scale)
    typical_eta = family.link.eta(float(columns.mean[-1]))
    if isinstance(matrix := sample.problem, Operator):
        eta = predictor.anchor + matrix.x @ predictor.coef + matrix.offset
        return _in_matrix(matrix, family.at_boundary(eta, matrix.y, typical_eta), strength)
    suspects = _zeros if drops else partial(_certain, family, predictor, typical_eta)
    task = partial(_in_doubt, suspects, predictor.shift, sample.layout.precise or not drops)
    doubtful = sample.rows_for_iterating.reduce_some(task, Moments.merge, "Checking for separation")
    if not doubtful and drops:
        raise DataError(f"{quoted(sample.design.target.name)} is 0 in every training row.")
    if not doubtful:
        return Separation(np.append(True, kept), _fewest(sample, strength), columns.rows, True)
    null, direction = _separating(sample, suspects, _null_space(doubtful, columns, kept))
    if not null.shape[1]:
        return None
    found = _described(sample, null)
    if not drops or found.marker is None:
        return replace(found, marker=None)
    cause = ", ".join(sample.design.sources(found.culprits)) or INTERCEPT
    vanishing = relation_of(cause, -null @ direction, columns.shift, 0.0)
    return replace(found, marker=structs.replace(found.marker, vanishing=vanishing))


def _zeros(batch: Batch) -> Array:
    return np.asarray(batch.y == 0)


def _certain(family: Family, predictor: LinearPredictor, typical_eta: float, batch: Batch) -> Array:
    return family.at_boundary(predictor(batch.x), batch.y, typical_eta)


def _in_doubt(suspects: _Suspects, shift: Array, precise: bool, batch: Batch) -> Moments | None:
    if not len(rows := np.flatnonzero(~suspects(batch))):
        return None
    return summarise(batch.x.take(rows), batch.y[rows], None, np.append(shift, 0.0), precise)


def _null_space(moments: Moments, columns: Columns, kept: Array) -> Array:
    """The combinations of [1, x - shift], one a column, that are zero in all these rows."""
    system = System.of(moments, columns.intercept)
    dependencies = factorise(system, among=kept & system.columns.usable).dependencies
    constant = np.eye(columns.width)[kept & ~system.columns.usable]
    slopes = np.vstack([constant, *dependencies.values()]).T
    slopes = slopes / np.abs(slopes * columns.scale[:, None]).max(axis=0, initial=0.0)
    return np.vstack([-system.columns.offset.hi[:-1] @ slopes, slopes])


def _separating(sample: Sample, suspects: _Suspects, null: Array) -> tuple[Array, Array]:
    """The part of the null space in which every row that is not zero is separated.

    With it comes a direction, in its coordinates, that takes those rows towards their targets.
    Rows that the program's last answer does not separate join it, a pass at a time.
    """
    known, direction = np.zeros((0, null.shape[1])), np.zeros(null.shape[1])
    while null.shape[1]:
        task = partial(_undecided, suspects, sample.columns.shift[:-1], null, direction)
        merge = partial(_worst, direction)
        if not len(fresh := sample.rows_for_iterating.reduce(task, merge, "Separating rows")):
            return (null if len(known) else null[:, :0]), direction
        basis, direction, known = cones.narrowed(np.vstack([known, fresh]))
        null = null @ basis
    return null, direction


def _undecided(
    suspects: _Suspects, shift: Array, null: Array, direction: Array, batch: Batch
) -> Array:
    """Suspects in the null space's coordinates, signed so that separated ones are positive."""
    rows, found = np.flatnonzero(suspects(batch)), np.zeros((0, null.shape[1]))
    for at, x in batch.x.take(rows).runs(null.shape[1]):
        z = (x.dot(null[1:], shift) + null[0]) * np.where(batch.y[rows[at]] > 0, 1, -1)[:, None]
        z[np.abs(z) < _ZERO] = 0.0
        z = z[z.any(axis=1)]
        z /= np.abs(z).max(axis=1, keepdims=True)
        found = _worst(direction, found, z[z @ direction < cones.CLEAR / 2])
    return found


def _worst(direction: Array, left: Array, right: Array) -> Array:
    distinct = np.unique(np.vstack([left, right]).round(12) + 0.0, axis=0)
    return np.asarray(distinct[np.argsort(distinct @ direction, kind="stable")[:_ROWS_A_ROUND]])


def _described(sample: Sample, null: Array) -> Separation:
    """A random mix of the null space is zero only where all of it is, so one marks the rows."""
    columns, shift = sample.columns, sample.columns.shift[:-1]
    null[1:][np.abs(null[1:] * columns.scale[:, None]) < _ZERO / 100] = 0.0
    mix = null @ np.random.default_rng(0).uniform(1, 2, null.shape[1])
    marker = Separated(shift, mix[1:], float(mix[0]), _ZERO)
    task = partial(_marked, marker)
    rows, examples = sample.rows_for_iterating.reduce(task, _merge_marked, "Separated rows")
    sizes = np.abs(null[1:] * columns.scale[:, None]).max(axis=1)
    raw_constant = np.abs(null[0] - shift @ null[1:])
    of_constant = raw_constant > 1e-7 * columns.magnitude[:-1] @ np.abs(null[1:])
    terms = np.append(of_constant.any(), sizes > 1e-7 * sizes.max())
    culprits = np.flatnonzero(terms[1:]).tolist()
    return Separation(terms, culprits, rows, False, examples, marker, null)


_Marked = tuple[int, list[tuple[int, int]]]


def _marked(marker: Separated, batch: Batch) -> _Marked:
    rows = batch.origin[marker.holds(batch.x)]
    return len(rows), [(batch.part, row) for row in rows[:EXAMPLES].tolist()]


def _merge_marked(left: _Marked, right: _Marked) -> _Marked:
    return left[0] + right[0], (left[1] + right[1])[:EXAMPLES]


def _in_matrix(matrix: Operator, certain: Array, strength: Array) -> Separation | None:
    """Without a summary there is no null space, but a term that only certain rows have is one."""
    if not certain.any():
        return None
    every_term = np.append(True, matrix.columns.usable)
    if certain.all():
        return Separation(every_term, _strongest(strength), len(certain), complete=True)
    alone = matrix.columns.usable & (abs(matrix.x).T @ ~certain == 0)
    if not alone.any():
        return Separation(every_term, _strongest(strength), int(certain.sum()), complete=False)
    culprits = np.flatnonzero(alone).tolist()
    mix = np.random.default_rng(0).uniform(1, 2, len(alone)) * alone / matrix.columns.scale
    null = np.append(0.0, mix)[:, None]
    return Separation(np.append(False, alone), culprits, int(certain.sum()), False, null=null)


def _strongest(strength: Array) -> list[int]:
    return [int(term) for term in np.argsort(-strength)[:_SEARCH_TERMS] if strength[term] > 0]


def _some_rows(terms: list[int], step: int, batch: Batch) -> Array:
    rows = np.arange(0, batch.x.rows, step)
    return np.column_stack([batch.x.take(rows).dense()[:, terms], batch.y[rows]])


def _fewest(sample: Sample, strength: Array) -> list[int]:
    """Strike out terms, weakest first, for as long as the rest still separate a sample of rows."""
    columns, terms = sample.columns, _strongest(strength)
    task = partial(_some_rows, terms, 1 + columns.rows // _SEARCH_ROWS)
    table = sample.rows_for_iterating.reduce(task, lambda a, b: np.vstack([a, b]), "Sampling")
    centre = columns.mean[terms] if columns.intercept else 0.0
    x = (table[:, :-1] - centre) / columns.scale[terms]
    signed = np.column_stack([x, np.full(len(x), columns.intercept)]) * (1 - 2 * table[:, -1:])
    used = list(range(len(terms)))
    for weakest in reversed(range(len(terms))):
        rest = [place for place in used if place != weakest]
        if rest and cones.all_positive(-signed[:, [*rest, -1]]):
            used = rest
    return sorted(terms[place] for place in used)
