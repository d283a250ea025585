"""The families of models. Another one is a new file and a line in this table."""

from leastwise.solvers.families.family import Family
from leastwise.solvers.families.linear import Linear
from leastwise.solvers.families.logistic import Logistic

FAMILIES: dict[str, Family] = {"linear": Linear(), "logistic": Logistic()}

__all__ = ["FAMILIES", "Family"]
