"""The pass that counts levels and finds the values to impute, before any matrix exists."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise import limits
from leastwise.design.design import MISSING
from leastwise.design.plan import Plan
from leastwise.design.screen import Combination, combinations_in
from leastwise.design.spec.model_spec import RowSpec
from leastwise.errors import DataError, quoted
from leastwise.families.classes import check_classes
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.level_sums import KeyedSums
from leastwise.passes.row_filter import FilterCounts
from leastwise.tables.cells.labels import crossed_labels, labels_in
from leastwise.tables.table import NUMERIC_FORMS


class Ceilings(NamedTuple):
    """The limits past which the pass stops at once, since listing the levels would be costly."""

    terms: limits.Limit | None = None  # of the interactions among categories
    classes: limits.Limit | None = None  # of the target


@dataclass
class ColumnProfile:
    """The levels of the categories, classes and groups with their counts, and sums to impute."""

    levels: dict[str, Counter[str]] = field(default_factory=dict)
    # Every level that was read, also in rows that were then dropped.
    read_levels: dict[str, set[str]] = field(default_factory=dict)
    sums: dict[str, Array] = field(default_factory=dict)  # of the values, and their count
    combinations: dict[tuple[str, ...], set[Combination]] = field(default_factory=dict)
    effects: dict[tuple[str, ...], KeyedSums] = field(default_factory=dict)  # each level's rows
    rows: int = 0

    def fills(self, plan: Plan, policy: RowSpec) -> dict[str, float | str]:
        """The value to impute in each column.

        A numeric column gets its mean. A category gets (missing) if gaps are to be marked, and
        otherwise its commonest level, with ties going to the first by code point.
        """
        fills: dict[str, float | str] = {}
        never = set(plan.never_filled)
        marks = policy.missing == "mark"
        for name in (*plan.predictors, *plan.derived) if policy.fills else ():
            if name in never:
                continue
            numeric = plan.request.get(name) in NUMERIC_FORMS
            if marks and not numeric:
                fills[name] = MISSING
            elif counts := self.levels.get(name) if name not in self.sums else None:
                level = min(counts, key=lambda level: (-counts[level], level))
                fills[name] = float(level) if numeric else level
            elif name in self.sums and (self.sums[name][1] or marks):
                fills[name] = float(self.sums[name][0] / max(self.sums[name][1], 1))
            else:
                raise DataError(
                    f"Column {quoted(name)} has no value in the training rows to impute from. "
                    "Leave it out with " + option("drop") + "."
                )
        return fills

    def gaps(self, name: str) -> int:
        """The number of missing values in a column that is to be imputed."""
        known = self.sums[name][1] if name in self.sums else self.levels[name].total()
        return self.rows - int(known)


@dataclass(frozen=True)
class _Found:
    """A profile in the making. Its levels stay in Arrow until the pass is over."""

    levels: dict[str, KeyedSums]
    read_levels: dict[str, KeyedSums]
    sums: dict[str, Array]
    combinations: dict[tuple[str, ...], set[Combination]]
    effects: dict[tuple[str, ...], KeyedSums]
    rows: int

    def merge(self, other: _Found) -> _Found:
        met = {key: each | other.combinations[key] for key, each in self.combinations.items()}
        for each in met.values():
            limits.TERMS.check(len(each), "The model", "Use fewer interactions.")
        return _Found(
            levels={name: each.merge(other.levels[name]) for name, each in self.levels.items()},
            read_levels={
                n: each.merge(other.read_levels[n]) for n, each in self.read_levels.items()
            },
            sums={name: each + other.sums[name] for name, each in self.sums.items()},
            combinations=met,
            effects={key: each.merge(other.effects[key]) for key, each in self.effects.items()},
            rows=self.rows + other.rows,
        )


def _check_crossings(
    levels: dict[str, KeyedSums], crossed: list[tuple[str, ...]], limit: limits.Limit
) -> None:
    """A check that one batch's levels do not already make the interactions too wide.

    It runs before their cells are listed. An interaction has at least one column for each
    combination of levels other than the references.
    """
    others = {name: max(len(each.names[0]) - 1, 0) for name, each in levels.items()}
    terms = sum(math.prod(others[name] for name in each) for each in crossed)
    limit.check(terms, "The model", "Use fewer interactions.")


def _profile(
    categories: list[str],
    roles: list[str],
    derived: list[str],
    means: list[str],
    crossed: list[tuple[str, ...]],
    effects: list[tuple[str, ...]],
    target: str,
    ceilings: Ceilings,
    batch: Batch,
) -> _Found:
    """The profile of one batch. `roles` are the columns with levels that are not categories."""
    found = _Found({}, {}, {}, {}, {}, batch.block.size)
    block = batch.block
    for columns in effects:
        labels = crossed_labels(block, columns)
        found.effects[columns] = KeyedSums.of(labels, None, limits.GROUPS, ":".join(columns))
    for name in dict.fromkeys([*categories, *roles]):
        limit = limits.LEVELS if name in categories else limits.GROUPS
        found.levels[name] = KeyedSums.of(labels_in(block, name), None, limit, name)
    if ceilings.classes is not None:
        some = found.levels[target].names[0][: ceilings.classes.most + 1]
        check_classes(target, some.to_pylist(), ceilings.classes)
    if ceilings.terms is not None:
        _check_crossings(found.levels, crossed, ceilings.terms)
    for columns in crossed:
        found.combinations[columns] = set(combinations_in(block, columns)[0])
    for name in categories:
        found.read_levels[name] = found.levels[name]
        if batch.source.size > block.size and name not in derived:
            labels = labels_in(batch.source, name)
            chosen = batch.source.chosen
            labels = labels if chosen is None else labels[np.flatnonzero(chosen)]
            found.read_levels[name] = KeyedSums.of(labels, None, limits.GROUPS, name)
    for name in means:
        values = block.numbers(name)
        found.sums[name] = np.array([np.nansum(values), np.count_nonzero(~np.isnan(values))])
    return found


def profile_columns(
    dataset: Dataset, plan: Plan, impute: bool, ceilings: Ceilings | None = None
) -> tuple[FilterCounts, ColumnProfile]:
    """The filter's counts and the profile of the columns, from one pass."""
    roles = [] if plan.groups is None else [plan.groups]
    if plan.class_target:
        roles.append(plan.required[0])
    others = [name for name in plan.predictors if name not in plan.categories] if impute else []
    means = [name for name in others if plan.request[name] in NUMERIC_FORMS]
    roles += [name for name in others if name not in means]  # text that is only compared
    task = partial(
        _profile,
        list(plan.categories),
        roles,
        list(plan.derived),
        means,
        plan.crossed,
        plan.groupings,
        plan.required[0],
        ceilings or Ceilings(),
    )
    rows = dataset.changed(design=None)
    counts, found = rows.reduce_and_count(task, _Found.merge, "Counting rows and levels")
    if found is None:
        return counts, ColumnProfile()
    levels = {name: each.counts() for name, each in found.levels.items()}
    read_levels = {name: set(each.counts()) for name, each in found.read_levels.items()}
    effects = {columns: each.joined() for columns, each in found.effects.items()}
    return counts, ColumnProfile(
        levels, read_levels, found.sums, found.combinations, effects, found.rows
    )
