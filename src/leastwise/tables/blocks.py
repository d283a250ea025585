"""Blocks put together and taken apart, with their faults."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.errors import quoted
from leastwise.tables.buffers import from_numpy, from_strings, to_numpy
from leastwise.tables.table import NUMERIC_FORMS, Array, Block, Column, Fault, Form, Labels, Request


def gaps(size: int, form: Form) -> Column:
    """A column of this form in which every value is missing."""
    if form in NUMERIC_FORMS:
        return np.full(size, np.nan)
    return Labels(np.full(size, -1, np.int32), from_strings([]))


def stacked_column(pieces: Sequence[Column]) -> Column:
    """The pieces of a column, one below the other, as a copy."""
    labels = [each for each in pieces if isinstance(each, Labels)]
    if not labels:
        return np.concatenate(pieces)  # type: ignore[arg-type]
    merged = pa.concat_arrays([each.dictionary for each in labels]).dictionary_encode()
    ends = np.cumsum([len(each.dictionary) for each in labels])
    recodings = np.split(to_numpy(merged.indices, -1), ends[:-1])
    codes = [
        np.append(new, np.int32(-1)).astype(np.int32).take(each.codes)
        for new, each in zip(recodings, labels, strict=True)
    ]
    return Labels(np.concatenate(codes), merged.dictionary)


def stacked(blocks: Sequence[Block], request: Request | None = None) -> Block:
    """Blocks of the same columns as one, which shares no memory with them.

    If there are no blocks, the result has the columns of the `request`, with no rows.
    """
    if not blocks:
        return Block(0, {name: gaps(0, form) for name, form in (request or {}).items()})
    first = blocks[0]
    starts = np.cumsum([0, *(block.size for block in blocks)]).tolist()
    whole = Block(
        starts[-1],
        {name: stacked_column([each.columns[name] for each in blocks]) for name in first.columns},
        slab=_stacked_slabs([each.slab for each in blocks]),
        slab_names=first.slab_names,
    )
    for block, start in zip(blocks, starts, strict=False):
        whole.faults += [each._replace(rows=each.rows + start) for each in block.faults]
        whole.float_types |= block.float_types
        for name, offsets in block.utc_offsets.items():
            ahead = whole.utc_offsets.setdefault(name, np.zeros(whole.size))
            ahead[start : start + block.size] = offsets
    if first.chosen is not None:
        whole.chosen = np.concatenate([np.asarray(each.chosen) for each in blocks])
    return whole


def _stacked_slabs(slabs: list[Any]) -> Any:
    if slabs[0] is None:
        return None
    if isinstance(slabs[0], np.ndarray):
        return np.concatenate(slabs)
    from scipy import sparse

    return sparse.vstack(slabs, format="csr")


def some_rows(block: Block, rows: Array | slice) -> Block:
    """Some rows of a block with their faults. A slice shares the block's memory."""
    if isinstance(rows, slice):
        taken = replace(
            block,
            size=rows.stop - rows.start,
            columns={name: _sliced(each, rows) for name, each in block.columns.items()},
            slab=None if block.slab is None else block.slab[rows],
            utc_offsets={name: each[rows] for name, each in block.utc_offsets.items()},
            chosen=None,
        )
    else:
        taken = block.take(rows)
    taken.columns = {name: _compact(each) for name, each in taken.columns.items()}
    taken.faults = _faults_in(block, rows) if block.faults else []
    return taken


def chosen_rows(block: Block) -> Block:
    """The rows of a block that meet its table's condition, which is all of them if it has none."""
    return block if block.chosen is None else some_rows(block, np.flatnonzero(block.chosen))


def _sliced(column: Column, rows: slice) -> Column:
    if isinstance(column, Labels):
        return Labels(column.codes[rows], column.dictionary)
    return column[rows]


def _compact(column: Column) -> Column:
    """The column, without the names that no row has if they outnumber its rows."""
    if not isinstance(column, Labels) or len(column.dictionary) <= len(column.codes):
        return column
    used, codes = np.unique(np.append(column.codes, np.int32(-1)), return_inverse=True)
    return Labels((codes[:-1] - 1).astype(np.int32), column.dictionary.take(from_numpy(used[1:])))


def _faults_in(block: Block, rows: Array | slice) -> list[Fault]:
    """The faults of some rows, numbered by their places among those."""
    places = None
    if not isinstance(rows, slice):
        places = np.full(block.size, -1)
        places[rows] = np.arange(len(rows))
    found = []
    for fault in block.faults:
        if isinstance(rows, slice):
            moved = np.where(fault.rows < rows.stop, fault.rows - rows.start, -1)
        else:
            assert places is not None
            moved = places[fault.rows]
        if moved.max(initial=-1) < 0:
            continue
        if moved[0] < 0:  # the detail is of a row that is gone
            where = f"{quoted(fault.column)} is " if fault.column else ""
            fault = fault._replace(detail=f"{where}{fault.summary}. Mend it")
        found.append(fault._replace(rows=moved[moved >= 0]))
    return found
