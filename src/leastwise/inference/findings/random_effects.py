"""Findings about the groups and the variances of a mixed model."""

from collections.abc import Iterator

from leastwise.design.design import RandomEffects
from leastwise.design.parsing.tokens import in_formula
from leastwise.errors import listing
from leastwise.fitting.optimum import Fitted
from leastwise.inference.findings.data import similar_levels
from leastwise.inference.results.record import Finding

_FEW_LEVELS = 5
_MOST_SPELT = 2000  # levels; more are a machine's keys, in which case may matter


def random_findings(fitted: Fitted) -> Iterator[Finding]:
    """The findings about look-alike levels, and variances that are zero, unsettled or from few."""
    if (mixed := fitted.mixed) is None:
        return
    for random, lost in zip(mixed.random, mixed.lost, strict=True):
        if len(random.group.columns) == 1 and len(random.group.levels) <= _MOST_SPELT:
            yield from similar_levels(
                random.group.name, sorted(random.group.levels.names.to_pylist())
            )
        for at, count in zip(random.spans, lost, strict=True):
            if count:
                message = _singular(random, at, count)
                yield Finding("zero-variance", list(random.group.columns), message)
        if (levels := len(random.group.levels)) < _FEW_LEVELS:
            term = ":".join(f"C({in_formula(name)})" for name in random.group.columns)
            yield Finding(
                "few-levels",
                list(random.group.columns),
                f"{random.group.name} has only {levels} levels, so its variance is a rough "
                f"guess. If only these levels are of interest, give it as the term {term}.",
            )
    if mixed.is_flat and not any(map(any, mixed.lost)):
        columns = list(dict.fromkeys(name for e in mixed.random for name in e.group.columns))
        yield Finding(
            "unsettled-variance",
            columns,
            f"Other values of the variances of {listing([e.group.name for e in mixed.random])} "
            "would fit the rows just as well, so those shown are arbitrary. That happens where a "
            "random slope's column never changes within a group, or where a group has one row "
            "for each level of it. Leave such a slope out of the brackets.",
        )


def _singular(random: RandomEffects, at: slice, lost: int) -> str:
    """The message for a block of effects whose covariance lacks this much rank."""
    name = random.group.name
    terms = random.names[at]
    if lost == len(terms):
        return (
            f"The variance of {listing(terms)} among the levels of {name} is estimated at zero: "
            "they differ no more than noise alone would make them. The coefficients are those of "
            "a model without it. Its true value may still be above zero."
        )
    return (
        f"The random effects of {name} for {listing(terms)} are estimated as exactly tied to each "
        "other, as by a correlation of 1 or -1, or a variance of zero. The rows are too few to "
        "tell them all apart, so do not interpret their correlations. Leave out the slope that "
        "varies least, or write || for effects that are not correlated."
    )
