"""The analysis of variance: a Wald test of each term, under the model's own covariance.

A term's *relatives* are the interactions that contain it. Type 2 tests a term in the model without
its relatives. Type 3 tests it in the whole model, averaged equally over the levels of the other
categories in them. Neither depends on the reference levels. For least squares with classical
errors, these are the F tests of the usual sums of squares. See Fox and Weisberg (2019), An R
Companion to Applied Regression, section 5.3.
"""

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from leastwise.design.design import Category, Design, Factor, Number, Term, name_of, width_of
from leastwise.errors import UsageError, listing
from leastwise.inference.coefficients import in_raw_terms
from leastwise.inference.contrasts.records import Anova, TermTest
from leastwise.inference.covariances.covariance import wald
from leastwise.inference.questions.wald import Coefficients
from leastwise.inference.results.record import Fit
from leastwise.messages import option
from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.blas import one_blas_thread

Span = tuple[Term, slice]


def identity_of(factor: Factor) -> object:
    """What a factor is, whatever its name, its centre or its reference level."""
    if isinstance(factor, Category):
        return factor.column
    return (factor.expression, factor.power) if isinstance(factor, Number) else factor


def whole_terms(design: Design) -> dict[tuple[str, ...], list[Span]]:
    """The terms under the names of their factors. The powers of one poly() count as one factor."""
    names: dict[str, str] = {}
    numbers = (f for term in design.terms for f in term if isinstance(f, Number))
    for factor in sorted(numbers, key=lambda each: each.power):
        base = factor.name.removesuffix(f"^{factor.power}")
        if factor.power > 1 and base != factor.name:
            powers = (base, *(f"{base}^{power}" for power in range(2, factor.power + 1)))
            names |= dict.fromkeys(powers, f"poly({base}, {factor.power})")
    found: dict[tuple[str, ...], list[Span]] = {}
    for term, span in design.spans:
        parts = [names.get(name_of((factor,)), name_of((factor,))) for factor in term]
        found.setdefault(tuple(parts), []).append((term, span))
    return found


def title_of(parts: tuple[str, ...], spans: list[Span]) -> str:
    """The name of one of the `whole_terms`. If it has just one power of a poly(), it names that."""
    names = ({name_of((term[at],)) for term, _ in spans} for at in range(len(parts)))
    return ":".join(
        part if len(own) > 1 else own.pop() for part, own in zip(parts, names, strict=True)
    )


@one_blas_thread()
def anova(fit: Fit, kind: int) -> Anova:
    """The test of each term, of type 2 or 3."""
    if kind not in (2, 3):
        raise UsageError(option("type") + f" is 2 or 3, not {kind!r}.")
    fit.check_errors("Analyses of variance")
    if not (terms := whole_terms(fit.design)):
        raise UsageError("The model has no term to test.")
    known = Coefficients(fit)
    tests = []
    notes = []
    for parts, spans in terms.items():
        name = title_of(parts, spans)
        relatives = [s for other, each in terms.items() if set(parts) < set(other) for s in each]
        try:
            weights = _hypothesis(known, spans, relatives, kind)
            tests.append(term_test(known, name, weights))
        except UsageError as error:
            tests.append(TermTest(name, 0))
            notes.append(f"{name}: " + error.args[0])
    found = Anova(kind, "wald", "chi-square" if known.df is None else "F", tests, notes)
    if has_sums_of_squares(fit):
        found = replace(found, method="sums of squares")
    if _classical_root(fit) is None:
        return found
    return replace(found, residual_sum_sq=residual_squares(fit), residual_df=fit.result.df_residual)


def _columns(spans: list[Span]) -> list[int]:
    return [at for _, span in spans for at in range(span.start, span.stop)]


def kept_places(known: Coefficients, spans: list[Span]) -> list[int]:
    """The places of the coefficients of these terms, without those that repeat others."""
    return [at for at in known.names.of_columns(_columns(spans)) if not known.repeated[at]]


def _hypothesis(known: Coefficients, spans: list[Span], relatives: list[Span], kind: int) -> Array:
    """The contrasts that a term's test sets to zero: a row for each, over all the coefficients."""
    design = known.fit.design
    own = kept_places(known, spans)
    family = {name_of(term) for term, _ in (*spans, *relatives)}
    involved = set(_columns(spans + relatives))
    tied = [
        each.name
        for each in design.relations
        if each.name not in family and not involved.isdisjoint(each.positions)
    ]
    if tied or not own:
        others = listing(tied) or "the other terms"
        raise UsageError(f"No test is possible, since it cannot be told apart from {others}.")
    weights = np.zeros((len(own), len(known.values)))
    weights[np.arange(len(own)), own] = 1.0
    if not relatives:
        return weights
    assert known.root is not None
    if kind == 2:
        if wider := kept_places(known, relatives):
            sizes = or_one(np.abs(known.root[wider]).max(axis=1))[:, None]
            shares = np.linalg.lstsq((known.root[wider] / sizes).T, known.root[own].T)[0]
            weights[:, wider] = -(shares / sizes).T
        return weights
    if known.left_out[known.names.of_columns(sorted(involved))].any():
        raise UsageError(
            "Type 3 needs every combination of levels, and some have no rows. Use "
            + option("type", 2)
            + "."
        )
    return _averaged(known, spans, relatives)


def _averaged(known: Coefficients, spans: list[Span], relatives: list[Span]) -> Array:
    """The contrasts of type 3, for each equation that has slopes of its own."""
    design = known.fit.design
    blocks = []
    for term, _ in spans:
        block = np.zeros((width_of(term), design.width))
        for other, span in spans + relatives:
            if _numbers(other) == _numbers(term):
                block[:, span] = _within(design, term, other)
        blocks.append(block)
    contrasts = np.vstack(blocks)
    places = np.reshape(known.names.of_columns(list(range(design.width))), (-1, design.width))
    weights = np.zeros((len(places), len(contrasts), len(known.values)))
    for equation, at in zip(weights, places, strict=True):
        equation[:, at] = contrasts
    return weights.reshape(-1, len(known.values))


def _numbers(term: Term) -> set[object]:
    return {identity_of(factor) for factor in term if not isinstance(factor, Category)}


def _within(design: Design, term: Term, other: Term) -> Array:
    """The weight of each column of `other` in each column of `term`, once the rest is averaged.

    It is a Kronecker product. A category of the term gives each level less any reference level,
    and any further category the mean of its levels.
    """
    axes = {identity_of(factor): at for at, factor in enumerate(term)}
    operands: list[object] = []
    for at, factor in enumerate(other, len(term)):
        axis = axes.get(identity_of(factor))
        if axis is None:
            assert isinstance(factor, Category)
            count = len(design.columns[factor.column].levels or ())
            operands += [np.full(len(factor.levels), 1 / count), [at]]
        elif isinstance(own := term[axis], Category) and isinstance(factor, Category):
            others = np.array(factor.levels, object)
            same = np.array(own.levels, object)[:, None] == others
            operands += [1.0 * same - ~same.any(axis=0), [axis, at]]
        else:
            operands += [np.eye(width_of((factor,))), [axis, at]]
    product = np.einsum(*operands, list(range(len(term) + len(other))))  # type: ignore[call-overload]
    return np.asarray(product).reshape(width_of(term), -1)


def term_test(known: Coefficients, name: str, weights: Array) -> TermTest:
    """The Wald test that some contrasts of the coefficients are all zero."""
    fit = known.fit
    places = np.flatnonzero(weights.any(axis=0)).tolist()
    test = known.joint(np.column_stack([weights[:, places], np.zeros(len(weights))]), places)
    found = TermTest(name, test.df, test.statistic, test.p_value, test.df_denominator)
    if (classical := _classical_root(fit)) is None:
        return found if known.df is None else replace(found, chi_square=test.statistic * test.df)
    root = fit.listing.of(in_raw_terms(fit.design, fit.predictor.shift, classical)[None])
    values = weights[:, places] @ known.values[places]
    squares = wald(weights[:, places] @ root[places], values)[0] * fit.predictor.scale**2
    return replace(
        found, sum_sq=squares, partial_eta_sq=squares / (squares + residual_squares(fit))
    )


def has_sums_of_squares(fit: Fit) -> bool:
    """Whether a model's tests are those of sums of squares."""
    return _classical_root(fit) is fit.predictor.vcov_root


def _classical_root(fit: Fit) -> Array | None:
    """The root of the classical covariance, for a plain least-squares fit that has it."""
    result = fit.result
    if not (result.standard_errors and fit.is_least_squares):
        return None
    if result.standard_errors.kind == "classical":
        return fit.predictor.vcov_root
    return None if fit.predictor.classical_root is UNSET else fit.predictor.classical_root


def residual_squares(fit: Fit) -> float:
    """The residual sum of squares of a least-squares fit."""
    return fit.predictor.scale**2 * (fit.result.df_residual or 0)
