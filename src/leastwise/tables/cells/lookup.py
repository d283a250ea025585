"""Finds names among millions of levels, at a cost that does not grow with their number.

Arrow's own search would build a table of all the levels again for every block.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.compute as pc

from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.table import Array

_BASE = np.uint64(0x9E3779B97F4A7C15)
_RUN = 1 << 18


def hashes(names: Any) -> Array:
    """A 64-bit number for each of an Arrow array of texts: a polynomial in its bytes."""
    runs = [_hashes(names[at : at + _RUN]) for at in range(0, len(names), _RUN)]
    return np.concatenate([np.zeros(0, np.uint64), *runs])


def _hashes(names: Any) -> Array:
    _, offsets, data = names.buffers()
    ends = np.frombuffer(offsets, np.int32, len(names) + 1, 4 * names.offset)
    text = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    ends, lengths = ends - ends[0], np.diff(ends)
    powers = np.cumprod(np.full(lengths.max(), _BASE))
    running = np.zeros(len(text) + 1, np.uint64)
    np.cumsum(text * powers[np.arange(len(text)) - np.repeat(ends[:-1], lengths)], out=running[1:])
    return np.asarray(np.diff(running[ends]))


class Levels:
    """Distinct names, as an Arrow array, with an index of their hashes."""

    def __init__(self, names: Any) -> None:
        own = hashes(names)
        self.names, self._order = names, np.argsort(own).astype(np.int32)
        self._hashes = own[self._order]

    def __len__(self) -> int:
        return len(self.names)

    def keeping(self, mask: Array) -> Levels:
        """Only these of the levels."""
        return self if mask.all() else Levels(self.names.take(from_numpy(np.flatnonzero(mask))))

    def find(self, names: Any) -> Array:
        """Where each of an Arrow array of names stands; -1 for one that is no level."""
        if len(self) <= 2 * len(names):
            return to_numpy(pc.index_in(names, value_set=self.names), -1)
        wanted, found = hashes(names), np.full(len(names), -1, np.int32)
        sought = np.argsort(wanted)
        at = np.searchsorted(self._hashes, wanted[sought])
        while len(sought):  # more than once only where two levels share a hash
            alike = (at < len(self)) & (self._hashes.take(at, mode="clip") == wanted[sought])
            sought, at = sought[alike], at[alike]
            places = self._order[at]
            pair = names.take(from_numpy(sought)), self.names.take(from_numpy(places))
            same = to_numpy(pc.equal(*pair), False)
            found[sought[same]] = places[same]
            sought, at = sought[~same], at[~same] + 1
        return found
