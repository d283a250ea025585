"""The model written out as an equation."""

import math
import re

import numpy as np
from msgspec.structs import replace

from leastwise.design.design import INTERCEPT
from leastwise.errors import counted, with_term
from leastwise.inference.results.record import Fit, TermRow
from leastwise.present.terms import reading_order
from leastwise.present.text import WIDTH, cells_wide, number, safe

_EQUATIONS = 5
_EQUATION_TERMS = 12
_SHORT_TERMS = 3


def is_short_sum(fit: Fit) -> bool:
    """Whether the target is a sum of so few terms that its equation is read at a glance."""
    is_plain = fit.family.link.additive and not (fit.design.groupings or fit.result.instruments)
    return is_plain and len(fit.result.terms) <= _SHORT_TERMS


def equations(fit: Fit, most_terms: int | None = _EQUATION_TERMS) -> list[str]:
    """The equation of the linear predictor, or of each class's, with enough digits to predict."""
    result = fit.result
    design = fit.design
    sides = fit.family.link.equation_labels(result.target, design.target.classes or ())
    offsets = "".join(f" + {each.name}" for each in fit.design.offsets)
    offsets += "".join(f" + effect({each.name})" for each in design.groupings)
    lines = []
    for at, side in enumerate(sides[:_EQUATIONS]):
        text = _sum_of_terms(fit, _terms_of(fit, at), most_terms) + offsets
        lines.append(f"{side} = {text.removeprefix('0 + ')}")
    return lines


def _terms_of(fit: Fit, equation: int) -> list[TermRow]:
    """One equation's terms in reading order. It shares the first's slopes if it lists none."""
    design = fit.design
    listing = fit.listing
    names = [INTERCEPT, *design.names]
    places = np.zeros(len(names), int)
    for owner in (0, equation):
        listed = np.flatnonzero(listing.equations == owner)
        places[listing.columns[listed]] = listed
    terms = []
    for column in np.add(reading_order(design), 1 - design.intercept).tolist():
        term = fit.result.terms[places[column]]
        coef = term.coef and term.coef * float(listing.signs[places[column]])
        terms.append(replace(term, name=names[column], coef=coef))
    return terms


def _sum_of_terms(fit: Fit, terms: list[TermRow], most_terms: int | None) -> str:
    """The right side of an equation, without the terms that are only rounding error."""
    result = fit.result
    mse = result.metrics.train["mse"] or 0.0
    r2 = result.metrics.train["r2"]
    sizes = [abs(t.coef if t.std_coef is None else t.std_coef) for t in terms if t.coef]
    largest = max(sizes, default=0.0)
    spread = largest
    if r2 is not None and r2 < 1 - 1e-9:
        spread = fit.family.link.in_eta(math.sqrt(mse / (1 - r2)))
    # Terms that nearly cancel need more digits, or the printed equation would predict wrongly.
    cancelled = math.log10(largest) - math.log10(spread) if largest > spread > 0 else 0
    digits = min(max(6, 5 + int(cancelled)), 16)
    terms = [
        t for t in terms if t.coef and abs(t.std_coef or t.coef) > 1e-14 * min(spread, largest)
    ]
    text = ""
    for term in terms[:most_terms]:
        assert term.coef is not None
        piece = number(abs(term.coef), digits) + ("" if term.name == INTERCEPT else f"*{term.name}")
        text = with_term(text, piece, negative=term.coef < 0)
    if more := len(terms) - len(terms[:most_terms]):
        text += f" + ... ({counted(more, 'more term')})"
    return text or "0"


def equation_pieces(text: str) -> list[str]:
    """An equation cut between its terms, which is where a line may break."""
    return re.split(r"(?= [-+] (?:[\d.]|offset\(|effect\())", text)


def equation_lines(equation: str) -> list[str]:
    """The lines of an equation for a terminal, broken only between terms."""
    first, *pieces = equation_pieces(safe(equation))
    lines = [first]
    for piece in pieces:
        if cells_wide(lines[-1] + piece) > WIDTH:
            lines.append("   ")
        lines[-1] += piece
    return lines
