"""Findings about standard errors that are missing, or that cannot be taken at their word."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.design.design import INTERCEPT, Design
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import listing
from leastwise.families.properties import Property
from leastwise.fitting.optimum import Fitted
from leastwise.inference.coefficients import vanished_errors
from leastwise.inference.covariances.clustered import FEW_CLUSTERS
from leastwise.inference.covariances.covariance import Vcov
from leastwise.inference.results.record import Finding, StandardErrors
from leastwise.messages import option

_FEW_PERIODS = 20
_FEW_EFFECTIVE = 6.5  # as with five treated clusters of 50, when a 5% test rejects about 14%
_LONE_CLUSTERS = 4
_OVERDISPERSION = 0.25  # more than this makes standard errors 12% too small


def error_findings(fitted: Fitted, vcov: Vcov | None, penalised: bool) -> Iterator[Finding]:
    """The findings on what limits the standard errors, or on why a model has none."""
    columns = fitted.sample.columns
    if vcov is None:
        if fitted.sample.layout.wide and not penalised and columns.width < columns.rows:
            yield Finding(
                "no-standard-errors",
                [],
                f"With {columns.width:,} terms the fit is iterative: it has no standard errors, "
                "and redundant columns share their weight without being named."
                + _absorb_instead(fitted.sample.design),
            )
        elif (
            fitted.estimate.bread is None
            and not penalised
            and not fitted.family.has(Property.LIKELIHOOD)
        ):
            if fitted.ties.share:
                return  # ties have a finding of their own
            yield Finding(
                "no-standard-errors",
                [],
                "So many rows lie exactly on the fit, as when the target has few distinct values, "
                "that nothing is left to estimate standard errors from.",
            )
        return
    errors = vcov.errors
    if fitted.imputation is None:  # whose errors allow for few clusters
        yield from _few_clusters(fitted, vcov)
    yield from _few_periods(errors)
    family = fitted.estimate.family
    if errors.kind == "classical" and family.weights_are_copies and not errors.chosen:
        yield from _weights_as_counts(fitted)
    yield from _overdispersed(fitted, vcov)
    yield from _vanished(fitted, vcov)


def _absorb_instead(design: Design) -> str:
    """The advice to absorb the largest category; empty if the model has no category."""
    if not design.categories:
        return ""
    largest = max(design.categories, key=lambda each: len(each.levels or ())).name
    return (
        f" To control for {largest} and keep standard errors, write y ~ x | {in_formula(largest)}."
    )


def _few_clusters(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    """The findings about too few clusters, in all or for some terms, and a negative variance."""
    design = fitted.sample.design
    for column, count in vcov.errors.clusters_by_column.items():
        sizes = vcov.effective_clusters.get(column, {})
        thin = [term for term, size in sizes.items() if size < _FEW_EFFECTIVE]
        if vcov.errors.jackknife:  # it holds, or is conservative, for all but the thinnest terms
            thin = [term for term in thin if sizes[term] < min(_LONE_CLUSTERS, count / 5)]
        elif count < FEW_CLUSTERS:
            yield Finding(
                "few-clusters",
                [column],
                f"{column} has only {count} clusters. With fewer than {FEW_CLUSTERS}, clustered "
                "standard errors of this kind tend to be too small. With one "
                + option("cluster")
                + " column and no "
                + option("se")
                + ", the jackknife allows for that.",
            )
            thin = [term for term in thin if sizes[term] < min(2.5, count / 5)]
        if thin:
            terms = listing([f"{design.names[term]} on {sizes[term]:.2g}" for term in thin], 5)
            yield Finding(
                "few-clusters",
                list(dict.fromkeys([column, *design.sources(thin)])),
                f"Of the {count:,} clusters of {column}, in effect only a few carry some "
                f"coefficients, as when few are treated: {terms}. Their standard errors can be far "
                "too small. Compare the estimate with those of a placebo in each other cluster.",
            )
    if vcov.repaired:
        ways = vcov.errors.clusters_by_column
        yield Finding(
            "few-clusters",
            list(ways),
            f"Clustering by {listing(list(ways))} gave some combination of the coefficients a "
            "negative variance, which was raised to zero. Check the errors against those from "
            "clustering by each column alone.",
        )


def _few_periods(errors: StandardErrors) -> Iterator[Finding]:
    """The findings about HAC errors with given lags, on few periods or on mostly empty ones."""
    if not (time := errors.time) or time.prewhitened:
        return
    columns = [time.column] if time.column else []
    if time.periods < _FEW_PERIODS:
        yield Finding(
            "few-clusters",
            columns,
            f"{time.column or 'The table'} has only {time.periods} periods. With fewer than "
            f"{_FEW_PERIODS}, HAC errors with given "
            + option("lags")
            + " tend to be too small. Leave that option out or, for a short panel, name its "
            "units with " + option("cluster") + ".",
        )
    if time.skipped > 2 * time.periods:
        yield Finding(
            "reading",
            columns,
            f"The period of {time.column} was taken to be its shortest step, {time.period}, and "
            "most such periods have no row, so the lags reach few others. Round the times to the "
            "period that you mean, or raise " + option("lags") + ".",
        )


def _weights_as_counts(fitted: Fitted) -> Iterator[Finding]:
    """The finding that classical errors take the weights as counts, if their mean is not near 1."""
    weights = fitted.sample.design.weights
    columns = fitted.sample.columns
    if weights and not 0.9 < (average := columns.weight / columns.rows) < 1.1:
        yield Finding(
            "weights-as-counts",
            [weights],
            f"The standard errors take {weights} to count observations, {average:.3g} a row on "
            "average. If it holds sampling or importance weights, use " + option("se", "hc1") + ".",
        )


def _overdispersed(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    """The finding about overdispersion, in a family that takes the dispersion to be 1.

    The dispersion is estimated as Pearson's statistic over its degrees of freedom.
    """
    family = fitted.estimate.family
    bread = fitted.estimate.bread
    totals = fitted.totals
    if family.overdispersion is None or bread is None or not totals.mean > 0:
        return
    if vcov.errors.kind != "classical" or vcov.errors.chosen or bread.df_residual <= 0:
        return
    df = float(bread.df_residual)
    mean = totals.mean * totals.weight / totals.rows
    if family.weights_are_trials:
        mean = min(mean, totals.weight / totals.rows - mean) or 1.0
    else:  # weights may count rows or measure exposure. Whichever reading is kinder is taken.
        df = max(df, totals.weight - bread.rank)
        mean = min(mean, totals.mean)
    ratio = totals.pearson / df
    by_chance = math.sqrt((2 + 1 / mean) / bread.df_residual)
    if ratio > 1 + max(_OVERDISPERSION, 3.5 * by_chance):
        name = fitted.sample.design.target.name
        message = (
            f"{name} varies {ratio:,.3g} times as much as this model allows. The standard errors "
            f"are about {math.sqrt(ratio):.2g} times too small, which "
            + option("se", "hc1")
            + " corrects if the rows are independent. For repeated rows of the same units, use "
            + option("cluster")
            + ". "
            + family.overdispersion
        )
        yield Finding("overdispersed", [name], message)


def _vanished(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    """The finding about terms whose robust errors are zero, since their rows are fitted exactly."""
    design = fitted.sample.design
    if vcov.noise is None:
        return
    if len(terms := np.flatnonzero(vanished_errors(fitted.sample, vcov).any(axis=0))):
        names = [INTERCEPT, *design.names]
        unit = "row" if vcov.errors.cluster is None else "cluster"
        yield Finding(
            "no-standard-errors",
            design.sources([int(term) - 1 for term in terms if term]),
            f"There is no standard error for {listing([names[term] for term in terms])}: the "
            f"model fits the {unit}s concerned exactly, which leaves nothing to estimate one from.",
        )
