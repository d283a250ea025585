"""A dense or sparse matrix of predictors, with any other columns beside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import countOf
from typing import Any

import numpy as np

from leastwise.csr import run_of
from leastwise.tables.cells.convert import is_narrow
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.memory.frames import SOURCE, FrameRows, FrameTable, row_runs
from leastwise.tables.table import (
    NUMERIC_FORMS,
    Block,
    ColumnInfo,
    Part,
    Place,
    Request,
    Table,
    slab_column,
)

_NUMBER = ColumnInfo("number")


@dataclass(frozen=True)
class MatrixRows(Part):
    """A run of a matrix's rows, with the same run of the columns beside it."""

    matrix: Any
    positions: Mapping[str, int]
    beside: FrameRows
    start: int
    stop: int
    float_types: dict[str, Any]  # as in `Block.float_types`

    @property
    def _rows(self) -> Any:
        """The run of rows, as a view unless neither its rows nor its columns are packed."""
        matrix = self.matrix
        if isinstance(matrix, np.ndarray):
            rows = matrix[self.start : self.stop]
            # The order of a sum follows the layout, which has to be the one that a cluster gets.
            return rows if rows.itemsize in rows.strides else np.copy(rows, order="K")
        return run_of(matrix, self.start, self.stop)

    def blocks(self, request: Request) -> Iterator[Block]:
        others = {name: request[name] for name in self.beside.columns if name in request}
        [block] = self.beside.blocks(others)
        rows = self._rows
        if self.float_types:
            block.float_types = (
                self.float_types | block.float_types if block.float_types else self.float_types
            )
        numbers = countOf(request.values(), "number") - countOf(others.values(), "number")
        if numbers == len(self.positions):
            block.slab = rows
            block.slab_names = self.positions
        else:
            for name in request.keys() - others.keys():
                block.columns[name] = slab_column(rows, self.positions[name])
                if request[name] not in NUMERIC_FORMS:
                    block.columns[name] = labels_in(block, name)
        yield block

    def locate(self, row: int) -> Place:
        return self.beside.locate(row)

    def for_cluster(self) -> Part:
        size = self.stop - self.start
        beside = self.beside.for_cluster()
        # Pickling would change a slice's layout, and with it the rounding of its sums.
        rows = self._rows
        rows = np.copy(rows, order="K") if isinstance(rows, np.ndarray) else rows
        return replace(self, matrix=rows, beside=beside, start=0, stop=size)


class MatrixTable(Table):
    """A table of a matrix's columns, and of the columns `beside` it, such as the target."""

    name = SOURCE
    in_memory = True

    def __init__(self, matrix: Any, names: Sequence[str], beside: FrameTable, legacy: bool) -> None:
        self._matrix = matrix
        self._beside = beside
        self.row_count = matrix.shape[0]
        self.matrix_columns = dict(zip(names, range(len(names)), strict=True))
        self.names = [*names, *beside.names]
        narrow = is_narrow(matrix.dtype) and not legacy
        self._float_types = dict.fromkeys(names, matrix.dtype) if narrow else {}

    def info(self, name: str) -> ColumnInfo:
        return _NUMBER if name in self.matrix_columns else self._beside.info(name)

    def prepare(self, request: Request) -> None:
        self._beside.prepare(
            {name: request[name] for name in self._beside.names if name in request}
        )

    def parts(self) -> Sequence[Part]:
        return self._parts

    @cached_property
    def _parts(self) -> list[Part]:
        rows, width = self._matrix.shape
        if not isinstance(self._matrix, np.ndarray):
            width = self._matrix.nnz // max(rows, 1)
        return [
            MatrixRows(
                self._matrix, self.matrix_columns, self._beside.rows(*run), *run, self._float_types
            )
            for run in row_runs(rows, width)
        ]
