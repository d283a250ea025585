"""Places the knots of a formula's splines, from the training rows alone.

Quantiles in bounded memory, which depend on the values alone and not on how they are cut up.
"""

from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import Expression, evaluate
from leastwise.design.parsing.formula import Atom
from leastwise.design.splines import Spline, smooth_spline
from leastwise.errors import DataError, counted
from leastwise.numerics.arrays import Array, add_each
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import scramble

_KEPT = 2048


def distinct_values(
    rows: Dataset, nodes: list[Expression], within: Array | None = None
) -> list[Array]:
    """For each expression, in order: all its distinct values, or a fair sample with the extremes.

    The sample is of those with the least hashes. `within` lists open intervals to keep to.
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
    if not len(values):
        return values
    lots = scramble((values + 0.0).view(np.uint64), 1)
    drawn = np.unique(values[lots < np.uint64(2**64 // max(len(values) // _KEPT // 2, 1) - 1)])
    if len(drawn) < _KEPT:  # the quick look at the lowest hashes was not enough
        drawn = np.unique(values)
    drawn = drawn[np.argsort(scramble((drawn + 0.0).view(np.uint64), 1))[:_KEPT]]
    return np.asarray(np.union1d(drawn, [values.min(), values.max()]) + 0.0)


def rows_up_to(rows: Dataset, nodes: list[Expression], points: list[Array]) -> list[Array]:
    """For each expression: how many values are below each of its points, and how many up to it."""
    return rows.reduce(partial(_count, nodes, points), add_each, "Placing knots")


def _count(nodes: list[Expression], points: list[Array], batch: Batch) -> list[Array]:
    counts = []
    for node, own in zip(nodes, points, strict=True):
        values = np.sort(evaluate(node, batch.block))  # with any NaN last
        counts.append(np.array([values.searchsorted(own), values.searchsorted(own, "right")]))
    return counts


def exact_quantiles(rows: Dataset, node: Expression, points: Array, shares: Array) -> Array:
    """As R's default. Each round of two passes narrows every rank down to a thousandth."""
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


_MOST_KNOTS, _ROWS_A_KNOT = 20, 4


def training_rows(frame: ModelFrame, design: Design) -> Dataset:
    """With their gaps filled as the design fills them, and no matrix to speak of."""
    bare = structs.replace(design, terms=(), effects=None)
    return frame.dataset.subset(frame.training_segments).unsplit().encoded(bare)


def learn_splines(frame: ModelFrame, design: Design, atoms: list[Atom]) -> dict[Atom, Spline]:
    """One pass for all, and two or more for each natural spline, whose knots are exact."""
    if not atoms:
        return {}
    rows, splines = training_rows(frame, design), {}
    samples = distinct_values(rows, [atom.expression for atom in atoms])
    for atom, values in zip(atoms, samples, strict=True):
        name, size = frame.plan.name_of(atom), atom.spline or 0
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
    moved, inner = knots.copy(), knots[1:-1]
    between = inner[(knots[0] < inner) & (inner < knots[-1])]
    if len(between):
        moved[1:-1][inner == knots[0]] += (between[0] - knots[0]) / 8
        moved[1:-1][inner == knots[-1]] -= (knots[-1] - between[-1]) / 8
    if np.diff(moved).all():
        return moved
    return np.asarray(np.quantile(values, np.linspace(0, 1, len(knots))))
