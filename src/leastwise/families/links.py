"""Links: how the mean of the target follows from the linear predictor, eta.

A link also says how its equations are named and listed, and writes its mean as code. The links of
several equations are beside their families, in `multinomial` and `ordinal`.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.numerics.distributions import normal_cdf, normal_quantiles
from leastwise.numerics.kronecker import Jacobian
from leastwise.numerics.matrix import Matrix

INTERCEPT = "intercept"


class Spelling(Protocol):
    """The pieces that a link writes its mean with, in SQL or in the script of a report."""

    def shared(self, value: str, /) -> str:
        """A name for a value that is used several times, and computed once."""

    def case(self, cases: Iterable[tuple[str, str]], otherwise: str | None = None, /) -> str:
        """The value beside the first condition that holds, or else `otherwise`."""

    def double(self, value: str, /) -> str:
        """The value as a double-precision number."""

    def finite(self, value: str, /) -> str:
        """The value, or NULL where it is not finite."""

    def function(self, name: str, value: str, /) -> str:
        """A function of a formula, such as exp, at this value."""

    def exp(self, value: str, /) -> str:
        """exp(value), without an error where that is too small or too large."""

    def odds(self, value: str, /) -> str:
        """exp(value), for a term of a denominator that starts with 1 +."""

    def literal(self, value: float, /) -> str:
        """A literal that keeps every bit of this number."""


class Listing(NamedTuple):
    """The coefficients in the order in which they are reported. Each array has an entry for each.

    A reported coefficient is `signs` times the entry [equations, columns] of a table with a row
    for each equation, whose columns are the intercept and then the terms.
    """

    equations: Array
    columns: Array
    signs: Array

    def of(self, table: Array) -> Array:
        """The reported entries of such a table, with their signs. It may have further axes."""
        return np.asarray((table[self.equations, self.columns].T * self.signs).T)


class Link(ABC):
    """eta = link(mean). Every link here rises, so bounds on eta are bounds on the mean."""

    name: str
    additive = False  # whether an offset can simply be taken off the target
    multiplicative = False  # whether exp(coef) multiplies the mean
    is_probability = False  # whether the mean lies between 0 and 1
    label: str  # the name of eta, with {} for the target's name
    tolerance: float  # an absolute error in eta that is too small to matter

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse of the link."""

    @abstractmethod
    def eta(self, mean: float) -> float:
        """The link itself, kept finite at the ends of the mean's range."""

    @abstractmethod
    def in_eta(self, size: float) -> float:
        """The distance that eta moves, roughly, when a target of this size doubles."""

    @abstractmethod
    def slopes(self, eta: Array) -> tuple[Array, Array]:
        """The first and the second derivative of the mean."""

    @abstractmethod
    def mean_in(self, language: Spelling, eta: str, multiplied: bool = False) -> str:
        """The mean for an expression of eta. It may yet be `multiplied` by a factor."""

    def equation_labels(self, target: str, classes: Sequence[str]) -> list[str]:
        """The left-hand side of each equation."""
        return [self.label.format(target)]

    def listing(self, equations: int, terms: int, intercept: bool) -> Listing:
        """The order of the coefficients: each equation's intercept and slopes in turn."""
        owners, columns = np.divmod(
            np.arange(equations * (terms + intercept)), terms + intercept or 1
        )
        return Listing(owners, columns + (not intercept), np.ones(len(owners)))

    def coefficient_names(
        self, terms: list[str], intercept: bool, classes: Sequence[str]
    ) -> list[str]:
        """The names of the coefficients, in the order of the `listing`."""
        return [INTERCEPT, *terms] if intercept else terms

    def jacobians(self, eta: Array, along: Array) -> tuple[Jacobian, Jacobian]:
        """Each row's d mean / d eta, and how that changes as eta moves `along`."""
        first, second = self.slopes(eta)
        return Jacobian(1, first), Jacobian(1, second * along)

    def eta_sd(self, eta: Array, x: Matrix, shift: Array, root: Array) -> Array:
        """The standard error of each row's eta, from a root of the coefficients' covariance."""
        return np.asarray(np.sqrt(x.variances(root, shift)))


class Identity(Link):
    """mean = eta"""

    name = "identity"
    additive = True
    label = "{}"
    tolerance = 0.0  # eta is in the target's units, which may be tiny

    def mean(self, eta: Array) -> Array:
        return eta

    def eta(self, mean: float) -> float:
        return mean

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        return np.ones_like(eta), np.zeros_like(eta)

    def in_eta(self, size: float) -> float:
        return size

    def mean_in(self, language: Spelling, eta: str, multiplied: bool = False) -> str:
        return eta


class Logit(Link):
    """mean = 1 / (1 + exp(-eta)), so that exp(coef) multiplies the odds."""

    name = "logit"
    is_probability = True
    label = "log-odds"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))  # of the less likely class, so it cannot overflow
        return np.asarray(np.where(eta > 0, 1.0, odds) / (1 + odds))

    def eta(self, mean: float) -> float:
        mean = min(max(mean, 1e-9), 1 - 1e-9)
        return math.log(mean / (1 - mean))

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        yes = self.mean(eta)
        no = self.mean(-eta)
        return yes * no, yes * no * (no - yes)

    def in_eta(self, size: float) -> float:
        return 1.0

    def mean_in(self, language: Spelling, eta: str, multiplied: bool = False) -> str:
        return f"(1e0 / (1e0 + {language.odds(f'-{eta}')}))"


class NormalQuantile(Link):
    """mean = the standard normal distribution's share below eta."""

    name = "probit"
    is_probability = True
    label = "probit"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        return normal_cdf(eta)

    def eta(self, mean: float) -> float:
        return float(normal_quantiles(np.clip(mean, 1e-9, 1 - 1e-9)))

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        density = np.exp(-eta * eta / 2) / math.sqrt(2 * math.pi)
        return density, -eta * density

    def in_eta(self, size: float) -> float:
        return 1.0

    def mean_in(self, language: Spelling, eta: str, multiplied: bool = False) -> str:
        """The normal distribution function, from its tail. Past 40 deviations, the tail is 0."""
        eta = language.shared(eta)
        size = language.case([(f"abs({eta}) > 40", "40e0")], f"abs({eta}) + 1e0 - 1e0")
        size = language.shared(language.double(size))  # no smaller than 1e-16 unless it is 0
        t = language.shared(f"(3e0 / (3e0 + {size}))")
        u = language.shared(f"(2e0 * {t} - 1e0)")
        series = _tail_series()
        total = language.literal(series[-1])
        for coefficient in reversed(series[:-1]):  # by Horner's rule
            total = f"({total} * {u} + {language.literal(coefficient)})"
        tail = f"{t} * {language.exp(f'{total} - {size} * {size} / 2e0')}"
        tail = language.shared(f"({tail})")
        return language.case([(f"{eta} > 0", f"1e0 - {tail}")], tail)


@cache
def _tail_series() -> list[float]:
    """The powers of 2t - 1 that give log(tail(x) / t) + x^2 / 2, for t = 3 / (3 + x)."""
    from scipy import special

    def smooth_part(u: Array) -> Array:
        t = (u + 1) / 2
        return np.asarray(np.log(special.erfcx((3 / t - 3) / np.sqrt(2)) / (2 * t)))

    series = np.polynomial.Chebyshev.interpolate(smooth_part, 24)  # which leaves 13 digits
    return list(np.polynomial.chebyshev.cheb2poly(series.coef))


class Log(Link):
    """mean = exp(eta), so that exp(coef) multiplies the mean."""

    name = "log"
    multiplicative = True
    label = "log(mean {})"
    tolerance = 1e-13

    def mean(self, eta: Array) -> Array:
        return np.asarray(np.exp(eta))

    def eta(self, mean: float) -> float:
        return math.log(mean if mean > 0 else 1e-9)

    def slopes(self, eta: Array) -> tuple[Array, Array]:
        return self.mean(eta), self.mean(eta)

    def in_eta(self, size: float) -> float:
        return 1.0

    def mean_in(self, language: Spelling, eta: str, multiplied: bool = False) -> str:
        return language.finite(language.function("exp", eta) if multiplied else language.exp(eta))
