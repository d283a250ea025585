"""The rows of a dataset brought together, for solvers that need the model matrix itself.

`as_arrays` and `as_operator` give all the rows as one matrix in memory. `shuffling` gives them in
random order for the stochastic solvers, from memory or through a temporary file.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from leastwise import limits
from leastwise.numerics.arrays import Array
from leastwise.numerics.operator import Operator
from leastwise.numerics.system import Columns
from leastwise.passes.batches import Batch
from leastwise.passes.dataset import Dataset
from leastwise.temporary import TemporaryFile

PILE_BYTES = 16 << 20

Pile = tuple[Array, Array, Array]  # X, y, and weights whose mean over all the rows is 1


def _stacked(blocks: list[Array]) -> Array:
    """The blocks stacked by rows, with no copy if they are consecutive views of one array."""
    first = blocks[0]
    address = first.ctypes.data
    for block in blocks:
        adjoins = block.base is first.base is not None and block.ctypes.data == address
        if not (adjoins and block.flags.c_contiguous):
            return first if len(blocks) == 1 else np.concatenate(blocks)
        address += block.nbytes
    shape = sum(map(len, blocks)), first.shape[1]
    return np.lib.stride_tricks.as_strided(first, shape, (8 * shape[1], 8), writeable=False)


def _batches(rows: Dataset) -> list[Batch]:
    batches = []
    size = 0
    for part in rows.by_part("Reading"):
        batches += part
        size += sum(8 * batch.x.rows * batch.x.dense_width for batch in part)
        if not rows.table.in_memory:
            limits.MATRIX_BYTES.check(size, rows.table.name, "Use fewer terms.")
    return batches


def _targets(batches: list[Batch]) -> tuple[Array, Array]:
    weights = np.concatenate([batch.weights_or_ones for batch in batches])
    return np.concatenate([batch.y for batch in batches]), weights


def as_arrays(rows: Dataset) -> tuple[Array, Array, Array]:
    """Dense X, y and the weights, from one pass."""
    batches = _batches(rows)
    y, weights = _targets(batches)
    return _stacked([batch.x.dense() for batch in batches]), y, weights


def as_operator(rows: Dataset, shift: Array, intercept: bool) -> Operator:
    """The least-squares problem of these rows, dense or sparse as they are, from one pass."""
    batches = _batches(rows)
    if batches[0].x.is_dense:
        x = _stacked([batch.x.dense() for batch in batches])
        x = x - shift[:-1] if shift[:-1].any() else x
    else:
        from scipy import sparse

        blocks = [batch.x.compressed(shift) for batch in batches]
        x = (sparse.vstack(blocks, format="csr") if len(blocks) > 1 else blocks[0]).tocsc()
    y, weights = _targets(batches)
    offsets = [batch.x.offset for batch in batches if batch.x.offset is not None]
    offset = np.concatenate(offsets) if offsets else 0.0
    return Operator(x, y, weights, shift, intercept, offset, rows.runner.map)


class ShuffledRows:
    """The rows of a dataset, in a fresh random order for each epoch.

    A large table is dealt at random into piles on disk, so each pile is a fair sample however the
    file was sorted. An epoch takes the piles in a fresh order, and shuffles each. Without a file,
    all the rows are one pile in memory.
    """

    def __init__(
        self, dataset: Dataset, columns: Columns, seed: int, file: TemporaryFile | None
    ) -> None:
        self._random = np.random.default_rng(seed)
        self._file = file
        self._width = columns.width + 2
        self._mean_weight = columns.weight / columns.rows
        if file is None:
            x, y, weights = as_arrays(dataset)
            self._whole = _pile(x, y, weights / self._mean_weight)
            return
        piles = 1 + _bytes(columns) // PILE_BYTES
        self._heights = np.zeros(piles, np.int64)
        # The rows that each pile has room for. The chance of more is below 1e-50.
        self._room = 2 * columns.rows // piles + 200
        self._deal(dataset, file)

    def _offset(self, pile: int, row: int) -> int:
        return 8 * self._width * (pile * self._room + row)

    def _deal(self, dataset: Dataset, file: TemporaryFile) -> None:
        for part in dataset.by_part("Shuffling"):
            for batch in part:
                for rows, x in batch.x.runs(batch.x.width):
                    shares = batch.weights_or_ones[rows] / self._mean_weight
                    table = np.column_stack([x.dense(), batch.y[rows], shares])
                    places = self._random.integers(len(self._heights), size=len(rows))
                    for pile in np.unique(places).tolist():
                        dealt = table[places == pile]
                        offset = self._offset(pile, int(self._heights[pile]))
                        file.write(offset, dealt.tobytes(), "the shuffled rows")
                        self._heights[pile] += len(dealt)

    def _piles(self) -> Iterator[Pile]:
        if self._file is None:
            yield self._whole
            return
        for pile in self._random.permutation(np.flatnonzero(self._heights)).tolist():
            table = np.empty((self._heights[pile], self._width))
            self._file.read_into(self._offset(pile, 0), table)
            yield _pile(table[:, :-2], table[:, -2], table[:, -1])

    def epoch(self) -> Iterator[tuple[Pile, Array]]:
        """The piles of one epoch, each with the order in which to take its rows."""
        for pile in self._piles():
            yield pile, self._random.permutation(len(pile[1]))


def _pile(x: Array, y: Array, weights: Array) -> Pile:
    """A pile of contiguous float64 arrays, which the core then need not copy at each call."""
    x, y, weights = (np.ascontiguousarray(values, np.float64) for values in (x, y, weights))
    return x, y, weights


def _bytes(columns: Columns) -> int:
    return 8 * columns.rows * (columns.width + 2)


@contextmanager
def shuffling(dataset: Dataset, columns: Columns, seed: int) -> Iterator[ShuffledRows]:
    """A context with the rows read once: into memory if few or already there, else onto disk."""
    if dataset.is_own_matrix or _bytes(columns) <= 2 * PILE_BYTES:
        yield ShuffledRows(dataset, columns, seed, None)
        return
    with closing(TemporaryFile()) as file:
        yield ShuffledRows(dataset, columns, seed, file)
