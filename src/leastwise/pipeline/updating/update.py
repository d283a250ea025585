"""The update of a saved model with more rows. The result equals one fit to all the rows."""

import math
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from msgspec import structs

from leastwise.design.design import Design
from leastwise.design.expression import columns_in
from leastwise.design.spec.making import make_spec
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.design.spec.options import Names, Options
from leastwise.errors import UsageError, counted
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.sample.model_matrix import Layout, ModelMatrix, draw_sample
from leastwise.fitting.sample.recoding import recoded
from leastwise.fitting.selection.cross_validation import fit_candidate
from leastwise.inference.findings.repeats import added_before_finding
from leastwise.inference.results.record import Finding, Fit, Ranges, RowSummary
from leastwise.messages import option
from leastwise.passes.batches import less_offset
from leastwise.passes.execution.runner import Runner
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame, count_rows, frame_for
from leastwise.passes.where import rows_where
from leastwise.pipeline.choices.intervals import with_intervals
from leastwise.pipeline.choices.stops import check_stops, stop_at
from leastwise.pipeline.fit import concluded
from leastwise.pipeline.updating.plan import plan_of
from leastwise.pipeline.updating.summary import (
    beginnings_of,
    centred_like,
    checksum,
    moments_of,
    saved,
    sum_rows,
    with_beginnings,
    with_every_level,
)
from leastwise.tables.table import Table

# The findings that stay true of earlier rows.
_LASTING = ("reading", "missing-code", "repeated-rows", "second-table")
_LEAST_ROWS = 10  # the sums of fewer may equal those of other rows by chance


def summary_of(fit: Fit) -> RowSummary:
    """The row summary that a model must have to be updated. It is an error to lack one."""
    if not fit.summary:
        raise UsageError(
            "This model holds no summary of its rows, so none can be added. Fit it again with "
            + option("updatable", True)
            + "."
        )
    return fit.summary


def update(fit: Fit, table: Table, runner: Runner, skip_bad_rows: bool, allow: Names) -> Fit:
    """The fit to the earlier rows and this table's rows together.

    It takes two passes over the new rows: one counts their levels, and one sums their products.
    """
    summary = summary_of(fit)
    spec = _spec(fit, summary, skip_bad_rows, allow)
    numbers = [each.name for each in fit.design.inputs if each.form == "number"]
    if fit.design.target.form == "number":
        numbers += columns_in(fit.design.target.expression)
    table = rows_where(table, summary.where, numbers)
    frame = frame_for(plan_of(fit.design, summary, table), table, spec, runner)
    frame = _with_earlier_levels(count_rows(frame)[0], fit.design, summary)
    if fit.design.offsets:
        frame = replace(frame, dataset=frame.dataset.transformed(less_offset))
    design = _like(learn_design(frame, spec, 1), fit.design)
    full = with_every_level(frame, design, 1)

    earlier = recoded(moments_of(summary, fit.result.rows.used), summary.terms, full.terms)
    matrix = sum_rows(frame, full, earlier.shift)
    added = matrix.summaries[0]
    files = beginnings_of(frame)
    repeats = added_before_finding(files, summary.beginnings) or _same_sums(matrix, summary)
    if "repeated-rows" not in spec.allowed:
        stop_at(repeats)
    total = earlier.merge(recoded(added, full.terms, full.terms))

    moments = recoded(total, full.terms, design.terms)
    layout = Layout(design, moments.shift, wide=False, precise=True, prior=moments)
    matrix = replace(_among_earlier_rows(matrix, fit), layout=layout, summaries={0: moments})
    check_stops(spec, matrix)
    sample = draw_sample(matrix)
    fitter = Fitter.of(spec, frame.plan)
    best = fit_candidate(fitter, sample, spec.split, fit.result.degree)
    new = concluded(spec, best).fit
    new = with_intervals(new, best.fitted, replace(spec, updatable=True), None)
    kept = saved(frame, full, total, spec, [*summary.additions, checksum(added)])
    kept = with_beginnings(kept, summary.beginnings, files)
    return _with_history(structs.replace(new, summary=kept, legacy=fit.legacy), fit, repeats)


def _same_sums(matrix: ModelMatrix, summary: RowSummary) -> Finding | None:
    """The finding about rows that were added before in another order, or by an older release."""
    added = matrix.summaries[0]
    extremes = matrix.extremes
    if added.rows < _LEAST_ROWS or extremes.low[-1] == extremes.high[-1]:  # a constant target
        return None
    if not any(math.isclose(each, checksum(added), rel_tol=1e-14) for each in summary.additions):
        return None
    table = matrix.frame.dataset.table
    message = (
        f"The rows of {table.short_name(table.name)} have just the same sums as rows that the "
        "model already had. Give only the new rows."
    )
    return Finding("repeated-rows", [], message)


def _among_earlier_rows(matrix: ModelMatrix, fit: Fit) -> ModelMatrix:
    """The model matrix with the earlier rows' ranges counted as ordinary values.

    A missing-value code in the new rows, such as -999, then stands out against them.
    """
    assert fit.ranges is not None
    extremes = matrix.extremes
    count = len(fit.ranges.low)
    low = extremes.inner_low.copy()
    high = extremes.inner_high.copy()
    low[:count] = np.fmin(low[:count], fit.ranges.low)
    high[:count] = np.fmax(high[:count], fit.ranges.high)
    return replace(matrix, extremes=replace(extremes, inner_low=low, inner_high=high))


def _spec(fit: Fit, summary: RowSummary, skip_bad_rows: bool, allow: Names) -> ModelSpec:
    penalty: Any = fit.result.penalty
    options = Options(
        penalty=penalty,
        alpha=None if penalty == "none" else fit.result.alpha,
        l1_ratio=fit.result.l1_ratio,
        bounds=fit.result.bounds or None,
        standardize=summary.standardize,
        missing=summary.missing,
        where=summary.where,
        skip_bad_rows=skip_bad_rows,
        allow=allow,
        updatable=True,
    )
    spec = make_spec(options)
    # The predictors were settled before, and `update` makes the row summary itself.
    return replace(spec, roles=replace(spec.roles, features=()), updatable=False)


def _with_earlier_levels(frame: ModelFrame, design: Design, summary: RowSummary) -> ModelFrame:
    """The frame with the earlier rows' levels, and combinations of levels, added to its own."""
    profile_of_new = frame.training
    partial = {each.columns: each.seen for each in design.crossings}
    levels = {
        name: rows + Counter(summary.level_rows[name])
        for name, rows in profile_of_new.levels.items()
    }
    combinations = {
        names: found.union(partial.get(names) or product(*(summary.level_rows[n] for n in names)))
        for names, found in profile_of_new.combinations.items()
    }
    profile = replace(profile_of_new, levels=levels, combinations=combinations)
    return replace(frame, whole=profile, training=profile)


def _like(design: Design, earlier: Design) -> Design:
    """The design with the earlier design's centres, and its record of how columns are written."""
    notations = {each.name: each.notation for each in earlier.inputs}
    return structs.replace(
        design,
        target=structs.replace(earlier.target, smearing=1.0),  # estimated again, from all rows
        inputs=tuple(structs.replace(e, notation=notations[e.name]) for e in design.inputs),
        terms=centred_like(design.terms, earlier.terms),
        na_values=earlier.na_values,
        array_width=earlier.array_width,
    )


def _of_added_rows(finding: Finding) -> Finding:
    """The finding, which says so if it counts the added rows alone."""
    if finding.code not in ("missing", "bad-rows"):
        return finding
    return structs.replace(finding, message="Of the rows just added: " + finding.message)


def _with_history(new: Fit, old: Fit, repeats: Finding | None) -> Fit:
    """The new fit with the earlier rows' counts, ranges and lasting findings added."""
    before = old.result.rows
    rows = new.result.rows
    rows = structs.replace(
        rows, read=rows.read + before.dropped, dropped=rows.dropped + before.dropped
    )
    if before.excluded:
        rows = structs.replace(rows, excluded=before.excluded + (rows.excluded or 0))
    findings = [*map(_of_added_rows, new.result.findings), *filter(None, [repeats])]
    topics = [(each.code, each.columns) for each in findings]
    findings += [
        each
        for each in old.result.findings
        if each.code in _LASTING and (each.code, each.columns) not in topics
    ]
    note = f"Added {counted(rows.used - before.used, 'row')} to a model of {before.used:,}"
    result = structs.replace(
        new.result, rows=rows, findings=findings, notes=[*new.result.notes, note]
    )
    assert new.ranges is not None and old.ranges is not None
    ranges = Ranges(
        np.fmin(new.ranges.low, old.ranges.low), np.fmax(new.ranges.high, old.ranges.high)
    )
    return structs.replace(new, result=result, ranges=ranges)
