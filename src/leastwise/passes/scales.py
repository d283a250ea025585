"""The pass that finds the mean and the standard deviation for each scale() of a formula."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.expression import Expression, columns_in, evaluate, spelt
from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.tables.table import Request


def scales_of(rows: Dataset, nodes: list[Expression]) -> dict[Expression, tuple[float, float]]:
    """The mean and the deviation, with n - 1, of each expression over the rows that have it."""
    rules = rows.reader.row_filter
    # The model itself may not read the column, as in lag(scale(x)).
    if absent := {name for node in nodes for name in columns_in(node)} - rules.request.keys():
        forms = {name: rows.table.info(name).form for name in sorted(absent)}
        request: Request = {n: "number" if form == "code" else form for n, form in forms.items()}
        rows.table.prepare(request := {**rules.request, **request})
        rows = rows.changed(row_filter=replace(rules, request=request), cache=None)
    found = rows.reduce_and_count(partial(_moments, nodes), _merge, "Scaling")[1]
    scales = {}
    for node, (count, mean, squares) in zip(
        nodes, np.zeros((len(nodes), 3)) if found is None else found, strict=True
    ):
        if not squares > count * (1e-15 * mean) ** 2:
            raise DataError(
                f"scale({spelt(node)}) is undefined, since {spelt(node)} does not vary."
            )
        scales[node] = float(mean), math.sqrt(squares / (count - 1))
    return scales


def _moments(nodes: list[Expression], batch: Batch) -> Array:
    """Each expression's count, mean, and sum of squares about that mean."""
    block = batch.block
    moments = np.zeros((len(nodes), 3))
    for row, node in zip(moments, nodes, strict=True):
        values = evaluate(node, block)
        values = values[np.isfinite(values) & (True if block.chosen is None else block.chosen)]
        if len(values):
            row[:] = len(values), values.mean(), len(values) * values.var()
    return moments


def _merge(left: Array, right: Array) -> Array:
    count = left[:, 0] + right[:, 0]
    gap = right[:, 1] - left[:, 1]
    share = right[:, 0] / np.maximum(count, 1)
    squares = left[:, 2] + right[:, 2] + gap**2 * left[:, 0] * share
    return np.column_stack([count, left[:, 1] + gap * share, squares])
