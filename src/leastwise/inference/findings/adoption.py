"""Findings about a treatment that units adopt at different times."""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from leastwise import limits
from leastwise.design.design import OTHER, Category, Number, Term, columns_of, name_of
from leastwise.design.effects import Effect
from leastwise.design.expression import spelt
from leastwise.design.parsing.tokens import in_formula
from leastwise.design.roles import looks_like_periods
from leastwise.errors import counted, listing
from leastwise.fitting.adoption.timing import Panel, Timing, period_ranks, timing_of
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.sample.model_matrix import Sample
from leastwise.inference.event_study import EventStudy
from leastwise.inference.results.record import Finding
from leastwise.messages import option
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.lookup import Levels

_PRETREND_CHANCE = 0.01
_FEW_CLUSTERS = 3  # on either side, with fewer of which the intervals do not hold
_MOST_CANDIDATES = 20  # columns of 0 and 1 that are looked at


def adoption_findings(fitted: Fitted, study: EventStudy | None) -> Iterator[Finding]:
    """The findings about a model with adoption(), or about a two-way fit that should have it."""
    adoption = fitted.sample.matrix.frame.plan.adoption
    if adoption is None or study is None or (found := fitted.imputation) is None:
        yield from _staggered(fitted)
        return
    if found.uncompared:
        yield Finding(
            "no-comparison",
            [adoption.unit, adoption.period],
            f"Dropped {counted(found.uncompared, 'treated row')} with no untreated row in the same "
            f"{adoption.unit}, or none in the same {adoption.period}. The effect is the average "
            "over the other treated rows.",
        )
    if found.undated:
        yield Finding(
            "undated",
            [adoption.unit],
            f"The event study leaves out {counted(found.undated, 'level')} of {adoption.unit} with "
            f"no row in the {adoption.period} before the first treated one, since the time of "
            "adoption is then not known. The average effect has those rows.",
        )
    if (
        p_value := study.pretrend.get("pretrend_p_value")
    ) is not None and p_value < _PRETREND_CHANCE:
        yield Finding(
            "pre-trend",
            [adoption.period],
            f"The units that adopt were already moving apart from the others before they did "
            f"(p {p_value:.2g}). So {adoption.term} may measure that drift, or anticipation. Add "
            "the terms that explain it, or date the treatment from when it was announced.",
        )
    residuals = found.study.residuals
    treated = len(np.unique(residuals.clusters[residuals.treated_shares > 0]))
    if min(treated, compared := int(residuals.compared[residuals.first.min()])) < _FEW_CLUSTERS:
        yield Finding(
            "few-clusters",
            [adoption.unit],
            f"The effect rests on {counted(treated, 'treated cluster')} and {compared:,} "
            "untreated, so the noise can hardly be measured. The standard errors may be far too "
            "small.",
        )


def _staggered(fitted: Fitted) -> Iterator[Finding]:
    """The finding that a term of a two-way fit is a treatment with several times of adoption.

    The first batch rules out nearly every column, so the pass is made only for a likely one.
    """
    sample = fitted.sample
    if fitted.instruments or fitted.alpha or not (pairs := _units_and_periods(sample)):
        return
    columns = sample.columns
    mean = columns.mean[:-1]
    is_binary = np.isclose(columns.spread[:-1] ** 2, mean * (1 - mean), rtol=1e-9, atol=0)
    candidates = [
        at
        for at in np.flatnonzero(is_binary & fitted.solution.kept).tolist()
        if _as_typed(sample.design.column_terms[at]) and _stands_alone(fitted, at)
    ][:_MOST_CANDIDATES]
    if not candidates or (first := sample.rows.first()) is None:
        return
    for units, periods in pairs:
        if (ranks := period_ranks(sample.rows.table, periods)) is None:
            continue
        for at in list(candidates):
            panel = Panel(at, units, periods, ranks, sample.design.effects)
            if len(Timing.of(panel, first).reverting):
                continue
            timing = timing_of(panel, sample.rows)
            if (waves := timing.waves) > 1 and not len(timing.reverting):
                candidates.remove(at)
                yield _two_way(fitted, at, waves, units.name, periods.name)


def _units_and_periods(sample: Sample) -> list[tuple[Effect, Effect]]:
    """The pairs of a model's effects and categories that may be those of a panel.

    Unless both are absorbed, the periods must look like times.
    """
    design = sample.design
    absorbed = [e for e in (design.effects.each if design.effects else ()) if len(e.columns) == 1]
    pairs = list(permutations(absorbed, 2))
    names = [
        each.name
        for each in design.categories
        if not each.derived and each.fill is None and OTHER not in (each.levels or ())
    ]
    columns = [*names, *(each.name for each in absorbed)]
    if times := [name for name in columns if looks_like_periods(sample.rows.table, name)]:
        alone = {name_of(term) for term in design.terms if isinstance(term[0], Category)}
        dummies = [
            Effect((name,), Levels(from_strings(list(levels))))
            for name in names
            if name in alone and len(levels := design.columns[name].levels or ()) > 2
        ]
        pairs += [
            (units, periods)
            for units, periods in permutations([*absorbed, *dummies], 2)
            if periods.name in times
            and units.name not in times
            and {units.name, periods.name}.intersection(names)
        ]
    return [each for each in pairs if len(each[1].levels) <= limits.ADOPTION_PERIODS.most]


def _as_typed(term: Term) -> str:
    """A term of one column as an argument of adoption(); empty if it cannot be one."""
    if len(term) == 1 and isinstance(factor := term[0], Category) and len(factor.levels) == 1:
        level = factor.levels[0]
        return f"{in_formula(factor.column)} == {level if level.isdecimal() else repr(level)}"
    numbers = [factor for factor in term if isinstance(factor, Number)]
    if len(numbers) < len(term):
        return ""
    return " * ".join(in_formula(spelt(f.expression)) if f.is_column else f.name for f in numbers)


def _stands_alone(fitted: Fitted, at: int) -> bool:
    """Whether no wider term lets this one's effect differ, as by cohort or by time."""
    term = fitted.sample.design.column_terms[at]
    return not any(columns_of(term) < columns_of(other) for other in fitted.sample.design.terms)


def _two_way(fitted: Fitted, at: int, starts: int, unit: str, period: str) -> Finding:
    design = fitted.sample.design
    remedy = (
        f"write adoption({_as_typed(design.column_terms[at])}) in its place, with the effects "
        f"| {in_formula(unit)} + {in_formula(period)}"
    )
    if dummies := [each.name for each in design.categories if each.name in (unit, period)]:
        remedy += f" in place of the terms of {listing(dummies)}"
    if not fitted.family.quadratic:
        remedy += ", under " + option("family", "linear")
    return Finding(
        "staggered",
        design.sources([at]),
        f"{design.names[at]} is a treatment that levels of {unit} adopt in {starts:,} different "
        "periods, so its coefficient may be biased. A two-way fit compares late adopters with "
        "those already treated, which can even give the wrong sign if the effect changes over "
        "time. For the average effect, " + remedy + ".",
    )
