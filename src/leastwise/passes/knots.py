"""The knots of a formula's splines, placed at quantiles of the training rows.

The quantiles are found in bounded memory. They depend on the values alone, and not on how the table
is cut into parts.
"""

from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import Expression, evaluate
from leastwise.design.parsing.atoms import Atom
from leastwise.design.splines import Spline, smooth_spline
from leastwise.errors import DataError, counted
from leastwise.numerics.arrays import Array, add_each
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import scramble

_KEPT = 2048  # distinct values in a sample
_MOST_KNOTS = 20  # of a smoothing spline
_ROWS_A_KNOT = 4


def distinct_values(
    rows: Dataset, nodes: list[Expression], within: Array | None = None
) -> list[Array]:
    """The sorted distinct values of each expression, or a fair sample with the extremes.

    The sample is the values with the lowest hashes. `within`, of shape (intervals, 2), restricts
    the values to some open intervals.
    """
    task = partial(_sample, nodes, within)
    return [np.sort(each) for each in rows.reduce(task, _merge, "Placing knots")]


def _sample(nodes: list[Expression], within: Array | None, batch: Batch) -> list[Array]:
    columns = (evaluate(node, batch.block) for node in nodes)
    if within is None:
        return [_thinned(values[~np.isnan(values)]) for values in columns]
    return [_thinned(x[((x > within[:, :1]) & (x < within[:, 1:])).any(axis=0)]) for x in columns]


def _merge(left: list[Array], right: list[Array]) -> list[Array]:
    return [_thinned(np.concatenate(both)) for both in zip(left, right, strict=True)]


def _thinned(values: Array) -> Array:
    """The `_KEPT` distinct values with the lowest hashes, and the least and the greatest value."""
    if not len(values):
        return values
    lots = scramble((values + 0.0).view(np.uint64), 1)
    drawn = np.unique(values[lots < np.uint64(2**64 // max(len(values) // _KEPT // 2, 1) - 1)])
    if len(drawn) < _KEPT:  # the quick look at the lowest hashes was not enough
        drawn = np.unique(values)
    drawn = drawn[np.argsort(scramble((drawn + 0.0).view(np.uint64), 1))[:_KEPT]]
    return np.asarray(np.union1d(drawn, [values.min(), values.max()]) + 0.0)


def rows_up_to(rows: Dataset, nodes: list[Expression], points: list[Array]) -> list[Array]:
    """The ranks of some points among each expression's values, of shape (2, points) for each.

    The first row counts the values below each point, and the second those at or below it.
    """
    return rows.reduce(partial(_count, nodes, points), add_each, "Placing knots")


def _count(nodes: list[Expression], points: list[Array], batch: Batch) -> list[Array]:
    counts = []
    for node, cuts in zip(nodes, points, strict=True):
        values = np.sort(evaluate(node, batch.block))  # with any NaN last
        counts.append(np.array([values.searchsorted(cuts), values.searchsorted(cuts, "right")]))
    return counts


def exact_quantiles(rows: Dataset, node: Expression, points: Array, shares: Array) -> Array:
    """The exact quantiles of an expression at `shares`, by R's default definition (type 7).

    `points` are from `distinct_values`. One pass ranks them. Where a wanted rank falls between two
    points, another pass samples that interval, which narrows the search about a thousandfold.
    """
    while True:
        [(below, up_to)] = rows_up_to(rows, [node], [points])
        places = shares * (up_to[-1] - 1)
        ranks = np.array([np.floor(places), np.ceil(places)])
        at = np.searchsorted(up_to, ranks, side="right")
        if not (unknown := ranks < below[at]).any():
            low, high = points[at]
            return np.asarray(low + (places - ranks[0]) * (high - low))
        within = points[np.unique(at[unknown])[:, None] + [-1, 0]]
        points = np.union1d(points, distinct_values(rows, [node], within)[0])


def training_rows(frame: ModelFrame, design: Design) -> Dataset:
    """The training rows, imputed as the design imputes them, but with no terms encoded."""
    bare = structs.replace(design, terms=(), effects=None)
    return frame.dataset.subset(frame.training_segments).unsplit().encoded(bare)


def learn_splines(frame: ModelFrame, design: Design, atoms: list[Atom]) -> dict[Atom, Spline]:
    """The spline of each atom, with its knots placed.

    One pass samples the values for all of them. Each natural spline takes more passes, because its
    knots are exact quantiles.
    """
    if not atoms:
        return {}
    rows = training_rows(frame, design)
    splines = {}
    samples = distinct_values(rows, [atom.expression for atom in atoms])
    for atom, values in zip(atoms, samples, strict=True):
        name = frame.plan.name_of(atom)
        size = atom.spline or 0
        if len(values) <= (size or 2):
            raise DataError(
                f"{name} has only {counted(len(values), 'distinct value')} to train on, which are "
                "too few. Use the column as it is, or factor(...)."
            )
        if not size:
            count = min(len(values), _MOST_KNOTS, max(frame.training.rows // _ROWS_A_KNOT, 5))
            knots = np.quantile(values, np.linspace(0, 1, count))
            splines[atom] = smooth_spline(name, atom.expression, knots)
            continue
        knots = exact_quantiles(rows, atom.expression, values, np.linspace(0, 1, size + 1))
        knots = _apart(knots, values)
        splines[atom] = Spline(name, atom.expression, "natural", tuple(knots.tolist()))
    return splines


def _apart(knots: Array, values: Array) -> Array:
    """Knots that do not coincide, where many rows share one of the distinct `values`.

    An inner knot that falls on an end moves in by an eighth of the way to the next knot, as in R's
    ns. If some still coincide, the knots are the quantiles of the distinct values instead.
    """
    moved = knots.copy()
    inner = knots[1:-1]
    between = inner[(knots[0] < inner) & (inner < knots[-1])]
    if len(between):
        moved[1:-1][inner == knots[0]] += (between[0] - knots[0]) / 8
        moved[1:-1][inner == knots[-1]] -= (knots[-1] - between[-1]) / 8
    if np.diff(moved).all():
        return moved
    return np.asarray(np.quantile(values, np.linspace(0, 1, len(knots))))
