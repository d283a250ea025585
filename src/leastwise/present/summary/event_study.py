"""The event study of a model with adoption(), as a table and as sentences."""

from leastwise.inference.results.record import Fit
from leastwise.present.text import Cells, number, p_value


def event_table(fit: Fit) -> Cells:
    """The table of the effect at each time since adoption; empty for any other model."""
    rows = [
        [
            str(each.time),
            number(each.coef),
            number(each.stderr, 4),
            p_value(each.p_value),
            *(number(end, 4) for end in (each.ci_low, each.ci_high)),
            f"{each.rows:,}",
        ]
        for each in fit.result.event_study or ()
    ]
    header = ["Since adoption", "Effect", "Std err", "p", "95% low", "95% high", "Rows"]
    return [header, *rows] if rows else []


def event_notes(fit: Fit) -> list[str]:
    """The lines under that table."""
    if not (times := fit.result.event_study):
        return []
    notes = ["Time 0 is a unit's first treated period"]
    if times[0].time < 0:
        notes[0] += "; negative times are measured against earlier ones, and should be near 0"
    figures = fit.result.statistics
    if figures.get("pretrend_p_value") is not None:
        notes.append(
            f"Trend before adoption: F {number(figures['pretrend_statistic'], 4)} "
            f"(p {p_value(figures['pretrend_p_value'])}); a small p speaks against parallel trends"
        )
    elif times[0].time < 0:
        notes.append(
            "Trend before adoption: no joint test, since too few units are seen that early"
        )
    return notes
