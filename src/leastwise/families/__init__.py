"""The distributions that a target can have. Another one is a file, and two lines in this one."""

from typing import Literal

from leastwise.families.binomial import Logistic, Probit
from leastwise.families.family import Family
from leastwise.families.gamma import Gamma
from leastwise.families.linear import Linear
from leastwise.families.multinomial import Multinomial
from leastwise.families.negative_binomial import NegativeBinomial
from leastwise.families.ordinal import Ordinal
from leastwise.families.poisson import Poisson
from leastwise.families.robust import Huber, Quantile
from leastwise.families.tweedie import Tweedie

FamilyName = Literal[
    "linear",
    "logistic",
    "probit",
    "multinomial",
    "ordinal",
    "poisson",
    "negative-binomial",
    "gamma",
    "tweedie",
    "huber",
    "quantile",
]
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Linear,
        Logistic,
        Probit,
        Multinomial,
        Ordinal,
        Poisson,
        NegativeBinomial,
        Gamma,
        Tweedie,
        Huber,
        Quantile,
    )
}

__all__ = ["FAMILIES", "Family", "FamilyName"]
