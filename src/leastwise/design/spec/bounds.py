"""Bounds on coefficients, such as 'tv >= 0, price <= 0': their reading, and the terms they name."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.design.design import INTERCEPT, Design, has_spline, name_of
from leastwise.errors import DataError, UsageError, did_you_mean, listing, quoted
from leastwise.messages import option
from leastwise.numerics.solvers.solution import Box

EVERY_SLOPE = "."
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?")
_MARKS = re.compile(r"`[^`]*`|[<>=]=?|[≤≥,()\[\]]")
_QUOTED = re.compile(r"`[^`]*`(?:`[^`]*`)*")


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
    """Whether a name needs no backticks."""
    parts = next(_comparisons(f"{name} >= 0"))
    return "`" not in name and [part.strip() for part in parts] == [name, ">=", "0"]


def parse_bounds(given: str | Sequence[str] | None) -> tuple[Bound, ...]:
    """The bounds in a text, or in several. A strict sign is read as one that allows equality."""
    if given is None:
        return ()
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, Sequence) or not texts or not all(isinstance(t, str) for t in texts):
        raise UsageError(option("bounds") + " takes text, such as 'tv >= 0, price <= 0'.")
    return tuple(_bound(parts) for text in texts for parts in _comparisons(text))


def _comparisons(text: str) -> Iterator[list[str]]:
    """The operands and signs, in turn, of each stretch between commas. Spare commas are ignored.

    A name may hold a comma or a sign within brackets, as in I(a > 0), or within backticks. Any
    bracket closes any other, for a level such as age[(20, 30]].
    """
    parts: list[str] = []
    start = depth = 0
    is_first = True
    for mark in _MARKS.finditer(text):
        if mark[0] in "([":
            depth += 1
        elif mark[0] in ")]":
            depth = max(depth - 1, 0)
        elif not depth and mark[0][0] != "`":
            parts += [text[start : mark.start()], mark[0]]
            start = mark.end()
            if mark[0] == ",":
                if "".join(parts[:-1]).strip():
                    is_first = False
                    yield parts[:-1]
                parts = []
    if is_first or parts or text[start:].strip():
        yield [*parts, text[start:]]


def _bound(parts: list[str]) -> Bound:
    """The bound that a name states with a number on one side of it, or on both."""
    words = [part.strip() for part in parts]
    at = 0 if len(words) < 3 or (len(words) == 3 and _NUMBER.fullmatch(words[2])) else 2
    name = words[at]
    # Each number and its sign, with the signs that make it an upper bound, and a lower one.
    sides = [(words[0], words[1], ">≥=", "<≤=")] if at else []
    if len(words) > at + 1:
        sides.append((words[-1], words[-2], "<≤=", ">≥="))
    if not (name and len(words) in (3, 5) and all(_NUMBER.fullmatch(each[0]) for each in sides)):
        raise UsageError(
            option("bounds") + f" cannot read {quoted(''.join(parts).strip())}. Each bound "
            "compares one term with a number, as in 'tv >= 0, 0 <= share <= 1', or '. >= 0' for "
            "every slope. Put backticks around a name that has a comma or a sign."
        )
    lower = -math.inf
    upper = math.inf
    for number, sign, from_above, from_below in sides:
        value = float(number)
        if not math.isfinite(value):
            raise UsageError(f"The bound {quoted(number)} is too large to compute with.")
        if sign[0] in from_above:
            upper = min(upper, value)
        if sign[0] in from_below:
            lower = max(lower, value)
    return Bound(name[1:-1].replace("``", "`") if _QUOTED.fullmatch(name) else name, lower, upper)


def box_of(bounds: tuple[Bound, ...], design: Design) -> Box:
    """The bounds on each coefficient. Where several name one, all of them hold.

    A named bound is an exception to those on every slope. It replaces the one on its own side, and
    the one on the other side too if that would leave no room, as in '. >= 0, price <= 0'.
    """
    ends = np.repeat([[-np.inf], [np.inf]], design.width + 1, axis=1)  # with the intercept last
    general = ends.copy()
    for bound in bounds:
        places = _places(bound.name, design)
        table = general if bound.name == EVERY_SLOPE else ends
        table[0, places] = np.maximum(table[0, places], bound.lower)
        table[1, places] = np.minimum(table[1, places], bound.upper)
    has_room = [general[0] < ends[1], general[1] > ends[0]]
    ends = np.where(np.isinf(ends) & has_room, general, ends)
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
    """The columns of one coefficient or one term.

    Spaces, backticks and case count only between twins.
    """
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
    return "".join(name.split()).replace("`", "").casefold()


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
