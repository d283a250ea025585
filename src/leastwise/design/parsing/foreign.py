"""Refusals of other packages' formulas, each with the same model as leastwise writes it.

In both functions, `bar` is the first token after the formula's bar.
"""

import re

from leastwise.design.parsing.tokens import Token, Tokens
from leastwise.errors import UsageError, listing


def slopes_by_effect(tokens: Tokens, bar: Token, levels: str) -> UsageError:
    """The refusal of fixest's unit[year], at its bracket. `levels` is the effect as a term."""
    bracket = tokens.peek()
    rest = tokens.formula[bracket.start :]
    if not (match := re.match(r"\[([^\[\]]+)\]", rest)):
        return tokens.error(f"a slope for each level is a term before the bar, as in {levels}:x")
    slopes = " + ".join(f"{levels}:{name.strip()}" for name in match[1].split(","))
    before = tokens.formula[: bar.start].rstrip("| ")
    after = tokens.formula[bar.start : bracket.start] + rest[match.end() :]
    return tokens.error(f"a slope for each level is a term, so write {before} + {slopes} | {after}")


def on_both_sides(
    tokens: Tokens,
    bar: Token,
    both: list[str],
    left: list[str],
    right: list[str],
    others: list[str],
) -> UsageError:
    """The refusal of terms that are effects too, which is how R's ivreg marks exogenous terms.

    The terms on the `left` alone are then endogenous, and those on the `right` alone their
    instruments. `others` are any offsets, and 0 for no intercept.
    """
    problem = f"{listing(both)} {'is' if len(both) == 1 else 'are'} on both sides of the bar"
    remedy = "What follows the bar is absorbed, so name each on one side only"
    if left and right and tokens.peek().kind == "end":
        target = tokens.formula.partition("~")[0].strip()
        remedy = (
            f"For instruments, write {target} ~ {' + '.join([*both, *others])} | "
            f"{' + '.join(left)} ~ {' + '.join(right)}. For effects to absorb, name each on one "
            "side only"
        )
    return tokens.error(f"{problem}. {remedy}", bar)
