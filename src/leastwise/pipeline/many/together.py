"""Many least-squares fits with classical errors, solved together from their Gram matrices.

They share one design. A fit that has no row of some level just lacks that term. One that lacks a
reference level has dependent columns, and is left to a plain fit like any other that is in doubt.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from leastwise.design.design import INTERCEPT, Category, Design, Number
from leastwise.design.encode import encode, target_values
from leastwise.design.expression import Arithmetic, Variable
from leastwise.design.screen import ready
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import LeastwiseError
from leastwise.numerics.arrays import Array
from leastwise.numerics.core.runs import solve_runs
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.targets import TargetSums, shift_for, solve_targets
from leastwise.passes.execution.runner import Runner
from leastwise.passes.extremes import rows_with_codes
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import frame_for, with_levels
from leastwise.passes.row_filter import RowFilter
from leastwise.pipeline.many.estimates import Estimates
from leastwise.pipeline.many.planning import Job
from leastwise.pipeline.many.result import SATURATED, too_few_rows
from leastwise.pipeline.many.runs import Runs
from leastwise.pipeline.many.screening import count_in, screen_rows, suspected_codes, unusual_rows
from leastwise.tables.blocks import some_rows
from leastwise.tables.stored import Piece, StoredTable, loaded, served
from leastwise.tables.table import NUMERIC_FORMS, Block

_MOST_TERMS = 150  # of runs, which are summed in double-double
_MOST_SHARED_TERMS = 1000  # of targets
_MOST_PRODUCTS = 3e7  # of a group's rows and terms, past which its plain fit is the quicker
_STRETCH = 1 << 16  # rows in which the runs of one task start
# The amplification at which double-double sums leave 13 digits, and that at which terms that were
# rounded to float64, such as products, leave 12.
_MOST_AMPLIFIED = 1e18
_MOST_AMPLIFIED_IF_ROUNDED = 1e8
_MOST_ERROR = 1e-10  # in a bound on the relative error of a target's residual squares


class Shared(NamedTuple):
    """The design that the fits to a pile's rows share, and the rules for those rows."""

    design: Design
    rules: RowFilter
    seeks_codes: bool


class Solved(NamedTuple):
    """The estimates of some fits, and the statuses of any that are not ok, by position."""

    estimates: Estimates | None
    statuses: dict[int, str]


def is_least_squares(job: Job) -> bool:
    """Whether a job's fits are plain least squares, with nothing that each has to learn or choose.

    The kind of standard errors is left aside.
    """
    spec, plan, _ = job
    rows = spec.rows
    learns = rows.fills or rows.min_count or plan.splines or len(spec.degrees) > 1 or spec.auto
    stages = spec.penalty.present or spec.penalty.bounds or plan.effects or plan.endogenous
    extras = spec.diagnose or spec.steps or spec.updatable or plan.offsets or plan.clusters
    splits = spec.split.deals_rows or spec.split.leave_one_out
    plain = spec.family.quadratic and spec.solver.name == "auto"
    return plain and not (learns or stages or extras or splits)


def shared_design(job: Job, table: StoredTable, runner: Runner) -> Shared | None:
    """The design of a job on all of these rows; None if they have none, as if none is usable."""
    spec, plan, _ = job.own()
    tolerant = replace(spec.rows, skip_bad_rows=True, missing="drop", seeks_totals=False)
    loose: ModelSpec = replace(spec, rows=tolerant)
    try:
        frame = with_levels(frame_for(plan, table, loose, runner), loose)
        design = learn_design(frame, loose, spec.degrees[-1])
    except LeastwiseError:
        return None
    rules = replace(frame.dataset.reader.row_filter, policy=spec.rows)
    return Shared(design, rules, "missing-code" not in spec.allowed)


def can_share(shared: Shared, table: StoredTable) -> bool:
    """Whether no column has labels that call some of its values missing, which no run would see."""
    numbers = (name for name, form in shared.rules.request.items() if form in NUMERIC_FORMS)
    return table.in_memory or not any(table.info(name).labelled_gaps for name in numbers)


# Groups and windows.


def solve_together(
    shared: Shared, block: Block, runs: Runs, positions: Array, runner: Runner
) -> Iterator[Solved]:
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


def _solve_runs(shared: Shared, task: tuple[Block, Array, Array, Array]) -> Solved:
    block, starts, stops, positions = task
    design = shared.design
    rows = screen_rows(block, shared.rules)
    doubtful = unusual_rows(rows, shared.rules, starts, stops)
    if rows.kept is not None and not rows.kept.all():
        block = block.take(np.flatnonzero(rows.kept))
        starts, stops = (count_in(rows.kept, 0 * each, each) for each in (starts, stops))
    sizes = stops - starts
    count = design.width + design.intercept
    # With categories, a run has only the terms of its own levels.
    short = (sizes < (1 if design.categories else count)) & ~doubtful
    statuses = {
        at: too_few_rows(rows, count)
        for at, rows in zip(positions[short].tolist(), sizes[short].tolist(), strict=True)
    }
    if not block.size:
        return Solved(None, statuses)
    if shared.seeks_codes:
        doubtful |= suspected_codes(block, design.numeric_columns, starts, stops)
    block = ready(design, block, {})
    weights = None if design.weights is None else block.numbers(design.weights)
    columns = _by_columns(encode(design, block), target_values(design, block))
    found = solve_runs(columns, weights, starts, stops, design.intercept)
    doubtful |= short | ~(found.amplification < _most_amplified(design)) | (found.df < 0)
    own_terms = np.full(len(sizes), count)
    for at, term in enumerate(design.column_terms, 1):
        if any(isinstance(factor, Category) for factor in term):
            is_absent = np.isnan(found.coef[:, at])
            own_terms -= is_absent
            doubtful |= is_absent & (len(term) > 1)
    doubtful |= sizes < own_terms
    statuses |= dict.fromkeys(positions[(found.df == 0) & ~doubtful].tolist(), SATURATED)
    sure = np.flatnonzero(~doubtful) if doubtful.any() else slice(None)
    terms = np.s_[int(not design.intercept) :]
    figures = {"coef": found.coef, "std_coef": found.std_coef, "stderr": found.stderr}
    figures = {name: values[sure, terms] for name, values in figures.items()}
    of_fits = sizes[sure], found.r2[sure], found.df[sure]
    return Solved(_estimates(design, positions[sure], figures, *of_fits), statuses)


def _by_columns(x: Matrix, y: Array) -> Array:
    """The columns of X, and then y, each as a row."""
    pieces = x.rounded_pieces() if x.is_dense else [x.dense()]
    return np.concatenate([*(piece.T for piece in pieces), y[None]], dtype=np.float64)


def _most_amplified(design: Design) -> float:
    """The amplification up to which this design's fits have the digits of their plain fits."""
    for term in design.terms if design.plain_columns is None else ():
        numbers = [factor for factor in term if isinstance(factor, Number)]
        computed = (each.power > 1 or isinstance(each.expression, Arithmetic) for each in numbers)
        if len(numbers) > 1 or any(computed):
            return _MOST_AMPLIFIED_IF_ROUNDED
    return _MOST_AMPLIFIED


def _estimates(
    design: Design, positions: Array, figures: dict[str, Array], rows: Array, r2: Array, df: Array
) -> Estimates | None:
    if not len(positions):
        return None
    terms = [INTERCEPT, *design.names] if design.intercept else design.names
    errors = Counter(classical=len(positions))
    levels = None
    if design.categories:
        are_levels = (isinstance(term[0], Category) for term in design.column_terms)
        levels = np.array([*[False] * design.intercept, *are_levels])
    return Estimates(positions, terms, figures, rows, r2, errors, design.references, df, levels)


# Targets.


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
    if design.width > _MOST_SHARED_TERMS or _most_amplified(design) < _MOST_AMPLIFIED:
        return None
    names = list(targets.values())
    request = {n: f for n, f in shared.rules.request.items() if n not in shared.rules.targets}
    rules = replace(shared.rules, request=request, targets=frozenset())
    shared = shared._replace(rules=rules)
    if (first := _with_targets(shared, names, pieces[0])) is None:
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
        sure[rows_with_codes(sums.bounds.ravel(), None) % len(names)] = False
    stderr = np.sqrt(found.residual_squares[:, None] / df * found.variances)
    terms = np.s_[int(not design.intercept) :]
    figures = {"coef": found.coef, "std_coef": found.coef * found.spread, "stderr": stderr}
    figures = {name: values[sure, terms] for name, values in figures.items()}
    r2 = (1 - found.residual_squares / found.total_squares)[sure]
    positions = np.array(list(targets))[sure]
    return _estimates(design, positions, figures, np.full(len(r2), rows), r2, np.full(len(r2), df))


def _squares(sums: TargetSums) -> Iterator[float]:
    """Each target's sum of squares, which is not finite if the target has a gap."""
    return chain(*(band.products().hi.diagonal()[sums.width : -1].tolist() for band in sums.bands))


def _with_targets(
    shared: Shared, names: list[str], piece: Piece, screens: bool = False
) -> tuple[Matrix, Array, Array | None] | None:
    """X, the targets and the weights of a piece's usable rows; None if its rows are in doubt."""
    stored = loaded(piece)
    design = shared.design
    if not screens:  # only the first rows are wanted
        stored = some_rows(stored, slice(0, min(stored.size, 512)))
    block = served(stored, shared.rules.request)
    targets = served(stored, dict.fromkeys(names, "number"))
    y = _side_by_side(stored, targets, names)
    rows = screen_rows(block, shared.rules)
    whole = np.array([0]), np.array([block.size])
    if targets.faults or targets.float_types.keys() & set(names):
        return None
    if screens and unusual_rows(rows, shared.rules, *whole)[0]:
        return None
    if rows.kept is not None and not rows.kept.all():
        block, y = block.take(np.flatnonzero(rows.kept)), y[rows.kept]
    if not block.size:
        return None
    if screens and shared.seeks_codes:
        if suspected_codes(block, design.numeric_inputs, whole[0], np.array([block.size]))[0]:
            return None
    weights = None if design.weights is None else block.numbers(design.weights)
    return encode(design, ready(design, block, {})), y, weights


def _side_by_side(stored: Block, targets: Block, names: list[str]) -> Array:
    """The targets as rows by columns: a view, if they are the last columns of an array."""
    if isinstance(stored.slab, np.ndarray) and list(stored.slab_names)[-len(names) :] == names:
        return stored.slab[:, -len(names) :]
    return np.array([targets.numbers(name) for name in names]).T


def _sum_targets(
    shared: Shared, names: list[str], shift: Array, precise: bool, piece: Piece
) -> TargetSums | None:
    rows = _with_targets(shared, names, piece, screens=True)
    return None if rows is None else TargetSums.of(*rows, shift, precise)
