"""The answers of test, explain and evaluate, as sentences and tables."""

from functools import partial

from leastwise.design.design import name_of
from leastwise.errors import counted, listing
from leastwise.inference.questions.absorbed import predicts_chances
from leastwise.inference.questions.answers import Driver, Evaluation, Explanation, Test
from leastwise.inference.questions.contribution import varied_by_source
from leastwise.inference.questions.hypotheses import TermNames
from leastwise.inference.results.errors import own_family
from leastwise.inference.results.record import Fit
from leastwise.present.cautions import GRAVE_HEADING, MINOR_HEADING, as_items, ranked
from leastwise.present.questions.effects import ASSOCIATION, named_sentence, outcome, told_once
from leastwise.present.summary import quality
from leastwise.present.summary.wording import kind_of_errors
from leastwise.present.terms import interactions_of, natural, where_alone
from leastwise.present.text import Cells, Section, freedom, number, p_value, share

_DRIVERS = 12
_LEVELS = 30
_SCOPE_LINES = 5


def of_test(fit: Fit, test: Test) -> list[Section]:
    """The sections that `leastwise test` prints."""
    df = f"{test.df:,}" + (f" and {freedom(test.df_denominator)}" if test.df_denominator else "")
    lines = [f"{test.distribution} {number(test.statistic)} on {df} df, p {p_value(test.p_value)}"]
    if isinstance(test.estimate, float):
        figures = (test.estimate, test.stderr, test.ci_low, test.ci_high)
        estimate, stderr, low, high = (number(each or 0.0) for each in figures)
        label = "Left less right:" if "=" in test.hypotheses[0] else "Estimate"
        lines.insert(
            0, f"{label} {estimate}, standard error {stderr}, 95% interval {low} to {high}"
        )
    if errors := fit.result.standard_errors:
        lines.append(f"Standard errors: {kind_of_errors(errors)}")
    claims = [_claim(fit, each) for each in test.hypotheses]
    lines += _scope(fit, test)
    if test.method == "delta":
        lines.append(
            "This is arithmetic on the coefficients, and its error is by the delta method."
        )
        lines += [test.caution] if test.caution else []
    elif test.method == "profile":
        lines.append("The test and any interval come from the penalised profile likelihood.")
    elif fit.family.has_profile_tests:
        lines.append(
            "This is Wald's test, whose p can be far too large in a Firth fit. The summary has "
            "the more exact profile test, which is saved only for one coefficient against 0."
        )
    if test.method == "delta" and not any("=" in each for each in test.hypotheses):
        # A turning point or an LD50 is wanted for its value, and 0 is seldom of interest.
        quantities = listing(test.hypotheses, 20)
        return [
            [f"Quantity: {quantities}", *lines],
            ["The test is against 0. For another value, add = and that."],
        ]
    meaning = "The data speak against this, at the 5% level."
    if test.p_value >= 0.05:
        meaning = "The data do not rule this out, at the 5% level. That does not show it is true."
    return [[f"Hypothesis: {listing(claims, 20)}", *lines], [meaning]]


def _claim(fit: Fit, hypothesis: str) -> str:
    """A hypothesis written in full. The name of a column stands for all the terms that use it."""
    names = TermNames(fit)
    columns = names.groups.get(hypothesis.strip(), [])
    if len(names.of_columns(columns)) > 1:
        terms = dict.fromkeys(name_of(fit.design.column_terms[at]) for at in columns)
        return f"every term of {listing(list(terms), 20)} is 0"
    if columns:
        return f"{fit.result.terms[names.of_columns(columns)[0]].name} = 0"
    return hypothesis if "=" in hypothesis else f"{hypothesis} = 0"


def _scope(fit: Fit, test: Test) -> list[str]:
    """Lines that say which interactions a test includes, and which it leaves out."""
    names = TermNames(fit)
    places = {names.places[name] for name in test.terms}
    tested = [
        term
        for term, span in fit.design.spans
        if places.intersection(names.of_columns(list(range(span.start, span.stop))))
    ]
    lines = []
    for term in tested:
        wider = interactions_of(fit.design, term)
        if untested := [each for each in wider if each not in tested]:
            lines.append(f"This is about {where_alone(term, untested)}.")
        elif wider:
            lines.append(f"This tests {name_of(term)} together with its interactions.")
    return lines[:_SCOPE_LINES]


def _left_out(skipped: dict[str, int]) -> list[str]:
    """A line that counts the skipped rows by reason, if there are any."""
    reasons = listing([f"{why} ({count:,})" for why, count in skipped.items()])
    return [f"Left out {counted(sum(skipped.values()), 'row')}: {reasons}"] if skipped else []


def _condition(fit: Fit) -> list[str]:
    """A line that gives any `where` condition of the fit, which later rows need not meet."""
    where = fit.result.where
    return [f"The model was fitted only to rows where {where}"] if where else []


def explanation_notes(fit: Fit, found: Explanation) -> list[str]:
    """Notes on how to read the figures of an explanation."""
    scale = fit.family.link.label.format(fit.result.target)
    notes = [f"Importance: how far {scale} moves, on average, when the column is averaged out."]
    if fit.predictor.vcov_root is not None:
        notes.append(
            "Give or take: a 95% interval. p: how often a column with no effect would seem to "
            "have this much."
        )
    if any(each.repeats for each in found.columns):
        notes.append("Columns that repeat each other are averaged out, and tested, together.")
    if found.weights is not None:
        notes.append(f"Each row counts by its {found.weights}.")
    elif fit.design.weights is not None:
        notes.append(f"Each row counts once, since these rows have no {fit.design.weights}.")
    if predicts_chances(fit):
        notes.append("Points are percentage points.")
    if fit.design.offsets:
        notes.append("Each row keeps its own exposure or offset.")
    if fit.design.effects:
        notes.append("Each row keeps its own absorbed effects.")
    if fit.design.random:
        notes.append(
            "Each row starts from its group's own level, and changes by the average slopes."
        )
    if fit.design.effects and predicts_chances(fit):
        note = "Effects that rest on few rows each make a change in chance come out too small."
        has_intervals = fit.predictor.vcov_root is not None
        notes.append(note + " The intervals allow for that." * has_intervals)
    if fit.design.effects and fit.design.effects.dropped:
        notes.append("The rows of separated groups count, and no column moves them.")
    if fit.design.effects and (shortfall := fit.design.effects.shortfall) >= 0.05:
        notes.append(
            "Effects from so few rows make the predictions too sure, so these changes fall short "
            f"of the true ones by about {shortfall:.0%}. The odds ratios do not."
        )
    return notes


def drivers_table(drivers: list[Driver]) -> Cells:
    """The table of each column's importance, with its p-value if any column has one."""
    rows = [[each.name, number(each.importance, 4), p_value(each.p_value)] for each in drivers]
    tested = any(each.p_value is not None for each in drivers)
    shown = 3 if tested else 2
    return [row[:shown] for row in (["Column", "Importance", "p"], *rows)]


def of_explanation(fit: Fit, found: Explanation) -> list[Section]:
    """The sections that `leastwise explain` prints."""
    first = found.columns[:_DRIVERS]
    rest = [each.name for each in found.columns[_DRIVERS:]]
    sentences = (named_sentence(fit, each) for each in told_once(found.columns)[:_DRIVERS])
    heading = f"What goes with {outcome(fit)}, over {counted(found.rows, 'row')}"
    return [
        [heading, *_left_out(found.skipped), *_condition(fit), ASSOCIATION],
        [drivers_table(first), *([f"Then {listing(rest, 10)}"] if rest else [])],
        ["With all else the same:", *(f"- {each}" for each in sentences)],
        *(levels_section(fit, each) for each in first),
        explanation_notes(fit, found),
    ]


def levels_section(fit: Fit, driver: Driver) -> Section:
    """The table of each level's effect against the first; empty for a number or two levels."""
    effects = [each for each in driver.effects if each.name.endswith("]") and each.change is None]
    if len(effects) < 2:
        return []
    scale = 100 if predicts_chances(fit) else 1
    fields = ["effect", "stderr", "ci_low", "ci_high"]
    headings = ["Points" if scale > 1 else "Effect", "Std err", "95% low", "95% high"]
    count = 4 if any(each.stderr is not None for each in effects) else 1
    rows = [
        [each.name, *(number(v and v * scale, 4) for v in map(partial(getattr, each), fields))]
        for each in sorted(effects[:_LEVELS], key=lambda each: natural(each.name))
    ]
    columns = varied_by_source(fit.design)[driver.name]
    firsts = [f"{c.name}[{c.levels(fit.design)[0]}]" for c in columns if not c.input.is_number]
    firsts = firsts or ["any other value"]
    more = len(effects) - _LEVELS
    return [
        f"Each level of {driver.name}, against {listing(firsts)}:",
        [row[: count + 1] for row in (["Level", *headings], *rows)],
        *([f"The JSON has {counted(more, 'more level')}."] if more > 0 else []),
    ]


def evaluation_tables(fit: Fit, found: Evaluation) -> list[Cells]:
    """The metrics and, for classes, the confusion matrix and the calibration."""
    keys = list(own_family(fit).metrics)
    keys = [*keys, "precision", "recall"] if found.confusion else [*dict.fromkeys(["mae", *keys])]
    rows = {"These rows": found.metrics, "Baseline": found.baseline, "Training": found.training}
    tables = [quality.figures_table("", (key for key in keys if key != "mse"), rows)]
    if found.confusion and found.calibration:
        cells = [
            [f"Actual {name}", *(f"{round(n, 2):,}" for n in row.values())]
            for name, row in found.confusion.items()
        ]
        tables.append([["Predicted:", *found.confusion], *cells])
        bins = [[share(b.predicted), share(b.observed), f"{b.rows:,}"] for b in found.calibration]
        tables.append([["Predicted chance", "Came true", "Rows"], *bins])
    if found.thresholds:
        cuts = [
            [f"{t.threshold:g}", *map(share, (t.flagged, t.precision, t.recall))]
            for t in found.thresholds
        ]
        tables.append([["Threshold", "Share flagged", "Precision", "Recall"], *cuts])
    return tables


def of_evaluation(fit: Fit, found: Evaluation) -> list[Section]:
    """The sections that `leastwise evaluate` prints."""
    verdict = quality.verdict_on(fit, found.metrics, found.baseline, "these rows")
    metrics, *others = evaluation_tables(fit, found)
    notes = [f"Baseline: {quality.baseline_name(fit)}"]
    if found.baseline is None:
        notes = [
            "No baseline: a model of format 1, or an updated one of a transformed target, has none"
        ]
    if isinstance(found.threshold, float):
        notes.append(
            f"A row counts as {fit.result.positive_class} from a chance of {found.threshold:g}"
        )
        if found.threshold != 0.5:
            notes[-1] += "; in training it was 0.5"
    grave, minor = ranked(found.findings)
    return [
        [
            f"Errors of {quality.own_name(fit)} on {counted(found.rows, 'row')}",
            *_condition(fit),
            str(verdict or ""),
        ],
        [metrics, *notes],
        *([each] for each in others),
        as_items(GRAVE_HEADING, grave),
        as_items(MINOR_HEADING, minor) if found.findings else ["Findings: none"],
    ]
