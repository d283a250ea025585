"""The loss of a model of two coefficients about its minimum, with the path of a descent over it."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.records import Record

# The grid is polar, in coordinates that make the contours about round. So it also resolves the
# narrow valley of columns that were not scaled. The descent starts at the radius 1.
ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
RADII = np.linspace(0, 1.2, 15)

Ending = Literal["converged", "not converged", "diverged"]


class Landscape(Record, frozen=True):
    """One run, in the coefficients that it descended on."""

    scaling: bool
    names: tuple[str, str]
    learning_rate: float
    iterations: int
    ending: Ending
    path: np.ndarray  # some of the iterations, by the two coefficients
    minimum: np.ndarray
    basis: np.ndarray  # a column for each axis of the grid
    losses: np.ndarray  # angles by radii, with any penalty

    def grid(self) -> Array:
        """The two coefficients at each of the `losses`."""
        return _grid(self.minimum, self.basis)


def _grid(minimum: Array, basis: Array) -> Array:
    rays = basis @ np.array([np.cos(ANGLES), np.sin(ANGLES)])
    return np.asarray(minimum[:, None, None] + rays[:, :, None] * RADII)


def surveyed(
    objective: Callable[[Array], float], minimum: Array, hessian: Array
) -> tuple[Array, Array] | None:
    """The basis of the grid about a minimum, and the objective on it. None if it has no extent."""
    scale = np.sqrt(np.diag(hessian))
    sizes, directions = np.linalg.eigh(hessian / np.outer(scale, scale))
    distance = np.sqrt(minimum @ hessian @ minimum)
    if not (sizes[0] > 1e-14 and 0 < distance < np.inf):
        return None
    basis = distance * directions / np.sqrt(sizes) / scale[:, None]
    losses = np.apply_along_axis(objective, 0, _grid(minimum, basis))
    return (basis, losses) if np.isfinite(losses).all() else None
