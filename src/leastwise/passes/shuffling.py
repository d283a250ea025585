"""Rows in shuffled order for the stochastic solvers, from memory or through temporary files."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.numerics.system import Columns
from leastwise.passes.dataset import Dataset
from leastwise.passes.gather import as_arrays

PILE_BYTES = 16 << 20

Pile = tuple[Array, Array, Array]  # X, y, and weights whose mean over all the rows is 1


class ShuffledRows:
    """A large table is dealt at random into piles on disk, each a fair sample however the file
    was sorted. An epoch takes the piles in a fresh order, and shuffles each."""

    def __init__(self, dataset: Dataset, columns: Columns, seed: int, folder: str | None) -> None:
        self._random, self._folder = np.random.default_rng(seed), folder
        self._width, self._mean_weight = columns.width + 2, columns.weight / columns.rows
        if folder is None:
            x, y, weights = as_arrays(dataset)
            self._whole = _read_only(x, y, weights / self._mean_weight)
        else:
            self._deal(dataset, folder, 1 + _bytes(columns) // PILE_BYTES)

    def _deal(self, dataset: Dataset, folder: str, piles: int) -> None:
        for part in dataset.by_part("Shuffling"):
            for batch in part:
                for rows, x in batch.x.runs(batch.x.width):
                    shares = batch.weights_or_ones[rows] / self._mean_weight
                    table = np.column_stack([x.dense(), batch.y[rows], shares])
                    places = self._random.integers(piles, size=len(rows))
                    for pile in np.unique(places):
                        with open(os.path.join(folder, str(pile)), "ab") as file:
                            file.write(table[places == pile].tobytes())

    def _piles(self) -> Iterator[Pile]:
        if self._folder is None:
            yield self._whole
            return
        for name in self._random.permutation(sorted(os.listdir(self._folder))):
            table = np.fromfile(os.path.join(self._folder, name)).reshape(-1, self._width)
            yield _read_only(table[:, :-2], table[:, -2], table[:, -1])

    def epoch(self) -> Iterator[tuple[Pile, Array]]:
        """Each pile, with the order to take its rows in."""
        for pile in self._piles():
            yield pile, self._random.permutation(len(pile[1]))


def _read_only(x: Array, y: Array, weights: Array) -> Pile:
    """One kind of array, so that the kernel is compiled once."""
    views = [np.ascontiguousarray(values, np.float64).view() for values in (x, y, weights)]
    for view in views:
        view.flags.writeable = False
    return views[0], views[1], views[2]


def _bytes(columns: Columns) -> int:
    return 8 * columns.rows * (columns.width + 2)


@contextmanager
def shuffling(dataset: Dataset, columns: Columns, seed: int) -> Iterator[ShuffledRows]:
    """Read the rows once, into memory if they are few or already there, and else onto disk."""
    if dataset.is_own_matrix or _bytes(columns) <= 2 * PILE_BYTES:
        yield ShuffledRows(dataset, columns, seed, None)
        return
    with tempfile.TemporaryDirectory(prefix="leastwise-") as folder:
        try:
            rows = ShuffledRows(dataset, columns, seed, folder)
        except OSError as error:
            raise DataError(
                f"Cannot write the shuffled rows to a temporary folder: {error.strerror}. "
                "Point TMPDIR at a folder with more room."
            ) from None
        yield rows
