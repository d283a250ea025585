"""Subexpressions that are written and computed once, however often an expression uses them.

While SQL is put together, a token stands for each. In the end, one that is used once is written in
its place. The others get names, in layers: each layer uses only the names of those before it.
"""

import re
from collections import Counter
from collections.abc import Callable

_TOKEN = re.compile("\0([0-9]+)\0")  # no name and no literal can hold this character
_MOST_IN_A_LAYER = 1000  # PostgreSQL selects at most 1,664 values, and SQLite 2,000


class Subexpressions:
    """The shared subexpressions of one expression, each numbered after those that it uses."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._always_named: set[int] = set()

    def token(self, sql: str, always_named: bool = False) -> str:
        """The placeholder for this SQL. Equal SQL gets the same placeholder."""
        if match := _TOKEN.fullmatch(sql):
            number = int(match[1])
        else:
            number = self._numbers.setdefault(sql, len(self._numbers))
        if always_named:
            self._always_named.add(number)
        return f"\0{number}\0"

    def in_layers(self, root: str, name: Callable[[int], str]) -> tuple[list[str], str]:
        """The select list of each layer, and the root. `name` names a subexpression by number."""
        texts = list(self._numbers)
        uses = Counter(_used_in(root))
        for number in reversed(range(len(texts))):
            if uses[number]:
                uses.update(_used_in(texts[number]))
        layers: list[list[str]] = []
        spelt: dict[int, str] = {}
        needs: dict[int, int] = {}  # how many layers must come before each use

        def written(sql: str) -> str:
            return _TOKEN.sub(lambda match: spelt[int(match[1])], sql)

        for number in sorted(+uses):
            at = max((needs[each] for each in _used_in(texts[number])), default=0)
            if uses[number] == 1 and number not in self._always_named:
                spelt[number] = written(texts[number])
                needs[number] = at
                continue
            while at < len(layers) and len(layers[at]) >= _MOST_IN_A_LAYER:
                at += 1
            if at == len(layers):
                layers.append([])
            spelt[number] = name(number)
            layers[at].append(f"{written(texts[number])} AS {spelt[number]}")
            needs[number] = at + 1
        return [",\n".join(layer) for layer in layers], written(root)


def _used_in(sql: str) -> list[int]:
    return [int(number) for number in _TOKEN.findall(sql)]
