"""Rows that were read once and stored, and tables of some of them.

A stored block holds each column in every form that is wanted of it, under the name form:name. An
array's columns stay in their slab. `ROW` is each row's number in the source, from 0.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from leastwise.tables.blocks import some_rows, stacked
from leastwise.tables.memory.frames import row_runs
from leastwise.tables.table import (
    Block,
    ColumnInfo,
    Form,
    Part,
    Place,
    Request,
    Table,
    slab_column,
)
from leastwise.temporary import NotSentError, Pickled

ROW = "row"
Wanted = frozenset[tuple[str, Form]]  # columns, each in a form
Piece = Block | Pickled


class UnreadError(Exception):
    """The signal that a fit needs more of its source than was stored, so that it is read again."""

    def __init__(self, columns: Iterable[tuple[str, Form]] = ()) -> None:
        self.columns = frozenset(columns)
        super().__init__(self.columns)


def stored_name(name: str, form: Form) -> str:
    """The name under which a stored block has a column in this form."""
    return f"{form}:{name}"


def in_requests(wanted: Iterable[tuple[str, Form]]) -> list[dict[str, Form]]:
    """The fewest requests that ask for these columns, since one has each column in one form."""
    requests: list[dict[str, Form]] = []
    for name, form in wanted:
        if not any(each.setdefault(name, form) == form for each in requests):
            requests.append({name: form})
    return requests


def read_stored(part: Part, requests: Sequence[Request]) -> Block | None:
    """All the rows of a part as a stored block, which may be a view. None if it has no rows."""
    whole = None
    for request in requests:
        if not (blocks := [block for block in part.blocks(request) if block.size]):
            return None
        block = blocks[0] if len(blocks) == 1 else stacked(blocks)
        columns = {stored_name(n, request[n]): each for n, each in block.columns.items()}
        if whole is None:
            whole = replace(block, columns=columns, original=None, lines=None, borrowed=0)
            continue
        whole.columns |= columns
        whole.faults = whole.faults + [each for each in block.faults if each.column in request]
        whole.float_types = whole.float_types | block.float_types
        whole.utc_offsets = whole.utc_offsets | block.utc_offsets
    return whole


def served(stored: Block, request: Request) -> Block:
    """The requested columns of a stored block, with their faults and those of whole rows."""
    leading = list(takewhile(lambda name: request.get(name) == "number", stored.slab_names))
    block = Block(stored.size, {}, float_types=stored.float_types)
    if len(leading) == len(stored.slab_names):
        block.slab, block.slab_names = stored.slab, stored.slab_names
    elif leading:
        block.slab = stored.slab[:, : len(leading)]
        block.slab_names = dict(zip(leading, range(len(leading)), strict=True))
    for name, form in request.items():
        if (key := stored_name(name, form)) in stored.columns and name not in block.slab_names:
            block.columns[name] = stored.columns[key]
        elif form != "number" or name not in stored.slab_names:
            raise UnreadError(request.items())
        elif name not in block.slab_names:
            block.columns[name] = slab_column(stored.slab, stored.slab_names[name])
    block.utc_offsets = {n: each for n, each in stored.utc_offsets.items() if n in request}
    block.faults = [each for each in stored.faults if each.column in (None, *request)]
    return block


def loaded(piece: Piece) -> Block:
    """A stored block, read back if it is on disk."""
    block: Block = piece if isinstance(piece, Block) else piece.load()
    return block


class Source(Table):
    """A table that remembers its answers about the columns, and still gives them once detached.

    Fits to some of its rows ask it, and so read each column as a fit to the whole table would.
    """

    def __init__(self, table: Table) -> None:
        self._table: Table | None = table
        self.name = table.name
        self.names = table.names
        self.array_width = table.array_width
        self.in_memory = table.in_memory
        self.owns_rows = table.owns_rows
        self.matrix_columns = dict(table.matrix_columns)
        self.case_weight = table.case_weight
        self.left_out: dict[str, str] = {}  # the reason for each column that no fit uses unasked
        self.starts = np.zeros(1, np.int64)  # the number of each part's first row
        self._answers: dict[tuple[Any, ...], Any] = {}
        self._is_sent = False

    def _asked(
        self, question: str, *arguments: Any, ask: Callable[[Table], Any] | None = None
    ) -> Any:
        if (key := (question, *arguments)) not in self._answers:
            if self._table is None:
                raise UnreadError
            answer = ask(self._table) if ask else getattr(self._table, question)(*arguments)
            self._answers[key] = answer
        return self._answers[key]

    def info(self, name: str) -> ColumnInfo:
        info: ColumnInfo = self._asked("info", name)
        return info

    def set_aside(self, name: str) -> str | None:
        why: str | None = self.left_out.get(name) or self._asked("set_aside", name)
        return why

    def glance(self, name: str) -> Form:
        form: Form = self._asked("glance", name)
        return form

    def notes(self) -> list[str]:
        return list(self._asked("notes"))

    def short_name(self, name: str) -> str:
        return name if self._table is None else self._table.short_name(name)

    def leading_blocks(self, request: Request, rows: int) -> list[Block]:
        def ask(table: Table) -> list[Block]:
            blocks = table.leading_blocks(request, rows)
            return [each.take(np.arange(min(each.size, max(rows, 2048)))) for each in blocks]

        return list(self._asked("leading_blocks", rows, *request.items(), ask=ask))

    @property
    def _attached(self) -> Table:
        assert self._table is not None
        return self._table

    def parts(self) -> Sequence[Part]:
        return self._attached.parts()

    def sections(self) -> list[range]:
        return self._attached.sections()

    def prepare(self, request: Request) -> None:
        self._attached.prepare(request)

    def realign(self) -> None:
        self._attached.realign()

    def locate(self, row: int) -> Place:
        """The place where the user finds the row with this number."""
        if self._is_sent:
            raise NotSentError
        if self._table is None:
            return Place(self.name, "row", row + 1)
        part = int(np.searchsorted(self.starts, row, "right")) - 1
        return self._table.parts()[part].locate(row - int(self.starts[part]))

    def detach(self) -> None:
        """A step that lets go of the table, which is about to be closed."""
        self.notes()
        self.name = self.short_name(self.name)
        self._table = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None, "_is_sent": self._table is not None}


@dataclass(frozen=True)
class _StoredPart(Part):
    piece: Piece
    source: Source

    is_one_block = True

    def blocks(self, request: Request) -> Iterator[Block]:
        yield served(loaded(self.piece), request)

    def locate(self, row: int) -> Place:
        return self.source.locate(int(loaded(self.piece).numbers(ROW)[row]))

    def for_cluster(self) -> Part:
        return replace(self, piece=loaded(self.piece))


class StoredTable(Table):
    """A table of some stored rows of a source."""

    def __init__(self, source: Source, wanted: Wanted, pieces: Sequence[Piece], rows: int) -> None:
        self._source = source
        self._wanted = wanted
        self.name = source.name
        self.names = source.names
        self.array_width = source.array_width
        self.in_memory = source.in_memory
        self.case_weight = source.case_weight
        self.row_count = rows
        if len(pieces) == 1 and isinstance(block := pieces[0], Block):
            runs = row_runs(rows, len(wanted))
            pieces = [some_rows(block, slice(*run)) for run in runs] if len(runs) > 1 else pieces
        self._parts = [_StoredPart(piece, source) for piece in pieces]

    def info(self, name: str) -> ColumnInfo:
        return self._source.info(name)

    def set_aside(self, name: str) -> str | None:
        return self._source.set_aside(name)

    def glance(self, name: str) -> Form:
        return self._source.glance(name)

    def notes(self) -> list[str]:
        return self._source.notes()

    def short_name(self, name: str) -> str:
        return self._source.short_name(name)

    def leading_blocks(self, request: Request, rows: int) -> list[Block]:
        """The source's leading blocks, by which a column is judged as it is under `where`."""
        return self._source.leading_blocks(request, rows)

    def prepare(self, request: Mapping[str, Form]) -> None:
        if not self._wanted.issuperset(request.items()):
            raise UnreadError(request.items())

    def parts(self) -> Sequence[Part]:
        return self._parts
