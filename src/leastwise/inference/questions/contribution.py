"""Some of a model's terms as a small model of their own, so that a column can be varied cheaply."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Category, Design, Input, Number, Term, columns_of, part_of
from leastwise.design.encode import encode
from leastwise.design.expression import codes_in, levels_in
from leastwise.numerics.arrays import Array
from leastwise.numerics.matrix import Matrix
from leastwise.tables.buffers import from_strings
from leastwise.tables.cells.labels import labels_in
from leastwise.tables.cells.numerals import is_plain
from leastwise.tables.table import Block, Labels

Span = tuple[Term, slice]  # a term, and its columns of the whole matrix
ANY_OTHER = "(any other)"


@dataclass(frozen=True)
class Contribution:
    """Some terms of a model, with the place of each of their columns in the whole model matrix."""

    design: Design
    places: Array

    @classmethod
    def of(cls, design: Design, spans: list[Span], offsets: Iterable[Number]) -> "Contribution":
        """The contribution of some terms and offsets of a design."""
        places = [at for _, span in spans for at in range(span.start, span.stop)]
        return cls(part_of(design, (term for term, _ in spans), offsets), np.array(places, int))

    def matrix(self, block: Block) -> Matrix:
        """The terms' columns at these rows."""
        return encode(self.design, block)

    def dot(self, x: Matrix, coef: Array) -> Array:
        """The product of the terms' `matrix` and their rows of `coef`."""
        return x.dot(coef[self.places], np.zeros(x.width))


@dataclass(frozen=True)
class Varied:
    """A column that terms read, as it is in the table or derived from one that is."""

    input: Input
    spans: list[Span]
    gap_marks: tuple[str, ...]  # the derived columns that are 1 where this one is missing

    @property
    def name(self) -> str:
        return self.input.name

    @property
    def source(self) -> str:
        return self.input.derived[1] if self.input.derived else self.input.name

    @property
    def is_gap_mark(self) -> bool:
        return self.input.derived is not None and self.input.derived[0] == "missing"

    @property
    def is_number(self) -> bool:
        """Whether the column has a slope, and not levels."""
        return self.input.is_number and not self.is_gap_mark

    @property
    def codes(self) -> list[float]:
        """The numbers that the column is matched to, as by %in%; empty if it has any other use."""
        factors = (f for term, _ in self.spans for f in term if not isinstance(f, Category))
        found = {code for each in factors for code in codes_in(each.expression, self.name)}
        return [] if any(map(math.isnan, found)) else sorted(found)

    def levels(self, design: Design) -> list[str]:
        """The column's levels, with the one that the others are compared to first.

        That is the reference level. Without one it is the commonest level, if known, or else the
        first.
        """
        if self.is_gap_mark:
            return ["0", "1"]
        if (known := self.input.levels) is None:  # it is only compared with levels
            factors = (f for term, _ in self.spans for f in term if not isinstance(f, Category))
            tests = (test for factor in factors for test in levels_in(factor.expression))
            return [ANY_OTHER, *dict.fromkeys(t.level for t in tests if t.column == self.name)]
        first = design.references.get(self.name, known[int(np.argmax(self.input.shares or [1]))])
        return [first, *(level for level in known if level != first)]

    def places(self, block: Block, levels: list[str]) -> Array:
        """The place of each row's value among these levels or numbers; -1 if it is not there."""
        if not self.is_number:
            return labels_in(block, self.name).places(from_strings(levels))
        values = block.numbers(self.name)
        masks = [
            ~np.isin(values, self.codes) if each == ANY_OTHER else values == float(each)
            for each in levels
        ]
        return np.select(masks, range(len(levels)), -1)

    def held_at(self, block: Block, value: float | str) -> Block:
        """The rows as they would be if all had this value."""
        if value == ANY_OTHER and self.is_number:
            value = 2 * max(map(abs, self.codes)) + 1
        if not isinstance(block.columns.get(self.name), Labels) and is_plain(str(value)):
            marks = {name: np.zeros(block.size) for name in self.gap_marks}
            return block.replacing({self.name: np.full(block.size, float(value)), **marks})
        labels = Labels(np.zeros(block.size, np.int32), from_strings([str(value)]))
        return block.replacing({self.name: labels})


def spans_of(varied: Iterable[Varied]) -> list[Span]:
    """The terms that read any of these columns, each once."""
    return list({span.start: (t, span) for each in varied for t, span in each.spans}.values())


def varied_by_source(design: Design) -> dict[str, list[Varied]]:
    """The columns that terms read, under the table's column that each comes from.

    The table's own column is first in its list, and those derived from it follow.
    """
    spans: dict[str, list[Span]] = {}
    for span in design.spans:
        for name in columns_of(span[0]):
            spans.setdefault(name, []).append(span)
    derived = ((each.name, *each.derived) for each in design.derived if each.derived)
    marks = {source: (name,) for name, part, source in derived if part == "missing"}
    found: dict[str, list[Varied]] = {}
    for name, each in design.columns.items():
        if name in spans:
            varied = Varied(each, spans[name], marks.get(name, ()))
            found.setdefault(varied.source, []).append(varied)
    return found
