"""The notes and cautions about the rows that many fits were made from."""

from collections.abc import Iterator

import numpy as np

from leastwise.errors import listing
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.piles import Piles
from leastwise.pipeline.describe import opening_notes
from leastwise.pipeline.many.planning import Job


def notes_on_rows(piles: Piles, job: Job) -> list[str]:
    """Lines on how the source was read, and on the rows and columns that no fit has."""
    spec, plan, _ = job
    notes = opening_notes(piles.source, plan, spec.rows.where)
    if series := spec.series:
        notes.append(f"Lags count periods of {series.time.name}, each {series.calendar.length}")
    if plan.left_out:
        notes.append(f"Left out, as empty or as identifiers: {listing(list(plan.left_out))}")
    rows = f"Rows: {piles.counts.read:,} read"
    if causes := piles.counts.causes():
        rows += (
            f", {piles.counts.read - sum(piles.counts.kept):,} in no fit (" + listing(causes) + ")"
        )
    return [*notes, rows]


def cautions_on_rows(
    piles: Piles, jobs: list[Job], groups: Array, ends: Array
) -> Iterator[Finding]:
    """The findings about the fits as a whole. `groups` and `ends` are those of their runs."""
    time = piles.order.time
    if time is not None and ((np.diff(ends) == 0) & (np.diff(groups) == 0)).any():
        message = (
            f"Several rows have the same {time.name}. A window counts rows, and not periods, so "
            "if the table holds several series, name what tells them apart with "
            + option("by")
            + "."
        )
        yield Finding("repeated-times", [time.name], message)
    if len({job.spec.family.name for job in jobs}) > 1:
        message = (
            "Targets of two classes have logistic models, whose coefficients are log-odds. To "
            "compare them with the others, use " + option("family", "linear") + "."
        )
        yield Finding("mixed-families", [], message)
