"""The fit under --auto: a model search on all the rows, and a trial of the search on held-out rows.

A search that clearly loses its trial gives way to the best of three simpler models: curves alone,
the plain model, and the mean. Rows that the user holds out are never fitted to, and take no part
in the trial.
"""

from msgspec import structs

from leastwise.design.spec.model_spec import ModelSpec
from leastwise.fitting.selection.automatic.account import account_of, pairs_of
from leastwise.fitting.selection.automatic.scale import LOG
from leastwise.inference.results.record import Automatic, Finding, Fit
from leastwise.passes.execution.runner import Runner
from leastwise.pipeline.automatic.kinds import Kind, KindOfModel, fit_kind
from leastwise.pipeline.automatic.trial import Trial, Trials, scored, winner
from leastwise.pipeline.choices.intervals import for_new_groups
from leastwise.pipeline.fit import Outcome, fit_table
from leastwise.tables.table import Table

_CLEAR_LOSS = 1.05  # times the error of always predicting the mean
_IN_WORDS = {"curves": "Curves alone", "plain": "The plain model", "mean": "The mean alone"}


def fit_model(table: Table, spec: ModelSpec, runner: Runner) -> Outcome:
    """The outcome of `fit_table` or, under --auto, that of the search and its trial."""
    if not spec.auto:
        return fit_table(table, spec, runner)
    trials = Trials(table, runner)
    model = fit_kind(table, spec, runner, "search", spec.rows, trials.start)
    spec = model.spec
    trial = trials.of(model)
    kind = winner(trial)
    lines = [trial.line] if trial.line and not spec.split.test_size else []
    if kind != "search":
        model = fit_kind(table, spec, runner, kind, model.frame.policy)
        lines.insert(0, f"{_IN_WORDS[kind]}, since {_defeat(trial, kind)}")
    if spec.split.test_size:
        trial = scored(table, model, kind, runner)
    return _reported(model, kind, trial, lines)


def _defeat(trial: Trial, kind: Kind) -> str:
    return (
        f"the full search did worse in a trial on rows held out: {trial.error('search'):.4g} "
        f"against {trial.error(kind):.4g}"
    )


def _reported(model: KindOfModel, kind: Kind, trial: Trial, lines: list[str]) -> Outcome:
    fit = model.outcome.fit
    chosen = model.chosen
    report = Automatic(
        choices=[*lines, *(account_of(chosen) if chosen else ())],
        pairs=pairs_of(chosen) if chosen else [],
        log_target=chosen is not None and chosen.scale == LOG,
        metric=model.metric,
        held_out=trial.rows,
        error=trial.error(kind),
        plain_error=trial.error("plain"),
        baseline_error=trial.baseline,
        margin=losses.margin if (losses := trial.losses.get(kind)) else None,
    )
    if model.spec.split.scheme == "groups" and report.error and model.training_error:
        growth = report.error / model.training_error
        fit = for_new_groups(fit, model.fitted, growth if report.metric == "rmse" else growth**0.5)
    result = structs.replace(fit.result, auto=report, findings=_findings(fit, report))
    return model.outcome._replace(draft=structs.replace(fit, result=result))


def _findings(fit: Fit, report: Automatic) -> list[Finding]:
    """The fit's findings, less those that advise the curves and seasons which were just tried.

    One is added if the model clearly does worse than the mean.
    """
    found = [each for each in fit.result.findings if each.code not in ("nonlinear", "seasonal")]
    if report.error and report.baseline_error:
        if report.error > _CLEAR_LOSS * report.baseline_error:
            message = (
                "On the rows held out, the model does worse than always predicting the mean, so do "
                "not rely on it for rows like those."
            )
            found.append(Finding("worse-than-mean", [], message))
    return found
