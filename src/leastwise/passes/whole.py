"""The pass that reads a few columns of a whole table into memory."""

from dataclasses import replace

from leastwise.passes.execution.runner import Runner
from leastwise.tables.blocks import stacked
from leastwise.tables.names import Names
from leastwise.tables.table import Block, Part, Request, Table


def read_whole(table: Table, forms: Request, runner: Runner) -> tuple[Block, list[int]]:
    """Some columns of a whole table as one block, and the number of rows in each part.

    The columns may be spelt as a model spells them.
    """
    request, renamed = Names(table.names, table.name).request(forms)
    table.prepare(request)

    def read(index: int, part: Part) -> list[Block]:
        found = (block.renamed(renamed) for block in part.blocks(request))
        return [_without_slab(block, forms) for block in found]

    parts = list(runner.scan(table, read, "Reading the periods"))
    sizes = [sum(block.size for block in blocks) for blocks in parts]
    return stacked([block for blocks in parts for block in blocks], forms), sizes


def _without_slab(block: Block, forms: Request) -> Block:
    columns = {n: block.columns[n] if n in block.columns else block.numbers(n) for n in forms}
    return replace(block, columns=columns, slab=None, slab_names={}, original=None, lines=None)
