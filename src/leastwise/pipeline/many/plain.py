"""Plain fits: those to one group, window or target that go through the whole pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.parsing.tokens import in_formula
from leastwise.design.periods import spelt_date
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError, LeastwiseError
from leastwise.inference.results.record import Fit
from leastwise.passes.execution.runner import Runner
from leastwise.passes.execution.running import running
from leastwise.passes.piles import Piles
from leastwise.pipeline.automatic.fit import fit_model
from leastwise.pipeline.entry import fit_any
from leastwise.pipeline.many.planning import Job
from leastwise.pipeline.many.result import too_few_rows
from leastwise.pipeline.many.runs import Runs
from leastwise.tables.cells.labels import JOINT
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.stored import StoredTable, UnreadError
from leastwise.temporary import NotSentError

_BUNDLE = 32  # the plain fits in one task of a cluster


class PlainFit(NamedTuple):
    """One plain fit, with all that it needs."""

    position: int
    table: StoredTable
    spec: ModelSpec
    note: str | None  # which says what window it is of; None for a whole group

    def fit(self, runner: Runner) -> Fit:
        """The record. A fit that has fewer rows than terms is refused."""
        if self.note is None:
            fit = fit_any(self.table, self.spec, runner, backtests=False).fit
        else:
            fit = fit_model(self.table, self.spec, runner).fit
            result = structs.replace(fit.result, notes=[*fit.result.notes, self.note])
            fit = structs.replace(fit, result=result)
        rows = fit.result.rows.used
        terms = fit.design.width + fit.design.intercept
        if rows < terms and not (self.spec.penalty.present or self.spec.auto or fit.result.curves):
            raise DataError(too_few_rows(rows, terms, fit.result.rows.lost))
        return fit

    def attempt(self, runner: Runner) -> Fit | LeastwiseError:
        """The record, or the error that stopped the fit."""
        try:
            return self.fit(runner)
        except LeastwiseError as error:
            return error.with_traceback(None)


def _on_a_worker(bundle: list[PlainFit]) -> list[Fit | LeastwiseError | None]:
    """The results of some plain fits. One that needs the source itself is None."""
    results: list[Fit | LeastwiseError | None] = []
    with running(1) as runner:
        for each in bundle:
            try:
                results.append(each.attempt(runner))
            except (NotSentError, UnreadError):
                results.append(None)
    return results


@dataclass
class PlainFits:
    """The way from a fit's position to its plain fit, which outlives the source."""

    piles: Piles
    jobs: list[Job]
    is_window: bool
    runs: list[Runs]  # of each pile so far
    firsts: list[int]  # the number of each pile's first run

    def at(self, position: int) -> PlainFit:
        """The plain fit at a position."""
        run, target = divmod(position, len(self.jobs))
        pile = int(np.searchsorted(self.firsts, run, "right")) - 1
        runs = self.runs[pile]
        group, start, stop = (int(each[run - self.firsts[pile]]) for each in runs[:3])
        spec = self.jobs[target].own().spec
        conditions = [*self._condition(group), *filter(None, [spec.rows.where])]
        if len(conditions) > 1 and spec.rows.where:
            conditions[-1] = f"({spec.rows.where})"
        rows = replace(spec.rows, where=" & ".join(conditions) or None, seeks_totals=False)
        note = None
        if self.is_window:
            before = self.piles.starts[group] - self.piles.starts[self.piles.piles[pile].groups[0]]
            time = self.piles.order.time
            note = f"Only the window of rows {start - before + 1:,} to {stop - before:,}"
            note += f" in the order of {time.name}" if time else ""
        return PlainFit(
            position, self.piles.table(pile, start, stop), replace(spec, rows=rows), note
        )

    def _condition(self, group: int) -> Iterator[str]:
        """The comparisons that choose a group's rows, as `where` takes them."""
        by = self.piles.by
        for each, label in zip(by, self.piles.labels[group].split(JOINT), strict=bool(by)):
            if each.form == "date":
                label = spelt_date(float(label))
            is_bare = each.form == "boolean" or (each.form != "text" and is_plain(label))
            yield f"{in_formula(each.name)} == {label if is_bare else repr(label)}"

    def __call__(self, position: int) -> Fit:
        with running() as runner:
            return self.at(position).fit(runner)


def attempts(
    fits: Iterator[PlainFit], runner: Runner, local: Runner
) -> Iterator[tuple[PlainFit, Fit | LeastwiseError]]:
    """Each fit with its result. A cluster takes small fits whole, and large ones by passes."""
    if runner.local:
        yield from ((each, each.attempt(local)) for each in fits)
        return
    while some := list(islice(fits, 16 * _BUNDLE)):
        small = [each for each in some if len(each.table.parts()) == 1]
        bundles = [small[at : at + _BUNDLE] for at in range(0, len(small), _BUNDLE)]
        results = (each for some in runner.spread(_on_a_worker, bundles) for each in some)
        found = dict(zip((each.position for each in small), results, strict=True))
        for each in some:
            own = local if each.position in found else runner
            yield each, found.get(each.position) or each.attempt(own)
