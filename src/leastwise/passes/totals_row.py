"""The search for a first or last row that is the sum of the others, whatever its label.

The first pass keeps a few rows from each end of each file. For a small file they are all the rows.
A large file is cleared unless an end row is far larger than the others. Only then are its columns
summed, in a further pass.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.tables.table import Block, Part, Request, Table

_END_ROWS = 256  # kept from each end of a block
_MANY_PARTS = 100
_FEWER_END_ROWS = 32  # for more parts than that, or a large folder would fill the memory
_LEAST_SHARE = 1 / 3  # of the columns. A total has no sum under a year, a price or a rate.
_CHANCE = 1e-3  # a row is a total if its matches are less likely than this by chance


class Ends(NamedTuple):
    """The numbers in the first and last rows of a block."""

    part: int
    first_row: int
    size: int
    head: Array
    tail: Array
    used: tuple[bool, bool]  # whether the filter kept the very first row, and the very last

    @classmethod
    def of(
        cls, block: Block, request: Request, part: int, first: int, kept: Array | None, among: int
    ) -> Ends:
        """The ends of a block.

        `first` is the number of the block's first row in its part, and `kept` is the filter's mask.
        `among` is the number of parts whose ends are kept.
        """
        count = _END_ROWS if among <= _MANY_PARTS else _FEWER_END_ROWS
        head = _numbers(block, request, np.s_[:count])
        tail = head if block.size <= count else _numbers(block, request, np.s_[-count:])
        used = (True, True) if kept is None else (bool(kept[0]), bool(kept[-1]))
        return cls(part, first, block.size, head, tail, used)


def end_parts(table: Table) -> frozenset[int]:
    """The parts in which a file's rows may start or end. A file's last part can be empty."""
    return frozenset(at for parts in table.sections() for at in (*parts[:1], *parts[-2:]))


def totals_rows(
    table: Table, runner: Runner, request: Request, ends: list[Ends], rows: int
) -> Iterator[tuple[int, int]]:
    """The part and the row of each row of totals that would be fitted."""
    by_part = dict[int, _Sums]()
    parts = len(table.parts())
    for section in table.sections():
        file_ends = [each for each in ends if each.part in section]
        if not file_ends or not file_ends[0].head.shape[1]:
            continue
        first = file_ends[0]
        last = file_ends[-1]
        whole = len(section) == 1 and len(file_ends) == 1 and first.size <= len(first.head)
        sample = first.head if whole else np.concatenate([first.head, last.tail])
        found = [_Sums.of(sample)] if whole else []
        for used, values, place in (
            (last.used[1], last.tail[-1], (last.part, last.first_row + last.size - 1)),
            (first.used[0], first.head[0], (first.part, 0)),
        ):
            count = rows * len(section) / parts
            if not used or not (whole or _stands_out(values, sample[1:-1], count)):
                continue
            if not whole and not by_part:
                task = partial(_sum_part, request)
                by_part = runner.reduce(table, task, operator.or_, "Checking for totals")
            found = found or [by_part[at] for at in section if at in by_part]
            if _is_total(values, reduce(_Sums.merge, found), sample):
                yield place
                break


def _numbers(block: Block, request: Request, rows: slice) -> Array:
    """Some rows of the columns that hold plain numbers, with zero for a gap."""
    names = sorted(name for name in block.columns if request[name] == "number")
    pieces = [np.asarray(block.columns[name])[rows, None] for name in names]
    if isinstance(block.slab, np.ndarray):
        pieces.append(block.slab[rows])
    if not pieces:
        return np.zeros((1, 0))
    values: Array = np.concatenate(pieces, axis=1, dtype=np.float64)
    values[~np.isfinite(values)] = 0.0
    return values


def _stands_out(values: Array, others: Array, rows: float) -> bool:
    """Whether a row is large enough, in enough columns, to be the total of `rows` others.

    Even a sum of values of both signs is about sqrt(rows) times the size of one of them.
    """
    typical = np.sqrt(np.einsum("ij,ij->j", others, others) / len(others))
    large = np.abs(values) > 0.2 * math.sqrt(rows) * typical
    return bool(np.count_nonzero(large) / len(large) >= _LEAST_SHARE)


@dataclass(frozen=True)
class _Sums:
    """The sum, absolute sum and sum of squares of each column, the suspected row included."""

    rows: int
    total: Array
    absolute: Array
    squares: Array

    @classmethod
    def of(cls, values: Array) -> _Sums:
        ones = np.ones(len(values))
        return cls(len(values), ones @ values, ones @ np.abs(values), ones @ np.square(values))

    def merge(self, other: _Sums) -> _Sums:
        return _Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def _sum_part(request: Request, index: int, part: Part) -> dict[int, _Sums]:
    sums = [_Sums.of(_numbers(block, request, np.s_[:])) for block in part.blocks(request)]
    return {index: reduce(_Sums.merge, sums)} if sums else {}


def _is_total(values: Array, sums: _Sums, sample: Array) -> bool:
    """Whether so many columns add up to these values that chance will not explain it.

    A value that is a multiple of a step hits a given sum with a chance of about step / size.
    """
    others = sums.rows - 1
    width = len(values)
    size = sums.absolute - np.abs(values)
    miss = np.abs(sums.total - 2 * values)
    near = miss <= np.maximum(1e-9 * size, 0.05 * math.sqrt(others))
    if np.count_nonzero(near) / width < _LEAST_SHARE:
        return False  # not even within the rounding of one decimal
    step, rounded = _steps(sample)
    tolerance = np.maximum(1e-9 * size, rounded * step * math.sqrt(others) / 2)
    repeated = (sample == values).sum(axis=0) > 1  # as when a column has just two ones
    doubling = (sample == values / 2).any(axis=0)  # 1, 1, 2, 4, 8
    matches = (miss <= tolerance) & (values != 0) & ~repeated & ~doubling
    if others < 3 or matches.sum() < _LEAST_SHARE * width:
        return False
    one_signed = np.abs(values) >= size - tolerance
    # A row of data is seldom as large as all the others together, and less so as they grow.
    spread = np.where(one_signed, size * others / 3, np.sqrt(np.abs(sums.squares - values**2)))
    chances = np.minimum(np.maximum(step, 2 * tolerance) / spread, 1.0)[matches]
    ways = math.log(math.comb(width, len(chances)))
    return bool(np.log(chances).sum() + ways < math.log(_CHANCE))


def _steps(sample: Array) -> tuple[Array, Array]:
    """The step that each column's values are multiples of, and whether they may be rounded."""
    steps = np.zeros(sample.shape[1])
    rounded = np.zeros(sample.shape[1], bool)
    for decimals in range(6, -1, -1):
        scaled = sample * 10.0**decimals
        whole = np.round(scaled)
        fits = (np.abs(scaled - whole) < 1e-4).all(axis=0) & (np.abs(whole) < 2**50).all(axis=0)
        divisor = np.gcd.reduce(np.where(fits, whole, 0).astype(np.int64))
        steps = np.where(fits, divisor / 10.0**decimals, steps)
        rounded = np.where(fits, (decimals > 0) & (divisor == 1), rounded)
    return steps, rounded
