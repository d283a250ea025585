"""Least squares. The summary of the rows gives the fit, its errors and its folds, with no pass."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.design import powers
from leastwise.fitting import direct
from leastwise.fitting.descent import FromSummary, LossFunction
from leastwise.fitting.estimate import Estimate, Scores
from leastwise.fitting.identification.held_out import is_judged
from leastwise.fitting.method import Method
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.refinement import SOUND_INVERSE, WORST_INVERSE, refine, too_coarse
from leastwise.fitting.sample.model_matrix import ModelMatrix, Sample
from leastwise.fitting.sample.planner import Needs
from leastwise.fitting.totals import Totals
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import inverse_errors
from leastwise.numerics.moments import Moments
from leastwise.numerics.solvers import least_squares
from leastwise.numerics.solvers.solution import Path, Penalty, Solution
from leastwise.numerics.system import System
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset


@dataclass(frozen=True)
class _LeastSquaresEstimate(Estimate):
    def scores(self, batch: Batch) -> Scores:
        """The anchor comes off y first, or a large one would cost the residuals digits."""
        predictor, weights = self.predictor, batch.weights_or_ones
        if predictor.limits is not None:  # which are of eta with its anchor
            return super().scores(batch)
        residual = batch.y - predictor.anchor - replace(predictor, anchor=0.0)(batch.x)
        return Scores(batch.x, weights * residual, weights)


class LeastSquares(Method):
    """For a family whose deviance is the squared error."""

    def minimise(self, sample: Sample, penalty: Penalty) -> Optimum:
        problem, solver = sample.problem, self.solver
        if isinstance(problem, System) and penalty.smooth:
            solution = direct.solve(solver, sample.design, problem, penalty)
        else:
            solution = least_squares.solve(problem, penalty, None, solver.tol, solver.max_iter)
        return Optimum(solution, problem, sample.layout.precise)

    def minimise_along(self, sample: Sample, penalties: list[Penalty]) -> Path:
        return least_squares.path(sample.problem, penalties)

    def largest_l1(self, sample: Sample, scale: Array) -> float:
        return least_squares.largest_l1(sample.problem, scale)

    def loss_function(self, sample: Sample, penalty: Penalty) -> LossFunction:
        return FromSummary(self.family, sample, penalty, self.solver.scaling)

    def needs(self) -> Needs:
        return replace(super().needs(), forecast_precision=not self.penalty.present)

    def needs_precision(self, sample: Sample, trial: Solution) -> bool:
        if self.penalty.smoothing is not None:  # its own choice is far less sure than float64
            return bool(trial.dependencies) or _is_nearly_perfect(sample.system, trial.coef.hi)
        if trial.root is not None:
            if trial.dependencies or too_coarse(sample.columns, trial.coef.hi, trial.error):
                return True
        return _is_nearly_perfect(sample.system, trial.coef.hi)

    def solve_accurately(self, sample: Sample, alpha: float | None) -> tuple[Sample, Optimum]:
        """Under the default solver the trial is the answer, and one cheap pass can correct it."""
        if sample.layout.wide or not self.solver.by_cholesky:
            return super().solve_accurately(sample, alpha)
        optimum = self.solve(sample, alpha)
        if self.can_be_more_precise(sample) and self.needs_precision(sample, optimum.solution):
            refined = self._refined(sample, optimum, alpha)
            if refined is None:
                return self.solve_accurately(self.in_double_double(sample), alpha)
            optimum = refined
        raw = self.in_raw_powers(sample, optimum.solution)
        return (sample, optimum) if raw is None else self.solve_accurately(raw, alpha)

    def _refined(self, sample: Sample, optimum: Optimum, alpha: float | None) -> Optimum | None:
        """None where a correction would not give every figure its digits."""
        solution, system = optimum.solution, sample.system
        if solution.root is None or (solution.dependencies and solution.kept.all()):
            return None  # a minimum-norm answer needs the dependencies themselves to 12 digits
        if any(len(each.positions) > 3 for each in powers.polynomials(sample.design)):
            return None  # mapping high powers back to raw ones costs digits of its own
        # A sandwich sums its meat as coarsely as the summary, and the pass cannot measure that.
        worst = SOUND_INVERSE if self.solver.sandwich else WORST_INVERSE
        if inverse_errors(system, solution.root).max(initial=0.0) > worst:
            return None
        if sample.matrix.frame.split is not None and _is_nearly_perfect(system, solution.coef.hi):
            return None  # the errors of folds and of held-out rows come from their summaries
        refined = refine(sample, solution, self.penalty.on(sample.columns, alpha))
        if refined is None or too_coarse(sample.columns, solution.coef.hi, refined.solution.error):
            return None
        return replace(
            optimum, solution=refined.solution, residual_squares=refined.residual_squares
        )

    def totals(
        self, matrix: ModelMatrix, rows: Dataset, fits: Path, reported: bool = False
    ) -> Totals | None:
        if matrix.layout.wide or matrix.layout.design.effects:  # no summary has the whole fit
            return super().totals(matrix, rows, fits, reported)
        if is_judged(matrix, rows):  # nor can one leave out the rows that are not estimable
            return super().totals(matrix, rows, fits, reported)
        moments = matrix.moments(rows.reader.segments or ())
        return None if moments is None else _totals(moments, fits)

    def training_totals(self, sample: Sample, optimum: Optimum) -> Totals:
        """Without an intercept, R^2 compares the fit with predicting zero."""
        if sample.moments is None:
            totals = super().training_totals(sample, optimum)
        else:
            totals = _totals(sample.moments, Path.of([optimum.solution]))
        if (squares := optimum.residual_squares) is not None:
            exact = np.array([squares])
            totals = replace(totals, loss=exact, sums={"mse": exact}, pearson=squares)
        if sample.design.has_constant:
            return totals
        return replace(totals, variation=totals.variation + totals.weight * totals.mean**2)

    def estimate(self, sample: Sample, optimum: Optimum, totals: Totals) -> Estimate:
        plain = super().estimate(sample, optimum, totals)
        return _LeastSquaresEstimate(plain.family, plain.predictor, plain.scale, plain.bread)


def _is_nearly_perfect(system: System, coef: Array) -> bool:
    """Whether the summary's rounding spoils the eighth digit of the residual sum of squares."""
    rounding = np.linalg.norm(np.append(coef, 1.0) * system.noise) ** 2
    return bool(rounding > 2e-8 * system.residual_squares(coef)) and system.total_squares > 0


def _totals(moments: Moments, fits: Path) -> Totals:
    squares, total, weight = moments.dense[-2, -2], moments.dense[-2, -1], moments.dense[-1, -1]
    variation = float((squares - total * total / weight).hi)
    errors = moments.squared_errors(fits.coef, fits.anchor)
    return Totals(
        rows=moments.rows,
        weight=moments.weight,
        mean=float(total.hi / weight.hi + moments.shift[-1]),
        variation=variation if variation > moments.noise * squares.hi else 0.0,
        loss=errors,
        sums={"mse": errors},
        pearson=float(errors[0]),
        likelihood_constant=moments.log_weights,
    )
