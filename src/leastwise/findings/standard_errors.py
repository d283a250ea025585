"""Findings about standard errors that are missing, or that cannot be taken at their word."""

import math
from collections.abc import Iterator

import numpy as np

from leastwise.design.design import INTERCEPT
from leastwise.errors import listing
from leastwise.estimation.method import Fitted
from leastwise.inference.coefficients import vanished_errors
from leastwise.inference.covariance import Vcov
from leastwise.results.record import Finding

_FEW_CLUSTERS = 30
_OVERDISPERSION = 0.25  # more than this makes standard errors 12% too small


def error_findings(fitted: Fitted, vcov: Vcov | None, penalised: bool) -> Iterator[Finding]:
    """What limits the standard errors, or why a model that should have them has none."""
    columns = fitted.sample.columns
    if vcov is None:
        if fitted.sample.layout.wide and not penalised and columns.width < columns.rows:
            yield Finding(
                "no-standard-errors",
                [],
                f"With {columns.width:,} terms the fit is iterative: it has no standard errors, "
                "and redundant columns share their weight without being named.",
            )
        return
    errors = vcov.errors
    if errors.cluster and errors.clusters and errors.clusters < _FEW_CLUSTERS:
        yield Finding(
            "few-clusters",
            [errors.cluster],
            f"{errors.cluster} has only {errors.clusters} clusters. With fewer than "
            f"{_FEW_CLUSTERS}, clustered standard errors tend to be too small, so read borderline "
            "p-values with caution.",
        )
    if vcov.lone_rows:
        yield Finding(
            "influential",
            [],
            f"Rows that alone decide a coefficient (leverage 1): {vcov.lone_rows:,}. "
            f"{errors.kind.upper()} is undefined for them and counts them as exact, so those "
            "coefficients' errors are too small. The classical errors do not have that fault.",
        )
    if errors.kind == "classical" and not fitted.estimate.family.estimates_dispersion:
        yield from _weights_as_counts(fitted)
    yield from _overdispersed(fitted, vcov)
    yield from _vanished(fitted, vcov)


def _weights_as_counts(fitted: Fitted) -> Iterator[Finding]:
    weights, columns = fitted.sample.design.weights, fitted.sample.columns
    if weights and not 0.9 < (average := columns.weight / columns.rows) < 1.1:
        yield Finding(
            "weights-as-counts",
            [weights],
            f"The standard errors take {weights} to count observations, {average:.3g} a row on "
            "average. If it holds sampling or importance weights, use --se hc1.",
        )


def _overdispersed(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    """Pearson's statistic over its degrees of freedom, where the family takes that to be 1."""
    family, bread, totals = fitted.estimate.family, fitted.estimate.bread, fitted.totals
    if family.overdispersion is None or bread is None or not totals.mean > 0:
        return
    # Weights may count rows or measure exposure. Whichever reading is kinder is taken.
    df = max(bread.df_residual, totals.weight - bread.rank)
    ratio, mean = totals.pearson / df, totals.mean * totals.weight / totals.rows
    by_chance = math.sqrt((2 + 1 / min(mean, totals.mean)) / bread.df_residual)
    if ratio > 1 + max(_OVERDISPERSION, 3.5 * by_chance):
        harm = "Prediction intervals are"
        if vcov.errors.kind == "classical":
            harm = (
                f"The standard errors are about {math.sqrt(ratio):.2g} times too small, which "
                "--se hc1 corrects. Prediction intervals are"
            )
        name = fitted.sample.design.target.name
        yield Finding(
            "overdispersed",
            [name],
            f"{name} varies {ratio:,.3g} times as much as this model allows. {harm} too narrow. "
            f"{family.overdispersion}",
        )


def _vanished(fitted: Fitted, vcov: Vcov) -> Iterator[Finding]:
    design = fitted.sample.design
    if len(terms := np.flatnonzero(vanished_errors(fitted.sample, vcov))):
        names = [INTERCEPT, *design.names]
        unit = "row" if vcov.errors.cluster is None else "cluster"
        yield Finding(
            "no-standard-errors",
            design.sources([int(term) - 1 for term in terms if term]),
            f"There is no standard error for {listing([names[term] for term in terms])}: the "
            f"model fits the {unit}s concerned exactly, which leaves nothing to estimate one from.",
        )
