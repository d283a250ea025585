"""The reduction of a model with absorbed effects, which are eliminated by their sums by level.

With D the dummies of all the levels and W the working weights, the slopes' problem has the columns
X - D (D'WD)^-1 D'WX (the Frisch-Waugh-Lovell theorem). `effects.within` makes it from one pass.
Before that, the levels that say nothing about the slopes are dropped. Afterwards, the slopes of a
logistic model are freed of the bias of short groups.
"""

import math
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.design import Design
from leastwise.design.effects import MARKED, Effects
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import DataError, listing
from leastwise.families import Family
from leastwise.fitting.accumulate import Working, for_scores_of, newton_rows
from leastwise.fitting.effects.conditional import tamed
from leastwise.fitting.effects.pruning import History, prune
from leastwise.fitting.effects.rank import Graph, nested_effects
from leastwise.fitting.effects.short_groups import Corrector
from leastwise.fitting.effects.within import Slopes, Solve, State, Within, with_whole_error
from leastwise.fitting.estimate import Estimate, LinearPredictor, Scores
from leastwise.fitting.identification.relations import relations_beside_effects
from leastwise.fitting.identification.separation import Directions, Suspects
from leastwise.fitting.loop import Loop
from leastwise.fitting.optimum import (
    Absorption,
    Correction,
    Information,
    Optimum,
    Scoring,
    Separation,
    Weigh,
)
from leastwise.fitting.reductions.null import null_anchor
from leastwise.fitting.reductions.reduction import USUAL_STEPS, Point, Reduction, Run, Step
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.solve import Solver, solve_along
from leastwise.fitting.totals import AbsorbedPath
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.factor import factorise
from leastwise.numerics.matrix import Matrix
from leastwise.numerics.solvers import newton
from leastwise.numerics.solvers.solution import Path, Penalty
from leastwise.passes.batches import Batch
from leastwise.passes.model_frame import ModelFrame

_STEPS_BETWEEN_SEARCHES = 3


@dataclass(frozen=True, kw_only=True)
class WithinEstimate(Estimate):
    """An estimate whose scores are those of what the effects leave of the columns."""

    state: State

    def scores(self, batch: Batch) -> Scores:
        z, _ = self.state.within(batch.x)
        offset = z[:, -1] if batch.x.offset is None else z[:, -1] + batch.x.offset
        return super().scores(replace(batch, x=Matrix.of(z[:, :-1], offset)))


class AbsorbedEffects(Reduction):
    """A point's state is a `within.State`. The design of `sample` holds no effects' values."""

    tolerance = 1e-8  # the last step is taken too
    close = 1e-7
    chooses_precision = True
    finds_every_direction = False

    def __init__(self, sample: Sample, family: Family, penalty: PenaltySpec) -> None:
        effects = _effects_of(sample)
        if effects.values is not None:
            sample = _redesigned(sample, Effects(effects.each, separated=effects.separated))
        super().__init__(sample, family, penalty)
        self._penalty = penalty
        self._history = History(sample.design, sample.columns.scale)
        self._singletons = 0
        self._separated = 0
        self._prepare(family, _effects_of(sample))

    @classmethod
    def needs(cls, family: Family, penalty: PenaltySpec, solver: SolverSpec) -> Needs:
        return Needs(gram=True)

    @classmethod
    def check_size(
        cls, frame: ModelFrame, design: Design, penalty: PenaltySpec, needs: Needs
    ) -> None:
        assert design.effects is not None
        remedy = "Absorb its large categories too."
        limits.TERMS_BESIDE_EFFECTS.check(design.width, "The model", remedy)
        size = 8 * (design.width + 1) * sum(design.effects.sizes)
        limits.LEVEL_BYTES.check(size, "The model", "Use fewer terms.")

    # The rows and the terms.

    def _prepare(self, family: Family, effects: Effects) -> None:
        """A step that drops the levels which cannot be fitted, and the terms that repeat others."""
        sample = self.sample
        frame = sample.matrix.frame
        has_singletons = any(each.sums[0].min() == 1 for each in frame.training.effects.values())
        is_fold = sample.segments != frame.training_segments
        if family.separation is not None or has_singletons or is_fold:
            rows = sample.rows_for_iterating
            if effects.separated:
                rows = sample.rows.encoded(structs.replace(sample.design, effects=effects))
            pruned = prune(rows, effects, family)
            self._history.add_pruning(pruned)
            self._singletons += pruned.singletons
            self._separated += pruned.separated
            if not all(pruned.effects.sizes):
                raise _nothing_left(effects)
            if effects.separated or not pruned.kept.all():
                sample = sample.summed_again(_redesigned(sample, pruned.effects).layout)
        self.among = sample.columns.usable
        self._dependencies: dict[int, Array] = {}
        if not self._penalty.present:
            found = factorise(sample.system, self._penalty.smoothing)
            if found.dependencies and sample.can_be_more_precise:
                sample = sample.in_double_double()
                found = factorise(sample.system, self._penalty.smoothing)
            self.among = found.kept
            self._dependencies = found.dependencies
        self.sample = sample
        self.within = Within(sample)
        self._holds_slopes = False

    def drop_rows(self, family: Family, separation: Separation) -> bool:
        effects = _effects_of(self.sample)
        marker = separation.combination
        assert marker is not None
        if separation.complete:
            raise _nothing_left(effects)
        self._separated += separation.rows
        self._history.add_marker(marker)
        self._prepare(family, structs.replace(effects, separated=(*effects.separated, marker)))
        return True

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.within)

    # The steps.

    def predictor(self, state: State) -> LinearPredictor:
        return LinearPredictor(state.shift, state.coef, 0.0, state.effects)

    def origin(self, family: Family, solver: Solver) -> tuple[Point, bool]:
        return self._first_point(family, solver.unpenalised, np.zeros_like(self.among)), False

    def start(self, family: Family, solver: Solver, near: LinearPredictor | None) -> Point:
        return self._first_point(family, solver, self.among)

    def _first_point(self, family: Family, solver: Solver, among: Array) -> Point:
        """The step from each row's own guess at eta, so that no effect starts far out."""
        within = self.within
        mean = float(self.sample.columns.mean[-1])
        state = within.origin(family.link.eta(mean))
        sums = within.sum(state, partial(_at_first_guess, family, mean))
        first = within.solve(state, sums, within.equations(sums), self._slopes(solver, among), 1e-2)
        point = self.accumulate(family, first.state())
        return point if math.isfinite(point.deviance) else self.accumulate(family, state)

    def accumulate(self, family: Family, state: State) -> Point:
        if family.is_m_estimator:  # a wild outlier leaves huge effects that cancel, but not exactly
            state = state.centred(self.within.sizes)
        sums = self.within.sum(state, partial(_step_rows, family))
        sums = sums._replace(totals=for_scores_of(family, sums.totals))
        return Point(state, sums.totals.deviance if sums.totals.finite else math.inf, sums)

    def _slopes(self, solver: Solver, among: Array | None = None) -> Slopes:
        return Slopes(solver, self.among if among is None else among, self._holds_slopes)

    def step(self, family: Family, point: Point, solver: Solver, last_length: float) -> Step:
        """The step. Far from the minimum, the effects are solved for no better than it is good."""
        equations = self.within.equations(point.sums)
        solve = partial(self.within.solve, point.state, point.sums, equations, self._slopes(solver))
        found = solve(min(last_length / 10, 1e-2))
        if found.length < 100 * self.tolerance * family.unit:
            found = solve(1e-12)
        if self._holds_slopes:  # which may have left a level far from its place
            found = replace(found, change=tamed(found.change))
        solution = replace(found.solution, anchor=Doubled(0.0))
        return Step(solution, found.system, found.length, found.state, details=found)

    def pull(self, family: Family, point: Point, solver: Solver) -> Array:
        found: Solve = self.step(family, point, solver.unpenalised, 0.0).details
        return np.asarray(np.abs(found.system.xty) * found.varies)

    def settled(self, solver: Solver) -> Solve:
        """Least squares within the effects, from as many passes as its digits need."""
        origin = self.within.origin(self.sample.layout.shift[-1])
        return self.within.settle(origin, _residual_rows, self._slopes(solver))

    # Separation.

    def may_run_away(self, family: Family, step: Step, solver: Solver, steps: int) -> bool:
        later = steps - USUAL_STEPS - 1
        return later >= 0 and later % _STEPS_BETWEEN_SEARCHES == 0

    def unseen(self, suspects: Suspects, free: Array, move: LinearPredictor) -> Directions | None:
        """The move, less its least-squares fit on the rows that are not suspect."""
        count = self.rows.sum(partial(_count, suspects), "Checking for separation")
        if not count:
            return None
        move = replace(move, coef=move.coef * free)
        if count < self.sample.columns.rows:
            within = Within(self.sample)
            solver = Solver(SolverSpec(), self.sample.design, Penalty(self.sample.columns.scale))
            local = partial(_not_suspect, suspects, move)
            fit = within.settle(within.origin(), local, Slopes(solver, free)).state()
            move = move.less(self.predictor(fit))
        assert move.effects is not None
        weights = np.append(0.0, move.coef)[None, :, None]
        return Directions(move.shift, weights, MARKED / 100, move.effects[:, None])

    # The result.

    def _last_solve(self, run: Run) -> Solve:
        """The run's last step, refined, with how many there were and whether they converged."""
        last: Solve = run.step.details
        if run.converged:
            local = partial(_step_rows, run.family)
            last = self.within.settle(run.point.state, local, self._slopes(run.solver), last)
        change = (last.solution.coef.hi - last.start.coef) * last.system.columns.scale
        left = float(np.abs(change).max(initial=0.0))
        solution = replace(
            last.solution,
            name="newton",
            error=last.solution.error + left * min(100 * last.length + 0.01, 1.0),
            converged=run.converged and last.solution.converged,
            iterations=run.iterations + 1,
            history=run.history,
        )
        return replace(last, solution=solution)

    def optimum(self, run: Run) -> Optimum:
        family = run.family
        last = self._last_solve(run)
        has_slopes = last.converged and last.solution.converged and last.solution.kept.any()
        if not (family.has_conditional_likelihood and has_slopes) or self._penalty.present:
            return self.optimum_at(family, run.solver, self.sample, last.state(), last)
        refit = partial(self._refitted, family, run.solver, last.solution.kept)
        corrector = Corrector(family, run.solver, self.within, last, refit)
        last, scores, correction = corrector.corrected(self.graph)
        return self.optimum_at(
            family, run.solver, self.sample, last.state(), last, scores, correction
        )

    def _refitted(self, family: Family, solver: Solver, kept: Array, state: State | None) -> Solve:
        """The best effects for a state's slopes, or for none."""
        held = copy(self)
        held.within = copy(self.within)
        held.among = kept
        held._holds_slopes = True
        start = (
            held.start(family, solver, None) if state is None else held.accumulate(family, state)
        )
        loop = Loop(family, held, solver, watched=True, seeks_separation=False)
        stopping = solver.spec.stopping(self.tolerance, newton.MOST_STEPS)
        return held._last_solve(loop.run(start, *stopping))

    def least_squares(self, family: Family, solver: Solver) -> Optimum:
        last = self.settled(solver)
        return self.optimum_at(family, solver, self.sample, last.state(), last)

    def optimum_at(
        self,
        family: Family,
        solver: Solver,
        sample: Sample,
        state: State,
        last: Solve,
        scores: Estimate | None = None,
        correction: Correction | None = None,
    ) -> Optimum:
        """The fit at `state`. The `sample` has the model's terms, and `last` their solution.

        A `correction` of the slopes comes with the `scores` of its own estimating equations.
        """
        width = sample.columns.width
        solution = with_whole_error(sample.columns, last.system, last.solution)
        converged = solution.converged and last.converged
        solution = replace(
            solution,
            anchor=Doubled(0.0),
            dependencies={t: v[:width] for t, v in self._dependencies.items() if t < width},
            converged=converged,
            error=solution.error if converged else math.nan,
        )
        effects = structs.replace(
            _effects_of(sample),
            values=state.effects,
            links=self.graph.links(),
            dropped=self._history.dropped(family),
            shortfall=1 / correction.rows_each if correction else 0.0,
        )
        absorption = Absorption(
            design=structs.replace(sample.design, effects=effects),
            singletons=self._singletons,
            separated=self._separated,
            rank=self.graph.rank(list(range(len(effects.each)))),
            groups=self.graph.groups,
            explained=np.flatnonzero(self.among[:width] & ~solution.kept).tolist(),
            partners={t: v for t, v in last.solution.dependencies.items() if self.among[t]},
            solved=last.converged,
            squares=last.system.total_squares,
            nesting=cache(partial(_nesting, self.graph, sample)),
            correction=correction,
        )
        if not solver.penalty.shrinks:  # a penalty settles every slope
            relations = relations_beside_effects(sample, solution, absorption, state.shares)
            design = structs.replace(absorption.design, relations=relations)
            absorption = replace(absorption, design=design)
        return Optimum(
            sample=sample,
            family=family,
            solution=solution,
            problem=last.system,
            precise=last.system.precise,
            information=partial(self._information, family, solver, state, last, scores),
            null_anchor=partial(null_anchor, family, sample),
            residual_squares=last.residual_squares if family.quadratic else None,
            absorption=absorption,
        )

    def _information(
        self,
        family: Family,
        solver: Solver,
        state: State,
        last: Solve,
        scores: Estimate | None,
        weigh: Weigh | None,
    ) -> Information:
        """The inverse within the effects. At other weights, the columns are centred anew."""
        if weigh is not None:
            free = last.solution.kept.copy()
            free[list(last.solution.at_bounds)] = False
            unbounded = replace(solver, penalty=replace(solver.penalty, bounds=None))
            slopes = Slopes(unbounded, free, held=True)
            last = self.within.settle(state, partial(_weighted_rows, weigh), slopes)
            state = last.state()
        assert last.solution.root is not None
        predictor = LinearPredictor(0 * state.shift, state.coef, 0.0)
        within = scores or WithinEstimate(family, predictor, 1.0, state=state)
        rows = self.rows if self.sample.rows.table.in_memory else self.sample.rows

        def scoring(plain: Estimate) -> Scoring:
            estimate = replace(within, family=plain.family, scale=plain.scale, bread=plain.bread)
            return Scoring(estimate, rows)

        return Information(last.system.columns.basis(last.solution.root), scoring=scoring)

    # Paths of penalties.

    def with_effects(self, path: Path, effects: list[Array | None]) -> Path:
        linked = structs.replace(_effects_of(self.sample), links=self.graph.links())
        design = structs.replace(self.sample.design, effects=linked)
        return AbsorbedPath.of_effects(path, self.sample, design, np.array(effects).T)

    def least_squares_path(self, solvers: list[Solver]) -> Path:
        """The path on one reduced problem. The effects at each fit follow from its slopes."""
        last = self.settled(solvers[0])
        columns = last.system.columns
        columns = replace(columns, spread=columns.spread * np.append(last.varies, True))
        path = solve_along(replace(last.system, columns=columns), solvers)
        state = last.state()
        effects: list[Array | None] = [replace(state, coef=coef).effects for coef in path.coef.T]
        return self.with_effects(replace(path, anchor=Doubled(np.zeros(len(solvers)))), effects)


def _with_offset(batch: Batch, eta: Array) -> Array:
    return eta if batch.x.offset is None else eta + batch.x.offset


def _step_rows(family: Family, batch: Batch, eta: Array) -> Working:
    return newton_rows(family, batch, _with_offset(batch, eta))


def _at_first_guess(family: Family, mean: float, batch: Batch, eta: Array) -> Working:
    guess = family.first_guess(batch.y, mean)
    rows = newton_rows(family, batch, guess)
    return rows._replace(target=rows.target + guess - _with_offset(batch, eta))


def _residual_rows(batch: Batch, eta: Array) -> Working:
    return Working(batch.x, batch.y - eta, batch.weights)


def _weighted_rows(weigh: Weigh, batch: Batch, eta: Array) -> Working:
    return Working(batch.x, np.zeros(len(eta)), weigh(batch, _with_offset(batch, eta)))


def _not_suspect(suspects: Suspects, move: LinearPredictor, batch: Batch, eta: Array) -> Working:
    target = move(replace(batch.x, offset=None)) - eta
    return Working(batch.x, target, 1.0 - suspects(batch)[:, 0])


def _count(suspects: Suspects, batch: Batch) -> Array:
    return np.asarray(suspects(batch).sum())


def _effects_of(sample: Sample) -> Effects:
    assert sample.design.effects is not None
    return sample.design.effects


def _redesigned(sample: Sample, effects: Effects) -> Sample:
    return sample.redesigned(structs.replace(sample.design, effects=effects))


def _nothing_left(effects: Effects) -> DataError:
    names = listing([effect.name for effect in effects.each])
    return DataError(
        f"With the effects of {names}, every row is alone in a level or is predicted without "
        "error, so nothing is left to fit. Absorb fewer effects, or coarser ones."
    )


def _nesting(
    graph: Graph, sample: Sample, ways: tuple[tuple[str, ...], ...]
) -> tuple[list[int], int]:
    every = list(range(len(_effects_of(sample).each)))
    nested = nested_effects(sample.rows, ways)
    others = [at for at in every if at not in nested]
    return nested, graph.rank(every) - graph.rank(others)
