"""The border of `source/coordinate.cpp` and `source/stochastic.cpp`: the steps of two descents."""

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from leastwise.numerics.arrays import Array, Sparse
from leastwise.numerics.core.library import (
    Address,
    Arguments,
    Index,
    Real,
    address,
    call,
    floats,
    indices,
    require,
    writable,
)
from leastwise.numerics.core.matrices import Described
from leastwise.numerics.core.residuals import LOSSES, Loss

Rule: TypeAlias = Literal["plain", "momentum", "adam"]  # in the order of `source/stochastic.cpp`


class Shrinkage(NamedTuple):
    """Each coordinate's two penalties, and a row of lower bounds above a row of upper bounds."""

    l1: Array
    l2: Array
    box: Array

    def checked(self, size: int) -> tuple[Array, Array, Array]:
        """The three arrays, ready for the core."""
        return floats(self.l1, size), floats(self.l2, size), floats(self.box, 2, size)


class GramDescent:
    """Coordinate descent on a Gram matrix, with a Cholesky factor that it keeps between rounds."""

    def __init__(self, gram: Array, products: Array) -> None:
        self._size = size = len(products)
        self._problem = floats(gram, size, size), floats(products, size)
        self._factor = np.zeros((size, size)), np.zeros(size, np.int64), np.zeros(1, np.int64)

    def forget(self) -> None:
        """A step that empties the factor, which holds for one `l2` only."""
        self._factor[-1][0] = 0

    def round(self, w: Array, shrinkage: Shrinkage, tolerance: float) -> float:
        """The worst violation of an optimality condition, once `w` has been moved in place."""
        size = self._size
        worst = np.zeros(1)
        problem = *self._problem, *shrinkage.checked(size), tolerance
        call("descend_on_gram", size, *problem, writable(w, size), *self._factor, worst)
        return float(worst[0])


class SparseDescent:
    """Coordinate descent on the columns of a CSC array, which are centred and scaled as used."""

    def __init__(self, csc: Sparse, weights: Array, centre: Array, length: Array) -> None:
        self._rows, self._size = rows, size = csc.shape
        self._columns = Described(size).with_csr(csc.T)
        self._scaling = floats(weights, rows), floats(centre, size), floats(length, size)

    def sweep(self, w: Array, residual: Array, shrinkage: Shrinkage) -> float:
        """The largest change in one sweep, which moves `w` and `residual` in place."""
        largest = np.zeros(1)
        problem = self._columns, *self._scaling, *shrinkage.checked(self._size)
        state = writable(w, self._size), writable(residual, self._rows)
        call("descend_on_residuals", *problem, *state, largest)
        return float(largest[0])


class Standardising(NamedTuple):
    """The map from a row x to z = [(x - centre) * unit, intercept], and each weight's ridge."""

    centre: Array
    unit: Array
    intercept: float
    ridge: Array


class Stepper(Arguments):
    """Gradient descent from zero, under one update rule. Steps change `coefficients` in place."""

    _fields_ = (
        *((name, Index) for name in ("_rule", "_size")),
        *((name, Address) for name in ("_w", "_m", "_v")),
        ("_steps", Index),
        *((name, Real) for name in ("rate", "decay", "hold", "momentum", "guard")),
    )

    def __init__(self, rule: Rule, size: int) -> None:
        require(size > 0, "no coefficient")
        self._state = np.zeros((3, size))
        super().__init__(get_args(Rule).index(rule), size, *map(address, self._state))

    @property
    def coefficients(self) -> Array:
        return np.asarray(self._state[0])

    def step(self, gradient: Array) -> None:
        """One step down this gradient."""
        call("take_step", self, floats(gradient, self._size))

    def epoch(
        self, loss: Loss, pile: tuple[Array, ...], order: Array, batch: int, scaling: Standardising
    ) -> None:
        """Steps on batches of the rows in `order`, from a pile of X, y and the weights."""
        x, y, weights = pile
        rows = len(y)
        terms = self._size - 1
        require(batch > 0, "an empty batch")
        call(
            "run_epoch",
            self,
            LOSSES.index(loss),
            *(floats(x, rows, terms), floats(y, rows), floats(weights, rows)),
            *(indices(order, rows, len(order), dtype=np.int64), len(order), batch),
            *(floats(scaling.centre, terms), floats(scaling.unit, terms), scaling.intercept),
            floats(scaling.ridge, terms + 1),
        )
