"""The inverse of each link in SQL, from the functions that every database has."""

from collections.abc import Callable
from functools import cache

import numpy as np

from leastwise.numerics.arrays import Array
from leastwise.present.sql.dialects import Dialect, literal

_DEGREE = 24  # leaves the normal's tail 13 digits


def named(dialect: Dialect, values: list[str], use: Callable[[list[str]], str]) -> str:
    """A subquery gives long values names, so that each is written and computed once."""
    names = [dialect.name(f"leastwise eta {at}") for at in range(len(values))]
    inner = ",\n  ".join(f"{value} AS {name}" for value, name in zip(values, names, strict=True))
    return f"(SELECT {use(names)}\n  FROM (SELECT {inner}) AS {dialect.name('leastwise etas')})"


@cache
def _tail_series() -> list[float]:
    """The powers of 2t - 1 that give log(tail(x) / t) + x^2 / 2, for t = 3 / (3 + x)."""
    from scipy import special

    def smooth_part(u: Array) -> Array:
        t = (u + 1) / 2
        return np.asarray(np.log(special.erfcx((3 / t - 3) / np.sqrt(2)) / (2 * t)))

    series = np.polynomial.Chebyshev.interpolate(smooth_part, _DEGREE)
    return list(np.polynomial.chebyshev.cheb2poly(series.coef))


def _normal_cdf(dialect: Dialect, eta: str) -> str:
    t = f"(3e0 / (3e0 + abs({eta})))"
    powers = (f"{literal(c)} * pow(2e0 * {t} - 1e0, {k})" for k, c in enumerate(_tail_series()))
    tail = (
        t + " * " + dialect.functions["exp"].format(f"{' + '.join(powers)} - {eta} * {eta} / 2e0")
    )
    upper = f"(CASE WHEN {eta} > 0 THEN 1e0 ELSE 0e0 END)"
    return f"{upper} + (1e0 - 2e0 * {upper}) * {tail}"


def mean(link: str, eta: str, dialect: Dialect) -> str:
    """The mean that this linear predictor gives."""
    exp = dialect.functions["exp"].format
    if link == "probit":
        return named(dialect, [eta], lambda names: _normal_cdf(dialect, names[0]))
    return {"identity": eta, "log": exp(eta), "logit": f"1e0 / (1e0 + {exp(f'-({eta})')})"}[link]


def clipped(value: str, low: float, high: float, dialect: Dialect) -> str:
    """The value, held between bounds. NULL stays NULL."""

    def held(names: list[str]) -> str:
        [x], least, most = names, literal(low), literal(high)
        return f"CASE WHEN {x} < {least} THEN {least} WHEN {x} > {most} THEN {most} ELSE {x} END"

    return named(dialect, [value], held)


def class_probability(etas: list[str], own: int, dialect: Dialect) -> str:
    """From the log-odds of each later class against the first."""

    def share(names: list[str]) -> str:
        scores = ["0e0", *names]
        odds = (dialect.functions["exp"].format(f"{each} - {scores[own]}") for each in scores)
        return f"1e0 / ({' + '.join(odds)})"

    return named(dialect, etas, share)


def likeliest_class(etas: list[str], classes: tuple[str, ...], dialect: Dialect) -> str:
    """The first class that no other beats."""

    def choice(names: list[str]) -> str:
        scores = ["0e0", *names]
        cases = (f"WHEN {s} THEN {dialect.string(c)}" for s, c in zip(scores, classes, strict=True))
        best = f"{dialect.greatest}({', '.join(scores)})"
        return f"CASE {best} + 0e0 * {names[0]} {' '.join(cases)} END"  # NULL stays NULL

    return named(dialect, etas, choice)
