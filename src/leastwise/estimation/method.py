"""What every method of fitting offers, and the steps that they share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design import powers
from leastwise.design.design import Design
from leastwise.estimation import direct
from leastwise.estimation.descent import descend_from_zero
from leastwise.estimation.estimate import Bread, Estimate, LinearPredictor
from leastwise.estimation.loss_functions import LossFunction
from leastwise.estimation.magnitudes import check_solution
from leastwise.estimation.model_matrix import ModelMatrix, Sample, draw_sample, read_matrix
from leastwise.estimation.optimum import Optimum
from leastwise.estimation.planner import Needs, plan_layout
from leastwise.estimation.totals import Totals, measure
from leastwise.families import Family
from leastwise.numerics.arrays import Array
from leastwise.numerics.moments import Moments
from leastwise.passes.dataset import Dataset
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import Fold
from leastwise.solvers import cholesky, svd
from leastwise.solvers.solution import Path, Penalty, Solution
from leastwise.spec.model_spec import PenaltySpec, SolverSpec


@dataclass(frozen=True)
class Fitted:
    """An estimate, with the rows that it was fitted to and how that went."""

    estimate: Estimate
    sample: Sample
    optimum: Optimum
    totals: Totals
    alpha: float | None


@dataclass(frozen=True)
class Method(ABC):
    """A way to minimise a family's deviance. Its route and its precision are its own affair.

    A subclass supplies the abstract methods. `read` and then `fit` give an estimate.
    """

    family: Family
    penalty: PenaltySpec
    solver: SolverSpec

    @abstractmethod
    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        """The exact minimum."""

    @abstractmethod
    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        """The minima for penalties that weaken, closely enough to tell one from the next."""

    @abstractmethod
    def largest_l1(self, sample: Sample, scale: Array) -> float:
        """The smallest l1 at which every coefficient is zero."""

    @abstractmethod
    def loss_function(self, sample: Sample, penalty: Penalty) -> LossFunction:
        """What a gradient solver descends on."""

    @abstractmethod
    def needs_precision(self, sample: Sample, trial: Solution) -> bool:
        """Whether a Cholesky solve of the float64 summary shows it to be too coarse."""

    def needs(self) -> Needs:
        """What the layout has to provide."""
        solver = self.solver
        return Needs(
            summary=solver.name != "auto" or solver.needs_summary or solver.continuable,
            centred_powers=solver.by_cholesky and not self.penalty.present,
            precision=solver.continuable,
        )

    def read(self, frame: ModelFrame, design: Design, prior: Moments | None = None) -> Sample:
        """The training sample, from one pass. `prior` sums the rows of earlier calls."""
        frame, layout = plan_layout(frame, design, self.needs(), prior)
        return draw_sample(read_matrix(frame, layout))

    def fit(self, sample: Sample, alpha: float | None) -> Fitted:
        """The fit to report. The rows are summed again if that is needed for its digits."""
        sample, optimum = self.solve_accurately(sample, alpha)
        check_solution(optimum.solution)
        totals = self.training_totals(sample, optimum)
        return Fitted(self.estimate(sample, optimum, totals), sample, optimum, totals, alpha)

    def solve(self, sample: Sample, alpha: float | None) -> Optimum:
        """The coefficients alone, by the user's solver."""
        penalty = self.penalty.on(sample.columns, alpha)
        optimum = self.minimise(sample, penalty)
        if self.solver.by_gradient:
            optimum = descend_from_zero(self.solver, self.loss_function(sample, penalty), optimum)
        if self.solver.minimum_norm and penalty.absent and optimum.solution.iterations:
            shortest = svd.along_dependencies(sample.columns, optimum.solution, penalty.scale)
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
        if not _needs_raw_powers(sample, trial):
            return None
        needs = replace(self.needs(), centred_powers=False, precision=True)
        frame, layout = plan_layout(sample.matrix.frame, powers.uncentred(sample.design), needs)
        return draw_sample(read_matrix(frame, layout))

    def totals(
        self, matrix: ModelMatrix, rows: Dataset, fits: Path, reported: bool = False
    ) -> Totals | None:
        """How well the fits predict some rows of the matrix; None if none can be scored."""
        predictor = LinearPredictor(matrix.layout.shift[:-1], fits.coef, fits.anchor.hi)
        return measure(rows, self.family, predictor, sum(matrix.counts.kept), reported)

    def training_totals(self, sample: Sample, optimum: Optimum) -> Totals:
        """The totals of a fit on its own rows."""
        fits = Path.of([optimum.solution])
        totals = self.totals(sample.matrix, sample.rows_for_iterating, fits, reported=True)
        assert totals is not None
        return totals

    def bread_root(self, sample: Sample, optimum: Optimum, predictor: LinearPredictor) -> Array:
        """`Bread.root` for an unpenalised fit on a summary."""
        assert optimum.solution.root is not None
        return optimum.problem.columns.basis(optimum.solution.root)

    def estimate(self, sample: Sample, optimum: Optimum, totals: Totals) -> Estimate:
        """The optimum as the rest of leastwise sees it."""
        solution, bread = optimum.solution, None
        shift = sample.layout.shift[:-1]
        predictor = LinearPredictor(shift, solution.coef.hi, float(solution.anchor.hi))
        if solution.root is not None and not self.penalty.present:
            deviance = float(totals.loss[0]) / self.family.loss_per_deviance
            root = self.bread_root(sample, optimum, predictor)
            bread = Bread(root, totals.rows, deviance, optimum.precise)
        dispersion = 1.0
        if self.family.estimates_dispersion:
            df = 0 if bread is None else bread.df_residual
            dispersion = totals.pearson / (df if df > 0 else totals.weight)
        return Estimate(self.family, predictor, math.sqrt(dispersion), bread)


def _needs_raw_powers(sample: Sample, solution: Solution) -> bool:
    """A centred power brings in the lower ones, which is wrong if one of them is left out."""
    shortest = direct.underdetermined(sample.columns)
    return any(
        shortest or np.any(np.diff(solution.kept[positions].astype(int)) > 0)
        for positions, _ in powers.polynomials(sample.design)
    )
