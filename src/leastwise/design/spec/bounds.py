"""Bounds on coefficients, such as 'tv >= 0, price <= 0': their reading, and the terms they name."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.design import INTERCEPT, Design, has_spline, name_of
from leastwise.errors import DataError, UsageError, did_you_mean, listing, quoted
from leastwise.messages import option
from leastwise.numerics.solvers.solution import Box

EVERY_SLOPE = "."
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_SIGN = r"(?:[<>=]=?|≤|≥)"
# A name may hold a comma or a sign within brackets, as in I(a > 0), or within backticks.
_BOUND = re.compile(
    rf"\s*(?:(?P<left>{_NUMBER})\s*(?P<before>{_SIGN})\s*)?"
    r"(?P<name>(?:`(?:[^`]|``)*`|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)|[^,`\[(<>=≤≥])+?)"
    rf"\s*(?:(?P<after>{_SIGN})\s*(?P<right>{_NUMBER}))?\s*(?:,|$)"
)


class Bound(NamedTuple):
    """The least and the greatest value of a coefficient, of a term's, or of every slope."""

    name: str
    lower: float = -math.inf
    upper: float = math.inf

    def __str__(self) -> str:
        name = self.name if _is_read_back(self.name) else f"`{self.name.replace('`', '``')}`"
        lower, upper = (repr(end + 0.0).removesuffix(".0") for end in (self.lower, self.upper))
        if self.lower == self.upper:
            return f"{name} = {lower}"
        if math.isinf(self.lower):
            return f"{name} <= {upper}"
        return f"{name} >= {lower}" if math.isinf(self.upper) else f"{lower} <= {name} <= {upper}"


def _is_read_back(name: str) -> bool:
    match = _BOUND.fullmatch(f"{name} >= 0")
    return match is not None and match["name"] == name and "`" not in name


def parse_bounds(given: str | Sequence[str] | None) -> tuple[Bound, ...]:
    """The bounds in a text, or in several. A strict sign is read as one that allows equality."""
    if given is None:
        return ()
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, Sequence) or not texts or not all(isinstance(t, str) for t in texts):
        raise UsageError(option("bounds") + " takes text, such as 'tv >= 0, price <= 0'.")
    bounds = []
    for text in texts:
        rest = text.strip()
        while True:
            match = _BOUND.match(rest)
            if match is None or not (match["before"] or match["after"]):
                raise UsageError(
                    option("bounds") + f" cannot read {quoted(rest)}. Each bound compares one "
                    "term with a number, as in 'tv >= 0, 0 <= share <= 1', or '. >= 0' for every "
                    "slope."
                )
            bounds.append(_bound(match))
            if not (rest := rest[match.end() :].strip()):
                break
    return tuple(bounds)


def _bound(match: re.Match[str]) -> Bound:
    name = match["name"].strip()
    if len(name) > 1 and name[0] == name[-1] == "`":
        name = name[1:-1].replace("``", "`")
    lower = -math.inf
    upper = math.inf
    # The signs that put an upper bound on the term, and those that put a lower one.
    sides = ("before", "left", ">≥=", "<≤="), ("after", "right", "<≤=", ">≥=")
    for sign, number, from_above, from_below in sides:
        if not match[sign]:
            continue
        value = float(match[number])
        if not math.isfinite(value):
            raise UsageError(f"The bound {match[number]} is too large to compute with.")
        if match[sign][0] in from_above:
            upper = min(upper, value)
        if match[sign][0] in from_below:
            lower = max(lower, value)
    return Bound(name, lower, upper)


def box_of(bounds: tuple[Bound, ...], design: Design) -> Box:
    """The bounds on each coefficient. Where several name one, all of them hold."""
    ends = np.repeat([[-np.inf], [np.inf]], design.width + 1, axis=1)  # with the intercept last
    for bound in bounds:
        places = _places(bound.name, design)
        ends[0, places] = np.maximum(ends[0, places], bound.lower)
        ends[1, places] = np.minimum(ends[1, places], bound.upper)
    if (empty := np.flatnonzero(ends[0] > ends[1])).size:
        name = [*design.names, INTERCEPT][empty[0]]
        lower, upper = ends[:, empty[0]]
        raise UsageError(f"No coefficient of {name} is at least {lower:g} and at most {upper:g}.")
    return Box(ends[0, :-1], ends[1, :-1], (float(ends[0, -1]), float(ends[1, -1])))


def _places(name: str, design: Design) -> list[int]:
    """The columns of the matrix that a name stands for. The intercept is -1."""
    if name == EVERY_SLOPE:
        places = list(range(design.width))
    elif name == INTERCEPT and design.intercept and len(design.target.classes or ()) <= 2:
        return [-1]
    else:
        places = _named(name, design)
    curves = (design.column_terms[at] for at in (places if design.has_splines else ()))
    if (curve := next(filter(has_spline, curves), None)) is not None:
        raise UsageError(
            f"The coefficients of {name_of(curve)} make a curve only together, so a bound on each "
            "would mean nothing. Name the other terms in " + option("bounds") + "."
        )
    return places


def _named(name: str, design: Design) -> list[int]:
    """The columns of one coefficient or one term. Spaces and case count only between twins."""
    known: dict[str, list[int]] = {
        name_of(term): list(range(span.start, span.stop)) for term, span in design.spans
    }
    known |= {each: [at] for at, each in enumerate(design.names)}
    if name in known:
        return known[name]
    near = [each for each in known if _folded(each) == _folded(name)]
    if len(near) == 1:
        return known[near[0]]
    hint = did_you_mean(name, known) or f" Its terms are {listing(list(known))}."
    if name in {f"{column}[{level}]" for column, level in design.references.items()}:
        hint = " That is the reference level, which the others are measured against."
    raise UsageError(
        option("bounds") + f" names {quoted(name)}, which is no term of the model." + hint
    )


def _folded(name: str) -> str:
    return "".join(name.split()).casefold()


def check_identified(
    bounds: tuple[Bound, ...], design: Design, dependencies: list[list[int]]
) -> None:
    """A check that no bounded term is among those that explain each other.

    Leaving one of them out changes no fit without bounds, but would change which fits are allowed.
    """
    if not bounds or not dependencies:
        return
    bounded = box_of(bounds, design).bounded
    for terms in dependencies:
        if bounded[terms].any():
            raise DataError(
                f"{listing([design.names[at] for at in terms])} depend on each other, so the rows "
                "cannot tell their coefficients apart, and a bound on them settles nothing. Leave "
                "one out, or use " + option("penalty", "ridge") + "."
            )
