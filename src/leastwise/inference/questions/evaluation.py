"""The evaluation of a model on labelled rows, in one pass."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from msgspec import structs

from leastwise.design.encode import target_values
from leastwise.errors import counted, listing
from leastwise.families.classes import ClassLink
from leastwise.fitting.totals import EXACT_RANKS, Totals, ranks_of
from leastwise.inference.questions import classes, drift
from leastwise.inference.questions.answers import Evaluation
from leastwise.inference.results.errors import (
    Predicted,
    error_totals,
    is_transformed,
    own_family,
    predicted,
)
from leastwise.inference.results.prediction import Screened, score
from leastwise.inference.results.record import Figures, Finding, Fit
from leastwise.inference.results.rows import EXCLUDED, all_skipped, no_rows
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset, either

_ABOVE_HALF = np.nextafter(0.5, 1)  # of two equally common classes, the baseline takes the first


@dataclass(frozen=True)
class _Errors:
    """The error totals and confusion matrix of one predictor: the model, or its baseline."""

    totals: Totals
    confusion: Array  # empty without classes

    def __add__(self, other: _Errors) -> _Errors:
        return _Errors(_bounded(self.totals.merge(other.totals)), self.confusion + other.confusion)

    def metrics(self, fit: Fit) -> Figures:
        figures = self.totals.metrics(own_family(fit))
        return figures | classes.class_metrics(self.confusion) if self.confusion.size else figures


def _bounded(totals: Totals) -> Totals:
    """The totals in bounded memory: if scores are very many, near ones are ties in the AUC."""
    if totals.ranks is None or totals.ranks.shape[1] <= EXACT_RANKS:
        return totals
    scores, no, yes = totals.ranks
    return replace(totals, ranks=ranks_of(scores, yes / (no + yes), no + yes, binned=True))


@dataclass(frozen=True)
class _Sums:
    errors: list[_Errors]  # of the model, and of any baseline
    calibration: Array
    thresholds: Array
    drift: drift.Sums
    outside: Counter[str | None]
    separated: Counter[str]  # the number of rows that each column separates

    def __add__(self, other: _Sums) -> _Sums:
        return _Sums(
            [errors + more for errors, more in zip(self.errors, other.errors, strict=True)],
            self.calibration + other.calibration,
            self.thresholds + other.thresholds,
            self.drift + other.drift,
            self.outside + other.outside,
            self.separated + other.separated,
        )


_Found = tuple[_Sums | None, Counter[str]]


def _errors(fit: Fit, found: Predicted, threshold: float) -> _Errors:
    totals = error_totals(fit, found)
    names = fit.design.target.classes
    if "auc" in fit.family.metrics:
        totals = replace(totals, ranks=ranks_of(found.eta[:, 0], found.y, found.weights, False))
    table = classes.confusion(found, len(names), threshold) if names else np.zeros(0)
    return _Errors(totals, table)


def _always(fit: Fit, found: Predicted, mean: float | list[float]) -> Predicted:
    """The predictions of the baseline, which gives every one of these rows the same mean."""
    if isinstance(mean, list):
        link = fit.family.link
        assert isinstance(link, ClassLink)
        eta = link.equations_for(np.maximum(mean, 1e-300))
    else:
        eta = np.array([own_family(fit).link.eta(mean)])
    return found._replace(mean=0 * found.mean + mean, eta=np.tile(eta, (len(found.y), 1)))


def _sum(fit: Fit, threshold: float, batch: Batch) -> _Found:
    screened = Screened(fit.design, batch.block)
    unknown = np.isnan(target_values(fit.design, batch.block))
    screened.mark(np.flatnonzero(unknown), f"unseen level: {fit.result.target}")
    scored = score(fit, screened, outside="count")
    found = predicted(fit, batch.block, scored)
    if not len(found.rows):
        return None, screened.skipped
    errors = [_errors(fit, found, threshold)]
    if baseline := fit.result.baseline:
        errors.append(_errors(fit, _always(fit, found, baseline.mean), _ABOVE_HALF))
    bins = classes.calibration_sums(found) if fit.design.target.classes else np.zeros(0)
    cuts = np.zeros(0) if fit.result.positive_class is None else classes.threshold_sums(found)
    moves = drift.drift_sums(fit, screened, scored.eta, found)
    return _Sums(errors, bins, cuts, moves, scored.outside, scored.separated), screened.skipped


def _merge(left: _Found, right: _Found) -> _Found:
    return either(operator.add, left[0], right[0]), left[1] + right[1]


def evaluate(fit: Fit, rows: Dataset, threshold: float | None = None) -> Evaluation:
    """The model's metrics and findings on these rows.

    Rows count by the model's weights, as they did in its training figures.
    """
    threshold = classes.checked_threshold(fit, threshold)
    counts, found = rows.reduce_and_count(partial(_sum, fit, threshold), _merge, "Scoring")
    sums, unscored = found or (None, Counter())
    skipped = all_skipped(counts, unscored)
    if sums is None:
        raise no_rows(rows.table, skipped)
    model = sums.errors[0]
    result = fit.result
    metrics = model.metrics(fit)
    trained = result.own_units if is_transformed(fit) else result.metrics
    prefix = "unseen level: "
    unseen = {
        w.removeprefix(prefix): n / counts.read for w, n in skipped.items() if w.startswith(prefix)
    }
    evaluation = Evaluation(
        rows=model.totals.rows,
        skipped=skipped,
        metrics=metrics,
        baseline=sums.errors[1].metrics(fit) if result.baseline else None,
        training=trained.train if trained else None,
        findings=[
            *drift.drift_findings(fit, sums.drift, metrics, unseen),
            *_row_findings(skipped, sums.outside, counts.read),
            *_separated_findings(sums.separated),
        ],
    )
    if (names := fit.design.target.classes) is None:
        return evaluation
    cells = (model.confusion if fit.design.weights else model.confusion.astype(int)).tolist()
    table = {
        name: dict(zip(names, row, strict=True)) for name, row in zip(names, cells, strict=True)
    }
    evaluation = structs.replace(
        evaluation, confusion=table, calibration=classes.calibration(sums.calibration)
    )
    if result.classes:
        return evaluation
    return structs.replace(
        evaluation, threshold=threshold, thresholds=classes.thresholds(sums.thresholds)
    )


_CODES = {
    "unseen": "unseen-levels",
    "missing": "missing",
    "no": "missing",
    "weight": "missing",
    "not": "not-estimable",
}


def _row_findings(
    skipped: dict[str, int], outside: Counter[str | None], read: int
) -> Iterator[Finding]:
    by_code: dict[str, list[str]] = {}
    for why in (why for why in skipped if why != EXCLUDED):
        by_code.setdefault(_CODES.get(why.split()[0], "bad-rows"), []).append(why)
    for code, reasons in by_code.items():
        rows = sum(map(skipped.__getitem__, reasons))
        causes = [f"{w} ({skipped[w]:,})" for w in reasons]
        columns = [why.partition(": ")[2] for why in reasons if ": " in why]
        yield Finding(
            code,
            columns,
            f"The figures leave out {rows:,} of {counted(read, 'row')}: {listing(causes)}.",
        )
    if outside[None]:
        columns = [name for name, count in outside.most_common() if name and count]
        yield Finding(
            "outside-range",
            columns,
            f"In {counted(outside[None], 'row')}, {listing(columns)} lies well outside the "
            "training range, where nothing supports the model.",
        )


def _separated_findings(separated: Counter[str]) -> Iterator[Finding]:
    if separated:
        yield Finding(
            "separation",
            list(separated),
            f"The figures include {counted(separated.total(), 'row')} separated by "
            f"{listing(list(separated))}. The model is all but sure of such a row, so one that "
            "turns out otherwise adds a very large loss.",
        )
