"""A pass that learns what the design needs before any matrix exists: levels and fills."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.design.design import Crossing
from leastwise.design.plan import Plan
from leastwise.design.screen import Combination, combinations_in
from leastwise.errors import DataError, quoted
from leastwise.numerics.arrays import Array
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.passes.keyed import KeyedSums
from leastwise.passes.row_filter import FilterCounts
from leastwise.tables.cells.labels import labels_in, level_name
from leastwise.tables.table import NUMERIC_FORMS


@dataclass
class ColumnProfile:
    """The levels of the categories, classes and groups with their counts, and sums to impute."""

    levels: dict[str, Counter[str]] = field(default_factory=dict)
    # Every level that was read, also in rows that were then dropped.
    read_levels: dict[str, set[str]] = field(default_factory=dict)
    sums: dict[str, Array] = field(default_factory=dict)  # of the values, and their count
    combinations: dict[tuple[str, ...], set[Combination]] = field(default_factory=dict)

    def crossings(self, fills: dict[str, float | str]) -> Iterator[Crossing]:
        """The interactions that have an empty cell, about which the rows say nothing."""
        for columns, found in self.combinations.items():
            stand_ins = [level_name(fills.get(name, ""), "text") for name in columns]
            seen = {
                tuple(
                    fill if level is None else level
                    for level, fill in zip(each, stand_ins, strict=True)
                )
                for each in found
            }
            if len(seen) < math.prod(len(self.levels[name]) for name in columns):
                yield Crossing(columns, tuple(sorted(seen)))

    def fills(self, plan: Plan) -> dict[str, float | str]:
        """The mean, or the commonest level and of those the first."""
        fills: dict[str, float | str] = {}
        for name in plan.predictors:
            if counts := self.levels.get(name) if name in plan.categories else None:
                level = min(counts, key=lambda level: (-counts[level], level))
                fills[name] = float(level) if plan.request[name] in NUMERIC_FORMS else level
            elif name not in plan.categories and self.sums[name][1]:
                fills[name] = float(self.sums[name][0] / self.sums[name][1])
            else:
                raise DataError(
                    f"Column {quoted(name)} has no value in the training rows to impute from. "
                    "Leave it out with --drop."
                )
        return fills


@dataclass(frozen=True)
class _Found:
    """A profile in the making. Its levels stay in Arrow until the pass is over."""

    levels: dict[str, KeyedSums]
    read_levels: dict[str, KeyedSums]
    sums: dict[str, Array]
    combinations: dict[tuple[str, ...], set[Combination]]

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
        )


def _profile(
    categories: list[str],
    roles: list[str],
    means: list[str],
    crossed: list[tuple[str, ...]],
    batch: Batch,
) -> _Found:
    found, block = _Found({}, {}, {}, {}), batch.block
    for columns in crossed:
        found.combinations[columns] = set(combinations_in(block, columns)[0])
    for name in dict.fromkeys([*categories, *roles]):
        limit = limits.LEVELS if name in categories else limits.GROUPS
        found.levels[name] = KeyedSums.of(labels_in(block, name), None, limit, name)
    for name in categories:
        found.read_levels[name] = found.levels[name]
        if batch.source.size > block.size:
            labels = labels_in(batch.source, name)
            found.read_levels[name] = KeyedSums.of(labels, None, limits.GROUPS, name)
    for name in means:
        values = block.numbers(name)
        found.sums[name] = np.array([np.nansum(values), np.count_nonzero(~np.isnan(values))])
    return found


def profile_columns(
    dataset: Dataset, plan: Plan, impute: bool
) -> tuple[FilterCounts, ColumnProfile]:
    """One pass, which also counts the rows."""
    roles = [] if plan.groups is None else [plan.groups]
    if plan.binary_target:
        roles.append(plan.required[0])
    means = [name for name in plan.predictors if name not in plan.categories] if impute else []
    task = partial(_profile, list(plan.categories), roles, means, plan.crossed)
    rows = dataset.changed(design=None)
    counts, found = rows.reduce_and_count(task, _Found.merge, "Counting rows and levels")
    if found is None:
        return counts, ColumnProfile()
    levels = {name: each.counts() for name, each in found.levels.items()}
    read_levels = {name: set(each.counts()) for name, each in found.read_levels.items()}
    return counts, ColumnProfile(levels, read_levels, found.sums, found.combinations)
