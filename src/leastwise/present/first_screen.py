"""The words at the head of a report, for a reader who knows no statistics and types no options."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from leastwise.errors import listing
from leastwise.inference.questions.answers import Driver, Threshold
from leastwise.inference.results.record import Finding, Fit
from leastwise.present.cautions import GRAVE
from leastwise.present.summary.quality import Verdict, own_name
from leastwise.present.text import Cells

_HEADLINES = GRAVE | {
    "near-collinear": "Some columns nearly repeat each other, which hides their effects.",
    **dict.fromkeys(("missing", "bad-rows"), "Many rows were left out."),
}
# The phrases of a `Verdict`, and what stands for each here.
_PLAINER = {
    "the training rows": "the rows that it learned from",
    "the held-out rows": "rows that it had not seen",
    "the rows in cross-validation": "rows that it had not seen",
    "rows held out for a trial": "rows that it had not seen",
}
_PLAINER_BASELINES = {
    "always predicting the mean, with no offset": "always predicting the average",
    "always predicting the mean": "always predicting the average",
}


def plain_verdict(verdict: Verdict) -> Verdict:
    """The verdict, with everyday words for its rows and its baseline."""
    name = verdict.baseline_name.removesuffix(" in training").replace(" (seasonal naive)", "")
    rows = _PLAINER.get(
        verdict.rows, re.sub(r"^from (\d+) past origins", r"in \1 trials", verdict.rows)
    )
    return verdict._replace(rows=rows, baseline_name=_PLAINER_BASELINES.get(name, name))


def caution_of(finding: Finding) -> tuple[str, str]:
    """The headline of a grave finding, and a line that names its columns."""
    about = f"This concerns {listing(finding.columns, 4)}." if finding.columns else ""
    return _HEADLINES[finding.code], about


class Bar(NamedTuple):
    """A column's share of the importance of all, and its bar's length beside the longest."""

    name: str
    share: str
    percent_long: int


def bars_of(drivers: list[Driver], total: float) -> list[Bar]:
    """The bars of some drivers, where `total` is the importance of all."""
    longest = max(each.importance for each in drivers)
    return [
        Bar(_name(each), _percent(each.importance / total), round(100 * each.importance / longest))
        for each in drivers
    ]


def _name(driver: Driver) -> str:
    stands_for_more = driver.repeats and driver.claims
    return f"{driver.name} and {len(driver.repeats)} more" if stands_for_more else driver.name


def _percent(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < min(share, 1 - share) < 0.005:
        return "under 1%" if share < 0.5 else "over 99%"
    return f"{share:.0%}"


def thresholds_table(fit: Fit, thresholds: Sequence[Threshold]) -> tuple[Cells, str]:
    """The table of what follows from picking the rows from each chance up, and its note."""
    rows = [
        [f"{each.threshold:.0%}", *map(_percent, (each.flagged, each.precision, each.recall))]
        for each in thresholds
    ]
    event = f"{own_name(fit)} is {fit.result.positive_class}"
    note = (
        f"Suppose that you pick every row whose chance is at least the threshold. Right is the "
        f"share of those where {event}. Caught is the share that you pick of all the rows where "
        f"{event}."
    )
    return [["Threshold", "Picked", "Right", "Caught"], *rows], note
