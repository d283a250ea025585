"""The test of a model against a larger one that contains it, from their saved records.

Least squares compares sums of squares, and other likelihoods their deviances. Mixed models are
compared by maximum likelihood, whichever way they were fitted. Where the larger model's standard
errors are not classical, none of these holds, and its added terms get Wald's test under them.
"""

import math
from itertools import combinations

import numpy as np

from leastwise.design.design import OTHER, Category, Design, Factor, Input, Number, Term, columns_of
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.splines import Spline
from leastwise.errors import UsageError, listing
from leastwise.inference.contrasts.anova import (
    anova,
    has_sums_of_squares,
    identity_of,
    kept_places,
    residual_squares,
    term_test,
    title_of,
    whole_terms,
)
from leastwise.inference.contrasts.records import Anova, TermTest
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.blas import one_blas_thread
from leastwise.numerics.distributions import chi_square_tail, f_tail

_AT_A_BOUND = (
    "A variance cannot be below zero, so this p is too large for a test of one: by about half, "
    "where one variance is added."
)


def analysis(first: Fit, second: Fit | None, kind: int) -> tuple[Fit, Anova]:
    """The model whose terms are tested, and the analysis: of one, or of two in either order."""
    if second is None:
        return first, anova(first, kind)
    if kind != 2:
        raise UsageError(option("type") + " is for the terms of one model, so leave it out.")
    for fit in (first, second):
        fit.check_errors("Comparisons")
    small, large = sorted((first, second), key=_parameters)
    return large, _compared(small, large)


@one_blas_thread()
def _compared(small: Fit, large: Fit) -> Anova:
    """The test that all which the larger model adds is zero."""
    _check_alike(small, large)
    if lacking := _not_in(small, large):
        raise UsageError(
            f"As they are written, neither model has all the other's terms: the larger lacks "
            f"{listing(lacking)}. Write it as the smaller with terms added, or compare their AIC."
        )
    _check_rows(small, large)
    _check_columns(small, large)
    df = _parameters(large) - _parameters(small)
    if not df:
        raise UsageError("The two models are the same, however their terms are written.")
    name = ", ".join(_not_in(large, small))
    errors = large.result.standard_errors
    assert errors is not None
    if large.design.random:
        return _by_likelihood(small, large, name, df)
    if errors.kind != "classical" or not _minimises_deviance(small, large):
        return _by_wald(small, large, name)
    if not large.family.estimates_dispersion:
        return _by_likelihood(small, large, name, df)
    squares = max(_deviance(small) - _deviance(large), 0.0)
    statistic = squares / df / large.predictor.scale**2
    test = name, df, statistic, f_tail(statistic, df, errors.df), errors.df
    if not has_sums_of_squares(large):
        return Anova(None, "likelihood ratio", "F", [TermTest(*test)], [])
    share = squares / _deviance(small)
    terms = [TermTest(*test, sum_sq=squares, partial_eta_sq=share)]
    return Anova(None, "sums of squares", "F", terms, [], _deviance(large), errors.df)


def _parameters(fit: Fit) -> int:
    coefficients = fit.result.rows.used - (fit.result.df_residual or 0)
    return coefficients + sum(each.parameters for each in fit.design.random)


def _deviance(fit: Fit) -> float:
    if fit.family.quadratic:
        return residual_squares(fit)
    return fit.result.statistics["deviance"] or 0.0


def _minimises_deviance(small: Fit, large: Fit) -> bool:
    """Whether both fits are at the least deviance of their terms, with nothing added to it."""
    family = large.family
    if family.quadratic:
        return small.is_least_squares and large.is_least_squares
    is_corrected = family.has_conditional_likelihood and large.result.absorbed
    is_plain = not (family.has_profile_tests or is_corrected or large.result.curves)
    return is_plain and "deviance" in large.result.statistics


def _by_likelihood(small: Fit, large: Fit, name: str, df: int) -> Anova:
    figures = [each.result.statistics for each in (small, large)]
    lower, higher = (e.get("ml_log_likelihood", e.get("log_likelihood")) for e in figures)
    if lower is None or higher is None:
        remedy = " Fit both with " + option("ml", True) + "." if large.design.random else ""
        raise UsageError("One of the models has no likelihood to compare." + remedy)
    statistic = max(2 * (higher - lower), 0.0)
    variances = [sum(each.width for each in fit.design.random) for fit in (small, large)]
    notes = [_AT_A_BOUND] if variances[0] != variances[1] else []
    test = TermTest(name, df, statistic, chi_square_tail(statistic, df))
    return Anova(None, "likelihood ratio", "chi-square", [test], notes)


def _by_wald(small: Fit, large: Fit, name: str) -> Anova:
    known = Coefficients(large)
    shared = {frozenset(map(identity_of, term)) for term in small.design.terms}
    spans = [
        (t, at) for t, at in large.design.spans if frozenset(map(identity_of, t)) not in shared
    ]
    places = kept_places(known, spans)
    is_rest = len(large.design.spans) - len(spans) == len(shared)
    if not (
        is_rest and (large.result.curves or len(places) == _parameters(large) - _parameters(small))
    ):
        raise UsageError(
            "These models can be compared only by Wald's test, for which the larger has to be the "
            "smaller with terms added. Write it so or, where robust errors were chosen, fit it "
            "with " + option("se", "classical") + "."
        )
    test = term_test(known, name, np.eye(len(known.values))[places])
    return Anova(None, "wald", "chi-square" if known.df is None else "F", [test], [])


def _check_alike(small: Fit, large: Fit) -> None:
    """A check that two models differ in nothing but their terms."""

    def setting(fit: Fit) -> dict[str, object]:
        design = fit.design
        family = {k: v for k, v in fit.family.parameters.items() if k not in ("theta", "scale")}
        return {
            "targets": (design.target.expression, design.target.classes),
            "families": (fit.family.name, family),
            "weights": design.weights,
            "offsets": {each.expression for each in design.offsets},
            "bounds": fit.result.bounds,
            "instruments": bool(fit.result.instruments),
        }

    for (what, one), other in zip(setting(small).items(), setting(large).values(), strict=True):
        if one != other:
            raise UsageError(f"The two models have different {what}, so they cannot be compared.")
    if large.result.bounds:
        raise UsageError("Models with bounds cannot be compared, since no simple test holds.")


def _check_columns(small: Fit, large: Fit) -> None:
    """A check that a column of both models has the same values in both, once it is prepared."""

    def prepared(column: Input) -> tuple[object, ...]:
        levels = set(column.levels or ())
        return column.fill, levels if OTHER in levels else None

    for each in small.design.inputs:
        if prepared(each) != prepared(large.design.columns.get(each.name, each)):
            raise UsageError(
                f"The two models fill the gaps or pool the rare levels of {each.name} differently, "
                "so neither contains the other. Fit both without "
                + option("missing")
                + " and "
                + option("min_count")
                + "."
            )


def _check_rows(small: Fit, large: Fit) -> None:
    """A check that two models used the same rows, by their number and their columns' moments."""
    counts = [fit.result.rows.used for fit in (small, large)]
    one, other = map(_moments, (small, large))
    same = (
        math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-9 * one[name][-1])
        for name in one.keys() & other.keys()
        for a, b in zip(one[name], other[name], strict=True)
    )
    if counts[0] == counts[1] and all(same):
        return
    how = f"{counts[0]:,} and {counts[1]:,} rows" if counts[0] != counts[1] else "different rows"
    more = {
        in_formula(e.name): e.form
        for e in large.design.inputs
        if e.name not in small.design.columns
    }
    remedy = "Fit both to the same table, with the same options."
    if more and large.result.rows.lost > small.result.rows.lost:
        tests = [f"{n} != ''" if form == "text" else f"{n} == {n}" for n, form in more.items()]
        condition = " & ".join(
            [*([f"({small.result.where})"] if small.result.where else []), *tests]
        )
        remedy = (
            "A gap meets no condition, so fit the smaller with " + option("where", condition) + "."
        )
    raise UsageError(f"The two models used {how}, and a comparison needs the same ones. " + remedy)


def _moments(fit: Fit) -> dict[object, list[float]]:
    """The mean and the deviation of the target, and of each column that is not centred."""
    found: dict[object, list[float]] = {}
    design = fit.design
    baseline = fit.result.baseline
    # Without an intercept, a file of format 2 has the deviation about zero.
    if baseline and design.has_constant and baseline.train.get("rmse") is not None:
        found[None] = [*np.ravel(baseline.mean), baseline.train["rmse"] or 0.0]
    for at, name in enumerate(design.names if fit.centres else ()):
        if not any(
            getattr(f, "centre", 0) or isinstance(f, Spline) for f in design.column_terms[at]
        ):
            assert fit.centres is not None
            found[name] = [fit.centres.mean[at], fit.centres.spread[at]]
    return found


def _not_in(fit: Fit, other: Fit) -> list[str]:
    """The names of a model's terms, effects and random effects that another does not span."""
    design = other.design
    absorbed = [
        tuple(Category(name, ()) for name in each.columns)
        for each in (design.effects.each if design.effects else ())
    ]
    terms = [*design.terms, *absorbed]
    found = [
        title_of(parts, spans)
        for parts, spans in whole_terms(fit.design).items()
        if not all(_is_spanned(term, terms, design) for term, _ in spans)
    ]
    if fit.design.has_constant and not _is_spanned((), terms, design):
        found.append("an intercept")
    for effect in fit.design.effects.each if fit.design.effects else ():
        if not _is_spanned(tuple(Category(name, ()) for name in effect.columns), terms, design):
            found.append(f"the effects of {effect.name}")
    blocks = [({*e.group.columns}, {*e.names[at]}) for e in design.random for at in e.spans]
    for each in fit.design.random:
        for names in (each.names[at] for at in each.spans):
            if not any(group == {*each.group.columns} and has >= {*names} for group, has in blocks):
                shown = f"({' + '.join(names)} | {each.group.name})"
                apart = {
                    name for group, has in blocks if group == {*each.group.columns} for name in has
                }
                found.append(f"correlations in {shown}" if apart >= {*names} else shown)
    return found


def _is_spanned(term: Term, terms: list[Term], design: Design) -> bool:
    """Whether some term spans this one, with each of its factors or with a category of levels.

    A term of the design also spans its own product without any of its categories.
    """
    if not term and design.has_constant:
        return True
    for other in terms:
        numbers = [factor for factor in other if not isinstance(factor, Category)]
        levels = {factor.column for factor in other if isinstance(factor, Category)}
        for matched in combinations(term, len(numbers)):
            rest = tuple(factor for factor in term if factor not in matched)
            if columns_of(rest) <= levels and all(
                any(_covers(n, f) for f in matched) for n in numbers
            ):
                return True
    return False


def _covers(large: Factor, small: Factor) -> bool:
    """Whether a factor that is not a category spans another. A spline spans its straight line."""
    if isinstance(large, Spline) and isinstance(small, Number):
        return small.power == 1 and small.expression == large.expression
    return identity_of(large) == identity_of(small)
