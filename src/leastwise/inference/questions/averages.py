"""Predictions and their slopes, summed over rows with their gradients, for the delta method.

A prediction is g(eta), where g undoes the link and any transform of the target. Its gradient in
the coefficients is g' x. A slope is g' (dx/dv) @ coef, so its gradient is g' dx/dv + g'' x times
(dx/dv) @ coef.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.design.derivatives import derivative
from leastwise.design.design import undoing
from leastwise.design.encode import encode
from leastwise.design.estimability import judge
from leastwise.design.expression import PREDICTOR, of_predictor
from leastwise.design.screen import unseen_levels
from leastwise.inference.coefficients import COVERAGE
from leastwise.inference.questions.absorbed import LevelSums, dummies_of
from leastwise.inference.questions.contribution import Contribution
from leastwise.inference.questions.scanning import Scorable
from leastwise.inference.questions.wald import Coefficients
from leastwise.numerics.arrays import Array, row_lengths
from leastwise.numerics.distributions import critical_value
from leastwise.numerics.kronecker import Jacobian, weighted
from leastwise.numerics.matrix import Matrix
from leastwise.tables.table import Block

_NUDGE = 1e-4  # of eta, for a third derivative of the mean


@dataclass(frozen=True)
class Total:
    """A weighted sum over rows, with its gradient. It has an entry for each class, or just one."""

    weight: float
    value: Array
    gradient: Array  # over each equation's [anchor, coef]; empty where there are no errors
    # Two flags: the first is nonzero if the sum rests on a term that was left out, and the second
    # if it rests on a term without a standard error.
    flags: Array
    by_level: Array  # the first two derivatives in each absorbed effect; empty without any

    def __add__(self, other: Total) -> Total:
        return Total(*map(operator.add, vars(self).values(), vars(other).values()))


class Average(NamedTuple):
    """An average with its 95% interval, for each class. An unknown figure is NaN."""

    value: Array
    stderr: Array
    low: Array
    high: Array
    weight: float  # of the rows that it is over

    @classmethod
    def without_errors(cls, value: Array, weight: float) -> Average:
        """An average whose standard error is not known."""
        return cls(value, value * np.nan, value * np.nan, value * np.nan, weight)


class Response:
    """The function from a fit's terms to its predictions, with a column for each equation."""

    def __init__(self, known: Coefficients) -> None:
        self.fit = fit = known.fit
        self._known = known
        design = fit.design
        predictor = fit.estimate.predictor
        width = len(fit.design.names)
        self.anchor = np.atleast_1d(predictor.anchor)
        self.limits = predictor.limits
        self.coef = predictor.coef.reshape(width, len(self.anchor))
        free = np.isin(np.arange(width), self.limits.trends if self.limits else ())[:, None]
        slopes = known.names.of_columns(list(range(width)))[:width]  # in the first equation
        marks = np.sqrt(np.arange(2.0, width + 2))  # unequal, so that two terms cannot cancel
        # A left-out term needs no flag if saved relations say which rows it makes inestimable, or
        # if a penalty determines every term, which it does not beside absorbed effects.
        shrunken = fit.result.auto or (fit.result.alpha and not design.effects)
        settled = design.relations or design.unbounded or shrunken
        flags = (mask[slopes] * marks for mask in (known.left_out & (not settled), known.loose))
        # Side by side, so that one product gives the part of eta that the limits clip, the part
        # that they leave free, and the flags of `Total`.
        self.weights = np.column_stack([self.coef * ~free, self.coef * free, *flags])
        self.left_out = known.left_out[slopes] * marks
        self._undoing = [undoing(design.target)]
        for _ in range(2):
            self._undoing.append(derivative(self._undoing[-1], PREDICTOR.name))

    def split(self, product: Array, offset: Array | None) -> tuple[Array, Array, Array]:
        """The parts of a product with `weights`: eta to clip, the rest of eta, and the flags."""
        held, free, flags = np.split(product, [len(self.anchor), 2 * len(self.anchor)], axis=1)
        return held, free if offset is None else free + offset[:, None], flags

    def limited(self, eta: Array) -> Array:
        """The linear predictor clipped to the model's limits, if it has any."""
        return eta if self.limits is None else np.clip(eta, self.limits.low, self.limits.high)

    def at(self, eta: Array, along: Array, sides: Array) -> tuple[Array, Jacobian, Jacobian]:
        """The predictions, and their `Link.jacobians` through any transform of the target.

        A separated row, whose side is not 0, is at the end of the range and does not move.
        """
        link = self.fit.family.link
        fixed = sides != 0
        mean = link.mean(eta)
        (first, second) = link.jacobians(eta, along)
        if fixed.any():
            mean = np.where(fixed[:, None], sides[:, None] > 0, mean)
        if self._undoing[0] != PREDICTOR:
            mean, slope, bend = (
                np.broadcast_to(of_predictor(node, mean[:, 0]), len(eta))[:, None]
                for node in self._undoing
            )
            second = Jacobian(1, slope * second.diagonal + bend * first.diagonal**2 * along)
            first = Jacobian(1, slope * first.diagonal)
        if fixed.any():
            first = first.weighted(1.0 - fixed)
            second = second.weighted(1.0 - fixed)
        return mean, first, second

    def average(self, total: Total, levels: LevelSums | None, sampled: float = 1.0) -> Average:
        """The average that a total gives, with its standard error by the delta method.

        `sampled` is the share of the given rows that the total was summed over.
        """
        root = self.fit.predictor.vcov_root
        gradient = total.gradient
        variance = 0.0
        bias = 0.0
        if levels is not None and total.by_level.any() and np.isfinite(total.by_level).all():
            more, variance, bias = levels.allowance(
                self.fit, float(total.value[0]), total.by_level, sampled
            )
            gradient = gradient + np.append(-total.gradient[0, 0], more)  # effects hold the anchor
        left_out, loose = np.where(total.flags != 0, np.nan, 0.0)
        weight = total.weight or np.nan
        value = total.value / weight + left_out
        stderr = total.value * np.nan
        reach = 0.0
        if root is not None:
            reach = critical_value(COVERAGE, self._known.df_of(gradient @ root))
            stderr = np.hypot(row_lengths(gradient @ root), np.sqrt(variance)) / weight + loose
        low = value - reach * stderr
        high = value + reach * stderr
        # The bias is known only roughly, so the interval covers both the plain and corrected ones.
        low = np.minimum(low, low / (1 + bias))
        high = np.maximum(high, high / (1 + bias))
        return Average(value, stderr + left_out, low, high, total.weight)


class Setting(NamedTuple):
    """The predictions of some rows once one column is changed."""

    terms: Matrix  # the new values of the terms that read the column
    mean: Array
    first: Jacobian  # its derivatives in eta
    second: Jacobian
    flags: Array  # as in `Total`, for each row
    estimable: Array  # a mask of the rows whose prediction the fit determines

    @property
    def scored(self) -> Array:
        """A mask of the rows that `predict` gives a value."""
        return np.asarray(self.estimable & np.isfinite(self.mean).all(axis=1))


class Rows:
    """Rows that the model can score, with the parts of their linear predictor."""

    def __init__(self, response: Response, found: Scorable) -> None:
        self.response = response
        self.found = found
        product = found.x.dot(response.weights, response.fit.predictor.shift)
        held, self.free, _ = response.split(product, found.x.offset)
        self.held = held + response.anchor
        self.eta = response.limited(self.held) + self.free
        self.dummies = dummies_of(response.fit, found.x)

    @cached_property
    def unchanged(self) -> tuple[Array, Jacobian, Jacobian]:
        """The predictions of the rows as they are, with their first two derivatives in eta."""
        return self.response.at(self.eta, np.ones_like(self.eta), self.found.sides)

    def predictions(self) -> Array:
        """The predictions, with a column for each class or just one."""
        return self.unchanged[0]

    def level_sums(self) -> LevelSums | None:
        """The sums that the errors of a model with absorbed effects need."""
        if self.dummies is None:
            return None
        found = self.found
        eta = np.where(found.sides == 0, self.eta[:, 0], 0.0)
        weights = found.weights * (found.sides == 0)
        return LevelSums.of(self.response.fit, self.dummies, found.x, eta, weights)

    def slope(self, derivatives: Contribution, mask: Array) -> Total:
        """The total slope over the rows of a mask, from the derivatives of the terms."""
        response = self.response
        x = derivatives.matrix(self.found.block)
        held, free, flags = response.split(derivatives.dot(x, response.weights), x.offset)
        along = held * (response.limited(self.held) == self.held) + free
        _, first, second = response.at(self.eta, along, self.found.sides)
        third = second
        if self.dummies is not None:
            nudged = response.at(self.eta + _NUDGE, along, self.found.sides)[2]
            third = Jacobian(1, (nudged.diagonal - second.diagonal) / _NUDGE)
        values = first.times(along)
        return self.total(mask, (values, second, third, flags), derivatives, [(x, first)])

    def total(
        self,
        mask: Array,
        by_row: tuple[Array, Jacobian, Jacobian, Array],
        part: Contribution,
        of_part: list[tuple[Matrix, Jacobian]],
    ) -> Total:
        """The weighted sum of some values over the rows of a mask, with its gradient.

        `by_row` has the values, their first two derivatives in eta, and their flags. The gradient
        is the first derivative times each row's [1, x - shift], plus each matrix in `of_part` times
        its Jacobian. Those matrices have the columns of `part`.
        """
        fit = self.response.fit
        x = self.found.x
        weights = self.found.weights * mask
        values, first, second, flags = by_row
        first = first.weighted(weights)
        gradient = np.zeros((first.means, 0))
        if fit.predictor.vcov_root is not None:
            gradient = first.sums_with(x, fit.predictor.shift)
            rows = np.flatnonzero(mask)
            for each, factor in of_part if len(rows) else ():
                factor = factor.weighted(weights)
                if len(rows) < len(mask):  # the part's values may be undefined in the other rows
                    each = each.take(rows)
                    factor = factor.take(rows)
                sums = factor.sums_with(each, np.zeros(each.width))
                np.add.at(gradient.T, 1 + part.places, sums.T[1:])
        by_level = np.zeros((2, 0))
        if self.dummies is not None:
            derivatives = first, second.weighted(weights)
            by_level = np.stack([self.dummies.T @ each.diagonal[:, 0] for each in derivatives])
        flat = gradient.reshape(first.means, -1)
        return Total(
            float(weights.sum()), _sum(values, weights), flat, _sum(flags, weights), by_level
        )


def _sum(values: Array, weights: Array) -> Array:
    """The weighted sum of the rows. A row of weight 0 adds nothing, even if it is not finite."""
    return np.asarray(weights @ values if weights.all() else weighted(values, weights).sum(axis=0))


class Varying:
    """Rows with the terms of one column set apart, so that it can be changed cheaply.

    If the column is `guarded`, a change can make a row separated or not estimable, or can move it
    to another absorbed level. The whole row is then judged again, as prediction does.
    """

    def __init__(self, rows: Rows, part: Contribution, guarded: bool) -> None:
        self.rows = rows
        self._part = part
        self._guarded = guarded
        response = rows.response
        self._before = part.matrix(rows.found.block)
        product = part.dot(self._before, response.weights)
        held, free, flags = response.split(product, self._before.offset)
        self._held = rows.held - held
        self._free = rows.free - free
        self.unchanged = Setting(self._before, *rows.unchanged, flags, np.ones(len(held), bool))

    def setting(self, block: Block) -> Setting:
        """The predictions with this block in place of the rows' own."""
        response = self.rows.response
        after = self._part.matrix(block)
        held, free, flags = response.split(self._part.dot(after, response.weights), after.offset)
        eta = response.limited(self._held + held) + self._free + free
        sides = self.rows.found.sides
        estimable = np.ones(block.size, bool)
        if self._guarded:
            fit = response.fit
            judged = judge(fit.design, block, encode(fit.design, block))
            eta = fit.estimate.linear_predictor(judged.x).reshape(eta.shape)
            sides = judged.sides
            for mask in (*judged.unscored.values(), *unseen_levels(fit.design, block).values()):
                estimable &= ~mask
            if sides.any() and not estimable[sides == 0].any():
                # Separated rows alone would say that a term which was left out has no effect.
                now, was = (self._part.dot(x, response.left_out) for x in (after, self._before))
                estimable &= now == was
        return Setting(after, *response.at(eta, np.ones_like(eta), sides), flags, estimable)

    def total(self, setting: Setting, mask: Array) -> Total:
        """The total prediction over the rows of a mask."""
        by_row = setting.mean, setting.first, setting.second, setting.flags
        moved = [(setting.terms, setting.first), (self._before, -setting.first)]
        return self.rows.total(mask, by_row, self._part, moved)

    def difference(self, high: Setting, low: Setting, among: Array | bool = True) -> Total:
        """The total of one setting less another, over the rows that have both predictions."""
        first = high.first - low.first
        by_row = high.mean - low.mean, first, high.second - low.second, high.flags - low.flags
        moved = [(high.terms, high.first), (low.terms, -low.first), (self._before, -first)]
        return self.rows.total(high.scored & low.scored & among, by_row, self._part, moved)
