"""The base of the families of a target from zero up: log(mean) = eta, and zeros that separate."""

import numpy as np

from leastwise.families.family import Family, Ratio, Separable
from leastwise.families.links import Log
from leastwise.messages import option
from leastwise.numerics.arrays import Array

_VANISHING = 14.0  # a mean this far below the typical one, in eta, is a millionth of it


class FromZero(Family):
    """A row of zero is fitted ever better as its mean falls, so its eta may have no best value."""

    link = Log()
    ratio = Ratio("rate_ratio", "Rate ratio")
    separation: Separable | None = Separable(
        "The target is 0 in {rows}, which follows without error from {terms}",
        drops_rows=True,
        remedy="To keep them, join a rare level to another, or use "
        + option("penalty", "ridge")
        + ".",
    )

    def out_of_range(self, y: Array) -> Array:
        return y < 0

    def first_guess(self, y: Array, mean: float) -> Array:
        return np.asarray(np.log(np.maximum(y, 0.0) + 0.1 * (abs(mean) or 1.0)))

    def ends(self, y: Array) -> Array:
        return np.where(y <= 0, -1.0, 0.0)

    def at_boundary(self, eta: Array, y: Array, typical_eta: float) -> Array:
        return np.asarray((y == 0) & (eta < typical_eta - _VANISHING))
