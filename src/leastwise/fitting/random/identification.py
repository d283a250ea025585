"""The refusals of random effects whose variance the rows cannot tell."""

import numpy as np

from leastwise.design.design import RandomEffects
from leastwise.errors import DataError, counted, listing
from leastwise.numerics.solvers.mixed.elimination import Equations

_NOTHING_LEFT = 1e-9  # of a column's sum of squares


def check_identified(effects: tuple[RandomEffects, ...], equations: Equations, rows: int) -> None:
    """A check that each variance differs from the noise, from the terms, and from the others."""
    for random, factor in zip(effects, equations.factors, strict=True):
        name = random.group.name
        levels = int(np.count_nonzero(factor.own.any(axis=(0, 1))))
        if levels < 2:
            raise DataError(f"A random effect needs two levels or more, and {name} has one.")
        for at in random.spans:
            count = levels * (at.stop - at.start)
            if count >= rows:
                remedy = "Leave it out" if count == levels else f"Write (1 | {name})"
                raise DataError(
                    f"{name} would have {count:,} random effects for {counted(rows, 'row')}, so "
                    f"they cannot be told from the noise. {remedy}, since the noise stands for "
                    "what differs from row to row."
                )
            of_terms = factor.fixed[at, :-1].reshape(at.stop - at.start, -1)
            whole = factor.own[at, at].sum(axis=2)
            left = whole - of_terms @ of_terms.T
            if np.linalg.eigvalsh(left)[0] < _NOTHING_LEFT * whole[0, 0]:
                raise DataError(
                    f"The terms already give each level of {name} an effect of its own, so none "
                    f"is left to be random. Keep {name} either as a term or as a group."
                )
    for pair in equations.pairs:
        both = [effects[k] for k in pair.factors]
        is_same = all(len(each.group.levels) == len(pair.sums) for each in both)
        if is_same and not set(both[0].names).isdisjoint(both[1].names):
            raise DataError(
                f"{listing([each.group.name for each in both])} put the rows into the same "
                "groups, so their variances cannot be told apart. Keep one of them."
            )
