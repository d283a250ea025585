"""Findings arranged for a reader: merged by kind, ranked, and split into grave and minor."""

from typing import NamedTuple

from leastwise.errors import listing
from leastwise.inference.results.record import Finding, Result

# The codes of the findings that can change what one concludes from the model, gravest first. Each
# has a headline for a reader who knows no statistics.
GRAVE = {
    "leak": "A column gives the answer away.",
    "separation": "Some rows are predicted too perfectly.",
    "offset": "The size or duration of each row is not allowed for rightly.",
    "not-converged": "The fit did not finish.",
    "ill-conditioned": "The figures may have lost digits.",
    "underdetermined": "There are too few rows for this model.",
    "worse-than-mean": "The model does not beat the average.",
    "worse-than-naive": "Its forecasts do not beat repeating the past.",
    "drift": "These rows differ from those that the model learned from.",
    "repeated-rows": "Some rows may count twice.",
    "second-table": "Several tables were fitted as one.",
    "endogenous": "Cause and effect may be mixed up.",
    "missing-code": "A value may stand for 'missing'.",
    "weak-instrument": "The data say little about the effect in question.",
    "unsettled-variance": "The rows do not settle how the groups differ.",
    "staggered": "A two-way fit misjudges a treatment that starts at different times.",
    "pre-trend": "The treated were already changing before the treatment.",
    "no-comparison": "The effect is that of only some of the treated rows.",
    "ties": "Many rows have the same value.",
    "few-rows": "There are few rows for this model.",
    "absorbed": "An effect could not be measured.",
    "influential": "A few rows sway the result.",
    "seasonal": "The model misses a seasonal pattern.",
    "nonlinear": "The model misses a bend.",
    "proportional-odds": "A column acts differently on the low and the high classes.",
    "autocorrelated": "The margins of error may be too narrow.",
    "overdispersed": "The margins of error are too narrow.",
    "few-clusters": "The margins of error rest on few groups.",
    "weights-as-counts": "The weights affect the margins of error.",
    "heteroskedastic": "The errors are larger for some rows than for others.",
    "reading": "Check how a column was read.",
}
_LOST_ROWS = ("missing", "bad-rows")  # grave once a tenth of the rows is gone
_MERGED_LETTERS = 300
GRAVE_HEADING = "Findings that may change the conclusion"
MINOR_HEADING = "Findings worth knowing"


class Ranked(NamedTuple):
    """The findings that may change the conclusion, gravest first, and the other findings."""

    grave: list[Finding]
    minor: list[Finding]


def ranked(
    findings: list[Finding],
    result: Result | None = None,
    whole: bool = False,
    also: tuple[str, ...] = (),
) -> Ranked:
    """The findings split into grave and minor, with all of one code merged into one.

    With `whole`, nothing is merged. The codes in `also` count as grave, ahead of those in `GRAVE`.
    """
    grave = [*also, *GRAVE]
    if result is not None and result.rows.lost_share > 0.1:
        # Rows that lack nothing but their target could not have been used in any way.
        lost = (each for each in findings if each.code in _LOST_ROWS)
        if any(each.code != "missing" or each.columns != [result.target] for each in lost):
            grave += _LOST_ROWS
    if result is not None and (errors := result.standard_errors) and errors.kind != "classical":
        grave.remove("heteroskedastic")  # robust standard errors allow for it
    if result is not None and result.absorbed and all(t.coef is not None for t in result.terms):
        # Absorbed levels with only one outcome are common, and here every term has a coefficient.
        grave.remove("separation")
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.code, []).append(finding)
    shown = {code: each if whole else [_merged(each)] for code, each in kinds.items()}
    return Ranked(
        [finding for code in grave for finding in shown.get(code, ())],
        [finding for code, each in shown.items() if code not in grave for finding in each],
    )


def _merged(findings: list[Finding]) -> Finding:
    """One finding in place of several that share a code.

    Messages are joined while the text stays short enough to read. The remaining findings are only
    counted, and their columns are named.
    """
    first, *rest = findings
    message = first.message
    longest = _MERGED_LETTERS + 200 if len(findings) == 2 else _MERGED_LETTERS
    while rest and len(message + rest[0].message) < longest:
        message += " " + rest.pop(0).message
    if rest:
        columns = list(dict.fromkeys(name for each in rest for name in each.columns))
        about = f", about {listing(columns, 6)}" if columns else ""
        message += (
            f" There {'is 1' if len(rest) == 1 else f'are {len(rest)}'} more of this kind{about}."
        )
    names = dict.fromkeys(name for each in findings for name in each.columns)
    return Finding(first.code, list(names), message)


def as_items(heading: str, findings: list[Finding]) -> list[str]:
    """A heading followed by a list item for each finding. It is empty if there are no findings."""
    if not findings:
        return []
    return [heading, *(f"- {each.code}: " + each.message for each in findings)]
