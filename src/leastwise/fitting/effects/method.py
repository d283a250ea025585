"""The method for a model with absorbed effects."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.effects import Dropped, Effects
from leastwise.errors import DataError, listing
from leastwise.fitting.effects.pruning import History, prune
from leastwise.fitting.effects.rank import Graph, nested_effects
from leastwise.fitting.effects.short_groups import Corrector
from leastwise.fitting.effects.steps import Steps
from leastwise.fitting.effects.within import Solve, State, Within, with_whole_error
from leastwise.fitting.estimate import Estimate, LinearPredictor, Scores
from leastwise.fitting.identification.relations import relations_beside_effects
from leastwise.fitting.method import Fitted, Method, Scoring
from leastwise.fitting.methods.least_squares import LeastSquares
from leastwise.fitting.null import null_anchor
from leastwise.fitting.optimum import Absorption, Correction, Optimum
from leastwise.fitting.sample.magnitudes import check_solution
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.totals import Totals, measure
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Penalty, Solution
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame


@dataclass(frozen=True, kw_only=True)
class WithinEstimate(Estimate):
    """Its scores are those of what the effects leave of the columns, which have no shift."""

    state: State

    def scores(self, batch: Batch) -> Scores:
        z = self.state.within(batch.x)
        offset = z[:, -1] if batch.x.offset is None else z[:, -1] + batch.x.offset
        return super().scores(replace(batch, x=Matrix.of(z[:, :-1], offset)))


@dataclass(frozen=True)
class Absorbed:
    """The effects taken out of a sample, whose design does not hold their values yet."""

    sample: Sample
    within: Within
    last: Solve
    repeats: Solution  # of the terms as they are, which shows those that others explain
    singletons: int
    separated: int
    dropped: Dropped | None = None

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.within)


class AbsorbingMethod(Method):
    """Least squares within the effects or, for another family, Newton's steps of it."""

    def needs(self) -> Needs:
        return Needs(summary=True)

    def check_size(self, frame: ModelFrame, design: Design) -> None:
        assert design.effects is not None
        remedy = "Absorb its large categories too."
        limits.TERMS_BESIDE_EFFECTS.check(design.width, "The model", remedy)
        size = 8 * (design.width + 1) * sum(design.effects.sizes)
        limits.LEVEL_BYTES.check(size, "The model", "Use fewer terms.")
        super().check_size(frame, design)

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        return self.fit(sample, None).optimum

    def fit(self, sample: Sample, alpha: float | None) -> Fitted:
        absorbed = self.absorb(sample)
        last, sample = absorbed.last, absorbed.sample
        solution = last.solution
        has_slopes = last.converged and solution.converged and solution.kept.any()
        if not (self.family.link.name == "logit" and has_slopes):
            return self.fitted(absorbed, sample, last.state(), last)
        corrector = Corrector(self.family, self.solver, absorbed.within, last)
        last, scores, correction = corrector.corrected(absorbed.graph)
        return self.fitted(absorbed, sample, last.state(), last, scores, correction)

    def absorb(self, sample: Sample) -> Absorbed:
        """Drop the rows that cannot be fitted, and fit the rest."""
        effects, singletons, separated = _effects_of(sample), 0, 0
        counts = (each.sums[0] for each in sample.matrix.frame.training.effects.values())
        may_drop = not self.family.quadratic or any(rows.min() == 1 for rows in counts)
        history = History(sample.design, sample.columns.scale)
        while True:
            if may_drop:
                rows = sample.rows_for_iterating
                if effects.separated:
                    rows = sample.rows.encoded(structs.replace(sample.design, effects=effects))
                pruned = prune(rows, effects, self.family)
                history.add_pruning(pruned)
                singletons, separated = singletons + pruned.singletons, separated + pruned.separated
                if singletons or separated:
                    sample = _with_rows_of(sample, effects := pruned.effects)
            sample, repeats = self._repeats(sample)
            within = Within(sample, repeats.kept, self.penalty.smoothing)
            if self.family.quadratic:
                last = within.settle(within.origin(sample.layout.shift[-1]), _residuals)
                return Absorbed(sample, within, last, repeats, singletons, separated)
            last = (steps := Steps(self.family, within)).run(self.solver)
            if steps.found is None:
                dropped = history.dropped(self.family)
                return Absorbed(sample, within, last, repeats, singletons, separated, dropped)
            if steps.found.rows == sample.columns.rows:
                raise _nothing_left(effects)
            effects = structs.replace(effects, separated=(*effects.separated, steps.found.marker))
            separated += steps.found.rows
            history.add_marker(steps.found.marker)

    def _repeats(self, sample: Sample) -> tuple[Sample, Solution]:
        trial = cholesky.solve(sample.system, self.penalty.on(sample.columns, None))
        if trial.dependencies and self.can_be_more_precise(sample):
            return self._repeats(self.in_double_double(sample))
        return sample, trial

    def fitted(
        self,
        absorbed: Absorbed,
        sample: Sample,
        state: State,
        last: Solve,
        scoring: Estimate | None = None,
        correction: Correction | None = None,
    ) -> Fitted:
        """The fit at `state`. Its `sample` has the model's terms, and `last` their solution.

        A `correction` of the slopes comes with the `scoring` of its own estimating equations.
        """
        graph, repeats, width = absorbed.graph, absorbed.repeats, sample.columns.width
        solution = with_whole_error(sample.columns, last.system, last.solution)
        converged = solution.converged and last.converged
        solution = replace(
            solution,
            anchor=Doubled(0.0),
            dependencies={t: v[:width] for t, v in repeats.dependencies.items() if t < width},
            converged=converged,
            error=solution.error if converged else math.nan,
        )
        check_solution(solution)
        effects = structs.replace(
            _effects_of(sample),
            values=state.effects,
            links=graph.links(),
            dropped=absorbed.dropped,
            shortfall=1 / correction.rows_each if correction else 0.0,
        )
        absorption = Absorption(
            singletons=absorbed.singletons,
            separated=absorbed.separated,
            rank=graph.rank(list(range(len(effects.each)))),
            groups=graph.groups,
            explained=np.flatnonzero(repeats.kept[:width] & ~solution.kept).tolist(),
            partners={t: v for t, v in last.solution.dependencies.items() if repeats.kept[t]},
            solved=last.converged,
            squares=absorbed.last.system.total_squares,
            nesting=cache(partial(_nesting, graph, sample)),
            correction=correction,
        )
        optimum = Optimum(
            solution,
            last.system,
            last.system.precise,
            residual_squares=last.residual_squares if self.family.quadratic else None,
            absorption=absorption,
        )
        scoring = scoring or WithinEstimate(
            self.family, LinearPredictor(0 * state.shift, state.coef, 0.0), 1.0, state=state
        )
        relations = relations_beside_effects(sample, solution, absorption, state.shares)
        whole = sample.redesigned(
            structs.replace(sample.design, effects=effects, relations=relations)
        )
        totals = self._totals(sample, whole, optimum)
        estimate = self.estimate(whole, optimum, totals)
        assert estimate.bread is not None
        bread = estimate.bread._replace(absorbed=absorption.rank)
        scale = 1.0
        if self.family.estimates_dispersion:
            scale = math.sqrt(totals.pearson / max(bread.rows - bread.effective_rank, 1))
        rows = (
            absorbed.sample.rows_for_iterating
            if sample.rows.table.in_memory
            else absorbed.sample.rows
        )
        estimate = Estimate(self.family, estimate.predictor, scale, bread)
        scores = Scoring(replace(scoring, scale=scale, bread=bread), rows)
        return Fitted(estimate, whole, optimum, totals, None, self, scores)

    def _totals(self, bare: Sample, whole: Sample, optimum: Optimum) -> Totals:
        if self.family.quadratic:
            return LeastSquares(self.family, self.penalty, self.solver).training_totals(
                bare, optimum
            )
        predictor = LinearPredictor.of(bare.layout.shift[:-1], optimum.solution)
        values, rows = _effects_of(whole).values, bare.rows_for_iterating
        totals = measure(
            rows,
            self.family,
            replace(predictor, coef=predictor.coef[:, None], effects=values),
            bare.columns.rows,
            reported=True,
            null_anchor=null_anchor(self.family, bare),
        )
        assert totals is not None
        return totals


def _residuals(batch: Batch, eta: Array) -> tuple[float, Array, Array | None]:
    return 0.0, batch.y - eta, batch.weights


def _effects_of(sample: Sample) -> Effects:
    assert sample.design.effects is not None
    return sample.design.effects


def _nothing_left(effects: Effects) -> DataError:
    names = listing([effect.name for effect in effects.each])
    return DataError(
        f"With the effects of {names}, every row is alone in a level or is predicted without "
        "error, so nothing is left to fit. Absorb fewer effects, or coarser ones."
    )


def _redesigned(sample: Sample, effects: Effects) -> Sample:
    return sample.redesigned(structs.replace(sample.design, effects=effects))


def _with_rows_of(sample: Sample, effects: Effects) -> Sample:
    """The rows that these effects keep, summed in another pass."""
    if not all(effects.sizes):
        raise _nothing_left(effects)
    return draw_sample(read_matrix(sample.matrix.frame, _redesigned(sample, effects).layout))


def _nesting(graph: Graph, sample: Sample, clusters: tuple[str, ...]) -> tuple[list[int], int]:
    every = list(range(len(_effects_of(sample).each)))
    nested = nested_effects(sample.rows, clusters)
    others = [at for at in every if at not in nested]
    return nested, graph.rank(every) - graph.rank(others)
