"""Quantiles in bounded memory, which depend on the values alone and not on how they are cut up."""

from functools import partial

import numpy as np

from leastwise.design.expression import Expression, evaluate
from leastwise.numerics.arrays import Array, add_each
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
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
