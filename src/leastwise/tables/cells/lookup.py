"""A search for names among millions of levels, through a sorted index of their hashes.

Arrow's own search would build a table of all the levels again for every block.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow.compute as pc

from leastwise.tables.buffers import from_numpy, to_numpy
from leastwise.tables.table import Array

_BASE = np.uint64(0x9E3779B97F4A7C15)
_RUN = 1 << 18  # names hashed at a time, to bound the memory


def hashes(names: Any) -> Array:
    """A 64-bit hash of each text in an Arrow array.

    With bytes b[0], b[1], ..., the hash is the sum of b[i] * _BASE^(i + 1), modulo 2^64.
    """
    runs = [_hashes(names[at : at + _RUN]) for at in range(0, len(names), _RUN)]
    return np.concatenate([np.zeros(0, np.uint64), *runs])


def _hashes(names: Any) -> Array:
    _, offsets, data = names.buffers()
    ends = np.frombuffer(offsets, np.int32, len(names) + 1, 4 * names.offset)
    text = np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]
    ends = ends - ends[0]
    lengths = np.diff(ends)
    powers = np.cumprod(np.full(lengths.max(), _BASE))
    running = np.zeros(len(text) + 1, np.uint64)
    np.cumsum(text * powers[np.arange(len(text)) - np.repeat(ends[:-1], lengths)], out=running[1:])
    return np.asarray(np.diff(running[ends]))


class Levels:
    """Distinct names, as an Arrow array, with an index of their hashes."""

    def __init__(self, names: Any) -> None:
        unsorted = hashes(names)
        self.names = names
        self._order = np.argsort(unsorted).astype(np.int32)
        self._hashes = unsorted[self._order]

    def __len__(self) -> int:
        return len(self.names)

    def keeping(self, mask: Array) -> Levels:
        """The levels for which the mask is true."""
        return self if mask.all() else Levels(self.names.take(from_numpy(np.flatnonzero(mask))))

    def find(self, names: Any) -> Array:
        """The position of each of an Arrow array of names among the levels; -1 for no level."""
        if len(self) <= 2 * len(names):
            return to_numpy(pc.index_in(names, value_set=self.names), -1)
        wanted = hashes(names)
        found = np.full(len(names), -1, np.int32)
        sought = np.argsort(wanted)
        at = np.searchsorted(self._hashes, wanted[sought])
        while len(sought):  # more than once only where two levels share a hash
            alike = (at < len(self)) & (self._hashes.take(at, mode="clip") == wanted[sought])
            sought = sought[alike]
            at = at[alike]
            places = self._order[at]
            pair = names.take(from_numpy(sought)), self.names.take(from_numpy(places))
            same = to_numpy(pc.equal(*pair), False)
            found[sought[same]] = places[same]
            sought = sought[~same]
            at = at[~same] + 1
        return found
