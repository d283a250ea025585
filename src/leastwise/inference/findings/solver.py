"""Findings about how the search for the minimum went."""

from collections.abc import Iterator

from leastwise.design.design import INTERCEPT
from leastwise.design.spec.model_spec import SolverSpec
from leastwise.errors import counted, listing
from leastwise.fitting.optimum import Fitted, Separation
from leastwise.inference.coefficients import solver_digits
from leastwise.inference.findings.values import offset_findings
from leastwise.inference.results.record import Finding
from leastwise.messages import option

_FEW_DIGITS = 6


def solver_findings(fitted: Fitted, solver: SolverSpec, reported: int | None) -> Iterator[Finding]:
    """The findings that the minimum is at infinity, was not reached, or has few correct digits.

    The solver's own digits are at least the `reported` ones, which also count the input's rounding.
    """
    solution = fitted.solution
    yield from (offsets := list(offset_findings(fitted)))
    yield from _ties(fitted)
    yield from _at_bounds(fitted)
    if fitted.left_out is not None:
        yield _separation(fitted, fitted.left_out)
    if fitted.separation is not None:
        yield _separation(fitted, fitted.separation)
    elif fitted.absorption is not None and not fitted.absorption.solved:
        return  # unsolved effects have a finding of their own
    elif not solution.converged:
        steps = counted(
            solution.iterations or 0,
            "epoch" if fitted.descent and fitted.descent.batch_size else "iteration",
        )
        remedy = "Look for wild values and for separated rows."
        if not solver.scaling:
            remedy = (
                "Raise "
                + option("max_iter")
                + ", or leave out "
                + option("scaling", False)
                + ": uneven columns slow descent."
            )
        elif solver.by_gradient:
            remedy = (
                "Raise "
                + option("max_iter")
                + ", or use "
                + option("solver", "auto")
                + " for the exact answer."
            )
        elif solver.max_iter:
            remedy = "Raise " + option("max_iter") + "."
        elif fitted.alpha:
            remedy = "Use a larger " + option("alpha") + "."
        message = f"{solution.name} stopped after {steps} without reaching the minimum. " + remedy
        yield Finding("not-converged", [], message)
    elif offsets:
        return  # a suspect offset is the cause of any lost digits
    elif (reported or 0) < _FEW_DIGITS and (digits := solver_digits(fitted)) is not None:
        if digits < (1 if solver.by_gradient else _FEW_DIGITS):
            remedy = "Use " + option("solver", "auto") + "."
            if solver.by_cholesky:
                remedy = (
                    "Drop a column that repeats others, or use " + option("penalty", "ridge") + "."
                )
            yield Finding(
                "ill-conditioned",
                [],
                f"This problem is too ill-conditioned for {solution.name}: only "
                f"{counted(digits, 'digit')} of the coefficients can be trusted. " + remedy,
            )


def _at_bounds(fitted: Fitted) -> Iterator[Finding]:
    """The finding about the coefficients that a bound holds back."""
    design = fitted.sample.design
    held = fitted.solution.at_bounds
    if not held or fitted.solver.minimum_norm:
        return
    names = [f"{design.names[at] if at >= 0 else INTERCEPT} at {held[at] + 0.0:g}" for at in held]
    message = (
        f"The bounds hold {listing(names, 12)}. Such a value was set by its bound, and not "
        "measured from the rows"
    )
    if fitted.estimate.bread is not None:
        message += ", so it has no standard error. The other terms' errors take it as known"
    yield Finding("at-bound", design.sources([at for at in held if at >= 0]), message + ".")


def _ties(fitted: Fitted) -> Iterator[Finding]:
    """The findings that a quantile fit rests on many tied values, or is one of many minima."""
    name = fitted.sample.design.target.name
    if share := fitted.ties.share:
        yield Finding(
            "ties",
            [name],
            f"{name} has many ties: {share:.1%} of the rows lie at the fitted quantile. Such a fit "
            "sticks to tied values and jumps between them, so a coefficient can be 0 or a whole "
            "step by chance, and there are no standard errors or p-values. To test for effects, "
            "compare means with " + option("family", "linear") + ".",
        )
    if not fitted.ties.unique:
        yield Finding(
            "not-unique",
            [],
            "The minimum is not unique: other coefficients fit just as well, as any value between "
            "the middle two is a median of an even number of rows. Another program may report "
            "those.",
        )


def _separation(fitted: Fitted, separation: Separation) -> Finding:
    """The finding about separation, with the terms that cause it and some of its rows."""
    design = fitted.sample.design
    separable = fitted.estimate.family.separation
    assert separable is not None
    names = [design.names[term] for term in separation.culprits]
    sources = design.sources(separation.culprits)
    rows = counted(separation.rows, "row")
    if places := [fitted.sample.rows.locate(*each) for each in separation.examples]:
        shown = [f"{places[0].unit} {places[0].number}", *(str(each.number) for each in places[1:])]
        if len({each.source for each in places}) > 1:
            shown = list(map(str, places))
        rows += f" ({', '.join(shown)}{', ...' if separation.rows > len(places) else ''})"
    of_reference = len(names) > 1 and separation.terms[..., 0].any() and not separation.complete
    statement = separable.statement.format(
        rows="every row" if separation.complete else rows,
        terms=listing(sources if of_reference else names) or "the intercept",
    )
    if fitted.left_out is not None:
        return Finding(
            "separation",
            sources,
            f"{statement}. Their best mean is 0, which has no log, so they were left out, and a "
            "new row like them gets no prediction. " + separable.remedy,
        )
    return Finding(
        "separation",
        sources,
        f"{statement} ({'complete' if separation.complete else 'quasi-complete'} separation). The "
        "affected coefficients have no finite best value: their sizes mean nothing, and they get "
        "no p-value. " + separable.remedy,
    )
