"""The range of each numeric column, and missing-value codes such as -999 that lie at its ends.

They are gathered beside the sums of a pass that runs anyway.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.matrices import column_bounds
from leastwise.tables.table import Block

# The values that people write for 'missing'. Only an extreme that is one of these is looked into.
_NINES = [10**digits - less for digits in range(2, 13) for less in (1, 2, 3)]
_REPEATED = [int(digit * count) for digit in "78" for count in range(2, 10)]
_WITH_DECIMALS = [
    float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 7) for part in (1, 2, 3)
]
_OF_MACHINES = [255, 32767, 32768, 65535, 2**31 - 1, 2**31, 1e20, 1e30, 1e36, 9.96921e36, 3.4e38]
_ROUND = [digit * 10**power for digit in range(1, 10) for power in range(7)]
MARKED_CODES = frozenset(map(float, [9, *_NINES, *_REPEATED, *_WITH_DECIMALS, *_OF_MACHINES]))
# These are codes only with a minus, as loggers write -7999 and well logs -999.25. 7999 is a price.
_BELOW_ROUND = [digit * 10**power - 1 for digit in range(2, 10) for power in range(3, 7)]
_ONE_DIGIT = [int(digit * count) for digit in "123456" for count in range(3, 7)]
NEGATIVE_CODES = frozenset(
    -float(value) for value in (*MARKED_CODES, *_BELOW_ROUND, *_ONE_DIGIT, 999.25, 327.67, 327.68)
)
CODES = MARKED_CODES | NEGATIVE_CODES | {-float(value) for value in _ROUND}
_CODES_AT_AN_END = 3  # such as -999, -998 and -997
_MOST_SEARCHED = 1000  # columns


@dataclass(frozen=True)
class Extremes:
    """The bounds of some columns, with an entry for each of `names`.

    The inner bounds leave out the values that may be missing-value codes.
    """

    names: Sequence[str]
    low: Array
    high: Array
    inner_low: Array
    inner_high: Array
    codes: Counter[tuple[str, float]]  # the rows of each column that hold each possible code

    def merge(self, other: Extremes) -> Extremes:
        """The extremes of both sets of rows."""
        return Extremes(
            names=self.names,
            low=np.fmin(self.low, other.low),
            high=np.fmax(self.high, other.high),
            inner_low=np.fmin(self.inner_low, other.inner_low),
            inner_high=np.fmax(self.inner_high, other.inner_high),
            codes=self.codes + other.codes,
        )

    def of(self, name: str) -> tuple[float, float]:
        """The least and the greatest value of one column."""
        at = self.names.index(name)
        return float(self.low[at]), float(self.high[at])


def find_extremes(
    block: Block, names: Sequence[str], fills: Mapping[str, object], measured: Array | None = None
) -> Extremes:
    """The extremes of these columns in one block. The inner bounds ignore imputed values.

    `measured` has the bounds that are already known, as two rows with NaN for the others.
    """
    low, high = bounds_of(block, names) if measured is None else measured
    if measured is not None and len(rest := np.isnan(low).nonzero()[0]):
        low[rest], high[rest] = bounds_of(block, [names[at] for at in rest.tolist()])
    inner_low = low.copy()
    inner_high = high.copy()
    codes = Counter[tuple[str, float]]()
    if len(names) > _MOST_SEARCHED:
        return Extremes(names, low, high, inner_low, inner_high, codes)
    for at, (name, least, most) in enumerate(zip(names, low.tolist(), high.tolist(), strict=True)):
        kind = block.float_types.get(name)
        if _as_typed(least, kind) in CODES or _as_typed(most, kind) in CODES or name in fills:
            values = block.numbers(name)
            if name in fills:
                values = values[values != fills[name]]
            inner_low[at], inner_high[at] = _peeled(values, kind, name, codes)
    return Extremes(names, low, high, inner_low, inner_high, codes)


def _as_typed(value: float, kind: Any) -> float:
    """A value as it was written before it became this float type: 999.9, and not 999.900024."""
    return value if kind is None else float(str(kind.type(value)))


def _peeled(
    values: Array, kind: Any, name: str, codes: Counter[tuple[str, float]]
) -> tuple[float, float]:
    """The bounds of the values without the codes at each end, which are counted in `codes`."""
    values = np.array(values)  # a column of a matrix, gathered once
    bounds = []
    for end, never in ((np.fmin.reduce, np.inf), (np.fmax.reduce, -np.inf)):
        bound = float(end(values, initial=never))
        for _ in range(_CODES_AT_AN_END):
            if (code := _as_typed(bound, kind)) not in CODES:
                break
            rows = (values == bound).nonzero()[0]
            codes[name, code] += len(rows)
            values[rows] = np.nan
            bound = float(end(values, initial=never))
        bounds.append(bound)
    return (bounds[0], bounds[1]) if bounds[0] <= bounds[1] else (np.nan, np.nan)


def bounds_of(block: Block, names: Sequence[str]) -> Array:
    """The least value of each of these columns, gaps aside, and in a second row the greatest."""
    bounds = np.empty((2, len(names)))
    rest = range(len(names))
    if block.slab is not None and not block.slab_names.keys().isdisjoint(names):
        found = _of_slab(block.slab)
        width = found.shape[1]
        if names[:width] == list(block.slab_names) and block.slab_names.keys().isdisjoint(
            block.columns
        ):
            bounds[:, :width] = found
            rest = rest[width:]
        else:
            bounds[:] = found[:, [block.slab_names.get(name, 0) for name in names]]
    if apart := [at for at in rest if names[at] in block.columns]:
        bounds[:, apart] = column_bounds(*(block.numbers(names[at])[:, None] for at in apart))
    return bounds


def _of_slab(slab: Any) -> Array:
    """The bounds of each column of a dense matrix, or of a CSR one with its implicit zeros."""
    if isinstance(slab, np.ndarray):
        return column_bounds(slab) if len(slab) > 1 else slab.repeat(2, axis=0)
    full = np.bincount(slab.indices, minlength=slab.shape[1]) == slab.shape[0]
    low = np.where(full, np.inf, 0.0)
    high = np.where(full, -np.inf, 0.0)
    known = slab.data == slab.data
    columns, values = (
        (slab.indices, slab.data) if known.all() else (slab.indices[known], slab.data[known])
    )
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    return np.array([low, high])
