"""Sends a sample to the solver that its family and options call for."""

from dataclasses import replace

import numpy as np

from leastwise.design import powers
from leastwise.fitting import direct
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.gradient import fit_by_gradient
from leastwise.fitting.likelihood import Likelihood
from leastwise.fitting.planner import plan_study, too_coarse
from leastwise.fitting.study import Sample, Study
from leastwise.solvers import cholesky, least_squares, svd
from leastwise.solvers.solution import Path, Solution


def solve(sample: Sample, alpha: float | None) -> Estimate:
    study, penalty = sample.study, sample.penalty(alpha)
    if study.family.squared_error:
        solution = direct.solve(study, sample.problem, penalty)
        estimate = Estimate(solution, sample.problem, study.precise)
    else:
        estimate = Likelihood(sample).fit(penalty)
    if study.options.by_gradient:
        estimate = fit_by_gradient(sample, penalty, estimate)
    iterated = study.options.by_gradient or not study.family.squared_error
    if iterated and study.options.minimum_norm and penalty.absent:
        solution = svd.along_dependencies(sample.columns, estimate.solution, penalty.scale)
        return replace(estimate, solution=solution)
    return estimate


def path(sample: Sample, alphas: list[float]) -> Path:
    penalties = [sample.penalty(alpha) for alpha in alphas]
    if sample.study.family.squared_error:
        return least_squares.path(sample.problem, penalties)
    return Likelihood(sample).path(penalties)


def solve_training(study: Study, degree: int, alpha: float | None) -> tuple[Study, Estimate]:
    """The fit on the training rows, and the study as it had to be revised to make it exact."""
    while True:
        sample, options = study.training, study.options
        # Other solvers are judged by Cholesky first, so that none has to run twice.
        own = study.family.squared_error and options.solver in ("auto", "cholesky")
        if study.wide:
            return study, solve(sample, alpha)
        estimate = solve(sample, alpha) if own else None
        trial = (
            estimate.solution if estimate else cholesky.solve(sample.system, sample.penalty(alpha))
        )
        if _needs_precision(sample, trial):
            study = replace(study, precise=True)
        elif _needs_raw_powers(sample, trial):
            study = replace(plan_study(study.census, degree, centre=False), precise=True)
        else:
            return study, estimate or solve(sample, alpha)


def _needs_precision(sample: Sample, solution: Solution) -> bool:
    study, system = sample.study, sample.system
    if study.precise or study.prior is not None:
        return False
    if not study.family.squared_error:
        return bool(solution.dependencies) and not study.options.penalised
    coef = solution.coef.hi
    if solution.root is not None and (
        solution.dependencies or too_coarse(system.columns, coef, solution.error)
    ):
        return True
    # A near-perfect fit leaves a residual sum that is mostly the rounding of the summary.
    rounding = np.linalg.norm(np.append(coef, 1.0) * system.noise) ** 2
    residual = system.total_squares - 2 * coef @ system.correlations + system.explained(coef)
    return bool(rounding > 2e-8 * residual) and system.total_squares > 0


def _needs_raw_powers(sample: Sample, solution: Solution) -> bool:
    """A centred power brings in the lower ones, which is wrong if one of them is left out."""
    shortest = direct.underdetermined(sample.columns)
    return any(
        shortest or np.any(np.diff(solution.kept[positions].astype(int)) > 0)
        for positions, _ in powers.polynomials(sample.study.design)
    )
