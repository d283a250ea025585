"""Carries the summary of some rows from one coding of their categories to another.

With every level kept, a column of any other coding is a sum of columns, or is zero in those rows.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from leastwise.design.design import Category, Number, Term, width_of
from leastwise.numerics.doubled import Doubled
from leastwise.numerics.moments import Moments

_Cell = frozenset[tuple[str, str]]  # a level of each of some categories


def recoded(moments: Moments, full: tuple[Term, ...], terms: tuple[Term, ...]) -> Moments:
    """`moments` are of the terms `full`, which leave out no level. The result's are of `terms`."""
    width = len(moments.order)
    sources = [each for term in terms for each in _sources(term, full)] + [[width], [width + 1]]
    products = moments.products()
    for _ in ("rows", "columns"):
        summed = Doubled.zeros(len(sources), products.shape[1])
        for at, own in enumerate(sources):
            if own:
                summed[at] = products[own].sum()
        products = summed.T
    shift = np.array([moments.shift[own].sum() for own in sources[:-1]])
    order = np.arange(len(sources) - 2)
    return replace(moments, shift=shift, order=order, dense=products, mixed=None, sparse=None)


def _cells(term: Term) -> list[_Cell]:
    levels = ([(f.column, v) for v in f.levels] for f in term if isinstance(f, Category))
    return list(map(frozenset, product(*levels)))


def _parts(term: Term) -> tuple[set[Number], set[str]]:
    return {f for f in term if isinstance(f, Number)}, {
        f.column for f in term if isinstance(f, Category)
    }


def _sources(term: Term, full: tuple[Term, ...]) -> list[list[int]]:
    """For each of a term's columns, the columns of the smallest full term that add up to it."""
    numbers, categories = _parts(term)
    start, candidates = 0, []
    for other in full:
        if _parts(other)[0] == numbers and _parts(other)[1] >= categories:
            candidates.append((len(other), start, other))
        start += width_of(other)
    _, start, parent = min(candidates)
    members: dict[_Cell, list[int]] = {}
    for at, cell in enumerate(_cells(parent), start):
        members.setdefault(frozenset(each for each in cell if each[0] in categories), []).append(at)
    return [members.get(cell, []) for cell in _cells(term)]
