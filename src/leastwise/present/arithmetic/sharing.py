"""Subexpressions that are written and computed once, however often an expression uses them.

While its text is put together, a token stands for each. In the end, one that is used once is
written in its place. The others get names, in layers: each uses only the names of earlier layers.
"""

import re
from collections import Counter
from collections.abc import Callable

_TOKEN = re.compile("\0([0-9]+)\0")  # no name and no literal can hold this character
_MOST_IN_A_LAYER = 1000  # PostgreSQL selects at most 1,664 values, and SQLite 2,000

Layer = list[tuple[str, str]]


class Subexpressions:
    """The shared subexpressions of one expression, each numbered after those that it uses."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._always_named: set[int] = set()

    def token(self, text: str, always_named: bool = False) -> str:
        """The placeholder for this text. Equal text gets the same placeholder."""
        if match := _TOKEN.fullmatch(text):
            number = int(match[1])
        else:
            number = self._numbers.setdefault(text, len(self._numbers))
        if always_named:
            self._always_named.add(number)
        return f"\0{number}\0"

    def in_layers(self, root: str, name: Callable[[int], str]) -> tuple[list[Layer], str]:
        """The names and texts of each layer, and the root. `name` names one by its number."""
        texts = list(self._numbers)
        uses = Counter(_used_in(root))
        for number in reversed(range(len(texts))):
            if uses[number]:
                uses.update(_used_in(texts[number]))
        layers: list[Layer] = []
        spelt: dict[int, str] = {}
        needs: dict[int, int] = {}  # how many layers must come before each use

        def written(text: str) -> str:
            return _TOKEN.sub(lambda match: spelt[int(match[1])], text)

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
            layers[at].append((spelt[number], written(texts[number])))
            needs[number] = at + 1
        return layers, written(root)


def _used_in(text: str) -> list[int]:
    return [int(number) for number in _TOKEN.findall(text)]
