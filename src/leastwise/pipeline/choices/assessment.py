"""Tests of whether a fit's rows meet the assumptions of classical standard errors.

`Assessment` tests the residuals of an excerpt after the fit. `keep_blocks_if_needed` makes a rough
guess at the same question before the fit, to prepare for the second pass that other errors take.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from leastwise.design.design import Design
from leastwise.fitting.estimate import Bread
from leastwise.fitting.optimum import Fitted
from leastwise.inference.covariances.hac import MOST_PERIODS, OverTime
from leastwise.inference.covariances.kinds import over_time, watched_terms
from leastwise.inference.diagnostics.assumptions import association, clipped, neighbour_correlation
from leastwise.inference.diagnostics.order import runs_one_way
from leastwise.numerics.arrays import Array, effective_count, or_one, row_lengths
from leastwise.passes.excerpt import is_small
from leastwise.passes.model_frame import ModelFrame
from leastwise.pipeline.choices.serial import (
    Residuals,
    Serial,
    excerpt_of,
    groups_matter,
    is_clear,
    matters,
    pearson_residuals,
    serial_orders,
)
from leastwise.tables.cells.labels import crossed_labels, labels_in
from leastwise.tables.cells.numerals import is_plain

_CHANCE_OF_UNEVEN = 0.025  # the significance level of the test for uneven spread
# Robust standard errors between these multiples of the classical ones count as agreeing with them.
_WIDER = 1.1
_NARROWER = 0.87
_LEAST_CLUSTERS = 5
_MANY_PERIODS = 1000  # in an excerpt
_MOST_IN_A_CELL = 12
_MOST_CATEGORIES = 10
_MOST_BASIS = 100  # columns; past this, each row is taken to have the mean leverage

# For `keep_blocks_if_needed`, which looks at the first rows of a large file.
_LEAST_PARTS = 8
_ROWS = 2048
_MOST_TERMS = 100
_CHANCE = 1e-4  # the significance level of its tests


class Assessment:
    """The tests on an excerpt of one fit's rows. A test that finds something says why in words."""

    def __init__(self, fitted: Fitted, bread: Bread, time: str | None) -> None:
        self.fitted = fitted
        self.bread = bread
        self.frame = fitted.sample.matrix.frame
        self.time = time
        self.is_whole = is_small(fitted.sample.rows, fitted.totals.rows)
        estimate, rows = fitted.scoring
        excerpt = excerpt_of(fitted, self.time)
        self.batch = rows.reader.batch_of(excerpt.block)
        scores = estimate.scores(self.batch)
        shift = estimate.predictor.shift
        self.pearson, root_weights, equation = pearson_residuals(scores, estimate.family)
        own = np.s_[equation * (len(shift) + 1) : (equation + 1) * (len(shift) + 1)]
        count = len(root_weights)
        self.eta = scores.x.dot(estimate.predictor.coef, shift).reshape(count, -1)[:, equation]
        self.terms = self._terms()
        targets = bread.root[own][[0, *(1 + at for at in self.terms)]]
        picks = bread.inner[own] @ (targets / or_one(row_lengths(targets))[:, None]).T
        spanning = bread.inner[own] if bread.width <= _MOST_BASIS else picks[:, :1]
        both = np.hstack([picks, spanning])
        both = (scores.x.dot(both[1:], shift) + both[0]) * root_weights[:, None]
        self.residuals = Residuals(
            design=fitted.sample.design,
            batch=self.batch,
            runs=excerpt.runs[self.batch.origin],
            values=clipped(self.pearson),
            basis=both[:, picks.shape[1] :],
            loadings=np.asfortranarray(both[:, : picks.shape[1]]),
            share=min(count / fitted.totals.rows, 1.0),
        )

    def _terms(self) -> list[int]:
        """The terms whose standard errors are judged: the `watched_terms`, or else the first 20."""
        kept = np.flatnonzero(row_lengths(self.bread.root[1 : self.batch.x.width + 1]))
        width = len(self.fitted.sample.design.names)
        return list(watched_terms(self.fitted)) or kept[kept < width][:20].tolist()

    @cached_property
    def _levels(self) -> list[tuple[tuple[str, ...], Array, Array]]:
        """The columns of each absorbed effect, with each row's level and the size of that level."""
        effects = self.fitted.sample.design.effects
        found = []
        for effect in effects.each if effects else ():
            labels = crossed_labels(self.batch.block, effect.columns)
            codes = np.unique(labels.codes, return_inverse=True)[1]
            sizes = np.bincount(codes)[codes]
            if not self.is_whole:
                counted = self.frame.training.effects[effect.columns]
                sizes = counted.sums[0][labels.places(counted.names[0]), 0]
            found.append((effect.columns, codes, sizes))
        return found

    def _can_cluster(self, columns: tuple[str, ...]) -> bool:
        effects = self.fitted.sample.design.effects
        assert effects is not None
        [levels] = (len(each.levels) for each in effects.each if each.columns == columns)
        return levels >= _LEAST_CLUSTERS

    def dependent_groups(self) -> Iterator[tuple[tuple[str, ...], str]]:
        """The absorbed effects, and any column of --groups, within which residuals correlate."""
        residuals = self.residuals
        for columns, codes, sizes in self._levels:
            if not self._can_cluster(columns):
                continue
            order = np.lexsort((self._sequence(columns, len(np.unique(codes))), codes))
            same = np.flatnonzero(np.diff(codes[order]) == 0)
            pairs = order[same], order[same + 1]
            found = neighbour_correlation(
                residuals.values, residuals.basis, pairs, 1 / sizes[pairs[0]]
            )
            in_sequence = matters(found) and not self._is_matched(codes)
            if in_sequence or groups_matter(residuals, codes, sizes, absorbed=True):
                yield columns, f"the rows of one {':'.join(columns)} err together"
        groups = self.frame.plan.groups
        if groups is not None and groups not in self.frame.plan.absorbed:
            codes = np.unique(labels_in(self.batch.block, groups).codes, return_inverse=True)[1]
            if codes.max() + 1 >= _LEAST_CLUSTERS and groups_matter(residuals, codes):
                yield (groups,), f"the rows of one {groups} err together"

    def _is_matched(self, codes: Array) -> bool:
        """Whether each level lists its rows by class, as a matched study lists its case first."""
        order = np.argsort(codes, kind="stable")
        follows = np.diff(codes[order]) == 0
        has_classes = self.fitted.estimate.family.has_classes
        return has_classes and runs_one_way(self.batch.y[order], follows)

    def _sequence(self, columns: tuple[str, ...], levels: int) -> Array:
        """A sort key for the rows of a level: time, another effect's labels, or the row number."""
        block = self.batch.block
        if self.time is not None and self.time not in columns:
            return np.nan_to_num(block.numbers(self.time))
        others = (each for each, _, _ in self._levels if each != columns and len(each) == 1)
        for (name,) in others:
            labels = labels_in(block, name)
            names = labels.names
            keys = np.array(list(map(float, names)) if all(map(is_plain, names)) else names)
            if len(names) < levels or keys.dtype.kind == "f":
                return np.asarray(np.argsort(np.argsort(keys))[labels.codes])
        return np.arange(block.size)

    def serial(self) -> Iterator[Serial]:
        """The orders in which residuals are serially correlated.

        Neighbours in the same absorbed level do not count, since clustering covers them. Nor does
        a negative correlation where the basis is left out, since many terms cause one themselves.
        """
        apart = np.ones(self.batch.x.rows - 1, bool)
        for columns, codes, _ in self._levels:
            if self._can_cluster(columns):
                apart &= (np.diff(codes) != 0) & (not self._is_matched(codes))
        orders = serial_orders(self.residuals, self.time, apart)
        return (each for each in orders if each.alike or self.bread.width <= _MOST_BASIS)

    def interleaved(self) -> tuple[str, str] | None:
        """A category whose levels are interleaved series in a small table, and the evidence."""
        names = [name for name in self.frame.plan.categories if name not in self.frame.plan.derived]
        if not self.is_whole or self._levels:
            return None
        residuals = self.residuals
        for name in names[:_MOST_CATEGORIES]:
            codes = labels_in(self.batch.block, name).codes
            order = np.argsort(codes, kind="stable")
            follows = np.diff(codes[order]) == 0
            apart = np.flatnonzero(follows & (np.diff(order) > 1))
            pairs = order[apart], order[apart + 1]
            found = neighbour_correlation(residuals.values, residuals.basis, pairs)
            if is_clear(found, len(names)) and not runs_one_way(self.batch.y[order], follows):
                together = f"err together (correlation {found.value:.2f})"
                return name, f"successive rows of one {name} {together}"
        return None

    def over_time(self, column: str | None) -> OverTime:
        """HAC errors in the order of a column or of the table, in bounded memory.

        A large table with very many periods is summed in runs of rows if it is sorted by them,
        and otherwise in stretches of time.
        """
        kind = over_time(self.fitted, column)
        if column is None or self.is_whole:
            return kind
        times = self.batch.block.numbers(column)
        steps = np.diff(times)
        if not ((steps >= 0).all() or (steps <= 0).all()):
            return replace(kind, binned=len(np.unique(times)) > _MANY_PERIODS)
        changes = np.mean(steps[np.diff(self.residuals.runs) == 0] != 0)
        is_fine = changes == 1 or changes * self.fitted.totals.rows > MOST_PERIODS
        return over_time(self.fitted, None) if is_fine else kind

    def uneven_spread(self) -> str | None:
        """The evidence for heteroskedasticity, in words.

        It is None unless robust errors differ from classical ones by enough to matter, and the
        spread of the residuals changes by more than chance.
        """
        slack = self._slack()
        spare = slack > 1e-8
        if spare.sum() < 6:
            return None
        squares = self.pearson[spare] ** 2 / slack[spare]
        loadings = self.residuals.loadings[spare]
        weights = loadings**2
        classical = squares.mean() * or_one(weights.sum(axis=0))
        wider = np.sqrt(squares / slack[spare] @ weights / classical)
        narrower = np.sqrt(squares @ weights / classical)
        differs = ((wider > _WIDER) | (narrower < _NARROWER)) & weights.any(axis=0)
        if not differs.any():
            return None
        design = self.fitted.sample.design
        causes = ["the prediction"]
        directions = [self.eta[spare, None]]
        if design.weights is not None and self.batch.weights is not None:
            causes.append(design.weights)
            directions.append(np.log(self.batch.weights[spare, None]))
        terms = [design.sources([at])[0] for at in self.terms]
        causes += terms * 2
        directions += [loadings[:, 1:], weights[:, 1:]]
        # Absolute residuals show uneven spread sooner than squared ones. But for counts they vary
        # with the mean even if the model is right, so a fixed dispersion takes squares.
        values = np.sqrt(squares) if self.fitted.estimate.family.estimates_dispersion else squares
        p_values = association(values, np.hstack(directions))
        best = int(np.argmin(p_values))
        if p_values[best] >= _CHANCE_OF_UNEVEN / len(p_values):
            return None
        return f"the spread of the residuals changes with {causes[best]}"

    def _slack(self) -> Array:
        """One minus the leverage of each row."""
        basis = self.residuals.basis
        leverage = np.einsum("ij,ij->i", basis, basis)
        if self.bread.width > _MOST_BASIS:
            loadings = np.square(self.residuals.loadings).max(axis=1)
            exact = np.abs(self.pearson) < 1e-9
            leverage = np.where(
                exact, 1.0, np.maximum(self.bread.width / self.bread.rows, loadings)
            )
        for _, _, sizes in self._levels:
            leverage = leverage + 1 / sizes
        return np.asarray(1 - leverage)

    def weights_count_rows(self) -> bool:
        """Whether the rows are the cells of a table of counts, and the weights those counts.

        Such weights are whole, and most predictions are shared by rows of different targets. Each
        pair of a prediction and a target has one row or, where the model leaves out some columns
        of the table, mostly the same few. Sampled rows would fill those pairs unevenly.
        """
        if np.any(self.batch.weights_or_ones % 1):
            return False
        _, patterns, sharing = np.unique(self.eta, return_inverse=True, return_counts=True)
        cells = np.unique(np.column_stack([patterns, self.batch.y]), axis=0, return_counts=True)[1]
        is_regular = cells.max() <= _MOST_IN_A_CELL and np.mean(cells == cells.max()) >= 0.5
        return bool(is_regular and np.mean(sharing[patterns] > 1) > 0.5)

    def robust_df(self) -> float:
        """Satterthwaite's degrees of freedom for a slope's robust variance: the median over slopes.

        With loadings a and residuals r, that variance is the sum of v = (a r)^2. Its degrees of
        freedom are (sum a^2)^2 / sum a^4 if the spread is even, and about 3 (sum v)^2 / sum v^2 if
        not. The lesser is taken.
        """
        squares = np.square(self.residuals.loadings)
        squares = squares[:, 1:] if squares[:, 1:].any() else squares
        squares = squares[:, squares.any(axis=0)]
        even = effective_count(squares)
        uneven = 3 * effective_count(squares * np.square(self.pearson)[:, None])
        return float(np.median(np.minimum(even, uneven))) / self.residuals.share

    def effective_rows(self) -> float:
        """The least effective sample size, (sum a^2)^2 / sum a^4 for loadings a, of any term."""
        weights = self.residuals.loadings**2
        sizes = effective_count(weights)
        return float(sizes[weights.any(axis=0)].min(initial=np.inf)) / self.residuals.share


def keep_blocks_if_needed(frame: ModelFrame, design: Design) -> None:
    """A step that lets the cache spill to disk, if the first residuals are serial or uneven.

    Such residuals are a sign that the standard errors will take a second pass. Keeping the parsed
    blocks costs the first pass about a sixth more, and saves the second most of its time. A wrong
    guess costs time, and changes no result.
    """
    cache = frame.dataset.reader.cache
    table = frame.dataset.table
    if not frame.draws_excerpt or cache is None or cache.spills or table.in_memory:
        return
    if len(table.parts()) < _LEAST_PARTS or len(design.names) > _MOST_TERMS:
        return
    first = frame.dataset.encoded(design).first()
    if first is None or first.block.size < 4 * _MOST_TERMS:
        return
    batch = first.take(np.arange(min(first.block.size, _ROWS)))
    roots = np.sqrt(batch.weights_or_ones)
    both = np.column_stack([batch.x.dense(), batch.y])
    both -= both.mean(axis=0)
    both *= roots[:, None] / np.maximum(np.abs(both).max(axis=0), 1e-300)
    if not np.isfinite(both).all():
        return
    x = both[:, :-1]
    y = both[:, -1]
    fitted = x @ np.linalg.lstsq(x.T @ x, x.T @ y, rcond=1e-12)[0]
    residuals = y - fitted
    causes = np.column_stack([fitted, roots, x, x * x])
    uneven = association(np.abs(residuals), causes).min() < _CHANCE
    cache.spills = bool(uneven or association(residuals[1:], residuals[:-1, None])[0] < _CHANCE)
