"""The design that fits share when they are solved together, and the form of their results."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.design.design import INTERCEPT, Category, Design, Number
from leastwise.design.expression import Arithmetic
from leastwise.errors import LeastwiseError
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import frame_for, with_levels
from leastwise.passes.row_filter import RowFilter
from leastwise.pipeline.many.estimates import Estimates
from leastwise.pipeline.many.planning import Job
from leastwise.tables.stored import StoredTable
from leastwise.tables.table import NUMERIC_FORMS

# The amplification at which double-double sums leave 13 digits, and that at which terms that were
# rounded to float64, such as products, leave 12.
MOST_AMPLIFIED = 1e18
_MOST_AMPLIFIED_IF_ROUNDED = 1e8


class Shared(NamedTuple):
    """The design that the fits to a pile's rows share, and the rules for those rows."""

    design: Design
    rules: RowFilter
    seeks_codes: bool
    names_references: bool  # whether the formula names a reference level, which a fit must have

    @property
    def terms(self) -> int:
        return self.design.width + self.design.has_constant


class Outcomes(NamedTuple):
    """The estimates of some fits, and the statuses of any that are not ok, by position."""

    estimates: Estimates | None
    statuses: dict[int, str]


def is_least_squares(job: Job) -> bool:
    """Whether a job's fits are least squares, with nothing that each has to learn or choose.

    The kind of standard errors is left aside.
    """
    spec, plan, _ = job
    rows = spec.rows
    learns = rows.fills or rows.min_count or plan.splines or plan.scaled
    learns = learns or len(spec.degrees) > 1 or spec.auto
    stages = spec.penalty.present or spec.penalty.bounds or plan.groupings or plan.endogenous
    extras = spec.diagnose or spec.steps or spec.updatable or plan.offsets or plan.clusters
    splits = spec.split.deals_rows or spec.split.leave_one_out
    is_exact = spec.family.quadratic and spec.solver.name == "auto"
    return is_exact and not (learns or stages or extras or splits)


def shared_design(job: Job, table: StoredTable, runner: Runner) -> Shared | None:
    """The design of a job on all of these rows; None if they have none, as if none is usable."""
    spec, plan, _ = job.own()
    loose = replace(spec, rows=spec.rows.tolerant)
    try:
        frame = with_levels(frame_for(plan, table, loose, runner), loose)
        design = learn_design(frame, loose, spec.degrees[-1])
    except LeastwiseError:
        return None
    rules = replace(frame.dataset.reader.row_filter, policy=spec.rows)
    return Shared(design, rules, "missing-code" not in spec.allowed, bool(plan.references))


def can_share(shared: Shared, table: StoredTable) -> bool:
    """Whether no column has labels that call some of its values missing, which no run would see."""
    numbers = (name for name, form in shared.rules.request.items() if form in NUMERIC_FORMS)
    return table.in_memory or not any(table.info(name).labelled_gaps for name in numbers)


def most_amplified(design: Design) -> float:
    """The amplification up to which this design's fits have the digits of their plain fits."""
    for term in design.terms if design.plain_columns is None else ():
        numbers = [factor for factor in term if isinstance(factor, Number)]
        computed = (each.power > 1 or isinstance(each.expression, Arithmetic) for each in numbers)
        if len(numbers) > 1 or any(computed):
            return _MOST_AMPLIFIED_IF_ROUNDED
    return MOST_AMPLIFIED


def estimates_of(
    design: Design, positions: Array, figures: dict[str, Array], rows: Array, r2: Array, df: Array
) -> Estimates | None:
    if not len(positions):
        return None
    terms = [INTERCEPT, *design.names] if design.intercept else design.names
    errors = +Counter(classical=int(np.count_nonzero(df)), none=int(np.count_nonzero(df == 0)))
    levels = None
    if design.categories:
        are_levels = (isinstance(term[0], Category) for term in design.column_terms)
        levels = np.array([*[False] * design.intercept, *are_levels])
    return Estimates(positions, terms, figures, rows, r2, errors, design.references, df, levels)
