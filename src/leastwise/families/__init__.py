"""The distributions that a target can have. Another one is a file, and its name in this table."""

from typing import Literal

from leastwise.families.family import Family
from leastwise.families.gamma import Gamma
from leastwise.families.linear import Linear
from leastwise.families.logistic import Logistic
from leastwise.families.poisson import Poisson

FamilyName = Literal["linear", "logistic", "poisson", "gamma"]
FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in (Linear, Logistic, Poisson, Gamma)
}

__all__ = ["FAMILIES", "Family", "FamilyName"]
