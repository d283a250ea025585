"""Prediction by group: each new row is scored by the model of its own group."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import structs

from leastwise.design.design import Input
from leastwise.design.series import Cells, Series
from leastwise.errors import listing
from leastwise.inference.results.intervals import Interval, why_no_interval
from leastwise.inference.results.prediction import OK, Outside, Scored, Scorer
from leastwise.inference.results.reasons import BASE, Reasons, reason_keys, sums_of
from leastwise.inference.results.record import Fit
from leastwise.numerics.arrays import Array
from leastwise.passes.split import rows_by_segment
from leastwise.tables.blocks import some_rows
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import JOINT, crossed_labels
from leastwise.tables.table import NUMERIC_FORMS, Block

_UNSEEN = -1
_NO_GROUP = -2


@dataclass(frozen=True)
class GroupedFits:
    """The fits of one target, one for each group. Without columns `by` there is one group."""

    by: tuple[Input, ...]
    labels: list[str]
    fits: list[Fit | None]
    target: str
    sibling: Fit  # of any target, which stands in if this one has no fit at all

    @cached_property
    def made(self) -> list[Fit]:
        """The fits that could be made, or else the sibling."""
        return [fit for fit in self.fits if fit is not None] or [self.sibling]

    @cached_property
    def typical(self) -> Fit:
        """A stand-in for all the fits in reading and writing, with the inputs and classes of all.

        It is not for scoring.
        """
        first = self.made[0]
        inputs = {each.name: each for each in self.by}
        for each in (each for fit in self.made for each in fit.design.inputs):
            if each.name not in inputs or each.form in NUMERIC_FORMS:
                inputs[each.name] = each
        target = first.design.target
        result = structs.replace(first.result, target=self.target)
        if first.family.by_class:
            listed = sorted((fit.result.classes or () for fit in self.made), key=len, reverse=True)
            classes = tuple(dict.fromkeys(name for each in listed for name in each))
            target = structs.replace(target, classes=classes)
            result = structs.replace(result, classes=classes)
        design = structs.replace(first.design, inputs=tuple(inputs.values()), target=target)
        return structs.replace(
            first, design=design, result=result, series=self._series() or first.series
        )

    def _series(self) -> Series | None:
        """The series of all the groups as one, in which a group is a unit."""
        found = [
            (label, fit.series)
            for label, fit in zip(self.labels, self.fits, strict=True)
            if fit and fit.series
        ]
        if not found:
            return None
        history: dict[str, Cells] = {}
        by = [each for each in self.by if each.name not in found[0][1].columns]
        for label, series in found:
            for name, cells in series.history.items():
                history.setdefault(name, []).extend(cells)
            rows = len(series.history[series.time.name])
            for each, cell in zip(self.by, label.split(JOINT), strict=bool(self.by)):
                if each in by:
                    value = float(cell) if each.form in NUMERIC_FORMS else cell
                    history.setdefault(each.name, []).extend([value] * rows)
        first = found[0][1]
        units = {each.name: first.columns.get(each.name, each) for each in (*self.by, *first.units)}
        return structs.replace(first, units=tuple(units.values()), history=history)

    @cached_property
    def _names(self) -> object:
        return from_strings(self.labels)

    def rows_by_group(self, block: Block) -> dict[int, Array]:
        """The rows of each group that a block has. Those in none have a negative key."""
        if not self.by or not block.size:
            return {0: np.arange(block.size)} if block.size else {}
        labels = crossed_labels(block, [each.name for each in self.by])
        return rows_by_segment(labels.places(self._names, _UNSEEN, _NO_GROUP))

    def why_none(self, group: int) -> str:
        """The reason why the rows with this key of `rows_by_group` have no model."""
        names = listing([each.name for each in self.by])
        if group < 0:
            return f"{'unseen group' if group == _UNSEEN else 'missing value'}: {names}"
        return f"not fitted: {names or self.target}"


@dataclass(frozen=True)
class GroupScorer(Scorer):
    """The scoring of rows by their groups' fits. `fit` is the `typical` one."""

    groups: GroupedFits = None  # type: ignore[assignment]
    by_group: dict[int, Reasons] | None = None  # if the rows get their reasons

    @classmethod
    def of(
        cls, groups: GroupedFits, interval: Interval | None, outside: Outside, why: bool
    ) -> "GroupScorer":
        """The scorer of these fits."""
        fits = enumerate(groups.fits)
        by_group = {at: Reasons(fit) for at, fit in fits if fit is not None} if why else None
        return cls(groups.typical, interval, outside, None, groups, by_group)

    @property
    def why(self) -> bool:
        return self.by_group is not None

    def scored(self, block: Block) -> Scored:
        classes = self.fit.result.classes or ()
        shape = (block.size, len(classes)) if classes else (block.size,)
        values = [np.full(shape, np.nan) for _ in range(1 if self.interval is None else 3)]
        predicted = np.zeros(block.size, bool)
        status = np.zeros(block.size, np.int32)
        reasons = {OK: 0}
        outside = Counter[str | None]()
        held = 0
        keys = [BASE, *reason_keys(self.fit).values()] if self.why else []
        shares = {key: np.full((block.size, len(sums_of(self.fit)) or 1), np.nan) for key in keys}
        for group, rows in self.groups.rows_by_group(block).items():
            fit = self.groups.fits[group] if group >= 0 else None
            why = self.groups.why_none(group) if fit is None else self._why_not(fit)
            if fit is None or why:
                status[rows] = reasons.setdefault(why, len(reasons))
                continue
            sharing = self.by_group[group] if self.by_group else None
            found = Scorer(fit, self.interval, self.outside, sharing).scored(some_rows(block, rows))
            for key, share in shares.items():  # a column that this group's fit lacks has none
                assert found.why is not None
                share[rows] = found.why.get(key, 0 * found.why[BASE])
            for whole, part in zip(values, found.values, strict=True):
                if classes:  # a class that the group never had has no chance
                    whole[rows] = np.where(found.predicted, 0.0, np.nan)[:, None]
                    own = [classes.index(name) for name in fit.result.classes or ()]
                    whole[rows[:, None], own] = part
                else:
                    whole[rows] = part
            codes = np.array([reasons.setdefault(each, len(reasons)) for each in found.reasons])
            status[rows] = codes[found.status]
            predicted[rows] = found.predicted
            outside += found.outside
            held += found.held
        weights = block.numbers(self.weights) if self.weights in block.columns else None
        return Scored(
            values,
            predicted,
            status,
            list(reasons),
            outside,
            values[0],
            held,
            weights,
            shares or None,
        )

    def _why_not(self, fit: Fit) -> str:
        """The reason why a group's fit cannot give what is asked of all; empty if it can."""
        needs_its_classes = not fit.family.by_class or (self.why and sums_of(fit))
        if needs_its_classes and fit.design.target.classes != self.fit.design.target.classes:
            return f"other classes: {self.groups.target}"
        return (
            "no standard errors"
            if self.interval and why_no_interval(fit, self.interval.kind)
            else ""
        )
