"""The border of `source/levels.cpp`: sums by level, and what absorbed effects leave of a column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.core.library import (
    call,
    floats,
    floats_or_none,
    indices,
    writable,
    zeros,
)
from leastwise.numerics.core.matrices import Described

if TYPE_CHECKING:
    from leastwise.numerics.groups import Members


def sum_by_level(
    codes: Array, count: int, values: Array, weights: Array | None = None, onto: Array | None = None
) -> Array:
    """The weighted sums of the rows of `values` by code: `count` by columns.

    `codes` has one for each row, or is rows by effects. The sums are added to any array `onto`.
    """
    rows, columns = values.shape
    codes = codes if codes.ndim == 2 else codes[:, None]
    effects = codes.shape[1]
    sums = zeros(count, columns) if onto is None else writable(onto, count, columns)
    members = indices(codes, count, rows, effects), rows, effects
    terms = floats(values, rows, columns), columns, floats_or_none(weights, rows)
    call("sum_by_level", *members, *terms, sums)
    return sums


def within_levels(
    pieces: tuple[Array, ...], shift: Array, members: Members, shares: Array, coef: Array
) -> tuple[Array, Array]:
    """The columns [Z, D shares[:, -1]], and eta, which is their product with [coef, 1].

    Here Z = X - shift - D shares[:, :-1], X is the pieces side by side, and D has the dummies of
    the levels. The level -1 stands for the last.
    """
    rows, effects = members.codes.shape
    matrix = Described(rows).with_pieces(pieces)
    width = matrix.dense
    count = len(members.levels)
    levels = np.where(members.levels == -1, len(shares) - 1, members.levels)
    z = np.empty((rows, width + 1))
    eta = np.empty(rows)
    call(
        "within_levels",
        matrix,
        floats(shift, width),
        indices(members.codes, count, rows, effects),
        effects,
        indices(levels, len(shares), count),
        floats(shares, len(shares), width + 1),
        floats(coef, width),
        z,
        eta,
    )
    return z, eta
