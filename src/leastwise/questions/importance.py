"""How far the linear predictor moves, on average, when a column is averaged out of it.

A term is a product of factors. Averaging a column out puts the mean of its own factors in their
place, which leaves a smaller term of the other columns. A factor such as log(a / b) cannot be taken
apart, so it is averaged over a sample of the column's values.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from leastwise.design.design import Design, Term, width_of
from leastwise.design.encode import encode
from leastwise.numerics.arrays import Array
from leastwise.questions.contribution import Contribution, Span, Varied, columns_of, design_of
from leastwise.tables.table import Block

_BINS = 100


class Averaging:
    """The terms of one of the table's columns, taken apart."""

    def __init__(self, design: Design, varied: list[Varied]) -> None:
        self.design, self.column, self._names = design, varied[0], {each.name for each in varied}
        spans = list({span.start: (t, span) for each in varied for t, span in each.spans}.values())
        self.apart = [each for each in spans if not self._is_tangled(each[0])]
        self.tangled = [each for each in spans if self._is_tangled(each[0])]
        self._own = design_of(design, (self.factors(term, True) for term, _ in self.apart))

    def _is_tangled(self, term: Term) -> bool:
        return any(
            own & self._names and own - self._names for own in (columns_of((f,)) for f in term)
        )

    def _axes(self, term: Term, own: bool) -> list[int]:
        return [at for at, f in enumerate(term) if (columns_of((f,)) <= self._names) == own]

    def factors(self, term: Term, own: bool) -> Term:
        """The column's own factors of a term, or the others."""
        return tuple(term[at] for at in self._axes(term, own))

    def sums(self, block: Block) -> Array:
        """Of the products of its own factors."""
        x = encode(self._own, block)
        return x.transposed_dot(np.ones(block.size), np.zeros(x.width))

    def averaged(self, coef: Array, means: Array, sample: Array | None) -> "Averaged":
        """From the means of `sums`, and for tangled terms a sample of the column."""
        constant, terms, slopes = np.zeros(coef.shape[1]), [], [coef[:0]]
        for (term, span), (_, own) in zip(self.apart, self._own.spans, strict=True):
            table = coef[span].reshape(*(width_of((f,)) for f in term), -1)
            table = table.transpose(*self._axes(term, True), *self._axes(term, False), len(term))
            rest = (means[own] @ table.reshape(len(means[own]), -1)).reshape(-1, coef.shape[1])
            if others := self.factors(term, False):
                terms.append(others)
                slopes.append(rest)
            else:
                constant += rest[0]
        values = {} if sample is None else _typical_values(sample)
        return Averaged(self, design_of(self.design, terms), np.vstack(slopes), constant, values)


def _typical_values(sample: Array) -> dict[float | str, int]:
    """With their counts: each distinct value or, if there are many, the means of equal bins."""
    counts = Counter(sample.tolist())
    if len(counts) <= _BINS or sample.dtype == object:
        return counts
    counts.clear()
    for each in np.array_split(np.sort(sample), _BINS):
        counts[float(each.mean())] += len(each)
    return counts


@dataclass(frozen=True)
class Averaged:
    """What is left of a column's terms once it is averaged out."""

    terms: Averaging
    rest: Design
    slopes: Array
    constant: Array
    values: dict[float | str, int]

    def total_change(self, coef: Array, block: Block) -> float:
        """For several classes, each row's change is the largest between any two of them."""
        x = encode(self.rest, block)
        change = self._value(self.terms.apart, coef, block) - self.constant
        change -= x.dot(self.slopes, np.zeros(x.width))
        if tangled := self.terms.tangled:
            total, weight = np.zeros_like(change), np.zeros_like(change)
            for value, count in self.values.items():
                each = self._value(tangled, coef, self.terms.column.held_at(block, value))
                total += count * np.nan_to_num(each)  # a value may not suit a row: log(a - b)
                weight += count * ~np.isnan(each)
            change += (self._value(tangled, coef, block) - total / np.maximum(weight, 1)) * (
                weight > 0
            )
        return float(np.sum(change.max(axis=1, initial=0) - change.min(axis=1, initial=0)))

    def _value(self, spans: list[Span], coef: Array, block: Block) -> Array:
        part = Contribution.of(self.terms.design, spans, ())
        return part.dot(part.matrix(block), coef)
