"""Findings about columns that repeat each other."""

from collections.abc import Iterator

import numpy as np

from leastwise.design import powers
from leastwise.design.design import Design, width_of
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import counted, listing, with_term
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.fitting.solve import underdetermined
from leastwise.inference.coefficients import constant_within, raw_spread
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.solvers.solution import Solution, involved
from leastwise.numerics.system import System

_INFLATION = 100.0
_DIAGNOSED_INFLATION = 10.0
_MOST_FINDINGS = 10


def collinearity_findings(fitted: Fitted, diagnosed: bool) -> Iterator[Finding]:
    """The findings about constant terms, and about terms that repeat others.

    Repeats are not reported if a penalty decides between them.
    """
    sample = fitted.sample
    solution = fitted.solution
    problem = fitted.problem
    columns = sample.columns
    design = sample.design
    explained = fitted.left_out.culprits if fitted.left_out else []  # in another finding
    if fitted.penalty.shrinks_all:
        explained = list(range(columns.width))  # --auto says which columns it could not use
    constant = (~columns.usable).nonzero()[0]
    if explained and len(constant):
        constant = np.setdiff1d(constant, explained)
    if len(constant):
        names = listing([design.names[term] for term in constant.tolist()])
        one = len(constant) == 1
        fate = "left out" if not solution.kept[constant[0]] else "given a coefficient of 0"
        message = (
            f"{names} {'has' if one else 'each have'} one value in every training row, so "
            f"{'it was' if one else 'they were'} {fate}."
        )
        yield Finding("constant", design.sources(constant.tolist()), message)
    if not columns.varies[-1] and columns.rows > 1:
        message = (
            f"The target, {design.target.name}, has one value, so there is nothing to explain."
        )
        yield Finding("constant", [design.target.name], message)
    if fitted.alpha or fitted.penalty.shrinks_all:
        return
    if underdetermined(columns) and fitted.penalty.smoothing is None:
        yield Finding(
            "underdetermined",
            [],
            f"There are {counted(columns.width + columns.intercept, 'term')} but only "
            f"{counted(columns.rows, 'row')}, so many fits are exact. This is the one with the "
            "smallest coefficients; expect it to predict badly. Use "
            + option("penalty", ("ridge", "lasso"))
            + ".",
        )
        return
    yield from (exact := list(_dependencies(sample, solution)))
    if sample.matrix.frame.plan.endogenous:
        return  # the predicted terms overlap if the instruments are weak, which has its own finding
    if solution.root is not None and isinstance(problem, System) and not fitted.separation:
        limit = _DIAGNOSED_INFLATION if diagnosed else _INFLATION
        named = {name for each in exact for name in each.columns if name not in design.references}
        yield from _near_dependencies(design, problem, solution.root, limit, named)


def _dependencies(sample: Sample, solution: Solution) -> Iterator[Finding]:
    """A finding for each set of exactly collinear columns.

    Two categories that repeat each other make one finding.
    """
    design = sample.design
    found = list(solution.dependencies.items())
    told: list[Finding] = []
    likewise: list[int] = []
    for term, weights in found[:_MOST_FINDINGS]:
        equation, terms = _equation(sample, term, weights)
        if any(set(design.sources(terms)) == set(each.columns) for each in told):
            likewise.append(term)
            continue
        if solution.kept[term]:
            fate = "their coefficients are not unique; these are the smallest that fit"
        else:
            fate = f"{design.names[term]} was left out"
            if len(terms) > 1:
                fate += ". Its effect goes to the others"
        message = f"{equation}, so {fate}."
        if not solution.kept[term] and (within := constant_within(design, terms)):
            column = design.names[within[0]]
            category = within[1]
            message = (
                f"{column} does not vary within {category}, so its effect cannot be told from "
                f"theirs. {design.names[term]} was left out"
                + ("" if term == within[0] else f", and the coefficient of {column} means nothing")
                + f". To control for {category}, write y ~ x | {in_formula(category)}."
            )
        told.append(Finding("collinear", design.sources(terms), message))
    yield from told
    if rest := likewise + [term for term, _ in found[_MOST_FINDINGS:]]:
        names = listing([design.names[term] for term in rest])
        message = f"Likewise, each of these is a combination of earlier terms: {names}."
        yield Finding("collinear", design.sources(rest), message)


def _equation(sample: Sample, term: int, weights: Array) -> tuple[str, list[int]]:
    """The equation that gives a dependent term from the others, and all the terms in it."""
    columns = sample.columns
    names = sample.design.names
    constant = -weights @ columns.mean[:-1] if columns.intercept else 0.0
    slopes, offset = powers.to_raw(sample.design, Doubled(weights), Doubled(constant))
    raw = -slopes.hi / slopes.hi[term]
    size = raw_spread(sample) if columns.intercept else columns.magnitude[:-1]
    terms = sorted({*involved(raw * size), term})
    pieces = [(raw[other], names[other]) for other in terms if other != term]
    if abs(offset.hi) > 1e-9 * np.abs(weights) @ columns.magnitude[:-1]:
        pieces.insert(0, (-offset.hi / slopes.hi[term], ""))
    text = ""
    for value, name in pieces:
        if len(text) > 120:
            text += " + ..."
            break
        number = f"{abs(value):.6g}"
        product = number if not name else name if number == "1" else f"{number} * {name}"
        text = with_term(text, product, negative=value < 0)
    return f"{names[term]} = {text or 0}", terms


def _inflation(factor: float) -> str:
    return f"{factor:,.0f}" if 100 <= factor < 1e6 else f"{factor:.3g}"


def _near_dependencies(
    design: Design, system: System, root: Array, limit: float, named: set[str]
) -> Iterator[Finding]:
    """A finding for each group of terms with a variance inflation factor of `limit` or more.

    Columns in `named` have a finding already. Those that are reported here are added to it.
    """
    factors = system.inflation(root)
    if factors.max(initial=0.0) < limit:
        return
    size = np.sqrt(np.abs(np.diag(system.gram.hi)[:-1]))
    reported = 0
    for term in np.argsort(-factors)[:50].tolist():
        its_columns = set(design.sources([term]))
        if factors[term] < limit or reported == _MOST_FINDINGS // 2:
            return
        # A level's inflation mostly says that its category's reference level is rare.
        if its_columns <= named or width_of(design.column_terms[term]) > 1:
            continue
        terms = sorted({*involved(root @ (root[term] * size[term]) * size, share=0.1), term})
        # Powers, levels and interactions of one column overlap by their nature.
        if all(its_columns & set(design.sources([other])) for other in terms):
            continue
        named.update(sources := design.sources(terms))
        reported += 1
        yield Finding(
            "near-collinear",
            sources,
            f"{listing(sources if len(terms) > 4 else [design.names[t] for t in terms])} carry "
            f"nearly the same information (variance inflation {_inflation(factors[term])}). All "
            "were kept, but their separate coefficients are unstable: leave one out with "
            + option("drop")
            + ", or combine them. Predictions suffer far less.",
        )
