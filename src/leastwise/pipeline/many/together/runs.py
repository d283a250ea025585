"""Least squares on many groups or windows at once.

A run that has no row of some level just lacks that term, and one in which a number is constant has
no coefficient for it.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.design.design import Category
from leastwise.design.encode import encode, target_values
from leastwise.design.screen import ready
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.runs import solve_runs
from leastwise.numerics.matrix import Matrix
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.many.result import SATURATED, too_few_rows
from leastwise.pipeline.many.runs import Runs
from leastwise.pipeline.many.together.screening import (
    count_in,
    screen_rows,
    suspected_codes,
    unusual_rows,
)
from leastwise.pipeline.many.together.shared import (
    Outcomes,
    Shared,
    estimates_of,
    most_amplified,
)
from leastwise.tables.blocks import some_rows
from leastwise.tables.stored import served
from leastwise.tables.table import Block

_MOST_TERMS = 150  # since runs are summed in double-double
_MOST_PRODUCTS = 3e7  # of a group's rows and terms, past which its plain fit is the quicker
_STRETCH = 1 << 16  # rows in which the runs of one task start


def solve_groups_or_windows(
    shared: Shared, block: Block, runs: Runs, positions: Array, runner: Runner
) -> Iterator[Outcomes]:
    """The results of those runs of a stored block that need no plain fit."""
    size = shared.design.width + 2
    if size > _MOST_TERMS:
        return
    lengths = runs.stops - runs.starts
    if len(lengths) and not (runs.starts[1:] < runs.stops[:-1]).any():  # groups
        worthwhile = np.flatnonzero(lengths * size**2 <= _MOST_PRODUCTS)
        runs, positions = runs.take(worthwhile), positions[worthwhile]
    stretch = max(_STRETCH * 8 // max(size, 8), 4 * int(lengths.max(initial=0)))
    cuts = np.flatnonzero(np.diff(runs.starts // stretch, prepend=-1, append=-1))

    def task(which: slice) -> tuple[Block, Array, Array, Array]:
        first, last = int(runs.starts[which.start]), int(runs.stops[which.stop - 1])
        rows = served(some_rows(block, slice(first, last)), shared.rules.request)
        return rows, runs.starts[which] - first, runs.stops[which] - first, positions[which]

    tasks = map(task, map(slice, cuts[:-1].tolist(), cuts[1:].tolist()))
    yield from runner.spread(partial(_solve_runs, shared), tasks)


def _solve_runs(shared: Shared, task: tuple[Block, Array, Array, Array]) -> Outcomes:
    block, starts, stops, positions = task
    design = shared.design
    rows = screen_rows(block, shared.rules)
    doubtful = unusual_rows(rows, shared.rules, starts, stops)
    dropped = stops - starts
    if rows.kept is not None and not rows.kept.all():
        block = block.take(np.flatnonzero(rows.kept))
        starts, stops = (count_in(rows.kept, 0 * each, each) for each in (starts, stops))
    sizes = stops - starts
    dropped -= sizes
    # With categories, a run has only the terms of its own levels.
    short = (sizes < (1 if design.categories else shared.terms)) & ~doubtful
    counts = zip(*(each[short].tolist() for each in (positions, sizes, dropped)), strict=True)
    statuses = {at: too_few_rows(size, shared.terms, lost) for at, size, lost in counts}
    if not block.size:
        return Outcomes(None, statuses)
    if shared.seeks_codes:
        doubtful |= suspected_codes(block, shared.rules.policy.codes or {}, starts, stops)
    block = ready(design, block, {})
    weights = None if design.weights is None else block.numbers(design.weights)
    columns = _by_columns(encode(design, block), target_values(design, block))
    found = solve_runs(columns, weights, starts, stops, design.intercept)
    doubtful |= short | ~(found.amplification < most_amplified(design)) | (found.df < 0)
    own_terms = np.full(len(sizes), shared.terms)
    for at, term in enumerate(design.column_terms):
        if not (is_absent := np.isnan(found.coef[:, at + 1])).any():
            continue
        changes = np.append(np.diff(columns[at]) != 0, False)
        doubtful |= is_absent & (count_in(changes, starts, np.maximum(stops - 1, starts)) > 0)
        if any(isinstance(factor, Category) for factor in term):
            own_terms -= is_absent
            doubtful |= is_absent & (len(term) > 1 or shared.names_references)
    doubtful |= sizes < own_terms
    statuses |= dict.fromkeys(positions[(found.df == 0) & ~doubtful].tolist(), SATURATED)
    sure = np.flatnonzero(~doubtful) if doubtful.any() else slice(None)
    terms = np.s_[int(not design.intercept) :]
    figures = {"coef": found.coef, "std_coef": found.std_coef, "stderr": found.stderr}
    figures = {name: values[sure, terms] for name, values in figures.items()}
    of_fits = sizes[sure], found.r2[sure], found.df[sure]
    return Outcomes(estimates_of(design, positions[sure], figures, *of_fits), statuses)


def _by_columns(x: Matrix, y: Array) -> Array:
    """The columns of X, and then y, each as a row."""
    pieces = x.rounded_pieces() if x.is_dense else [x.dense()]
    return np.concatenate([*(piece.T for piece in pieces), y[None]], dtype=np.float64)
