"""`Fitter`, which takes a model from its design to a finished fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from leastwise.design.design import Design
from leastwise.design.plan import Plan
from leastwise.design.priors import is_smooth
from leastwise.design.spec.bounds import check_identified
from leastwise.design.spec.model_spec import ModelSpec, PenaltySpec, SolverSpec
from leastwise.families import Family
from leastwise.families.properties import Property
from leastwise.fitting import loop
from leastwise.fitting.estimate import LinearPredictor
from leastwise.fitting.identification.noise import noise_of
from leastwise.fitting.identification.relations import may_have_relations, with_relations
from leastwise.fitting.information import estimate_of
from leastwise.fitting.optimum import Fitted, Optimum
from leastwise.fitting.precision import solve_accurately
from leastwise.fitting.reductions.reduction import Reduction
from leastwise.fitting.sample.magnitudes import check_solution
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs, check_layout, plan_layout
from leastwise.fitting.solve import Solver, check_determined
from leastwise.fitting.totals import training_totals
from leastwise.messages import option
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers import svd
from leastwise.numerics.solvers.solution import Path
from leastwise.passes.batches import less_offset
from leastwise.passes.model_frame import ModelFrame

# Each of these is loaded only when a model needs it.
_REDUCTIONS = {
    "intercept": "reductions.intercept:Intercept",
    "cut-points": "reductions.cut_points:CutPoints",
    "classes": "reductions.classes:ClassIntercepts",
    "effects": "reductions.effects:AbsorbedEffects",
    "instruments": "reductions.instruments:Instruments",
    "adoption": "reductions.adoption:StaggeredAdoption",
    "random": "reductions.random:RandomEffectsReduction",
}
_OPTIMISERS = {
    "quantile": "optimisers.quantile:minimise",
    "firth": "optimisers.firth:minimise",
}


@cache
def _loaded(name: str) -> Any:
    return resolve_name(f"leastwise.fitting.{name}")


@dataclass(frozen=True)
class Fitter:
    """A family, a penalty, a solver and a reduction. `read` and then `fit` give a `Fitted`."""

    family: Family
    penalty: PenaltySpec
    solver: SolverSpec
    reduction: type[Reduction]
    start: LinearPredictor | None = None  # a point that is known to be near the minimum

    @classmethod
    def of(cls, spec: ModelSpec, plan: Plan | None = None) -> "Fitter":
        """The fitter of a specification, whose `plan` may call for a reduction of its own."""
        name = (plan and plan.reduction) or spec.family.reduction
        return cls(spec.family, spec.penalty, spec.solver, _loaded(_REDUCTIONS[name]))

    # The first pass.

    def needs(self, design: Design | None = None) -> Needs:
        """The demands on the layout of the matrix.

        A model that REML shrinks needs a Gram matrix, and plain float64 sums are enough for it.
        """
        if design is not None and self.penalty.shrinks_all:
            remedy = (
                "Use fewer columns, or "
                + option("penalty")
                + " in place of "
                + option("auto", True)
                + "."
            )
            return Needs(gram=True, remedy=remedy)
        if design is not None and design.has_splines and any(map(is_smooth, design.terms)):
            return Needs(gram=True, remedy="Use fewer terms, or cross fewer splines.")
        return self.reduction.needs(self.family, self.penalty, self.solver)

    def check_size(self, frame: ModelFrame, design: Design) -> None:
        """A check that the model is within the limits, from its widths and counts alone."""
        needs = self.needs(design)
        self.reduction.check_size(frame, design, self.penalty, needs)
        check_layout(frame, design, needs)

    def read(self, frame: ModelFrame, design: Design, prior: Moments | None = None) -> Sample:
        """The training sample, from one pass. `prior` sums the rows of earlier calls."""
        self.penalty.box(design)  # which refuses a bound that names no term, before the pass
        if design.offsets and self.family.link.additive:
            frame = replace(frame, dataset=frame.dataset.transformed(less_offset))
        frame, layout = plan_layout(frame, design, self.needs(design), prior)
        return draw_sample(read_matrix(frame, layout))

    # The fit.

    def fit(self, sample: Sample, alpha: float | None) -> Fitted:
        """The fit to report. The rows are summed again if its digits need that."""
        if self.reduction.chooses_precision:
            optimum = self.solve(sample, alpha)
        else:
            solve = partial(self.solve, alpha=alpha)
            solver_for = partial(self.solver_for, alpha=alpha)
            optimum = solve_accurately(self.family, self.penalty, sample, solve, solver_for)
        check_solution(optimum.solution)
        if not self.solver.minimum_norm and not alpha:
            check_identified(self.penalty.bounds, optimum.sample.design, optimum.dependencies)
        null_anchor = None
        if optimum.null_anchor and "deviance" in self.family.statistics:
            null_anchor = None if self.penalty.present else optimum.null_anchor()
        totals = training_totals(
            optimum.family,
            optimum.sample,
            optimum.solution,
            optimum.predictor,
            optimum.residual_squares,
            null_anchor,
        )
        estimate, scoring = estimate_of(optimum, totals, self.penalty, self.solver.sandwich)
        fitted = Fitted(
            **vars(optimum),
            estimate=estimate,
            totals=totals,
            alpha=alpha,
            penalty=self.penalty,
            solver=self.solver,
            reduced_scoring=scoring,
        )
        sample = self._for_new_rows(fitted)
        return fitted if sample is fitted.sample else replace(fitted, sample=sample)

    def _for_new_rows(self, fitted: Fitted) -> Sample:
        """The sample, with a design that holds what predictions, statuses and intervals need.

        A penalty settles every coefficient, and the scikit-learn estimators score every row.
        """
        before = fitted.sample
        if fitted.absorption is not None:
            return before.redesigned(fitted.absorption.design)
        if fitted.mixed is not None:
            before = before.redesigned(before.design.alike(random=fitted.mixed.random))
        if fitted.alpha or self.penalty.shrinks_all or self.solver.minimum_norm:
            return before
        noise = noise_of(before, fitted.estimate, fitted.totals)
        if noise is None and not may_have_relations(before, fitted):
            return before
        design = with_relations(before, fitted, self.solver_for(before, None).penalty)
        sample = before.redesigned(design.alike(noise=noise))
        # The encoded rows are the same, so those that earlier passes kept still serve.
        vars(sample)["rows_for_iterating"] = before.rows_for_iterating
        return sample

    def solve(self, sample: Sample, alpha: float | None) -> Optimum:
        """The coefficients alone, by the user's solver."""
        family = self.family
        if not alpha and not family.has(Property.PLAIN_MATRIX) and not sample.layout.wide:
            check_determined(sample.columns)
        if family.optimiser in _OPTIMISERS:
            minimise = _loaded(_OPTIMISERS[family.optimiser])
            optimum: Optimum = minimise(family, sample, self.solver)
            return optimum
        solver_for = partial(self.solver_for, alpha=alpha)
        optimum = loop.minimise(family, self._reduced(sample), solver_for, self.start)
        if self.solver.by_gradient:
            from leastwise.fitting.optimisers.descent import descend_from_zero

            optimum = descend_from_zero(solver_for(sample), optimum)
        solution = optimum.solution
        # A direct solver has already shared the effect of redundant terms, but the loop has not.
        if self.solver.minimum_norm and solution.iterations and not (alpha or self.penalty.bounds):
            if solution.dependencies or not solution.kept.all():
                scale = self.penalty.scale(sample.columns)
                solution = svd.along_dependencies(sample.columns, solution, scale)
                return replace(optimum, solution=solution)
        return optimum

    def solver_for(self, sample: Sample, alpha: float | None) -> Solver:
        """The solver of each step's problem, with the penalty as it weighs beside these rows."""
        return self.solvers_for(sample, [alpha])[0]

    def solvers_for(self, sample: Sample, alphas: Sequence[float | None]) -> list[Solver]:
        """The `solver_for` each of these alphas."""
        penalties = self.penalty.on(sample.design, sample.columns, alphas)
        return [Solver(self.solver, sample.design, penalty) for penalty in penalties]

    def _reduced(self, sample: Sample) -> Reduction:
        return self.reduction(sample, self.family, self.penalty)

    # Paths of penalties, along which the family's parameters are held.

    def path(self, sample: Sample, alphas: list[float]) -> Path:
        """The coefficients for each alpha, strongest first."""
        reduction = self._reduced(sample)
        solvers = self.solvers_for(reduction.sample, alphas)
        return loop.minimise_along(self.family, reduction, solvers)

    def largest_l1(self, sample: Sample) -> float:
        """The smallest l1, for one unit of the rows' weight, at which every slope is zero."""
        reduction = self._reduced(sample)
        solver = self.solver_for(reduction.sample, None)
        return loop.largest_l1(self.family, reduction, solver) / reduction.sample.columns.weight

    def calibrated(self, sample: Sample, alpha: float) -> "Fitter":
        """The fitter with any parameter of its family estimated at this alpha."""
        if self.family.pilot() is None:
            return self
        return replace(self, family=self.solve(sample, alpha).family)
