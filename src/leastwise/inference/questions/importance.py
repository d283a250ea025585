"""A column's importance: how far the linear predictor moves when the column is averaged out of it.

A term is a product of factors. Averaging a column out puts the mean of its own factors in their
place, which leaves a smaller term of the other columns. A *tangled* term has a factor such as log(a
/ b) that cannot be taken apart, so it is averaged over a sample of the column's values. Columns
that are exactly collinear are averaged out together.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design, Term, columns_of, part_of, width_of
from leastwise.design.encode import encode
from leastwise.inference.questions.contribution import Contribution, Span, Varied, spans_of
from leastwise.inference.questions.scanning import Scorable, values_in
from leastwise.numerics.arrays import Array
from leastwise.tables.table import Block

_BINS = 100
Values = tuple[float | str, ...]  # one for each column that is held


class Averaging:
    """The terms of one of the table's columns, or of a group of them, taken apart."""

    def __init__(self, design: Design, varied: list[Varied]) -> None:
        self.design = design
        self._names = {each.name for each in varied}
        spans = spans_of(varied)
        self.apart = [each for each in spans if not self._is_tangled(each[0])]
        self.tangled = [each for each in spans if self._is_tangled(each[0])]
        read = set[str]().union(*(columns_of(term) for term, _ in self.tangled))
        self.held = [each for each in varied if each.name in read]
        self._averaged_factors = part_of(
            design, (self.factors(term, True) for term, _ in self.apart)
        )

    def _is_tangled(self, term: Term) -> bool:
        return any(
            read & self._names and read - self._names for read in (columns_of((f,)) for f in term)
        )

    def _axes(self, term: Term, averaged: bool) -> list[int]:
        return [at for at, f in enumerate(term) if (columns_of((f,)) <= self._names) == averaged]

    def factors(self, term: Term, averaged: bool) -> Term:
        """The factors of a term that read the averaged column or, if not `averaged`, the others."""
        return tuple(term[at] for at in self._axes(term, averaged))

    def sums(self, rows: Scorable) -> Array:
        """The weighted sums over rows of each term's product of the averaged column's factors."""
        x = encode(self._averaged_factors, rows.block)
        return x.sums_with(rows.weights, np.zeros(x.width))[1:]

    def averaged(self, coef: Array, means: Array, sample: Scorable) -> "Averaged":
        """The terms with the column averaged out.

        `means` is `sums` over the total weight. Tangled terms take the column's values from
        `sample`.
        """
        constant = np.zeros(coef.shape[1])
        terms = []
        slopes = [coef[:0]]
        for (term, span), (_, places) in zip(self.apart, self._averaged_factors.spans, strict=True):
            table = coef[span].reshape(*(width_of((f,)) for f in term), -1)
            table = table.transpose(*self._axes(term, True), *self._axes(term, False), len(term))
            rest = (means[places] @ table.reshape(len(means[places]), -1)).reshape(
                -1, coef.shape[1]
            )
            if others := self.factors(term, False):
                terms.append(others)
                slopes.append(rest)
            else:
                constant += rest[0]
        values = _typical_values(self.held, sample) if self.held else {}
        return Averaged(self, part_of(self.design, terms), np.vstack(slopes), constant, values)


def _typical_values(columns: list[Varied], sample: Scorable) -> dict[Values, float]:
    """The distinct values of these columns, with their weights.

    If there are too many, a single number is cut into bins of equal size and gives their means, and
    several columns give their first rows.
    """
    values = [values_in(sample.block, each.name) for each in columns]
    weights = sample.weights
    if len(set(zip(*values, strict=True))) > _BINS:
        if len(columns) == 1 and values[0].dtype != object:
            bins = np.array_split(np.argsort(values[0]), _BINS)
            values = [np.array([np.average(values[0][b], weights=weights[b]) for b in bins])]
            weights = np.array([weights[each].sum() for each in bins])
        elif len(columns) > 1:
            values = [each[:_BINS] for each in values]
            weights = weights[:_BINS]
    found: dict[Values, float] = {}
    for weight, *row in zip(weights.tolist(), *(each.tolist() for each in values), strict=True):
        found[tuple(row)] = found.get(tuple(row), 0.0) + weight
    return found


@dataclass(frozen=True)
class Averaged:
    """The remainder of a column's terms once the column is averaged out."""

    terms: Averaging
    rest: Design
    slopes: Array
    constant: Array
    values: dict[Values, float]

    def total_change(self, coef: Array, rows: Scorable) -> float:
        """The weighted sum over rows of the absolute change in the linear predictor.

        With several classes, a row's change is the largest in the log-odds of any two. A separated
        row does not move.
        """
        block = rows.block
        x = encode(self.rest, block)
        change = self._value(self.terms.apart, coef, block) - self.constant
        change -= x.dot(self.slopes, np.zeros(x.width))
        if tangled := self.terms.tangled:
            total = np.zeros_like(change)
            weight = np.zeros_like(change)
            for values, count in self.values.items():
                held = block
                for column, value in zip(self.terms.held, values, strict=True):
                    held = column.held_at(held, value)
                each = self._value(tangled, coef, held)
                total += count * np.nan_to_num(each)  # a value may not suit a row: log(a - b)
                weight += count * ~np.isnan(each)
            change += np.where(weight > 0, self._value(tangled, coef, block) - total / weight, 0.0)
        sizes = change.max(axis=1, initial=0) - change.min(axis=1, initial=0)
        return float((rows.weights * (rows.sides == 0)) @ sizes)

    def _value(self, spans: list[Span], coef: Array, block: Block) -> Array:
        part = Contribution.of(self.terms.design, spans, ())
        return part.dot(part.matrix(block), coef)
