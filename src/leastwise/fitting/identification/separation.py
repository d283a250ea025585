"""The search for separation: a direction of the coefficients that predicts some rows perfectly.

Newton's method then walks off along that direction. The search is the same for every model:

1. A row's *margin* is a sum of its linear predictors that fits the row better as it grows. The
   suspects are the margins that are already so large that they have next to no loss left.
2. The reduction gives the directions that change no other margin.
3. A linear program keeps those of the directions that make suspects grow, and none shrink. With
   absorbed effects the directions are too many to list, so only that of the last steps is tried.
4. A pass counts the rows that those directions move.

Only this proof ever drops a row or withholds a test. See Albert and Anderson (1984), "On the
existence of maximum likelihood estimates in logistic regression models", and Correia, Guimaraes
and Zylkin (2019), "Verifying the existence of maximum likelihood estimates for generalized linear
models".
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.design.design import INTERCEPT, Separated
from leastwise.design.effects import MARKED, Combination
from leastwise.errors import DataError, quoted
from leastwise.families import Family
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.relations import relation_of
from leastwise.fitting.optimum import Separation
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.operator import Operator
from leastwise.numerics.solvers import cones
from leastwise.numerics.solvers.solution import Box
from leastwise.passes.batches import Batch

EXAMPLES = 5
_SEARCH_ROWS = 5000
_SEARCH_TERMS = 20
_ROWS_A_ROUND = 2000  # that join the linear program
_MOVED = 1.5  # in three steps. A separated row moves by about 1 in each, or more.
_MOST_TRIES = 5


@dataclass(frozen=True)
class Directions:
    """Some changes of the coefficients, each of which changes eta by about 1."""

    shift: Array
    weights: Array  # equations x [1, x - shift] x directions
    tolerance: float  # a smaller change of a margin is rounding
    effects: Array | None = None  # absorbed levels x directions
    guess: Array | None = None  # a combination of them that probably separates
    every: bool = False  # whether they are all the directions that there are

    @classmethod
    def in_null_space(cls, gram: Array, to_terms: Array, move: LinearPredictor) -> Directions:
        """The directions that a Gram matrix of several equations, of about unit size, cannot see.

        `to_terms` takes its coordinates to [1, x - shift]: for each equation, or for any one.
        """
        values, vectors = np.linalg.eigh(gram)
        null = vectors[:, values < 1e-11]
        moved = np.vstack([move.anchor, move.coef]).T
        if to_terms.ndim == 2:
            weights = to_terms @ null.reshape(len(moved), to_terms.shape[1], -1)
            coordinates = np.linalg.lstsq(to_terms, moved.T)[0].T.ravel()
        else:
            weights = to_terms @ null
            coordinates = np.linalg.lstsq(np.vstack(list(to_terms)), moved.ravel())[0]
        every = bool(values[-1] < 1e-11)
        return cls(move.shift, weights, 1e-6, guess=coordinates @ null, every=every)

    @property
    def count(self) -> int:
        return int(self.weights.shape[2])

    def changes(self, x: Matrix) -> Array:
        """The change of each row's eta, as rows x equations x directions."""
        each = [x.dot(weights[1:], self.shift) + weights[0] for weights in self.weights]
        if self.effects is not None and x.members is not None:
            each[0] += x.members.total(self.effects)
        return np.stack(each, axis=1)

    def combined(self, basis: Array) -> Directions:
        """The directions that the columns of `basis` make of these."""
        return replace(self, weights=self.weights @ basis, guess=None)


@dataclass(frozen=True)
class Suspects:
    """A function that gives a batch's mask of suspect margins, as rows x margins."""

    family: Family
    now: LinearPredictor
    typical_eta: float
    takes_every_end: bool  # whether every row at an end of the target's range is suspect
    move: LinearPredictor | None  # a row that this moves far towards its end is suspect too
    cleared_by: tuple[Directions, ...] = ()  # a row that one of these moves away from it is not

    @classmethod
    def of(
        cls, family: Family, sample: Sample, now: LinearPredictor, move: LinearPredictor | None
    ) -> Suspects:
        """The suspects at a point. Where only zeros can be separated, they are all the zeros."""
        drops_rows = family.separation is not None and family.separation.drops_rows
        typical_eta = family.link.eta(float(sample.columns.mean[-1]))
        return cls(family, now, typical_eta, drops_rows and move is None, move)

    def __call__(self, batch: Batch) -> Array:
        family = self.family
        if self.takes_every_end:
            return np.asarray(family.ends(batch.y) != 0)[:, None]
        mask = family.at_boundary(self.now(batch.x), batch.y, self.typical_eta)
        if self.move is not None:
            mask |= family.ends(batch.y) * self.move(replace(batch.x, offset=None)) > _MOVED
        mask = mask.reshape(batch.x.rows, -1)
        for each in self.cleared_by:
            mask &= self.margins(each, batch)[:, :, 0] > -each.tolerance
        return mask

    def margins(self, directions: Directions, batch: Batch) -> Array:
        """The change of each margin, as rows x margins x directions."""
        return self.family.margins(directions.changes(batch.x), batch.y)


def find_separation(
    sample: Sample,
    suspects: Suspects,
    unseen: Callable[[Suspects], Directions | None],
    free: Array,
    bounds: Box | None,
) -> Separation | None:
    """The separation at the point where Newton's method has stopped gaining, from a few passes.

    `free` masks the terms that nothing holds back, and `unseen` is `Reduction.unseen`.
    """
    if isinstance(matrix := sample.problem, Operator):
        return _in_matrix(matrix, suspects)
    if suspects.move is not None:
        return _along_move(sample, suspects, unseen, bounds)
    directions = unseen(suspects)
    if directions is None and suspects.takes_every_end:
        raise DataError(f"{quoted(sample.design.target.name)} is 0 in every training row.")
    if directions is None:
        culprits = _fewest(sample, np.abs(suspects.now.coef * sample.columns.scale))
        return Separation(np.append(True, free), culprits, sample.columns.rows, complete=True)
    if directions.every:
        return _described(sample, suspects, directions, None)
    directions, inside = _separating(sample, suspects, directions, bounds)
    return _described(sample, suspects, directions, inside) if directions.count else None


def _separating(
    sample: Sample, suspects: Suspects, directions: Directions, bounds: Box | None
) -> tuple[Directions, Array]:
    """The directions in which every margin that changes at all is separated, and one that does it.

    Margins that the linear program's last answer does not separate join it, a pass at a time.
    """
    known = np.zeros((0, directions.count))
    inside = np.zeros(directions.count) if directions.guess is None else directions.guess
    while directions.count:
        task = partial(_undecided, suspects, directions, inside)
        fresh = sample.rows_for_iterating.reduce(task, partial(_worst, inside), "Separating rows")
        held = _not_positive(_bound_margins(directions, bounds, sample), directions, inside)
        if not len(fresh) and not len(held):
            break
        basis, inside, known = cones.narrowed(np.vstack([known, fresh, held]))
        directions = directions.combined(basis)
    return directions, inside


def _bound_margins(directions: Directions, bounds: Box | None, sample: Sample) -> Array:
    """For each finite bound, how far each direction takes its coefficient away from it."""
    if bounds is None:
        return np.zeros((0, directions.count))
    weights = directions.weights[0]
    intercept = weights[0] - directions.shift @ weights[1:]
    changes = np.vstack([intercept, weights[1:] * sample.columns.scale[:, None]])
    has_lower = np.isfinite(np.append(bounds.intercept[0], bounds.lower))
    has_upper = np.isfinite(np.append(bounds.intercept[1], bounds.upper))
    return np.vstack([changes[has_lower], -changes[has_upper]])


def _undecided(suspects: Suspects, directions: Directions, inside: Array, batch: Batch) -> Array:
    """The worst of the suspect margins that the directions change and `inside` does not raise."""
    mask = suspects(batch)
    rows = np.flatnonzero(mask.any(axis=1))
    found = np.zeros((0, directions.count))
    for at, x in batch.x.take(rows).runs(directions.count * mask.shape[1]):
        margins = suspects.family.margins(directions.changes(x), batch.y[rows[at]])
        found = _worst(inside, found, _not_positive(margins[mask[rows[at]]], directions, inside))
    return found


def _not_positive(margins: Array, directions: Directions, inside: Array) -> Array:
    margins = np.where(np.abs(margins) < directions.tolerance, 0.0, margins)
    margins = margins[margins.any(axis=1)]
    margins /= np.abs(margins).max(axis=1, keepdims=True)
    return np.asarray(margins[margins @ inside < cones.CLEAR / 2])


def _worst(inside: Array, left: Array, right: Array) -> Array:
    distinct = np.unique(np.vstack([left, right]).round(12) + 0.0, axis=0)
    return np.asarray(distinct[np.argsort(distinct @ inside, kind="stable")[:_ROWS_A_ROUND]])


def _along_move(
    sample: Sample,
    suspects: Suspects,
    unseen: Callable[[Suspects], Directions | None],
    bounds: Box | None,
) -> Separation | None:
    """The separation along one proposed direction. Rows that it takes the wrong way are cleared."""
    rows = sample.rows_for_iterating
    for _ in range(_MOST_TRIES):
        direction = unseen(suspects)
        if direction is None or direction.effects is None:
            return None
        marked, wrong, stray = rows.sum(partial(_check, suspects, direction), "Separating rows")
        breaks_bounds = np.any(_bound_margins(direction, bounds, sample) < -direction.tolerance)
        if stray or breaks_bounds or not marked:
            return None
        if not wrong:
            slopes = direction.weights[0, 1:, 0]
            combination = Combination(direction.shift, slopes, direction.effects[:, 0])
            terms = np.append(False, np.abs(slopes * sample.columns.scale) > direction.tolerance)
            culprits = np.flatnonzero(terms[1:]).tolist()
            complete = marked == sample.columns.rows
            return Separation(terms, culprits, int(marked), complete, combination=combination)
        suspects = replace(suspects, cleared_by=(*suspects.cleared_by, direction))
    return None


def _check(suspects: Suspects, direction: Directions, batch: Batch) -> Array:
    """The margins that a direction raises, the suspects it lowers, and the others it moves."""
    margins = suspects.margins(direction, batch)[:, 0, 0]
    suspect = suspects(batch)[:, 0]
    lowered = suspect & (margins < -direction.tolerance)
    stray = ~suspect & (np.abs(margins) > direction.tolerance)
    return np.asarray(np.count_nonzero([margins > MARKED, lowered, stray], axis=1))


def _described(
    sample: Sample, suspects: Suspects, directions: Directions, inside: Array | None
) -> Separation | None:
    """The terms and rows of some directions. A random mix of them is zero only where all are."""
    columns = sample.columns
    shift = directions.shift
    tolerance = directions.tolerance
    weights = directions.weights.copy()
    weights[:, 1:][np.abs(weights[:, 1:] * columns.scale[:, None]) < tolerance / 100] = 0.0
    directions = replace(directions, weights=weights)
    mix = directions.combined(np.random.default_rng(0).uniform(1, 2, (directions.count, 1)))
    task = partial(_marked, suspects, mix)
    rows, examples = sample.rows_for_iterating.reduce(task, _merge_marked, "Separated rows")
    if not rows:
        return None
    slopes = weights[:, 1:]
    sizes = np.abs(slopes * columns.scale[:, None]).max(axis=2)
    raw_constants = np.abs(weights[:, 0] - shift @ slopes)
    rounding = 1e-7 * columns.magnitude[:-1] @ np.abs(slopes) + tolerance / 100
    least = max(1e-7, tolerance) * sizes.max(initial=0.0)
    terms = np.column_stack([(raw_constants > rounding).any(axis=1), sizes > least])
    culprits = np.flatnonzero(terms[:, 1:].any(axis=0)).tolist()
    null = np.hstack(list(weights))
    if suspects.family.by_class:
        return Separation(terms, culprits, rows, directions.every, null=null)
    found = Separation(terms[0], culprits, rows, False, examples, null=null)
    if not suspects.takes_every_end or inside is None:
        return found
    cause = ", ".join(sample.design.sources(culprits)) or INTERCEPT
    vanishing = relation_of(cause, -null @ inside, columns.shift, 0.0)
    [marks] = mix.weights[0].T
    marker = Separated(shift, marks[1:], float(marks[0]), tolerance, vanishing)
    return replace(found, marker=marker)


_Marked = tuple[int, tuple[tuple[int, int], ...]]


def _marked(suspects: Suspects, mix: Directions, batch: Batch) -> _Marked:
    rows = batch.origin[np.abs(suspects.margins(mix, batch)).max(axis=(1, 2)) > mix.tolerance]
    return len(rows), tuple((batch.part, row) for row in rows[:EXAMPLES].tolist())


def _merge_marked(left: _Marked, right: _Marked) -> _Marked:
    return left[0] + right[0], (left[1] + right[1])[:EXAMPLES]


def _in_matrix(matrix: Operator, suspects: Suspects) -> Separation | None:
    """The separation of a wide model, which has no Gram matrix and so no known null space.

    A term that only suspect rows have is one direction of it.
    """
    now = suspects.now
    eta = now.anchor + matrix.x @ now.coef + matrix.offset
    certain = suspects.family.at_boundary(eta, matrix.y, suspects.typical_eta)
    if not certain.any():
        return None
    strongest = _strongest(np.abs(now.coef * matrix.columns.scale))
    every_term = np.append(True, matrix.columns.usable)
    alone = matrix.columns.usable & (abs(matrix.x).T @ ~certain == 0)
    if certain.all() or not alone.any():
        return Separation(every_term, strongest, int(certain.sum()), bool(certain.all()))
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
    """A few terms that separate a sample of rows completely. The weakest are struck out first."""
    columns = sample.columns
    terms = _strongest(strength)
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
