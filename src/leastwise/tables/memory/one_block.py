"""A table of one block, through which rows that are already read can take a pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from leastwise.tables.table import Block, ColumnInfo, Part, Place, Request, Table

_NAME = "the sample"


@dataclass(frozen=True)
class _OnlyPart(Part):
    block: Block

    def blocks(self, request: Request) -> Iterator[Block]:
        yield self.block

    def locate(self, row: int) -> Place:
        return Place(_NAME, "row", row + 1)


class OneBlock(Table):
    """A table that serves its block as it is, whichever columns are asked for."""

    name = _NAME
    in_memory = True

    def __init__(self, block: Block) -> None:
        self.names = [*block.slab_names, *block.columns]
        self._block = block

    def info(self, name: str) -> ColumnInfo:
        raise TypeError("The forms of a block's columns are settled.")

    def parts(self) -> Sequence[Part]:
        return [_OnlyPart(self._block)]
