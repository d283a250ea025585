"""Fits that keep their digits: the rows are summed again where the first sums were too coarse.

The first pass sums in float64 unless the table is small. A solve then shows if that was enough.
If it was not, least squares tries the one cheap pass of `refinement`, and otherwise the rows are
summed again in double-double. They are also summed again where centred powers turn out to be
redundant, and without any separated rows that the family leaves out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from leastwise.design import powers
from leastwise.design.spec.model_spec import PenaltySpec
from leastwise.errors import FitError
from leastwise.families import Family
from leastwise.fitting.optimum import Optimum
from leastwise.fitting.refinement import (
    SOUND_INVERSE,
    WORST_INVERSE,
    dependencies_hold,
    refine,
    too_coarse,
)
from leastwise.fitting.sample.model_matrix import Sample, draw_sample, read_matrix
from leastwise.fitting.sample.planner import Needs, plan_layout
from leastwise.fitting.solve import Solver, underdetermined
from leastwise.numerics.arrays import Array
from leastwise.numerics.factor import inverse_errors
from leastwise.numerics.solvers import cholesky
from leastwise.numerics.solvers.solution import Solution
from leastwise.numerics.system import System


def solve_accurately(
    family: Family,
    penalty: PenaltySpec,
    sample: Sample,
    solve: Callable[[Sample], Optimum],
    solver_for: Callable[[Sample], Solver],
) -> Optimum:
    """The optimum that `solve` gives, on sums that are precise enough for it."""
    search = _Search(family, penalty, solve, solver_for)
    optimum = search.precisely(sample)
    found = optimum.separation
    sample = optimum.sample
    if found is None or found.marker is None or solver_for(sample).spec.minimum_norm:
        return optimum
    if powers.polynomials(sample.design):  # the marker holds for the terms as they are
        return solve_accurately(family, penalty, _in_raw_powers(sample), solve, solver_for)
    design = structs.replace(sample.design, separated=found.marker)
    rest = sample.summed_again(replace(sample.layout, design=design))
    return replace(search.precisely(rest), left_out=found)


@dataclass(frozen=True)
class _Search:
    family: Family
    penalty: PenaltySpec
    solve: Callable[[Sample], Optimum]
    solver_for: Callable[[Sample], Solver]

    def precisely(self, sample: Sample) -> Optimum:
        """A quick Cholesky solve judges the sums first, so that no slow solver runs twice."""
        if sample.layout.wide:
            return self.solve(sample)
        solver = self.solver_for(sample)
        optimum = None
        if self.family.quadratic and solver.spec.by_cholesky:  # the trial is then the answer
            optimum = self.solve(sample)
        trial = optimum.solution if optimum else cholesky.solve(sample.system, solver.penalty)
        if sample.can_be_more_precise and self._is_too_coarse(sample, solver, trial):
            optimum = optimum and _refined(optimum, solver)
            if optimum is None:
                return self.precisely(sample.in_double_double())
        if _needs_raw_powers(sample, trial):
            return self.precisely(_in_raw_powers(sample))
        return optimum or self.solve(sample)

    def _is_too_coarse(self, sample: Sample, solver: Solver, trial: Solution) -> bool:
        if not self.family.quadratic:  # the first sums only decide which terms are redundant
            if not trial.dependencies or self.penalty.present:
                return False
            return solver.spec.minimum_norm or not dependencies_hold(sample, trial)
        if trial.dependencies:
            return True
        # The choice of a smoothness is far less sure than float64.
        if trial.root is not None and self.penalty.smoothing is None:
            if too_coarse(sample.columns, trial.coef.hi, trial.error):
                return True
        return _is_nearly_perfect(sample.system, trial.coef.hi)


def _refined(optimum: Optimum, solver: Solver) -> Optimum | None:
    """The fit after a correcting pass; None where that would not give every figure its digits."""
    sample = optimum.sample
    solution = optimum.solution
    if solution.root is None or solution.at_bounds:
        return None
    if solution.dependencies and solution.kept.all():
        return None  # a minimum-norm answer needs the dependencies themselves to 12 digits
    # A sandwich sums its meat as coarsely as the Gram matrix, and the pass cannot measure that.
    worst = SOUND_INVERSE if solver.spec.sandwich else WORST_INVERSE
    if (inverse_error := inverse_errors(sample.system, solution.root).max(initial=0.0)) > worst:
        return None
    coef = solution.coef.hi
    is_nearly_perfect = _is_nearly_perfect(sample.system, coef)
    if is_nearly_perfect and sample.matrix.frame.split is not None:
        return None  # the errors of folds and of held-out rows come from their Gram matrices
    is_exact = not (is_nearly_perfect or too_coarse(sample.columns, coef, solution.error))
    if is_exact and inverse_error <= SOUND_INVERSE:  # only the dependencies are in doubt
        return optimum if dependencies_hold(sample, solution) else None
    refined = refine(sample, solution, solver.penalty)
    if refined is None or too_coarse(sample.columns, coef, refined.solution.error):
        return None
    return replace(optimum, solution=refined.solution, residual_squares=refined.residual_squares)


def _is_nearly_perfect(system: System, coef: Array) -> bool:
    """Whether the sums' rounding spoils the eighth digit of the residual sum of squares."""
    rounding = np.square(coef * system.noise[:-1]).sum() + system.noise[-1] ** 2
    return bool(rounding > 5e-9 * system.residual_squares(coef)) and system.total_squares > 0


def _needs_raw_powers(sample: Sample, solution: Solution) -> bool:
    """Whether a power was left out below a centred one, which would bring it back in."""
    shortest = underdetermined(sample.columns)
    return any(
        shortest or np.any(np.diff(solution.kept[positions].astype(int)) > 0)
        for positions, _ in powers.polynomials(sample.design)
    )


def _in_raw_powers(sample: Sample) -> Sample:
    """The sample in raw powers, from another pass."""
    if sample.layout.prior is not None:
        raise FitError("With these rows, a power repeats other terms. Fit all the rows again.")
    design = powers.uncentred(sample.design)
    frame, layout = plan_layout(sample.matrix.frame, design, Needs(gram=True, precision=True))
    return draw_sample(read_matrix(frame, layout))
