"""The path from a table to a fit for each of its groups, windows or targets."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from leastwise.design.spec.model_spec import ErrorsSpec, ModelSpec
from leastwise.errors import DataError, LeastwiseError, UsageError, counted, listing
from leastwise.inference.findings.missing_codes import possible_codes
from leastwise.inference.findings.repeats import repeated_files_finding
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Monitor, Runner
from leastwise.passes.piles import Piles
from leastwise.pipeline.choices.stops import stop_at
from leastwise.pipeline.many.notes import cautions_on_rows, notes_on_rows
from leastwise.pipeline.many.plain import PlainFits, attempts
from leastwise.pipeline.many.planning import Each, Job, order_of, plan_jobs
from leastwise.pipeline.many.result import Many
from leastwise.pipeline.many.runs import Runs, runs_in
from leastwise.pipeline.many.together.runs import solve_groups_or_windows
from leastwise.pipeline.many.together.screening import screen_rows
from leastwise.pipeline.many.together.shared import (
    Outcomes,
    can_share,
    is_least_squares,
    shared_design,
)
from leastwise.pipeline.many.together.targets import shares_rows, solve_each_target
from leastwise.pipeline.series.lags import with_lags
from leastwise.tables.stored import Source, UnreadError, served
from leastwise.tables.table import Table

FEW_FITS = 50  # up to this many, each is a plain fit, so that all their findings are gathered
_SHORT = "Too few rows for a window."
_MOST_DIAGNOSED = 500  # fits whose residuals are checked unasked
_MANY_WINDOWS = 20_000  # past this, a sample of them may choose the kind of errors for all
_SAMPLED_WINDOWS = 200
_MOST_DISSENT = 0.1  # the share of that sample that may need other errors than classical ones


def fit_many(table: Table, spec: ModelSpec, each: Each, runner: Runner) -> Many:
    """The fits that `each` asks for. If none can be made, the first one's error is raised."""
    table, spec = with_lags(table, spec, runner, each.by, each.formulas)
    source = Source(table)
    jobs, wanted = plan_jobs(source, spec, each, runner)
    order = order_of(source, spec, each)
    _check_window(jobs[0], each)
    while True:
        piles = Piles(source, wanted, order, spec, runner)
        try:
            many = _Fitter(piles, jobs, each, runner).fit_all()
            break
        except UnreadError as error:
            if error.columns.issubset(wanted):
                raise
            wanted += sorted(error.columns)
    source.detach()
    return many


def _check_window(job: Job, each: Each) -> None:
    spec, plan, _ = job
    least = plan.intercept + sum(not any(atom.categorical for atom in term) for term in plan.terms)
    if isinstance(each.window, int) and each.window <= least:
        if not (spec.penalty.present or spec.auto):
            raise UsageError(
                option("window", each.window)
                + f" is too short for a model of {counted(least, 'term')}. A window needs more "
                "rows than terms."
            )


class _Fitter:
    """The making of all the fits to some stored rows, pile by pile."""

    def __init__(self, piles: Piles, jobs: list[Job], each: Each, runner: Runner) -> None:
        self.piles = piles
        self.each = each
        self.runner = runner
        self.local = Runner(runner.threads, Monitor())  # for passes over a few rows
        self.fits = PlainFits(piles, jobs, each.window is not None, [], [])
        self.first_error: LeastwiseError | None = None

    def fit_all(self) -> Many:
        """The fits."""
        try:
            many = self._without_fits()
            self._judge_codes()
            self._settle(many)
            for pile in range(len(self.piles.piles)):
                many.add(self._plain_fits(self._solve_together(many, pile), len(many)))
        finally:
            self.local.close()
        if not many.estimates:
            raise self._why_none(many)
        return many

    def _without_fits(self) -> Many:
        """The result with its keys, and with its notes and cautions on the rows."""
        piles = self.piles
        jobs = self.fits.jobs
        if not piles.labels:
            causes = listing(piles.counts.causes())
            problem = "has no row to use: " + causes if causes else "has no rows"
            raise DataError(f"{piles.source.name} " + problem + ".")
        repeated = repeated_files_finding(piles.source, piles.counts.ends, piles.requests[0])
        if "repeated-rows" not in jobs[0].spec.allowed:
            stop_at(repeated)
        runs = self.fits.runs
        for pile in range(len(piles.piles)):
            self.fits.firsts.append(sum(len(each.groups) for each in runs))
            runs.append(runs_in(piles, pile, self.each.window, self._first_stops(pile)))
        groups = np.concatenate([each.groups for each in runs])
        ends = np.concatenate([each.ends for each in runs])
        first, *others = dict.fromkeys(job.spec.family.title for job in jobs)
        return Many(
            title=listing([first, *(each[0].lower() + each[1:] for each in others)]),
            by=piles.by,
            labels=piles.labels,
            targets=[job.target for job in jobs],
            has_target_key=self.each.has_targets,
            groups=groups,
            window=self.each.window,
            time=piles.order.time,
            ends=None if self.each.window is None else ends,
            notes=notes_on_rows(piles, jobs[0]),
            cautions=[*filter(None, [repeated]), *cautions_on_rows(piles, jobs, groups, ends)],
            refit=self.fits,
        )

    def _first_stops(self, pile: int) -> Array | None:
        """For growing windows: where each group first has more usable rows than terms.

        With several targets, it is where the first of them has.
        """
        if self.each.window != "all":
            return None
        bounds = self.piles.bounds(pile)
        stops = []
        for job in self.fits.jobs:
            shared = shared_design(job, self.piles.table(pile), self.local)
            terms = np.full(len(bounds) - 1, len(job.plan.terms) + job.plan.intercept)
            so_far = np.arange(bounds[-1] + 1)
            if shared is not None:
                terms[:] = shared.terms
                block = served(self.piles.rows_of(pile), shared.rules.request)
                kept = None if job.spec.rows.fills else screen_rows(block, shared.rules).kept
                so_far = so_far if kept is None else np.append(0, np.cumsum(kept))
            if job.plan.categories and len(terms) > 1:  # each group has its own levels
                for at, run in enumerate(pairwise(bounds.tolist())):
                    own = shared_design(job, self.piles.table(pile, *run), self.local)
                    terms[at] = terms[at] if own is None else own.terms
            stops.append(np.searchsorted(so_far, so_far[bounds[:-1]] + terms + 1))
        return np.asarray(np.min(stops, axis=0))

    def _why_none(self, many: Many) -> LeastwiseError:
        """The error for fits of which none was made."""
        if self.first_error is not None:
            return self.first_error
        if many.ends is None or not np.isnan(many.ends).all():
            return DataError(
                many.statuses[max(many.statuses, key=lambda at: many.statuses[at] != _SHORT)]
            )
        longest = int(np.diff(self.piles.starts).max())
        whose = "The largest group" if self.each.by else self.piles.source.name
        return DataError(
            f"{whose} has {counted(longest, 'row')}, too few for "
            + option("window", self.each.window)
            + "."
        )

    def _judge_codes(self) -> None:
        """A step that tells each group or window which values may be missing-value codes."""
        if not (self.each.by or self.each.window):
            return
        jobs = self.fits.jobs
        names = [name for name, form in sorted(self.piles.wanted) if form == "number"]
        codes = possible_codes(self.piles.extremes(names, self.local)) if names else {}
        for at, job in enumerate(jobs):
            jobs[at] = job._replace(
                spec=replace(job.spec, rows=replace(job.spec.rows, codes=codes))
            )

    def _settle(self, many: Many) -> None:
        """A step that settles what depends on the number of fits: checks, and kinds of errors."""
        jobs = self.fits.jobs
        rows = int(self.piles.starts[-1])
        is_small = len(many) <= _MOST_DIAGNOSED and rows <= jobs[0].spec.diagnosed_rows
        for at, job in enumerate(jobs):
            if job.spec.diagnosed_rows and (many.window or not is_small):
                jobs[at] = job._replace(spec=replace(job.spec, diagnosed_rows=0))
            has_many = many.window and len(many.groups) > _MANY_WINDOWS
            if has_many and job.spec.errors.kind == "auto" and is_least_squares(job):
                self._choose_errors(many, at)

    def _choose_errors(self, many: Many, target: int) -> None:
        """A step that gives all windows classical errors, if nearly all of a sample choose so."""
        runs = np.linspace(0, len(many.groups) - 1, _SAMPLED_WINDOWS).astype(int).tolist()
        plain = (self.fits.at(run * len(many.targets) + target) for run in runs)
        fits = (each.attempt(self.local) for each in plain)
        kinds = [f.result.standard_errors for f in fits if isinstance(f, Fit)]
        classical = sum(each is not None and each.kind == "classical" for each in kinds)
        if kinds and classical >= (1 - _MOST_DISSENT) * len(kinds):
            job = self.fits.jobs[target]
            self.fits.jobs[target] = job._replace(spec=replace(job.spec, errors=ErrorsSpec()))
            many.notes.append(
                f"Every window of {many.targets[target]} has classical errors, since {classical} "
                f"of a sample of {len(kinds)} chose them; " + option("se") + " names another kind"
            )

    def _solve_together(self, many: Many, pile: int) -> list[int]:
        """The positions of a pile's fits that are left for plain fits, once it solves the rest."""
        jobs = self.fits.jobs
        runs = self.fits.runs[pile]
        positions = (self.fits.firsts[pile] + np.arange(len(runs.groups))) * len(jobs)
        is_left = np.ones((len(positions), len(jobs)), bool)
        if many.window is not None and (is_short := np.isnan(runs.ends)).any():
            is_left[is_short] = False
            for position in (positions[is_short, None] + np.arange(len(jobs))).ravel().tolist():
                many.statuses[position] = _SHORT
            runs, positions = runs.take(~is_short), positions[~is_short]
        by_plan = {id(job.plan): job for job in jobs if len(many) > FEW_FITS and len(positions)}
        suited = {plan for plan, job in by_plan.items() if is_least_squares(job)}
        quick = [
            at
            for at, job in enumerate(jobs)
            if id(job.plan) in suited and job.spec.errors.kind == "classical"
        ]
        first = self.fits.firsts[pile] * len(jobs)
        for estimates, statuses in self._together(pile, runs, positions, quick):
            many.statuses |= statuses
            is_left.ravel()[np.array(list(statuses), np.intp) - first] = False
            if estimates is not None:
                many.estimates.append(estimates)
                is_left.ravel()[estimates.positions - first] = False
        return list((np.flatnonzero(is_left) + first).tolist())

    def _together(
        self, pile: int, runs: Runs, positions: Array, targets: list[int]
    ) -> Iterator[Outcomes]:
        """The results of these targets' fits, as far as they can be solved together."""
        jobs = self.fits.jobs
        is_whole = self.each.window is None and self.piles.is_in_order(pile)
        while targets:
            first = jobs[targets[0]]
            alike = [at for at in targets if is_whole and shares_rows(jobs[at], first)]
            alike = alike or targets[:1]
            targets = sorted(set(targets).difference(alike))
            block = None if is_whole else self.piles.rows_of(pile, self.local)
            table = self.piles.table(pile)
            shared = shared_design(first, table, self.local)
            if shared is None or not can_share(shared, table):
                continue
            if block is not None:
                yield from solve_groups_or_windows(
                    shared, block, runs, positions + alike[0], self.runner
                )
            elif len(alike) > 1:
                names = {int(positions[0]) + at: jobs[at].target for at in alike}
                pieces = self.piles.piles[pile].pieces
                found = solve_each_target(shared, pieces, names, self.runner)
                yield Outcomes(found, {})

    def _plain_fits(self, positions: list[int], total: int) -> Iterator[tuple[int, Fit | str]]:
        """The plain fits at these positions, or the status of each that fails."""
        label = "Fitting"
        job = self.fits.jobs[0]
        if total > FEW_FITS and job.spec.errors.kind == "auto" and is_least_squares(job):
            label = "Choosing errors; " + option("se", "classical") + " is quicker"
        for plain, result in attempts(map(self.fits.at, positions), self.runner, self.local):
            self.runner.monitor.passing(label, plain.position, total)
            if isinstance(result, Fit):
                yield plain.position, result
                continue
            if self.first_error is None:
                self.first_error = result
            yield plain.position, result.args[0]
