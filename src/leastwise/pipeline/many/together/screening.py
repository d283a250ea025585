"""The search for runs of rows that a plain fit might refuse, or treat in a way of its own.

Such a run gets a plain fit. So the tests here may flag too much, which costs only time, but must
never flag too little.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.design.screen import inspect
from leastwise.inference.findings.missing_codes import LEAST_CERTAIN, LEAST_GAP
from leastwise.numerics.arrays import Array
from leastwise.passes.extremes import CODES
from leastwise.passes.row_filter import RowFilter
from leastwise.pipeline.choices.gaps import MOST_EMPTY
from leastwise.tables.table import Block


class RowMasks(NamedTuple):
    """Masks of a block's rows. All are None if every row is kept."""

    kept: Array | None
    refused: Array | None  # by a plain fit, or skipped with a finding
    incomplete: Array | None  # with a target, but with a gap in another column


def screen_rows(block: Block, rules: RowFilter) -> RowMasks:
    """The rows of a block that a fit would use, and those that may stop it or cost it a column."""
    gaps, faults = inspect(block, rules.transforms)
    if not (gaps or faults or rules.weights):
        return RowMasks(None, None, None)
    refused = np.zeros(block.size, bool)
    for fault in faults:
        refused[fault.rows] = True
    unused = np.zeros(block.size, bool)
    if rules.weights is not None:
        refused |= block.numbers(rules.weights) < 0
        unused |= block.numbers(rules.weights) == 0
    for name in rules.lagged & gaps.keys():
        unused |= gaps[name]
    has_gap = np.any([np.zeros(block.size, bool), *gaps.values()], axis=0) & ~unused
    if rules.policy.missing == "error":
        refused |= has_gap
    incomplete = has_gap.copy()
    for name in rules.targets & gaps.keys():
        incomplete &= ~gaps[name]
    return RowMasks(~(refused | unused | has_gap), refused, incomplete)


def count_in(mask: Array, starts: Array, stops: Array) -> Array:
    """The number of a mask's rows in each run."""
    before = np.append(0, np.cumsum(mask))
    return np.asarray(before[stops] - before[starts])


def unusual_rows(rows: RowMasks, rules: RowFilter, starts: Array, stops: Array) -> Array:
    """A mask of the runs with a refused row, or with so many gaps that a column may be left out."""
    if rows.kept is None or rows.refused is None or rows.incomplete is None:
        return np.zeros(len(starts), bool)
    unusual = count_in(rows.refused, starts, stops) > 0
    if rules.policy.missing == "auto":
        lost = count_in(rows.incomplete, starts, stops)
        unusual |= lost > MOST_EMPTY * (lost + count_in(rows.kept, starts, stops))
    return np.asarray(unusual)


def suspected_codes(
    block: Block, codes: Mapping[str, frozenset[float]], starts: Array, stops: Array
) -> Array:
    """A mask of the runs in which one of a column's `codes` may lie far from its other values."""
    suspected = np.zeros(len(starts), bool)
    for name in codes.keys() & {*block.columns, *block.slab_names}:
        values = block.numbers(name)
        as_stored = np.array(sorted(codes[name])).astype(block.float_types.get(name, np.float64))
        for code in as_stored[(as_stored < 0) | (as_stored >= LEAST_CERTAIN)].tolist():
            if (is_code := values == code).any():
                is_near = values / code > 1 - LEAST_GAP
                is_near[is_near] = ~np.isin(values[is_near], [code, *CODES])
                has_code = count_in(is_code, starts, stops) > 0
                suspected |= has_code & (count_in(is_near, starts, stops) == 0)
    return suspected
