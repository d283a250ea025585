"""What every method of fitting offers, and the steps that they share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.design.priors import is_smooth
from leastwise.design.spec.model_spec import PenaltySpec, SolverSpec
from leastwise.errors import FitError
from leastwise.families import Family
from leastwise.fitting import direct
from leastwise.fitting.descent import LossFunction, descend_from_zero
from leastwise.fitting.estimate import Bread, Estimate, LinearPredictor
from leastwise.fitting.identification.held_out import as_predicted, is_judged
from leastwise.fitting.identification.noise import noise_of
from leastwise.fitting.identification.relations import with_relations
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.refinement import dependencies_hold
from leastwise.fitting.sample.magnitudes import check_solution
from leastwise.fitting.sample.model_matrix import ModelMatrix, Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs, check_layout, plan_layout
from leastwise.fitting.totals import Totals, measure
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers import cholesky, svd
from leastwise.numerics.solvers.solution import Path, Penalty, Solution
from leastwise.passes.batches import less_offset
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import Fold


class Scoring(NamedTuple):
    """An estimate, and the rows whose scores it gives."""

    estimate: Estimate
    rows: Dataset


@dataclass(frozen=True)
class Fitted:
    """An estimate, with the rows that it was fitted to and how that went."""

    estimate: Estimate
    sample: Sample
    optimum: Optimum
    totals: Totals
    alpha: float | None
    method: "Method"  # with the family's parameters as they were estimated
    scoring: Scoring | None = None  # where the scores are not those of the sample's own columns

    def smeared(self, factor: float) -> "Fitted":
        """The fit of a logged target, with the factor that turns its predictions into means."""
        design = self.sample.design
        target = structs.replace(design.target, smearing=factor)
        return replace(self, sample=self.sample.redesigned(structs.replace(design, target=target)))


@dataclass(frozen=True)
class Method(ABC):
    """A way to minimise a family's deviance. Its route and its precision are its own affair.

    `read` and then `fit` give an estimate. A subclass supplies `minimise`; for a family that takes
    a penalty, `minimise_along` and `largest_l1` too; and for the gradient solvers, `loss_function`.
    """

    family: Family
    penalty: PenaltySpec
    solver: SolverSpec
    start: LinearPredictor | None = None  # a point near the minimum, for a method that iterates

    @abstractmethod
    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        """The exact minimum."""

    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        """The minima for penalties that weaken, closely enough to tell one from the next."""
        raise NotImplementedError

    def largest_l1(self, sample: Sample, scale: Array) -> float:
        """The smallest l1 at which every coefficient is zero."""
        raise NotImplementedError

    def loss_function(self, sample: Sample, penalty: Penalty) -> LossFunction:
        """What a gradient solver descends on."""
        raise NotImplementedError

    def needs_precision(self, sample: Sample, trial: Solution) -> bool:
        """Whether a Cholesky solve of the float64 summary shows it to be too coarse.

        For a method that iterates, the summary only decides which terms are redundant.
        """
        if not trial.dependencies or self.penalty.present:
            return False
        return self.solver.minimum_norm or not dependencies_hold(sample, trial)

    def calibrated(self, sample: Sample, alpha: float) -> "Method":
        """The method with any parameter of its family estimated, at this alpha, and then held."""
        return self

    def null_anchor(self, sample: Sample) -> float | Array | None:
        """That of the model with no slopes, if the family's statistics compare with one."""
        return None

    def needs(self) -> Needs:
        """What the layout has to provide."""
        solver, own = self.solver, not self.family.takes_solver
        return Needs(
            summary=solver.name != "auto" or solver.sandwich or solver.continuable or own,
            centred_powers=solver.by_cholesky and not self.penalty.present,
            precision=solver.continuable,
        )

    def layout_needs(self, design: Design) -> Needs:
        """The `needs` of this design. REML works on the summary, and its ridge conditions that."""
        if self.penalty.shrinks_all:
            return Needs(summary=True, remedy="Use fewer columns, or --penalty in place of --auto.")
        if design.has_splines and any(map(is_smooth, design.terms)):
            return Needs(summary=True, remedy="Use fewer terms, or cross fewer splines.")
        return self.needs()

    def check_size(self, frame: ModelFrame, design: Design) -> None:
        """Refuse a model that is past a limit, from its widths and counts alone."""
        check_layout(frame, design, self.layout_needs(design))

    def read(self, frame: ModelFrame, design: Design, prior: Moments | None = None) -> Sample:
        """The training sample, from one pass. `prior` sums the rows of earlier calls."""
        if design.offsets and self.family.link.additive:
            frame = replace(frame, dataset=frame.dataset.transformed(less_offset))
        frame, layout = plan_layout(frame, design, self.layout_needs(design), prior)
        return draw_sample(read_matrix(frame, layout))

    def fit(self, sample: Sample, alpha: float | None) -> Fitted:
        """The fit to report. The rows are summed again if that is needed for its digits."""
        sample, optimum = self.solve_accurately(sample, alpha)
        check_solution(optimum.solution)
        method = replace(self, family=optimum.family or self.family)
        totals = method.training_totals(sample, optimum)
        estimate = method.estimate(sample, optimum, totals)
        return self.for_new_rows(Fitted(estimate, sample, optimum, totals, alpha, method))

    def for_new_rows(self, fitted: Fitted) -> Fitted:
        """The fit, with a design that holds what the statuses and intervals of predictions need.

        A penalty settles every coefficient, and the scikit-learn estimators score every row.
        """
        if fitted.alpha or self.penalty.shrinks_all or self.solver.minimum_norm:
            return fitted
        before = fitted.sample
        design = with_relations(before, fitted.optimum, self.penalty.on(before.columns, None))
        noise = noise_of(before, fitted.estimate, fitted.totals)
        sample = before.redesigned(structs.replace(design, noise=noise))
        # The encoded rows are the same, so those that earlier passes kept still serve.
        vars(sample)["rows_for_iterating"] = before.rows_for_iterating
        return replace(fitted, sample=sample)

    def solve(self, sample: Sample, alpha: float | None) -> Optimum:
        """The coefficients alone, by the user's solver."""
        penalty = self.penalty.on(sample.columns, alpha)
        optimum = self.minimise(sample, penalty)
        if self.solver.by_gradient:
            optimum = descend_from_zero(self.solver, self.loss_function(sample, penalty), optimum)
        solution = optimum.solution
        if self.solver.minimum_norm and penalty.absent and solution.iterations:
            if solution.kept.all() and not solution.dependencies:
                return optimum
            shortest = svd.along_dependencies(sample.columns, solution, penalty.scale)
            return replace(optimum, solution=shortest)  # a direct solver has seen to this itself
        return optimum

    def path(self, sample: Sample, alphas: list[float]) -> Path:
        """The coefficients for each alpha, strongest first."""
        return self.minimise_along(sample, [self.penalty.on(sample.columns, a) for a in alphas])

    def paths_together(
        self, whole: Sample, folds: list[Fold], alphas: list[float]
    ) -> dict[tuple[int, ...], Path]:
        """Those paths, by their training segments, that are quicker to find all at once."""
        return {}

    def solve_accurately(self, sample: Sample, alpha: float | None) -> tuple[Sample, Optimum]:
        """Cholesky's quick solve judges the summary first, so that no slow solver runs twice."""
        while not sample.layout.wide:
            trial = cholesky.solve(sample.system, self.penalty.on(sample.columns, alpha))
            if self.can_be_more_precise(sample) and self.needs_precision(sample, trial):
                sample = self.in_double_double(sample)
            elif (raw := self.in_raw_powers(sample, trial)) is not None:
                sample = raw
            else:
                break
        return sample, self.solve(sample, alpha)

    def can_be_more_precise(self, sample: Sample) -> bool:
        """A continued fit has to keep the precision of its earlier rows."""
        return sample.layout.precision != "double-double" and sample.layout.prior is None

    def in_double_double(self, sample: Sample) -> Sample:
        """The sample from another pass, at full precision."""
        layout = replace(sample.layout, precision="double-double")
        return draw_sample(read_matrix(sample.matrix.frame, layout))

    def in_raw_powers(self, sample: Sample, trial: Solution) -> Sample | None:
        """The sample from another pass, if the trial shows that powers cannot be centred."""
        return self.uncentred(sample) if _needs_raw_powers(sample, trial) else None

    def uncentred(self, sample: Sample) -> Sample:
        """The sample in raw powers, from another pass."""
        if sample.layout.prior is not None:
            raise FitError("With these rows, a power repeats other terms. Fit all the rows again.")
        needs = replace(self.needs(), centred_powers=False, precision=True)
        frame, layout = plan_layout(sample.matrix.frame, powers.uncentred(sample.design), needs)
        return draw_sample(read_matrix(frame, layout))

    def totals(
        self, matrix: ModelMatrix, rows: Dataset, fits: Path, reported: bool = False
    ) -> Totals | None:
        """How well the fits predict some rows of the matrix; None if none can be scored."""
        predictor = LinearPredictor(matrix.layout.shift[:-1], fits.coef, fits.anchor.hi)
        if is_judged(matrix, rows):
            rows = as_predicted(rows, predictor)
        return measure(rows, self.family, predictor, sum(matrix.counts.kept), reported)

    def training_totals(self, sample: Sample, optimum: Optimum) -> Totals:
        """The totals of a fit on its own rows."""
        fits, shift = Path.of([optimum.solution]), sample.layout.shift[:-1]
        null = None if self.penalty.present else self.null_anchor(sample)
        predictor, rows = (
            LinearPredictor(shift, fits.coef, fits.anchor.hi),
            sample.rows_for_iterating,
        )
        totals = measure(rows, self.family, predictor, sum(sample.matrix.counts.kept), True, null)
        assert totals is not None
        return totals

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """`Bread.root` for an unpenalised fit on a summary."""
        assert optimum.solution.root is not None
        return optimum.problem.columns.basis(optimum.solution.root)

    def estimate(self, sample: Sample, optimum: Optimum, totals: Totals) -> Estimate:
        """The optimum as the rest of leastwise sees it."""
        solution, bread = optimum.solution, None
        predictor = LinearPredictor.of(sample.layout.shift[:-1], solution)
        if solution.root is not None and not (self.penalty.present or self.penalty.shrinks_all):
            deviance = float(totals.loss[0]) / self.family.loss_per_deviance
            root = self.bread_root(sample, optimum, predictor)
            bread = Bread(root, totals.rows, deviance, optimum.precise)
            if (smoothing := self.penalty.smoothing) is not None:
                bread = bread._replace(prior=root[1:] * np.sqrt(smoothing)[:, None])
        dispersion = 1.0
        if self.family.estimates_dispersion:
            df = 0 if bread is None else bread.rows - bread.effective_rank
            dispersion = totals.pearson / (df if df > 0 else totals.weight)
        return Estimate(self.family, predictor, math.sqrt(dispersion), bread)


def _needs_raw_powers(sample: Sample, solution: Solution) -> bool:
    """A centred power brings in the lower ones, which is wrong if one of them is left out."""
    shortest = direct.underdetermined(sample.columns)
    return any(
        shortest or np.any(np.diff(solution.kept[positions].astype(int)) > 0)
        for positions, _ in powers.polynomials(sample.design)
    )
