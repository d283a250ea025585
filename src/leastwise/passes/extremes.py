"""The range of each numeric column, and missing-value codes such as -999 that lie at its ends.

They are gathered beside the sums of a pass that runs anyway.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.numerics.arrays import Array, column_bounds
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
_CODES = MARKED_CODES | NEGATIVE_CODES | {-float(value) for value in _ROUND}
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


def find_extremes(block: Block, names: Sequence[str], fills: Mapping[str, object]) -> Extremes:
    """The extremes of these columns in one block. The inner bounds ignore imputed values."""
    low, high = bounds_of(block, names)
    inner_low = low.copy()
    inner_high = high.copy()
    codes = Counter[tuple[str, float]]()
    searched = zip(names, low.tolist(), high.tolist(), strict=True)
    for at, (name, least, most) in enumerate(searched if len(names) <= _MOST_SEARCHED else ()):
        kind = block.float_types.get(name)
        if _as_typed(least, kind) in _CODES or _as_typed(most, kind) in _CODES or name in fills:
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
    for end in (np.min, np.max):
        for _ in range(_CODES_AT_AN_END):
            if not len(values) or (code := _as_typed(float(end(values)), kind)) not in _CODES:
                break
            rest = values[values != end(values)]
            codes[name, code] += len(values) - len(rest)
            values = rest
    return (values.min(), values.max()) if len(values) else (np.nan, np.nan)


def bounds_of(block: Block, names: Sequence[str]) -> tuple[Array, Array]:
    """The least and the greatest value of each of these columns, gaps aside."""
    low = np.empty(len(names))
    high = np.empty(len(names))
    if block.slab is not None and block.slab.shape[1]:
        places = np.array([block.slab_names.get(name, 0) for name in names], np.intp)
        dense = isinstance(block.slab, np.ndarray)
        least, most = column_bounds(block.slab) if dense else _of_sparse(block.slab)
        low[:] = least[places]
        high[:] = most[places]
    for at, name in enumerate(names):
        if name in block.columns:
            values = block.numbers(name)
            low[at] = np.fmin.reduce(values)
            high[at] = np.fmax.reduce(values)
    return low, high


def _of_sparse(slab: Any) -> tuple[Array, Array]:
    """The least and the greatest value in each column of a CSR matrix, with its implicit zeros."""
    full = np.bincount(slab.indices, minlength=slab.shape[1]) == slab.shape[0]
    low = np.where(full, np.inf, 0.0)
    high = np.where(full, -np.inf, 0.0)
    np.fmin.at(low, slab.indices, slab.data)
    np.fmax.at(high, slab.indices, slab.data)
    return low, high
