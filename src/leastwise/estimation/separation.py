"""Separation: a combination of columns that predicts some rows perfectly.

Newton's method then walks off along that combination. The rows that it leaves in doubt say
nothing about that direction, so their summary has a null space, and that is the proof.
"""

from functools import partial

import numpy as np

from leastwise.estimation.estimate import LinearPredictor
from leastwise.estimation.model_matrix import Sample
from leastwise.estimation.optimum import Separation
from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import factorise
from leastwise.numerics.moments import Moments, summarise
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.solvers.solution import involved

_SEARCH_ROWS = 5000
_SEARCH_TERMS = 20


def _in_doubt(
    family: Family, predictor: LinearPredictor, typical_eta: float, batch: Batch
) -> list[Moments]:
    rows = np.flatnonzero(~family.at_boundary(predictor(batch.x), batch.y, typical_eta))
    if not len(rows):
        return []
    shift = np.append(predictor.shift, 0.0)
    return [summarise(batch.x.take(rows), batch.y[rows], None, shift, precise=True)]


def _merge(left: list[Moments], right: list[Moments]) -> list[Moments]:
    return [left[0].merge(right[0])] if left and right else left + right


def find_separation(
    family: Family, sample: Sample, kept: Array, predictor: LinearPredictor
) -> Separation | None:
    """One pass over the rows, at the point where Newton's method has stopped gaining."""
    columns = sample.columns
    strength = np.abs(predictor.coef * columns.scale)
    typical_eta = family.link.eta(float(columns.mean[-1]))
    if isinstance(matrix := sample.problem, Operator):
        eta = predictor.anchor + matrix.x @ predictor.coef
        return _in_matrix(matrix, family.at_boundary(eta, matrix.y, typical_eta), strength)
    task = partial(_in_doubt, family, predictor, typical_eta)
    doubtful = sample.rows_for_iterating.reduce(task, _merge, "Checking for separation")
    if not doubtful:
        return Separation(np.append(True, kept), _fewest(sample, strength), columns.rows, True)
    system = System.of(doubtful[0], columns.intercept)
    factor = factorise(system, among=kept & system.columns.usable)
    directions = list(factor.dependencies.values())
    for term in np.flatnonzero(kept & ~system.columns.usable):
        directions.append((np.arange(columns.width) == term) * 1.0)
    terms = np.zeros(columns.width + 1, bool)
    for direction in directions:
        terms[1:][involved(direction * columns.scale)] = True
        constant = abs(direction @ system.columns.mean[:-1])
        terms[0] |= constant > 1e-7 * np.abs(direction) @ columns.magnitude[:-1]
    culprits = np.flatnonzero(terms[1:]).tolist()
    certain = columns.rows - doubtful[0].rows
    return Separation(terms, culprits, certain, False) if directions else None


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
    return Separation(np.append(False, alone), culprits, int(certain.sum()), complete=False)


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
        if rest and _separates(signed[:, [*rest, -1]]):
            used = rest
    return sorted(terms[place] for place in used)


def _separates(signed: Array) -> bool:
    """Whether some w has signed @ w <= -1 in every row."""
    from scipy.optimize import linprog

    rows, width = signed.shape
    found = linprog(np.zeros(width), A_ub=signed, b_ub=-np.ones(rows), bounds=(None, None))
    return bool(found.status == 0)
