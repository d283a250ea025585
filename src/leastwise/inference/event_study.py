"""The effect of a treatment by time since adoption, under the model's own kind of errors."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.fitting.adoption.study import Events
from leastwise.fitting.optimum import Fitted
from leastwise.inference.coefficients import interval_ends
from leastwise.inference.covariances.clustered import Clustered
from leastwise.inference.covariances.covariance import Covariance, Vcov, wald
from leastwise.inference.results.record import EventTime, Figures
from leastwise.numerics.arrays import Array, finite, row_lengths
from leastwise.numerics.distributions import f_tail, two_sided_p


class EventStudy(NamedTuple):
    """The estimate at each time, and the figures of the test that those before adoption are 0."""

    times: list[EventTime]
    pretrend: Figures


def effective_df(vcov: Vcov, clusters: Array) -> Array:
    """The degrees of freedom of estimates that rest on so many equal clusters."""
    df = np.full(np.shape(clusters), vcov.errors.df or np.inf)
    return np.clip(np.round(clusters) - 1, 1, df) if vcov.errors.clusters else df


def event_study(fitted: Fitted, covariance: Covariance, vcov: Vcov | None) -> EventStudy | None:
    """The event study of a model with adoption(), which takes two passes; None for any other."""
    if fitted.imputation is None:
        return None
    study = fitted.imputation.study
    if isinstance(covariance, Clustered):
        covariance = replace(covariance, watched=())  # which are the model's terms
    times = []
    pretrend: Figures = {}
    for events in (study.leads(), study.later()):
        values = events.combinations.values
        stderr = df = values * np.nan
        if vcov is not None and len(values):
            estimate = study.estimate(events.combinations, fitted.estimate)
            assert estimate.bread is not None
            own = covariance.compute(estimate, estimate.bread, fitted.scoring.rows)
            stderr = row_lengths(own.root[1:])
            df = effective_df(own, events.clusters)
            if events.times[0] < 0:
                pretrend = _joint(values, own, float(df.min()))
        times += _rows(events, stderr, df)
    return EventStudy(times, pretrend)


def _joint(values: Array, vcov: Vcov, df: float) -> Figures:
    """The test of the leads. Under clustered errors it is Hotelling's, which holds with few."""
    square, rank = wald(vcov.root[1:], values)
    spare = df - len(values) + 1 if vcov.errors.clusters else df
    if rank < len(values) or spare < 1:
        return {}
    statistic = square / rank * spare / df
    return {"pretrend_statistic": statistic, "pretrend_p_value": f_tail(statistic, rank, spare)}


def _rows(events: Events, stderr: Array, df: Array) -> list[EventTime]:
    values = events.combinations.values
    p_values = two_sided_p(values / stderr, df)
    figures = np.array([values, stderr, p_values, *interval_ends(values, stderr, df)])
    return [
        EventTime(int(time), int(rows), *map(finite, each))
        for time, rows, each in zip(events.times, events.rows, figures.T, strict=True)
    ]
