"""The kind of standard errors: the kind that the user named, or else the kind that the rows need.

The residuals are tested in this order:
1. Do they correlate within an absorbed effect or a group, or between neighbours in time? Then the
   errors are clustered, or HAC. If several of these hold, the widest errors are taken.
2. Does the variance differ from the model's: by weights that are not counts, by dispersion, or by
   uneven spread? Then the errors are robust.
3. Otherwise they are classical.

Errors that were left open are then widened if absorbed effects rest on too few rows for them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.families.properties import Property
from leastwise.fitting.estimate import Bread
from leastwise.fitting.optimum import Fitted
from leastwise.inference.coefficients import COVERAGE
from leastwise.inference.covariances.clustered import FEW_CLUSTERS
from leastwise.inference.covariances.covariance import Classical, Covariance, Vcov
from leastwise.inference.covariances.hac import OverTime, UndatedRowError
from leastwise.inference.covariances.jackknife import most_clusters
from leastwise.inference.covariances.kinds import (
    bread_for_errors,
    clustered,
    estimate_vcov,
    jackknife,
    over_time,
)
from leastwise.inference.covariances.robust import Robust
from leastwise.inference.event_study import effective_df
from leastwise.inference.results.record import Choice
from leastwise.messages import option
from leastwise.numerics.arrays import Array, row_lengths
from leastwise.numerics.distributions import critical_value, gamma_tail
from leastwise.pipeline.choices.assessment import Assessment
from leastwise.pipeline.choices.indicators import with_floor
from leastwise.pipeline.choices.serial import time_column

_FEW_EFFECTIVE_CLUSTERS = 15
_MOST_JACKKNIFED = 2000  # clusters, unless the jackknife is asked for
_LEAST_SPARE_ROWS = 16  # with fewer, the residuals are too few to estimate other errors from
_AMPLE_ROWS = 1000  # effective rows, at which HC1 is as good as HC3, and quicker
_LEAST_DF = (
    12  # degrees of freedom of robust errors; one number serves all terms, so it has a floor
)
_AMPLE_DF = 60  # from here up, the residual degrees of freedom are used instead
_CHANCE_OF_DISPERSION = 0.02
_WIDER = 1.1
_NARROWER = 0.8
_LEAST_WIDENING = 1.04  # which gains a 95% interval one point of coverage
_NAMED = "it was asked for"


class Errors(NamedTuple):
    """A fit's standard errors, the estimator that gave them, and any line that reports a choice."""

    covariance: Covariance
    vcov: Vcov | None
    choice: Choice | None = None


def choose_errors(fitted: Fitted, spec: ModelSpec) -> Errors:
    """The standard errors of a fit. Any but classical ones take a pass."""
    plan = fitted.sample.matrix.frame.plan
    kind = spec.errors.kind
    bread = bread_for_errors(fitted)
    if bread is None:
        return Errors(Classical(), None)
    if plan.random:
        return _because(_computed(fitted, Classical()), "the random effects model the dependence")
    if plan.adoption and (plan.clusters or kind == "auto"):
        return _of_imputation(fitted, plan.clusters or ((plan.adoption.unit,),))
    if plan.clusters:
        errors = _of_named_clusters(fitted, plan.clusters, kind)
        return _for_short_groups(errors, fitted, "hc1") if kind == "auto" else errors
    if kind == "auto":
        return _for_short_groups(_left_open(fitted, bread), fitted, "classical")
    if kind == "hac":
        column = time_column(fitted.sample.matrix.frame)
        errors = _serial(fitted, over_time(fitted, column, spec.errors.lags))
        if spec.errors.lags is None and _can_be_judged(fitted, bread):
            errors = _floored(errors, Assessment(fitted, bread, column))
        return _because(errors, _NAMED)
    errors = _computed(fitted, Classical() if kind == "classical" else Robust(kind))
    if spec.updatable:
        return _because(errors, "an updatable model keeps no rows to judge other kinds by")
    return _because(errors, _NAMED)


def _of_imputation(fitted: Fitted, ways: tuple[tuple[str, ...], ...]) -> Errors:
    """Clustered errors, on the degrees of freedom of the clusters that the effect rests on."""
    errors = _computed(fitted, clustered(fitted, *ways))
    assert fitted.imputation is not None
    if errors.vcov is not None:
        df = effective_df(errors.vcov, fitted.imputation.study.effective_clusters(0))
        errors = _changed(errors, df=int(df))
    is_named = fitted.sample.matrix.frame.plan.clusters
    return _because(errors, _NAMED if is_named else "a unit's rows share its treatment")


def _of_named_clusters(fitted: Fitted, ways: tuple[tuple[str, ...], ...], kind: str) -> Errors:
    if kind == "hc1" or len(ways) > 1:
        return _because(_computed(fitted, clustered(fitted, *ways)), _NAMED)
    [columns] = ways
    errors, weakness = _clustered(fitted, columns, insists=kind == "hc3")
    if kind == "hc3" or weakness is None:
        return _because(errors, _NAMED)
    message = (
        f"Clustered errors are by the jackknife, since {weakness}; "
        + option("se", "hc1")
        + " gives the usual ones"
    )
    return _because(errors, weakness)._replace(choice=Choice("se", list(columns), message))


def _left_open(fitted: Fitted, bread: Bread) -> Errors:
    family = fitted.estimate.family
    classical = _computed(fitted, Classical())
    if not family.has(Property.ZERO_SCORES):
        return _because(classical, "this model has no other kind")
    if not _can_be_judged(fitted, bread):
        return _because(classical, "the residuals are too few or too small to show anything else")
    frame = fitted.sample.matrix.frame
    time = time_column(frame)
    views = [Assessment(fitted, bread, time)]
    if time is not None and time not in frame.plan.request and not views[0].is_whole:
        # Dates that the model does not use are read for the leading rows alone.
        views.append(Assessment(fitted, bread, None))
    return _changed(_from_the_rows(views, classical), chosen=True)


def _for_short_groups(errors: Errors, fitted: Fitted, usual: str) -> Errors:
    """The errors, widened where effects of few rows take curvature from the slopes.

    Errors rest on the expected information I, but a slope moves by its score over the observed
    information H. Under a link that is not canonical, each effect leaves H short of I: for a gamma
    model with T rows for each effect, by the share dispersion / T. So the errors are multiplied by
    I / H, which is taken as its median over the slopes.
    """
    family = fitted.estimate.family
    bread = fitted.estimate.bread
    observed = fitted.solution.root
    if fitted.absorption is None or errors.vcov is None or bread is None or observed is None:
        return errors
    if family.canonical or family.is_m_estimator or not family.estimates_dispersion:
        return errors
    lost = fitted.estimate.scale**2 * fitted.absorption.rank / fitted.problem.columns.weight
    expected = row_lengths(bread.root[1:])
    if lost < _LEAST_WIDENING - 1 or not (kept := expected > 0).any():
        return errors
    factor = float(np.median(row_lengths(observed)[kept] / expected[kept])) ** 2
    if factor < _LEAST_WIDENING:
        return errors
    each = fitted.totals.rows / fitted.absorption.rank
    widened = f"widened by {factor - 1:.0%}, since there are only {each:.3g} rows for each effect"
    way_back = f"{widened}; " + option("se", usual) + " gives the usual ones"
    if errors.choice is None:
        choice = Choice("se", [], "Standard errors are " + way_back)
    else:
        choice = structs.replace(
            errors.choice, message=errors.choice.message + f". They are also {widened}"
        )
    reason = f"{errors.vcov.errors.reason}; they were {widened}"
    vcov = replace(errors.vcov, root=errors.vcov.root * factor)
    return _because(Errors(errors.covariance, vcov, choice), reason)


def _can_be_judged(fitted: Fitted, bread: Bread) -> bool:
    """Whether there are enough residuals to test, and they are larger than rounding error."""
    if fitted.separation is not None and fitted.separation.complete:
        return False
    # Weights and dispersion set the size of the errors, and show even in a few rows.
    least = _LEAST_SPARE_ROWS if fitted.estimate.family.estimates_dispersion else 5
    return bread.df_residual >= least and bread.deviance > 1e-24 * fitted.totals.total_squares


def _from_the_rows(views: list[Assessment], classical: Errors) -> Errors:
    """The standard errors that the residuals call for.

    `views` has one assessment or two. The first has the column of times, and the last has rows from
    all over the table.
    """
    rows = views[-1]
    fitted = rows.fitted
    family = fitted.estimate.family
    dependent = list(_for_dependent_rows(views, classical))
    if dependent:
        return max(dependent, key=_width)
    if _weights_are_cases(fitted):
        weights = fitted.sample.design.weights
        if not rows.weights_count_rows():
            return _robust(rows, f"{weights} does not look like counts of identical rows")
        message = (
            f"Standard errors take {weights} to count identical rows; for sampling weights, use "
            + option("se", "hc1")
        )
        told = Choice("se", [weights or ""], message)
        classical = classical._replace(choice=told)
    reason = _dispersion(fitted, rows.bread)
    # The variance of a class follows from its chance, and a quantile's errors allow for spread.
    if reason is None and not (family.has_classes or family.quantile):
        reason = None if classical.choice else rows.uneven_spread()
    if reason is not None:
        return _robust(rows, reason)
    return _because(classical, "the residuals show no uneven spread or dependence that matters")


def _for_dependent_rows(views: list[Assessment], classical: Errors) -> Iterator[Errors]:
    """Each kind of clustered or HAC errors that the residuals call for.

    Each takes a pass, so a large table gets only the first.
    """
    rows = views[-1]
    fitted = rows.fitted
    for columns, reason in rows.dependent_groups():
        errors = _clustered(fitted, columns, insists=False)[0]
        yield _told(errors, f"clustered by {':'.join(columns)}", reason, list(columns))
        if not rows.is_whole:
            return
    if views[0].time is None and _weights_are_cases(fitted) and rows.weights_count_rows():
        return  # the order of a table of counts is its layout, whose cells need not err alike
    orders = [(view, each) for view in views for each in view.serial()]
    if all(each.column or not each.alike for _, each in orders) and (found := rows.interleaved()):
        errors = _floored(_computed(fitted, OverTime(None, within=found[0])), rows)
        if _differ(errors, classical):
            yield _told(errors, "HAC", found[1], [found[0]])
    for view, (column, reason, _) in orders:
        errors = _floored(_serial(fitted, view.over_time(column)), view)
        if _differ(errors, classical):
            yield _told(errors, "HAC", reason, [column] if column else [])
        if not rows.is_whole:
            return


def _differ(errors: Errors, classical: Errors) -> bool:
    """Whether some interval is wider than the classical one, or a slope's is much narrower."""
    widths = _widths(classical)
    ratios = _widths(errors)[widths > 0] / widths[widths > 0]
    return bool(ratios.max() > _WIDER or ratios[1:].min(initial=1.0) < _NARROWER)


def _serial(fitted: Fitted, kind: OverTime) -> Errors:
    """HAC errors in this order, or in the table's order if some row has no date."""
    try:
        return _computed(fitted, kind)
    except UndatedRowError:
        return _computed(fitted, over_time(fitted, None, kind.lags))


def _clustered(
    fitted: Fitted, columns: tuple[str, ...], insists: bool
) -> tuple[Errors, str | None]:
    """Clustered errors (CR1, or the jackknife), with any weakness that called for the jackknife.

    The jackknife is used if the caller `insists`, or if the clusters are few or very unequal.
    """
    usual = _computed(fitted, clustered(fitted, columns))
    bread = fitted.estimate.bread
    if usual.vcov is None or bread is None:
        return usual, None
    name = ":".join(columns)
    count = usual.vcov.errors.clusters or 0
    effective = min(usual.vcov.effective_clusters.get(name, {}).values(), default=count)
    weakness = None
    if count < FEW_CLUSTERS:
        weakness = f"{name} has only {count} clusters"
    elif effective < _FEW_EFFECTIVE_CLUSTERS:
        weakness = f"the {count:,} clusters of {name} weigh as unevenly as {effective:.0f} would"
    room = min(_MOST_JACKKNIFED, most_clusters(bread))
    possible = count <= room and fitted.family.has(Property.ONE_PREDICTOR)
    if not (insists or (weakness and possible)):
        return usual, None
    errors = _computed(fitted, replace(jackknife(fitted, columns), clusters=count))
    assert errors.vcov is not None
    vcov = replace(errors.vcov, effective_clusters=usual.vcov.effective_clusters)
    return errors._replace(vcov=vcov), weakness


def _robust(rows: Assessment, reason: str) -> Errors:
    """Robust errors: HC3, or HC1 where leverage is unknown or is negligible in a large table.

    Where a few rows carry the variance, its estimate is noisy, so tests take fewer degrees of
    freedom.
    """
    fitted = rows.fitted
    unknown = len(rows.frame.plan.effects) > 1 or not fitted.family.has(Property.LEVERAGE)
    ample = not rows.is_whole and rows.effective_rows() > _AMPLE_ROWS
    kind = "hc1" if unknown or ample else "hc3"
    errors = _floored(_computed(fitted, Robust(kind)), rows)
    df = round(max(rows.robust_df(), _LEAST_DF))
    if df < min(_AMPLE_DF, rows.bread.df_residual):
        errors = _changed(errors, df=df)
    return _told(errors, f"robust ({kind.upper()})", reason, [])


def _floored(errors: Errors, rows: Assessment) -> Errors:
    classical = estimate_vcov(rows.fitted, Classical())
    assert errors.vcov is not None and classical is not None
    series = errors.covariance if isinstance(errors.covariance, OverTime) else None
    return errors._replace(vcov=with_floor(errors.vcov, classical, rows, series))


def _weights_are_cases(fitted: Fitted) -> bool:
    """Whether classical errors would take each row for as many cases as its weight."""
    columns = fitted.sample.columns
    weighted = fitted.sample.design.weights is not None and columns.weight != columns.rows
    return weighted and fitted.estimate.family.weights_are_copies


def _dispersion(fitted: Fitted, bread: Bread) -> str | None:
    """The evidence in words for over- or underdispersion, if the family fixes the dispersion at 1.

    It tests Pearson's statistic against a gamma distribution. A row of mean m adds about 2 + 1 / m
    to the statistic's variance.
    """
    family = fitted.estimate.family
    totals = fitted.totals
    if family.overdispersion is None or not totals.mean > 0:
        return None
    mean = float(totals.mean)
    df = float(bread.df_residual)
    if family.weights_are_trials:
        mean = min(mean, 1 - mean) * totals.weight / totals.rows or 1.0
    elif _weights_are_cases(fitted):
        df = totals.weight - bread.rank
    ratio = totals.pearson / df
    shape = df / (2 + 1 / mean)
    chance = float(gamma_tail(np.array(shape), np.array(ratio * shape)))
    more = ratio > 1.21 and chance < _CHANCE_OF_DISPERSION
    # Errors are narrowed only on ample evidence.
    less = ratio < 0.75 and 1 - chance < _CHANCE_OF_DISPERSION / 4 and bread.df_residual >= 30
    if not (more or less):
        return None
    name = fitted.sample.design.target.name
    return f"{name} varies {ratio:,.3g} times as much as this model expects"


def _computed(fitted: Fitted, covariance: Covariance) -> Errors:
    return Errors(covariance, estimate_vcov(fitted, covariance))


def _because(errors: Errors, reason: str) -> Errors:
    return _changed(errors, reason=reason)


def _changed(errors: Errors, **fields: str | int) -> Errors:
    if errors.vcov is None:
        return errors
    record = structs.replace(errors.vcov.errors, **fields)
    return errors._replace(vcov=replace(errors.vcov, errors=record))


def _told(errors: Errors, kind: str, reason: str, columns: list[str]) -> Errors:
    """The errors with their reason, and with the line that reports the choice."""
    message = (
        f"Standard errors are {kind}, since {reason}; "
        + option("se", "classical")
        + " gives the textbook ones"
    )
    return _because(errors, reason)._replace(choice=Choice("se", columns, message))


def _width(errors: Errors) -> float:
    """The mean log width of the slopes' intervals, or of the intercept's if there are none."""
    widths = _widths(errors)
    widths = widths[1:] if len(widths) > 1 else widths
    return float(np.log(widths[widths > 0]).mean()) if widths.any() else -math.inf


def _widths(errors: Errors) -> Array:
    """The half-widths of the intervals: first of the central prediction, then of each slope."""
    assert errors.vcov is not None
    return row_lengths(errors.vcov.root) * critical_value(COVERAGE, errors.vcov.errors.df)
