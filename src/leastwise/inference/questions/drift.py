"""Tests for drift: new rows that differ from the training rows in errors, numbers or levels.

Each alarm needs a change that is both large enough to matter and beyond chance.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import OTHER, Category, Design
from leastwise.design.encode import target_values
from leastwise.errors import listing
from leastwise.inference.questions.contribution import Span
from leastwise.inference.results.errors import Predicted
from leastwise.inference.results.prediction import Screened
from leastwise.inference.results.record import Figures, Finding, Fit
from leastwise.numerics.arrays import Array, or_one
from leastwise.numerics.matrix import Matrix
from leastwise.tables.cells.labels import labels_in

_CHANCE = 3.5  # standard errors
_LARGER_LOSS = 1.4
_LARGER_LOG_LOSS = 1.15  # lower, since much of a log loss is noise that drift cannot add to
_BIAS = 0.2  # of a typical error
_SHIFT = 0.5  # standard deviations of the training rows
_LEVELS_MOVED = 0.15  # the share of rows that would have to change level
_UNSEEN = 0.05  # the share of rows with a new level
_LEAST_ROWS = 10


@dataclass(frozen=True)
class Sums:
    """Weighted sums over new rows.

    `loss`, `scores` and `columns` each have two rows: the sums of the values, and of their squares.
    """

    loss: Array
    scores: Array  # of each equation; they sum to zero over the training rows
    columns: Array  # of the matrix, less the training means
    weights: Array  # their sum, and that of their squares
    levels: list[Array]  # for each of `_categories`: the weight of each level, then of new levels

    def __add__(self, other: Sums) -> Sums:
        levels = [weights + more for weights, more in zip(self.levels, other.levels, strict=True)]
        return Sums(
            self.loss + other.loss,
            self.scores + other.scores,
            self.columns + other.columns,
            self.weights + other.weights,
            levels,
        )

    def mean_and_spread(self, sums: Array) -> tuple[Array, Array]:
        """The weighted mean and standard deviation, from `loss`, `scores` or `columns`."""
        mean, square = sums / self.weights[0]
        return mean, np.sqrt(np.maximum(square - mean * mean, 0.0))

    @property
    def rows(self) -> float:
        """Kish's effective sample size, (sum w)^2 / sum w^2."""
        return float(self.weights[0] ** 2 / self.weights[1]) if self.weights[1] else 0.0


def _watched(design: Design) -> list[Span]:
    """The terms that have one factor, except dates and years, which always move on."""
    return [
        (term, span)
        for term, span in design.spans
        if len(term) == 1
        and not any(design.columns[n].is_time for n in design.sources([span.start]))
    ]


def _categories(design: Design) -> list[tuple[Category, slice]]:
    return [(term[0], span) for term, span in _watched(design) if isinstance(term[0], Category)]


def drift_sums(fit: Fit, screened: Screened, eta: Array, found: Predicted) -> Sums:
    """The sums of one batch that the tests for drift need.

    Errors are judged on the scale that was fitted, where the model claims to have no bias.
    Separated rows, whose prediction is fixed, are left out, as they were of the training figures.
    """
    fitted = ~screened.separated[found.rows]
    found = Predicted(*(each[fitted] for each in found))
    block = screened.block.take(found.rows)
    x = screened.x.take(found.rows)
    weights = found.weights
    family = fit.family.at_weights(weights)
    y = target_values(fit.design, block)
    deviance, scores, _ = family.derivatives(eta[found.rows], y)
    loss = deviance * family.loss_per_deviance
    scores = scores.reshape(len(y), np.size(eta[0]))
    levels = []
    for factor, _ in _categories(fit.design):
        source = fit.design.columns[factor.column]
        known = source.levels or ()
        unlisted = known.index(OTHER) if source.pools and OTHER in known else len(known)
        places = labels_in(block, source.name).places(
            fit.design.in_arrow(known), unlisted, unlisted
        )
        levels.append(np.bincount(places, weights, len(known) + 1))
    return Sums(
        loss=np.array([weights @ loss, weights @ loss**2]),
        scores=np.array([weights @ scores, weights @ scores**2]),
        columns=_column_sums(fit, x, weights),
        weights=np.array([weights.sum(), weights @ weights]),
        levels=levels,
    )


def _column_sums(fit: Fit, x: Matrix, weights: Array) -> Array:
    sums = np.zeros((2, x.width))
    for rows, tile in x.tiles(fit.centres.mean) if fit.centres else ():
        sums[:, x.dense_at] += [weights[rows] @ tile, weights[rows] @ tile**2]
    return sums


def drift_findings(
    fit: Fit, sums: Sums | None, metrics: Figures, unseen: dict[str, float]
) -> Iterator[Finding]:
    """The findings of drift in errors, numbers and levels.

    `unseen` has the share of the rows that each column's new levels made unusable.
    """
    if new := {name: share for name, share in unseen.items() if share > _UNSEEN}:
        shares = listing([f"{name} ({share:.0%} of the rows)" for name, share in new.items()])
        yield Finding(
            "drift",
            list(new),
            f"Levels that the model never saw have come: {shares}. Fit it again with them.",
        )
    if sums is None or sums.rows < _LEAST_ROWS:
        return
    # The standard error of the difference between a new mean and a training mean, at unit variance.
    stderr = math.sqrt(1 / sums.rows + 1 / fit.result.rows.used)
    yield from _of_errors(fit, sums, metrics, stderr)
    if fit.centres is not None:
        yield from _of_numbers(fit, sums, stderr)
        yield from _of_levels(fit, sums, stderr)


def _expected_loss(fit: Fit) -> tuple[float, str]:
    """The loss to expect on new rows like the training rows, and where it was measured, in words.

    Without held-out rows or cross-validation, it is the training loss times (n + p) / (n - p),
    which is Akaike's final prediction error.
    """
    result = fit.result
    key = fit.family.loss_name
    for figures, where in (
        (result.metrics.test, "on its held-out rows"),
        (result.metrics.cv, "in cross-validation"),
    ):
        if figures.get(key):
            return max(figures[key] or 0.0, result.metrics.train[key] or 0.0), where
    rows = result.rows.used
    df_residual = result.df_residual or result.rows.used
    return (result.metrics.train.get(key) or 0.0) * (
        2 * rows - df_residual
    ) / df_residual, "in training"


def _of_errors(fit: Fit, sums: Sums, metrics: Figures, stderr: float) -> Iterator[Finding]:
    (loss, spread) = sums.mean_and_spread(sums.loss)
    (expected, where) = _expected_loss(fit)
    target = [fit.result.target]
    auto = fit.result.auto
    exact = (fit.result.metrics.train["r2"] or 0.0) > 1 - 1e-12 and (metrics["r2"] or 0) > 1 - 1e-9
    usual = auto and auto.error and (metrics[auto.metric] or 0.0) < _LARGER_LOSS**0.5 * auto.error
    if exact:  # the residuals are only rounding error
        return
    larger = _LARGER_LOG_LOSS if fit.family.loss_name == "log_loss" else _LARGER_LOSS
    if (
        not usual
        and loss > larger * expected
        and loss - expected > (_CHANCE - 0.5) * stderr * spread
    ):
        ratio = (loss / expected if expected else math.inf) ** (0.5 if fit.family.quadratic else 1)
        size = f"{ratio:.2g} times as large as" if ratio < 100 else "far larger than"
        cause = "The rows have changed"
        if where == "in training":
            cause += ", or the model was overfitted"
        yield Finding("drift", target, f"The errors of {target[0]} are {size} {where}. {cause}.")
    bias, spread = sums.mean_and_spread(sums.scores)
    moved = np.abs(bias) > max(_BIAS, _CHANCE * stderr) * spread
    if moved.any() and fit.design.has_constant:
        side = "too low" if bias[0] > 0 else "too high"
        what = (
            "The classes' shares differ from what is predicted"
            if fit.family.by_class
            else f"The predictions are {side} on average"
        )
        yield Finding(
            "drift", target, f"{what}, by more than chance. Fit the model again on recent rows."
        )


def _of_numbers(fit: Fit, sums: Sums, stderr: float) -> Iterator[Finding]:
    assert fit.centres is not None
    (shift, spread) = sums.mean_and_spread(sums.columns)
    before = fit.centres.spread
    moved = np.abs(shift) > np.maximum(
        _SHIFT * before, (_CHANCE + 0.5) * stderr * np.maximum(spread, before)
    )
    sizes = np.abs(shift) / or_one(before) * moved * (before > 0)
    found = dict[str, float]()
    for term, span in _watched(fit.design):
        if not isinstance(term[0], Category) and sizes[span].any():
            for name in fit.design.sources([span.start]):
                found.setdefault(name, float(sizes[span].max()))
    if found:
        names = sorted(found, key=lambda name: -found[name])
        shifts = listing([f"{name} (by {found[name]:.2g})" for name in names])
        yield Finding(
            "drift",
            names,
            f"These columns have moved, in standard deviations of the training rows: {shifts}.",
        )


def _of_levels(fit: Fit, sums: Sums, stderr: float) -> Iterator[Finding]:
    assert fit.centres is not None
    for (factor, span), counts in zip(_categories(fit.design), sums.levels, strict=True):
        shares = dict(zip(factor.levels, fit.centres.mean[span], strict=True))
        levels = fit.design.columns[factor.column].levels or ()
        before = np.array([*(shares.get(each, 1 - sum(shares.values())) for each in levels), 0])
        now = counts / counts.sum()
        chance = stderr * np.sqrt(np.abs(before * (1 - before))).sum()
        if np.abs(now - before).sum() / 2 > max(
            _LEVELS_MOVED + chance / 2, (_CHANCE + 0.5) * stderr / 2
        ):
            at = int(np.argmax(np.abs(now - before)))
            level = (*levels, "a new level")[at]
            yield Finding(
                "drift",
                [factor.column],
                f"The levels of {factor.column} have moved: {level} has {now[at]:.0%} of the "
                f"rows, and had {before[at]:.0%}.",
            )
