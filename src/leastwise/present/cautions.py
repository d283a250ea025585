"""Findings for a reader: ranked, merged by kind, and with the grave ones apart."""

from typing import NamedTuple

from leastwise.errors import listing
from leastwise.inference.results.record import Finding, Result

# These can change what one concludes from the model. The gravest comes first, and each has a
# headline for a reader without statistics.
GRAVE = {
    "leak": "A column gives the answer away.",
    "separation": "Some rows are predicted too perfectly.",
    "offset": "An exposure lacks its log.",
    "not-converged": "The fit did not finish.",
    "ill-conditioned": "The figures may have lost digits.",
    "underdetermined": "There are too few rows for this model.",
    "worse-than-mean": "The model does not beat the mean.",
    "drift": "These rows differ from those that the model learned from.",
    "repeated-rows": "Some rows may count twice.",
    "second-table": "Several tables were fitted as one.",
    "endogenous": "A term lacks the instrument that it needs.",
    "missing-code": "A value may stand for 'missing'.",
    "weak-instrument": "The instruments are too weak to trust.",
    "ties": "Many rows have the same value.",
    "few-rows": "There are few rows for this model.",
    "absorbed": "An effect could not be measured.",
    "influential": "A few rows sway the result.",
    "seasonal": "The model misses a seasonal pattern.",
    "nonlinear": "The model misses a bend.",
    "autocorrelated": "The margins of error may be too narrow.",
    "overdispersed": "The margins of error are too narrow.",
    "few-clusters": "The margins of error rest on few groups.",
    "weights-as-counts": "The weights affect the margins of error.",
    "heteroskedastic": "The errors are larger for some rows than for others.",
    "reading": "Check how a column was read.",
}
_LOST_ROWS = ("missing", "bad-rows")  # grave once a tenth of the rows is gone
_MERGED_LETTERS = 300
GRAVE_HEADING, MINOR_HEADING = "Findings that may change the conclusion", "Findings worth knowing"


class Ranked(NamedTuple):
    """One finding of each kind."""

    grave: list[Finding]
    minor: list[Finding]


def ranked(
    findings: list[Finding],
    result: Result | None = None,
    whole: bool = False,
    also: tuple[str, ...] = (),
) -> Ranked:
    """With `whole`, none is merged into another. The codes in `also` count as grave too."""
    grave = [*also, *GRAVE]
    if result is not None and result.rows.lost_share > 0.1:
        # Rows that lack nothing but their target could not have been used in any way.
        lost = (each for each in findings if each.code in _LOST_ROWS)
        if any(each.code != "missing" or each.columns != [result.target] for each in lost):
            grave += _LOST_ROWS
    if result is not None and (errors := result.standard_errors) and errors.kind != "classical":
        grave.remove("heteroskedastic")  # which such errors allow for
    if result is not None and result.absorbed and all(t.coef is not None for t in result.terms):
        grave.remove("separation")  # levels of one outcome are usual, and cost no term its slope
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.code, []).append(finding)
    shown = {code: each if whole else [_merged(each)] for code, each in kinds.items()}
    return Ranked(
        [finding for code in grave for finding in shown.get(code, ())],
        [finding for code, each in shown.items() if code not in grave for finding in each],
    )


def _merged(findings: list[Finding]) -> Finding:
    """As many messages as stay readable, and then the columns of the rest."""
    first, *rest = findings
    message = first.message
    while rest and len(message + rest[0].message) < _MERGED_LETTERS + 200 * (len(findings) == 2):
        message += f" {rest.pop(0).message}"
    if rest:
        columns = list(dict.fromkeys(name for each in rest for name in each.columns))
        about = f", about {listing(columns, 6)}" if columns else ""
        message += (
            f" There {'is 1' if len(rest) == 1 else f'are {len(rest)}'} more of this kind{about}."
        )
    names = dict.fromkeys(name for each in findings for name in each.columns)
    return Finding(first.code, list(names), message)


def as_items(heading: str, findings: list[Finding]) -> list[str]:
    """The paragraphs of a section; none without findings."""
    return [heading, *(f"- {each.code}: {each.message}" for each in findings)] if findings else []
