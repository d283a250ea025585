"""The search for runs of rows that a plain fit might refuse, or treat in a way of its own.

Such a run gets a plain fit. So the tests here may flag too much, which costs only time, but must
never flag too little.
"""

from typing import NamedTuple

import numpy as np

from leastwise.design.screen import inspect
from leastwise.numerics.arrays import Array
from leastwise.passes.extremes import bounds_of, rows_with_codes
from leastwise.passes.row_filter import RowFilter
from leastwise.pipeline.choices.gaps import MOST_EMPTY
from leastwise.tables.table import Block

_LEAST_CERTAIN = 77  # no smaller positive code stops a fit
_NEAR = 0.8  # a code stops no fit that has a real value of over this share of it


class Screened(NamedTuple):
    """Masks of a block's rows. All are None if every row is kept."""

    kept: Array | None
    refused: Array | None  # by a plain fit, or skipped with a finding
    incomplete: Array | None  # with a target, but with a gap in another column


def screen_rows(block: Block, rules: RowFilter) -> Screened:
    """The rows of a block that a fit would use, and those that would set it off another way."""
    gaps, faults = inspect(block, rules.transforms)
    if not (gaps or faults or rules.weights):
        return Screened(None, None, None)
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
    return Screened(~(refused | unused | has_gap), refused, incomplete)


def count_in(mask: Array, starts: Array, stops: Array) -> Array:
    """The number of a mask's rows in each run."""
    before = np.append(0, np.cumsum(mask))
    return np.asarray(before[stops] - before[starts])


def unusual_rows(rows: Screened, rules: RowFilter, starts: Array, stops: Array) -> Array:
    """A mask of the runs with a refused row, or with so many gaps that a column may be left out."""
    if rows.kept is None or rows.refused is None or rows.incomplete is None:
        return np.zeros(len(starts), bool)
    unusual = count_in(rows.refused, starts, stops) > 0
    if rules.policy.missing == "auto":
        lost = count_in(rows.incomplete, starts, stops)
        unusual |= lost > MOST_EMPTY * (lost + count_in(rows.kept, starts, stops))
    return np.asarray(unusual)


def suspected_codes(block: Block, names: list[str], starts: Array, stops: Array) -> Array:
    """A mask of the runs in which one of these columns may have a code such as -999 apart."""
    suspected = np.zeros(len(starts), bool)
    if len(starts) == 1 and block.size and not block.float_types:  # only an extreme can be apart
        at_ends = rows_with_codes(bounds_of(block, names).ravel(), None) % max(len(names), 1)
        names = [names[at] for at in np.unique(at_ends).tolist()]
    for name in names:
        values = block.numbers(name)
        rows = rows_with_codes(values, block.float_types.get(name))
        codes = np.unique(values[rows])
        if not len(codes := codes[(codes < 0) | (codes >= _LEAST_CERTAIN)]):
            continue
        real = values.copy()
        real[rows] = np.nan
        for code in codes.tolist():
            if -9 < code < 0:  # which is apart only below many values that are all above zero
                if not np.nanmax(real, initial=0.0) >= 5:
                    continue
                is_near = real <= 0
            else:
                is_near = real / code > _NEAR
            is_alone = count_in(is_near, starts, stops) == 0
            suspected |= is_alone & (count_in(values == code, starts, stops) > 0)
    return suspected
