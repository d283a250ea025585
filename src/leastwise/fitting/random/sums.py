"""The pass of a mixed model, which sums the rows by level and by each pair of levels.

Least squares has been fitted already. Its residual stands in for y, and F is the fixed terms made
orthonormal. Each block of a factor's columns is made orthonormal too. None of this changes the
model, and all of it keeps the digits that float64 sums would lose.
"""

from __future__ import annotations

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.design.design import Design, RandomEffects
from leastwise.design.encode import random_columns
from leastwise.errors import DataError, listing
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.levels import sum_by_level
from leastwise.numerics.solvers.mixed.bins import Pair
from leastwise.numerics.solvers.mixed.elimination import Equations, Factor
from leastwise.passes.batches import Batch
from leastwise.passes.level_sums import Cells, LevelSums


class Summed(NamedTuple):
    """The equations, and for each factor its columns' basis T and their sums by level.

    The equations have the columns z @ T, so their effects u are the effects T @ u of z.
    """

    equations: Equations
    bases: list[Array]
    totals: list[Array]  # of z @ T, under the weights: q x levels


class _Sums(NamedTuple):
    by_level: list[LevelSums]  # of each column of z, times [1, x - shift, residual, z]
    by_cell: list[Cells]
    squares: float  # of the residual

    def merge(self, other: _Sums) -> _Sums:
        return _Sums(
            list(map(LevelSums.merge, self.by_level, other.by_level)),
            list(map(Cells.merge, self.by_cell, other.by_cell)),
            self.squares + other.squares,
        )


def summed(sample: Sample, plain: LinearPredictor, basis: Array) -> Summed:
    """The sums of one pass. `plain` is the least-squares fit, and F = [1, x - shift] @ basis."""
    rows = sample.rows
    design = sample.design
    first = rows.first()
    assert first is not None
    centrings = [
        _centring(each, random_columns(design, each, first.block)) for each in design.random
    ]
    found = rows.reduce(partial(_sum, design, plain, centrings), _Sums.merge, "Summing by level")
    width = len(basis)
    factors = []
    turns = []
    totals = []
    for random, by_level in zip(design.random, found.by_level, strict=True):
        sums = by_level.whole().T.reshape(random.width, -1, by_level.count)
        turn = _whitening(random, sums[:, width + 1 :].sum(axis=2) / sample.columns.rows)
        sums = np.tensordot(turn.T, sums, 1)
        fixed = np.concatenate([basis.T @ sums[:, :width], sums[:, width : width + 1]], axis=1)
        factors.append(Factor(turn.T @ sums[:, width + 1 :], fixed, random.spans))
        turns.append(turn)
        totals.append(sums[:, 0])
    pairs = []
    for (k, j), cells in zip(combinations(range(len(turns)), 2), found.by_cell, strict=True):
        levels, sums = cells.joined().listed()
        blocks = sums.reshape(-1, len(turns[k]), len(turns[j]))
        pairs.append(Pair((k, j), levels, turns[k].T @ blocks @ turns[j]))
    gram = np.diag(np.append(np.ones(basis.shape[1]), found.squares))
    bases = [centring @ turn for centring, turn in zip(centrings, turns, strict=True)]
    return Summed(Equations(factors, pairs, gram), bases, totals)


def _centring(random: RandomEffects, z: Array) -> Array:
    """The matrix T for which z @ T has about the means taken off each block with an intercept."""
    centring = np.eye(random.width)
    for at in random.spans:
        if random.is_intercept[at.start]:
            centring[at.start, at.start + 1 : at.stop] = -z[:, at.start + 1 : at.stop].mean(axis=0)
    return centring


def _whitening(random: RandomEffects, squares: Array) -> Array:
    """The matrix that makes each block's columns orthonormal, from their mean products."""
    turn = np.zeros_like(squares)
    for at in random.spans:
        block = squares[at, at]
        sizes = np.sqrt(block.diagonal())
        if not sizes.all() or np.linalg.eigvalsh(block / np.outer(sizes, sizes))[0] < 1e-12:
            raise DataError(
                f"The random effects of {random.group.name} are for {listing(random.names[at])}, "
                "and one of those is constant or repeats the others. Leave it out."
            )
        turn[at, at] = np.linalg.inv(np.linalg.cholesky(block)).T
    return turn


def _sum(design: Design, plain: LinearPredictor, centrings: list[Array], batch: Batch) -> _Sums:
    x = batch.x
    residual = batch.y - plain.anchor - x.dot(plain.coef, plain.shift)
    columns = [
        random_columns(design, each, batch.block) @ centring
        for each, centring in zip(design.random, centrings, strict=True)
    ]
    members = [each.group.members(batch.block) for each in design.random]
    weighted = [z.T if batch.weights is None else z.T * batch.weights for z in columns]
    fixed = [np.ones((x.rows, 1)), x.dense() - plain.shift, residual[:, None]]
    by_level = []
    for random, z, left, (codes, levels) in zip(
        design.random, columns, weighted, members, strict=True
    ):
        values = np.empty((x.rows, x.width + 2 + random.width))
        np.concatenate([*fixed, z], axis=1, out=values)
        sums = np.hstack([sum_by_level(codes, len(levels), values, each) for each in left])
        by_level.append(LevelSums(len(random.group.levels), [(levels, sums)]))
    by_cell = []
    for k, j in combinations(range(len(columns)), 2):
        cells = np.array([members[k].numbers()[:, 0], members[j].numbers()[:, 0]])
        products = weighted[k].T[:, :, None] * columns[j][:, None, :]
        by_cell.append(Cells([cells], [products.reshape(x.rows, -1)]))
    return _Sums(by_level, by_cell, float(np.square(residual) @ batch.weights_or_ones))
