"""The pass that stores a table's rows in order of their groups, in bounded memory.

The source is read once. If its rows are too many to keep, they wait in a temporary file while the
groups are counted, and are then dealt into *piles*: runs of groups that fit in memory together. A
group that is too large for that is a pile by itself, which a fit reads piece by piece.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec import structs

from leastwise import limits
from leastwise.design.coding import ordered_levels
from leastwise.design.design import Input
from leastwise.design.spec.model_spec import ModelSpec
from leastwise.errors import DataError
from leastwise.numerics.arrays import Array
from leastwise.passes.execution.runner import Runner
from leastwise.passes.extremes import Extremes, find_extremes
from leastwise.passes.level_sums import KeyedSums
from leastwise.passes.row_filter import TOTALS, FilterCounts, RowError, RowFilter
from leastwise.passes.split import rows_by_segment
from leastwise.passes.totals_row import Ends, end_parts, totals_rows
from leastwise.tables.blocks import some_rows, stacked
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import JOINT, crossed_labels, labels_in, level_name
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.stored import (
    ROW,
    Piece,
    Source,
    StoredTable,
    Wanted,
    in_requests,
    loaded,
    read_stored,
    served,
)
from leastwise.tables.table import SECOND_TABLE, Block, Fault, Form, Labels, Part, Request
from leastwise.temporary import TemporaryFile, pickled

PILE_BYTES = 16 << 20
_GROUP = "group"  # the column of a stored block that has each row's group
_SUBJECT = "the rows by group"


class Order(NamedTuple):
    """The order in which rows are stored: by group, and then by time or as they came."""

    by: tuple[Input, ...] = ()
    time: Input | None = None

    @property
    def keys(self) -> Request:
        return {each.name: each.form for each in (*self.by, self.time) if each is not None}


@dataclass
class Pile:
    """The rows of some successive groups."""

    groups: range
    pieces: list[Piece] = field(default_factory=list)


class Piles:
    """A source's rows, stored by group. A table with no groups has the one group ""."""

    def __init__(
        self,
        source: Source,
        wanted: Sequence[tuple[str, Form]],
        order: Order,
        spec: ModelSpec,
        runner: Runner,
    ) -> None:
        self.source = source
        self.order = order
        columns = [*wanted, *order.keys.items()]
        self.wanted: Wanted = frozenset(columns)
        self.requests = in_requests(columns)
        self.counts = FilterCounts()  # of the rows that are in no group, with the ends of files
        self._file = TemporaryFile()
        weakref.finalize(self, self._file.close)
        self._last: tuple[int, Block] | None = None  # the pile that was sorted last
        self._row_bytes = 8 * (len(self.wanted) + 2)
        pieces, found = self._read(spec, runner)
        self.by = order.by  # in the forms that `labels` have
        self.labels = [""] if sum(self.counts.kept) else []
        as_read = self.labels
        sizes = [sum(self.counts.kept) for _ in self.labels]
        if found is not None:
            self.by, self.labels, as_read, sizes = _sorted_groups(found, order.by, source)
        self.starts = np.append(0, np.cumsum(sizes))  # each group's first row, among all
        self.piles = self._dealt(pieces, as_read, runner)

    def _read(self, spec: ModelSpec, runner: Runner) -> tuple[list[Piece], KeyedSums | None]:
        """The stored rows of each part, and the number of rows in each group."""
        source = self.source
        for request in self.requests:
            source.prepare(request)
        keys = self.order.keys
        policy = replace(spec.rows, missing="error" if spec.rows.missing == "error" else "drop")
        one_table = "second-table" not in spec.allowed
        rules = RowFilter(keys, frozenset(keys), {}, None, policy, one_table=one_table)
        ends = end_parts(source) if spec.rows.seeks_totals else frozenset[int]()
        # Rows that are sorted later are copied then, and others now, since a frame may change.
        copies = source.in_memory and not keys and not source.owns_rows
        task = partial(_read_part, self.requests, self.order, rules, ends, copies)
        pieces: list[Piece] = []
        found = None
        starts = [0]
        try:
            for block, counts, groups in runner.scan(source, task, "Reading"):
                self.counts = self.counts.merge(counts)
                if block is not None and block.size:
                    block.columns[ROW] = block.numbers(ROW) + starts[-1]
                    found = groups if found is None or groups is None else found.merge(groups)
                    pieces.append(block if self._fits_in_memory else self._on_disk(block))
                starts.append(self.counts.read)
        except RowError as error:
            place = source.parts()[error.part].locate(error.row)
            raise DataError(f"{place}: " + error.detail) from None
        source.starts = np.array(starts[:-1] or [0])
        if ends and not self.order.by:
            ends_read = self.counts.ends
            totals = totals_rows(source, runner, self.requests[0], ends_read, self.counts.read)
            if rows := [starts[part] + row for part, row in totals]:
                pieces = [self._with_totals(piece, rows) for piece in pieces]
        return pieces, found

    @property
    def _fits_in_memory(self) -> bool:
        return self.source.in_memory or sum(self.counts.kept) * self._row_bytes <= 2 * PILE_BYTES

    def _on_disk(self, block: Block) -> Piece:
        return pickled(block, self._file, _SUBJECT)

    def _with_totals(self, piece: Piece, rows: list[int]) -> Piece:
        """A piece with a fault in each of these rows of totals that it has."""
        block = loaded(piece)
        if not len(places := np.flatnonzero(np.isin(block.numbers(ROW), rows))):
            return piece
        return replace(block, faults=[*block.faults, Fault(places, None, "totals", TOTALS)])

    def _dealt(self, pieces: list[Piece], labels: list[str], runner: Runner) -> list[Pile]:
        """The piles, in whose pieces each row's group is a number."""
        groups = len(self.labels)
        if not self.order.by:
            return [Pile(range(groups), pieces)]
        names = from_strings(labels)

        def numbered(some: list[Piece]) -> Block:
            block = stacked(list(map(loaded, some)))
            return block.replacing({_GROUP: labels_in(block, _GROUP).places(names)})

        if self._fits_in_memory:
            return [Pile(range(groups), [numbered(pieces)] if pieces else [])]
        cuts = _cuts(np.diff(self.starts) * self._row_bytes)
        piles = [Pile(range(*each)) for each in pairwise(cuts)]
        step = max(len(pieces) * PILE_BYTES // (int(self.starts[-1]) * self._row_bytes), 1)
        for start in range(0, len(pieces), step):
            block = numbered(pieces[start : start + step])
            places = np.searchsorted(cuts, np.asarray(block.columns[_GROUP]), "right") - 1
            for pile, rows in rows_by_segment(places).items():
                piles[pile].pieces.append(self._on_disk(some_rows(block, rows)))
            runner.monitor.passing("Sorting by group", start, len(pieces))
        return piles

    def rows_of(self, pile: int, runner: Runner | None = None) -> Block:
        """All the rows of a pile in order, as a stored block in memory. A runner adds threads."""
        if self._last is not None and self._last[0] == pile:
            return self._last[1]
        self._last = None
        pieces = self.piles[pile].pieces
        blocks = list(map(loaded, pieces))
        is_copy = len(blocks) == 1 and not (self.order.time and self.source.in_memory)
        block = blocks[0] if is_copy else stacked(blocks)
        del blocks
        rows = None
        if (time := self.order.time) is not None:
            times = served(block, {time.name: time.form}).numbers(time.name)
            rows = None if (np.diff(times) >= 0).all() else np.argsort(times, kind="stable")
        if len(groups := self.piles[pile].groups) > 1:
            codes = np.asarray(block.columns[_GROUP]) - groups.start
            by_group = _stable_order(codes if rows is None else codes[rows], len(groups))
            rows = by_group if rows is None else rows[by_group]
        if rows is not None:
            block = _reordered(block, rows, runner)
        if self._fits_in_memory:
            pieces[:] = [block]
        self._last = pile, block
        return block

    def bounds(self, pile: int) -> Array:
        """The first row of each of a pile's groups, and then its number of rows."""
        groups = self.piles[pile].groups
        return np.asarray(self.starts[groups.start : groups.stop + 1] - self.starts[groups.start])

    def times_of(self, pile: int) -> Block:
        """The column of times of a pile's rows, in order."""
        return served(self.rows_of(pile), self.order.keys)

    def extremes(self, names: list[str], runner: Runner) -> Extremes:
        """The extremes of some columns of numbers, over all the rows."""
        request: Request = dict.fromkeys(names, "number")

        def of_piece(piece: Piece) -> Extremes:
            return find_extremes(served(loaded(piece), request), names, {})

        pieces = [piece for pile in self.piles for piece in pile.pieces]
        return reduce(Extremes.merge, runner.map(of_piece, pieces))

    def is_in_order(self, pile: int) -> bool:
        """Whether a pile's pieces are one group's rows in order, which need not be in memory."""
        return len(self.piles[pile].groups) == 1 and self.order.time is None

    def table(self, pile: int, start: int = 0, stop: int | None = None) -> StoredTable:
        """The table of a run of a pile's rows, or of all of them."""
        groups = self.piles[pile].groups
        size = int(self.starts[groups.stop] - self.starts[groups.start])
        stop = size if stop is None else stop
        if stop - start == size and self.is_in_order(pile):
            return StoredTable(self.source, self.wanted, self.piles[pile].pieces, size)
        block = some_rows(self.rows_of(pile), slice(start, stop))
        return StoredTable(self.source, self.wanted, [block], block.size)


def _read_part(
    requests: Sequence[Request],
    order: Order,
    rules: RowFilter,
    ends: frozenset[int],
    copies: bool,
    index: int,
    part: Part,
) -> tuple[Block | None, FilterCounts, KeyedSums | None]:
    """A part's rows that have their keys, the counts of the others, and those of its groups."""
    counts = FilterCounts(kept=[0])
    if (block := read_stored(part, requests)) is None:
        return None, counts, None
    keys = replace(served(block, rules.request), chosen=block.chosen)
    if order.by:
        block.columns[_GROUP] = crossed_labels(keys, [each.name for each in order.by])
    else:  # a malformed row then spoils only the fits that have it
        is_table = (each for each in keys.faults if each.column or each.summary == SECOND_TABLE)
        keys.faults = list(is_table)
    mask = rules.admit(keys, counts, index)[0]
    if index in ends:
        counts.ends = [Ends.of(served(block, requests[0]), requests[0], index, 0, mask, len(ends))]
    counts.read = block.size
    block.columns[ROW] = np.arange(block.size, dtype=np.float64)
    block.chosen = None
    if mask is not None:
        block = some_rows(block, np.flatnonzero(mask))
    elif copies:
        block = stacked([block])
    counts.kept = [block.size]
    labels = block.columns.get(_GROUP)
    if not isinstance(labels, Labels):
        return block, counts, None
    name = ", ".join(each.name for each in order.by)
    counted = KeyedSums.of(labels, None, limits.FITTED_GROUPS, name)
    return block, counts, replace(counted, remedy="Group by a column with fewer values.")


def _sorted_groups(
    found: KeyedSums, by: tuple[Input, ...], source: Source
) -> tuple[tuple[Input, ...], list[str], list[str], list[int]]:
    """The columns of the groups; and in order the groups' labels, those as read, and their rows.

    Keys such as 2.50 become plain numbers, unless that would join two, as it would 3.1 and 3.10.
    """
    sizes = found.counts()
    as_read = list(sizes)
    cells = [as_read] if len(by) == 1 else zip(*(n.split(JOINT) for n in as_read), strict=True)
    columns, spellings, ranks = [], [], []
    for each, column in zip(by, cells, strict=True):
        distinct = set(column)
        if each.form == "key" and not all(map(str.isdecimal, distinct)):
            decimal = each.notation.decimal if each.notation else "."
            plain = {name: level_name(name, "code", decimal) for name in distinct}
            if len(set(plain.values())) == len(plain) and all(map(is_plain, plain.values())):
                each = structs.replace(each, form="code")
                column = [plain[name] for name in column]
                distinct = set(column)
        levels = ordered_levels(distinct, source.info(each.name).order, each.form != "text")
        rank = {level: at for at, level in enumerate(levels)}
        columns.append(each)
        spellings.append(column)
        ranks.append([rank[name] for name in column])
    order = np.lexsort(ranks[::-1]).tolist()
    labels = list(map(JOINT.join, zip(*spellings, strict=True)))
    as_read = [as_read[at] for at in order]
    return tuple(columns), [labels[at] for at in order], as_read, [sizes[name] for name in as_read]


def _reordered(block: Block, rows: Array, runner: Runner | None) -> Block:
    if runner is None:
        return some_rows(block, rows)
    taken = runner.map(lambda column: column.take(rows), list(block.columns.values()))
    columns = dict(zip(block.columns, taken, strict=True))
    return some_rows(replace(block, columns={}), rows).replacing(columns)


def _cuts(sizes: Array) -> list[int]:
    """The first group of each pile, and last the number of groups, for groups of these bytes."""
    ends = np.cumsum(sizes)
    cuts = [0]
    while cuts[-1] < len(sizes):
        room = ends[cuts[-1]] - sizes[cuts[-1]] + PILE_BYTES
        cuts.append(max(int(np.searchsorted(ends, room, "right")), cuts[-1] + 1))
    return cuts


def _stable_order(codes: Array, count: int) -> Array:
    """The stable order of codes below `count`. NumPy sorts 16 bits at a time in linear time."""
    order = np.argsort(codes.astype(np.uint16), kind="stable")
    if count > 1 << 16:
        return order[np.argsort((codes[order] >> 16).astype(np.uint16), kind="stable")]
    return order
