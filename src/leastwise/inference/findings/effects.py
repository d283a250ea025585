"""Findings about absorbed effects: the rows and terms that they leave out, and their bias."""

from collections.abc import Iterator

import numpy as np

from leastwise.design.design import MISSING
from leastwise.errors import counted, listing
from leastwise.fitting.optimum import Absorption, Fitted
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.numerics.arrays import or_one, row_lengths
from leastwise.numerics.solvers.solution import involved

_SHORT_GROUPS = 10  # rows for each effect, with which the bias is about 10%
_MOST_BIAS = 0.5  # of a standard error, which costs a 95% interval three points of coverage


def effect_findings(fitted: Fitted) -> Iterator[Finding]:
    """The findings about absorbed effects. A model without effects has none."""
    found = fitted.absorption
    effects = fitted.sample.design.effects
    if found is None or effects is None:
        return
    names = listing([e.name for e in effects.each])
    columns = fitted.sample.matrix.frame.plan.absorbed
    binomial = fitted.family.link.is_probability
    yield from _absorbed(fitted, found, names)
    if found.singletons:
        yield Finding(
            "singletons",
            columns,
            f"Dropped {counted(found.singletons, 'row')} alone in a level of {names}. Such a row "
            "is fitted exactly by its own effect, and says nothing about the slopes.",
        )
    if found.separated:
        what = "class" if binomial else "target of 0"
        group = "has only one class" if binomial else "has only zeros"
        yield Finding(
            "separation",
            columns,
            f"Dropped {counted(found.separated, 'row')} whose {what} follows without error from "
            f"{'the terms and ' if effects.separated else ''}the effects of {names}, as when a "
            f"level {group}. They say nothing about the slopes. A new row like them is predicted "
            f"at {'0 or 1' if binomial else '0'}, with the status separated.",
        )
    yield from _bias_left(fitted, found, names)
    yield from _uncorrected(fitted, found, names)
    if not found.solved:
        yield Finding(
            "not-converged",
            columns,
            f"The effects of {names} could not be solved for to full precision, since their levels "
            "are barely linked or their weights differ hugely. The coefficients are approximate, "
            "and have no standard errors. Absorb fewer effects, or coarser ones.",
        )


def _bias_left(fitted: Fitted, found: Absorption, names: str) -> Iterator[Finding]:
    """The finding about the bias that the analytic correction leaves.

    With T rows for each effect, that bias is about 1 / T^2 of a slope.
    """
    solution = fitted.solution
    correction = found.correction
    if correction is None or correction.conditioned is not None or solution.root is None:
        return
    rows_each = correction.rows_each
    sizes = np.abs(solution.coef.hi) / or_one(row_lengths(solution.root))
    if correction.weights != "trials":
        sizes *= np.sqrt(fitted.totals.rows / fitted.totals.weight)
    if sizes.max() / rows_each**2 > _MOST_BIAS:
        yield Finding(
            "few-rows",
            fitted.sample.matrix.frame.plan.absorbed,
            f"There are only {rows_each:.3g} rows for each effect of {names}. The analytic "
            "correction may then leave the slopes off by about "
            f"{min(1 / rows_each**2, 1):.0%}, which their intervals do not allow for. "
            + option("family", "linear")
            + " has no such bias.",
        )


def _uncorrected(fitted: Fitted, found: Absorption, names: str) -> Iterator[Finding]:
    """The finding about effects of T rows each, which leave an uncorrected bias of about 1 / T."""
    family = fitted.family
    totals = fitted.totals
    if family.incidental_bias is None or found.correction is not None or not found.solved:
        return
    each = (totals.weight if family.weights_are_trials else totals.rows) / found.rank
    is_large = each < _SHORT_GROUPS
    if family.incidental_bias == "dispersion":
        bias: str = (
            "Theta then comes out too large, and classical errors too small. "
            + option("family", "poisson")
            + " with "
            + option("cluster")
            + " has no such bias."
        )
    else:
        slopes = "Before the penalty shrinks them, the slopes" if fitted.alpha else "The slopes"
        bias = (
            f"{slopes} then come out about {1 / max(each - 1, 1):.0%} too far from zero. "
            + option("family", "logistic")
            + ", without a penalty, corrects for that."
        )
        solution = fitted.solution
        if solution.root is not None and not fitted.alpha and solution.kept.any():
            sizes = np.abs(solution.coef.hi) / or_one(row_lengths(solution.root))
            sizes *= 1.0 if family.weights_are_trials else np.sqrt(totals.rows / totals.weight)
            is_large = sizes.max() / each > _MOST_BIAS and each < 5 * _SHORT_GROUPS
        is_large = is_large and solution.coef.hi.any()
    if is_large:
        message = f"There are only {each:.3g} rows for each effect of {names}. " + bias
        yield Finding("few-rows", fitted.sample.matrix.frame.plan.absorbed, message)


def _absorbed(fitted: Fitted, found: Absorption, names: str) -> Iterator[Finding]:
    """The findings about terms that the effects explain wholly, alone or with other terms."""
    design = fitted.sample.design
    scale = fitted.problem.columns.scale
    alone = [term for term in found.explained if term not in found.partners]
    if gaps := [term for term in alone if design.names[term].endswith(f"[{MISSING}]")]:
        yield Finding(
            "missing",
            design.sources(gaps),
            f"The effects of {names} take the place of {listing([design.names[t] for t in gaps])}, "
            "as for units that were never treated. Its rows still count.",
        )
    if alone := [term for term in alone if term not in gaps]:
        one = len(alone) == 1
        yield Finding(
            "absorbed",
            design.sources(alone),
            f"The effects of {names} explain all of {listing([design.names[t] for t in alone])}, "
            f"as when a column never varies within a level. {'It was' if one else 'They were'} "
            f"left out: this model cannot tell {'its' if one else 'their'} effect from theirs.",
        )
    for term, weights in list(found.partners.items())[:10]:
        others = [other for other in involved(weights * scale) if other != term]
        yield Finding(
            "absorbed",
            design.sources([term, *others]),
            f"The effects of {names}, with {listing([design.names[t] for t in others])}, explain "
            f"all of {design.names[term]}, so it was left out. The coefficients of those others "
            "hold its effect too, and mean little by themselves.",
        )
