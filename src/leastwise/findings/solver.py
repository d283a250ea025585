"""Findings about how the search for the minimum went."""

from collections.abc import Iterator

from leastwise.errors import counted, listing
from leastwise.estimation.method import Fitted
from leastwise.estimation.optimum import Separation
from leastwise.inference.digits import solver_digits
from leastwise.results.record import Finding
from leastwise.spec.model_spec import SolverSpec

_FEW_DIGITS = 6


def solver_findings(fitted: Fitted, solver: SolverSpec) -> Iterator[Finding]:
    """The minimum is at infinity, was not reached, or was reached to few digits."""
    optimum, solution = fitted.optimum, fitted.optimum.solution
    if optimum.separation is not None:
        yield _separation(fitted, optimum.separation)
    elif not solution.converged:
        steps = counted(solution.iterations or 0, "epoch" if optimum.batch_size else "iteration")
        remedy = "Use a larger --alpha, or fewer terms."
        if solver.by_gradient:
            remedy = "Raise --max-iter, or use --solver auto for the exact answer."
        elif solver.max_iter:
            remedy = "Raise --max-iter."
        message = f"{solution.name} stopped after {steps} without reaching the minimum. {remedy}"
        yield Finding("not-converged", [], message)
    elif (digits := solver_digits(fitted)) is not None:
        if digits < (1 if solver.by_gradient else _FEW_DIGITS):
            remedy = "Use --solver auto."
            if solver.by_cholesky:
                remedy = "Drop a column that repeats others, or use --penalty ridge."
            yield Finding(
                "ill-conditioned",
                [],
                f"This problem is too ill-conditioned for {solution.name}: only "
                f"{counted(digits, 'digit')} of the coefficients can be trusted. {remedy}",
            )


def _separation(fitted: Fitted, separation: Separation) -> Finding:
    design = fitted.sample.design
    statement = (fitted.estimate.family.separation or "").format(
        rows="every row" if separation.complete else counted(separation.rows, "row"),
        terms=listing([design.names[term] for term in separation.culprits]) or "the intercept",
    )
    return Finding(
        "separation",
        design.sources(separation.culprits),
        f"{statement} ({'complete' if separation.complete else 'quasi-complete'} separation). The "
        "affected coefficients have no finite best value: their sizes mean nothing, and they get "
        "no p-value. For finite ones to predict by, use --penalty ridge, which gives no standard "
        "errors at all.",
    )
