"""The fit under --auto: a model search on all the rows, and a trial of the search on held-out rows.

A search that clearly loses its trial gives way to the best of three simpler models: curves alone,
the plain model, and the mean. Rows that the user holds out are never fitted to, and take no part
in the trial.
"""

from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from msgspec import structs

from leastwise.design.spec.model_spec import ErrorsSpec, ModelSpec, RowSpec
from leastwise.errors import DataError, FitError
from leastwise.fitting.fitter import Fitter
from leastwise.fitting.optimum import Fitted
from leastwise.fitting.selection.automatic.account import account_of, pairs_of
from leastwise.fitting.selection.automatic.scale import LOG
from leastwise.fitting.selection.automatic.search import Chosen, search
from leastwise.fitting.selection.cross_validation import Candidate
from leastwise.inference.results.errors import own_family
from leastwise.inference.results.margins import Losses, losses_on
from leastwise.inference.results.record import Automatic, Finding, Fit
from leastwise.passes.execution.runner import Runner
from leastwise.passes.learning import learn_design
from leastwise.passes.model_frame import ModelFrame
from leastwise.passes.split import HELD_OUT
from leastwise.pipeline.choices.split import judged_split, split_line
from leastwise.pipeline.choices.stops import check_stops
from leastwise.pipeline.fit import Outcome, best_degree, concluded, fit_table
from leastwise.pipeline.settling import settled
from leastwise.tables.table import Table

_TRIAL_SHARE = 0.2
_LEAST_ROWS = 20
_LEVELS_IN_ALL = 1500
_LEAST_SCORED = 0.95
_CLEAR_LOSS = 1.05  # times the error of always predicting the mean

_Kind = Literal["search", "curves", "plain", "mean"]
_IN_WORDS = {"curves": "Curves alone", "plain": "The plain model", "mean": "The mean alone"}


class _Model(NamedTuple):
    """A model of one kind, with the specification as it was settled."""

    outcome: Outcome
    spec: ModelSpec
    fitted: Fitted
    chosen: Chosen | None  # None for the plain model and the mean, which need no search

    @property
    def frame(self) -> ModelFrame:
        return self.fitted.sample.matrix.frame

    def training_error(self, metric: str) -> float:
        """The metric on the training rows, in the target's own units."""
        result = self.outcome.fit.result
        return (result.own_units or result.metrics).train.get(metric) or 0.0

    def held_out_losses(self) -> Losses | None:
        """The losses on the held-out rows. None if the model can score too few of them."""
        fit = self.outcome.fit
        assert self.frame.split is not None
        found = losses_on(fit, self.frame.dataset.subset((HELD_OUT,)), self.frame.split)
        if found is None or found.rows < _LEAST_SCORED * fit.result.rows.held_out:
            return None  # an error on some of the rows cannot be set beside one on all
        return found


class _Trial(NamedTuple):
    """The errors of some kinds of model on the same held-out rows."""

    losses: dict[_Kind, Losses | None]
    baseline: float | None = None  # the error of always predicting the mean
    rows: int = 0
    line: str | None = None  # how the held-out rows were picked; None if at random
    # The search's training error over the plain model's, if the trial is to be weighed against it.
    edge: float = 1.0

    def error(self, kind: _Kind) -> float | None:
        """The error of one kind of model, if it was measured."""
        losses = self.losses.get(kind)
        return None if losses is None else losses.error


def fit_model(table: Table, spec: ModelSpec, runner: Runner) -> Outcome:
    """The outcome of `fit_table` or, under --auto, that of the search and its trial."""
    if not spec.auto:
        return fit_table(table, spec, runner)
    model = _fit(table, spec, runner, "search", spec.rows)
    spec = model.spec
    fit = model.outcome.fit
    metric = "rmse" if own_family(fit).quadratic else fit.family.loss_name
    trial = _Trial({})
    if fit.result.rows.used >= _LEAST_ROWS and not spec.split.is_trial:
        trial = _trial(table, _for_trial(model), runner, metric)
    kind = _winner(trial)
    lines = [trial.line] if trial.line and not spec.split.test_size else []
    if kind != "search":
        model = _fit(table, spec, runner, kind, model.frame.policy)
        lines.insert(0, f"{_IN_WORDS[kind]}, since {_defeat(trial, kind)}")
    if spec.split.test_size:
        trial = _scored(table, model, kind, runner, metric)
    return _reported(model, kind, trial, metric, lines)


def _fit(table: Table, spec: ModelSpec, runner: Runner, kind: _Kind, rows: RowSpec) -> _Model:
    """A fitted model of one kind.

    `rows` says how the search pooled rare levels, so that the plain model pools them alike.
    """
    if kind in ("search", "curves"):
        chosen, spec = settled(table, spec, runner, partial(_search, kind == "curves"))
        best = Candidate(1, chosen.fitted, None, Fitter.of(spec))
        return _Model(concluded(spec, best), spec, chosen.fitted, chosen)
    roles = replace(spec.roles, seasons=False)
    plain = replace(
        spec,
        auto=False,
        roles=replace(roles, features=()) if kind == "mean" else roles,
        rows=rows,
        penalty=replace(spec.penalty, shrinks_all=False),
        errors=ErrorsSpec("classical" if spec.split.is_trial else "auto"),
    )
    best, plain = settled(table, plain, runner, partial(best_degree, None))
    return _Model(concluded(plain, best), spec, best.fitted, None)


def _search(modest: bool, frame: ModelFrame, spec: ModelSpec) -> Chosen:
    frame = _with_fewer_levels(frame)
    fitter = Fitter.of(spec)
    chosen = search(fitter, frame, learn_design(frame, spec, 1, fitter.check_size), modest)
    check_stops(spec, chosen.fitted.sample.matrix)
    return chosen


def _with_fewer_levels(frame: ModelFrame) -> ModelFrame:
    """The frame with its rarest levels pooled, if they would make the Gram matrix too large."""
    counts = sorted(
        n for name in frame.plan.categories for n in frame.training.levels[name].values()
    )
    if len(counts) <= _LEVELS_IN_ALL or (frame.policy.min_count or 0) > counts[-_LEVELS_IN_ALL]:
        return frame
    policy = replace(frame.policy, min_count=counts[-_LEVELS_IN_ALL] + 1)
    rules = replace(frame.dataset.reader.row_filter, policy=policy)
    return replace(frame, dataset=frame.dataset.changed(row_filter=rules))


def _for_trial(model: _Model) -> ModelSpec:
    """The specification that holds out a fifth of the rows which this model was fitted to."""
    spec = model.spec
    outer = spec.split.test_size
    split = replace(
        judged_split(model.fitted, spec),
        test_size=round(outer + (1 - outer) * _TRIAL_SHARE, 9),
        set_aside=outer,
        is_trial=True,
    )
    return replace(spec, split=split)


def _trial(table: Table, spec: ModelSpec, runner: Runner, metric: str) -> _Trial:
    """The held-out errors of the search and the plain model.

    The mean is fitted too if the search does worse than it, and curves alone if the search loses.
    """
    try:
        model = _fit(table, spec, runner, "search", spec.rows)
    except (DataError, FitError):  # as when the rows that are left have one class
        return _Trial({})
    trial = _scored(table, model, "search", runner, metric)
    error = trial.error("search")
    if error is not None and trial.baseline is not None and error > trial.baseline:
        mean = _rival(table, model, "mean", runner)
        trial.losses["mean"] = mean and mean.held_out_losses()
    if _winner(trial) != "search":
        curves = _rival(table, model, "curves", runner)
        trial.losses["curves"] = curves and curves.held_out_losses()
    return trial


def _scored(table: Table, model: _Model, kind: _Kind, runner: Runner, metric: str) -> _Trial:
    """The errors of a model, and of the plain model, on the rows that the first holds out."""
    result = model.outcome.fit.result
    losses = {kind: model.held_out_losses()}
    edge = 1.0
    if kind != "plain":
        plain = _rival(table, model, "plain", runner)
        losses["plain"] = plain and plain.held_out_losses()
        if plain and model.spec.split.scheme == "serial" and model.spec.split.time is None:
            edge = min(model.training_error(metric) / (plain.training_error(metric) or 1.0), 1.0)
    baseline = result.baseline.test.get(metric) if result.baseline else None
    line = split_line(model.spec.split, model.frame)
    return _Trial(losses, baseline, result.rows.held_out, line, edge)


def _rival(table: Table, beside: _Model, kind: _Kind, runner: Runner) -> _Model | None:
    """Another kind of model, without the rows that `beside` holds out. None if it fails."""
    spec = replace(beside.spec, split=replace(beside.spec.split, is_trial=True))
    if spec.family.pilot() is not None:  # deviances compare only at one theta
        spec = replace(spec, family=beside.fitted.family)
    try:
        model = _fit(table, spec, runner, kind, beside.frame.policy)
    except (DataError, FitError):
        return None
    # A separated model predicts with certainty, so it is no rival however well it did.
    return None if model.fitted.separation else model


def _winner(trial: _Trial) -> _Kind:
    """The search or, if another kind beats it by more than chance, the kind of least error.

    A table that is serial only in the order of its file may be no series, but one sorted by batch
    or by place. Its last rows then speak for new ones no more than the others do. So the search
    must lose on the last rows by a greater factor than it wins by on the others.
    """
    known = {kind: losses for kind, losses in trial.losses.items() if losses is not None}
    if "search" not in known or not any(map(known["search"].clearly_exceeds, known.values())):
        return "search"
    best = min(known, key=lambda kind: known[kind].mean)
    return best if known[best].error < trial.edge * known["search"].error else "search"


def _defeat(trial: _Trial, kind: _Kind) -> str:
    return (
        f"the full search did worse in a trial on rows held out: {trial.error('search'):.4g} "
        f"against {trial.error(kind):.4g}"
    )


def _reported(model: _Model, kind: _Kind, trial: _Trial, metric: str, lines: list[str]) -> Outcome:
    fit = model.outcome.fit
    chosen = model.chosen
    report = Automatic(
        choices=[*lines, *(account_of(chosen) if chosen else ())],
        pairs=pairs_of(chosen) if chosen else [],
        log_target=chosen is not None and chosen.scale == LOG,
        metric=metric,
        held_out=trial.rows,
        error=trial.error(kind),
        plain_error=trial.error("plain"),
        baseline_error=trial.baseline,
        margin=losses.margin if (losses := trial.losses.get(kind)) else None,
    )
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
