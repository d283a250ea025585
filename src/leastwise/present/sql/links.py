"""The inverse of each link in SQL, from the functions that every database has."""

from functools import cache

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.present.sql.dialects.dialect import Dialect, literal

_DEGREE = 24  # enough for 13 correct digits of the normal's tail


@cache
def _tail_series() -> list[float]:
    """The coefficients of a polynomial in u = 2t - 1 for the normal's upper tail, lowest first.

    With t = 3 / (3 + x), the polynomial interpolates log(tail(x) / t) + x^2 / 2 at Chebyshev
    points. So tail(x) = t exp(polynomial(u) - x^2 / 2) for x >= 0.
    """
    from scipy import special

    def smooth_part(u: Array) -> Array:
        t = (u + 1) / 2
        return np.asarray(np.log(special.erfcx((3 / t - 3) / np.sqrt(2)) / (2 * t)))

    series = np.polynomial.Chebyshev.interpolate(smooth_part, _DEGREE)
    return list(np.polynomial.chebyshev.cheb2poly(series.coef))


def _normal_cdf(dialect: Dialect, eta: str) -> str:
    """The normal distribution function, from its tail, which is 0 past 40 standard deviations."""
    eta = dialect.shared(eta)
    size = f"CASE WHEN abs({eta}) > 40 THEN 40e0 ELSE abs({eta}) + 1e0 - 1e0 END"
    size = dialect.shared(dialect.double(size))  # no smaller than 1e-16 unless it is 0
    t = dialect.shared(f"(3e0 / (3e0 + {size}))")
    u = dialect.shared(f"(2e0 * {t} - 1e0)")
    series = _tail_series()
    total = literal(series[-1])
    for coefficient in reversed(series[:-1]):  # by Horner's rule
        total = f"({total} * {u} + {literal(coefficient)})"
    tail = f"{t} * {dialect.exp(f'{total} - {size} * {size} / 2e0')}"
    tail = dialect.shared(f"({tail})")
    return f"CASE WHEN {eta} > 0 THEN 1e0 - {tail} ELSE {tail} END"


def _share(others: list[str], dialect: Dialect) -> str:
    """The probability 1 / (1 + exp(a) + exp(b) + ...), for a, b, ... in `others`."""
    return f"(1e0 / (1e0 + {' + '.join(map(dialect.odds, others))}))"


def mean(link: str, eta: str, dialect: Dialect, multiplied: bool = False) -> str:
    """The mean for this linear predictor. With `multiplied`, it is made safe to multiply."""
    if link == "probit":
        return _normal_cdf(dialect, eta)
    if link == "log":
        return dialect.finite(dialect.function("exp", eta) if multiplied else dialect.exp(eta))
    return _share([f"-{eta}"], dialect) if link == "logit" else eta


def clipped(value: str, low: float, high: float, dialect: Dialect) -> str:
    """The value, held between bounds. NULL stays NULL."""
    x = dialect.shared(value)
    least = literal(low)
    most = literal(high)
    return f"CASE WHEN {x} < {least} THEN {least} WHEN {x} > {most} THEN {most} ELSE {x} END"


def class_probability(etas: list[str], wanted: int, dialect: Dialect) -> str:
    """One class's probability, from the log-odds of each later class against the first."""
    scores = ["0e0", *map(dialect.shared, etas)]
    others = [f"{each} - {scores[wanted]}" for at, each in enumerate(scores) if at != wanted]
    return _share(others, dialect)


def likeliest_class(etas: list[str], classes: tuple[str, ...], dialect: Dialect) -> str:
    """The class with the highest probability. A tie goes to the first."""
    scores = ["0e0", *map(dialect.shared, etas)]
    cases = (f"WHEN {s} THEN {dialect.string(c)}" for s, c in zip(scores, classes, strict=True))
    best = f"({dialect.greatest}({', '.join(scores)}) + 0e0 * {scores[1]})"  # NULL stays NULL
    return f"CASE {dialect.subject(best)} {' '.join(cases)} END"
