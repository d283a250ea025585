"""The marking of the rows that meet the `where` condition. The row filter drops the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.expression import (
    COMPARISONS,
    Arithmetic,
    Expression,
    HasLevel,
    Variable,
    columns_in,
    evaluate,
    levels_in,
    numbers_in,
)
from leastwise.design.parsing.arithmetic import ArithmeticParser
from leastwise.design.parsing.tokens import Tokens
from leastwise.design.roles import columns_for_parsing
from leastwise.errors import UsageError, did_you_mean, quoted
from leastwise.messages import option
from leastwise.numerics.arrays import Array
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.names import Names
from leastwise.tables.table import (
    Block,
    Fault,
    Form,
    MisalignedError,
    Part,
    Request,
    Table,
    faults_within,
)
from leastwise.tables.wrapping import WrappedPart, WrappedTable


def rows_where(
    table: Table, condition: str | None, numeric: str | Sequence[str] | None = None
) -> Table:
    """The table, with each block's rows marked by the condition, if there is one.

    `numeric` names the columns that are to be read as plain numbers.
    """
    if condition is None:
        return table
    if not isinstance(condition, str):
        raise UsageError(option("where") + " takes a condition as text, such as 'age >= 18'.")
    tokens = Tokens(condition, "the condition")
    names = Names(table.names, table.name)
    columns = columns_for_parsing(table, names, names.find_all(numeric))
    parser = ArithmeticParser(tokens, columns)
    first = tokens.peek()
    node = parser.checked(parser.expression(), first)
    if tokens.peek().kind != "end":
        raise tokens.error("join comparisons with & for 'and', or | for 'or'")
    for part in _joined(node):
        is_flag = isinstance(part, Variable) and columns.form(part.name) == "boolean"
        compares = isinstance(part, Arithmetic) and part.operator in COMPARISONS
        if not (is_flag or compares or isinstance(part, HasLevel)):
            raise tokens.error("write comparisons, such as age >= 18 & city == 'Paris'", first)
    request: dict[str, Form] = {name: table.info(name).form for name in columns_in(node)}
    for name in numbers_in(node):
        if columns.form(name) == "text" and not table.info(name).also:
            raise tokens.error(f"{quoted(name)} holds text, where numbers are needed", first)
        request[name] = "date" if columns.form(name) == "date" else "number"
    table.prepare(request)
    return _Marked(table, node, request)


def _joined(node: Expression) -> list[Expression]:
    """The parts that & and | join."""
    if isinstance(node, Arithmetic) and node.operator in ("&", "|"):
        return _joined(node.left) + _joined(node.right)
    return [node]


@dataclass(frozen=True)
class _MarkedPart(WrappedPart):
    """A part whose blocks say which of their rows meet a condition.

    The condition's columns are read separately, so that it never changes how a model reads them.
    """

    condition: Expression
    request: Request

    def blocks(self, request: Request) -> Iterator[Block]:
        chosen, faults = self._judged()
        start = 0
        for block in self.inner.blocks(request):
            stop = start + block.size
            more = faults_within(faults, start, stop)
            yield replace(block, chosen=chosen[start:stop], faults=block.faults + more)
            start = stop

    def _judged(self) -> tuple[Array, list[Fault]]:
        """The mask of the part's rows that meet the condition, and the faults in its columns.

        A missing value fails the condition. A row with an unreadable cell is kept, so that it is
        reported.
        """
        masks = [np.zeros(0, bool)]
        faults = list[Fault]()
        start = 0
        for block in self.inner.blocks(self.request):
            value = evaluate(self.condition, block)
            masks.append(np.abs(value) > 0)
            for fault in block.faults:
                rows = fault.rows[np.isnan(value[fault.rows])]
                masks[-1][rows] = True
                faults.append(fault._replace(rows=rows + start))
            start += block.size
        return np.concatenate(masks), faults


class _Marked(WrappedTable):
    """A table whose parts are marked by a condition."""

    def __init__(self, inner: Table, condition: Expression, request: Request) -> None:
        super().__init__(inner)
        self._condition = condition
        self._request = request

    def parts(self) -> Sequence[Part]:
        return [_MarkedPart(part, self._condition, self._request) for part in self._inner.parts()]

    def notes(self) -> list[str]:
        tests = levels_in(self._condition)
        return [
            *self._inner.notes(),
            *filter(None, (if_unseen(self._inner, e, self._request) for e in tests)),
        ]


def if_unseen(table: Table, wanted: HasLevel, forms: Request) -> str | None:
    """A note that no row has a level which a comparison names, or None if some row has it.

    A mistyped level would otherwise go unnoticed. The search stops at the first block with the
    level.
    """
    seen = set[str]()
    request = {wanted.column: forms[wanted.column]}
    try:
        for block in (each for part in table.parts() for each in part.blocks(request)):
            if wanted.level in (names := labels_in(block, wanted.column).names):
                return None
            seen.update(names if len(seen) < 1000 else ())
    except MisalignedError:
        table.realign()
        return if_unseen(table, wanted, forms)
    hint = did_you_mean(wanted.level, seen)
    return f"No row has {quoted(wanted.level)} as its {wanted.column}.{hint}"
