"""Least squares for many targets at once, on the rows that they share."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from leastwise.design.encode import encode
from leastwise.design.expression import Variable
from leastwise.design.screen import ready, unseen_levels
from leastwise.inference.findings.missing_codes import possible_codes
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.targets import TargetSums, shift_for, solve_targets
from leastwise.passes.execution.runner import Runner
from leastwise.passes.extremes import CODES, find_extremes
from leastwise.pipeline.many.estimates import Estimates
from leastwise.pipeline.many.planning import Job
from leastwise.pipeline.many.together.screening import (
    screen_rows,
    suspected_codes,
    unusual_rows,
)
from leastwise.pipeline.many.together.shared import (
    MOST_AMPLIFIED,
    Shared,
    estimates_of,
    most_amplified,
)
from leastwise.tables.blocks import some_rows
from leastwise.tables.stored import Piece, loaded, served
from leastwise.tables.table import Block

_MOST_SHARED_TERMS = 1000
_LEADING_ROWS = 512
_MOST_ERROR = 1e-10  # in a bound on the relative error of a target's residual squares


def shares_rows(job: Job, first: Job) -> bool:
    """Whether a job differs from the first only in its target, which is a plain column."""
    is_column = isinstance(job.plan.target, Variable) and not job.plan.class_target
    return is_column and job.plan.terms is first.plan.terms


def solve_each_target(
    shared: Shared, pieces: list[Piece], targets: dict[int, str], runner: Runner
) -> Estimates | None:
    """The estimates of those targets, by position, that need no plain fit. It takes one pass.

    A second pass, in double-double, is for terms or targets that need more digits.
    """
    design = shared.design
    if design.width > _MOST_SHARED_TERMS or most_amplified(design) < MOST_AMPLIFIED:
        return None
    names = list(targets.values())
    request = {n: f for n, f in shared.rules.request.items() if n not in shared.rules.targets}
    rules = replace(shared.rules, request=request, targets=frozenset())
    shared = shared._replace(rules=rules)
    leading = loaded(pieces[0])
    leading = some_rows(leading, slice(0, min(leading.size, _LEADING_ROWS)))
    if (first := _usable_rows(shared, names, leading)) is None:
        return None
    shift = shift_for(*first[:2])
    for precise in (False, True):
        task = partial(_sum_targets, shared, names, shift, precise)
        sums = None
        for each in runner.spread(task, pieces if runner.local else map(loaded, pieces)):
            if each is None:
                return None
            sums = each if sums is None else sums.merge(each)
        assert sums is not None
        rows = sums.bands[0].rows
        df = rows - design.width - design.intercept
        found = solve_targets(sums, design.intercept) if df > 0 else None
        is_whole = np.isfinite(list(_squares(sums)))
        if found is not None and (found.error[is_whole] < _MOST_ERROR).all():
            break
    if found is None or sums is None:
        return None
    sure = (found.error < _MOST_ERROR) & (found.total_squares < 1e200)
    sure &= found.residual_squares > 1e-200
    if shared.seeks_codes:
        sure &= [CODES.isdisjoint(ends) for ends in sums.bounds.T.tolist()]
    stderr = np.sqrt(found.residual_squares[:, None] / df * found.variances)
    terms = np.s_[int(not design.intercept) :]
    figures = {"coef": found.coef, "std_coef": found.coef * found.spread, "stderr": stderr}
    figures = {name: values[sure, terms] for name, values in figures.items()}
    r2 = (1 - found.residual_squares / found.total_squares)[sure]
    positions = np.array(list(targets))[sure]
    return estimates_of(
        design, positions, figures, np.full(len(r2), rows), r2, np.full(len(r2), df)
    )


def _squares(sums: TargetSums) -> Iterator[float]:
    """Each target's sum of squares, which is not finite if the target has a gap."""
    return chain(*(band.products().hi.diagonal()[sums.width : -1].tolist() for band in sums.bands))


def _usable_rows(
    shared: Shared, names: list[str], stored: Block
) -> tuple[Matrix, Array, Array | None] | None:
    """X, the targets and the weights of the usable stored rows; None if the rows are in doubt."""
    design = shared.design
    block = served(stored, shared.rules.request)
    if not {*stored.float_types, *(each.column for each in stored.faults)}.isdisjoint(
        [*names, None]
    ):
        return None
    y = _side_by_side(stored, names)
    rows = screen_rows(block, shared.rules)
    whole = np.array([0]), np.array([block.size])
    if unusual_rows(rows, shared.rules, *whole)[0]:
        return None
    if rows.kept is not None and not rows.kept.all():
        block, y = block.take(np.flatnonzero(rows.kept)), y[rows.kept]
    block = ready(design, block, {})
    # The design has only the levels of the rows that have the first target.
    if not block.size or unseen_levels(design, block):
        return None
    if shared.seeks_codes:
        codes = possible_codes(find_extremes(block, design.numeric_inputs, {}))
        if suspected_codes(block, codes, whole[0], np.array([block.size]))[0]:
            return None
    weights = None if design.weights is None else block.numbers(design.weights)
    return encode(design, block), y, weights


def _side_by_side(stored: Block, names: list[str]) -> Array:
    """The targets as rows by columns: a view, if they are the last columns of an array."""
    if isinstance(stored.slab, np.ndarray) and list(stored.slab_names)[-len(names) :] == names:
        return stored.slab[:, -len(names) :]
    targets = served(stored, dict.fromkeys(names, "number"))
    return np.array([targets.numbers(name) for name in names]).T


def _sum_targets(
    shared: Shared, names: list[str], shift: Array, precise: bool, piece: Piece
) -> TargetSums | None:
    rows = _usable_rows(shared, names, loaded(piece))
    return None if rows is None else TargetSums.of(*rows, shift, precise)
