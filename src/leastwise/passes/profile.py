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
from leastwise.passes.row_filter import FilterCounts
from leastwise.tables.cells.labels import labels_in, level_name
from leastwise.tables.table import NUMERIC_FORMS


@dataclass
class ColumnProfile:
    """The levels of the categories, clusters and groups with their counts, and sums to impute."""

    levels: dict[str, Counter[str]] = field(default_factory=dict)
    # Every level that was read, also in rows that were then dropped.
    read_levels: dict[str, set[str]] = field(default_factory=dict)
    sums: dict[str, Array] = field(default_factory=dict)  # of the values, and their count
    combinations: dict[tuple[str, ...], set[Combination]] = field(default_factory=dict)

    def merge(self, other: ColumnProfile) -> ColumnProfile:
        """The profile of both sets of rows, unless it would pass a limit."""
        levels = {name: counts + other.levels[name] for name, counts in self.levels.items()}
        for name, counts in levels.items():
            _check_size(name, len(counts), name in self.read_levels)
        read = {name: each | other.read_levels[name] for name, each in self.read_levels.items()}
        sums = {name: each + other.sums[name] for name, each in self.sums.items()}
        met = {key: each | other.combinations[key] for key, each in self.combinations.items()}
        for each in met.values():
            limits.TERMS.check(len(each), "The model", "Use fewer interactions.")
        return ColumnProfile(levels, read, sums, met)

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


def _check_size(name: str, count: int, is_category: bool) -> None:
    limit = limits.LEVELS if is_category else limits.GROUPS
    limit.check(count, f"Column {quoted(name)}", "Leave it out, or join its rare values.")


def _profile(
    categories: list[str],
    roles: list[str],
    means: list[str],
    crossed: list[tuple[str, ...]],
    batch: Batch,
) -> ColumnProfile:
    profile = ColumnProfile()
    for columns in crossed:
        profile.combinations[columns] = set(combinations_in(batch.block, columns)[0])
    for name in dict.fromkeys([*categories, *roles]):
        profile.levels[name] = Counter(labels_in(batch.block, name).counts())
        _check_size(name, len(profile.levels[name]), name in categories)
    for name in categories:
        whole = batch.source.size == batch.block.size
        read = profile.levels[name] if whole else labels_in(batch.source, name).counts()
        profile.read_levels[name] = set(read)
    for name in means:
        values = batch.block.numbers(name)
        profile.sums[name] = np.array([np.nansum(values), np.count_nonzero(~np.isnan(values))])
    return profile


def profile_columns(
    dataset: Dataset, plan: Plan, impute: bool
) -> tuple[FilterCounts, ColumnProfile]:
    """One pass, which also counts the rows."""
    roles = [name for name in (plan.cluster, plan.groups) if name is not None]
    if plan.binary_target:
        roles.append(plan.required[0])
    means = [name for name in plan.predictors if name not in plan.categories] if impute else []
    task = partial(_profile, list(plan.categories), roles, means, plan.crossed)
    counts, profile = dataset.changed(design=None).reduce_and_count(
        task, ColumnProfile.merge, "Counting rows and levels"
    )
    return counts, profile or ColumnProfile()
