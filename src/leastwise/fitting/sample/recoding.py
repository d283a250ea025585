"""The Gram matrix of some rows, converted from one coding of their categories to another.

The first coding must keep a column for every level. A column of any other coding is then a sum of
those columns, or is zero in these rows.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.design.design import Category, Number, Term, width_of
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments

_Cell = frozenset[tuple[str, str]]  # a level of each of some categories


def recoded(moments: Moments, full: tuple[Term, ...], terms: tuple[Term, ...]) -> Moments:
    """The moments of `terms`, from the moments of the terms `full`, which leave out no level."""
    width = len(moments.order)
    sources = [each for term in terms for each in _sources(term, full)] + [[width], [width + 1]]
    products = moments.products()
    for _ in ("rows", "columns"):
        summed = Doubled.zeros(len(sources), products.shape[1])
        for at, positions in enumerate(sources):
            if positions:
                summed[at] = products[positions].sum()
        products = summed.T
    shift = np.array([moments.shift[positions].sum() for positions in sources[:-1]])
    order = np.arange(len(sources) - 2)
    return replace(moments, shift=shift, order=order, dense=products, mixed=None, sparse=None)


def _cells(term: Term) -> list[_Cell]:
    """The combination of levels that each of a term's columns stands for."""
    levels = ([(f.column, v) for v in f.levels] for f in term if isinstance(f, Category))
    return list(map(frozenset, product(*levels)))


def _parts(term: Term) -> tuple[set[Number], set[str]]:
    """The numeric factors of a term, and the names of its categories."""
    return {f for f in term if isinstance(f, Number)}, {
        f.column for f in term if isinstance(f, Category)
    }


def _sources(term: Term, full: tuple[Term, ...]) -> list[list[int]]:
    """The positions of the columns of `full` that add up to each of a term's columns.

    They come from the smallest full term that has the same numbers and all of the term's
    categories.
    """
    numbers, categories = _parts(term)
    start = 0
    candidates = []
    for other in full:
        if _parts(other)[0] == numbers and _parts(other)[1] >= categories:
            candidates.append((len(other), start, other))
        start += width_of(other)
    _, start, parent = min(candidates)
    members: dict[_Cell, list[int]] = {}
    for at, cell in enumerate(_cells(parent), start):
        members.setdefault(frozenset(each for each in cell if each[0] in categories), []).append(at)
    return [members.get(cell, []) for cell in _cells(term)]
