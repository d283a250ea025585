"""What a family says about a row, given its linear predictor eta and its target y."""

from abc import ABC, abstractmethod

from leastwise.numerics.arrays import Array


class Family(ABC):
    title: str
    loss_name: str
    # A squared error needs no pass beyond the moments, and has a variance to estimate.
    squared_error = False
    binary = False
    tolerance = 0.0  # an error in eta that is too small to matter
    steepest: float  # the largest curvature that a row can have
    sql: str  # the mean, with {} for eta

    @abstractmethod
    def mean(self, eta: Array) -> Array: ...

    @abstractmethod
    def link(self, mean: float) -> float: ...

    @abstractmethod
    def loss(self, eta: Array, y: Array) -> Array:
        """As reported. A squared error is twice the objective; any other loss equals it."""

    @abstractmethod
    def expand(self, eta: Array, y: Array) -> tuple[Array, Array, Array]:
        """The loss, the residual y - mean, and the curvature, which must be positive."""

    @staticmethod
    @abstractmethod
    def slope(eta: float, y: float) -> float:
        """mean - y for one row, in Python that Numba can compile."""
